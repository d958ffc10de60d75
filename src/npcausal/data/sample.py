"""The checked sample that every estimator works on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from npcausal._subsample import LONG, blocks_of, enough_rows, thinned
from npcausal._threads import in_threads
from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.data.containers import Variable

ALL_ROWS = slice(None)
_CELLS_PER_BLOCK = 1_000_000


@dataclass(frozen=True, eq=False)
class Units:
    """Who the rows are and how they were sampled: all that a variance needs."""

    index: pd.Index
    weights: FloatArray  # positive, with mean one in the whole sample
    clusters: IntArray | None = None  # codes from zero, in order of first appearance
    # Digests of the data. Two samples with equal index, weights and clusters that share
    # a digest hold the same people.
    digests: frozenset[str] = frozenset()

    @property
    def codes(self) -> IntArray:
        """Each row's independent unit: its cluster, or else the row itself."""
        return np.arange(len(self.weights)) if self.clusters is None else self.clusters

    def take(self, rows: IntArray | slice) -> Units:
        clusters = None if self.clusters is None else self.clusters[rows]
        return Units(self.index[rows], self.weights[rows], clusters)


@dataclass(frozen=True, eq=False)
class Covariates:
    """Covariates as finite numbers, beside the form in which they were given."""

    matrix: FloatArray  # categories as indicators, gaps filled and flagged
    names: tuple[str, ...]  # of the matrix's columns
    # Columns of `matrix` that are not constant and do not repeat an earlier one.
    informative: IntArray
    frame: pd.DataFrame | None = None  # the caller's names and dtypes; None for bare numbers
    # For each column with filled gaps, the column that flags them. Flags come last.
    gap_flags: Mapping[int, int] = field(default_factory=dict)
    # For each column with values far beyond the rest, the range of the rest.
    usual_ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)

    def with_gaps(self) -> FloatArray:
        """The matrix with NaN back in its gaps, and so without the flags."""
        if not self.gap_flags:
            return self.matrix
        matrix = self.matrix[:, : min(self.gap_flags.values())].copy()
        for column, flag in self.gap_flags.items():
            matrix[self.matrix[:, flag] == 1, column] = np.nan
        return matrix

    @cached_property
    def varying(self) -> FloatArray:
        """The informative columns, with far values pulled in and flagged.

        Left as they are, a few far values would squeeze all the others into one point.
        """
        if len(self.informative) == self.matrix.shape[1] and not self.usual_ranges:
            return self.matrix
        matrix, flags = self.matrix[:, self.informative], []
        for position, column in enumerate(self.informative.tolist()):
            if column in self.usual_ranges:
                pulled_in = matrix[:, position].clip(*self.usual_ranges[column])
                flags.append(np.sign(matrix[:, position] - pulled_in))
                matrix[:, position] = pulled_in
        return np.column_stack([matrix, *flags]) if flags else matrix

    def with_column(self, name: str, values: FloatArray) -> Covariates:
        """These covariates and one more, which follows the caller's and precedes the flags."""
        at = min(self.gap_flags.values(), default=self.matrix.shape[1])
        frame = self.frame
        if frame is not None:
            frame = frame.copy(deep=False)
            frame[unused_label(name, frame)] = values
        return Covariates(
            np.insert(np.asarray(self.matrix, dtype=float), at, values, axis=1),
            (*self.names[:at], name, *self.names[at:]),
            np.sort(np.append(self.informative + (self.informative >= at), at)),
            frame,
            {column: flag + 1 for column, flag in self.gap_flags.items()},
            {column + (column >= at): usual for column, usual in self.usual_ranges.items()},
        )

    def take(self, rows: IntArray | slice) -> Covariates:
        frame = None if self.frame is None else self.frame.iloc[rows]
        return replace(self, matrix=_rows_of(self.matrix, rows), frame=frame)

    # Work on long data goes through the members below, which run where the rows are.

    @property
    def on_workers(self) -> Any:
        """A Dask object that yields these covariates, if they are not in this process."""
        return None

    @property
    def is_long(self) -> bool:
        """Whether what serves every row is learned on a subsample."""
        return len(self.matrix) > LONG

    def thinned(self, groups: IntArray) -> tuple[IntArray, FloatArray]:
        """That subsample, with enough rows of each group; and each group's sampling rate."""
        return thinned(groups, enough_rows(len(groups)))

    def enough_of(self, groups: IntArray) -> IntArray | slice:
        """The rows to learn from: that subsample if the data is long, and otherwise all."""
        return self.thinned(groups)[0] if self.is_long else ALL_ROWS

    def apply[T](self, function: Callable[[Covariates], T], rows: IntArray | slice) -> T:
        """Call `function` on rows from `thinned` or `enough_of`."""
        return function(self if rows is ALL_ROWS else self.take(rows))

    def in_blocks(
        self, function: Callable[..., FloatArray], columns: Sequence[Any], n_jobs: int
    ) -> FloatArray:
        """Stack ``function(x, *columns)`` over blocks of rows."""
        size = max(_CELLS_PER_BLOCK // max(self.matrix.shape[1], 20), 1)
        blocks = blocks_of(len(self.matrix), size)
        stacked: list[FloatArray] = []

        def run(block: slice) -> FloatArray:
            return function(self.take(block), *(column[block] for column in columns))

        def collect(position: int, values: FloatArray) -> None:
            if not stacked:
                stacked.append(np.empty((len(self.matrix), *values.shape[1:]), values.dtype))
            stacked[0][blocks[position]] = values

        in_threads([partial(run, block) for block in blocks], n_jobs, collect)
        return stacked[0]


def _rows_of(matrix: FloatArray, rows: IntArray | slice) -> FloatArray:
    """`take` copies whole rows several times faster than indexing, if they are contiguous."""
    is_quick = matrix.flags.c_contiguous and isinstance(rows, np.ndarray) and rows.dtype.kind == "i"
    return matrix.take(rows, axis=0) if is_quick else matrix[rows]  # type: ignore[arg-type]


def unused_label(name: str, frame: pd.DataFrame) -> str | int:
    """A label for a new column. scikit-learn refuses a mixture of numbers and text as names."""
    label: str | int = name if isinstance(frame.columns[0], str) else frame.shape[1]
    while label in frame.columns:
        label = f"{label}_" if isinstance(label, str) else label + 1
    return label


def _no_codes() -> IntArray:
    return np.empty(0, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Sample:
    """One row per unit. A variable that the estimand does not have is empty."""

    units: Units
    x: Covariates
    y: FloatArray = field(default_factory=lambda: np.empty(0))  # NaN only under missing="mar"
    a: IntArray = field(default_factory=_no_codes)  # positions in `arms`
    z: IntArray = field(default_factory=_no_codes)  # positions in `instrument_levels`
    arms: tuple[str, ...] = ()  # the reference arm comes first
    instrument_levels: tuple[str, ...] = ()
    binary_outcome: bool = False  # y holds zeros and ones only
    known_propensity: FloatArray | None = None  # a column per arm, or per instrument level
    fold_labels: IntArray | None = None  # the caller's own folds, as codes from zero
    notes: tuple[str, ...] = ()  # what reading did that the printed result must say
    dose: FloatArray = field(default_factory=lambda: np.empty(0))  # a continuous treatment
    dose_name: str = "a"
    outcome_name: str = "y"
    # For effects that depend on variables: the terms of a working model, and `a` and `v` as the
    # caller gave them. A subset of the rows keeps only the terms.
    terms: FloatArray = field(default_factory=lambda: np.empty(0))
    as_given: Mapping[str, Variable] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.units.index)

    @property
    def weights(self) -> FloatArray:
        return self.units.weights

    @property
    def observed(self) -> BoolArray:
        return ~np.isnan(self.y)

    def take(self, rows: IntArray | slice, x: Any = None) -> Sample:
        """Some rows, with `x` in place of their covariates if it is given."""
        per_row = {
            name: values[rows]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray) and len(values)
        }
        units, x = self.units.take(rows), self.x.take(rows) if x is None else x
        return replace(self, units=units, x=x, as_given={}, **per_row)  # type: ignore[arg-type]
