"""Encode covariates as finite numbers."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.data.containers import MOST_CELLS, Variable
from npcausal.data.far_values import usual_ranges
from npcausal.data.identifiers import (
    refuse_numeric_identifier,
    refuse_text_identifier,
    whole_number_columns,
)
from npcausal.data.messages import listed, quoted
from npcausal.data.sample import Covariates
from npcausal.data.screening import informative_columns
from npcausal.data.text import NO_WORDS, YES_WORDS, numbers_or_levels
from npcausal.data.values import Levels, folded, lookalikes, natural_order, refuse_infinity

MOST_LEVELS = 1000


@dataclass(frozen=True, eq=False)
class Encoded:
    """Covariates as numbers, with NaN still in their gaps."""

    x: Variable
    matrix: FloatArray
    names: list[str]
    sources: IntArray  # for each column, its position in `x`
    has_gaps: bool


def encode(x: Variable, notes: list[str], *, is_part: bool = False) -> Encoded:
    """`is_part` is for a few rows of checked data, in which any column may look like a key."""
    frame = x.frame
    positions: IntArray = np.arange(frame.shape[1])
    dates: set[int] = set()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        matrix = frame.to_numpy(dtype=float)  # no copy if these are floats already
        names, sources = [x.name_of(position) for position in positions], positions
    else:
        matrix, names, sources, dates = _encode_columns(x, notes, is_part)
    finite = bool(np.isfinite(matrix).all())
    if not finite:
        for column in np.flatnonzero(np.isinf(matrix).any(axis=0)).tolist():
            refuse_infinity(matrix[:, column], frame.index, x.title_of(sources[column]))
    for column in () if is_part else whole_number_columns(matrix):
        if (source := sources[column]) not in dates:
            refuse_numeric_identifier(matrix[:, column], names[column], x.title_of(source))
    return Encoded(x, matrix, names, sources, has_gaps=not finite)


def complete(encoded: Encoded, notes: list[str]) -> Covariates:
    """Fill each gap with the column's median, and append a flag per covariate with gaps."""
    x, matrix, names = encoded.x, encoded.matrix, list(encoded.names)
    gap_flags: dict[int, int] = {}
    if encoded.has_gaps:
        gaps = np.isnan(matrix)
        counts = gaps.sum(axis=0)
        partial = np.flatnonzero((counts > 0) & (counts < len(matrix)))
        sources, first, flag_of = np.unique(
            encoded.sources[partial], return_index=True, return_inverse=True
        )
        flagged = partial[first]
        gap_flags = dict(zip(partial.tolist(), (len(names) + flag_of).tolist(), strict=True))
        matrix = np.hstack([matrix, gaps[:, flagged]])
        for column in np.flatnonzero(counts):
            observed = matrix[~gaps[:, column], column]
            matrix[gaps[:, column], column] = np.median(observed) if len(observed) else 0.0
        names += [f"{x.name_of(source)} missing" for source in sources.tolist()]
        if len(flagged):
            tally = [f"{x.name_of(encoded.sources[at])} ({counts[at]:,})" for at in flagged]
            notes.append(f"Rows with missing covariates are kept: {listed(tally)}.")
        if empty := [names[column] for column in np.flatnonzero(counts == len(matrix))]:
            notes.append(f"Covariates with no values are ignored: {quoted(empty)}.")
    matrix = matrix.view()
    matrix.flags.writeable = False  # it may share memory with the caller's array
    bare = not x.named and all(dtype.kind in "biuf" for dtype in x.frame.dtypes)
    frame = None if bare or not names else x.frame
    informative, ranges = informative_columns(matrix), usual_ranges(matrix)
    if far := [names[column] for column in informative if column in ranges]:
        notes.append(
            f"Some values of {quoted(far)} lie far beyond the rest. If they are codes for "
            "unknown, make them missing."
        )
    return Covariates(matrix, _unique(names), informative, frame, gap_flags, ranges)


