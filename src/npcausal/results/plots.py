"""Estimates and their intervals, drawn one to a line or as a curve."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

lazy from matplotlib import ticker

from npcausal._typing import FloatArray
from npcausal.inference import rounding
from npcausal.inference.estimate import Estimate
from npcausal.inference.weak_instrument import ConfidenceSet
from npcausal.results import canvas
from npcausal.results.canvas import Axes


@dataclass(frozen=True)
class IntervalLine:
    """An estimate and the confidence set to draw around it."""

    estimate: Estimate
    limits: ConfidenceSet

    @classmethod
    def of(cls, estimate: Estimate, level: float) -> IntervalLine:
        """An estimate with its own interval."""
        return cls(estimate, ConfidenceSet((estimate.ci(level),), level))

    def caption(self) -> str:
        """The numbers, with one digit fewer than in the table."""
        spec = rounding.format_for(self.estimate.est, self.estimate.se, digits=2)
        return f"{rounding.number(self.estimate.est, spec)}  {self.limits:{spec}}"


def plot_intervals(
    lines: Sequence[IntervalLine], title: str, level: float, ax: Axes | None
) -> Axes:
    """A forest plot. Ratios get a log axis, and an unbounded set ends in an arrow."""
    ax = canvas.axes_for_rows(ax, [line.estimate.label for line in lines], height=0.42, width=6.6)
    ratios = all(line.estimate.scale == "log" for line in lines)
    null, floor = (1.0, 0.0) if ratios else (0.0, -math.inf)
    if ratios:
        ax.set_xscale("log")
    points = [line.estimate.est for line in lines]
    ends = [end for line in lines for piece in line.limits.intervals for end in piece]
    ax.update_datalim([(x, 0) for x in (null, *points, *ends) if floor < x < math.inf])
    ax.autoscale(axis="x")
    left, right = ax.set_xlim(ax.get_xlim())
    if ratios:
        label_ratios(ax, left, right)

    ax.axvline(null, **canvas.GUIDE)
    for row, line in enumerate(lines):
        for low, high in line.limits.intervals:
            ax.plot([max(low, left), min(high, right)], [row, row], color="C0", linewidth=2)
            for beyond, edge, arrow in ((low < left, left, "<"), (high > right, right, ">")):
                if beyond:
                    ax.plot(edge, row, marker=arrow, color="C0", clip_on=False, zorder=3)
        ax.annotate(
            line.caption(),
            (1, row),
            xycoords=ax.get_yaxis_transform(),
            xytext=(10, 0),
            textcoords="offset points",
            verticalalignment="center",
            fontsize="small",
        )
    ax.plot(points, range(len(lines)), "o", color="C0", markeredgecolor="white", markersize=8)
    ax.set_xlabel(f"Estimate and {rounding.percent(level)} confidence interval", **canvas.PLAIN)
    ax.set_title(canvas.shortened(title, 64), loc="left", **canvas.PLAIN)
    return ax


def draw_curve(ax: Axes, pointwise: FloatArray, uniform: FloatArray, level: float) -> None:
    """A curve inside its two bands. Each table's columns are x, est, se and the two limits."""
    outer, inner = (
        ax.fill_between(x, low, high, color="C0", alpha=alpha, linewidth=0)
        for (x, _, _, low, high), alpha in ((uniform.T, 0.15), (pointwise.T, 0.3))
    )
    (line,) = ax.plot(pointwise[:, 0], pointwise[:, 1], color="C0")
    percent = rounding.percent(level)
    entries = [(line, "Estimate"), (inner, f"{percent} pointwise"), (outer, f"{percent} uniform")]
    canvas.add_legend(ax, entries)


def label_ratios(ax: Axes, left: float, right: float) -> None:
    """Label a log axis with plain numbers, since ratios seldom span a power of ten."""

    if right / left < 5:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif right / left < 500:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())
