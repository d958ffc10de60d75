"""Turn any supported container into a pandas frame, without interpreting its values."""

from collections.abc import Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
lazy import pyarrow

from npcausal._typing import Columns, IntArray
from npcausal.data.messages import counted, quoted

MOST_CELLS = 250_000_000  # 2 GB of floats: the most that sparse input or indicators may grow to


@dataclass(frozen=True, eq=False)
class Variable:
    """One argument's values, with what a message needs to point at them."""

    argument: str
    frame: pd.DataFrame
    named: bool = False  # the column names are the caller's
    indexed: bool = False  # the index is the caller's

    def __len__(self) -> int:
        return len(self.frame.index)

    @property
    def column(self) -> pd.Series:
        return self.frame.iloc[:, 0]

    @property
    def title(self) -> str:
        return self.title_of(0) if self.frame.shape[1] == 1 else f"`{self.argument}`"

    def name_of(self, position: int) -> str:
        return str(self.frame.columns[position]) if self.named else f"{self.argument}{position}"

    def title_of(self, position: int) -> str:
        if self.named:
            return f"`{self.argument}` (column '{self.name_of(position)}')"
        where = f" (column {position})" if self.frame.shape[1] > 1 else ""
        return f"`{self.argument}`{where}"

    def take(self, rows: IntArray) -> Variable:
        return replace(self, frame=self.frame.iloc[rows])

    def single(self) -> Variable:
        rows, columns = self.frame.shape
        if columns != 1:
            raise ValueError(
                f"`{self.argument}` must be one column with a value per row, but it has "
                f"{counted(rows, 'row')} and {counted(columns, 'column')}. Pass one column."
            )
        return self


def as_variable(value: Columns, argument: str) -> Variable:
    if isinstance(value, Variable):
        return value
    if isinstance(value, pd.DataFrame):
        return Variable(argument, value, named=True, indexed=True)
    if isinstance(value, pd.Series):
        return Variable(argument, value.to_frame(), named=value.name is not None, indexed=True)
    if isinstance(value, pd.MultiIndex):
        return Variable(argument, value.to_frame(index=False), named=True)
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return Variable(argument, pd.Series(value).to_frame())
    if isinstance(value, Mapping):
        return _from_mapping(value, argument)
    if sparse.issparse(value):
        return _from_array(_densified(value, argument), argument)
    if not isinstance(value, np.ndarray | list | tuple):
        foreign = nw.from_native(value, allow_series=True, pass_through=True)
        if isinstance(foreign, nw.Series):
            column = from_narwhals(foreign).to_frame(foreign.name)
            return Variable(argument, column, named=bool(foreign.name))
        if isinstance(foreign, nw.LazyFrame):
            foreign = foreign.collect()
        if isinstance(foreign, nw.DataFrame):
            columns = {name: from_narwhals(foreign[name]) for name in foreign.columns}
            return Variable(argument, pd.DataFrame(columns), named=True)
        if hasattr(value, "to_pandas") and hasattr(value, "null_count"):  # a plain Arrow array
            return as_variable(pyarrow.chunked_array([value]), argument)
    if isinstance(value, Sequence | Iterator | ValuesView) and not isinstance(value, str | bytes):
        return _from_list(list(value), argument)
    if np.ndim(value) == 0:
        raise TypeError(
            f"`{argument}` must hold a value per row, but it is a single "
            f"{type(value).__name__}. Pass an array, a series, or a column name with `data=`."
        )
    return _from_array(value, argument)


def from_narwhals(series: nw.Series[Any]) -> pd.Series:
    """Convert through numpy, because polars needs pyarrow for a direct conversion."""
    if series.dtype.is_nested():
        return pd.Series(series.to_list())
    if series.dtype not in (nw.Categorical, nw.Enum):
        return pd.Series(series.to_numpy())
    if isinstance(series.dtype, nw.Enum):
        return pd.Series(pd.Categorical(series.to_list(), series.dtype.categories, ordered=True))
    if series.implementation.is_pyarrow() and nw.is_ordered_categorical(series):
        return series.to_native().to_pandas()
    # The order of an unordered dictionary is an accident of which row came first.
    return pd.Series(pd.Categorical(series.to_list()))


