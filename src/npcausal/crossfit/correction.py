"""Estimate the one-step estimator's second-order remainder, and take it away.

A score with slope c in a regression μ has the remainder E{c·(μ̂ − μ)}. The held-out residuals,
regressed on a rich basis with a deliberately light ridge, give δ̂ ≈ μ − μ̂, and the mean of c·δ̂
is added to the estimate. That is a second-order term in the spirit of Robins et al. (2008). It
equals reweighting the residuals so that the arms balance on the basis.

The influence values are the jackknife's: each row's final weight times its residual from a δ̂
fitted without it.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.crossfit.light_ridge import left_out_groups, penalties, solve_ridge
from npcausal.data.sample import Sample
from npcausal.learners.series import SeriesBasis
from npcausal.learners.suspects import WithSuspects

_MOST_FEATURES, _FEATURES_PER_ROW = 500, 0.6
# Features that the arms do not share, over all arms.
_UNSHARED_FEATURES = 8
_BLOCK_ROWS = 4096
# Rows × features², which limits the basis on very long data.
_MOST_WORK = 2e10


def smooth_basis(sample: Sample, arms: IntArray) -> SeriesBasis:
    """Build a basis that favours the covariates which predict the arms or the outcome."""
    n = len(sample)
    size = int(min(_FEATURES_PER_ROW * n + 2, _MOST_FEATURES, max(np.sqrt(_MOST_WORK / n), 100)))
    in_arm = np.eye(arms.max() + 1)[arms]
    targets = np.column_stack(
        [_filled_outcome(sample), in_arm[:, 1:] if arms.max() == 1 else in_arm]
    )
    return SeriesBasis(sample.x.varying, targets, sample.weights, size)


def correction_basis(sample: Sample, arms: IntArray) -> WithSuspects:
    """The smooth basis, with the jumps and interactions that the outcome suggests."""
    series = smooth_basis(sample, arms)
    return WithSuspects(series, sample.x.varying, _filled_outcome(sample), arms, sample.weights)


def _filled_outcome(sample: Sample) -> FloatArray:
    return np.where(sample.observed, sample.y, np.nanmean(sample.y))


def second_order_terms(
    residuals: FloatArray,
    slopes: Mapping[tuple[str, int], FloatArray],
    basis: WithSuspects,
    sample: Sample,
) -> dict[tuple[str, int], FloatArray]:
    """Return what to add to a score for each of its slopes, keyed by score and column.

    `residuals` is rows × arms × targets, with NaN wherever there is none. Columns count along
    arms × targets. A term's mean corrects the estimate, and its spread the influence values.
    """
    seen = ~np.isnan(residuals[:, :, 0])
    used, residual = np.asarray(seen.any(axis=1)), np.nansum(residuals, axis=1)
    scale = np.abs(residual).max() or 1
    design = _ArmDesign(basis, seen)
    weights = sample.weights * used
    groups = left_out_groups(sample.units)
    c = np.array(list(slopes.values()))
    slope_arms, slope_targets = np.divmod([column for _, column in slopes], residual.shape[1])
    c_scale = np.abs(c).max()

    def blocks(rows: IntArray) -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        for block in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
            features = basis(sample.x.varying[block])
            yield block, features, design.at_own_arm(features, block)

    grams = np.zeros((len(groups), design.size, design.size))
    moments = np.zeros((len(groups), design.size, residual.shape[1]))
    imbalance = np.zeros((design.size, len(c)))
    for members, own_gram, own_moment in zip(groups, grams, moments, strict=True):
        for rows, features, own in blocks(members):
            root_weights = np.sqrt(weights[rows]).astype("f")
            own *= root_weights
            own_gram += own @ own.T
            own_moment += own @ (residual[rows] / scale * root_weights[:, None]).astype("f")
            sums = features @ (c[:, rows] * sample.weights[rows] / c_scale).T.astype("f")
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
    terms += ((remainders - terms @ sample.weights) / sample.weights.sum())[:, None]
    return dict(zip(slopes, terms, strict=True))


class _ArmDesign:
    """The basis, shared by the arms, followed by each arm's own copy of its leading features."""

    def __init__(self, basis: WithSuspects, in_arm: BoolArray) -> None:
        self.in_arm = in_arm
        n_arms, self.shared = in_arm.shape[1], len(basis.prior)
        self.own = min(max(_UNSHARED_FEATURES // n_arms, 1), self.shared)
        self.prior = np.r_[basis.prior, np.tile(basis.prior[: self.own] / 4, n_arms)]
        self.size = len(self.prior)

    def at_own_arm(self, features: FloatArray, rows: IntArray) -> FloatArray:
        by_arm = self.in_arm[rows].T[:, None] * features[: self.own]
        return np.vstack([features, by_arm.reshape(-1, len(rows))])

    def spread(self, sums: FloatArray, arms: IntArray) -> FloatArray:
        """From sums over the shared basis, a column for each of `arms`, to sums over the design."""
        by_arm = sums[: self.own] * (np.arange(self.in_arm.shape[1])[:, None, None] == arms)
        return np.vstack([sums, by_arm.reshape(-1, len(arms))])

    def gather(self, coefficients: FloatArray, arms: IntArray) -> FloatArray:
        """From coefficients on the design, a column for each of `arms`, to the shared basis."""
        by_arm = coefficients[self.shared :].reshape(-1, self.own, len(arms))
        shared = coefficients[: self.shared].T.copy()
        shared[:, : self.own] += by_arm[arms, :, np.arange(len(arms))]
        return shared
