"""A parameter that is known only to lie between two estimates."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from npcausal.inference import rounding, variance
from npcausal.inference.estimate import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class Bounds:
    """Estimated bounds on a parameter, with the interval of Imbens and Manski (2004).

    Attributes
    ----------
    lower, upper : Estimate
        The two bounds, with their influence values.
    label : str
        The name under which it prints.
    limits : (float, float)
        What the parameter cannot exceed. `lb`, `ub` and `ci` stay within them.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate
    >>> rng = np.random.default_rng(0)
    >>> a = rng.integers(2, size=500)
    >>> effect = ate(a + rng.normal(size=500), a).effect
    >>> low, high = Bounds(effect - 1, effect + 1).ci()
    >>> round((high - effect.est - 1) / effect.se, 3)  # far apart, each end is one-sided
    1.645
    """

    lower: Estimate
    upper: Estimate
    label: str = ""
    limits: tuple[float, float] = (-math.inf, math.inf)

    @property
    def lb(self) -> float:
        """The estimated lower bound."""
        return self._possible(self.lower.est)

    @property
    def ub(self) -> float:
        """The estimated upper bound."""
        return self._possible(self.upper.est)

    @property
    def df(self) -> float:
        """Degrees of freedom of the interval: the fewer of the two bounds'."""
        return min(self.lower.df, self.upper.df)

    def ci(self, level: float = 0.95) -> tuple[float, float]:
        """An interval that covers the parameter wherever it lies between its bounds."""
        lower, upper = self.lower, self.upper
        width, se = max(upper.est - lower.est, 0.0), max(lower.se, upper.se)
        critical = imbens_manski_critical_value(width / se if se > 0 else 0.0, level, self.df)
        # Noise can cross the bounds, and the interval must not then shrink or turn empty.
        middle = (lower.est + upper.est) / 2
        return (
            self._possible(min(lower.est, middle) - critical * lower.se),
            self._possible(max(upper.est, middle) + critical * upper.se),
        )

    def __repr__(self) -> str:
        spec = rounding.format_for(self.lb, self.lower.se)
        lb, ub, low, high = (rounding.number(v, spec) for v in (self.lb, self.ub, *self.ci()))
        name = f"{self.label}: " if self.label else ""
        return f"{name}between {lb} and {ub} (95% CI {low} to {high})"

    def _possible(self, value: float) -> float:
        return float(np.clip(value, *self.limits))


def imbens_manski_critical_value(width: float, level: float, df: float) -> float:
    """Solve F(c + width) − F(−c) = level, for bounds that are `width` standard errors apart."""

    def below(value: float) -> float:
        return float(special.ndtr(value) if math.isinf(df) else special.stdtr(df, value))

    def excess_error(critical: float) -> float:
        return below(-critical) + below(-critical - width) - (1 - level)

    two_sided = variance.critical_value(level, df)
    if excess_error(two_sided) >= 0:
        return two_sided
    if excess_error(0) <= 0:
        return 0.0
    return float(optimize.brentq(excess_error, 0, two_sided))
