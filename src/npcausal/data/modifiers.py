"""The variables `v` that an effect may depend on, read in the same way now and for predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from npcausal._typing import Columns
from npcausal.data.containers import Variable, as_variable
from npcausal.data.covariates import tidied_levels
from npcausal.data.formulas import formula_in, formula_variables
from npcausal.data.lookup import Source
from npcausal.data.messages import counted, in_rows, quoted
from npcausal.data.sample import unused_label
from npcausal.data.text import numbers_or_levels, read_numbers
from npcausal.data.values import Levels, folded, read_levels, refuse_gaps

_NOT_TEXT = "boolean", "integer", "floating"


def look_up_modifiers(v: Columns, source: Source) -> tuple[Variable, str | None]:
    """The columns that `v` holds, names or uses in a formula; and that formula."""
    formula = formula_in(v, source)
    if formula is None:
        return source.read(v, "v"), None
    columns = [source.read(name, "v") for name in formula_variables(formula, source.has)]
    if not columns:
        return Variable("v", pd.DataFrame(), named=True), formula
    return replace(columns[0], frame=pd.concat([c.frame for c in columns], axis=1)), formula


def read_modifiers(v: Columns, x: Columns, data: Any) -> tuple[Variable, str | None]:
    """Look `v` up in `data` or, without that, among the columns of `x`."""
    is_names = isinstance(v, str) or (
        isinstance(v, list | tuple) and all(isinstance(name, str) for name in v)
    )
    if data is None and is_names and (isinstance(x, Mapping) or hasattr(x, "columns")):
        data = x
    given, formula = look_up_modifiers(v, Source(data))
    if not given.frame.shape[1]:
        raise ValueError("`v` has no variables. For the average effect alone, use ate.")
    return given, formula


def with_modifiers(x: Variable, v: Variable, notes: list[str]) -> Variable:
    """The covariates, and any of `v` that they lack: an effect given `v` must adjust for it."""
    if not x.frame.shape[1]:
        return replace(v, argument=x.argument)
    frame, added = x.frame.copy(deep=False), []
    for position, (_, column) in enumerate(v.frame.items()):
        if not any(_same_values(column, other) for _, other in x.frame.items()):
            added.append(v.name_of(position))
            frame[unused_label(added[-1], frame)] = column.array
    if added:
        notes.append(f"The covariates also include {quoted(added)}, from `v`.")
    return replace(x, frame=frame)


def refuse_constant(v: Variable) -> None:
    if all(column.nunique(dropna=False) < 2 for _, column in v.frame.items()):
        raise ValueError(
            f"`{v.argument}` has nothing that varies, so no effect can depend on it. For the "
            "average effect alone, use ate."
        )


def _same_values(first: pd.Series, second: pd.Series) -> bool:
    """Whatever their dtypes. The first few rows settle most cases."""
    return all(
        first.iloc[rows].astype(object).equals(second.iloc[rows].astype(object))
        for rows in (slice(20), slice(None))
    )


@dataclass(frozen=True, eq=False)
class Schema:
    """What each column was when it was fitted: numbers, or groups with known labels."""

    names: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]]  # of the columns that are groups
    named: bool
    values: Mapping[str, tuple[Any, ...]]  # of the groups that are booleans or numbers

    @classmethod
    def of(cls, given: Variable, notes: list[str]) -> Schema:
        names = tuple(given.name_of(position) for position in range(given.frame.shape[1]))
        if len(set(names)) < len(names):
            raise ValueError(f"`{given.argument}` repeats a name among {quoted(names)}. Rename it.")
        levels, values = {}, {}
        for position, (name, (_, column)) in enumerate(
            zip(names, given.frame.items(), strict=True)
        ):
            title = given.title_of(position)
            if isinstance(column.dtype, pd.CategoricalDtype):
                groups = read_levels(column, title)
                levels[name] = tuple(groups.labels)
                if column.cat.categories.inferred_type in _NOT_TEXT:
                    values[name] = tuple(groups.values)
            elif pd.api.types.infer_dtype(column) == "boolean":
                levels[name] = tuple(sorted(read_levels(column, title).labels))
                values[name] = tuple(label == "True" for label in levels[name])
            elif isinstance(read := numbers_or_levels(column, title, codes=True), Levels):
                levels[name] = tuple(tidied_levels(read, name, notes).labels)
        return cls(names, levels, given.named, values)

    def find(self, new: Columns) -> Variable:
        """This schema's columns among new values: by name if both have names, else by position."""
        if isinstance(new, pd.Series) and set(self.names) <= set(new.index):
            new = dict(new.items())  # a frame's row
        given = as_variable(_with_rows(new), "v")
        if not len(given):
            raise ValueError("`v` has no rows. Give at least one point to predict at.")
        headings = [str(heading) for heading in given.frame.columns]
        if given.named and (self.named or set(self.names) <= set(headings)):
            if absent := [name for name in self.names if name not in headings]:
                raise ValueError(
                    f"`v` lacks {quoted(absent)}. The fit needs {quoted(self.names, limit=12)}."
                )
            return replace(given, frame=given.frame.iloc[:, list(map(headings.index, self.names))])
        if len(headings) != len(self.names):
            raise ValueError(
                f"`v` has {counted(len(headings), 'column')}, but the fit needs "
                f"{len(self.names)}: {quoted(self.names, limit=12)}. Give a row for each point."
            )
        return given

    def clean(self, given: Variable, *, allow_gaps: bool = False) -> pd.DataFrame:
        """The columns as floats and categoricals, under their names."""
        index, columns = given.frame.index, dict[str, Any]()
        for position, name in enumerate(self.names):
            column, title = given.frame.iloc[:, position], given.title_of(position)
            if name in self.levels:
                columns[name] = _as_groups(column, self.levels[name], title)
            else:
                columns[name] = read_numbers(column, title)
            if not allow_gaps:
                hint = " Or give the gaps a group of their own."
                refuse_gaps(np.asarray(pd.isna(columns[name])), index, title, hint)
        return pd.DataFrame(columns, index=index, copy=True)

    def with_values(self, cleaned: pd.DataFrame) -> pd.DataFrame:
        """Groups under their own values, for formulas: the label "False" would count as true."""
        frame = cleaned.copy(deep=False)
        for name, values in self.values.items():
            frame[name] = cleaned[name].array.rename_categories(list(values))
        return frame


def _with_rows(new: Columns) -> Columns:
    """A single value is one row, and in a mapping it holds for every row."""
    if not isinstance(new, Mapping):
        return [new] if pd.api.types.is_scalar(new) else new
    single = {name for name, values in new.items() if pd.api.types.is_scalar(values)}
    rows = max((len(values) for name, values in new.items() if name not in single), default=1)
    return {name: [values] * rows if name in single else values for name, values in new.items()}


def _as_groups(column: pd.Series, known: tuple[str, ...], title: str) -> pd.Categorical:
    levels = read_levels(column, title)
    exact = {label: code for code, label in enumerate(known)}
    loose = {folded(label): code for label, code in exact.items()}
    codes = [exact.get(label, loose.get(folded(label), -1)) for label in levels.labels]
    if unknown := [label for label, code in zip(levels.labels, codes, strict=True) if code < 0]:
        rows = levels.rows_with([code < 0 for code in codes])
        raise ValueError(
            f"{title} has groups that the fit has not seen, {in_rows(rows, column.index)}: "
            f"{quoted(unknown)}. Its groups are {quoted(known, limit=12)}."
        )
    return pd.Categorical.from_codes(levels.per_row(codes, gap=-1).astype(int), list(known))
