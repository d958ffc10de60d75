"""Read long data, with a row for each subject and time, into a checked panel."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from npcausal._checks import is_count
from npcausal._typing import BoolArray, Columns, FloatArray, IntArray
from npcausal.data.arms import read_treatment
from npcausal.data.containers import Variable, shared_index
from npcausal.data.covariates import complete, encode
from npcausal.data.design import read_folds, read_units, read_weights
from npcausal.data.known_propensity import propensity_variable, read_known_propensity
from npcausal.data.layout import PanelLayout, arrange, per_subject, read_column
from npcausal.data.leaks import Target, refuse_leak, refuse_same_column
from npcausal.data.lookup import Source
from npcausal.data.messages import counted
from npcausal.data.outcome import is_binary, read_outcome
from npcausal.data.panel import Panel
from npcausal.data.read import check_missing
from npcausal.data.rows import covariate_variable, empty_rows, gaps_of
from npcausal.data.sample import Covariates, Sample
from npcausal.data.screening import digest


def read_panel(
    y: Columns,
    a: Columns,
    x_trt: Columns,
    x_out: Columns,
    time: Columns,
    id: Columns,
    *,
    two_arms: str | None = None,
    x_name: str = "x_trt",
    history: int | None = None,
    data: Any = None,
    weights: Columns = None,
    clusters: Columns = None,
    missing: str = "raise",
    ps: Columns = None,
    folds: Columns = None,
    reference: Any = None,
    treated: Any = None,
) -> Panel:
    """Read a final outcome and treatments over time.

    `two_arms` names a function that needs two arms, and `x_name` is what it calls `x_trt`.
    The outcome, weights, clusters and folds belong to subjects, and the rest to rows.
    """
    check_missing(missing, ("raise", "drop", "mar"))
    if history is not None and not is_count(history, 0):
        raise ValueError(
            f"history must be a number of earlier times, from 0, or None for all; got {history!r}."
        )
    source, notes = Source(data), list[str]()
    whole = _read_long(source, a, x_trt, x_out, ps, x_name, time=time, id=id)
    given = {"y": read_column(y, "y", source)} | {
        argument: read_column(value, argument, source)
        for argument, value in {"weights": weights, "clusters": clusters, "folds": folds}.items()
        if value is not None
    }
    index = shared_index([*whole.values(), *(given.values() if id is None else ())])
    if not len(index):
        raise ValueError(f"{whole['a'].title} has no rows. Check the file and any filter.")
    whole = {name: replace(v, frame=v.frame.set_axis(index)) for name, v in whole.items()}
    template = replace(whole["a"], indexed=any(variable.indexed for variable in whole.values()))
    per_row = [variable for argument, variable in whole.items() if argument != "ps"]
    empty = empty_rows(per_row + [given["y"]] * (len(given["y"]) == len(index)))
    used = ~empty | empty.all()  # a file with no values at all gets the refusal of its columns
    if not used.all():
        notes.append(f"Dropped {counted(int((~used).sum()), 'row')} with no values.")
    long = _take(whole, np.flatnonzero(used))

    layout = arrange(long.get("id"), long.get("time"), index[used])
    for argument, variable in given.items():
        given[argument], varied = per_subject(
            variable, template, layout, used, final=argument == "y"
        )
        if varied:
            notes.append(f"The outcome changes over time; that of time {layout.times[-1]} is used.")
    layout = layout.only(~gaps_of(long["a"])) if len(layout.times) > 1 else layout
    layout, given = _settle_subjects(layout, given, missing, notes)

    # Sorted by time and subject, the rows no longer show the order in which they came.
    present = layout.rows >= 0
    long = _take(long, layout.rows.T[present.T])
    rows = np.where(present, np.cumsum(present.T).reshape(present.T.shape).T - 1, -1)
    refuse_same_column(given["y"], long["a"])
    arms = read_treatment(long["a"], notes, reference=reference, treated=treated, two_arms=two_arms)
    treatments = np.where(present, arms.codes[rows], 0)
    outcome = read_outcome(given["y"], notes)
    covariates = {name: long[name] for name in ("x_trt", "x_out") if name in long}
    for x in covariates.values():
        complete(encode(x, notes), notes)  # for its notes and refusals, which count long rows
        _refuse_leaks(x, rows, Target("outcome", given["y"], outcome), long["a"], arms.codes)

    units = read_units(layout.subjects, given, {digest(outcome), digest(treatments)})
    known = None
    if ps is not None:
        # A subject's treatments, like a cluster's, may have been assigned together.
        groups = units.codes[np.nonzero(present.T)[1]]
        known = read_known_propensity(long["ps"], arms, groups, notes)
    subjects = Sample(
        units=units,
        x=Covariates(np.empty((len(rows), 0)), (), np.empty(0, np.intp)),
        y=outcome,
        a=treatments[:, 0],
        arms=arms.labels,
        binary_outcome=is_binary(outcome),
        fold_labels=read_folds(given["folds"]) if "folds" in given else None,
        notes=tuple(dict.fromkeys(notes)),
    )
    name = _named(long["a"]).name
    for_treatment, for_outcome = long["x_trt"], long.get("x_out", long["x_trt"])
    panel = Panel(
        subjects, layout.times, treatments, rows, for_treatment, for_outcome, name, history, known
    )
    return replace(
        panel,
        subjects=replace(subjects, x=panel.at(0, "treatment").x),
        a_given=long["a"].column.infer_objects(),
        time_given=_named(long["time"]) if "time" in long else None,
    )


def _named(variable: Variable) -> pd.Series:
    return variable.column.rename(variable.name_of(0) if variable.named else variable.argument)


def _read_long(
    source: Source,
    a: Columns,
    x_trt: Columns,
    x_out: Columns,
    ps: Columns,
    x_name: str,
    **labels: Columns,
) -> dict[str, Variable]:
    long = {"a": source.read(a, "a").single()}
    n_rows = len(long["a"])
    long["x_trt"] = covariate_variable(x_trt, source, n_rows, x_name)
    if x_out is not None:
        long["x_out"] = covariate_variable(x_out, source, n_rows, "x_out")
    if ps is not None:
        long["ps"] = propensity_variable(ps, source, n_rows)
    return long | {k: source.read(v, k).single() for k, v in labels.items() if v is not None}


def _take(variables: dict[str, Variable], rows: IntArray) -> dict[str, Variable]:
    return {argument: variable.take(rows) for argument, variable in variables.items()}


def _settle_subjects(
    layout: PanelLayout, given: dict[str, Variable], missing: str, notes: list[str]
) -> tuple[PanelLayout, dict[str, Variable]]:
    """Drop the subjects without weight, check the others' rows, and deal with dropout."""

    def without(unwanted: BoolArray, reason: str) -> tuple[PanelLayout, dict[str, Variable]]:
        if unwanted.any():
            notes.append(f"Dropped {unwanted.sum():,} of {len(unwanted):,} subjects {reason}.")
        kept = np.flatnonzero(~unwanted)
        return layout.take(kept), _take(given, kept)

    if "weights" in given:
        layout, given = without(read_weights(given["weights"]) == 0, "with zero weight")
    layout.refuse_gaps()
    y, left = given["y"], layout.rows[:, -1] < 0
    lost = gaps_of(y) | left
    if lost.all():
        raise ValueError(
            f"No subject has both a treatment at every time and a value of {y.title}. "
            "Check those columns."
        )
    if missing == "drop":
        return without(lost, "who left early or have no outcome")
    if missing == "raise" and lost.any():
        last = np.count_nonzero(layout.rows[np.argmax(left)] >= 0) - 1
        fault = (
            f"The treatments end at time {layout.times[last]}, before the last time, for "
            f"{layout.name(left)}"
            if left.any()
            else f"{y.title} is missing for {layout.name(lost)}"
        )
        raise ValueError(
            f'{fault}, of {len(lost):,} subjects. Pass missing="mar" to adjust for dropout that '
            'is at random given the history, or missing="drop" to analyse only those who finish.'
        )
    if lost.any():
        notes.append(
            f"{lost.sum():,} of {len(lost):,} subjects left early or have no outcome. Dropout is "
            "assumed to be at random given the history, and estimates are for no dropout."
        )
    if ignored := int(np.sum(left & ~gaps_of(y))):
        notes.append(f"Outcomes are not used for {counted(ignored, 'subject')} who left early.")
        y = replace(y, frame=y.column.where(~left).to_frame())
    return layout, given | {"y": y}


def _refuse_leaks(
    x: Variable, rows: IntArray, outcome: Target, a: Variable, arms: IntArray
) -> None:
    """Check each time's covariates against the final outcome and that time's treatment."""
    for at_time in rows.T:
        now, y = at_time[at_time >= 0], outcome.values[at_time >= 0]
        encoded = encode(x.take(now), [])
        covariates = complete(encoded, [])
        treatment: FloatArray = arms[now].astype(float)
        refuse_leak(replace(outcome, values=y), encoded, covariates, arms[now])
        if np.ptp(treatment):
            refuse_leak(Target("treatment", a, treatment), encoded, covariates, arms[now])
