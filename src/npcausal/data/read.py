"""Read the arguments of a public function into a checked sample."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from npcausal._typing import BoolArray, Columns, FloatArray, IntArray
from npcausal.data.arms import read_instrument, read_treatment
from npcausal.data.containers import Variable, shared_index
from npcausal.data.covariates import complete, encode
from npcausal.data.design import read_folds, read_units, read_weights
from npcausal.data.dose import read_dose
from npcausal.data.known_propensity import propensity_variable, read_known_propensity
from npcausal.data.leaks import Target, refuse_leak, refuse_same_column
from npcausal.data.lookup import Source
from npcausal.data.messages import counted, in_rows
from npcausal.data.modifiers import with_modifiers
from npcausal.data.outcome import is_binary, read_outcome
from npcausal.data.sample import Covariates, Sample, Units
from npcausal.data.screening import digest, informative_columns, screen_rows
from npcausal.data.text import read_numbers
from npcausal.data.values import gaps_in


class _Rows:
    """The arguments that have a value per row, kept in step while rows are dropped."""

    def __init__(self, variables: list[Variable], source: Source, **columns: Columns) -> None:
        variables = variables + [
            source.read(value, argument).single()
            for argument, value in columns.items()
            if value is not None
        ]
        self.index = shared_index(variables)
        if not len(self.index):
            raise ValueError(f"{variables[0].title} has no rows. Check the file and any filter.")
        self.given = {variable.argument: self._aligned(variable) for variable in variables}
        self.notes: list[str] = []

    def _aligned(self, variable: Variable) -> Variable:
        if variable.frame.index.equals(self.index):
            return variable
        frame = variable.frame.copy(deep=False)
        frame.index = self.index
        return replace(variable, frame=frame)

    def drop(self, unwanted: BoolArray, reason: str) -> None:
        if unwanted.all():
            raise ValueError(f"No rows are left after dropping those {reason}. Check the columns.")
        if unwanted.any():
            self.notes.append(
                f"Dropped {unwanted.sum():,} of {counted(len(unwanted), 'row')} {reason}."
            )
            kept = np.flatnonzero(~unwanted)
            self.index = self.index[kept]
            self.given = {name: variable.take(kept) for name, variable in self.given.items()}

    def drop_zero_weights(self) -> None:
        if "weights" in self.given:
            self.drop(read_weights(self.given["weights"]) == 0, "with zero weight")

    def units(self, digests: set[str]) -> Units:
        return read_units(self.index, self.given, digests)

    def fold_labels(self) -> IntArray | None:
        return read_folds(self.given["folds"]) if "folds" in self.given else None


def read_sample(
    y: Columns,
    a: Columns,
    x: Columns,
    *,
    z: Columns = None,
    data: Any = None,
    weights: Columns = None,
    clusters: Columns = None,
    missing: str = "raise",
    ps: Columns = None,
    folds: Columns = None,
    reference: Any = None,
    treated: Any = None,
    two_arms: str | None = None,
    v: Variable | Literal["x"] | None = None,
    read_x: Callable[..., Covariates] | None = None,
) -> Sample:
    """Read an outcome, a treatment, covariates and the study's design.

    `two_arms` is the name of the calling function if it needs exactly two arms. With an
    instrument `z`, `ps` is the instrument's propensity. Effect modifiers `v` join `x`.
    `read_x` takes the place of `read_covariates`.
    """
    columns = {"z": z, "weights": weights, "clusters": clusters, "folds": folds}
    rows = _study_rows(
        y, a, x, data, missing, ps, v if isinstance(v, Variable) else None, **columns
    )
    given, notes = rows.given, rows.notes
    as_given = {} if v is None else {"a": given["a"], "v": given.get("v", given["x"])}
    outcome = read_outcome(given["y"], notes)
    arms = read_treatment(
        given["a"], notes, reference=reference, treated=treated, two_arms=two_arms
    )
    instrument = None if z is None else read_instrument(given["z"], notes)
    targets = [Target("outcome", given["y"], outcome)]
    targets.append(Target("treatment", given["a"], arms.codes.astype(float)))
    if instrument is not None:
        targets.append(Target("instrument", given["z"], instrument.codes.astype(float)))

    if "v" in given:
        read_covariates(given["v"], targets, arms.codes, [])  # alone, so that a refusal names it
        given["x"] = with_modifiers(given["x"], given["v"], notes)
    covariates = (read_x or read_covariates)(given["x"], targets, arms.codes, notes)

    # Codes by first appearance, so that the choice of a reference arm changes no digest.
    assignments = [pd.factorize(target.values)[0].astype(np.int8) for target in targets[1:]]
    some_covariates = covariates.matrix[screen_rows(len(outcome))]
    units = rows.units({digest(outcome), digest(*assignments, some_covariates)})
    known = None
    if ps is not None:
        known = read_known_propensity(given["ps"], instrument or arms, units.clusters, notes)
    sample = Sample(
        units=units,
        x=covariates,
        y=outcome,
        a=arms.codes,
        arms=arms.labels,
        binary_outcome=is_binary(outcome),
        known_propensity=known,
        fold_labels=rows.fold_labels(),
        notes=tuple(notes),
        as_given=as_given,
    )
    if instrument is None:
        return sample
    return replace(sample, z=instrument.codes, instrument_levels=instrument.labels)


def read_covariates(
    x: Variable, targets: Sequence[Target], arms: IntArray, notes: list[str]
) -> Covariates:
    """Encode covariates, and refuse them if they hold one of the targets."""
    encoded = encode(x, notes)
    covariates = complete(encoded, notes)
    for target in targets:
        refuse_leak(target, encoded, covariates, arms)
    return covariates


def read_dose_sample(
    y: Columns,
    a: Columns,
    x: Columns,
    *,
    data: Any,
    missing: str,
    read_a: Callable[[Variable, list[str]], FloatArray] = read_dose,
    **design: Columns,
) -> Sample:
    """Read a study with a continuous treatment. `design` is its weights, clusters and folds."""
    rows = _study_rows(y, a, x, data, missing, ps=None, v=None, **design)
    given, notes = rows.given, rows.notes
    outcome, dose = read_outcome(given["y"], notes), read_a(given["a"], notes)
    targets = Target("outcome", given["y"], outcome), Target("dose", given["a"], dose)
    covariates = read_covariates(given["x"], targets, np.zeros(len(dose), dtype=np.intp), notes)
    return Sample(
        units=rows.units({digest(outcome), digest(dose)}),
        x=covariates,
        y=outcome,
        binary_outcome=is_binary(outcome),
        fold_labels=rows.fold_labels(),
        notes=tuple(notes),
        dose=dose,
        dose_name=given["a"].name_of(0) if given["a"].named else "a",
        outcome_name=given["y"].name_of(0) if given["y"].named else "y",
    )


def read_points(
    z: Columns,
    *,
    data: Any = None,
    weights: Columns = None,
    clusters: Columns = None,
    missing: str = "raise",
    folds: Columns = None,
) -> Sample:
    """Read the numeric variables whose density is wanted, into `Sample.x`."""
    rows = complete_rows({"z": z}, data, missing, weights=weights, clusters=clusters, folds=folds)
    points = rows.given["z"]
    positions = range(points.frame.shape[1])
    columns = [_coordinate(points, position) for position in positions]
    matrix = np.column_stack(columns)
    names = tuple(points.name_of(position) for position in positions)
    return Sample(
        units=rows.units({digest(column) for column in columns}),
        x=Covariates(matrix, names, informative_columns(matrix)),
        fold_labels=rows.fold_labels(),
        notes=tuple(rows.notes),
    )


def complete_rows(
    arguments: Mapping[str, Columns], data: Any, missing: str, **design: Columns
) -> _Rows:
    """Look up variables whose distribution is wanted, and keep the rows that have all of them."""
    check_missing(missing, ("raise", "drop"))
    source = Source(data)
    variables = [source.read(value, argument) for argument, value in arguments.items()]
    for variable in variables:
        if not variable.frame.shape[1]:
            raise ValueError(f"`{variable.argument}` has no columns. Give at least one variable.")
    rows = _Rows(variables, source, **design)
    rows.drop_zero_weights()
    incomplete = np.zeros(len(rows.index), dtype=bool)
    for variable in (rows.given[argument] for argument in arguments):
        gaps = gaps_by_column(variable)
        if missing == "raise" and gaps.any():
            column = int(np.argmax(gaps.any(axis=0)))
            raise ValueError(
                f"{variable.title_of(column)} is missing {in_rows(gaps[:, column], rows.index)}. "
                'Pass missing="drop" to use the complete rows.'
            )
        incomplete |= gaps.any(axis=1)
    rows.drop(incomplete, "with a missing value")
    return rows


def _study_rows(
    y: Columns,
    a: Columns,
    x: Columns,
    data: Any,
    missing: str,
    ps: Columns,
    v: Variable | None = None,
    **columns: Columns,
) -> _Rows:
    """Look up a study's arguments, and drop the rows that are not analysed."""
    check_missing(missing, ("raise", "drop", "mar"))
    source = Source(data)
    variables = [source.read(y, "y").single(), source.read(a, "a").single()]
    variables.append(covariate_variable(x, source, len(variables[0])))
    if ps is not None:
        variables.append(propensity_variable(ps, source, len(variables[0])))
    rows = _Rows(variables if v is None else [*variables, v], source, **columns)
    rows.drop(_empty_rows(rows), "that are entirely empty")
    rows.drop_zero_weights()
    _settle_missing_outcomes(rows, missing)
    refuse_same_column(rows.given["y"], rows.given["a"])
    return rows


