"""Counterfactual densities, their distance, and the choice of their dimension."""

from typing import Any, Literal, Unpack

import numpy as np

from npcausal._checks import check_count
from npcausal._typing import BoolArray, Columns, IntArray
from npcausal._warnings import warn
from npcausal.crossfit.engine import cross_fit
from npcausal.crossfit.options import Options
from npcausal.data.outcome_range import read_outcome_range
from npcausal.data.sample import Sample
from npcausal.densities.contrast import TEST_TERMS
from npcausal.densities.series import Johnson, Reference, Uniform
from npcausal.estimators.keywords import ArmKeywords, shared_keywords
from npcausal.estimators.shared import sample_from
from npcausal.influence.cdensity import SeriesCoefficients
from npcausal.results.density_fit import DensityFit, DensityRiskFit

MOST_TERMS, MOST_DEFAULT_TERMS = 200, 40
FEWEST_VALUES = 10
# Of all arms together. The work grows with its square.
MOST_COEFFICIENTS = 1000


@shared_keywords
def cdensity(
    y: Columns,
    a: Columns,
    x: Columns = None,
    *,
    kmax: int | None = None,
    k: int | None = None,
    basis: Literal["adaptive", "cosine"] = "adaptive",
    y_range: tuple[float, float] | None = None,
    **options: Unpack[ArmKeywords],
) -> DensityFit:
    """Estimate the outcome's density under each arm, and the distance between the densities.

    The estimand is p_a(y) = E p(y | X, A=a), the density of Y(a) under the assumptions of `ate`,
    and the squared distance ∫(p_1 − p_0)². Each density is a series whose coefficients are doubly
    robust means (Kennedy, Balakrishnan and Wasserman 2023). Cross-validation chooses the number
    of terms. The bands use more terms than that, so that they cover a smooth density itself.

    Parameters
    ----------
    y : array or column name
        A continuous outcome.
    a : array or column name
        The treatment, with two or more arms.
    x : array, frame or list of column names, optional
        Covariates measured before treatment.
    kmax : int, optional
        The most terms, up to 200. The default grows with the smallest arm, from 8 to 40.
    k : int, optional
        A fixed number of terms. The bands and the distance are then those of the densities'
        projections on that many terms.
    basis : {"adaptive", "cosine"}, default "adaptive"
        Polynomials on the probability scale of a four-parameter distribution fitted to each arm,
        which suits skewed and heavy-tailed outcomes; or cosines on the outcome's range, as in R.
    y_range : (float, float), optional
        The outcome's support, if it is known. The default is the observed range: each arm's own
        with the adaptive basis.
    **options

    Returns
    -------
    DensityFit
        The row ``L2 distance``, or one for each pair of more than two arms, whose ``pval`` tests
        that the densities are equal. ``density(arm, grid)`` gives a density with its bands, ``k``
        the chosen dimensions and ``risk`` the table behind them.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import cdensity
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(1000, 3))
    >>> a = rng.binomial(1, 1 / (1 + np.exp(-x[:, 0])))
    >>> y = 0.6 * x[:, 0] + 0.8 * rng.normal(size=1000) + a * rng.choice([-2, 2], size=1000)
    >>> fit = cdensity(y, a, x)  # the means are equal, but the densities are not
    >>> fit.effect.pval < 0.001
    True
    >>> peak = fit.density(0, [0.0]).iloc[0]  # of a standard normal
    >>> bool(peak.band_ll < 0.399 < peak.band_ul)
    True
    """
    return _fit(DensityFit, y, a, x, kmax, k, basis, y_range, Options(**options))


@shared_keywords
def cv_cdensity(
    y: Columns,
    a: Columns,
    x: Columns = None,
    *,
    kmax: int | None = None,
    basis: Literal["adaptive", "cosine"] = "adaptive",
    y_range: tuple[float, float] | None = None,
    **options: Unpack[ArmKeywords],
) -> DensityRiskFit:
    """Estimate the risk of each number of terms in `cdensity`, and choose the least.

    The risk of a candidate f is ∫f² − 2∫f·p_a, which is its integrated squared error less a
    constant. It is measured on the series' own scale from 0 to 1, by two-fold cross-validation
    of the doubly robust coefficients, averaged over all splits. The assumptions are those of `ate`.

    Parameters
    ----------
    y, a, x, kmax, basis, y_range
        As for `cdensity`, which makes the same choice by itself.
    **options

    Returns
    -------
    DensityRiskFit
        ``res`` has a row for each arm and dimension, and ``k`` each arm's chosen dimension.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import cv_cdensity
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=1000), rng.integers(2, size=1000)
    >>> y = x + a * rng.choice([-3, 3], size=1000) + rng.normal(size=1000)
    >>> fit = cv_cdensity(y, a, x)
    >>> list(fit.res.columns)
    ['risk', 'se', 'excess', 'excess_se', 'chosen']
    >>> fit.k["1"] >= 4  # two modes
    True
    """
    return _fit(DensityRiskFit, y, a, x, kmax, None, basis, y_range, Options(**options))