def medians_of(x: Covariates) -> FloatArray:
    """The median of each column but the flags."""
    return np.median(x.matrix[:, : min(x.gap_flags.values(), default=len(x.names))], axis=0)


def filled_like(encoded: Encoded, layout: Covariates, medians: FloatArray) -> Covariates:
    """New rows with the columns of `layout`, and with its `medians` in their gaps."""
    matrix, flags, frame = encoded.matrix, layout.gap_flags, layout.frame
    if encoded.has_gaps or flags:
        gaps = np.isnan(encoded.matrix)
        matrix = np.empty((len(gaps), len(layout.names)))
        matrix[:, : gaps.shape[1]] = np.where(gaps, medians, encoded.matrix)
        matrix[:, list(flags.values())] = gaps[:, list(flags)]
    if frame is not None:
        frame = encoded.x.frame.set_axis(frame.columns, axis=1)
    return replace(layout, matrix=matrix, frame=frame)


def _encode_columns(
    x: Variable, notes: list[str], is_part: bool
) -> tuple[FloatArray, list[str], IntArray, set[int]]:
    blocks: list[FloatArray] = []
    names: list[str] = []
    sources: list[int] = []
    dates = set()
    for position, (_, column) in enumerate(x.frame.items()):
        name, title = x.name_of(position), x.title_of(position)
        read = numbers_or_levels(column, title, codes=True)
        if isinstance(read, Levels):
            levels = tidied_levels(read, name, notes)
            if not is_part:
                filled = int((levels.codes >= 0).sum())
                refuse_text_identifier(len(levels.labels), filled, levels.labels[0], title)
            _refuse_too_many(levels, len(names), title)
            # Two levels need one indicator, which then equals the same column coded 0/1.
            shown = np.arange(len(levels.labels))[1 if len(levels.labels) == 2 else 0 :]
            codes = levels.codes[:, None]
            blocks.append(np.where(codes < 0, np.nan, codes == shown))
            names += [f"{name}={levels.labels[code]}" for code in shown]
        else:
            blocks.append(read.values[:, None])
            names.append(name)
            if read.kind != "number":
                dates.add(position)
        sources += [position] * blocks[-1].shape[1]
    return np.hstack(blocks), names, np.array(sources), dates


def tidied_levels(levels: Levels, name: str, notes: list[str]) -> Levels:
    """Sort the levels, so that no dtype changes their order, and merge stray spellings."""
    labels = [" ".join(unicodedata.normalize("NFC", label).split()) for label in levels.labels]
    if groups := lookalikes(sorted(set(labels)), str.casefold):
        merge = all(_case_is_incidental(label) for group in groups for label in group)
        notes.append(
            f"Levels of {name} that differ only in case are "
            f"{'merged' if merge else 'kept apart'}: {quoted(groups[0])}."
        )
        if merge:
            spelling = {label: group[0] for group in groups for label in group}
            labels = [spelling.get(label, label) for label in labels]
    distinct = sorted(set(labels), key=natural_order)
    code_of = {label: code for code, label in enumerate(distinct)}
    return Levels(levels.per_row([code_of[label] for label in labels], gap=-1), distinct)


def _case_is_incidental(label: str) -> bool:
    """It is in 'Male' and 'MALE', but not in the genotypes 'Aa' and 'aa' or 'AaBb'."""
    is_word = len(label) > 2 or folded(label) in YES_WORDS | NO_WORDS
    return is_word and label in (label.lower(), label.upper(), label.title(), label.capitalize())


def _refuse_too_many(levels: Levels, columns_so_far: int, title: str) -> None:
    count, rows = len(levels.labels), len(levels.codes)
    if count > MOST_LEVELS or rows * (columns_so_far + count) > MOST_CELLS:
        raise ValueError(
            f"{title} has {count:,} levels in {rows:,} rows. The limits are {MOST_LEVELS:,} levels "
            f"per covariate and {MOST_CELLS:,} cells in all. Group its rare levels, or replace it "
            "by numbers that describe them."
        )


def _unique(names: list[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(unique)
