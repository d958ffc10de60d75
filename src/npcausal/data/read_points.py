"""Read variables whose own distribution is wanted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from npcausal._typing import Columns, FloatArray
from npcausal.data.containers import Variable
from npcausal.data.lookup import Source
from npcausal.data.messages import counted, in_rows
from npcausal.data.read import check_missing
from npcausal.data.rows import Rows, gaps_by_column
from npcausal.data.sample import Covariates, Sample
from npcausal.data.screening import digest, informative_columns
from npcausal.data.text import read_numbers


def read_points(
    z: Columns,
    *,
    data: Any = None,
    weights: Columns = None,
    clusters: Columns = None,
    missing: str = "raise",
    folds: Columns = None,
) -> Sample:
    """Read the numeric variables whose density is wanted, into `Sample.x`."""
    rows = complete_rows({"z": z}, data, missing, weights=weights, clusters=clusters, folds=folds)
    points = rows.given["z"]
    positions = range(points.frame.shape[1])
    columns = [_coordinate(points, position) for position in positions]
    matrix = np.column_stack(columns)
    names = tuple(points.name_of(position) for position in positions)
    return Sample(
        units=rows.units({digest(column) for column in columns}),
        x=Covariates(matrix, names, informative_columns(matrix)),
        fold_labels=rows.fold_labels(),
        notes=tuple(rows.notes),
    )


def complete_rows(
    arguments: Mapping[str, Columns], data: Any, missing: str, **design: Columns
) -> Rows:
    """Look up variables whose distribution is wanted, and keep the rows that have all of them."""
    check_missing(missing, ("raise", "drop"))
    source = Source(data)
    variables = [source.read(value, argument) for argument, value in arguments.items()]
    for variable in variables:
        if not variable.frame.shape[1]:
            raise ValueError(f"`{variable.argument}` has no columns. Give at least one variable.")
    rows = Rows(variables, source, **design)
    rows.drop_zero_weights()
    incomplete = np.zeros(len(rows.index), dtype=bool)
    for variable in (rows.given[argument] for argument in arguments):
        gaps = gaps_by_column(variable)
        if missing == "raise" and gaps.any():
            column = int(np.argmax(gaps.any(axis=0)))
            raise ValueError(
                f"{variable.title_of(column)} is missing {in_rows(gaps[:, column], rows.index)}. "
                'Pass missing="drop" to use the complete rows.'
            )
        incomplete |= gaps.any(axis=1)
    rows.drop(incomplete, "with a missing value")
    return rows


def _coordinate(points: Variable, position: int) -> FloatArray:
    title = points.title_of(position)
    values = read_numbers(points.frame.iloc[:, position], title)
    if values.min() == values.max():
        raise ValueError(
            f"{title} is {values[0]:g} in all {counted(len(values), 'row')}, so it has no "
            "density. Remove it."
        )
    return values
