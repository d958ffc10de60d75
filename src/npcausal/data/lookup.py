"""Find the columns of `data` that an argument names."""

import difflib
import re
from collections.abc import KeysView, Mapping, Set
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from npcausal._typing import Columns
from npcausal.data.containers import Variable, as_variable
from npcausal.data.messages import counted, quoted

_SEPARATORS = ";\t|, "


class Source:
    """The caller's `data`, or its absence. Only the columns asked for are converted."""

    def __init__(self, data: Any) -> None:
        self._table = None if data is None else _as_table(data)

    def read(self, value: Columns, argument: str) -> Variable:
        names = self._names_in(value)
        if names is None:
            return as_variable(value, argument)
        if self._table is None:
            raise TypeError(
                f"`{argument}` is the name {quoted(names)}, but there is no frame to look it up "
                "in. Pass `data=`, or pass the values themselves."
            )
        available = self._available()
        absent = [name for name in names if name not in available]
        if absent:
            raise ValueError(
                f"`{argument}` names {counted(len(absent), 'column')} that `data` does not "
                f"have: {quoted(absent)}. {self._why_absent(str(absent[0]))}"
            )
        return self._select(names, argument)

    def has(self, name: str) -> bool:
        return name in self._available()

    def _available(self) -> list[Any]:
        table = self._table
        if isinstance(table, pd.DataFrame):
            return [*table.columns, *(name for name in table.index.names if name is not None)]
        return list(table.columns if isinstance(table, nw.DataFrame) else table or ())

    def _names_in(self, value: Columns) -> list[Any] | None:
        """The distinct names in `value`, or None if it holds the values themselves."""
        if isinstance(value, str):
            return [value]
        if self._table is None:
            return None
        if isinstance(value, int | np.integer):
            return [value] if value in self._available() else None
        if isinstance(value, Set):  # a set has no order, and results must repeat
            value = list(value) if isinstance(value, KeysView) else sorted(value, key=str)
        is_flat = isinstance(value, np.ndarray | pd.Index) and value.ndim == 1
        if not (is_flat or isinstance(value, list | tuple | range)):
            return None
        available = self._available()
        first_column = self._select(available[:1], "data")
        one_per_row = len(value) == len(first_column)
        if all(isinstance(name, str) for name in value):
            are_names = not one_per_row or set(value) <= set(available)
        else:
            are_names = not one_per_row and all(
                pd.api.types.is_hashable(name) and name in available for name in value
            )
        return list(dict.fromkeys(value)) if are_names else None

    def _select(self, names: list[Any], argument: str) -> Variable:
        table: Any = self._table
        if not isinstance(table, pd.DataFrame):
            columns = {name: table[name] for name in names}
            if isinstance(table, nw.DataFrame):
                columns = {name: column.to_native() for name, column in columns.items()}
            return as_variable(columns, argument)
        levels = [name for name in names if name not in table.columns]
        if levels:
            table = table.reset_index(levels).set_axis(table.index)
        selected = as_variable(table.loc[:, names], argument)
        if selected.frame.shape[1] == len(names) or argument == "data":
            return selected
        return replace(selected, frame=_without_copies(selected.frame, argument))

    def _why_absent(self, name: str) -> str:
        available = self._available()
        headings = [str(heading) for heading in available]
        plain = {heading.strip(" \ufeff\xa0'\"").casefold(): heading for heading in headings}
        if name.strip().casefold() in plain:
            return f"Did you mean {plain[name.strip().casefold()]!r}? Case and spaces count."
        for separator in _SEPARATORS:
            for heading in headings:
                fields = [field.strip('" ') for field in heading.split(separator)]
                if name in fields and len(fields) > len(headings):
                    return (
                        f"Its heading {heading[:60]!r} holds several names, so the file was "
                        f"probably read with the wrong separator: read it with sep={separator!r}."
                    )
        top = self._select(list(dict.fromkeys(available)), "data").frame.head(20)
        for position, row in enumerate(top.itertuples()):
            if name in map(str.strip, re.split(r"[;\t|,'\"()]", ",".join(map(str, row)))):
                return (
                    f"That name appears in its row {position}, so the file probably has a title "
                    "above its header: read it with skiprows=."
                )
        close = difflib.get_close_matches(name.casefold(), plain, n=1)
        suggestion = f"Did you mean {plain[close[0]]!r}? " if close else ""
        return f"{suggestion}Its columns are {quoted(headings, limit=12)}."


def _as_table(data: Any) -> Any:
    if isinstance(data, pd.DataFrame | Mapping):
        return data
    foreign = nw.from_native(data, pass_through=True)
    if isinstance(foreign, nw.LazyFrame):
        return foreign.collect()
    if isinstance(foreign, nw.DataFrame):
        return foreign
    if pd.api.types.is_list_like(data) and (records := as_variable(data, "data")).named:
        return records.frame
    raise TypeError(
        f"`data` must be a table with named columns, not {type(data).__name__}. Pass a pandas, "
        "polars or Arrow table or a dict of columns; read a file first, as with pandas.read_csv."
    )


def _without_copies(frame: pd.DataFrame, argument: str) -> pd.DataFrame:
    """A name that `data` repeats is usable only if its columns agree."""
    repeated = frame.columns.duplicated()
    for name in frame.columns[repeated].unique():
        copies = [column for _, column in frame[[name]].items()]
        if not all(column.equals(copies[0]) for column in copies):
            raise ValueError(
                f"`{argument}` names '{name}', but `data` has {len(copies)} different columns "
                "with that name. Rename or drop all but one."
            )
    return frame.loc[:, ~repeated]
