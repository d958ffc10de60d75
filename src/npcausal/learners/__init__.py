"""The default ensemble, its members and the default density, as scikit-learn estimators."""

from npcausal.learners.additive import AdditiveClassifier, AdditiveRegressor
from npcausal.learners.density import AdaptiveDensity
from npcausal.learners.ensemble import EnsembleClassifier, EnsembleRegressor
from npcausal.learners.kernel import KernelClassifier, KernelRegressor
from npcausal.learners.linear import RidgeGLMClassifier, RidgeGLMRegressor
from npcausal.learners.splines import AdaptiveSplineClassifier, AdaptiveSplineRegressor

__all__ = [
    "AdaptiveDensity",
    "AdaptiveSplineClassifier",
    "AdaptiveSplineRegressor",
    "AdditiveClassifier",
    "AdditiveRegressor",
    "EnsembleClassifier",
    "EnsembleRegressor",
    "KernelClassifier",
    "KernelRegressor",
    "RidgeGLMClassifier",
    "RidgeGLMRegressor",
]
