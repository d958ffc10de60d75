"""Read a study from a Dask DataFrame, leaving its covariates on the workers.

The other columns come to this process and go through the usual reader. The covariates go through
the usual encoding and checks on a worker, in a subsample to which are added the witnesses:
rows with every label, a gap and the extremes of each column.
"""

from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from npcausal._subsample import LONG, blocks_of, enough_rows, thinned
from npcausal._typing import Columns, FloatArray, IntArray
from npcausal.data.containers import Variable
from npcausal.data.covariates import MOST_LEVELS, encode, filled_like, medians_of
from npcausal.data.leaks import Target
from npcausal.data.lookup import Source
from npcausal.data.outcome import is_binary
from npcausal.data.partitions import (
    Partition,
    PartitionedCovariates,
    compute,
    fingerprint,
    persist,
    placeholder,
    task,
)
from npcausal.data.read import read_covariates, read_sample
from npcausal.data.sample import Covariates, Sample
from npcausal.data.values import read_levels, typed_numbers

# The most covariate values in the subsample, which one worker holds.
MOST_SUBSAMPLE_CELLS = 25_000_000
_PER_ROW = ("y", "a", "z", "weights", "clusters", "folds", "ps")
_JOINED_AT_ONCE = 16  # partitions' witnesses


def read_partitioned_sample(
    y: Columns, a: Columns, x: Columns, *, data: Any, **reading: Any
) -> Sample:
    """As `read_sample`."""
    reading |= {"y": y, "a": a}
    if data.index.name is not None and data.index.name not in data.columns:
        data = data.copy()
        data[data.index.name] = data.index
    covariates = _names(x, "x", data.columns)
    named = (_names(reading.get(argument), argument, data.columns) for argument in _PER_ROW)
    narrow = list(dict.fromkeys(name for names in named for name in names))
    # One graph for every pass, since Dask may cut other selections into other partitions.
    frames = data[list(dict.fromkeys(narrow + covariates))].to_delayed()
    first_pass = compute(*map(task(_first_pass, narrow, covariates), frames))
    columns, any_covariate, fingerprints = zip(*first_pass, strict=True)
    lengths = list(map(len, columns))
    local = _joined(*columns)
    if not covariates:
        return read_sample(x=x, data=local, **reading)
    marks = pd.DataFrame({"x": np.concatenate(any_covariate)}, index=local.index)
    del first_pass, columns, any_covariate
    reader = _Reader(frames, lengths, fingerprints, narrow, covariates)
    return read_sample(x=_StandIn("x", marks, indexed=True), data=local, read_x=reader, **reading)


def _names(value: Columns, argument: str, columns: pd.Index) -> list[Hashable]:
    """The columns that an argument names: none if it holds the values themselves."""
    is_flat = isinstance(value, np.ndarray | pd.Index) and value.ndim == 1
    names = value if is_flat or isinstance(value, list | tuple | range | Set) else [value]
    if len(names) and all(isinstance(name, str) for name in names):
        # Text that repeats, and is no heading, is a label for each row.
        is_list_of_x = argument == "x" and len(set(names)) == len(names)
        are_names = isinstance(value, str) or is_list_of_x or set(names) <= set(columns)
    else:
        are_names = 0 < len(names) <= len(columns) and all(
            isinstance(name, str | int | np.integer) and name in columns for name in names
        )
    header = Source(pd.DataFrame(columns=columns))
    return list(header.read(value, argument).frame.columns) if are_names else []


def _first_pass(
    narrow: list[Hashable], covariates: list[Hashable], frame: pd.DataFrame
) -> tuple[pd.DataFrame, FloatArray, str]:
    """The narrow columns; NaN in the rows that have no covariate; and a fingerprint."""
    any_covariate = np.where(frame[covariates].notna().any(axis=1), np.float32(1), np.nan)
    return frame[narrow].copy(), any_covariate, fingerprint(frame, narrow)


