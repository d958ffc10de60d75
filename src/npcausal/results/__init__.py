"""What the estimators return, with its tables, text, HTML, diagnostics and plots.

Import these classes for annotations and `isinstance`. Only the estimators construct them.
"""

from npcausal.inference.bounds import Bounds
from npcausal.inference.weak_instrument import ConfidenceSet
from npcausal.results.bounds_fit import IVBoundsFit
from npcausal.results.cate_fit import CateFit, LearnedCateFit
from npcausal.results.curve_fit import CurveFit
from npcausal.results.density_fit import DensityFit, DensityRiskFit
from npcausal.results.diagnostics import Diagnostics
from npcausal.results.effect_fit import EffectFit
from npcausal.results.estimate_table import EstimateTable
from npcausal.results.fit import Fit
from npcausal.results.incremental_fit import IncrementalFit
from npcausal.results.iv_fit import IVFit
from npcausal.results.panel_model_fit import MarginalModelFit, PanelModelFit
from npcausal.results.regime_fit import RegimeFit
from npcausal.results.rule_fit import RuleFit
from npcausal.results.sensitivity_fit import SensitivityFit

__all__ = [
    "Bounds",
    "CateFit",
    "ConfidenceSet",
    "CurveFit",
    "DensityFit",
    "DensityRiskFit",
    "Diagnostics",
    "EffectFit",
    "EstimateTable",
    "Fit",
    "IVBoundsFit",
    "IVFit",
    "IncrementalFit",
    "LearnedCateFit",
    "MarginalModelFit",
    "PanelModelFit",
    "RegimeFit",
    "RuleFit",
    "SensitivityFit",
]
