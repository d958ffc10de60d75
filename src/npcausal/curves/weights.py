"""Turn the held-out density ratios into the weights of the outcome's residuals."""

from dataclasses import replace

import numpy as np

from npcausal._typing import FloatArray
from npcausal.crossfit.options import Options
from npcausal.crossfit.record import HeldOut, Split
from npcausal.curves.bins import Bins
from npcausal.curves.trend import residual_trend, standardised
from npcausal.data.sample import Sample
from npcausal.influence.ctseff import nodes, pseudo_outcome

# The default bound on π/f is this over √n, and the calibration's bandwidth this times n^(−1/5).
_BOUND, _CALIBRATION_WIDTH = 3.0, 1.2
_LARGEST_RESCALING = 10


def complete_split(split: Split, sample: Sample, options: Options) -> tuple[Split, FloatArray]:
    """Add the weights and the pseudo-outcome, and name the nuisances for tables.

    Also return what the correction of μ adds to μ(X, t) − m(t), as nodes × rows.
    """
    mu, m = split.nuisances["mu"].values.T[:2]
    ratio, unreached, score, mean_score = split.nuisances["pi"].values.T
    records = {
        "mu": _record(mu, sample.y),
        "m": _record(m),
        "dose_score": _record(mean_score, score),
        "unreached": _record(unreached),
    }
    if "omega" in split.nuisances:
        omega = split.nuisances["omega"].values[:, 0]
        records["omega"] = _record(omega, sample.observed.astype(float))
        ratio = ratio * omega / np.average(sample.observed, weights=sample.weights)

    for name, source in (("mu", "mu"), ("dose_score", "pi"), ("omega", "omega")):
        if name in records:
            stacks = split.nuisances[source].stack_weights
            records[name] = replace(records[name], stack_weights=stacks)

    bound = _BOUND / np.sqrt(sample.observed.sum()) if options.clip is None else options.clip
    if count := np.count_nonzero(sample.observed & (np.maximum(ratio, bound) < 1e-100)):
        raise ValueError(
            f"The fitted density of the dose is zero in {count:,} rows, and clip=0 leaves it so. "
            "Leave out clip."
        )
    weight = np.divide(1, np.maximum(ratio, bound), np.zeros(len(sample)), where=sample.observed)
    weight /= np.average(sample.observed, weights=sample.weights)
    deviations = np.zeros((len(nodes(sample)), len(sample)))
    if options.calibrate:
        weight = _with_local_mean_one(weight, score, sample.weights)
    if options.calibrate and len(sample.x.informative):
        residual, alpha = (
            np.where(sample.observed, sample.y - mu, 0),
            standardised(mean_score, sample),
        )
        level, slope = residual_trend(residual, alpha, score, weight, sample)
        mu, m = mu + level + slope * alpha, m + level
        bins = Bins.of(sample.dose, sample.weights)
        at_nodes = bins.at_rows(bins.totals(slope) / bins.mass, nodes(sample))
        deviations += np.outer(at_nodes, alpha)
    records["weight"] = replace(_record(weight), bounded=sample.observed & (ratio < bound))
    records["pseudo_outcome"] = _record(pseudo_outcome(sample, mu, m, weight))
    return Split(split.folds, records), deviations


def _with_local_mean_one(weight: FloatArray, score: FloatArray, sampling: FloatArray) -> FloatArray:
    """True weights have mean one at every dose. Then no error of μ in the dose alone reaches θ."""
    bins = Bins.of(score, sampling)
    means = bins.local_mean(weight, _CALIBRATION_WIDTH * len(score) ** -0.2)
    return weight / np.maximum(bins.at_rows(means, score), 1 / _LARGEST_RESCALING)


def _record(values: FloatArray, target: FloatArray | None = None) -> HeldOut:
    column = values[:, None].copy()
    if target is None:
        return HeldOut("other", ("",), column, column)
    return HeldOut("regression", ("",), column, column, target[:, None].copy())
