"""Refuse covariates that only say which row is which."""

import re

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.messages import counted
from npcausal.data.screening import screen_rows

_UNIT = (
    "patient|pat|pt|subject|subj|person|participant|respondent|record|case|user|customer|"
    "household|hh|student|row|obs|unit|sample|study|serial|seq"
)
_IDENTIFIER_NAME = re.compile(
    rf"(.* )?(id|identifier|uid|uuid|key)( \d+)?|id .*|({_UNIT}|p|h)id|idnum|"
    rf"({_UNIT})( ?(no|nr|num|number|code))?|seqn|mrn|ssn|index|idx|rownames|unnamed 0|level 0"
)
_MEASUREMENT_NAME = re.compile(
    r"\b(year|month|week|day|hour|time|date|period|trend|rank|age|income|wage|salary|earning|"
    r"price|cost|amount|score|dose|distance|size|population)s?\b|^t$"
)
_FEWEST_VALUES = 20  # fewer distinct values than this can happen to anything
_REMEDY = (
    "It says nothing about confounding and lets learners memorise rows. Remove it from `x`; "
    "if rows share a unit, pass it as `clusters`."
)


def whole_number_columns(matrix: FloatArray) -> list[int]:
    """The columns that might be identifiers, judged on a few rows."""
    screen = np.sort(matrix[screen_rows(len(matrix))], axis=0)
    whole = ~(np.abs(screen - np.round(screen)) > 0).any(axis=0)
    distinct = 1 + (np.diff(screen, axis=0) > 0).sum(axis=0)
    many = distinct >= np.maximum(_FEWEST_VALUES, (~np.isnan(screen)).sum(axis=0) / 2)
    return np.flatnonzero(whole & many).tolist()


def refuse_numeric_identifier(values: FloatArray, name: str, title: str) -> None:
    words = " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    named_as_one = _IDENTIFIER_NAME.fullmatch(words)
    if not named_as_one and _MEASUREMENT_NAME.search(words):
        return
    ascending = np.sort(values[~np.isnan(values)])
    if (ascending != np.round(ascending)).any():
        return
    steps = np.diff(ascending)
    distinct = 1 + np.count_nonzero(steps)
    if named_as_one:
        is_identifier = distinct >= len(ascending) / 2
    else:
        # A measurement whose values are often adjacent integers has about half as many ties.
        # Serial numbers have none.
        adjacent = np.count_nonzero(steps == 1)
        is_identifier = distinct == len(ascending) and adjacent >= max(29, len(steps) / 5)
    if is_identifier:
        raise ValueError(
            f"{title} looks like an identifier: it has {distinct:,} distinct whole numbers in "
            f"{counted(len(ascending), 'row')}. {_REMEDY} If it is a real measurement, such as "
            "the order of enrolment, divide it by its maximum."
        )


def refuse_text_identifier(levels: int, rows: int, example: str, title: str) -> None:
    nearly_unique = levels >= max(_FEWEST_VALUES, 0.9 * rows)
    if nearly_unique or levels >= max(100, rows / 2):
        raise ValueError(
            f"{title} looks like an identifier or free text: it has {levels:,} distinct labels "
            f"in {counted(rows, 'row')}, such as '{example[:60]}'. {_REMEDY}"
        )
