from dataclasses import replace

import numpy as np
import pytest
from results.handmade import make_study
from sklearn.metrics import r2_score, root_mean_squared_error

from npcausal.results import balance


@pytest.fixture
def study():
    return make_study(design="weights")


def test_errors_use_the_rows_where_the_target_is_observed(study):
    s, nuisances = study.sample, study.splits[0].nuisances
    errors = study.fit().diagnostics.errors
    for name, rows, target, learned in [
        ("mu_1", s.a == 1, s.y, nuisances["mu"].learned),
        ("pi_1", s.a >= 0, s.a, nuisances["pi"].learned),
    ]:
        pair, weights = (target[rows], learned[rows, 1]), s.weights[rows]
        assert errors.loc[name, ["rows", "rmse", "r2"]].tolist() == pytest.approx(
            [
                rows.sum(),
                root_mean_squared_error(*pair, sample_weight=weights),
                r2_score(*pair, sample_weight=weights),
            ]
        )


def test_ensemble_weights_are_averaged_over_repeats():
    ensemble = make_study(repeats=2).fit().diagnostics.ensemble
    assert ensemble.to_dict("index") == {("pi", "all arms"): {"linear": 0.75, "trees": 0.25}}


def test_overlap(study):
    s, pi = study.sample, study.splits[0].nuisances["pi"]
    rows = s.a == 1
    weights = (s.weights / pi.values[:, 1])[rows]
    assert study.fit().diagnostics.overlap.loc["1"].to_dict() == pytest.approx(
        {
            "rows": rows.sum(),
            "min": 0.15,
            "max": pi.values[:, 1].max(),
            "bounded": np.sum(pi.learned[rows, 1] < 0.15),
            "ess": weights.sum() ** 2 / np.sum(weights**2),
            "max_share": weights.max() / weights.sum(),
        }
    )


@pytest.mark.parametrize("arms", [("0", "1"), ("a", "b", "c")])
def test_balance_matches_weighted_means(arms, monkeypatch):
    monkeypatch.setattr(balance, "_CELLS_PER_BLOCK", 128)
    study = make_study(arms, design="weights")
    s, table = study.sample, study.fit().diagnostics.balance
    x, groups = s.x.matrix[:, 0], [s.a == arm for arm in range(len(arms))]
    deviation = np.sqrt(np.mean([np.cov(x[g], aweights=s.weights[g], ddof=0) for g in groups]))
    balancing = study.splits[0].nuisances["pi"].balancing_weights
    for column, weights in [("before", s.weights), ("after", s.weights * balancing)]:
        means = [np.average(x[g], weights=weights[g]) for g in groups]
        gap = means[1] - means[0] if len(arms) == 2 else np.ptp(means)
        assert table.loc["age", column] == pytest.approx(gap / deviation)


@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e10)])
def test_balance_ignores_a_covariates_units(study, scale, offset):
    expected = study.fit().diagnostics.balance.to_numpy()
    study.sample.x.matrix[:] = study.sample.x.matrix * scale + offset
    assert study.fit().diagnostics.balance.to_numpy() == pytest.approx(expected, abs=1e-5)


def test_a_rows_shift_is_what_dropping_it_does(study):
    fit = study.fit()
    table = fit.diagnostics.influential
    scores, weights = fit.ifvals.iloc[:, -1], study.sample.weights
    shifts = {i: np.average(scores, weights=weights * (scores.index != i)) for i in scores.index}
    largest = sorted(shifts, key=lambda row: -abs(shifts[row]))[:10]
    assert list(table.index) == largest
    assert table["shift"].tolist() == pytest.approx([shifts[row] for row in largest])
    first = table.iloc[0]
    assert first.propensity == fit.nuis.loc[first.name, f"pi_{first.arm}"]


def test_tables_that_do_not_apply_are_empty(study):
    bare = study.fit_without_propensity().diagnostics
    assert all(table.empty for table in (bare.errors, bare.ensemble, bare.overlap, bare.balance))
    assert "Overlap" not in repr(bare)
    assert "Most influential" in repr(bare)
    assert make_study(names=()).fit().diagnostics.balance.empty


def test_an_instruments_levels_are_named_as_such(study):
    assert study.iv_fit(1).diagnostics.overlap.index.name == "instrument"


def test_a_constant_target_has_no_r2(study):
    nuisances = study.splits[0].nuisances
    nuisances["mu"] = replace(nuisances["mu"], target=nuisances["mu"].target * 0 + 0.1)
    assert study.fit().diagnostics.errors.r2.isna().tolist() == [False, False, True, True]


def test_long_balance_tables_print_their_worst_rows():
    diagnostics = make_study(names=[f"x{j}" for j in range(40)]).fit().diagnostics
    worst = diagnostics.balance["after"].abs().idxmax()
    assert repr(diagnostics).split("worst 10 of 40")[1].splitlines()[2].startswith(f"{worst} ")
