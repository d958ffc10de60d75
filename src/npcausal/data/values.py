"""Read a column as numbers or as labelled levels, whatever its dtype."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.data.containers import from_narwhals
from npcausal.data.messages import in_rows, quoted

_NUMERIC_OBJECTS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
_INVISIBLE = re.compile(r"[\s\u200b\ufeff]")
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True, eq=False)
class Numbers:
    values: FloatArray  # NaN in gaps
    kind: Literal["number", "date", "duration"] = "number"  # dates and durations are in days


@dataclass(frozen=True, eq=False)
class Levels:
    """The distinct values that a column really takes."""

    codes: IntArray  # positions in `values`; -1 in gaps, which include blank text
    values: Sequence[Any]
    declared: bool = False  # a categorical, so `values` are in its order
    ordered: bool = False

    @cached_property
    def labels(self) -> list[str]:
        return [label_of(value) for value in self.values]

    def per_row(self, per_level: Any, gap: float = np.nan) -> Any:
        return np.append(per_level, gap)[self.codes]

    def rows_with(self, marked_levels: Sequence[bool]) -> BoolArray:
        return self.per_row(np.array(marked_levels, dtype=bool), gap=False)


def label_of(value: Any) -> str:
    """A value as its owner would write it: 1.0 is 1."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    is_real = isinstance(value, float | np.floating | Decimal)
    if is_real and abs(float(value)) < 1e16 and value == int(value):
        return str(int(value))
    return str(value)


def folded(label: str) -> str:
    """A label without its case, its spaces and the many encodings of one letter."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", label)).casefold()


def natural_order(label: str) -> tuple[list[Any], str]:
    """A sort key that ignores case and puts '5 mg' before '10 mg'."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", label.strip().casefold())
    return [float(part) if place % 2 else part for place, part in enumerate(parts)], label


def lookalikes(labels: Sequence[str], key: Callable[[str], Hashable] = folded) -> list[list[str]]:
    """Groups of labels that differ only in what `key` ignores."""
    groups = defaultdict(list)
    for label in labels:
        groups[key(label)].append(label)
    return [group for group in groups.values() if len(group) > 1]


def days_since_1970(dates: Any) -> FloatArray:
    moments = pd.DatetimeIndex(dates)
    naive = moments if moments.tz is None else moments.tz_convert(None)
    return (naive.to_numpy() - np.datetime64("1970-01-01")) / _DAY


def typed_numbers(column: pd.Series) -> Numbers | None:
    """The column as numbers if its type says that it is; None for text and categories."""
    column = _without_extensions(column)
    kind = column.dtype.kind
    if kind == "M":
        return Numbers(days_since_1970(column), "date")
    held = pd.api.types.infer_dtype(column, skipna=True) if column.dtype == object else ""
    if kind == "m" or held == "timedelta":
        return Numbers(pd.to_timedelta(column).to_numpy() / _DAY, "duration")
    if kind in "biuf" or held in _NUMERIC_OBJECTS:
        return Numbers(column.to_numpy(dtype=float, na_value=np.nan))
    return None


def read_levels(column: pd.Series, title: str) -> Levels:
    column = _without_extensions(column)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if column.dtype.kind == "c":
        raise TypeError(f"{title} holds complex numbers. Pass their real part or their modulus.")
    try:
        codes, distinct = pd.factorize(column, sort=declared)
    except TypeError:
        raise TypeError(
            f"{title} holds lists or other containers. Give each part a column of its own."
        ) from None
    if column.dtype.kind in "biuf":
        return Levels(codes, distinct.to_numpy(dtype=getattr(column.dtype, "type", None)))
    values = list(distinct)
    filled = np.array([label_of(value).strip() != "" for value in values], dtype=bool)
    if not filled.all():
        codes = np.append(np.where(filled, np.cumsum(filled) - 1, -1), -1)[codes]
        values = [value for value, keep in zip(values, filled, strict=True) if keep]
    return Levels(codes, values, declared, declared and bool(column.dtype.ordered))


def gaps_in(column: pd.Series, title: str) -> BoolArray:
    numbers = typed_numbers(column)
    return read_levels(column, title).codes < 0 if numbers is None else np.isnan(numbers.values)


def refuse_infinity(values: FloatArray, index: pd.Index, title: str) -> None:
    infinite = np.isinf(values)
    if infinite.any():
        raise ValueError(
            f"{title} is infinite {in_rows(infinite, index)}, as after a log of zero or a "
            "division by zero. Correct those values or drop those rows."
        )


def refuse_gaps(gaps: BoolArray, index: pd.Index, title: str, hint: str = "") -> None:
    if gaps.any():
        raise ValueError(
            f"{title} is missing (NaN or blank) {in_rows(gaps, index)}. "
            f"Fill in those values or drop those rows.{hint}"
        )


def refuse_lookalikes(
    levels: Levels, index: pd.Index, title: str, key: Callable[[str], Hashable] = folded
) -> None:
    if groups := lookalikes(levels.labels, key):
        rows = levels.rows_with([label in groups[0] for label in levels.labels])
        raise ValueError(
            f"{title} has labels that differ only in case, spaces or form: {quoted(groups[0])}, "
            f"{in_rows(rows, index)}. Spell them alike, as with "
            ".astype(str).str.strip().str.lower(), or rename them if they really differ."
        )


def _without_extensions(column: pd.Series) -> pd.Series:
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return from_narwhals(nw.from_native(column.array.__arrow_array__(), series_only=True))
    if isinstance(dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    return column.astype(np.float32) if dtype == np.float16 else column


def refuse_dates(read: Numbers, title: str) -> None:
    if read.kind == "date":
        raise TypeError(f"{title} holds dates. Subtract a start date to get a duration.")
