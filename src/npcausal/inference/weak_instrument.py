"""A confidence set for a ratio that stays valid when the denominator may be zero."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray
from npcausal.inference import rounding, variance
from npcausal.inference.estimate import Estimate
from npcausal.inference.linear import joint_error_terms

_WHOLE_LINE = ((-math.inf, math.inf),)


@dataclass(frozen=True, repr=False)
class ConfidenceSet:
    """An interval, two rays, a half line or the whole line.

    ``value in s`` tests membership, and a bounded set unpacks as ``low, high = s``.

    Attributes
    ----------
    intervals : tuple of (float, float)
        The closed pieces in increasing order, with infinite ends for rays.
    level : float
        The confidence level.

    Examples
    --------
    >>> rays = ConfidenceSet(((-math.inf, -2.0), (3.5, math.inf)), level=0.95)
    >>> print(rays)
    (-inf, -2] or [3.5, inf)
    >>> 0 in rays, rays.bounded
    (False, False)
    """

    intervals: tuple[tuple[float, float], ...]
    level: float

    @property
    def bounded(self) -> bool:
        """Whether the set is one finite interval."""
        return len(self.intervals) == 1 and all(map(math.isfinite, self.intervals[0]))

    def __contains__(self, value: float) -> bool:
        return any(low <= value <= high for low, high in self.intervals)

    def __iter__(self) -> Iterator[float]:
        if len(self.intervals) != 1:
            raise ValueError(
                f"This confidence set is {self}, which two limits cannot describe. "
                "Read `.intervals`, or test a value with `in`."
            )
        return iter(self.intervals[0])

    def __format__(self, spec: str) -> str:
        spec = spec or ".6g"
        return " or ".join(
            ("(-inf" if math.isinf(low) else f"[{low:{spec}}")
            + (", inf)" if math.isinf(high) else f", {high:{spec}}]")
            for low, high in self.intervals
        )

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return f"{rounding.percent(self.level)} confidence set {self}"


def ratio_confidence_set(
    numerator: Estimate, denominator: Estimate, level: float = 0.95
) -> ConfidenceSet:
    """The ratios t for which the interval of ``numerator - t * denominator`` covers zero.

    This is the Anderson–Rubin set, or Fieller's. It is bounded when the denominator differs
    significantly from zero.

    Parameters
    ----------
    numerator, denominator : Estimate
        From the same sample.
    level : float
        The confidence level.

    Returns
    -------
    ConfidenceSet
        With repeats, medians can leave small gaps between accepted ratios; they are filled.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=500), rng.integers(2, size=500)
    >>> fit = ate(4 + 2 * a + x + rng.normal(size=500), a, x)
    >>> 1.5 in ratio_confidence_set(fit["E{Y(1)}"], fit["E{Y(0)}"], 0.99)
    True
    """
    (top_terms, bottom_terms), df = joint_error_terms([numerator.expansion, denominator.expansion])
    critical = variance.critical_value(level, df)
    if not math.isfinite(numerator.se + denominator.se) or denominator.est == denominator.se == 0:
        return ConfidenceSet(_WHOLE_LINE, level)

    # Work in units in which both parts are about one, so that nothing overflows.
    top_unit, bottom_unit = (math.hypot(e.est, e.se) or 1.0 for e in (numerator, denominator))
    top, bottom = np.broadcast_arrays(
        numerator.by_repeat / top_unit, denominator.by_repeat / bottom_unit
    )
    top_terms, bottom_terms = top_terms / top_unit, bottom_terms / bottom_unit
    # Split the numerator's error into a multiple of the denominator's and an orthogonal rest.
    # Unlike a covariance matrix, this loses no digits when the two are nearly collinear.
    bottom_se = variance.norm(bottom_terms)
    direction = bottom_terms / np.where(bottom_se > 0, bottom_se, 1.0)[:, None]
    shared = (top_terms * direction).sum(axis=1)
    rest = variance.norm(top_terms - shared[:, None] * direction)

    def slack(angle: FloatArray) -> FloatArray:
        """Non-negative where the ratio tan(angle) is accepted."""
        cos, sin = np.cos(angle)[..., None], np.sin(angle)[..., None]
        errors = np.hypot(cos * shared - sin * bottom_se, cos * rest)
        est, se = variance.pool_repeats(cos * top - sin * bottom, errors)
        return critical * se - np.abs(est)

    # Narrow arcs lie where a repeat's contrast is zero, or where its error is smallest.
    least_error = np.arctan2(2 * shared * bottom_se, bottom_se**2 - shared**2 - rest**2) / 2
    landmarks = np.concatenate([np.arctan2(top, bottom), least_error])
    arc = _accepted_arc(slack, landmarks)
    if arc is None:
        return ConfidenceSet(_WHOLE_LINE, level)
    low, high = (math.tan(angle) * top_unit / bottom_unit for angle in arc)
    # An end within rounding of a right angle is infinite, which leaves a half line.
    if abs(math.cos(arc[0])) < 1e-14:
        low = -math.inf
    if abs(math.cos(arc[1])) < 1e-14:
        high = math.inf
    if low <= high:
        return ConfidenceSet(((low, high),), level)
    return ConfidenceSet(((-math.inf, high), (low, math.inf)), level)


def _accepted_arc(
    slack: Callable[[FloatArray], FloatArray], landmarks: FloatArray
) -> tuple[float, float] | None:
    """The ends of what the longest rejected arc leaves; None if nothing is rejected.

    As angles, ratios form a circle of length π, on which two rays are one arc through infinity.
    """
    grid = np.linspace(-math.pi / 2, math.pi / 2, 2048, endpoint=False)
    angles = np.unique(np.concatenate([grid, np.arctan(np.tan(landmarks))]))
    slacks = slack(angles)
    accepted = np.flatnonzero(slacks >= min(0.0, slacks.max()))
    if len(accepted) == len(angles):
        return None
    following = np.roll(accepted, -1)
    lengths = (angles[following] - angles[accepted]) % math.pi
    widest = np.argmax(np.where((accepted + 1) % len(angles) == following, -1.0, lengths))
    ends = np.array([following[widest], accepted[widest]])
    inside, outside = angles[ends], angles[(ends + np.array([-1, 1])) % len(angles)]
    outside -= math.pi * np.round((outside - inside) / math.pi)
    for _ in range(64):
        middle = (inside + outside) / 2
        holds = slack(middle) >= 0
        inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
    return float(inside[0]), float(inside[1])
