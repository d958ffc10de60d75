"""Long data, with the thresholds lowered so that a small sample counts as long."""

import signal
import subprocess
import sys
import threading
import time

import joblib
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from studies import X, parametric, study

from npcausal import LearnerError, ate, att, ivlate
from npcausal._subsample import enough_rows, thinned
from npcausal.crossfit import correction, propensity
from npcausal.data import sample
from npcausal.learners import AdaptiveSplineRegressor, KernelClassifier, blocks

pytestmark = pytest.mark.filterwarnings("error")


def shorten(monkeypatch, rows=5000):
    for module in (sample, propensity):
        monkeypatch.setattr(module, "LONG", 1000)
        monkeypatch.setattr(module, "enough_rows", lambda n: rows)
    monkeypatch.setattr(sample, "_CELLS_PER_BLOCK", 80_000)


def test_the_subsample_grows_faster_than_the_root_of_the_sample():
    ratios = [np.sqrt(n) / enough_rows(n) for n in (10**6, 10**7, 10**9)]
    assert ratios == sorted(ratios, reverse=True)


def test_finer_groups_keep_what_coarser_ones_do_and_rare_ones_stay_whole():
    fine = np.random.default_rng(1).choice(4, 50_000, p=[0.6, 0.3, 0.099, 0.001])
    rows, rates = thinned(fine, 1000)
    assert np.isin(thinned(fine // 2, 1000)[0], rows).all()
    assert np.bincount(fine[rows]) == pytest.approx(np.bincount(fine) * rates, rel=0.1)
    assert rates[3] == 1


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_the_subsample_does_not_follow_data_drawn_from_a_common_seed(seed):
    values = np.random.default_rng(seed).integers(10, size=50_000)
    rows, _ = thinned(np.zeros(len(values), dtype=int), 10_000)
    assert np.bincount(values[rows], minlength=10) == pytest.approx(1000, rel=0.15)


@pytest.mark.parametrize(
    ("function", "columns"), [(ate, ("y", "a")), (att, ("y", "a")), (ivlate, ("y", "a", "z"))]
)
def test_a_subsample_gives_nearly_the_answer_of_all_rows(function, columns, monkeypatch):
    data = study(24_000, instrument=function is ivlate, missing=True)
    options = {"data": data, "weights": "w", "missing": "mar", "nsplits": 2}
    whole = function(*columns, X, **options).effect
    shorten(monkeypatch)
    one, two = (function(*columns, X, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    assert one.effect.est == pytest.approx(whole.est, abs=0.3 * whole.se)
    assert one.effect.se == pytest.approx(whole.se, rel=0.04)
    assert_frame_equal(one.ifvals, two.ifvals, check_exact=True)


def test_rare_arms_and_events_get_their_odds_back(monkeypatch):
    shorten(monkeypatch, 1500)
    rng = np.random.default_rng(0)
    x = rng.normal(size=40_000)
    pi, risk = expit(x - 3), expit(x - 3.5)
    fit = att(rng.random(len(x)) < risk, rng.random(len(x)) < pi, x, calibrate=False, nsplits=2)
    assert fit.nuis["pi_True"].mean() == pytest.approx(pi.mean(), rel=0.06)
    assert np.abs(np.log(fit.nuis["mu_False"] / risk)).mean() < 0.15


def test_the_correction_removes_confounding_that_both_learners_miss(monkeypatch):
    shorten(monkeypatch)
    blind = {"outcome_learner": DummyRegressor(), "treatment_learner": DummyClassifier()}
    found = ate("y", "a", X, data=study(20_000), **blind).effect
    assert abs(found.est - 2) < 3 * found.se < abs(found.plugin - 2) / 8


def test_the_correction_does_not_absorb_the_noise_of_clusters(monkeypatch):
    """Covariates of clusters let a rich basis fit each cluster's mean, and so hide its variance."""
    shorten(monkeypatch, 2000)
    monkeypatch.setattr(correction, "_MOST_FEATURES", 200)
    rng, site = np.random.default_rng(1), np.arange(6000) % 150
    x, a = rng.normal(size=(150, 5))[site], site % 4 < 2
    y = a + x[:, 0] + rng.normal(size=150)[site] + rng.normal(size=len(site))
    found = ate(y, a, x, clusters=site, nsplits=2, **parametric()).effect
    best_possible = np.sqrt(4 * (1 + 1 / 40) / 150)
    assert best_possible < found.se < 2.5 * best_possible


def test_each_of_many_arms_gets_its_own_correction(monkeypatch):
    shorten(monkeypatch, 800)
    rng = np.random.default_rng(2)
    x, a = rng.normal(size=(12_000, 2)), rng.integers(10, size=12_000)
    x[:, 0] += a % 3 / 4
    y = a + 2 * x[:, 0] + rng.normal(size=len(a))
    blind = {"outcome_learner": DummyRegressor(), "treatment_learner": DummyClassifier()}
    means = ate(y, a, x, nsplits=2, **blind).res[:10]
    assert np.all(np.abs(means["est"] - np.arange(10) - 2 * x[:, 0].mean()) < 3 * means["se"])
    assert means["se"].max() < 0.05


@pytest.mark.parametrize("learner", [KernelClassifier(), AdaptiveSplineRegressor()])
def test_a_design_in_blocks_gives_the_same_fit(learner, monkeypatch):
    data = study(1500)

    def predict():
        learner.fit(data[X], data["a"])
        return getattr(learner, "predict_proba", learner.predict)(data[X])

    whole = predict()
    monkeypatch.setattr(blocks, "_WHOLE", 100)
    monkeypatch.setattr(blocks, "_BLOCK", 256)
    assert predict() == pytest.approx(whole, abs=1e-5)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_fits_and_leaves_no_thread(n_jobs):
    """The signal goes to a fitting thread, so that it does not itself wake a waiting caller."""
    started, finished, before = [], [], set(threading.enumerate())

    class Endless(LinearRegression):
        def fit(self, x, y):
            started.append(self)
            if started[n_jobs - 1 :] == [self]:
                time.sleep(0.1)
                signal.raise_signal(signal.SIGINT)
            for _ in range(2000):
                time.sleep(0.01)
            finished.append(self)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("Only the main thread gets signals.")
    with pytest.raises(KeyboardInterrupt):
        ate("y", "a", X, data=study(), outcome_learner=Endless(), n_jobs=n_jobs)
    assert (len(started), finished) == (n_jobs, [])
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("streams", [True, False])
def test_other_backends_give_the_same_numbers_and_errors(streams):
    class Elsewhere(joblib.parallel.LokyBackend):
        supports_return_generator = streams

    class Broken(LinearRegression):
        def fit(self, x, y):
            raise ArithmeticError("no luck")

    expected = ate("y", "a", X, data=study(), **parametric())
    with joblib.parallel_config(Elsewhere()):
        found = ate("y", "a", X, data=study(), n_jobs=2, **parametric())
        with pytest.raises(LearnerError, match="no luck"):
            ate("y", "a", X, data=study(), n_jobs=2, **parametric() | {"outcome_learner": Broken()})
    assert_frame_equal(found.res, expected.res, check_exact=True)


def test_long_data_runs_under_the_multiprocessing_backend(monkeypatch):
    shorten(monkeypatch, 400)
    expected = ate("y", "a", X, data=study(1200), nsplits=2)
    with joblib.parallel_config("multiprocessing"):
        found = ate("y", "a", X, data=study(1200), nsplits=2, n_jobs=2)
    assert_frame_equal(found.res, expected.res, check_exact=True)


def test_importing_loads_no_optional_or_slow_package():
    check = "import sys, npcausal; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run(
        [sys.executable, "-c", check], capture_output=True, text=True, check=True
    )
    assert "sklearn" in loaded.stdout.split()
    unwanted = {"statsmodels", "matplotlib", "dask", "distributed", "sympy", "formulaic"}
    assert not unwanted & set(loaded.stdout.split())


def test_the_correction_follows_a_curve_in_a_sum_of_many_columns(monkeypatch):
    shorten(monkeypatch)
    rng = np.random.default_rng(1)
    x = rng.normal(size=(20_000, 8))
    step = np.tanh(x.sum(axis=1))
    a = rng.random(len(x)) < expit(step)
    y = 3 * step + rng.normal(size=len(x)) / 2
    linear = {"outcome_learner": LinearRegression(), "treatment_learner": LogisticRegression()}
    found = ate(y, a, x, nsplits=2, **linear).effect
    assert abs(found.est) < 3 * found.se < abs(found.plugin) / 5
