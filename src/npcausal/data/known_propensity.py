"""Read known propensities as a column per arm."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from npcausal._typing import Columns, FloatArray, IntArray
from npcausal.data.arms import Arms, arm_key
from npcausal.data.containers import Variable, as_variable
from npcausal.data.lookup import Source
from npcausal.data.messages import counted, in_rows, quoted
from npcausal.data.text import read_numbers
from npcausal.data.values import label_of, refuse_gaps

SUM_TOLERANCE = 0.002  # thirds written as 0.333 pass
_DECISIVE_LOG_RATIO = 10.0  # a right `ps` loses by this much with probability below exp(-10)


def propensity_variable(ps: Columns, source: Source, rows: int) -> Variable:
    """`ps` with a row per unit: the constants of a randomised trial are repeated."""
    if isinstance(ps, Real) or (isinstance(ps, np.ndarray) and ps.ndim == 0):
        return as_variable(np.full(rows, float(ps)), "ps")
    if isinstance(ps, Mapping):
        if len(ps) < 2:
            raise ValueError(f"`ps` as a dict has {counted(len(ps), 'arm')}. Give every arm's.")
        columns = {arm: np.full(rows, p) if np.ndim(p) == 0 else p for arm, p in ps.items()}
        return as_variable(columns, "ps")
    if isinstance(ps, list | tuple | np.ndarray) and len(ps) != rows:
        constants = all(isinstance(share, Real) for share in ps)
        if constants and abs(sum(ps) - 1) <= SUM_TOLERANCE:
            return as_variable(np.tile(np.asarray(ps, dtype=float), (rows, 1)), "ps")
    return source.read(ps, "ps")


def read_known_propensity(
    ps: Variable, arms: Arms, clusters: IntArray | None, notes: list[str]
) -> FloatArray:
    index = ps.frame.index
    given = [_probabilities(ps, position) for position in range(ps.frame.shape[1])]
    if len(given) == 1 and len(arms.labels) == 2:
        matrix = np.column_stack([1 - given[0], given[0]])
        _check_direction(matrix, ps, arms, clusters, notes)
    elif len(given) == len(arms.labels):
        matrix = _in_order_of_arms(np.column_stack(given), ps, arms)
    else:
        raise ValueError(
            f"{ps.title} has {counted(len(given), 'column')} for the {len(arms.labels)} arms "
            f"{quoted(arms.labels)}. Give a column per arm."
        )
    unbalanced = np.abs(matrix.sum(axis=1) - 1) > SUM_TOLERANCE
    if unbalanced.any():
        raise ValueError(
            f"The columns of `ps` do not sum to one {in_rows(unbalanced, index)}. "
            "Give each row's probabilities of all the arms."
        )
    impossible = _of_own_arm(matrix, arms) == 0
    if impossible.any():
        raise ValueError(
            f"{ps.title} gives probability zero to the arm that was observed "
            f"{in_rows(impossible, index)}. Check that it is in the order {quoted(arms.labels)}, "
            "or, as one column, the probability of the last of these."
        )
    return matrix


def _probabilities(ps: Variable, position: int) -> FloatArray:
    title, index = ps.title_of(position), ps.frame.index
    values = read_numbers(ps.frame.iloc[:, position], title)
    refuse_gaps(np.isnan(values), index, title)
    outside = (values < 0) | (values > 1)
    if outside.any():
        raise ValueError(
            f"{title} is outside [0, 1] {in_rows(outside, index)}, such as "
            f"{values[outside][0]:g}. Give probabilities, not percentages, odds or weights."
        )
    return values


def _of_own_arm(matrix: FloatArray, arms: Arms) -> FloatArray:
    return matrix[np.arange(len(matrix)), arms.codes]


def _check_direction(
    matrix: FloatArray, ps: Variable, arms: Arms, clusters: IntArray | None, notes: list[str]
) -> None:
    """One column is the treated arm's probability, but it is easy to give the other's."""
    reference, treated = arms.labels
    own = np.clip(_of_own_arm(matrix, arms), 1e-6, 1 - 1e-6)
    evidence = np.log((1 - own) / own).sum()
    if clusters is not None:  # whole clusters may have been assigned together
        evidence /= np.bincount(clusters).max()
    reordered = arms.labels != arms.listed_order
    if evidence > _DECISIVE_LOG_RATIO:
        doubt = (
            f"{ps.title} is read as the probability of '{treated}', but it fits the observed "
            f"arms far better as the probability of '{reference}'."
        )
        if reordered:
            raise ValueError(f"{doubt} Pass 1 - ps, or a frame with a column named for each arm.")
        notes.append(doubt)
    elif reordered and (matrix != 0.5).any():
        notes.append(f"`ps` is read as the probability of '{treated}'.")


def _in_order_of_arms(matrix: FloatArray, ps: Variable, arms: Arms) -> FloatArray:
    positions = _columns_by_label(ps.frame.columns, arms.labels) if ps.named else None
    if positions is not None:
        return matrix[:, positions]
    keys = set(map(arm_key, arms.labels))
    if any(isinstance(name, str) and arm_key(name) in keys for name in ps.frame.columns):
        raise ValueError(
            f"The columns of `ps`, {quoted(list(ps.frame.columns))}, name only some of the arms "
            f"{quoted(arms.labels)}. Name one column for each."
        )
    as_listed = matrix[:, [arms.listed_order.index(label) for label in arms.labels]]
    if not np.array_equal(as_listed, matrix):
        raise ValueError(
            f"The {matrix.shape[1]} columns of `ps` could be in the order "
            f"{quoted(arms.listed_order)} or {quoted(arms.labels)}. Pass a frame or a dict whose "
            "columns are named for the arms."
        )
    return matrix


def _columns_by_label(names: pd.Index, labels: Sequence[str]) -> list[int] | None:
    """Each arm's column, if the names are the labels or end in them, as 'p_drug' and 'p1' do."""

    def is_label(name: Any, label: str) -> bool:
        return arm_key(name) == arm_key(label)

    def ends_in_label(name: Any, label: str) -> bool:
        boundary = r"[^\d.]" if label[0].isdigit() else r"[\W_]"
        return bool(re.search(rf"{boundary}{re.escape(label)}\W*$", label_of(name), re.IGNORECASE))

    for matches in (is_label, ends_in_label):
        found = [[at for at, name in enumerate(names) if matches(name, arm)] for arm in labels]
        if sorted(found) == [[position] for position in range(len(labels))]:
            return [positions[0] for positions in found]
    return None
