"""Draw a conditional effect along one variable, with the others held at typical values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from npcausal.data.messages import quoted
from npcausal.inference import rounding
from npcausal.results import canvas, plots
from npcausal.results.canvas import Axes

_GRID_POINTS, _FEW_VALUES = 100, 12


@dataclass(frozen=True, eq=False)
class Profile:
    """For each variable, the values worth drawing and a typical one, in the caller's dtypes."""

    grids: Mapping[str, pd.Series]
    typical: Mapping[str, pd.Series]  # of one row each

    @classmethod
    def of(cls, given: pd.DataFrame, cleaned: pd.DataFrame) -> Profile:
        """`cleaned` is `given` as `Schema.clean` returns it."""
        grids, typical = {}, {}
        for (name, column), (_, raw) in zip(cleaned.items(), given.items(), strict=True):
            column, name = column.reset_index(drop=True), str(name)
            if column.dtype != "category" and raw.dtype.kind not in "iufM":
                raw = column  # numbers that were given as text or objects
            ordered = column.dropna().sort_values(kind="stable") if column.count() else column[:1]
            distinct = ordered.drop_duplicates()
            middle = ordered.index[len(ordered) // 2]
            if column.dtype == "category":
                middle = distinct.index[ordered.value_counts(sort=False, dropna=False).argmax()]
            elif len(distinct) > _FEW_VALUES:
                # Observed values, so that dates stay dates: evenly spread, without the far tails.
                steps = np.linspace(ordered.quantile(0.01), ordered.quantile(0.99), _GRID_POINTS)
                distinct = distinct.iloc[np.unique(distinct.searchsorted(steps))]
            grids[name] = raw.iloc[distinct.index].reset_index(drop=True)
            typical[name] = raw.iloc[[middle]].reset_index(drop=True)
        return cls(grids, typical)

    def points(self, along: str | None, at: Mapping[str, Any] | None) -> tuple[str, pd.DataFrame]:
        """The variable to draw along, and a row for each of its values."""
        names, at = list(self.grids), {str(name): value for name, value in (at or {}).items()}
        along = next((n for n in names if n not in at), names[0]) if along is None else str(along)
        if unknown := [name for name in (along, *at) if name not in names]:
            raise ValueError(f"`v` has no {quoted(unknown)}. It has {quoted(names, limit=12)}.")
        if along in at:
            raise ValueError(f"`at` holds {along!r} fixed, so the plot cannot run along it.")
        rows = np.zeros(len(self.grids[along]), dtype=int)
        held = {name: value.iloc[rows].array for name, value in self.typical.items()}
        return along, pd.DataFrame(held | at | {along: self.grids[along]})


def plot_effect(
    ax: Axes | None,
    points: pd.DataFrame,
    along: str,
    tables: tuple[pd.DataFrame, ...],
    level: float,
    average: float,
    label: str,
) -> Axes:
    """`tables` are the predictions at `points`: bare, or with pointwise and with uniform limits."""
    values, est = points[along], tables[0]["est"]
    ax = canvas.axes_for(ax)
    if values.dtype.kind in "iufM" and len(values) > _FEW_VALUES:
        if len(tables) > 1:
            curves = (np.column_stack([ax.convert_xunits(_on(ax, values)), t]) for t in tables)
            plots.draw_curve(ax, next(curves), next(curves), level)
        else:
            ax.plot(values, est, color="C0")
        if values.dtype.kind == "M":
            ax.tick_params(axis="x", labelrotation=45)
    else:
        places = np.arange(len(values))
        names = [canvas.shortened(str(value), 24) for value in values]
        slanted: dict[str, Any] = (
            {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 50 else {}
        )
        ax.set_xticks(places, names, **slanted, **canvas.PLAIN)
        ax.set_xlim(-0.5, len(places) - 0.5)
        if len(tables) > 1:
            entries = [
                (
                    ax.vlines(places, table["ci_ll"], table["ci_ul"], color="C0", linewidth=width),
                    f"{rounding.percent(level)} {kind}",
                )
                for table, width, kind in zip(tables, (3, 1), ("pointwise", "uniform"), strict=True)
            ]
            ax.margins(y=0.25)  # room for the legend
            canvas.add_legend(ax, entries)
        ax.plot(places, est, "o", color="C0", markeredgecolor="white", markersize=8)
    ax.axhline(0, **canvas.GUIDE)
    ax.axhline(average, color="C1", linestyle=":", linewidth=1.2, zorder=0)
    ax.annotate(
        " average", (1, average), xycoords=ax.get_yaxis_transform(), va="center", color="C1"
    )
    ax.set_xlabel(canvas.shortened(along), **canvas.PLAIN)
    ax.set_ylabel(canvas.shortened(label), **canvas.PLAIN)
    held = [f"{name} = {_short(points[name].iloc[0])}" for name in points if name != along]
    title = "Conditional effect" + (f" at {', '.join(held)}" if held else "")
    if len(title) > 56:
        title = "Conditional effect, with the other variables held fixed"
    ax.set_title(canvas.shortened(title, 64), loc="left", **canvas.PLAIN)
    return ax


def _on(ax: Axes, values: pd.Series) -> Any:
    """Tell the axis what kind of values it will get, which matters for dates."""
    ax.xaxis.update_units(array := values.to_numpy())
    return array


def _short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
