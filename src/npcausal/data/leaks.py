"""Refuse covariates that hold the outcome, the treatment or the instrument."""

from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.data.containers import Variable
from npcausal.data.covariates import Encoded
from npcausal.data.messages import counted, quoted
from npcausal.data.recodings import (
    beyond_chance,
    fits_anything,
    follows,
    is_function,
    is_recoded_outcome,
    linear_terms,
)
from npcausal.data.sample import Covariates
from npcausal.data.screening import SCREEN_ROWS, screen_rows

_MOST_COLUMNS_COMBINED = 300  # the search for a linear relation costs their square
_SPARE_ROWS = 10  # beyond one per column, so that an exact fit means something


@dataclass(frozen=True, eq=False)
class Target:
    """A variable that must not be among the covariates."""

    role: str
    variable: Variable
    values: FloatArray  # the outcome or the dose, or codes of arms

    @property
    def is_measured(self) -> bool:
        """Whether the values are measurements and not codes."""
        return self.role in ("outcome", "dose")


def refuse_leak(target: Target, encoded: Encoded, x: Covariates, arms: IntArray) -> None:
    if not len(x.informative):
        return
    observed = np.flatnonzero(~np.isnan(target.values))
    enough = max(SCREEN_ROWS, 3 * min(len(x.informative), _MOST_COLUMNS_COMBINED))
    screen = _screen(target, observed, enough)
    _refuse_single_column(target, encoded, x, arms, observed, screen)
    _refuse_combination(target, encoded, x, observed, screen)


def refuse_same_column(y: Variable, a: Variable) -> None:
    if _shares_name(y, a, 0) and y.column.equals(a.column):
        raise ValueError(f"`y` and `a` are both the column '{y.name_of(0)}'. Name two columns.")


def _screen(target: Target, observed: IntArray, count: int) -> IntArray:
    """Scattered rows, with some from each arm or each extreme of the outcome, however rare."""
    if len(observed) <= count:
        return observed
    values = target.values[observed]
    lowest, highest = values.min(), values.max()
    anchors = (lowest, highest) if target.is_measured else range(int(highest) + 1)
    chosen = [np.flatnonzero(values == anchor)[:32] for anchor in anchors]
    return observed[np.unique(np.concatenate([screen_rows(len(values), count), *chosen]))]


def _refuse_single_column(
    target: Target,
    encoded: Encoded,
    x: Covariates,
    arms: IntArray,
    observed: IntArray,
    screen: IntArray,
) -> None:
    is_outcome, width = target.is_measured, len(encoded.names)
    block = np.hstack([encoded.matrix[screen], x.matrix[screen, width:]])
    determined, monotone = follows(block, target.values[screen])
    for column in np.flatnonzero(determined | (monotone & is_outcome)).tolist():
        values = (encoded.matrix if column < width else x.matrix)[:, column]
        rows = observed[~np.isnan(values[observed])]
        values, goal = values[rows], target.values[rows]
        source = _source(column, encoded, x)
        # A match under the same name is no coincidence, however few the rows.
        same_name = _shares_name(target.variable, encoded.x, source)
        if is_outcome:
            leaks = same_name and np.array_equal(values, goal)
            leaks = leaks or is_recoded_outcome(values, goal, arms[rows], len(x.informative))
        else:
            leaks = is_function(values, of=goal)
            leaks = leaks and (same_name or beyond_chance(values, len(x.informative)))
        if leaks:
            relation = "is a copy or recoding of" if column < width else "has gaps that reveal"
            raise ValueError(
                f"{encoded.x.title_of(source)} {relation} the {target.role} "
                f"{target.variable.title}, in all {counted(len(rows), 'row')} compared. "
                f"Remove it from `{encoded.x.argument}`: covariates must be measured before "
                "treatment."
            )


def _refuse_combination(
    target: Target, encoded: Encoded, x: Covariates, observed: IntArray, screen: IntArray
) -> None:
    """A change score beside both its measurements, or an arm split over several indicators."""
    columns = x.informative
    if len(columns) > min(_MOST_COLUMNS_COMBINED, len(screen) - _SPARE_ROWS):
        return
    terms = linear_terms(x.matrix[np.ix_(screen, columns)], target.values[screen])
    if terms is None and x.gap_flags:  # a filled gap would hide the relation
        terms, observed = _terms_in_complete_rows(target, x, observed, screen)
    if terms is None or not len(terms):
        return
    columns, goal = columns[terms], target.values[observed]
    sources = sorted({_source(column, encoded, x) for column in columns})
    # A category whose levels decide the arm is a lack of overlap, which is judged later.
    if target.role != "outcome" and np.bincount(encoded.sources)[sources].max() > 1:
        return
    if not beyond_chance(goal, len(x.informative) ** len(columns)):
        return
    block = x.matrix[np.ix_(observed, columns)]
    if not fits_anything(block) and linear_terms(block, goal) is not None:
        names = [encoded.x.name_of(source) for source in sources]
        raise ValueError(
            f"The {target.role} {target.variable.title} can be computed exactly from "
            f"{counted(len(names), 'column')} of `{encoded.x.argument}`, {quoted(names)}, in all "
            f"{counted(len(observed), 'row')} compared. Remove those that record the "
            f"{target.role}: covariates must be measured before treatment."
        )


def _terms_in_complete_rows(
    target: Target, x: Covariates, observed: IntArray, screen: IntArray
) -> tuple[IntArray | None, IntArray]:
    flags = np.unique(list(x.gap_flags.values()))
    screen = screen[~x.matrix[np.ix_(screen, flags)].any(axis=1)]
    if len(screen) < len(x.informative) + _SPARE_ROWS:
        return None, observed
    terms = linear_terms(x.matrix[np.ix_(screen, x.informative)], target.values[screen])
    if terms is None:
        return None, observed
    flags = np.array([x.gap_flags[at] for at in x.informative[terms] if at in x.gap_flags], int)
    return terms, observed[~x.matrix[np.ix_(observed, flags)].any(axis=1)]


def _source(column: int, encoded: Encoded, x: Covariates) -> int:
    """The position in the caller's `x` of an encoded column or of a flag."""
    flagged = {flag: filled for filled, flag in x.gap_flags.items()}
    return int(encoded.sources[flagged.get(column, column)])


def _shares_name(variable: Variable, other: Variable, position: int) -> bool:
    return variable.named and other.named and variable.name_of(0) == other.name_of(position)
