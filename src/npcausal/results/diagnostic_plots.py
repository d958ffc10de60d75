"""Pictures of overlap, balance and calibration."""

from numbers import Integral

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.arms import find_arm
from npcausal.results import canvas
from npcausal.results.balance import worst_first
from npcausal.results.canvas import Artist, Axes
from npcausal.results.evidence import Column, Evidence, Weighting

_HISTOGRAM_BINS = 40
_CUSTOMARY_IMBALANCE = 0.1


def plot_overlap(evidence: Evidence, arm: object, ax: Axes | None) -> Axes:
    """Histograms of one arm's propensity, each scaled to the arm whose rows it counts."""
    weighting = _weighting(evidence, "overlap")
    labels, propensities = weighting.labels, evidence.averaged(weighting.nuisance)
    if arm is None:
        chosen = 1 if len(labels) == 2 else int(propensities.min(axis=0).argmin())
    elif (position := find_arm(arm, labels)) is not None:
        chosen = position
    else:
        raise ValueError(f"`arm` must be one of {list(labels)}, not {arm!r}.")
    values = propensities[:, chosen]
    # Zoom in on a rare arm, which would otherwise fall into a single bin.
    top = 1.25 * values.max() if 0 < values.max() < 0.4 else 1.0
    edges = np.linspace(0, top, _HISTOGRAM_BINS + 1)

    ax = canvas.axes_for(ax)
    entries: list[tuple[Artist, str]] = []
    for code, label in enumerate(labels):
        rows = weighting.arms == code
        totals, _ = np.histogram(values[rows], edges, weights=evidence.weights[rows])
        shares = totals / totals.sum()
        ax.stairs(shares, edges, fill=True, color=f"C{code}", alpha=0.5 / len(labels))
        entries.append((ax.stairs(shares, edges, color=f"C{code}", linewidth=1.5), label))
    canvas.add_legend(ax, entries, f"Observed {weighting.variable}")
    ax.set_xlim(0, top)
    ax.set_xlabel(
        f"Held-out P({weighting.variable} = {canvas.shortened(labels[chosen])} | X)", **canvas.PLAIN
    )
    ax.set_ylabel("Share of the group")
    ax.set_title("Overlap", loc="left")
    return ax


def plot_balance(evidence: Evidence, top: int, ax: Axes | None) -> Axes:
    """A Love plot of the covariates that are least balanced, before or after weighting."""
    _check_count(top, "top")
    weighting = _weighting(evidence, "balance")
    table = weighting.balance.table()
    if table.empty:
        raise ValueError("This fit has no covariates that vary, so there is no balance to plot.")
    # Ranks, since large differences before weighting would crowd out those that it left.
    ranks = table.abs().rank(ascending=False).min(axis=1).to_numpy()
    shown = worst_first(table.iloc[np.argsort(ranks, kind="stable")[:top]], "before").abs()

    ax = canvas.axes_for_rows(ax, list(shown.index), height=0.25, width=5.4)
    gaps, rows = shown.to_numpy(), np.arange(len(shown))
    edge = 1.08 * gaps[np.isfinite(gaps)].max(initial=1.5 * _CUSTOMARY_IMBALANCE)
    before, after = np.minimum(gaps, edge).T
    ax.hlines(rows, before, after, color="0.85", linewidth=1, zorder=1)
    (hollow,) = ax.plot(before, rows, "o", color="0.4", markerfacecolor="white", clip_on=False)
    (filled,) = ax.plot(after, rows, "o", color="C0", clip_on=False)
    for row in rows[np.isinf(gaps).any(axis=1)]:
        ax.text(0.98 * edge, row, "infinite", horizontalalignment="right", va="center")
    ax.axvline(_CUSTOMARY_IMBALANCE, **canvas.GUIDE)
    ax.set_xlim(0, edge)
    canvas.add_legend(ax, [(hollow, "Before weighting"), (filled, "After weighting")])
    which = "Absolute" if len(weighting.labels) == 2 else "Largest"
    ax.set_xlabel(f"{which} standardised mean difference")
    part = f": worst {len(shown)} of {len(table):,} covariates" if len(shown) < len(table) else ""
    ax.set_title(f"Balance{part}", loc="left")
    return ax


def plot_calibration(evidence: Evidence, nuisance: str | None, bins: int, ax: Axes | None) -> Axes:
    """Binned means of the target against those of the prediction, as learned and as used."""
    _check_count(bins, "bins")
    columns = _calibration_columns(evidence, nuisance)
    ax = canvas.axes_for(ax, 5.4, 5.0)
    entries: list[tuple[Artist, str]] = []
    for at, (name, source, position) in enumerate(columns):
        records = evidence.records(source)
        assert records[0].target is not None
        rows = ~np.isnan(records[0].target[:, position])
        target, weights = records[0].target[rows, position], evidence.weights[rows]
        used = evidence.averaged(source)[rows, position]
        learned = np.mean([record.learned[rows, position] for record in records], axis=0)
        curve = _binned_means(used, target, weights, bins)
        entries.append((ax.plot(*curve, "o-", color=f"C{at}")[0], name))
        # With several columns, a second curve for each would hide the first.
        if len(columns) == 1 and np.abs(used - learned).mean() > 1e-3 * np.ptp(target):
            curve = _binned_means(learned, target, weights, bins)
            (line,) = ax.plot(*curve, "o:", color="0.4", markerfacecolor="white", zorder=1)
            entries.append((line, f"{name} before adjustment"))
    low, high = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot([low, high], [low, high], **canvas.GUIDE)
    ax.set(xlim=(low, high), ylim=(low, high), xlabel="Held-out prediction", ylabel="Observed mean")
    canvas.add_legend(ax, entries)
    ax.set_title("Calibration", loc="left")
    return ax


def _weighting(evidence: Evidence, subject: str) -> Weighting:
    if evidence.weighting is None:
        raise ValueError(f"This fit has no propensity, so there is no {subject} to plot.")
    return evidence.weighting


def _check_count(value: int, name: str) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"`{name}` must be a whole number of at least 1, not {value!r}.")


def _calibration_columns(evidence: Evidence, nuisance: str | None) -> list[Column]:
    available = [c for c in evidence.columns() if evidence.nuisances[c.nuisance].target is not None]
    if not available:
        raise ValueError("No nuisance of this fit has an observed target to be compared with.")
    weighting = evidence.weighting
    if nuisance is None:
        nuisance = weighting.nuisance if weighting else available[0].nuisance
    chosen = [column for column in available if nuisance in (column.nuisance, column.name)]
    if not chosen:
        names = list(dict.fromkeys(name for c in available for name in (c.nuisance, c.name)))
        raise ValueError(f"`nuisance` must be one of {names}, not {nuisance!r}.")
    # The propensities of two arms mirror each other.
    mirrored = weighting and nuisance == weighting.nuisance and len(chosen) == 2
    return chosen[1:] if mirrored else chosen


def _binned_means(
    prediction: FloatArray, target: FloatArray, weights: FloatArray, bins: int
) -> tuple[FloatArray, FloatArray]:
    levels = np.arange(1, bins) / bins
    cuts = np.quantile(prediction, levels, weights=weights, method="inverted_cdf")
    _, groups = np.unique(np.searchsorted(cuts, prediction), return_inverse=True)
    totals = np.array([np.bincount(groups, weights * v) for v in (1.0, prediction, target)])
    return totals[1] / totals[0], totals[2] / totals[0]