def shared_index(variables: Sequence[Variable]) -> pd.Index:
    """The rows' labels, once the variables are known to describe the same rows."""
    first = variables[0]
    for other in variables[1:]:
        if len(other) != len(first):
            advice = "Each needs one row per unit, in the same order."
            if other.frame.shape[1] == len(first):
                advice = "It seems to hold one variable per row: transpose it."
            elif all(isinstance(value, str) for value in other.frame.head(50).to_numpy().flat):
                advice += " If these are column names, pass `data=` too."
            raise ValueError(
                f"Lengths differ: {first.title} has {counted(len(first), 'row')} but "
                f"{other.title} has {len(other):,}. {advice}"
            )
    indexed = [variable for variable in variables if variable.indexed]
    for other in indexed[1:]:
        _check_same_index(indexed[0], other)
    return indexed[0].frame.index if indexed else pd.RangeIndex(len(first))


def _check_same_index(first: Variable, other: Variable) -> None:
    ours, theirs = first.frame.index, other.frame.index
    if ours.equals(theirs):
        return
    # As text, since labels such as pd.NA cannot be compared.
    differing = sum(str(left) != str(right) for left, right in zip(ours, theirs, strict=True))
    if differing:
        raise ValueError(
            f"The pandas indexes of {first.title} and {other.title} differ in "
            f"{counted(differing, 'row')}, so their rows may be different units. Align them with "
            ".loc or .reindex, or pass .to_numpy() if the rows already match by position."
        )


def _densified(matrix: Any, argument: str) -> Any:
    if np.prod(matrix.shape, dtype=float) > MOST_CELLS:
        raise ValueError(
            f"`{argument}` is a sparse matrix of shape {matrix.shape}, beyond the limit of "
            f"{MOST_CELLS:,} cells in dense form. Drop rare columns, or reduce them with "
            "sklearn.decomposition.TruncatedSVD."
        )
    return matrix.toarray()


def _from_mapping(columns: Mapping[Any, Columns], argument: str) -> Variable:
    parts = [as_variable(values, f"{argument}[{name!r}]") for name, values in columns.items()]
    if not parts:
        return Variable(argument, pd.DataFrame())
    index = shared_index(parts)
    frame = pd.concat([part.single().frame.set_axis(index) for part in parts], axis=1)
    indexed = any(part.indexed for part in parts)
    return Variable(argument, frame.set_axis(list(columns), axis=1), named=True, indexed=indexed)


def _from_list(values: list[Any], argument: str) -> Variable:
    if values and isinstance(values[0], Mapping):
        return Variable(argument, pd.DataFrame(values), named=True)
    # As objects, or numpy would turn the numbers in a mixed row into text.
    cells = np.array(values, dtype=object)
    if cells.ndim == 1 and values and pd.api.types.is_list_like(values[0]):
        widths = sorted({np.size(row) for row in values})
        raise ValueError(
            f"The rows of `{argument}` have different lengths ({quoted(widths)}). "
            "Give every row the same columns, with None for a missing value."
        )
    return _from_array(cells, argument)


def _from_array(value: Any, argument: str) -> Variable:
    array = np.asarray(value)
    if array.dtype.names:
        return _from_mapping({name: value[name] for name in array.dtype.names}, argument)
    if array.ndim > 2:
        raise ValueError(
            f"`{argument}` has shape {array.shape}. Reshape it to a row per unit and a column "
            "per variable."
        )
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype.kind in "SUT":
        array = array.astype(object)
    frame = pd.DataFrame(array, copy=False)
    if np.ma.is_masked(value):
        frame = frame.mask(np.ma.getmaskarray(value).reshape(frame.shape))
    return Variable(argument, frame.infer_objects() if array.dtype == object else frame)
