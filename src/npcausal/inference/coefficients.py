"""A working model's coefficients, and intervals for many of their combinations at once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from npcausal._roots import gram_root
from npcausal._typing import FloatArray, IntArray
from npcausal.inference import variance
from npcausal.inference.estimate import Estimate
from npcausal.inference.linear import joint_error_terms
from npcausal.inference.links import LINKS
from npcausal.inference.simultaneous import pointwise_tail

# Units beyond the heaviest have shares too small to limit the degrees of freedom.
_HEAVIEST_ROWS = 2000
_BLOCK_POINTS = 1000
# A band's maximum is sought on points that leave no other less correlated with them than this.
_MOST_POINTS, _CLOSE = 200, 0.999


@dataclass(frozen=True, eq=False)
class Reliance:
    """How much of the variance of a combination c'β each independent unit is expected to carry."""

    root: FloatArray  # |root·c|² is the whole
    loadings: FloatArray  # (loadings·c)² is a row's part, for the heaviest rows
    membership: sparse.csr_array  # units × those rows

    @classmethod
    def of(cls, loadings: FloatArray, codes: IntArray) -> Reliance:
        """From every row's loadings on the coefficients, and the unit that it belongs to."""
        orthonormal, root = np.linalg.qr(loadings)
        leverage = np.bincount(codes, np.square(orthonormal).sum(axis=1))
        sizes = np.bincount(codes)
        order = np.argsort(-leverage, kind="stable")
        # Whole clusters, and enough of them, however large they are.
        count = max(np.searchsorted(sizes[order].cumsum(), _HEAVIEST_ROWS), 50)
        rows = np.flatnonzero(np.isin(codes, order[:count]))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        blocks = np.split(loadings[rows], np.flatnonzero(np.diff(codes[rows])) + 1)
        # A large cluster's rows reduce to a triangle with the same sums of squares.
        blocks = [gram_root(b) if len(b) > len(root) else b for b in blocks]
        owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        return cls(root, np.vstack(blocks), membership(owners))

    def df(self, points: FloatArray) -> FloatArray:
        """Satterthwaite's degrees of freedom at each point: m − 1 for a mean of m equal units."""
        parts = []
        for block in np.array_split(points, len(points) // _BLOCK_POINTS + 1):
            whole = variance.norm(block @ self.root.T)
            scaled = block / np.where(whole > 0, whole, 1)[:, None]
            shares = self.membership @ np.square(self.loadings @ scaled.T)
            parts.append(np.square(shares).sum(axis=0))
        with np.errstate(divide="ignore"):
            return np.maximum(1 / np.concatenate(parts) - 1, 1)


def membership(codes: IntArray) -> sparse.csr_array:
    """Units × rows: multiplying by it sums rows within their units."""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The coefficients β of a mean g(b'β), by name and in the order of the terms b."""

    estimates: Mapping[str, Estimate]
    link: str = "identity"
    reliance: Reliance | None = None  # without it, every combination has the coefficients' df

    def predict(self, points: FloatArray, level: float, simultaneous: bool) -> pd.DataFrame:
        """`est`, `se`, `ci_ll` and `ci_ul` of g(b'β) at each row b, from the scale of the link.

        ``attrs["pointwise_level"]`` is the level of each single interval.
        """
        level, link = variance.checked_level(level), LINKS[self.link]
        points, position = np.unique(points, axis=0, return_inverse=True)
        rows = list(self.estimates.values())
        terms, most_df = joint_error_terms([row.expansion for row in rows])
        values = np.array([row.by_repeat for row in rows])
        # Triangular roots of the covariances: their squares would lose half of the digits.
        roots = gram_root(np.stack(terms, axis=-1))
        errors = np.column_stack([variance.norm(points @ root.T) for root in roots])
        est, se = variance.pool_repeats(points @ values, errors)

        if simultaneous:
            spread = values.T - np.median(values, axis=1)
            level = _uniform_level(points @ gram_root(np.vstack([*roots, spread])).T, level)
        df = np.full(len(points), most_df)
        if self.reliance is not None:
            units = rows[0].units
            most_df = variance.degrees_of_freedom(units, variance.cluster_leverage(units))
            df = np.minimum(self.reliance.df(points), most_df)
        margin = se * special.stdtrit(df, (1 + level) / 2)
        with np.errstate(over="ignore"):
            mean, low, high = (link.mean(each) for each in (est, est - margin, est + margin))
        columns = {"est": mean, "se": se * link.slope(mean), "ci_ll": low, "ci_ul": high}
        table = pd.DataFrame({name: each[position.ravel()] for name, each in columns.items()})
        table.attrs["pointwise_level"] = level
        return table


def _uniform_level(errors: FloatArray, level: float) -> float:
    """The pointwise level at which all points cover together, from their errors' coordinates."""
    lengths = variance.norm(errors)
    directions = errors[lengths > 0] / lengths[lengths > 0, None]
    if not len(directions):
        return level
    chosen: list[FloatArray] = []
    closest = np.zeros(len(directions))
    while closest.min() < _CLOSE and len(chosen) < _MOST_POINTS:
        chosen.append(directions[closest.argmin()])
        closest = np.maximum(closest, np.abs(directions @ chosen[-1]))
    if closest.min() >= _CLOSE:
        return 1 - pointwise_tail(np.inner(chosen, chosen), level, random_state=0)
    # Points scattered in many dimensions: the better of Scheffé's and Šidák's bounds.
    scheffe = math.sqrt(special.chdtri(np.linalg.matrix_rank(directions), 1 - level))
    return min(1 - variance.two_sided_pvalue(scheffe, math.inf), level ** (1 / len(directions)))
