"""Read a treatment or an instrument as arms, and put the reference arm first."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npcausal._typing import IntArray
from npcausal.data.containers import Variable
from npcausal.data.control_words import control_position
from npcausal.data.messages import counted, in_rows, quoted
from npcausal.data.text import MISSING_WORDS, NO_WORDS, YES_WORDS, clean_number, clean_numbers
from npcausal.data.values import (
    Levels,
    folded,
    label_of,
    natural_order,
    read_levels,
    refuse_gaps,
    refuse_infinity,
    refuse_lookalikes,
)

MOST_ARMS = 50
MOST_NUMERIC_ARMS = 20  # more distinct numbers than this are a dose, unless declared categorical


@dataclass(frozen=True, eq=False)
class Arms:
    codes: IntArray  # positions in `labels`
    labels: tuple[str, ...]
    # The order that unlabelled columns would be expected in: a categorical's, or else sorted.
    listed_order: tuple[str, ...]


def arm_key(value: Any) -> Hashable:
    """Equal for every way of writing one arm: 1, 1.0, '1' and True."""
    label = label_of(value)
    number = clean_number(label)
    word = folded(label).rstrip(".")
    return {"false": 0.0, "true": 1.0}.get(word, word) if number is None else number


def find_arm(label: Any, arms: Sequence[str]) -> int | None:
    """The position of the arm that `label` names, however it is written."""
    if label_of(label) in arms:
        return arms.index(label_of(label))
    keys = list(map(arm_key, arms))
    return keys.index(arm_key(label)) if arm_key(label) in keys else None


def read_treatment(
    a: Variable, notes: list[str], *, reference: Any, treated: Any, two_arms: str | None
) -> Arms:
    levels = _checked_levels(a)
    _refuse_dose(levels, a)
    _refuse_misspellings(levels, a)
    if two_arms and len(levels.labels) > 2:
        raise ValueError(
            f"`{two_arms}` needs exactly two arms, but {a.title} has {len(levels.labels)}: "
            f"{quoted(sorted(levels.labels, key=natural_order))}. Keep the rows of two arms, "
            "merge arms, or use `ate`."
        )
    labels, listed, order = _orders(levels)
    first = _position(reference, "reference", labels, a)
    last = _position(treated, "treated", labels, a)
    if first is not None and first == last:
        raise ValueError(
            f"`reference` and `treated` both name the arm '{labels[first]}'. Name different arms."
        )
    order.sort(key=lambda position: (position != first, position == last))
    arms = _arms(levels, labels, listed, order)
    named = first is not None or (last is not None and len(labels) == 2)
    if not named and _is_guess(levels, arms.labels):
        notes.append(
            f"'{arms.labels[1]}' is taken as treated and '{arms.labels[0]}' as the reference; "
            "pass treated= to change that."
            if len(labels) == 2
            else f"'{arms.labels[0]}' is taken as the reference; pass reference= to change that."
        )
    return arms


def read_instrument(z: Variable, notes: list[str]) -> Arms:
    levels = _checked_levels(z)
    if len(levels.values) <= MOST_ARMS:
        _refuse_misspellings(levels, z)
    if len(levels.values) > 2:
        raise ValueError(
            f"{z.title} has {len(levels.values):,} distinct values, but an instrument must be "
            "binary. Split it at a threshold chosen in advance, or keep the rows of two values."
        )
    arms = _arms(levels, *_orders(levels))
    if _is_guess(levels, arms.labels):
        notes.append(
            f"The instrument is taken to encourage treatment at '{arms.labels[1]}', not at "
            f"'{arms.labels[0]}'; code it as 0/1 to change that."
        )
    return arms


def _checked_levels(variable: Variable) -> Levels:
    title, index = variable.title, variable.frame.index
    levels = read_levels(variable.column, title)
    has_text = any(isinstance(value, str) for value in levels.values[:MOST_ARMS])
    hint = " Note that pandas.read_csv reads the label 'None' as missing." if has_text else ""
    refuse_gaps(levels.codes < 0, index, title, hint)
    if isinstance(levels.values, np.ndarray):
        refuse_infinity(levels.values[levels.codes], index, title)
    elif len(levels.values) <= MOST_ARMS:
        numbers = [clean_number(label) or 0.0 for label in levels.labels]
        refuse_infinity(levels.per_row(numbers), index, title)
    if len(levels.values) == 1:
        raise ValueError(
            f"{title} is '{levels.labels[0]}' in all {counted(len(index), 'row')}, so there is "
            "nothing to compare. It needs at least two arms: check the column and any filter."
        )
    return levels


def _refuse_dose(levels: Levels, a: Variable) -> None:
    count = len(levels.values)
    mostly_distinct = count > max(5, len(a) / 2)
    if count <= (MOST_ARMS if levels.declared else MOST_NUMERIC_ARMS) and not mostly_distinct:
        return
    if clean_numbers([label_of(value) for value in levels.values[:1000]]) is not None:
        raise ValueError(
            f"{a.title} has {count:,} distinct values in {counted(len(a), 'row')}, so it looks "
            "continuous. Use `ctseff` for its dose-response curve, or group it into arms, as "
            f"with pandas.cut; a categorical may have up to {MOST_ARMS}."
        )
    if count > MOST_ARMS or mostly_distinct:
        raise ValueError(
            f"{a.title} has {count:,} distinct labels in {counted(len(a), 'row')}, such as "
            f"{quoted(levels.labels[:3])}. Group them into at most {MOST_ARMS} arms of several "
            "rows each. For a continuous dose, convert it to numbers and use `ctseff`."
        )


def _refuse_misspellings(levels: Levels, variable: Variable) -> None:
    title, index = variable.title, variable.frame.index
    refuse_lookalikes(levels, index, title, arm_key)
    words = [folded(label) for label in levels.labels]
    unknown = [word in MISSING_WORDS for word in words]
    if any(unknown):
        raise ValueError(
            f"{title} is '{levels.labels[unknown.index(True)]}' "
            f"{in_rows(levels.rows_with(unknown), index)}, which reads as a missing value. "
            "Drop those rows, or rename the label if it is a real arm."
        )
    if len(words) > 2 and set(words) <= YES_WORDS | NO_WORDS | {"0", "1"}:
        raise ValueError(
            f"{title} spells yes and no in {len(words)} ways: {quoted(levels.labels, limit=8)}. "
            "Use one spelling for each arm."
        )


def _orders(levels: Levels) -> tuple[list[str], list[int], list[int]]:
    """The labels, their positions as listed, and their positions with the control first."""
    numbers = clean_numbers(levels.labels)
    labels = [label.strip() for label in levels.labels]
    positions = list(range(len(labels)))
    if numbers is not None:
        labels = [
            label_of(number) if "." in label else label
            for label, number in zip(labels, numbers, strict=True)
        ]
    # .astype("category") sorts the labels, so a sorted order shows no intent.
    if levels.ordered or (levels.declared and not _is_sorted(levels.values)):
        return labels, positions, list(positions)
    if numbers is not None:
        ascending = np.argsort(numbers).tolist()
        return labels, ascending, list(ascending)
    listed = sorted(positions, key=lambda position: levels.labels[position])
    control = control_position(labels)
    order = sorted(positions, key=lambda at: (at != control, natural_order(labels[at])))
    return labels, positions if levels.declared else listed, order


def _is_sorted(values: Sequence[Any]) -> bool:
    return all(isinstance(value, str) for value in values) and list(values) == sorted(values)


def _arms(levels: Levels, labels: list[str], listed: list[int], order: list[int]) -> Arms:
    return Arms(
        codes=np.argsort(order)[levels.codes],
        labels=tuple(labels[position] for position in order),
        listed_order=tuple(labels[position] for position in listed),
    )


def _is_guess(levels: Levels, arms: Sequence[str]) -> bool:
    """Whether the direction could surprise: it rests on words, or it runs against them."""
    keys = [key for key in map(arm_key, arms) if isinstance(key, float)]
    if len(keys) == len(arms):
        return keys != sorted(keys)
    return not levels.ordered or control_position(arms) not in (0, None)


def _position(wanted: Any, keyword: str, labels: list[str], a: Variable) -> int | None:
    if wanted is None:
        return None
    if (position := find_arm(wanted, labels)) is None:
        raise ValueError(
            f"{keyword}={wanted!r} is not an arm of {a.title}. "
            f"Name one of {quoted(sorted(labels, key=natural_order), limit=MOST_ARMS)}."
        )
    return position
