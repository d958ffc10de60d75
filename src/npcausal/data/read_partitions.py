"""Read a study from a Dask DataFrame, leaving its covariates on the workers.

The other columns come to this process and go through the usual reader. The covariates go through
the usual encoding and checks on a worker, in a subsample to which each partition adds witnesses:
rows with every label, a gap and the extremes of each column.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
import pandas as pd

from npcausal._subsample import enough_rows, thinned
from npcausal._typing import Columns, FloatArray, IntArray
from npcausal.data.containers import Variable
from npcausal.data.covariates import MAX_LEVELS, encode, filled_like, medians_of
from npcausal.data.leaks import Target
from npcausal.data.lookup import Source
from npcausal.data.partitions import (
    Partition,
    PartitionedCovariates,
    compute,
    fingerprint,
    placeholder,
    task,
)
from npcausal.data.read import read_covariates, read_sample
from npcausal.data.sample import Covariates, Sample
from npcausal.data.values import typed_numbers

# The most covariate values in the subsample, which one worker holds.
MOST_SUBSAMPLE_CELLS = 25_000_000
_PER_ROW = ("y", "a", "z", "weights", "clusters", "folds", "ps")


def read_partitioned_sample(
    y: Columns, a: Columns, x: Columns, *, data: Any, **reading: Any
) -> Sample:
    """As `read_sample`. Rows are labelled by their position in `data`."""
    reading |= {"y": y, "a": a}
    header = Source(pd.DataFrame(columns=data.columns))
    covariates = [] if x is None else _names(x, "x", header)
    named = (k for k in _PER_ROW if isinstance(reading.get(k), str) or k in ("y", "a", "z"))
    narrow = [n for k in named if reading.get(k) is not None for n in _names(reading[k], k, header)]
    if isinstance(ps := reading.get("ps"), list | tuple) and all(isinstance(n, str) for n in ps):
        narrow += _names(ps, "ps", header)
    narrow = list(dict.fromkeys(narrow))
    # One graph for every pass, since Dask may cut other selections into other partitions.
    frames = data[list(dict.fromkeys(narrow + covariates))].to_delayed()
    first_pass = compute(*map(task(_first_pass, narrow, covariates, name="read"), frames))
    columns, any_covariate, fingerprints = zip(*first_pass, strict=True)
    lengths = list(map(len, columns))
    local = pd.concat([c for c in columns if len(c)] or columns[:1], ignore_index=True)
    if not covariates:
        return read_sample(x=None, data=local, **reading)
    stand_in = pd.DataFrame({"x": np.concatenate(any_covariate)})
    del first_pass, columns, any_covariate
    reader = _Reader(frames, lengths, fingerprints, narrow, covariates)
    return read_sample(x=stand_in, data=local, read_x=reader, **reading)


def _names(value: Columns, argument: str, header: Source) -> list[Hashable]:
    is_list = isinstance(value, list | tuple | pd.Index | set)
    if not all(isinstance(name, str) for name in (value if is_list else [value])):
        raise TypeError(
            f"With a Dask DataFrame, `{argument}` must name its columns; got {value!r:.60}. Add "
            "the values to the frame, as with .assign()."
        )
    return list(header.read(value, argument).frame.columns) if len(value) else []


def _first_pass(
    narrow: list[Hashable], covariates: list[Hashable], frame: pd.DataFrame
) -> tuple[pd.DataFrame, FloatArray, str]:
    """The narrow columns; NaN in the rows that have no covariate; and a fingerprint."""
    any_covariate = np.where(frame[covariates].notna().any(axis=1), np.float32(1), np.nan)
    own = frame[narrow].reset_index(drop=True).copy()
    return own, any_covariate, fingerprint(own)


@dataclass(frozen=True, eq=False)
class _Reader:
    frames: Sequence[Any]
    lengths: Sequence[int]
    fingerprints: Sequence[str]
    narrow: list[Hashable]
    covariates: list[Hashable]

    def __call__(
        self, stand_in: Variable, targets: Sequence[Target], arms: IntArray, notes: list[str]
    ) -> Covariates:
        n, partitions = len(stand_in), self._partitions(stand_in.frame.index.to_numpy())
        strata = _strata(targets)
        affordable = MOST_SUBSAMPLE_CELLS // len(self.covariates) // (strata.max() + 1)
        most = int(max(min(enough_rows(n), affordable), 1))
        rows, _ = thinned(strata, most)
        pieces = [
            task(
                _piece,
                part,
                rows[slice(*np.searchsorted(rows, [part.span.start, part.span.stop]))],
                name="sample",
            )(frame)
            for part, frame in partitions
        ]
        (gathered,) = dask.persist(task(_joined, self.covariates, name="join")(*pieces))
        (rows,) = compute(task(_positions, name="positions")(gathered))
        own = [replace(t, variable=t.variable.take(rows), values=t.values[rows]) for t in targets]
        read = task(_read, own, arms[rows], name="encode")(gathered)
        subsample, encoder, summary = dask.persist(read[0], read[1], read[2])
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
    is_binary = np.isin(outcome[~np.isnan(outcome)], (0, 1)).all()
    strata = np.where(np.isnan(outcome), 2, is_binary & (outcome == 1))
    for codes in assigned:
        strata = strata * (int(codes.max()) + 1) + codes.astype(np.intp)
    return pd.factorize(strata)[0]


def _witnesses(frame: pd.DataFrame) -> IntArray:
    """Positions of rows that between them show each column's labels, gaps and extremes."""
    found = []
    for _, column in frame.items():
        numbers = typed_numbers(column)
        if numbers is None:
            found += np.flatnonzero(~column.duplicated())[: MAX_LEVELS + 1].tolist()
        elif not (gaps := np.isnan(numbers.values)).all():
            found += [np.nanargmin(numbers.values), np.nanargmax(numbers.values), gaps.argmax()]
    return np.unique([0, *found])


def _piece(part: Partition, wanted: IntArray, frame: pd.DataFrame) -> pd.DataFrame:
    rows = part.read(frame)
    return rows.iloc[np.union1d(wanted - part.span.start, _witnesses(rows))].copy()


def _joined(covariates: list[Hashable], *pieces: pd.DataFrame) -> pd.DataFrame:
    """Categoricals stay so, even if the partitions list different categories."""
    frame = pd.concat(pieces)
    lost = [
        name
        for name in covariates
        if isinstance(pieces[0][name].dtype, pd.CategoricalDtype)
        and not isinstance(frame[name].dtype, pd.CategoricalDtype)
    ]
    return frame.astype(dict.fromkeys(lost, "category")) if lost else frame


def _positions(frame: pd.DataFrame) -> IntArray:
    return frame.index.to_numpy()


def _read(
    targets: Sequence[Target], arms: IntArray, frame: pd.DataFrame
) -> tuple[Covariates, _Encoder, tuple[dict[str, Any], list[str]]]:
    notes: list[str] = []
    x = read_covariates(_as_x(frame), targets, arms, notes)
    layout = replace(x, matrix=x.matrix[:0].copy(), frame=frame.iloc[:0].copy())
    encoder = _Encoder(frame.iloc[_witnesses(frame)].copy(), layout, medians_of(x))
    return x, encoder, (vars(layout), notes)


@dataclass(frozen=True, eq=False)
class _Encoder:
    """Encodes a partition beside the witnesses, which gives it the subsample's columns."""

    witnesses: pd.DataFrame
    layout: Covariates
    medians: FloatArray

    def __call__(self, frame: pd.DataFrame) -> Covariates:
        joined = _joined(list(frame.columns), self.witnesses, frame)
        encoded = encode(_as_x(joined), [])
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
