"""What all plots share: axes, colours, and labels that stay plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from npcausal.results.report import visible

if TYPE_CHECKING:
    from matplotlib import artist, axes

# An alias is not evaluated with a signature, so signatures can be read without matplotlib.
type Artist = artist.Artist
type Axes = axes.Axes

# Without these, matplotlib reads a label with two $ signs as a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "linestyle": "--", "zorder": 0}


def axes_for(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """The caller's axes, or those of a new figure of the given size in inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def axes_for_rows(ax: Axes | None, labels: Sequence[str], height: float, width: float) -> Axes:
    """Axes with a labelled row of `height` inches for each label, the first on top."""
    names = [shortened(label) for label in labels]
    ax = axes_for(ax, width + 0.08 * max(map(len, names)), 1.3 + height * len(names))
    ax.set_yticks(range(len(names)), names, **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=7)
    return ax


def shortened(label: str, width: int = 48) -> str:
    """A label cut in the middle, since long labels tend to differ at their ends."""
    text = visible(label)
    half = width // 2
    return text if len(text) <= width else f"{text[: half - 1]}…{text[-half:]}"


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], title: str | None = None) -> None:
    """A legend that shows every label as it is."""
    # Some matplotlib versions drop labels that start with "_", so the text goes in afterwards.
    handles = [handle for handle, _ in entries]
    legend = ax.legend(handles, ["entry"] * len(entries), title=title, fontsize="small")
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=shortened(label), **PLAIN)
