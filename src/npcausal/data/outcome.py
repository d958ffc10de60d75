"""Read the outcome."""

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.containers import Variable
from npcausal.data.messages import counted, quoted
from npcausal.data.text import NO_WORDS, YES_WORDS, clean_number, not_numbers, numbers_or_levels
from npcausal.data.values import Levels, folded, label_of, natural_order, refuse_dates


def read_outcome(y: Variable, notes: list[str]) -> FloatArray:
    """The outcome as numbers, with NaN where it is missing."""
    read = numbers_or_levels(y.column, y.title)
    if isinstance(read, Levels):
        values = _events(read, y, notes)
    else:
        refuse_dates(read, y.title)
        values = read.values + 0.0  # a copy, which the caller cannot change later
        if read.kind == "duration":
            notes.append("The outcome is a duration, measured in days.")
    observed = values[~np.isnan(values)]
    if observed.min() == observed.max():
        raise ValueError(
            f"{y.title} is {label_of(observed[0])} in all {counted(len(observed), 'observed row')}"
            ", so neither an effect nor its uncertainty can be estimated. Check the column."
        )
    return values


def is_binary(outcome: FloatArray) -> bool:
    """Whether every observed value is zero or one."""
    return bool(((outcome == 0) | (outcome == 1) | np.isnan(outcome)).all())


def _events(levels: Levels, y: Variable, notes: list[str]) -> FloatArray:
    words = [folded(label) for label in levels.labels]
    labels = sorted(levels.labels, key=natural_order)
    yes, no = YES_WORDS | {"1"}, NO_WORDS | {"0"}
    if set(words) <= yes | no:
        events = [label for label in labels if folded(label) in yes]
        others = [label for label in labels if folded(label) in no]
        notes.append(f"The outcome is 1 for {quoted(events)} and 0 for {quoted(others)}.")
        return levels.per_row([word in yes for word in words])
    if any(clean_number(label) is not None for label in labels):
        raise not_numbers(levels, y.frame.index, y.title)
    if len(set(words)) == 2:
        raise ValueError(
            f"{y.title} has the labels {quoted(labels)}, and which one is the event is ambiguous. "
            f"Code it as 1 and the other as 0, as with .map({{{labels[0]!r}: 0, "
            f"{labels[-1]!r}: 1}}), which keeps missing values missing."
        )
    raise ValueError(
        f"{y.title} must be numeric or yes/no, but it has {counted(len(labels), 'text label')}: "
        f"{quoted(labels)}. Convert it to numbers, with NaN where it is missing, or analyse one "
        "label at a time as a 0/1 outcome."
    )
