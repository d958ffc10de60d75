"""Read variables whose columns may be discrete, continuous or some of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from npcausal._typing import Columns, FloatArray, IntArray
from npcausal.data.containers import Variable
from npcausal.data.messages import counted, quoted
from npcausal.data.read_points import complete_rows
from npcausal.data.sample import Covariates, Sample
from npcausal.data.screening import digest
from npcausal.data.text import numbers_or_levels
from npcausal.data.values import Levels, read_levels, refuse_lookalikes

# Whole numbers are categories if the table of all numeric columns could have this many rows a cell.
_ROWS_PER_CELL, _ALWAYS_FEW = 4, 20
# Any numbers are if this many pairs are tied, unless many values are unique, as beside a spike.
_TIED_PAIRS, _UNIQUE_ROWS = 0.09, 0.05


@dataclass(frozen=True)
class Layout:
    """Where one argument is in `Sample.x`."""

    argument: str
    label: int  # the column that numbers the combinations of its discrete values, from zero
    continuous: tuple[int, ...] = ()


def read_variables(
    arguments: Mapping[str, Columns],
    discrete: Mapping[str, bool | None],
    data: Any,
    missing: str,
    **design: Columns,
) -> tuple[Sample, list[Layout]]:
    """Read each argument into `Sample.x`. `discrete` says how to take its numbers, if known."""
    rows = complete_rows(arguments, data, missing, **design)
    variables = [rows.given[argument] for argument in arguments]
    read = [[_column(each, at) for at in range(each.frame.shape[1])] for each in variables]
    n_numeric = sum(not is_label for columns in read for _, is_label in columns)
    most_levels = max((len(rows.index) / _ROWS_PER_CELL) ** (1 / max(n_numeric, 1)), _ALWAYS_FEW)

    columns: list[FloatArray] = []
    names: list[str] = []
    layouts = []
    for variable, own in zip(variables, read, strict=True):
        chosen, first = discrete[variable.argument], len(columns)
        labels: IntArray = np.zeros(len(variable), dtype=np.intp)
        for at, (values, is_label) in enumerate(own):
            guess = chosen is None and not is_label
            if is_label or chosen or (guess and _looks_discrete(values, most_levels)):
                labels, kind = paired_codes(labels, pd.factorize(values)[0]), "discrete"
            else:
                columns.append(values)
                names.append(variable.name_of(at))
                kind = "continuous"
            if guess and (kind == "discrete" or _is_whole(values)):
                rows.notes.append(
                    f"{variable.title_of(at)} has {len(np.unique(values)):,} distinct values and "
                    f"is taken as {kind}; pass discrete= to change that."
                )
        layouts.append(Layout(variable.argument, len(columns), tuple(range(first, len(columns)))))
        columns.append(labels.astype(float))
        names.append(variable.argument)

    sample = Sample(
        units=rows.units({digest(values) for own in read for values, _ in own}),
        x=Covariates(np.column_stack(columns), tuple(names), np.arange(len(names))),
        fold_labels=rows.fold_labels(),
        notes=tuple(rows.notes),
    )
    return sample, layouts


def paired_codes(first: IntArray, second: IntArray) -> IntArray:
    """Number the distinct pairs of two codes, from zero in order of appearance."""
    return pd.factorize(first.astype(np.int64) * (second.max() + 1) + second)[0]


def _column(variable: Variable, position: int) -> tuple[FloatArray, bool]:
    """A column's numbers or its labels' codes, and whether they are labels."""
    column, title = variable.frame.iloc[:, position], variable.title_of(position)
    declared = isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b"
    read = read_levels(column, title) if declared else numbers_or_levels(column, title, codes=True)
    if isinstance(read, Levels):
        refuse_lookalikes(read, column.index, title)
    values = read.codes.astype(float) if isinstance(read, Levels) else read.values
    if np.ptp(values) == 0:
        raise ValueError(
            f"{title} is {quoted([str(column.iloc[0])])} in all {counted(len(values), 'row')}, "
            "so it carries no information. Remove it."
        )
    return values, isinstance(read, Levels)


def _looks_discrete(values: FloatArray, most_levels: float) -> bool:
    counts = np.unique_counts(values).counts
    if _is_whole(values) and len(counts) <= most_levels:
        return True
    shares = counts / len(values)
    return bool(shares @ shares > _TIED_PAIRS and shares[counts == 1].sum() <= _UNIQUE_ROWS)


def _is_whole(values: FloatArray) -> bool:
    return bool(np.all(values == values.round()))