@dataclass(frozen=True, eq=False)
class _StandIn(Variable):
    """Takes the covariates' place while rows are dropped, and remembers which are left."""

    kept: IntArray | None = None

    @property
    def positions(self) -> IntArray:
        return np.arange(len(self)) if self.kept is None else self.kept

    def take(self, rows: IntArray) -> _StandIn:
        return replace(self, frame=self.frame.iloc[rows], kept=self.positions[rows])


@dataclass(frozen=True, eq=False)
class _Reader:
    frames: Sequence[Any]
    lengths: Sequence[int]
    fingerprints: Sequence[str]
    narrow: list[Hashable]
    covariates: list[Hashable]

    def __call__(
        self, stand_in: _StandIn, targets: Sequence[Target], arms: IntArray, notes: list[str]
    ) -> Covariates:
        n, partitions = len(stand_in), self._partitions(stand_in.positions)
        strata, wanted = _strata(targets), enough_rows(len(stand_in))
        affordable = _level(np.bincount(strata), MOST_SUBSAMPLE_CELLS // len(self.covariates))
        most = min(wanted if n > LONG else n, affordable)
        rows, rates = thinned(strata, most)
        if most < wanted and rates.min() < 1:
            notes.append(
                f"To fit on one worker, the learners saw at most about {most:,} rows of each arm "
                f"or class, in place of {wanted:,}. The interval does not allow for the bias that "
                "this may add."
            )
        gathered, witnesses = persist(*_gathered(partitions, rows))
        (rows,) = compute(task(_positions)(gathered))
        own = [replace(t, variable=t.variable.take(rows), values=t.values[rows]) for t in targets]
        index = stand_in.frame.index[rows]
        read = task(_read, own, arms[rows], index)(gathered, witnesses)
        subsample, encoder, summary = persist(read[0], read[1], read[2])
        ((layout, own_notes),) = compute(summary)
        if own_notes and len(rows) < n:
            own_notes.append(f"Counts of covariate values are from {len(rows):,} of the rows.")
        notes += own_notes
        return PartitionedCovariates(
            **(layout | {"matrix": placeholder(n, len(layout["names"]))}),
            partitions=partitions,
            encode=encoder,
            subsample=subsample,
            subsample_rows=rows,
            most_rows=most,
        )

    def _partitions(self, kept: IntArray) -> list[tuple[Partition, Any]]:
        """Those that have any of the `kept` rows."""
        starts = np.r_[0, np.cumsum(self.lengths)]
        spans, partitions = [int(np.searchsorted(kept, start)) for start in starts], []
        for at, frame in enumerate(self.frames):
            span = slice(spans[at], spans[at + 1])
            rows = slice(None) if len(kept[span]) == self.lengths[at] else kept[span] - starts[at]
            if len(kept[span]):
                part = Partition(self.narrow, self.fingerprints[at], self.covariates, rows, span)
                partitions.append((part, frame))
        return partitions


def _strata(targets: Sequence[Target]) -> IntArray:
    """The finest groups that any model is thinned by: arm, instrument and a binary outcome."""
    outcome, *assigned = (target.values for target in targets)
    strata = np.where(np.isnan(outcome), 2, is_binary(outcome) & (outcome == 1))
    for codes in assigned:
        strata = strata * (int(codes.max()) + 1) + codes.astype(np.intp)
    return pd.factorize(strata)[0]


def _level(sizes: IntArray, total: int) -> int:
    """The most rows of each group that keep the sum within `total`, with smaller groups whole."""
    sizes = np.sort(sizes)
    left = total - (np.cumsum(sizes) - sizes)
    return max(int(np.max(left // np.arange(len(sizes), 0, -1))), 1)


def _gathered(partitions: Sequence[tuple[Partition, Any]], rows: IntArray) -> tuple[Any, Any]:
    """Tasks that yield `rows` with the witnesses, and the witnesses alone."""
    pieces, witnesses, pick = [], [], task(_witnesses)
    for part, frame in partitions:
        own = rows[slice(*np.searchsorted(rows, [part.span.start, part.span.stop]))]
        covariates = task(part.read)(frame)
        pieces.append(task(_piece, own - part.span.start)(covariates))
        witnesses.append(pick(covariates))
    # In rounds, so that no worker needs room for every partition's.
    while len(witnesses) > 1:
        witnesses = [pick(*witnesses[at]) for at in blocks_of(len(witnesses), _JOINED_AT_ONCE)]
    return task(_in_order)(*pieces, *witnesses), witnesses[0]


def _witnesses(*pieces: pd.DataFrame) -> pd.DataFrame:
    """Rows that between them show each column's labels, gaps and extremes."""
    x, found = _as_x(_joined(*pieces)), [0]
    for position, (_, column) in enumerate(x.frame.items()):
        numbers = typed_numbers(column)
        if numbers is None:
            codes = read_levels(column, x.title_of(position)).codes
            gaps, firsts = codes < 0, np.flatnonzero(~pd.Index(codes).duplicated() & (codes >= 0))
            # Too many to be levels, they are numbers or dates. Spread out, they show the format.
            some = np.linspace(0, len(firsts) - 1, min(len(firsts), MOST_LEVELS + 1)).round()
            found += firsts[some.astype(int)].tolist()
        elif not (gaps := np.isnan(numbers.values)).all():
            found += [int(np.nanargmin(numbers.values)), int(np.nanargmax(numbers.values))]
        found.append(int(gaps.argmax()))
    return x.frame.iloc[np.unique(found)].copy()


def _piece(rows: IntArray, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[rows].copy()


def _joined(*pieces: pd.DataFrame) -> pd.DataFrame:
    """Categoricals stay so, even if the partitions list different categories."""
    pieces = tuple(piece for piece in pieces if len(piece)) or pieces[:1]
    frame = pd.concat(pieces)
    declared = {name for piece in pieces for name in piece.select_dtypes("category")}
    lost = declared - set(frame.select_dtypes("category"))
    return frame.astype(dict.fromkeys(lost, "category")) if lost else frame


def _in_order(*pieces: pd.DataFrame) -> pd.DataFrame:
    frame = _joined(*pieces)
    return frame.iloc[np.unique(frame.index, return_index=True)[1]]


def _positions(frame: pd.DataFrame) -> IntArray:
    return frame.index.to_numpy()


def _read(
    targets: Sequence[Target],
    arms: IntArray,
    index: pd.Index,
    frame: pd.DataFrame,
    witnesses: pd.DataFrame,
) -> tuple[Covariates, _Encoder, tuple[dict[str, Any], list[str]]]:
    notes: list[str] = []
    x = read_covariates(_as_x(frame.set_axis(index)), targets, arms, notes)
    layout = replace(x, matrix=x.matrix[:0].copy(), frame=frame.iloc[:0].copy())
    encoder = _Encoder(frame.loc[witnesses.index].copy(), layout, medians_of(x))
    return x, encoder, (vars(layout), notes)


@dataclass(frozen=True, eq=False)
class _Encoder:
    """Encodes a partition beside the witnesses, which gives it the subsample's columns."""

    witnesses: pd.DataFrame
    layout: Covariates
    medians: FloatArray

    def __call__(self, frame: pd.DataFrame) -> Covariates:
        encoded = encode(_as_x(_joined(self.witnesses, frame)), [], is_part=True)
        if len(encoded.names) != len(self.medians):
            raise ValueError(
                "A partition of `data` has covariates of another type than the rest, such as text "
                "among numbers. Give each column one type, as with .astype()."
            )
        return filled_like(encoded, self.layout, self.medians).take(
            slice(len(self.witnesses), None)
        )


def _as_x(frame: pd.DataFrame) -> Variable:
    return Variable("x", frame, named=True, indexed=True)
