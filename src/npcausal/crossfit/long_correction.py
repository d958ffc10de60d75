"""The second-order correction on long data, in one pass over the rows.

The residuals' regression δ̂ and the extra balancing weight e are both fitted on a subsample. Each
row then adds c·δ̂ + e·(residual − δ̂), whose own error is the product of theirs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.crossfit.arm_design import ArmDesign
from npcausal.crossfit.light_ridge import penalties
from npcausal.data.sample import Covariates, Sample
from npcausal.learners.suspects import WithSuspects

_BLOCK_ROWS = 2048


def long_terms(
    residuals: FloatArray,
    slopes: Mapping[tuple[str, int], FloatArray],
    basis: WithSuspects,
    sample: Sample,
    n_jobs: int,
) -> dict[tuple[str, int], FloatArray]:
    """As `second_order_terms`."""
    n_arms, n_targets = residuals.shape[1:]
    seen, residual = ~np.isnan(residuals[:, :, 0]), np.zeros((len(sample), n_targets))
    groups = np.zeros(len(sample), dtype=np.int16)
    for arm in range(n_arms):
        np.copyto(residual, residuals[:, arm], where=seen[:, arm, None])
        groups[seen[:, arm]] = arm + 1
    c = np.empty((len(sample), len(slopes)), dtype=np.float32)
    scale, c_scale = np.abs(residual).max() or 1, max(np.abs(s).max() for s in slopes.values())
    for position, slope in enumerate(slopes.values()):
        c[:, position] = slope / c_scale
    residual = (residual / scale).astype(np.float32)

    arms, targets = np.divmod([column for _, column in slopes], n_targets)
    rows, rates = sample.x.thinned(groups)
    weights = sample.weights[rows] / rates[groups[rows]]
    unfitted = _Smoother(basis, ArmDesign(basis, n_arms), arms, targets)
    fit = partial(unfitted.fitted, seen[rows], residual[rows], c[rows], weights / weights.mean())
    terms = sample.x.in_blocks(sample.x.apply(fit, rows).terms, (seen, residual, c), n_jobs)
    return {
        key: np.multiply(terms[:, at], scale * c_scale, dtype=float)
        for at, key in enumerate(slopes)
    }


@dataclass(frozen=True, eq=False)
class _Smoother:
    basis: WithSuspects
    design: ArmDesign
    arms: IntArray  # of each slope
    targets: IntArray
    # δ̂ of each target and then e of each slope, by arm, on the shared basis; and their ranges.
    coefficients: FloatArray | None = None
    limits: tuple[FloatArray, FloatArray] | None = None

    def fitted(
        self,
        seen: BoolArray,
        residual: FloatArray,
        c: FloatArray,
        weights: FloatArray,
        x: Covariates,
    ) -> "_Smoother":
        design, used = self.design, weights * seen.any(axis=1)
        gram, largest = np.zeros((design.size, design.size)), np.zeros(design.shared)
        moments = np.zeros((design.size, residual.shape[1] + c.shape[1]))
        for rows in _blocks(len(seen)):
            features, root = self.basis(x.varying[rows]), np.sqrt(used[rows], dtype=np.float32)
            own = design.at_own_arm(features, seen[rows]) * root
            sums = features @ (c[rows] * weights[rows, None].astype(np.float32))
            gram += own @ own.T
            moments += np.hstack(
                [own @ (residual[rows] * root[:, None]), design.spread(sums, self.arms)]
            )
            largest = np.maximum(largest, np.abs(features).max(axis=1))
        # A rare feature may be absent here from rows that it will weigh, so it gets a row's worth.
        floor = np.r_[largest, np.tile(largest[: design.own], design.n_arms)] ** 2
        gram += np.diag(penalties(np.diag(gram), design.prior, used) + floor)
        solved = cho_solve(cho_factor(gram, check_finite=False), moments)
        by_arm = [
            design.gather(solved, np.full(solved.shape[1], arm)) for arm in range(design.n_arms)
        ]
        smoother = replace(self, coefficients=np.array(by_arm, dtype=np.float32))
        values = smoother._values(x.take(slice(None, None, 4)))
        low, high = values.min(axis=2, keepdims=True), values.max(axis=2, keepdims=True)
        return replace(smoother, limits=(2 * low - high, 2 * high - low))

    def terms(
        self, x: Covariates, seen: BoolArray, residual: FloatArray, c: FloatArray
    ) -> FloatArray:
        assert self.limits is not None
        values = self._values(x).clip(*self.limits)
        own = np.einsum("ajn,na->jn", values, seen.astype(np.float32))
        delta, extra = np.split(own, [residual.shape[1]])
        left = (residual.T - delta)[self.targets]
        return (c.T * values[self.arms, self.targets] + extra * left).T

    def _values(self, x: Covariates) -> FloatArray:
        """Arms × functions × rows."""
        assert self.coefficients is not None
        flat, matrix = self.coefficients.reshape(-1, self.design.shared), x.varying
        values = np.hstack([flat @ self.basis(matrix[rows]) for rows in _blocks(len(matrix))])
        return values.reshape(*self.coefficients.shape[:2], -1)


def _blocks(n: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, n, _BLOCK_ROWS)]
