"""Choose the bandwidth by cross-validation, and widen it where doses are sparse."""

from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray
from npcausal.curves.bins import Bins
from npcausal.data.sample import Sample

_CANDIDATES = 30
# Candidates run between these multiples of (the central range of doses) × n^(−1/5).
_NARROWEST, _WIDEST = 0.05, 0.33
# Plain cross-validation takes a narrow window just when noise looks like a bend, and the band then
# misses. The default choice charges each row's leverage this much more.
DEFAULT_PENALTY = 0.5
# Two bandwidths to either side hold at least this many independent rows, and distinct doses.
_LEAST_UNITS, _LEAST_DOSES = 20, 4


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Where outcomes were observed. A dose repeated within a cluster counts once."""

    doses: FloatArray  # sorted
    distinct: FloatArray

    @classmethod
    def of(cls, sample: Sample) -> Neighbours:
        doses, clusters = sample.dose[sample.observed], sample.units.clusters
        if clusters is not None:
            doses = np.unique(np.column_stack([doses, clusters[sample.observed]]), axis=0)[:, 0]
        return cls(np.sort(doses), np.unique(doses))

    def usable(self, bandwidth: float, at: FloatArray) -> FloatArray:
        """The bandwidth at each dose, widened until it can carry a local fit and its variance."""
        units = _distance(at, self.doses, min(_LEAST_UNITS, len(self.doses) // 3))
        least = np.maximum(units, _distance(at, self.distinct, _LEAST_DOSES)) / 2
        # A wider window is the same global fit, with its slope lost to rounding.
        return np.maximum(least, min(bandwidth, 10 * float(np.ptp(self.distinct))))


def default_bandwidths(sample: Sample, neighbours: Neighbours) -> FloatArray:
    """The upper end matters: a curve too noisy to show its bends may still have them."""
    low, high = np.quantile(sample.dose, [0.05, 0.95])
    unit = (high - low) * len(neighbours.doses) ** -0.2
    return unit * np.geomspace(_NARROWEST, _WIDEST, _CANDIDATES)


def bandwidth_risks(
    xi: FloatArray,
    sample: Sample,
    neighbours: Neighbours,
    bandwidths: FloatArray,
    span: tuple[float, float],
    penalty: float,
) -> FloatArray:
    """Pₙ[{(ξ − θ̂(A))/(1 − H)}²(1 + penalty·H)] of the local linear fit over `span`.

    `xi` is repeats × rows, and the repeats are averaged. A row is left out together with its
    cluster's rows at the same dose.
    """
    dose, weights, clusters = sample.dose, sample.weights, sample.units.clusters
    bins = Bins.of(dose, weights)
    group = np.arange(len(dose))
    if clusters is not None:
        group = np.unique_inverse(clusters * len(bins.mass) + bins.of_row).inverse_indices
    rows = np.flatnonzero((dose >= span[0]) & (dose <= span[1]))
    rows = rows[np.argsort(dose[rows], kind="stable")]  # interpolation is faster in order
    xi = xi - xi.mean(axis=1, keepdims=True)
    totals = [bins.totals(values) for values in xi]
    own_mass = np.bincount(group, weights)[group[rows]]
    own_totals = [np.bincount(group, weights * values)[group[rows]] for values in xi]

    risks = np.zeros(len(bandwidths))
    for position, bandwidth in enumerate(bandwidths):
        smoother = bins.local_linear(neighbours.usable(bandwidth, bins.centres))
        h = bins.at_rows(np.diag(smoother), dose[rows])
        for values, total, own_total in zip(xi, totals, own_totals, strict=True):
            fitted = bins.at_rows(smoother @ total, dose[rows])
            left_out = (fitted - h * own_total) / np.maximum(1 - h * own_mass, 1e-3)
            losses = (values[rows] - left_out) ** 2 * (1 + penalty * h * own_mass)
            risks[position] += np.average(losses, weights=weights[rows])
    return risks / len(xi)


def _distance(at: FloatArray, ordered: FloatArray, rank: int) -> FloatArray:
    """From each point to its `rank`-th nearest among `ordered`."""
    padded = np.pad(ordered, rank, constant_values=np.inf)
    nearby = padded[np.searchsorted(ordered, at)[:, None] + np.arange(2 * rank)]
    return np.sort(np.abs(nearby - at[:, None]), axis=1)[:, rank - 1]
