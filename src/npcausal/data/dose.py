"""Read a continuous treatment."""

from typing import Any

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.arms import read_treatment
from npcausal.data.containers import Variable
from npcausal.data.messages import counted, quoted
from npcausal.data.text import not_numbers, numbers_or_levels
from npcausal.data.values import Levels, label_of, refuse_dates, refuse_gaps

LEAST_DOSES = 10
# Shares of the rows at one value. The lower one counts only if it dwarfs the next value's.
_LARGEST_MASS, _NOTED_MASS, _DWARFS = 0.25, 0.05, 3


def read_dose(a: Variable, notes: list[str]) -> FloatArray:
    """The dose as numbers, if it varies finely enough to carry a curve."""
    read = numbers_or_levels(a.column, a.title)
    if isinstance(read, Levels):
        _refuse_few_values(len(read.labels), a)
        raise not_numbers(read, a.frame.index, a.title)
    refuse_dates(read, a.title)
    if read.kind == "duration":
        notes.append("The dose is a duration, measured in days.")
    refuse_gaps(np.isnan(read.values), a.frame.index, a.title)
    values, counts = np.unique_counts(read.values)
    _refuse_few_values(len(values), a)

    runner_up, most = np.sort(counts)[-2:].tolist()
    mass = (
        f"is exactly {label_of(values[counts.argmax()])} in {most:,} of "
        f"{counted(len(a), 'row')} ({most / len(a):.0%})"
    )
    if most > _LARGEST_MASS * len(a):
        raise ValueError(
            f"{a.title} {mass}, and a smooth curve cannot describe such a point mass. Use `ate` "
            "to compare that value with the rest, and `ctseff` on the other rows for their curve."
        )
    if most > max(_NOTED_MASS * len(a), _DWARFS * runner_up):
        notes.append(f"The dose {mass}. The curve is assumed to have no jump there.")
    return read.values + 0.0  # a copy, which the caller cannot change later


def read_amount(a: Variable, notes: list[str], *, reference: Any, treated: Any) -> FloatArray:
    """Any numbers as they are, or two labels as zero and one."""
    read = numbers_or_levels(a.column, a.title)
    if isinstance(read, Levels) or reference is not None or treated is not None:
        arms = read_treatment(a, notes, reference=reference, treated=treated, two_arms=None)
        if len(arms.labels) > 2:
            raise ValueError(
                f"{a.title} must be numbers or two labels, but it has {len(arms.labels)} labels: "
                f"{quoted(arms.labels)}. Convert them to numbers, or keep the rows of two."
            )
        notes.append(f"a is 1 for {arms.labels[1]!r} and 0 for {arms.labels[0]!r}.")
        return arms.codes.astype(float)
    if read.kind != "number":
        notes.append(f"a is a {read.kind}, measured in days.")
    refuse_gaps(np.isnan(read.values), a.frame.index, a.title)
    if np.ptp(read.values) == 0:
        raise ValueError(
            f"{a.title} is {label_of(read.values[0])} in all {counted(len(a), 'row')}, so it "
            "cannot vary with anything. Check the column."
        )
    return read.values + 0.0


def _refuse_few_values(count: int, a: Variable) -> None:
    if count < LEAST_DOSES:
        raise ValueError(
            f"{a.title} has only {counted(count, 'distinct value')}, but a dose-response curve "
            f"needs at least {LEAST_DOSES}. Use `ate`, which estimates the mean outcome at each."
        )
