"""Arrange the rows of long data by subject and time, and refuse a malformed panel."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from npcausal._typing import BoolArray, Columns, IntArray
from npcausal._warnings import warn
from npcausal.data.containers import Variable, shared_index
from npcausal.data.lookup import Source
from npcausal.data.messages import counted, quoted
from npcausal.data.text import numbers_or_levels
from npcausal.data.values import (
    Numbers,
    label_of,
    natural_order,
    read_levels,
    refuse_gaps,
    refuse_lookalikes,
)

MOST_TIMES = 200
_KEYS = "subject"  # the name of the index made from a dict


@dataclass(frozen=True, eq=False)
class PanelLayout:
    """Where each subject's rows are. Subjects and times are in their labels' order."""

    subjects: pd.Index
    times: tuple[str, ...]
    rows: IntArray  # subjects × times: a position in the long data, or −1 where there is none

    def name(self, faulty: BoolArray) -> str:
        """The first of the subjects at fault, with a count of the others."""
        others = int(faulty.sum()) - 1
        first = label_of(self.subjects[int(np.argmax(faulty))])[:60]
        return f"subject '{first}'" + (f" (and {counted(others, 'other')})" if others else "")

    def take(self, subjects: IntArray) -> PanelLayout:
        return replace(self, subjects=self.subjects[subjects], rows=self.rows[subjects])

    def only(self, kept_rows: BoolArray) -> PanelLayout:
        """The layout without some of the long data's rows, and without final times left empty."""
        rows = np.where(kept_rows[self.rows], self.rows, -1)
        n_times = 1 + np.flatnonzero((rows >= 0).any(axis=0)).max(initial=0)
        return PanelLayout(self.subjects, self.times[:n_times], rows[:, :n_times])

    def refuse_gaps(self) -> None:
        """Subjects may leave, but neither join late nor return."""
        present = self.rows >= 0
        skipped = ~present & np.logical_or.accumulate(present[:, ::-1], axis=1)[:, ::-1]
        skipped[:, 0] = ~present[:, 0]
        if (faulty := np.any(skipped, axis=1)).any():
            time = self.times[int(np.argmax(skipped[np.argmax(faulty)]))]
            raise ValueError(
                f"There is no row with a treatment at time {time} for {self.name(faulty)}. Every "
                "subject must start at the first time and miss none until leaving for good. Fill "
                "in the visit, or remove the subject's later rows to count it as dropout. If "
                "subjects have their own dates, pass the visit's number as `time`."
            )


def arrange(id: Variable | None, time: Variable | None, index: pd.Index) -> PanelLayout:
    """Lay out the rows. Without `id` each is a subject, and without `time` all share one."""
    subject, subjects = (np.arange(len(index)), index) if id is None else _subjects(id)
    moment, times = (np.zeros(len(index), np.intp), ("",)) if time is None else _times(time)
    if id is None and len(times) > 1:
        raise ValueError(
            f"`time` has {len(times)} values, but there is no `id` to say whose rows they are. "
            "Pass each row's subject as `id`."
        )
    layout = PanelLayout(subjects, times, np.full((len(subjects), len(times)), -1))
    layout.rows[subject, moment] = np.arange(len(index))
    if (overwritten := layout.rows[subject, moment] != np.arange(len(index))).any():
        faulty = np.bincount(subject[overwritten], minlength=len(subjects)) > 0
        when = times[moment[overwritten & (subject == np.argmax(faulty))].min()]
        raise ValueError(
            f"There are several rows for {layout.name(faulty)}, but no `time` to order them. "
            "Pass `time`, or pass the labels as `clusters` if the rows are different people."
            if time is None
            else f"There are several rows at time {when} for {layout.name(faulty)}. Keep one "
            "row for each subject and time."
        )
    return layout


def _subjects(id: Variable) -> tuple[IntArray, pd.Index]:
    levels = read_levels(id.column, id.title)
    refuse_gaps(levels.codes < 0, id.frame.index, id.title)
    if isinstance(levels.values, np.ndarray):
        order = np.argsort(levels.values)
    else:
        refuse_lookalikes(levels, id.frame.index, id.title, str.strip)
        keys = [natural_order(label) for label in levels.labels]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    name = id.name_of(0) if id.named else "id"
    labels = pd.Index(levels.values, name=name, tupleize_cols=False)
    return np.argsort(order)[levels.codes], labels[order]


