"""A value together with its influence values."""

import hashlib
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from npcausal._typing import FloatArray
from npcausal.data.sample import Units
from npcausal.inference import rounding, scales, variance
from npcausal.inference.linear import RULES, Expansion, apply_rule, joint_error_terms


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """An estimate that keeps its influence values, so that arithmetic keeps its uncertainty.

    Every row of a fit is one. ``+ - * / **``, `log`, `exp`, ``np.sqrt`` and ``sum`` work with
    numbers and with estimates from the same sample, by the delta method. With repeated splits
    the arithmetic is done in each repeat, and only the report takes the median.

    Attributes
    ----------
    label : str
        The name under which it prints.
    scale : {"natural", "log", "logit"}
        Where its intervals are built; see `on_scale`.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=500), rng.integers(2, size=500)
    >>> fit = ate(4 + 2 * a + x + rng.normal(size=500), a, x)
    >>> ratio = fit["E{Y(1)}"] / fit["E{Y(0)}"]
    >>> low, high = ratio.on_scale("log").ci(0.99)
    >>> low < 1.5 < high
    True
    """

    expansion: Expansion
    label: str = ""
    scale: scales.Scale = "natural"

    @classmethod
    def from_scores(cls, scores: ArrayLike, units: Units, label: str = "") -> Estimate:
        """The weighted mean of uncentred scores, given as repeats × rows or as one repeat."""
        matrix = np.atleast_2d(np.asarray(scores, dtype=float))
        if matrix.ndim != 2 or matrix.shape[1] != len(units.index) or not matrix.size:
            raise ValueError(
                f"`scores` must have shape (repeats, {len(units.index)}), not {matrix.shape}."
            )
        shares = variance.row_shares(units)
        rough = (matrix * shares).sum(axis=1)
        # A second pass removes the first one's rounding, so constant scores have no variance.
        values = rough + ((matrix - rough[:, None]) * shares).sum(axis=1)
        return cls(Expansion(values, matrix - values[:, None], units), label)

    @property
    def est(self) -> float:
        """The point estimate: the median over repeats."""
        return self._pooled[0]

    @property
    def se(self) -> float:
        """The standard error, including the variation between repeats."""
        return self._pooled[1]

    @property
    def df(self) -> float:
        """Degrees of freedom; infinite unless clusters or a few rows carry the variance."""
        return self._pooled[2]

    @property
    def pval(self) -> float:
        """Two-sided p-value against 0; against 1 on the log scale; NaN on the logit scale."""
        statistic = scales.wald_statistic(self.est, self.se, self.scale)
        return variance.two_sided_pvalue(statistic, self.df)

    def ci(self, level: float = 0.95) -> tuple[float, float]:
        """The lower and upper confidence limits."""
        margin = variance.critical_value(level, self.df) * self.se
        return scales.interval(self.est, margin, self.scale)

    @property
    def plugin(self) -> float:
        """The estimate without its correction, or NaN if there is none. It has no interval."""
        plugin = self.expansion.plugin
        return np.nan if plugin is None else float(np.median(plugin))

    @property
    def by_repeat(self) -> FloatArray:
        """The estimate from each repeat."""
        return self.expansion.values

    @property
    def influence(self) -> FloatArray:
        """Centred influence values, as repeats × rows, before sampling weights."""
        return self.expansion.influence

    @property
    def units(self) -> Units:
        """The rows' labels, weights and clusters."""
        return self.expansion.units

    def named(self, label: str) -> Estimate:
        """The same estimate under another label."""
        return replace(self, label=label)

    def on_scale(self, scale: scales.Scale) -> Estimate:
        """The same `est` and `se`, with intervals built on the ``"log"`` or ``"logit"`` scale.

        An estimate outside the scale's range gets that whole range as its interval. Further
        arithmetic returns to the natural scale.
        """
        if scale not in (known := get_args(scales.Scale.__value__)):
            raise ValueError(f"`scale` must be one of {known}, not {scale!r}.")
        return replace(self, scale=scale)

    def with_plugin(self, values: ArrayLike) -> Estimate:
        """Record the plug-in estimate, a number or one per repeat. Arithmetic carries it along."""
        plugin = np.full(self.by_repeat.shape, values, dtype=float)
        return replace(self, expansion=replace(self.expansion, plugin=plugin))

    def with_extra_variance(self, variance: ArrayLike) -> Estimate:
        """Add an independent source of error that the influence values do not hold.

        `variance` is a number, or one per repeat. Arithmetic carries it like any other error.
        """
        old = self.expansion
        added = np.asarray(variance, dtype=float)
        if added.shape not in {(), (1,), old.values.shape} or not np.all(added >= 0):
            raise ValueError(
                f"`variance` must be one non-negative number, or one for each of the "
                f"{len(old.values)} repeats, not {variance!r}."
            )
        deviation = np.full(old.values.shape, np.sqrt(added))
        # Named by content, so that a copy or an identical refit has the same source of error.
        name = hashlib.sha256("".join(old.extra).encode())
        for array in (old.values, old.influence, deviation):
            name.update(array.tobytes())
        extra = {**old.extra, name.hexdigest(): deviation}
        return replace(self, expansion=replace(old, extra=extra))

    def averaged_over(self, population: ArrayLike) -> Estimate:
        """Declare that this is an average over a subgroup, given as a mask or a weight per row.

        Only clustered samples are affected: the small-sample correction and the degrees of
        freedom then count the subgroup's clusters, which may be few among many.
        """
        membership = np.asarray(population, dtype=float)
        if membership.shape != self.units.weights.shape or not np.all(membership >= 0):
            raise ValueError(
                f"`population` must hold a non-negative number for each of the "
                f"{len(self.units.weights):,} rows."
            )
        leverage = variance.cluster_leverage(self.units, membership)
        return replace(self, expansion=replace(self.expansion, leverage=leverage))

    def log(self) -> Estimate:
        """The natural logarithm."""
        return _apply("log", self)

    def exp(self) -> Estimate:
        """The exponential."""
        return _apply("exp", self)

    def __add__(self, other: Estimate | float) -> Estimate:
        return _apply("add", self, other)

    def __radd__(self, other: float) -> Estimate:
        return _apply("add", other, self)

    def __sub__(self, other: Estimate | float) -> Estimate:
        return _apply("subtract", self, other)

    def __rsub__(self, other: float) -> Estimate:
        return _apply("subtract", other, self)

    def __mul__(self, other: Estimate | float) -> Estimate:
        return _apply("multiply", self, other)

    def __rmul__(self, other: float) -> Estimate:
        return _apply("multiply", other, self)

    def __truediv__(self, other: Estimate | float) -> Estimate:
        return _apply("divide", self, other)

    def __rtruediv__(self, other: float) -> Estimate:
        return _apply("divide", other, self)

    def __pow__(self, other: Estimate | float) -> Estimate:
        return _apply("power", self, other)

    def __rpow__(self, other: float) -> Estimate:
        return _apply("power", other, self)

    def __neg__(self) -> Estimate:
        return _apply("negative", self)

    def __pos__(self) -> Estimate:
        return _apply("positive", self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in RULES:
            return NotImplemented
        return _apply(ufunc.__name__, *inputs)

    def __repr__(self) -> str:
        spec = rounding.format_for(self.est, self.se)
        est, se, low, high = (rounding.number(v, spec) for v in (self.est, self.se, *self.ci()))
        name = f"{self.label}: " if self.label else ""
        return f"{name}{est} (se {se}, 95% CI {low} to {high})"

    @cached_property
    def _pooled(self) -> tuple[float, float, float]:
        (terms,), df = joint_error_terms([self.expansion])
        est, se = variance.pool_repeats(self.by_repeat, variance.norm(terms))
        return float(est), float(se), df


def _apply(rule: str, *operands: Any) -> Estimate:
    unwrapped: list[Expansion | float] = []
    for operand in operands:
        if isinstance(operand, np.ndarray) and operand.ndim == 0:
            operand = operand.item()
        if isinstance(operand, Estimate):
            unwrapped.append(operand.expansion)
        elif isinstance(operand, Real | Decimal | np.bool_):
            unwrapped.append(float(operand))
        else:
            return NotImplemented
    return Estimate(apply_rule(rule, unwrapped))