def check_missing(missing: str, choices: tuple[str, ...]) -> None:
    if not isinstance(missing, str) or missing not in choices:
        raise ValueError(f"`missing` must be one of {choices} here, not {missing!r}.")


def covariate_variable(x: Columns, source: Source, rows: int, argument: str = "x") -> Variable:
    variable = None if x is None else source.read(x, argument)
    if (
        variable is None
        or not variable.frame.shape[1]
        or (not len(variable) and not variable.named)
    ):
        return Variable(argument, pd.DataFrame(np.empty((rows, 0))))
    return variable


def gaps_by_column(variable: Variable) -> BoolArray:
    gaps = np.empty(variable.frame.shape, dtype=bool)
    for position, (_, column) in enumerate(variable.frame.items()):
        gaps[:, position] = gaps_in(column, variable.title_of(position))
    return gaps


def _empty_rows(rows: _Rows) -> BoolArray:
    """Rows with no outcome, treatment, instrument or covariate, as spreadsheets save them."""
    empty = gaps_by_column(rows.given["y"])[:, 0]
    for argument in ("a", "z", "x"):
        if argument in rows.given and empty.any():
            candidates = np.flatnonzero(empty)
            empty[candidates] = gaps_by_column(rows.given[argument].take(candidates)).all(axis=1)
    return empty


def _settle_missing_outcomes(rows: _Rows, missing: str) -> None:
    y = rows.given["y"]
    gaps = gaps_by_column(y)[:, 0]
    if gaps.all():
        raise ValueError(f"{y.title} is missing in all {counted(len(y), 'row')}. Check the column.")
    if missing == "drop":
        rows.drop(gaps, "with a missing outcome")
    elif missing == "mar" and gaps.any():
        rows.notes.append(
            f"The outcome is missing in {gaps.sum():,} of {counted(len(y), 'row')}, and is "
            "assumed missing at random given treatment and covariates."
        )
    elif gaps.any():
        raise ValueError(
            f"{y.title} is missing {in_rows(gaps, rows.index)}, of {len(y):,}. Pass "
            'missing="mar" to adjust for outcomes that are missing at random given treatment and '
            'covariates, or missing="drop" to analyse only the rows that have one.'
        )


def _coordinate(points: Variable, position: int) -> FloatArray:
    title = points.title_of(position)
    values = read_numbers(points.frame.iloc[:, position], title)
    if values.min() == values.max():
        raise ValueError(
            f"{title} is {values[0]:g} in all {counted(len(values), 'row')}, so it has no "
            "density. Remove it."
        )
    return values
