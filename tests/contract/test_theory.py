"""What theory says of every estimand, checked exactly on distributions with finite support."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from contract.cases import each_case, estimates
from sklearn.tree import DecisionTreeRegressor
from studies import TEXTBOOK

from npcausal import Estimate
from npcausal.data.sample import Covariates, Sample, Units
from npcausal.inference.gateaux import check_gateaux

pytestmark = pytest.mark.filterwarnings("error")


def one_step(case, law, nuisances):
    """The estimator's limit under `law`, with the given values for its nuisances."""
    units = Units(pd.RangeIndex(len(law.x)), law.mass / law.mass.mean())
    x = Covariates(law.x[:, None].astype(float), ("x",), np.array([0]))
    arms = tuple(map(str, range(case.n_arms)))
    sample = Sample(units, x, law.y, law.a, law.z, arms, ("0", "1"))
    scores = case.estimand.score(sample, **nuisances)
    means = {name: Estimate.from_scores(values, units) for name, values in scores.items()}
    return case.estimand.finish(means, sample)


def biases(case, law, nuisances):
    rows = one_step(case, law, nuisances)
    return pd.Series({name: rows[name].est - true for name, true in case.definition(law).items()})


@each_case(lambda case: case.definition)
@pytest.mark.parametrize("treated_odds", [1, 0.1])
def test_influence_function_is_the_gateaux_derivative(case, treated_odds):
    law = case.law(0, treated_odds)
    rows, truth = one_step(case, law, case.true_nuisances(law)), case.definition(law)
    assert list(rows) == list(truth)
    assert {name: row.est for name, row in rows.items()} == pytest.approx(truth, abs=1e-12)
    check_gateaux(
        rows, lambda mass: case.definition(replace(law, mass=mass)), pd.DataFrame(vars(law))
    )


@each_case(lambda case: case.definition)
def test_remainder_is_second_order(case):
    law, other = case.law(1), case.law(2)
    far, near = (
        biases(case, law, case.true_nuisances(law.towards(other.mass, step))).abs()
        for step in (3e-4, 3e-5)
    )
    assert far.max() > 1e-12
    assert near.to_numpy() == pytest.approx(far.to_numpy() / 100, rel=0.1, abs=1e-14)


@each_case(lambda case: case.robust_to)
@pytest.mark.parametrize("treated_odds", [1, 0.1, 10])
def test_double_robustness(case, treated_odds):
    law = case.law(3, treated_odds)
    true, wrong = case.true_nuisances(law), case.true_nuisances(case.law(4, 0.5))
    for names in case.robust_to:
        mixed = {name: (wrong if name in names else true)[name] for name in true}
        assert biases(case, law, mixed).drop(list(case.fragile_rows)).abs().max() < 1e-12
    assert biases(case, law, wrong).drop(list(case.fragile_rows)).abs().max() > 1e-3


@each_case(lambda case: case.definition and "a" in case.arguments)
def test_public_function_with_saturated_learners_returns_the_definition(case):
    law = case.law(5)
    data = pd.DataFrame(vars(law)).assign(x1=law.x, x2=0, x3=0)
    trees = dict.fromkeys(case.learners(case.instrument, case.missing), DecisionTreeRegressor())
    fit = case.fit_default(data, weights="mass", nsplits=1, **trees, **case.fixed, **TEXTBOOK)
    found = estimates(case.finished(fit))["est"].to_dict()
    assert found == pytest.approx(case.definition(law), abs=1e-10)
    assert case.finished(fit).plugin.to_dict() == pytest.approx(found, abs=1e-10)
    exact = one_step(case, law, case.true_nuisances(law))
    for name, row in exact.items():
        assert fit.ifvals[name].to_numpy() == pytest.approx(row.influence[0], abs=1e-9)
