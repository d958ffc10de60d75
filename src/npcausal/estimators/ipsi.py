"""Incremental propensity score interventions, at one time or many."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from npcausal._typing import Columns, FloatArray
from npcausal._warnings import warn
from npcausal._weights import FEWEST_EFFECTIVE, effective_sizes
from npcausal.crossfit.options import Options
from npcausal.crossfit.overlap import OverlapWarning
from npcausal.crossfit.recursion import cross_fit_backwards
from npcausal.estimators.keywords import ArmKeywords, shared_keywords
from npcausal.estimators.shared import panel_from, refuse_unless_dropout
from npcausal.influence.increments import Increments
from npcausal.influence.ipsi import IncrementalEffects
from npcausal.results.incremental_fit import IncrementalFit

MOST_INCREMENTS, LARGEST_INCREMENT = 1000, 1e6


@shared_keywords
def ipsi(
    y: Columns,
    a: Columns,
    x_trt: Columns,
    x_out: Columns = None,
    time: Columns = None,
    id: Columns = None,
    *,
    delta_seq: ArrayLike | None = None,
    history: int | None = None,
    **options: Unpack[ArmKeywords],
) -> IncrementalFit:
    """Estimate the mean outcome if everyone's odds of treatment were multiplied by δ.

    The intervention replaces the propensity π_t by δπ_t / (δπ_t + 1 − π_t) at every time
    (Kennedy 2019), so δ = 1 is the status quo. The curve is causal if each treatment is as good
    as random given the history before it. Positivity is not needed: whoever is never or always
    treated stays so. The propensities must be learned consistently, whatever the outcome
    regressions. Under ``missing="mar"``, dropout must be at random given the history, and
    everyone must have a chance of staying.

    The data are long: a row for each subject and time, in any order. A row's covariates are
    measured before its treatment. `weights`, `clusters` and `folds` belong to subjects and are
    given like `y`; `ps` belongs to rows. `clip` and `allow_poor_overlap` concern only dropout.

    Parameters
    ----------
    y : array, Series, dict or column name
        The outcome after the last treatment: one value per subject, or a column of the long
        data. If the column changes over time, the last time's value is used.
    a : array or column name
        The treatment, with two arms.
    x_trt : array, frame, list of column names or None
        Covariates for the propensities, baseline and time-varying.
    x_out : array, frame or list of column names, optional
        Covariates for the outcome regressions; by default, `x_trt`.
    time : array or column name, optional
        Each row's time, from up to 200 that the subjects share. Leave it out for a single time.
    id : array or column name, optional
        Each row's subject. Leave it out for a single time.
    delta_seq : array of float, optional
        Up to 1,000 increments between 1e-6 and 1e6. The default is 21, from 0.2 to 5, evenly
        spaced in the logarithm.
    history : int, optional
        How many earlier times' covariates and treatments the models see besides the current
        covariates. The default is all. With 0, each row must hold its own history, as in R.
    **options

    Returns
    -------
    IncrementalFit
        ``res`` has the uniform band and ``res_ptwise`` pointwise intervals. ``calpha`` is the
        band's critical value, and ``pval`` tests for no effect.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ipsi
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(1000, 2))
    >>> a = rng.random((1000, 2)) < 1 / (1 + np.exp(-x))
    >>> y = 2 * a.sum(axis=1) + x.sum(axis=1) + rng.normal(size=1000)
    >>> subject, visit = np.repeat(np.arange(1000), 2), np.tile([1, 2], 1000)
    >>> fit = ipsi(y, a.ravel(), x.ravel(), time=visit, id=subject, delta_seq=[0.25, 1, 4])
    >>> fit.res["est"].round().tolist()
    [1.0, 2.0, 3.0]
    """
    settings, delta = Options(**options), _read_increments(delta_seq)
    refuse_unless_dropout(settings, "ipsi", "clip", "allow_poor_overlap")
    arguments = y, a, x_trt, x_out, time, id
    panel = panel_from(arguments, settings, two_arms="ipsi", history=history)
    estimand = IncrementalEffects(Increments.of(delta))
    fitted = cross_fit_backwards(estimand, panel, settings)
    weights = estimand.final_weights(panel, fitted.steps) * panel.subjects.weights[:, None]
    ess = effective_sizes(weights)
    notes = [*fitted.notes, *_notes(panel.subjects.arms, delta, ess, len(panel))]
    return IncrementalFit(fitted, panel, delta, ess, settings.ci_level, notes)


def _read_increments(delta_seq: ArrayLike | None) -> FloatArray:
    if delta_seq is None:
        return 5 ** (np.arange(-10, 11) / 10)
    try:
        delta = np.array(delta_seq, dtype=float, ndmin=1)
    except TypeError, ValueError:
        raise TypeError(f"delta_seq must be a list of numbers; got {delta_seq!r:.60}.") from None
    if delta.ndim != 1 or not 1 <= len(delta) <= MOST_INCREMENTS:
        raise ValueError(
            f"delta_seq must be a flat list of 1 to {MOST_INCREMENTS:,} increments, but its shape "
            f"is {delta.shape}."
        )
    if (outside := ~((delta >= 1 / LARGEST_INCREMENT) & (delta <= LARGEST_INCREMENT))).any():
        raise ValueError(
            f"delta_seq has {delta[outside][0]:g}, but increments are odds ratios, from "
            f"{1 / LARGEST_INCREMENT:g} to {LARGEST_INCREMENT:g}. For log odds ratios, pass "
            "their np.exp."
        )
    ascending = np.sort(delta)
    if (repeated := np.diff(np.log(ascending)) < 1e-12).any():
        raise ValueError(f"delta_seq repeats {ascending[1:][repeated][0]:g}. List each once.")
    return delta


def _notes(arms: tuple[str, ...], delta: FloatArray, ess: FloatArray, n: int) -> Iterator[str]:
    if arms != ("0", "1"):
        yield f"The increments multiply the odds of {arms[1]!r} against {arms[0]!r}."
    if (thin := ess < min(FEWEST_EFFECTIVE, n / 4)).any():
        finding = (
            f"At {thin.sum()} of {len(delta)} increments the weights leave few effective subjects "
            f"({ess.min():.0f} at {delta[ess.argmin()]:.4g}), so the band may be too narrow there."
        )
        warn(f"{finding} Keep delta_seq nearer to 1, and see fit.diagnostics.", OverlapWarning)
        yield finding
