"""The design matrix of a working model, which can be evaluated again on new values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from npcausal._roots import gram_root
from npcausal._typing import Columns, FloatArray, IntArray
from npcausal.data.containers import MOST_CELLS, Variable
from npcausal.data.formulas import (
    INTERCEPT,
    formula_terms,
    refuse_misread_columns,
    term_using_other_rows,
)
from npcausal.data.messages import in_rows, quoted
from npcausal.data.modifiers import Schema

MOST_TERMS = 200
# A term repeats the earlier ones if they leave less than this share of its length.
_ALIASED = 1e-9


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """Terms built from columns, by a formula or else as main effects.

    Without a formula, a single column of groups has a term per group. Otherwise there is an
    intercept, a slope per number and a contrast of each group with its column's first.
    """

    schema: Schema
    spec: Any  # formulaic's, which remembers knots and centres; None without a formula
    names: tuple[str, ...]
    kept: IntArray  # the terms that do not repeat earlier ones
    aliases: FloatArray  # kept terms × all terms: how the fitted rows build each from the kept
    unrepeatable: str | None  # a term that new rows would define differently

    @classmethod
    def learn(
        cls, given: Variable, formula: Any, notes: list[str]
    ) -> tuple[WorkingModel, FloatArray]:
        """The model, and its matrix on the given rows. A formula's columns must be named."""
        schema = Schema.of(given, notes)
        frame = schema.clean(given)
        _refuse_too_many(max(map(len, schema.levels.values()), default=1), len(frame))
        matrix, names, spec = _terms(frame, formula, schema)
        _refuse_too_many(len(names), len(frame))
        unrepeatable = None
        if spec is not None:
            frame = schema.with_values(frame)
            refuse_misread_columns(spec, frame)
            unrepeatable = term_using_other_rows(spec, frame, matrix)
        kept = _independent_columns(matrix)
        if not len(kept):
            raise ValueError(f"The model {formula!r} has no term that is not zero. Add one.")
        aliases = np.eye(len(names))[kept]
        if dropped := [at for at in range(len(names)) if at not in kept]:
            lengths = np.linalg.norm(matrix[:, kept], axis=0)
            solution = np.linalg.lstsq(matrix[:, kept] / lengths, matrix[:, dropped])[0]
            aliases[:, dropped] = solution / lengths[:, None]
            left_out = quoted([names[at] for at in dropped])
            notes.append(f"Terms that the earlier ones determine are left out: {left_out}.")
        model = cls(schema, spec, tuple(names[at] for at in kept), kept, aliases, unrepeatable)
        return model, matrix[:, kept]

    def matrix(self, new: Columns) -> tuple[FloatArray, pd.DataFrame]:
        """The terms at new values, and those values as they were read."""
        if self.unrepeatable is not None:
            raise ValueError(
                f"The term {self.unrepeatable!r} depends on the other rows, so it would mean "
                "something else at new values. Refit with the number written out, as in "
                "I(age - 50), or with center() or scale(), which remember theirs."
            )
        frame = self.schema.clean(self.schema.find(new))
        full = _terms(frame, self.spec, self.schema)[0]
        matrix = full[:, self.kept]
        slack = 1e-6 * (np.abs(matrix) @ np.abs(self.aliases) + 1e-3)
        if (unknown := (np.abs(matrix @ self.aliases - full) > slack).any(axis=1)).any():
            raise ValueError(
                f"`v` has a combination of values {in_rows(unknown, frame.index)} that the "
                "fitted rows say nothing about, such as an empty cell. Leave it out."
            )
        return matrix, frame


def _terms(frame: pd.DataFrame, formula: Any, schema: Schema) -> tuple[FloatArray, list[str], Any]:
    if formula is not None:
        return formula_terms(schema.with_values(frame), formula)
    lone_groups = frame.shape[1] == 1 and frame.dtypes.iloc[0] == "category"
    terms: list[tuple[str, Any]] = [] if lone_groups else [(INTERCEPT, np.ones(len(frame)))]
    for name, column in frame.items():
        if column.dtype == "category":
            groups = column.cat.categories[0 if lone_groups else 1 :]
            terms += [(f"{name}={group}", column == group) for group in groups]
        else:
            terms.append((str(name), column))
    names = [name for name, _ in terms]
    if len(set(names)) < len(names):
        raise ValueError(f"Two terms share a name among {quoted(names)}. Rename that column.")
    return np.column_stack([values for _, values in terms]).astype(float), names, None


def _independent_columns(matrix: FloatArray) -> IntArray:
    """Keep each column that the earlier ones do not determine."""
    triangle = gram_root(matrix)
    kept: list[int] = []
    for column, values in enumerate(triangle.T):
        beyond = gram_root(triangle[:, [*kept, column]])[len(kept) :, -1]
        if np.linalg.norm(beyond) > _ALIASED * np.linalg.norm(values):
            kept.append(column)
    return np.array(kept, dtype=np.intp)


def _refuse_too_many(terms: int, rows: int) -> None:
    if terms > MOST_TERMS or terms * rows > MOST_CELLS // 10:
        raise ValueError(
            f"The working model has {terms:,} terms or more in {rows:,} rows. The limits are "
            f"{MOST_TERMS} terms and {MOST_CELLS // 10:,} cells. Merge groups or use fewer terms."
        )
