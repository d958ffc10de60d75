"""Estimate the one-step estimator's second-order remainder, and take it away.

A score with slope c in a regression μ has the remainder E{c·(μ̂ − μ)}. The held-out residuals,
regressed on a rich basis with a deliberately light ridge, give δ̂ ≈ μ − μ̂, and the mean of c·δ̂
is added to the estimate. That is a second-order term in the spirit of Robins et al. (2008). It
equals reweighting the residuals so that the arms balance on the basis.

The influence values are the jackknife's: each row's final weight times its residual from a δ̂
fitted without it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.arm_design import ArmDesign
from npcausal.crossfit.light_ridge import left_out_groups, penalties, solve_ridge
from npcausal.crossfit.long_correction import long_terms
from npcausal.crossfit.noise_strata import noise_strata
from npcausal.data.sample import ALL_ROWS, Covariates, Sample, Units
from npcausal.learners.series import SeriesBasis
from npcausal.learners.suspects import WithSuspects

_MOST_FEATURES, _FEATURES_PER_ROW = 500, 0.6
_BLOCK_ROWS = 4096
# Rows × features², which limits the basis on very long data.
_MOST_WORK = 2e10


def smooth_basis(sample: Sample, arms: IntArray, n: int = 0) -> SeriesBasis:
    """Build a basis for `n` rows that favours the covariates which predict the arms or outcome."""
    n = n or len(sample)
    size = int(min(_FEATURES_PER_ROW * n + 2, _MOST_FEATURES, max(np.sqrt(_MOST_WORK / n), 100)))
    in_arm = np.eye(arms.max() + 1)[arms]
    targets = np.column_stack(
        [_filled_outcome(sample), in_arm[:, 1:] if arms.max() == 1 else in_arm]
    )
    return SeriesBasis(sample.x.varying, targets, sample.weights, size)


def correction_basis(sample: Sample, arms: IntArray) -> WithSuspects:
    """The smooth basis, with the jumps and interactions that the outcome suggests."""
    rows = sample.x.enough_of(arms)
    return sample.x.apply(
        partial(_with_suspects, sample.take(rows, ()), arms[rows], len(sample), sample.x.is_long),
        rows,
    )


def _with_suspects(
    sample: Sample, arms: IntArray, n: int, is_long: bool, x: Covariates
) -> WithSuspects:
    series = smooth_basis(replace(sample, x=x), arms, n)
    return WithSuspects(series, x.varying, _filled_outcome(sample), arms, sample.weights, is_long)


def _filled_outcome(sample: Sample) -> FloatArray:
    return np.where(sample.observed, sample.y, np.nanmean(sample.y))


def second_order_terms(
    residuals: FloatArray,
    slopes: Mapping[tuple[str, int], FloatArray],
    basis: WithSuspects,
    sample: Sample,
    n_jobs: int = 1,
) -> dict[tuple[str, int], FloatArray]:
    """Return what to add to a score for each of its slopes, keyed by score and column.

    `residuals` is rows × arms × targets, with NaN wherever there is none. Columns count along
    arms × targets. A term's mean corrects the estimate, and its spread the influence values.
    Rows that `sample.terms` show to differ much in noise are corrected apart.
    """
    if not (strata := noise_strata(residuals, sample.terms)):
        if sample.x.is_long:
            return long_terms(residuals, slopes, basis, sample, ALL_ROWS, n_jobs)
        short = partial(_short_terms, residuals, slopes, basis, sample.units)
        return sample.x.apply(short, ALL_ROWS)
    terms: dict[tuple[str, int], FloatArray] = {key: np.zeros(len(sample)) for key in slopes}
    for rows in strata:
        if not (own := {key: slope[rows] for key, slope in slopes.items() if slope[rows].any()}):
            continue
        if sample.x.is_long:
            found = long_terms(residuals[rows], own, basis, sample, rows, n_jobs)
        else:
            alone = partial(_stratum_terms, residuals[rows], own, sample.take(rows, ()), rows)
            found = sample.x.apply(alone, ALL_ROWS)
        for key, term in found.items():
            terms[key][rows] = term
    return terms


def _stratum_terms(
    residuals: FloatArray,
    slopes: Mapping[tuple[str, int], FloatArray],
    stratum: Sample,
    rows: IntArray,
    x: Covariates,
) -> dict[tuple[str, int], FloatArray]:
    """On a basis of its own: a search of all rows takes a noisy stratum's noise for signal."""
    x, seen = x.take(rows), ~np.isnan(residuals[:, :, 0])
    _, arms = np.unique(np.where(seen.any(axis=1), seen.argmax(axis=1), -1), return_inverse=True)
    basis = _with_suspects(stratum, arms, len(rows), False, x)
    return _short_terms(residuals, slopes, basis, stratum.units, x)


def _short_terms(
    residuals: FloatArray,
    slopes: Mapping[tuple[str, int], FloatArray],
    basis: WithSuspects,
    units: Units,
    x: Covariates,
) -> dict[tuple[str, int], FloatArray]:
    seen = ~np.isnan(residuals[:, :, 0])
    used, residual = np.asarray(seen.any(axis=1)), np.nansum(residuals, axis=1)
    scale = np.abs(residual).max() or 1
    design = ArmDesign(basis, seen.shape[1])
    weights = units.weights * used
    groups = left_out_groups(units)
    c = np.array(list(slopes.values()))
    slope_arms, slope_targets = np.divmod([column for _, column in slopes], residual.shape[1])
    c_scale = np.abs(c).max()

    def blocks(rows: IntArray) -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        for block in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
            features = basis(x.varying[block])
            yield block, features, design.at_own_arm(features, seen[block])

    grams = np.zeros((len(groups), design.size, design.size))
    moments = np.zeros((len(groups), design.size, residual.shape[1]))
    imbalance = np.zeros((design.size, len(c)))
    for members, own_gram, own_moment in zip(groups, grams, moments, strict=True):
        for rows, features, own in blocks(members):
            root_weights = np.sqrt(weights[rows]).astype("f")
            own *= root_weights
            own_gram += own @ own.T
            own_moment += own @ (residual[rows] / scale * root_weights[:, None]).astype("f")
            sums = features @ (c[:, rows] * units.weights[rows] / c_scale).T.astype("f")
            imbalance += design.spread(sums, slope_arms)

    gram, moment = grams.sum(axis=0), moments.sum(axis=0)
    gram += np.diag(penalties(np.diag(gram), design.prior, weights))
    balancing = cho_solve(cho_factor(gram, check_finite=False), imbalance)
    remainders = np.sum(balancing * moment[:, slope_targets], axis=0) * scale * c_scale

    terms = np.empty_like(c)
    for members, own_gram, own_moment in zip(groups, grams, moments, strict=True):
        coefficients = solve_ridge(gram - own_gram, moment - own_moment)[:, slope_targets]
        for rows, features, own in blocks(members):
            delta = design.gather(coefficients, slope_arms) @ features
            left = used[rows] * (residual[rows].T[slope_targets] / scale - coefficients.T @ own)
            extra_weight = balancing.T.astype("f") @ own
            terms[:, rows] = scale * (c[:, rows] * delta + c_scale * left * extra_weight)
    terms += ((remainders - terms @ units.weights) / units.weights.sum())[:, None]
    return dict(zip(slopes, terms, strict=True))
