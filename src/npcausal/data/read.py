"""Read an outcome, a treatment and covariates into a checked sample."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from npcausal._typing import Columns, FloatArray, IntArray
from npcausal.data.arms import read_instrument, read_treatment
from npcausal.data.containers import Variable
from npcausal.data.covariates import complete, encode
from npcausal.data.dose import read_dose
from npcausal.data.known_propensity import propensity_variable, read_known_propensity
from npcausal.data.leaks import Target, refuse_leak, refuse_same_column
from npcausal.data.lookup import Source
from npcausal.data.messages import counted, in_rows
from npcausal.data.modifiers import with_modifiers
from npcausal.data.outcome import is_binary, read_outcome
from npcausal.data.rows import Rows, covariate_variable, empty_rows, gaps_of
from npcausal.data.sample import Covariates, Sample
from npcausal.data.screening import digest, screen_rows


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


def _study_rows(
    y: Columns,
    a: Columns,
    x: Columns,
    data: Any,
    missing: str,
    ps: Columns,
    v: Variable | None = None,
    **columns: Columns,
) -> Rows:
    """Look up a study's arguments, and drop the rows that are not analysed."""
    check_missing(missing, ("raise", "drop", "mar"))
    source = Source(data)
    variables = [source.read(y, "y").single(), source.read(a, "a").single()]
    variables.append(covariate_variable(x, source, len(variables[0])))
    if ps is not None:
        variables.append(propensity_variable(ps, source, len(variables[0])))
    rows = Rows(variables if v is None else [*variables, v], source, **columns)
    study = [rows.given[argument] for argument in ("y", "a", "z", "x") if argument in rows.given]
    rows.drop(empty_rows(study), "that are entirely empty")
    rows.drop_zero_weights()
    _settle_missing_outcomes(rows, missing)
    refuse_same_column(rows.given["y"], rows.given["a"])
    return rows


def check_missing(missing: str, choices: tuple[str, ...]) -> None:
    if not isinstance(missing, str) or missing not in choices:
        raise ValueError(f"`missing` must be one of {choices} here, not {missing!r}.")


def _settle_missing_outcomes(rows: Rows, missing: str) -> None:
    y = rows.given["y"]
    gaps = gaps_of(y)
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
