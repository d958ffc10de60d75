"""Bounds on average effects, from a binary instrument."""

from collections.abc import Iterator, Mapping
from typing import Any, Unpack

import numpy as np

from npcausal._typing import Columns
from npcausal.crossfit.engine import cross_fit
from npcausal.crossfit.options import Options
from npcausal.data.outcome_range import read_outcome_range
from npcausal.data.sample import Sample
from npcausal.estimators.ivlate import check_instrument_arguments
from npcausal.estimators.keywords import InstrumentKeywords, shared_keywords
from npcausal.estimators.shared import sample_from
from npcausal.inference.estimate import Estimate
from npcausal.influence.ivbds import InstrumentBounds
from npcausal.results.bounds_fit import IVBoundsFit


@shared_keywords
def ivbds(
    y: Columns,
    a: Columns,
    z: Columns,
    x: Columns = None,
    *,
    y_range: tuple[float, float] | None = None,
    project01: bool = True,
    **options: Unpack[InstrumentKeywords],
) -> IVBoundsFit:
    """Bound the average effect in everyone, and among the predicted compliers.

    An instrument identifies the effect among compliers only. For the others, one potential
    outcome is never seen and may be anywhere in `y_range`, so the bounds on a group's effect are
    that range times its share of non-compliers apart. They are narrower among the predicted
    compliers: the rows likeliest to comply given `x`, as many as there are compliers (Kennedy,
    Balakrishnan and G'Sell 2020). That subgroup is the learned one, not the best possible one.
    The assumptions are those of `ivlate`.

    Parameters
    ----------
    y : array or column name
        The outcome, binary or bounded.
    a : array or column name
        The treatment taken, with two arms.
    z : array or column name
        The instrument, with two levels.
    x : array, frame or list of column names, optional
        Covariates measured before the instrument.
    y_range : (float, float), optional
        The least and greatest values that the outcome could take. Required unless it is binary.
    project01 : bool, default True
        Make the fitted probabilities of treatment lie in [0, 1] and be monotone in `z`.
    **options

    Returns
    -------
    IVBoundsFit
        Rows ``ATE``, ``beta(h_q)`` for the predicted compliers, and ``LATE``, with the bounds
        ``lb`` and ``ub`` and an Imbens–Manski interval. ``subgroup`` marks the predicted compliers.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ivbds
    >>> rng = np.random.default_rng(0)
    >>> x, hidden = rng.normal(size=(2000, 3)), rng.normal(size=2000)
    >>> z = rng.binomial(1, 0.5, size=2000)
    >>> a = (3 * z + hidden + x[:, 0] > 1.5).astype(int)
    >>> y = rng.random(2000) < 0.2 + 0.4 * a + 0.2 * (hidden > 0)
    >>> fit = ivbds(y, a, z, x)
    >>> list(fit.res.index)
    ['ATE', 'beta(h_q)', 'LATE']
    >>> 0 < fit.effect.lb < 0.4 < fit.effect.ub
    True
    """
    settings = Options(**options)
    check_instrument_arguments("ivbds", z, project01)
    sample = sample_from(y, a, x, settings, z=z, two_arms="ivbds")
    low, high = _outcome_limits(y_range, sample)
    fitted = cross_fit(InstrumentBounds(low, high), sample, settings, project01=project01)
    notes = [*_notes(sample, fitted.estimates, low, high), *fitted.notes]
    return IVBoundsFit(
        fitted.estimates, sample, fitted.splits, settings.ci_level, notes, largest_effect=high - low
    )


def _outcome_limits(y_range: Any, sample: Sample) -> tuple[float, float]:
    if y_range is not None:
        return read_outcome_range(y_range, sample)
    if sample.binary_outcome:
        return 0.0, 1.0
    raise ValueError(
        "y is not coded 0/1, so the bounds need y_range=(low, high): the least and greatest "
        f"values that it could take. The observed ones, {np.nanmin(sample.y):g} to "
        f"{np.nanmax(sample.y):g}, may be too narrow. For an unbounded outcome, use ivlate."
    )


def _notes(sample: Sample, rows: Mapping[str, Estimate], low: float, high: float) -> Iterator[str]:
    if sample.arms != ("0", "1"):
        yield f"The effects are those of {sample.arms[1]!r} against {sample.arms[0]!r}."
    if (low, high) != (0, 1) or not sample.binary_outcome:
        yield f"The bounds assume that the outcome always lies between {low:g} and {high:g}."
    if np.isnan(rows["beta(h_q) lb"].est):
        yield "No row is predicted to comply, so beta(h_q) is undefined."
    elif not len(sample.x.informative):
        yield "Without covariates compliers cannot be predicted, so beta(h_q) is the ATE."
    else:
        share = rows["Subgroup share"].est
        yield f"beta(h_q) is the effect in the {share:.0%} likeliest to comply (fit.subgroup)."
    if rows["Strength"].ci()[1] < 0:
        yield "The instrument's later level discourages treatment, so its levels were swapped."
