"""For estimands whose influence function you derive yourself: the protocol, and its checker."""

from npcausal.data.sample import Sample
from npcausal.estimators.custom import fit_estimand
from npcausal.inference.gateaux import InfluenceError
from npcausal.influence.protocol import (
    Estimand,
    Fitter,
    Propensity,
    Regression,
    Response,
    WithinFold,
)
from npcausal.protocol.checking import check_influence

__all__ = [
    "Estimand",
    "Fitter",
    "InfluenceError",
    "Propensity",
    "Regression",
    "Response",
    "Sample",
    "WithinFold",
    "check_influence",
    "fit_estimand",
]