def _times(time: Variable) -> tuple[IntArray, tuple[str, ...]]:
    levels = read_levels(time.column, time.title)
    refuse_gaps(levels.codes < 0, time.frame.index, time.title)
    if len(levels.values) > MOST_TIMES:
        raise ValueError(
            f"{time.title} has {len(levels.values):,} distinct values, beyond the limit of "
            f"{MOST_TIMES}. Subjects must share their times: pass the visit's number, as from "
            ".sort_values(date).groupby(id).cumcount(), or group the times into periods."
        )
    if levels.ordered or len(levels.values) == 1:
        keys = levels.codes.astype(float)
    elif isinstance(read := numbers_or_levels(time.column, time.title), Numbers):
        keys = read.values
        refuse_gaps(np.isnan(keys), time.frame.index, time.title)
    else:
        numbered = [re.fullmatch(r"(\D*[^\d-])(\d+)", label) for label in levels.labels]
        if len({match and match[1] for match in numbered}) > 1 or not numbered[0]:
            raise ValueError(
                f"{time.title} has the labels {quoted(levels.labels)}, whose order is ambiguous. "
                "Pass numbers, dates or an ordered categorical."
            )
        keys = levels.per_row([int(match[2]) for match in numbered if match])
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return codes, tuple(levels.labels[at].removesuffix(" 00:00:00") for at in levels.codes[first])


def read_column(value: Columns, argument: str, source: Source) -> Variable:
    """Read one column, which may be a dict from subject to value."""
    is_keyed = isinstance(value, Mapping) and not any(map(np.ndim, value.values()))
    return source.read(
        pd.Series(value).rename_axis(_KEYS) if is_keyed else value, argument
    ).single()


def per_subject(
    variable: Variable, long: Variable, layout: PanelLayout, used: BoolArray, *, final: bool = False
) -> tuple[Variable, bool]:
    """Return a value for each subject, from one per subject or one per row of `long`.

    Values given per row must agree within a subject, gaps aside, unless `final` lets the last
    time's value stand for them. The flag says whether they varied. `used` marks the rows of
    `long` that `layout` counts.
    """
    varied = False
    if len(variable) == len(long):
        shared_index([long, variable])
        variable = variable.take(np.flatnonzero(used))
        codes = np.append(read_levels(variable.column, variable.title).codes, -1)[layout.rows]
        chosen = np.argmax(codes >= 0, axis=1)
        first = np.take_along_axis(codes, chosen[:, None], axis=1)
        varies = np.any((codes >= 0) & (codes != first), axis=1)
        if (varied := bool(varies.any())) and not final:
            raise ValueError(
                f"{variable.title} changes over time for {layout.name(varies)}. It describes "
                "whole subjects: give each subject one value."
            )
        rows = layout.rows[:, -1] if varied else layout.rows[np.arange(len(chosen)), chosen]
    else:
        rows = _subject_positions(variable, layout, len(long))
    column = variable.column.iloc[rows].set_axis(layout.subjects)
    frame = (column.where(rows >= 0) if (rows < 0).any() else column).to_frame()
    return replace(variable, frame=frame), varied


def _subject_positions(variable: Variable, layout: PanelLayout, n_rows: int) -> IntArray:
    """Match values to subjects by an index of their labels, or else by position."""
    index, subjects = variable.frame.index, layout.subjects
    one_each = len(index) == len(subjects)
    counts_rows = index.name is None and index.equals(pd.RangeIndex(len(index)))
    if not counts_rows and (one_each or index.name in (subjects.name, _KEYS)) and index.is_unique:
        positions = index.to_flat_index().get_indexer(subjects)
        if (positions < 0).any():
            raise ValueError(
                f"The index of {variable.title} has no entry for {layout.name(positions < 0)}. "
                "Index it by subject, with NaN for an outcome that is missing."
            )
        return positions
    if not one_each:
        raise ValueError(
            f"{variable.title} has {counted(len(variable), 'value')}, but there are "
            f"{counted(n_rows, 'row')} and {counted(len(subjects), 'subject')}. Give one value "
            "for each row or for each subject."
        )
    present = layout.rows >= 0
    first_rows = np.where(present, layout.rows, n_rows).min(axis=1)
    if np.any(np.diff(first_rows) < 0) or not subjects.is_monotonic_increasing:
        doubt = (
            f"{variable.title} has a value per subject, but the subjects do not appear in the "
            "order of their labels"
        )
        remedy = "a Series indexed by subject, a dict, or a column of the long data"
        if np.any(layout.rows.max(axis=1) - first_rows >= present.sum(axis=1)):
            raise ValueError(f"{doubt}, so it could follow either order. Pass {remedy}.")
        warn(f"{doubt}. It is taken to follow the order of the rows. To be sure, pass {remedy}.")
    return np.argsort(np.argsort(first_rows))
