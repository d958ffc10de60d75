"""Numbers and dates stored as text: read what is unambiguous and refuse the rest."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray
from npcausal.data.messages import in_rows, quoted
from npcausal.data.values import (
    Levels,
    Numbers,
    days_since_1970,
    folded,
    read_levels,
    refuse_infinity,
    typed_numbers,
)

YES_WORDS = frozenset({"yes", "y", "true", "t", "ja", "oui", "si", "sí", "wahr", "vrai"})
NO_WORDS = frozenset({"no", "n", "false", "f", "nein", "non", "falsch", "faux"})
MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "missing", ".", "..", "?", "\\n"}
)
# Beside numbers these mean a gap too, but among words they can be real levels.
_PLACEHOLDERS = MISSING_WORDS | {"none", "unknown", "-", "--", "–", "—", "#div/0!", "#value!"}
# With this few levels, indicators lose nothing: '1', '2', '3+' are categories.
_FEW_LEVELS = 20

_CLEAN_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?)", re.I)
_SEPARATED_DIGITS = re.compile(r"[+-]?\d+([,.'’\s]\d+)+(e[+-]?\d+)?", re.I)
_DRESSED_NUMBER = re.compile(
    r"[-+<>≤≥=~($€£¥'\s]*\d[\d,.:'’\s]*(e[+-]?\d+)?\s*[^\d\s]{0,6}", re.IGNORECASE
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"([T\s,]+\d{1,2}:\d{2}.*)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}(-\d\d|([-/.])\d\d?\2\d\d?{_CLOCK})")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_CLOCK}")
_MONTH_NAMED = re.compile(
    rf"([a-z]+,\s)?(\d\d?\.?[-\s]?{_MONTH}|{_MONTH}(\s\d\d?(st|nd|rd|th)?)?),?[-\s]?"
    rf"(?P<year>\d{{4}}|\d\d){_CLOCK}",
    re.IGNORECASE,
)


def clean_number(label: str) -> float | None:
    text = label.strip().replace("−", "-")
    return float(text) if _CLEAN_NUMBER.fullmatch(text) else None


def clean_numbers(labels: Sequence[str]) -> FloatArray | None:
    """The labels as numbers, if every one is plainly a number."""
    numbers = []
    for label in labels:
        if (number := clean_number(label)) is None:
            return None
        numbers.append(number)
    return np.array(numbers, dtype=float)


def numbers_or_levels(column: pd.Series, title: str, *, codes: bool = False) -> Numbers | Levels:
    """Read a column. With `codes`, whole numbers that are meant as labels stay levels."""
    read = typed_numbers(column) or _interpret(read_levels(column, title), column, title, codes)
    if isinstance(read, Numbers):
        refuse_infinity(read.values, column.index, title)
    return read


def read_numbers(column: pd.Series, title: str) -> FloatArray:
    """Read a column that has to be numeric. Gaps are NaN."""
    read = numbers_or_levels(column, title)
    if isinstance(read, Levels):
        raise not_numbers(read, column.index, title)
    return read.values


def not_numbers(levels: Levels, index: pd.Index, title: str) -> ValueError:
    unread = [clean_number(label) is None for label in levels.labels]
    examples = [label for label, is_unread in zip(levels.labels, unread, strict=True) if is_unread]
    return ValueError(
        f"{title} has text that is not a plain number {in_rows(levels.rows_with(unread), index)}: "
        f"{quoted(examples, limit=3)}. Convert it to numbers, as with the decimal=, thousands= "
        "and na_values= options of pandas.read_csv, or with pandas.to_numeric."
    )


def _interpret(levels: Levels, column: pd.Series, title: str, codes: bool) -> Numbers | Levels:
    labels = [label.strip() for label in levels.labels]
    numbers = clean_numbers(labels)
    if numbers is not None:
        padded = any(re.fullmatch(r"0\d+", label) for label in labels)  # postcodes, '007'
        whole = bool(np.all(np.isfinite(numbers) & (numbers == np.round(numbers))))
        are_codes = codes and whole and (levels.declared or padded)
        return levels if are_codes and labels else Numbers(levels.per_row(numbers))
    days = _dates(labels)
    if days is not None:
        return Numbers(levels.per_row(days), "date")
    few = len(labels) <= _FEW_LEVELS
    if few and levels.declared:
        return levels
    stated = [label for label in labels if folded(label) not in _PLACEHOLDERS]
    if _mostly([_is_full_date(label) for label in stated], few):
        raise _not_dates(levels, column.index, title)
    spellings = (_CLEAN_NUMBER, _SEPARATED_DIGITS, *(() if few else (_DRESSED_NUMBER,)))
    numeric = [any(s.fullmatch(label.replace("−", "-")) for s in spellings) for label in stated]
    if _mostly(numeric, few):
        error = not_numbers(levels, column.index, title)
        if few and codes:
            error = ValueError(f"{error} If these are categories, use .astype('category').")
        raise error
    return levels


def _mostly(matches: Sequence[bool], few: bool) -> bool:
    return any(matches) and (all(matches) if few else sum(matches) > len(matches) / 2)


def _is_full_date(label: str) -> bool:
    # '2019-20' is a season, unless all its neighbours are valid months.
    if _YEAR_FIRST.fullmatch(label):
        return len(label) > len("2019-20")
    return bool(_YEAR_LAST.fullmatch(label) or _MONTH_NAMED.fullmatch(label))


def _dates(labels: Sequence[str]) -> FloatArray | None:
    """Days since 1970, if every label is a date that can be read in one way only."""
    if all(_YEAR_FIRST.fullmatch(label) for label in labels):
        parsed = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
        if not parsed.hasnans:
            return days_since_1970(parsed)
    day_first = _day_comes_first(labels)
    if day_first is None:
        return None
    parsed = pd.to_datetime(labels, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
    return None if parsed.hasnans else days_since_1970(parsed)


def _day_comes_first(labels: Sequence[str]) -> bool | None:
    """None unless the labels are dates whose century and order of day and month are certain."""
    pairs = []
    for label in labels:
        if numeric := _YEAR_LAST.fullmatch(label):
            pairs.append((int(numeric[1]), int(numeric[3])))
            year = numeric[4]
        elif named := _MONTH_NAMED.fullmatch(label):
            year = named["year"]
        elif _is_full_date(label):
            year = label[:4]
        else:
            return None
        if len(year) < 4:
            return None
    if all(first == second for first, second in pairs):
        return False
    day_first, day_second = (max(numbers) > 12 for numbers in zip(*pairs, strict=True))
    # pandas would apply dayfirst to year-first labels too.
    if day_first == day_second or (day_first and len(pairs) < len(labels)):
        return None
    return day_first


def _not_dates(levels: Levels, index: pd.Index, title: str) -> ValueError:
    unread = [not _is_full_date(label.strip()) for label in levels.labels]
    if any(unread):
        fault = "mixes dates with other text"
    else:
        unread = [True] * len(unread)
        fault = "has dates as text that are invalid, or whose day, month or century is ambiguous,"
    examples = [label for label, is_unread in zip(levels.labels, unread, strict=True) if is_unread]
    return ValueError(
        f"{title} {fault} {in_rows(levels.rows_with(unread), index)}: {quoted(examples, limit=3)}. "
        "Convert it with pandas.to_datetime(..., format=...), or use .astype('category') for a "
        "few labels."
    )
