"""Counterfactual densities and their risks, a colour to an arm."""

from collections.abc import Mapping

import pandas as pd

from npcausal.inference import rounding
from npcausal.results import canvas
from npcausal.results.canvas import Axes


def plot_densities(tables: Mapping[str, pd.DataFrame], level: float, ax: Axes | None) -> Axes:
    """Each estimate as a line in its uniform band."""
    ax, entries = canvas.axes_for(ax), []
    for position, (arm, unordered) in enumerate(tables.items()):
        table, colour = unordered.sort_values("y"), f"C{position}"
        ax.fill_between(
            table["y"], table["band_ll"], table["band_ul"], color=colour, alpha=0.2, linewidth=0
        )
        entries.append((ax.plot(table["y"], table["est"], color=colour)[0], arm))
    canvas.add_legend(ax, entries, "Had everyone been in arm")
    ax.set(xlabel="Outcome", ylabel="Density", ylim=(0, None))
    title = f"Counterfactual densities with {rounding.percent(level)} uniform bands"
    ax.set_title(title, loc="left", **canvas.PLAIN)
    return ax


def plot_risks(tables: Mapping[str, pd.DataFrame], ax: Axes | None) -> Axes:
    """Excess risk against dimension, with a dot at the least."""
    ax, entries = canvas.axes_for(ax), []
    for position, (arm, table) in enumerate(tables.items()):
        excess, se, colour = table["excess"], table["excess_se"], f"C{position}"
        ax.fill_between(table.index, excess - se, excess + se, color=colour, alpha=0.2, linewidth=0)
        entries.append((ax.plot(excess, color=colour)[0], arm))
        ax.plot(excess[table["chosen"]], "o", color=colour, markeredgecolor="white", markersize=8)
    ax.axhline(0, **canvas.GUIDE)
    canvas.add_legend(ax, entries, "Arm")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="Number of terms", ylabel="Risk above the least, ± 1 standard error")
    ax.set_title("Cross-validated risk", loc="left")
    return ax
