"""Named columns of one table, read as numbers, labels or covariates as each is asked for."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from npcausal._typing import BoolArray, Columns, FloatArray
from npcausal.data.arms import arm_key
from npcausal.data.containers import Variable
from npcausal.data.covariates import complete, encode
from npcausal.data.known_propensity import propensity_variable
from npcausal.data.lookup import Source
from npcausal.data.messages import quoted
from npcausal.data.rows import Rows, empty_rows
from npcausal.data.sample import Covariates, Units
from npcausal.data.screening import digest, screen_rows
from npcausal.data.text import MISSING_WORDS, NO_WORDS, YES_WORDS, numbers_or_levels
from npcausal.data.values import (
    Levels,
    Numbers,
    folded,
    natural_order,
    refuse_dates,
    refuse_lookalikes,
)

_YES_OR_NO = dict.fromkeys(YES_WORDS | {"1"}, 1.0) | dict.fromkeys(NO_WORDS | {"0"}, 0.0)


class Table:
    """The columns that an estimand names, beside the study's `design`: weights, clusters, folds."""

    def __init__(
        self, names: Sequence[Hashable], data: Any, ps: Columns, **design: Columns
    ) -> None:
        source = Source(data)
        variables = [source.read(list(names), "estimand")]
        if ps is not None:
            variables.append(propensity_variable(ps, source, len(variables[0])))
        self._positions = {name: position for position, name in enumerate(names)}
        self._read: dict[Hashable, Numbers | Levels] = {}
        self.rows = Rows(variables, source, **design)
        self.drop(empty_rows([self.rows.given["estimand"]]), "that are entirely empty")
        self.rows.drop_zero_weights()

    def __len__(self) -> int:
        return len(self.rows.index)

    def drop(self, unwanted: BoolArray, reason: str) -> None:
        self.rows.drop(unwanted, reason)
        self._read.clear()

    def variable(self, names: Sequence[Hashable], argument: str = "col") -> Variable:
        every = self.rows.given["estimand"]
        frame = every.frame.iloc[:, [self._positions[name] for name in names]]
        return replace(every, argument=argument, frame=frame)

    def gaps(self, name: Hashable) -> BoolArray:
        column = self._column(name)
        if isinstance(column, Numbers):
            return np.isnan(column.values)
        return column.per_row([folded(label) in MISSING_WORDS for label in column.labels], True) > 0

    def is_text(self, name: Hashable) -> bool:
        return isinstance(self._column(name), Levels)

    def numbers(self, name: Hashable) -> FloatArray:
        """A column as numbers, with NaN in its gaps. Yes and no are one and zero."""
        column, title = self._column(name), self.variable([name]).title
        if isinstance(column, Numbers):
            refuse_dates(column, title)
            return column.values
        words = [folded(label) for label in column.labels]
        if not set(words) <= _YES_OR_NO.keys() | MISSING_WORDS:
            labels = sorted(column.labels, key=natural_order)
            raise ValueError(
                f"{title} is used as a number, but it has the labels {quoted(labels)}. For the "
                f"indicator of one, write (col({name!r}) == {labels[-1]!r})."
            )
        return column.per_row([_YES_OR_NO.get(word, np.nan) for word in words])

    def keys(self, name: Hashable) -> Any:
        """A column in a form that is equal wherever its labels are, however they are typed."""
        column = self._column(name)
        if isinstance(column, Numbers):
            return self.numbers(name)
        refuse_lookalikes(column, self.rows.index, self.variable([name]).title, arm_key)
        return column.per_row(np.array([label_key(label) for label in column.labels], object))

    def labels(self, name: Hashable) -> list[str]:
        """A text column's labels, for a message."""
        column = self._column(name)
        return sorted(column.labels, key=natural_order) if isinstance(column, Levels) else []

    def covariates(self, names: Sequence[Hashable]) -> Covariates:
        if not names:
            return Covariates(np.empty((len(self), 0)), (), np.empty(0, dtype=np.intp))
        return complete(encode(self.variable(names, "given"), self.rows.notes), self.rows.notes)

    def units(self, outcomes: Collection[Hashable]) -> Units:
        """The rows, identified by any one of `outcomes` or by all the columns together."""
        columns = {name: self._column(name) for name in self._positions}
        values = {n: c.values if isinstance(c, Numbers) else c.codes for n, c in columns.items()}
        together = digest(*(each[screen_rows(len(self))] for each in values.values()))
        return self.rows.units({together, *(digest(values[name]) for name in outcomes)})

    def _column(self, name: Hashable) -> Numbers | Levels:
        if name not in self._read:
            variable = self.variable([name])
            self._read[name] = numbers_or_levels(variable.column, variable.title)
        return self._read[name]


def label_key(label: object) -> Hashable:
    """Equal for every way of writing a label. Yes is one, as it is in arithmetic."""
    key = arm_key(label)
    return _YES_OR_NO.get(key, key) if isinstance(key, str) else key
