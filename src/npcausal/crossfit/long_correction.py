"""The second-order correction on long data, in one pass over the rows.

The residuals' regression δ̂ and the extra balancing weight e are both fitted on a subsample. Each
row then adds c·δ̂ + e·(residual − δ̂), whose own error is the product of theirs. As on
short data, the influence values use a δ̂ fitted without the row's cluster, whose noise it would
otherwise absorb.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from npcausal._typing import BoolArray, CompactArray, FloatArray, IntArray
from npcausal.crossfit.arm_design import ArmDesign
from npcausal.crossfit.light_ridge import GROUPS, left_out_codes, penalties, solve_ridge
from npcausal.data.sample import Covariates, Sample
from npcausal.learners.suspects import WithSuspects

_BLOCK_ROWS = 2048


def long_terms(
    residuals: FloatArray,
    slopes: Mapping[tuple[str, int], FloatArray],
    basis: WithSuspects,
    sample: Sample,
    among: IntArray | slice,
    n_jobs: int,
) -> dict[tuple[str, int], FloatArray]:
    """As `second_order_terms`, for the rows `among`, to which the residuals and slopes belong."""
    n_arms, n_targets = residuals.shape[1:]
    seen, residual = np.zeros((len(sample), n_arms), bool), np.zeros((len(sample), n_targets))
    seen[among] = ~np.isnan(residuals[:, :, 0])
    groups = np.zeros(len(sample), dtype=np.int16)
    for arm in range(n_arms):
        residual[seen[:, arm]] = residuals[seen[among, arm], arm]
        groups[seen[:, arm]] = arm + 1
    c = np.zeros((len(sample), len(slopes)), dtype=np.float32)
    scale, c_scale = np.abs(residual).max() or 1, max(np.abs(s).max() for s in slopes.values())
    for position, slope in enumerate(slopes.values()):
        c[among, position] = slope / c_scale
    residual = (residual / scale).astype(np.float32)

    arms, targets = np.divmod([column for _, column in slopes], n_targets)
    rows, rates = sample.x.thinned(groups)
    weights = sample.weights[rows] / rates[groups[rows]]
    unfitted = _Smoother(basis, ArmDesign(basis, n_arms), arms, targets)
    columns = left_out_codes(sample.units), seen, residual, c
    own: list[Any] = [each[rows] for each in columns] + [weights / weights.mean()]
    fit = partial(unfitted.fitted, *own)
    terms = sample.x.in_blocks(sample.x.apply(fit, rows).terms, columns, n_jobs)
    result = {}
    for at, key in enumerate(slopes):
        whole, left_out = terms[among, 0, at], terms[among, 1, at]
        shift = np.average(whole - left_out, weights=sample.weights[among])
        result[key] = (left_out.astype(float) + shift) * (scale * c_scale)
    return result


@dataclass(frozen=True, eq=False)
class _Smoother:
    basis: WithSuspects
    design: ArmDesign
    arms: IntArray  # of each slope
    targets: IntArray
    # Groups × functions × slopes × design. The functions are e; δ̂ at the slope's arm and at the
    # row's own; and those two again, fitted without the group.
    coefficients: FloatArray | None = None
    limits: tuple[FloatArray, FloatArray] | None = None

    def fitted(
        self,
        groups: IntArray,
        seen: BoolArray,
        residual: FloatArray,
        c: FloatArray,
        weights: FloatArray,
        x: Covariates,
    ) -> _Smoother:
        design, used = self.design, weights * seen.any(axis=1)
        grams = np.zeros((GROUPS, design.size, design.size))
        moments = np.zeros((GROUPS, design.size, residual.shape[1]))
        imbalance, largest = np.zeros((design.size, c.shape[1])), np.zeros(design.shared)
        for group, rows, own in self._blocks(x, groups, seen):
            features, root = own[: design.shared], np.sqrt(used[rows], dtype=np.float32)
            sums = features @ (c[rows] * weights[rows, None].astype(np.float32))
            imbalance += design.spread(sums, self.arms)
            largest = np.maximum(largest, np.abs(features).max(axis=1))
            own *= root
            grams[group] += own @ own.T
            moments[group] += own @ (residual[rows] * root[:, None])
        gram, moment = grams.sum(axis=0), moments.sum(axis=0)
        # A rare feature may be absent here from rows that it will weigh, so it gets a row's worth.
        floor = np.r_[largest, np.tile(largest[: design.own], design.n_arms)] ** 2
        gram += np.diag(penalties(np.diag(gram), design.prior, used) + floor)
        whole = [solve_ridge(gram.copy(), imbalance).T, *self._deltas(gram.copy(), moment)]
        coefficients = [
            [*whole, *self._deltas(gram - own_gram, moment - own_moment)]
            for own_gram, own_moment in zip(grams, moments, strict=True)
        ]
        smoother = replace(self, coefficients=np.array(coefficients, dtype=np.float32))
        some = slice(None, None, 4)
        values = smoother._values(x.take(some), groups[some], seen[some])
        ends = np.array([(each.min(axis=2), each.max(axis=2)) for _, each in values])[..., None]
        low, high = ends.min(axis=(0, 1)), ends.max(axis=(0, 1))
        return replace(smoother, limits=(2 * low - high, 2 * high - low))

    def terms(
        self, x: Covariates, groups: IntArray, seen: BoolArray, residual: FloatArray, c: FloatArray
    ) -> FloatArray:
        """Rows × (with δ̂ from all groups, and from the others) × slopes."""
        assert self.limits is not None
        terms: CompactArray = np.empty((len(c), 2, c.shape[1]), dtype=np.float32)
        for rows, values in self._values(x, groups, seen):
            values = values.clip(*self.limits)
            extra, delta, own_delta = values[0], values[1::2], values[2::2]
            left = (residual[rows].T[self.targets] - own_delta) * seen[rows].any(axis=1)
            terms[rows] = np.moveaxis(c[rows].T * delta + extra * left, 2, 0)
        return terms

    def _deltas(self, gram: FloatArray, moment: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Coefficients of δ̂ at each slope's arm, and at a row's own. `gram` is overwritten."""
        design, solved = self.design, solve_ridge(gram, moment)[:, self.targets]
        at_arm = np.pad(
            design.gather(solved, self.arms), [(0, 0), (0, design.size - design.shared)]
        )
        return at_arm, solved.T

    def _values(
        self, x: Covariates, groups: IntArray, seen: BoolArray
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Blocks of rows, each with functions × slopes × rows."""
        assert self.coefficients is not None
        for group, rows, own in self._blocks(x, groups, seen):
            flat = self.coefficients[group].reshape(-1, self.design.size)
            yield rows, (flat @ own).reshape(-1, len(self.arms), len(rows))

    def _blocks(
        self, x: Covariates, groups: IntArray, seen: BoolArray
    ) -> Iterator[tuple[int, IntArray, FloatArray]]:
        """Blocks of rows of one group, each with its design × rows."""
        for group in np.unique(groups).tolist():
            members = np.flatnonzero(groups == group)
            for rows in np.array_split(members, len(members) // _BLOCK_ROWS + 1):
                yield group, rows, self.design.at_own_arm(self.basis(x.varying[rows]), seen[rows])
