"""One description of a printed result, rendered as text or as HTML."""

import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_TEXT_WIDTH = 88


@dataclass(frozen=True)
class Grid:
    """A table of formatted cells. The first `labels` columns are names, the rest numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    labels: int = 1


@dataclass(frozen=True)
class Report:
    """What a result prints."""

    title: str
    subtitle: str
    grids: Sequence[Grid]
    notes: Sequence[str] = ()


class Printable(ABC):
    """Prints its report in a terminal and in a notebook."""

    @abstractmethod
    def _report(self) -> Report: ...

    def __repr__(self) -> str:
        return as_text(self._report())

    def _repr_html_(self) -> str:
        return as_html(self._report())


def visible(label: object) -> str:
    """A label on one line, with control characters spelt out and not obeyed."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in {"Cc", "Cs", "Zl", "Zp"} else char
        for char in str(label)
    )


def as_text(report: Report) -> str:
    """Aligned columns, with the notes wrapped beneath."""
    blocks = ["\n".join(visible(line) for line in (report.title, report.subtitle) if line)]
    blocks += [_text_grid(grid) for grid in report.grids]
    blocks.append("\n".join(_wrapped(f"Note: {visible(note)}") for note in report.notes))
    return "\n\n".join(block for block in blocks if block)


def as_html(report: Report) -> str:
    """A fragment with inline styles only, so that it follows a notebook's light or dark theme."""
    parts = [_tag("div", report.title, "font-weight:bold")]
    if report.subtitle:
        parts.append(_tag("div", report.subtitle, "opacity:0.75"))
    parts += [_html_grid(grid) for grid in report.grids]
    parts += [
        _tag("div", f"Note: {note}", "max-width:48em;margin-top:0.3em") for note in report.notes
    ]
    # MathJax 2 and 3 skip these classes; otherwise labels with two $ signs become formulas.
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"


def _wrapped(note: str) -> str:
    return textwrap.fill(
        note, _TEXT_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def _width(text: str) -> int:
    """Terminal cells: two for an East Asian character and none for a combining accent."""
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def _text_grid(grid: Grid) -> str:
    cells = [[visible(cell) for cell in row] for row in (grid.header, *grid.rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = [visible(grid.caption)] if grid.caption else []
    for row in cells:
        padded = []
        for at, cell in enumerate(row):
            padding = " " * (widths[at] - _width(cell))
            padded.append(cell + padding if at < grid.labels else padding + cell)
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def _tag(name: str, text: str, style: str) -> str:
    return f'<{name} style="{style}">{escape(visible(text))}</{name}>'


def _html_grid(grid: Grid) -> str:
    def line(cells: Sequence[str], tag: str, style: str = "") -> str:
        common = f"{style}padding:0.25em 0.7em;white-space:pre;text-align:"
        tags = (
            _tag(tag, cell, common + ("left" if at < grid.labels else "right"))
            for at, cell in enumerate(cells)
        )
        return f"<tr>{''.join(tags)}</tr>"

    caption = _tag("div", grid.caption, "margin-top:0.8em;font-style:italic")
    return (
        (caption if grid.caption else "")
        + '<table style="border-collapse:collapse;margin:0.4em 0;'
        + 'font-variant-numeric:tabular-nums">'
        + f"<thead>{line(grid.header, 'th', 'border-bottom:1px solid;')}</thead>"
        + f"<tbody>{''.join(line(row, 'td') for row in grid.rows)}</tbody></table>"
    )
