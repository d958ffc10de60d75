"""Intervals that cover several estimates at once."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import optimize, special

from npcausal._roots import gram_root
from npcausal._typing import FloatArray
from npcausal.inference import variance
from npcausal.inference.estimate import Estimate
from npcausal.inference.linear import joint_error_terms
from npcausal.inference.table import wald_table

_BLOCKS, _DIRECTIONS_PER_BLOCK = 10, 4_000


def simultaneous_ci(
    estimates: Iterable[Estimate] | Mapping[str, Estimate],
    level: float = 0.95,
    random_state: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Sup-t intervals: all of them cover together with probability `level`.

    They use the estimates' correlation, so they are never wider than Bonferroni's.

    Parameters
    ----------
    estimates : iterable of Estimate, or a mapping from name to Estimate
        From one sample, though not necessarily from one fit.
    level : float
        The joint confidence level.
    random_state : int, Generator or None
        Seeds the numerical integration behind the critical value.

    Returns
    -------
    DataFrame
        `est`, `se`, `ci_ll` and `ci_ul`, a row per estimate. ``attrs["critical_value"]`` is
        the intervals' half-width in standard errors.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=500), rng.integers(2, size=500)
    >>> first, second = (ate(a + x + rng.normal(size=500), a, x).effect for _ in range(2))
    >>> table = simultaneous_ci({"first": first, "second": second})
    >>> round(table.attrs["critical_value"], 1)
    2.2
    """
    rows = _labelled(estimates)
    correlation = _correlation(rows)
    tail = pointwise_tail(correlation, variance.checked_level(level), random_state)
    # Each row widens to the same pointwise level, on its own scale and with t quantiles if
    # clustered. A multivariate t would pretend that they share one estimated variance.
    table = wald_table(rows, 1 - tail).drop(columns="pval")
    table.attrs["critical_value"] = variance.critical_value(1 - tail, rows[0].df)
    return table


def constancy_pvalue(
    estimates: Sequence[Estimate], random_state: int | np.random.Generator | None = 0
) -> float:
    """Test that all are equal: the error rate at which their sup-t intervals just share a point."""
    est, se = np.array([(row.est, row.se) for row in estimates]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        apart = float(np.nanmax((est[:, None] - est) / (se[:, None] + se), initial=0))
    tail = variance.two_sided_pvalue(apart, estimates[0].df)
    exceedance = _exceedance(_correlation(estimates), random_state)
    if exceedance is None or not 0 < tail < 1:
        return tail
    sidak = -math.expm1(len(estimates) * math.log1p(-tail))
    return min(
        max(exceedance(variance.critical_value(1 - max(tail, 1e-15), math.inf)), tail), sidak
    )


def joint_pvalue(estimates: Sequence[Estimate]) -> float:
    """Hotelling's test that all are zero; with repeated splits, the median p-value."""

    all_terms, _ = joint_error_terms([row.expansion for row in estimates])
    pvalues = []
    for repeat, terms in enumerate(np.stack(all_terms, axis=-1)):
        _, sizes, axes = np.linalg.svd(gram_root(terms), full_matrices=False)
        kept = sizes > 1e-6 * sizes[0]
        values = axes[kept] @ [row.by_repeat[repeat] for row in estimates] / sizes[kept]
        units, count = len(terms), len(values)
        if not count or count >= units - 1:
            return math.nan
        ratio = values @ values * (units - count) / (count * (units - 1))
        pvalues.append(special.fdtrc(count, units - count, ratio))
    return float(np.median(pvalues))


def _labelled(estimates: Iterable[Estimate] | Mapping[str, Estimate]) -> list[Estimate]:
    given = list(estimates.values() if isinstance(estimates, Mapping) else estimates)
    if not given:
        raise ValueError("`estimates` is empty. Pass at least one Estimate.")
    for each in given:
        if not isinstance(each, Estimate):
            raise TypeError(
                f"`estimates` must hold Estimate objects, such as fit.effect or fit[name], "
                f"not {type(each).__name__}."
            )
    if isinstance(estimates, Mapping):
        return [each.named(name) for name, each in estimates.items()]
    return [each.named(each.label or str(at)) for at, each in enumerate(given)]


def _correlation(rows: Sequence[Estimate]) -> FloatArray:
    """Correlation of the rows that vary, averaged over repeats with their spread included."""
    all_terms, _ = joint_error_terms([row.expansion for row in rows])
    varying = [at for at, row in enumerate(rows) if 0 < row.se < math.inf]
    repeats = len(all_terms[0])
    spread = np.zeros((len(varying), repeats))
    for position, at in enumerate(varying):
        spread[position] = (rows[at].by_repeat - rows[at].est) / rows[at].se
    covariance = spread @ spread.T
    for repeat in range(repeats):
        errors = np.array([all_terms[at][repeat] / rows[at].se for at in varying])
        covariance += errors @ errors.T
    deviation = np.sqrt(np.diag(covariance))
    return covariance / np.outer(deviation, deviation)


def _exceedance(
    correlation: FloatArray, random_state: int | np.random.Generator | None
) -> Callable[[float], float] | None:
    """The chance that the largest of correlated |normals| exceeds a value; None for just one."""

    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    kept = eigenvalues > 1e-10
    rank = int(kept.sum())
    if rank <= 1:
        return None
    root = eigenvectors[:, kept] * np.sqrt(eigenvalues[kept])

    # A normal vector is a direction times a chi radius. Only the direction is simulated.
    rng = np.random.default_rng(random_state)
    blocks = []
    for _ in range(_BLOCKS):
        draws = rng.standard_normal((_DIRECTIONS_PER_BLOCK, rank))
        blocks.append(np.abs(draws @ root.T).max(axis=1) / np.linalg.norm(draws, axis=1))
    reach = np.concatenate(blocks)
    return lambda critical: float(special.chdtrc(rank, (critical / reach) ** 2).mean())


def pointwise_tail(
    correlation: FloatArray, level: float, random_state: int | np.random.Generator | None
) -> float:
    """The error rate per row at which correlated normals all cover with probability `level`."""

    exceedance = _exceedance(correlation, random_state)
    if exceedance is None:
        return 1 - level

    def excess_error(critical: float) -> float:
        return exceedance(critical) - (1 - level)

    # The answer lies between the pointwise value and Šidák's, which is exact under independence.
    narrowest = variance.critical_value(level, math.inf)
    widest = variance.critical_value(level ** (1 / len(correlation)), math.inf)
    if excess_error(widest) >= 0:
        critical = widest
    elif excess_error(narrowest) <= 0:
        critical = narrowest
    else:
        critical = optimize.brentq(excess_error, narrowest, widest, xtol=1e-8)
    return variance.two_sided_pvalue(critical, math.inf)