def _fit[Result: DensityFit](
    result: type[Result],
    y: Columns,
    a: Columns,
    x: Columns,
    kmax: int | None,
    k: int | None,
    basis: str,
    y_range: Any,
    options: Options,
) -> Result:
    if not isinstance(basis, str) or basis not in ("adaptive", "cosine"):
        raise ValueError(f'basis must be "adaptive" or "cosine"; got {basis!r:.60}.')
    if k is not None and kmax is not None:
        raise ValueError("k fixes the number of terms, so kmax would go unused. Leave out one.")
    for name, value in (("k", k), ("kmax", kmax)):
        if value is not None:
            check_count(name, value, 1, MOST_TERMS)
    sample = sample_from(y, a, x, options)
    arms = [(sample.a == arm) & sample.observed for arm in range(len(sample.arms))]
    point_masses = _check_continuous(sample, arms)
    limits = None if y_range is None else read_outcome_range(y_range, sample)

    def reference(rows: BoolArray) -> Reference:
        outcomes = sample.y[sample.observed if basis == "cosine" else rows]
        low, high = limits or (outcomes.min(), outcomes.max())
        if basis == "cosine":
            return Uniform(low, high)
        return Johnson.fit(outcomes, sample.weights[rows], low, high)

    terms = int(k or kmax or _default_terms(sample, arms))
    if terms * len(arms) > MOST_COEFFICIENTS:
        raise ValueError(
            f"{len(arms)} arms with {terms} terms each need more than the limit of "
            f"{MOST_COEFFICIENTS:,} coefficients. Lower {'k' if k else 'kmax'}, or merge arms."
        )
    common = reference(sample.observed)
    # Different references would smooth one point mass into different spikes, far apart in L2.
    own = tuple(common if point_masses else reference(rows) for rows in arms)
    estimand = SeriesCoefficients(own, terms, common, min(terms, max(TEST_TERMS)))
    fitted = cross_fit(estimand, sample, options)
    return result(estimand, fitted, sample, options.ci_level, k, [*point_masses, *fitted.notes])


def _default_terms(sample: Sample, arms: list[BoolArray]) -> int:
    terms = np.clip(round(2.5 * min(map(np.sum, arms)) ** (1 / 3)), 8, MOST_DEFAULT_TERMS)
    # More terms than this would resolve the steps of a rounded outcome.
    return int(min(terms, *(len(np.unique(sample.y[rows])) // 2 for rows in arms)))


def _check_continuous(sample: Sample, arms: list[BoolArray]) -> list[str]:
    """Refuse an outcome that has no density, and warn of one that partly has none."""
    masses = []
    for label, rows in zip(sample.arms, arms, strict=True):
        values, counts = np.unique(sample.y[rows], return_counts=True)
        if len(values) < FEWEST_VALUES:
            raise ValueError(
                f"A density needs at least {FEWEST_VALUES} distinct values of y in each arm, but "
                f"arm {label!r} has {len(values)}. For a discrete outcome, use ate on the "
                "indicator of each value; for a small arm, merge it with another or leave it out."
            )
        if _has_point_mass(counts):
            share = counts.max() / counts.sum()
            masses.append(f"{values[counts.argmax()]:g} in {share:.0%} of arm {label!r}")
    if not masses:
        return []
    note = (
        f"y is exactly {' and '.join(masses)}. A point mass has no density, so the curves near it "
        "and the L2 distance depend on the number of terms. The test of equality remains valid."
    )
    warn(note)
    return [note]


def _has_point_mass(counts: IntArray) -> bool:
    """Whether a value is too common for rounding: 15% of rows, or 2% and far ahead of the rest."""
    third, _, first = np.sort(counts)[-3:]  # a floor and a ceiling may both be point masses
    share = first / counts.sum()
    return bool(first >= 5 and (share >= 0.15 or (share >= 0.02 and first >= 4 * third)))
