"""Nonparametric causal inference with cross-fitted one-step estimators."""

from importlib.metadata import version

from npcausal.crossfit.overlap import OverlapError, OverlapWarning
from npcausal.crossfit.parallel import LearnerError
from npcausal.estimators.ate_bounds import ate_bounds
from npcausal.estimators.cate import cate
from npcausal.estimators.cdensity import cdensity, cv_cdensity
from npcausal.estimators.covariance import expected_conditional_covariance
from npcausal.estimators.ctseff import ctseff
from npcausal.estimators.density_squared import integrated_density_squared
from npcausal.estimators.effects import atc, ate, ato, att
from npcausal.estimators.gformula import gformula
from npcausal.estimators.information import entropy, mutual_information
from npcausal.estimators.ipsi import ipsi
from npcausal.estimators.ivbds import ivbds
from npcausal.estimators.ivlate import ivlate
from npcausal.estimators.msm import msm
from npcausal.estimators.optimal_rule import optimal_rule
from npcausal.estimators.snm import snm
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
    "ate_bounds",
    "ato",
    "att",
    "cate",
    "cdensity",
    "ctseff",
    "cv_cdensity",
    "entropy",
    "expected_conditional_covariance",
    "gformula",
    "integrated_density_squared",
    "ipsi",
    "ivbds",
    "ivlate",
    "msm",
    "mutual_information",
    "optimal_rule",
    "simultaneous_ci",
    "snm",
]
