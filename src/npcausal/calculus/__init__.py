"""Write an estimand from columns, means and densities, and get its efficient estimator."""

from npcausal.calculus.estimation import DerivedFit, estimate, influence_function
from npcausal.calculus.expression import (
    E,
    Expression,
    NotDifferentiableError,
    col,
    density,
    exp,
    expit,
    log,
)
from npcausal.calculus.printing import InfluenceFunction

__all__ = [
    "DerivedFit",
    "E",
    "Expression",
    "InfluenceFunction",
    "NotDifferentiableError",
    "col",
    "density",
    "estimate",
    "exp",
    "expit",
    "influence_function",
    "log",
]
