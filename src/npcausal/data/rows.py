"""Keep the arguments that have a value per row in step, and find their gaps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from npcausal._typing import BoolArray, Columns, IntArray
from npcausal.data.containers import Variable, shared_index
from npcausal.data.design import read_folds, read_units, read_weights
from npcausal.data.lookup import Source
from npcausal.data.messages import counted
from npcausal.data.sample import Units
from npcausal.data.values import gaps_in


class Rows:
    """The arguments that have a value per row, kept in step while rows are dropped."""

    def __init__(self, variables: list[Variable], source: Source, **columns: Columns) -> None:
        variables = variables + [
            source.read(value, argument).single()
            for argument, value in columns.items()
            if value is not None
        ]
        self.index = shared_index(variables)
        if not len(self.index):
            raise ValueError(f"{variables[0].title} has no rows. Check the file and any filter.")
        self.given = {variable.argument: self._aligned(variable) for variable in variables}
        self.notes: list[str] = []

    def _aligned(self, variable: Variable) -> Variable:
        if variable.frame.index.equals(self.index):
            return variable
        frame = variable.frame.copy(deep=False)
        frame.index = self.index
        return replace(variable, frame=frame)

    def drop(self, unwanted: BoolArray, reason: str) -> None:
        if unwanted.all():
            raise ValueError(f"No rows are left after dropping those {reason}. Check the columns.")
        if unwanted.any():
            self.notes.append(
                f"Dropped {unwanted.sum():,} of {counted(len(unwanted), 'row')} {reason}."
            )
            kept = np.flatnonzero(~unwanted)
            self.index = self.index[kept]
            self.given = {name: variable.take(kept) for name, variable in self.given.items()}

    def drop_zero_weights(self) -> None:
        if "weights" in self.given:
            self.drop(read_weights(self.given["weights"]) == 0, "with zero weight")

    def units(self, digests: set[str]) -> Units:
        return read_units(self.index, self.given, digests)

    def fold_labels(self) -> IntArray | None:
        return read_folds(self.given["folds"]) if "folds" in self.given else None


def covariate_variable(x: Columns, source: Source, rows: int, argument: str = "x") -> Variable:
    variable = None if x is None else source.read(x, argument)
    if (
        variable is None
        or not variable.frame.shape[1]
        or (not len(variable) and not variable.named)
    ):
        return Variable(argument, pd.DataFrame(np.empty((rows, 0))))
    return variable


def gaps_by_column(variable: Variable) -> BoolArray:
    gaps = np.empty(variable.frame.shape, dtype=bool)
    for position, (_, column) in enumerate(variable.frame.items()):
        gaps[:, position] = gaps_in(column, variable.title_of(position))
    return gaps


def gaps_of(variable: Variable) -> BoolArray:
    """Which rows of a single column are missing."""
    return gaps_in(variable.column, variable.title)


def empty_rows(variables: Sequence[Variable]) -> BoolArray:
    """Rows with no value in any of the variables, as spreadsheets save them."""
    first, *others = variables
    empty = np.asarray(gaps_by_column(first).all(axis=1))
    for variable in others:
        if empty.any():
            empty[empty] = gaps_by_column(variable.take(np.flatnonzero(empty))).all(axis=1)
    return empty
