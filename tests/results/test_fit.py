import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from results.handmade import make_study
from scipy import stats


def test_the_table_holds_each_rows_numbers():
    study = make_study()
    fit = study.fit(ci_level=0.9)
    control, treated = study.arm_means()
    gain = treated - control
    assert list(fit.res.columns) == ["est", "se", "ci_ll", "ci_ul", "pval"]
    assert fit.res.loc["E{Y(1)-Y(0)}"].tolist() == [gain.est, gain.se, *gain.ci(0.9), gain.pval]
    assert fit.effect.label == "E{Y(1)-Y(0)}"
    assert study.fit(effect="E{Y(0)}").effect.est == control.est
    assert "E{Y(0)}" in fit


def test_influence_values_reproduce_the_errors():
    study = make_study()
    fit = study.fit()
    assert fit.ifvals.index.equals(study.sample.units.index)
    assert fit.ifvals.mean().to_numpy() == pytest.approx(0, abs=1e-12)
    assert fit.ifvals.apply(stats.sem).to_dict() == pytest.approx(fit.res.se.to_dict())


def test_repeats_are_averaged_per_row_and_folds_kept_apart():
    study = make_study(repeats=3)
    fit = study.fit()
    assert fit.nuis["mu_1"].to_numpy() == pytest.approx(
        study.splits[1].nuisances["mu"].values[:, 1]
    )
    assert fit.folds[2].tolist() == study.splits[2].folds.tolist()
    assert isinstance(make_study().fit().folds, pd.Series)


def test_nuisance_columns():
    study = make_study(arms=("no", "yes"))
    fit = study.fit()
    assert list(fit.nuis) == ["pi_no", "pi_yes", "mu_no", "mu_yes"]
    assert list(study.fit_without_propensity().nuis) == ["density"]
    mu = study.splits[0].nuisances["mu"]
    study.splits[0].nuisances["ranking"] = replace(mu, kind="other", target=None)
    mu.values[:, 1] = np.nan
    assert list(study.fit().nuis) == ["pi_no", "pi_yes", "mu_no"]


@pytest.mark.parametrize(
    ("key", "hint"),
    [("E{Y(1) - Y(0)}", r"Did you mean 'E\{Y\(1\)-Y\(0\)\}'"), ("se", r"\.res\["), (0, "rows are")],
)
def test_an_unknown_row_gets_a_hint(key, hint):
    with pytest.raises(KeyError, match=hint):
        make_study().fit()[key]


def everything(fit):
    frames = (fit.res, fit.nuis, fit.ifvals, fit.folds)
    return repr(fit), repr(fit.diagnostics), *(frame.to_csv() for frame in frames)


def test_later_edits_reach_neither_in_nor_out():
    study = make_study()
    known = study.splits[0].nuisances["pi"].values
    study.sample = replace(study.sample, known_propensity=known)
    expected = everything(study.fit())
    fit = study.fit()
    for array in (study.sample.x.matrix, study.sample.y, known):
        array[:] = 0.5
    study.sample.units.index.name = "renamed"
    for frame in (fit.res, fit.nuis, fit.ifvals, fit.folds, fit.diagnostics.balance):
        frame.iloc[:] = 0
        frame.index.name = "edited"
    assert everything(fit) == expected


def test_a_pickled_fit_is_the_same_fit():
    fit = make_study(repeats=2, design="weights and clusters").fit()
    copy = pickle.loads(pickle.dumps(fit))
    assert everything(copy) == everything(fit)
    assert (copy.effect - fit.effect).se == 0


def test_simultaneous_intervals_cover_the_chosen_rows_at_the_fits_level():
    fit = make_study(arms=("a", "b", "c")).fit(ci_level=0.8)
    assert (fit.simultaneous_ci().ci_ul > fit.res.ci_ul).all()
    assert fit.simultaneous_ci("E{Y(a)}").ci_ul.item() == pytest.approx(fit["E{Y(a)}"].ci(0.8)[1])


def test_matplotlib_is_imported_only_to_plot():
    code = "import sys, npcausal.results.iv_fit; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
