"""Covariates that stay in the partitions of a Dask DataFrame."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from npcausal._subsample import blocks_of, thinned
from npcausal._typing import FloatArray, IntArray
from npcausal.data.sample import Covariates
from npcausal.data.screening import digest, screen_rows

# A partition is encoded in pieces of this many values, since labels can widen it greatly.
_CELLS_PER_PIECE = 4_000_000


def task(function: Callable[..., Any], *constants: Any) -> Any:
    """A delayed function. Dask does not search its first arguments for other tasks."""
    return dask.delayed(partial(function, *constants), pure=False)


def compute(*tasks: Any, scheduler: Any = None) -> Any:
    with _large_graphs():
        return dask.compute(*tasks, scheduler=scheduler)


def persist(*tasks: Any, scheduler: Any = None) -> Any:
    with _large_graphs():
        return dask.persist(*tasks, scheduler=scheduler)


@contextmanager
def _large_graphs() -> Iterator[None]:
    """Per-row columns travel in the graph, from which the scheduler can restore them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def fingerprint(frame: pd.DataFrame, narrow: list[Any]) -> str:
    """Of the narrow columns, and of whole rows here and there, since narrow ones can tie."""
    some = frame.iloc[screen_rows(len(frame))]
    # As text, because a column of lists must get as far as its refusal.
    some = some.astype({name: str for name, dtype in some.dtypes.items() if dtype.kind == "O"})
    parts = (part for part in (frame[narrow], some) if part.size)
    hashes = (pd.util.hash_pandas_object(part, index=False).to_numpy() for part in parts)
    return digest(np.array(len(frame)), *hashes)


@dataclass(frozen=True, eq=False)
class Partition:
    """How to find one partition's analysed rows again, each time that it is computed."""

    narrow: list[Any]
    fingerprint: str
    covariates: list[Any]
    kept: IntArray | slice  # positions in the partition
    span: slice  # the same rows' positions in the sample

    def read(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The covariates, indexed by position in the sample."""
        if fingerprint(frame, self.narrow) != self.fingerprint:
            raise ValueError(
                "A partition of `data` had other values, or another order, when it was computed "
                "again, as can happen after a merge, a sort, a shuffle or a random sample. Write "
                "the data to Parquet and read that, or call .persist() on it first."
            )
        rows = frame[self.covariates].iloc[self.kept]
        return rows.set_axis(pd.RangeIndex(self.span.start, self.span.stop))


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedCovariates(Covariates):
    """`matrix` has only a shape, and `frame` only columns. The workers hold one subsample."""

    partitions: Sequence[tuple[Partition, Any]]  # each with its delayed frame
    encode: Any  # delayed: from a frame to Covariates
    subsample: Any  # delayed: Covariates
    subsample_rows: IntArray
    most_rows: int  # of each group in the subsample
    chosen: IntArray | None = None  # the rows that these covariates stand for, if not all

    @property
    def on_workers(self) -> Any:
        rows = self.subsample_rows if self.chosen is None else self.chosen
        if not np.isin(rows, self.subsample_rows).all():
            raise NotImplementedError("This estimator needs the covariates of every row in memory.")
        return task(_take, np.searchsorted(self.subsample_rows, rows))(self.subsample)

    @property
    def is_long(self) -> bool:
        return super().is_long or len(self.subsample_rows) < len(self.matrix)

    def take(self, rows: IntArray | slice) -> PartitionedCovariates:
        chosen = (np.arange(len(self.matrix)) if self.chosen is None else self.chosen)[rows]
        return replace(self, matrix=placeholder(len(chosen), len(self.names)), chosen=chosen)

    def thinned(self, groups: IntArray) -> tuple[IntArray, FloatArray]:
        return thinned(groups, self.most_rows)

    def apply[T](self, function: Callable[[Covariates], T], rows: IntArray | slice) -> T:
        return compute(task(function)(self.take(rows).on_workers))[0]

    def in_blocks(
        self, function: Callable[..., FloatArray], columns: Sequence[Any], n_jobs: int
    ) -> FloatArray:
        shared = task(lambda: function)()
        size = max(_CELLS_PER_PIECE // len(self.names), 1)
        results = (
            task(_in_blocks, part, size, [column[part.span] for column in columns])(
                shared, self.encode, frame
            )
            for part, frame in self.partitions
        )
        return np.concatenate(compute(*results))


def placeholder(rows: int, columns: int) -> FloatArray:
    """A matrix that takes no memory, and spoils any result that is computed from it."""
    return np.broadcast_to(np.nan, (rows, columns))


def _take(rows: IntArray, x: Covariates) -> Covariates:
    return x if len(rows) == len(x.matrix) else x.take(rows)


def _in_blocks(
    part: Partition,
    size: int,
    columns: Sequence[Any],
    function: Callable[..., FloatArray],
    encode: Callable[[pd.DataFrame], Covariates],
    frame: pd.DataFrame,
) -> FloatArray:
    rows = part.read(frame)
    pieces = blocks_of(len(rows), size)
    return np.concatenate(
        [
            encode(rows.iloc[at]).in_blocks(function, [column[at] for column in columns], n_jobs=1)
            for at in pieces
        ]
    )
