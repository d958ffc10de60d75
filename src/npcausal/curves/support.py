"""Which doses the data can speak for: those that were given, to people of every kind."""

from dataclasses import dataclass

import numpy as np

from npcausal._typing import BoolArray, FloatArray
from npcausal._warnings import warn
from npcausal.crossfit.overlap import OverlapError, OverlapWarning
from npcausal.curves.bandwidth import Neighbours
from npcausal.curves.bins import Bins
from npcausal.data.sample import Sample

_CANDIDATES = 1001
# Shares of the population that could hardly have had a dose.
POOR_OVERLAP, _REFUSED_OVERLAP = 0.1, 0.2
# The default range is narrowed for overlap only if it keeps this share of the rows.
_LEAST_KEPT = 0.25
# A gap holds fewer than twice this many rows in this share of the central range.
_GAP_ROWS, _GAP_WIDTH = 3, 0.15
_LEAST_EVENTS = 5  # within two bandwidths


@dataclass(frozen=True, eq=False)
class Support:
    """The evidence on each dose."""

    central: tuple[float, float]  # the 5th and 95th percentiles
    neighbours: Neighbours
    doses: FloatArray
    shares: FloatArray  # of the population, out of reach of `doses`

    @classmethod
    def of(cls, sample: Sample, neighbours: Neighbours, unreached: FloatArray) -> Support:
        """`unreached` is that share at each row's dose, by its own fold's fit."""
        ranks = np.unique_inverse(sample.dose).inverse_indices.astype(float)
        bins = Bins.of(ranks, sample.weights)
        shares = bins.local_mean(unreached, 0.02 * ranks.max())
        low, high = np.quantile(sample.dose[sample.observed], [0.05, 0.95])
        return cls((low, high), neighbours, bins.totals(sample.dose) / bins.mass, shares)

    def unreached(self, at: FloatArray) -> FloatArray:
        """The share of the population for whom each dose is almost impossible."""
        return np.interp(at, self.doses, self.shares)

    def in_gap(self, at: FloatArray) -> BoolArray:
        """Whether each dose lies in a wide stretch with hardly any rows."""
        doses, length = self.neighbours.doses, np.ptp(self.central)
        position = np.searchsorted(doses, at)
        above, below = (doses.take(position + k, mode="clip") for k in (_GAP_ROWS - 1, -_GAP_ROWS))
        # Neither a small sample's ordinary spacing nor that of rounded doses is a gap.
        rounding = np.median(np.diff(self.neighbours.distinct))
        widest = max(_GAP_WIDTH * length, 8 * _GAP_ROWS * length / len(doses), 1.5 * rounding)
        return above - below > widest

    def default_doses(self, count: int, notes: list[str]) -> FloatArray:
        """Evenly spaced doses in the central range, less its gaps and its parts without overlap."""
        candidates, step = np.linspace(*self.central, _CANDIDATES, retstep=True)
        kept = ~self.in_gap(candidates)
        if kept.sum() < 2:
            kept[:] = True
        elif not kept.all():
            notes.append("The curve leaves out stretches of the dose with hardly any rows.")
        overlapping = kept & (self.unreached(candidates) <= POOR_OVERLAP)
        rows = np.diff(np.searchsorted(self.neighbours.doses, candidates), prepend=0)
        if (overlapping != kept).any() and rows[overlapping].sum() >= _LEAST_KEPT * rows.sum():
            kept = overlapping
            notes.append(
                f"The curve leaves out doses that over {POOR_OVERLAP:.0%} of the population could "
                "hardly have had. See fit.plot_overlap(); a_rng sets another range."
            )
        whole, part = np.divmod(np.linspace(0, kept.sum() - 1, count), 1)
        return candidates[kept][whole.astype(int)] + part * step

    def check(self, at: FloatArray, allow_poor_overlap: bool) -> list[str]:
        """Raise if most doses lack overlap. If some do, warn once and return the lines to print."""
        shares, findings = self.unreached(at), []
        if (poor := shares > POOR_OVERLAP + 0.01).any():
            findings.append(
                f"Poor overlap: at {poor.sum():,} of {len(at):,} doses, up to {shares.max():.0%} "
                f"of the population (at {at[shares.argmax()]:.4g}) has almost no counterpart."
            )
            if np.median(shares) > _REFUSED_OVERLAP and not allow_poor_overlap:
                raise OverlapError(
                    f"{findings[0]} The curve would be extrapolation, with a band that does not "
                    "show it. Narrow a_rng, or restrict the sample to people with similar doses. "
                    "To go on regardless, pass allow_poor_overlap=True."
                )
        if (gaps := self.in_gap(at)).mean() > 0.02:
            findings.append(f"Hardly any rows lie near {gaps.sum():,} of {len(at):,} doses.")
        if findings:
            findings.append("The curve extrapolates there.")
            warn(" ".join(findings) + " See fit.plot_overlap().", OverlapWarning)
        return [" ".join(findings)] if findings else []


def check_events(sample: Sample, at: FloatArray, bandwidths: FloatArray) -> list[str]:
    """Warn where a binary outcome hardly varies, since its residuals then show no variance."""
    few = np.zeros(len(at), dtype=bool)
    for value in (0, 1) if sample.binary_outcome else ():
        doses = np.sort(sample.dose[sample.y == value])
        first, last = (np.searchsorted(doses, at + side * bandwidths) for side in (-2, 2))
        few |= last - first < _LEAST_EVENTS
    if not few.any():
        return []
    finding = (
        f"Near {few.sum():,} of {len(at):,} doses, fewer than {_LEAST_EVENTS} rows have the rarer "
        "outcome, so the bands there may be too narrow. Narrow a_rng, or widen bw_seq."
    )
    warn(finding)
    return [finding]
