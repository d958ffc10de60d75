"""Nonparametric causal inference with cross-fitted one-step estimators."""

from importlib.metadata import version

from npcausal.crossfit.overlap import OverlapError, OverlapWarning
from npcausal.crossfit.parallel import LearnerError
from npcausal.estimators.cate import cate
from npcausal.estimators.cdensity import cdensity, cv_cdensity
from npcausal.estimators.ctseff import ctseff
from npcausal.estimators.density_squared import integrated_density_squared
from npcausal.estimators.effects import atc, ate, ato, att
from npcausal.estimators.ipsi import ipsi
from npcausal.estimators.ivbds import ivbds
from npcausal.estimators.ivlate import ivlate
from npcausal.estimators.optimal_rule import optimal_rule
from npcausal.inference.estimate import Estimate
from npcausal.inference.simultaneous import simultaneous_ci

__version__ = version("npcausal")

__all__ = [
    "Estimate",
    "LearnerError",
    "OverlapError",
    "OverlapWarning",
    "atc",
    "ate",
    "ato",
    "att",
    "cate",
    "cdensity",
    "ctseff",
    "cv_cdensity",
    "integrated_density_squared",
    "ipsi",
    "ivbds",
    "ivlate",
    "optimal_rule",
    "simultaneous_ci",
]
