"""`gformula` against cleverly's sequentially doubly robust estimator, on the same models.

cleverly regresses among a regime's followers and pools the arms in its dropout model, where we fit
each arm on all histories. Interactions with those groups make the two sets of GLMs the same.
"""

import numpy as np
import pandas as pd
import pytest
from panels.cohort import cohort
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from studies import TEXTBOOK, logistic

from npcausal import gformula

cleverly = pytest.importorskip("cleverly.longitudinal")
pytestmark = pytest.mark.filterwarnings("ignore:.*influence curve from few rows")


def within(group, learner, n_groups=2):
    def interact(x):
        codes = np.asarray(group(x), dtype=float)[:, None]
        # cleverly's regressions have no term for the earlier treatment.
        x = pd.DataFrame(x).drop(columns="drug_lag1", errors="ignore").to_numpy(dtype=float)
        terms = np.column_stack([np.ones(len(x)), x])
        return np.hstack([x, *(terms * (codes == code) for code in range(1, n_groups))])

    return make_pipeline(FunctionTransformer(interact), learner)


@pytest.mark.parametrize("threshold", [-np.inf, 0.2, np.inf])
def test_same_estimate_and_influence_values(threshold):
    data = cohort(1500, dropout=True)

    def decision_and_adherence(h):
        strayed = "drug_lag1" in h and h["drug_lag1"] != (h["pain_lag1"] > threshold)
        return (h["pain"] > threshold) + 2 * strayed

    ours = gformula(
        *("y", "drug", ["pain"], "visit", "id"),
        data=data,
        regimes={"rule": lambda h: h["pain"] > threshold},
        missing="mar",
        outcome_learner=within(decision_and_adherence, LinearRegression(), 4),
        treatment_learner=logistic(),
        missingness_learner=logistic(),
        nsplits=1,
        **TEXTBOOK,
    ).effect

    first, second = (data[data["visit"] == t].set_index("id").reindex(range(1500)) for t in (1, 2))
    wide = pd.DataFrame({"x1": first["pain"], "a1": first["drug"], "y": first["y"]})
    wide = wide.assign(x2=second["pain"], a2=second["drug"], c1=1.0 * second["drug"].notna())
    wide["c2"] = (1.0 * wide["y"].notna()).where(wide["c1"] == 1)
    rules = tuple(lambda h, name=name: 1 * (h[name] > threshold) for name in ("x1", "x2"))
    theirs = cleverly.SDR(
        {"rule": cleverly.DynamicRegimen("rule", rules, rule_kind="known")},
        outcome_learner=within(lambda x: x[:, -1] > threshold, LinearRegression()),
        treatment_learner=logistic(),
        censoring_learner=within(lambda x: x[:, -1], logistic()),
        n_folds=1,
        g_bounds=(1e-9, 1),
        simultaneous=False,
    ).fit(
        wide,
        outcome="y",
        treatment=["a1", "a2"],
        baseline=["x1"],
        time_varying=[[], ["x2"]],
        censoring=["c1", "c2"],
    )["ey_regimen[rule]"]
    assert ours.est == pytest.approx(theirs.psi, abs=1e-7)
    assert ours.influence[0] == pytest.approx(theirs.influence_curve, abs=1e-5)
