"""Working models over time: for the means under regimes, and for each treatment's blip."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray, IntArray
from npcausal.data.arms import arm_key
from npcausal.data.containers import Variable
from npcausal.data.formulas import formula_in, formula_variables, main_effects
from npcausal.data.lookup import Source
from npcausal.data.messages import quoted
from npcausal.data.panel import Panel
from npcausal.data.regimes import Regimes
from npcausal.data.working_model import WorkingModel

MOST_BLIP_TERMS = 64


def regime_model(
    v: Any, data: Any, panel: Panel, regimes: Regimes, keys: Collection[Any], notes: list[str]
) -> tuple[WorkingModel, FloatArray]:
    """The model, and its terms as subjects × regimes × terms. `keys` name the regimes."""
    numbered = all(isinstance(key, Real) for key in keys)
    regime = list(keys) if numbered else pd.Categorical(regimes.names, regimes.names[::-1])
    sequences = _static_sequences(regimes, panel)
    described, default = ({}, ["regime"]) if sequences is None else _summaries(sequences, panel)
    by_regime = pd.DataFrame(described | {"regime": regime})
    baseline = panel.as_given(0).iloc[:, : panel.x_trt.frame.shape[1]].rename(columns=str)
    hint = "A baseline covariate must also be in `x`."
    if sequences is None:
        hint += " Regimes that are not fixed sequences are described only by `regime`, their key."
    if v is None:
        names, formula = default, main_effects(default)
    else:
        names, formula = _variables(v, data, [*by_regime, *baseline], hint)
    if twice := [name for name in names if name in by_regime and name in baseline]:
        raise ValueError(
            f"{quoted(twice)} is both a covariate and a description of the regimes. "
            "Rename the covariate."
        )
    later = panel.as_given(len(panel.times) - 1).rename(columns=str)
    stayed = baseline[panel.present(len(panel.times) - 1)]
    if varying := [k for k in names if k in baseline and not later[k].equals(stayed[k])]:
        notes.append(f"The model uses the values of {quoted(varying)} at time {panel.times[0]}.")

    subject, position = np.divmod(np.arange(len(panel) * len(by_regime)), len(by_regime))
    columns = {
        name: by_regime[name].array[position]
        if name in by_regime
        else baseline[name].array[subject]
        for name in names
    }
    given = Variable("v", pd.DataFrame(columns, baseline.index[subject]), named=True)
    model, matrix = WorkingModel.learn(given, formula, notes)
    terms = matrix.reshape(len(panel), len(by_regime), -1)
    if not np.ptp(terms, axis=1).any():
        raise ValueError(
            f"`v` does not tell the regimes {quoted(regimes.names)} apart, so it has no effect to "
            f"estimate. Use one that differs between them among {quoted(list(by_regime), limit=8)}."
        )
    return model, terms


def blip_model(
    v: Any, data: Any, panel: Panel, notes: list[str]
) -> tuple[WorkingModel, FloatArray]:
    """The model, and its terms as subjects × times × terms, which are zero after dropout."""
    available = list(map(str, panel.as_given(0)))
    hint = "An effect modifier must also be in `x`."
    names, formula = _variables("~ 1" if v is None else v, data, available, hint)
    frames = [panel.as_given(t).rename(columns=str)[names] for t in range(len(panel.times))]
    if early := [name for name in names if "_lag" in name and frames[0][name].isna().all()]:
        raise ValueError(
            f"`v` uses {quoted(early)}, which has no value at the first time. Add a covariate "
            "that holds the earlier values, filled in at the first time, and use that."
        )
    given = Variable("v", pd.concat(frames), named=True)
    model, matrix = WorkingModel.learn(given, formula, notes)
    if len(model.names) > MOST_BLIP_TERMS:
        raise ValueError(
            f"`v` has {len(model.names)} terms, beyond the limit of {MOST_BLIP_TERMS}. Merge "
            "groups, or use a spline in place of a term for each time."
        )
    terms = np.zeros((*panel.rows.shape, len(model.names)))
    terms.swapaxes(0, 1)[panel.rows.T >= 0] = matrix
    return model, terms


def read_regime_weights(weights: Any, keys: Collection[Any]) -> FloatArray:
    """Each regime's share in the projection."""
    if weights is None:
        return np.full(len(keys), 1 / len(keys))
    if not isinstance(weights, Mapping) or set(weights) != set(keys):
        raise ValueError(
            f"regime_weights must be a dict with a weight for each of {quoted(list(keys))}; got "
            f"{weights!r:.60}."
        )
    values = [weights[key] for key in keys]
    if not all(isinstance(value, Real) and 0 < float(value) < np.inf for value in values):
        raise ValueError(f"regime_weights must be positive numbers; got {weights!r:.60}.")
    return np.array(values, dtype=float) / float(sum(values))


def _variables(v: Any, data: Any, available: list[str], hint: str) -> tuple[list[str], str | None]:
    """The names that `v` lists or uses in a formula, and that formula."""
    usable = Source(dict.fromkeys(available))
    formula = formula_in("~ 1" if isinstance(v, str) and v == "1" else v, usable, Source(data))
    names = formula_variables(formula, usable.has) if formula else [v] if isinstance(v, str) else v
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise TypeError(
            f"`v` must be a formula or names among {quoted(available, limit=12)}, not values. "
            + hint
        )
    if absent := [name for name in names if name not in available]:
        raise ValueError(
            f"`v` uses {quoted(absent)}, but it can use only {quoted(available, limit=20)}. {hint}"
        )
    return list(dict.fromkeys(names)), formula


def _static_sequences(regimes: Regimes, panel: Panel) -> IntArray | None:
    """Regimes × times: the arm given to everyone, unless some regime has no such arm."""
    shared = [each[panel.present(t)].min(axis=0) for t, each in enumerate(regimes.chances)]
    return np.argmax(shared, axis=1).T if np.all(np.max(shared, axis=1) == 1) else None


def _summaries(sequences: IntArray, panel: Panel) -> tuple[dict[str, Any], list[str]]:
    """Variables that describe each sequence of arms, and those of the default model."""
    name, arms = panel.treatment_name, panel.subjects.arms
    keys = list(map(arm_key, arms))
    numeric = all(isinstance(key, float) for key in keys)

    def labelled(codes: IntArray) -> Any:
        return np.array(keys)[codes] if numeric else pd.Categorical.from_codes(codes, list(arms))

    constant = {} if np.ptp(sequences, axis=1).any() else {name: labelled(sequences[:, 0])}
    if len(panel.times) == 1:
        return constant, [name]
    if numeric:
        totals = {f"{name}_total": labelled(sequences).sum(axis=1)}
    else:
        suffixes = [""] if len(arms) == 2 else [f"_{arm}" for arm in arms[1:]]
        totals = {
            f"{name}_total{suffix}": np.sum(sequences == arm, axis=1)
            for arm, suffix in enumerate(suffixes, start=1)
        }
    by_time = {f"{name}_t{time}": labelled(sequences[:, t]) for t, time in enumerate(panel.times)}
    return constant | totals | by_time, list(totals)
