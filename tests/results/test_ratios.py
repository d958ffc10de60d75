from dataclasses import replace

import numpy as np
import pytest
from results.handmade import make_study
from scipy import stats
from statsmodels.stats.contingency_tables import Table2x2


def test_without_covariates_ratios_are_those_of_the_two_by_two_table():
    study = make_study(names=(), binary=True, n=2000)
    s, nuisances = study.sample, study.splits[0].nuisances
    counts = np.array([[np.sum((s.a == a) & (s.y == y)) for y in (1, 0)] for a in (1, 0)])
    nuisances["pi"].values[:] = counts.sum(axis=1)[::-1] / 2000
    nuisances["mu"].values[:] = (counts[:, 0] / counts.sum(axis=1))[::-1]
    fit, table = study.fit(ci_level=0.9), Table2x2(counts)
    risk, odds = fit.ratios().res[["est", "ci_ll", "ci_ul"]].to_numpy()
    assert risk == pytest.approx([table.riskratio, *table.riskratio_confint(0.1)], rel=1e-4)
    assert odds == pytest.approx([table.oddsratio, *table.oddsratio_confint(0.1)], rel=1e-4)
    assert stats.norm.isf(fit.odds_ratio.pval / 2) == pytest.approx(
        table.log_oddsratio / table.log_oddsratio_se, rel=1e-3
    )


def test_every_later_arm_is_compared_with_every_earlier_one():
    study = make_study(arms=("a", "b", "c"), binary=True, repeats=2)
    ratios = study.fit().ratios()
    assert list(ratios)[:3] == ["Risk ratio b vs a", "Risk ratio c vs a", "Risk ratio c vs b"]
    assert study.fit().risk_ratio.ci() == ratios["Risk ratio c vs b"].ci()
    assert study.fit(effect="E{Y(c)-Y(a)}").odds_ratio.ci() == ratios["Odds ratio c vs a"].ci()
    assert "p-values test a ratio of 1" in repr(ratios)


def test_a_continuous_outcome_is_refused():
    with pytest.raises(ValueError, match="binary outcome"):
        make_study().fit().ratios()


def test_an_arm_without_events_is_refused():
    study = make_study(binary=True)
    study.sample = replace(study.sample, y=study.sample.y * study.sample.a)
    with pytest.raises(ValueError, match="in arm '0' is the same"):
        study.fit().ratios()


def test_a_risk_outside_the_unit_interval_is_refused():
    study = make_study(binary=True, repeats=3)
    study.splits[0].nuisances["mu"].values[study.sample.a == 0, 1] = 3
    with pytest.raises(ValueError, match=r"E\{Y\(1\)\} is estimated at .* in one repeat"):
        study.fit().ratios()
