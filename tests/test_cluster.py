"""Dask, on a cluster of two worker processes on loopback."""

import gc
import os
import signal
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from contract.cases import CASES
from distributed import Client, get_task_stream
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from studies import X, logistic, parametric, study

from npcausal import LearnerError, ate, att, ivlate
from npcausal.calculus import E, col, estimate
from npcausal.data import read_partitions, sample


@contextmanager
def time_limit(seconds=180):
    """Fail where a cluster would keep the caller waiting for ever."""
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"Over {seconds} seconds."))
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


@pytest.fixture(autouse=True)
def limited():
    with time_limit():
        yield


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with time_limit():
        client = Client(host="127.0.0.1", silence_logs=50, **settings)
    yield client
    with time_limit():
        client.close()


@pytest.fixture
def long_data(monkeypatch):
    """Partitions are scored in place only if the data is long."""
    monkeypatch.setattr(sample, "LONG", 0)


def watched(folder, stop_once=False):
    """A linear model that notes each process that fits it, and may kill the third fit's."""

    class Watched(LinearRegression):
        def fit(self, x, y, sample_weight=None):
            fits = len(list(Path(folder).iterdir()))
            Path(folder, f"{os.getpid()} {time.time_ns()}").touch()
            if stop_once and fits >= 2 and not Path(folder, "0 stopped").exists():
                Path(folder, "0 stopped").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().fit(x, y, sample_weight)

    return parametric() | {"outcome_learner": Watched()}


def processes(folder):
    return {int(path.name.split()[0]) for path in folder.iterdir()}


@pytest.mark.parametrize(
    "name", ["ivlate", "ipsi", "gformula", "ctseff", "cdensity", "optimal_rule", "entropy"]
)
def test_the_backend_gives_the_local_numbers(client, name):
    case = CASES[name]
    options = {"nsplits": 2, "repeats": 2, "weights": "w"}
    local = case.fit_default(case.study(), **options)
    with joblib.parallel_config("dask"), get_task_stream(client) as stream:
        remote = case.fit_default(case.study(), **options)
    assert any("_on_worker" in str(record["key"]) for record in stream.data)
    assert_frame_equal(remote.res, local.res, check_exact=True)
    assert str(remote.diagnostics) == str(local.diagnostics)


def test_a_derived_estimand_runs_on_the_backend(client):
    estimand = E(E(E(col("y"), X, col("a") == 1), "x1", col("a") == 0) ** 2)
    with joblib.parallel_config("dask"):
        remote = estimate(estimand, study(), **parametric())
    assert_frame_equal(
        remote.res, estimate(estimand, study(), **parametric()).res, check_exact=True
    )


def test_folds_and_repeats_run_on_the_workers_with_the_data_sent_once(
    client, tmp_path, monkeypatch
):
    import cloudpickle

    sizes, dumps = [], cloudpickle.dumps
    monkeypatch.setattr(
        cloudpickle, "dumps", lambda *a, **k: sizes.append(len(b := dumps(*a, **k))) or b
    )
    data = study(2000).join(
        pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 60))).add_prefix("v")
    )
    x = data.filter(regex="^[xv]").to_numpy()
    with joblib.parallel_config("dask"):
        ate(data["y"], data["a"], x, repeats=3, **watched(tmp_path))
    assert len(list(tmp_path.iterdir())) == 2 * 5 * 3
    assert processes(tmp_path) == set(client.run(os.getpid).values())
    assert x.nbytes < sum(sizes) < 1.5 * x.nbytes


def test_a_failure_on_a_worker_keeps_its_cause(client):
    class Broken(LinearRegression):
        def fit(self, x, y):
            raise ArithmeticError("no luck")

    with joblib.parallel_config("dask"), pytest.raises(LearnerError, match="no luck") as failure:
        ate("y", "a", X, data=study(), outcome_learner=Broken())
    assert isinstance(failure.value.__cause__, ArithmeticError)


def messy(n=1500, **design):
    """Sorted, so that each partition lacks some labels and gaps."""
    data = study(n, **design)
    data["region"] = pd.cut(data["x3"], [-9, -1, 0, 2.5, 9], labels=list("NESW")).astype(str)
    data["x2"] = data["x2"].where(data["x3"] > -1.5)
    data["w"] *= data["x1"] < 2
    return data.sort_values("x3", ignore_index=True)


@pytest.mark.parametrize(
    ("function", "columns"), [(ate, ("y", "a")), (att, ("y", "a")), (ivlate, ("y", "a", "z"))]
)
@pytest.mark.parametrize("default", [False, True])
def test_partitions_give_the_numbers_of_a_local_frame(
    client, long_data, function, columns, default
):
    instrument = function is ivlate
    data = messy(instrument=instrument, missing=True)
    options = {
        "weights": "w",
        "clusters": "site",
        "missing": "mar",
        "nsplits": 2,
    }
    options |= {} if default else parametric(instrument, missing=True)
    local, remote = (
        function(*columns, [*X, "region"], data=each, **options)
        for each in (data, dd.from_pandas(data, npartitions=3))
    )
    assert_frame_equal(remote.res, local.res, rtol=1e-6)
    assert_frame_equal(remote.nuis, local.nuis, rtol=1e-6)
    assert_frame_equal(remote.diagnostics.balance, local.diagnostics.balance, rtol=1e-6)
    assert remote.notes == local.notes


def test_learners_get_a_bounded_sample_and_every_row_is_scored(client, tmp_path, monkeypatch):
    monkeypatch.setattr(read_partitions, "MOST_SUBSAMPLE_CELLS", 3 * 3 * 1500)
    rng, n = np.random.default_rng(0), 60_000
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=X)
    pi, risk = expit(data["x1"] - 3), expit(data["x1"] + data["x2"] - 2)
    data = data.assign(a=rng.random(n) < pi, y=rng.random(n) < risk)
    for at, part in enumerate(np.array_split(np.arange(n), 6)):
        data.iloc[part].to_parquet(tmp_path / f"{at}.parquet")

    class Bounded(type(logistic())):
        def fit(self, x, y):
            assert len(x) < 3500
            return super().fit(x, y)

    learners = {"outcome_learner": Bounded(), "treatment_learner": Bounded()}
    fit = att("y", "a", X, data=dd.read_parquet(tmp_path), calibrate=False, **learners)
    assert "To fit on one worker" in str(fit)
    assert np.abs(np.log(fit.nuis["pi_True"].to_numpy() / pi)).mean() < 0.08
    assert np.abs(fit.nuis["mu_False"].to_numpy() - risk).mean() < 0.02
    assert abs(fit.effect.est) < 3 * fit.effect.se < 0.025


def test_the_cluster_holds_nothing_after_a_call(client, long_data):
    with joblib.parallel_config("dask"):
        fits = [
            ate("y", "a", X, data=data, nsplits=2, **parametric())
            for data in (study(), dd.from_pandas(study(), npartitions=2))
        ]
    gc.collect()  # the tracebacks of earlier tests
    while client.cluster.scheduler.tasks:
        time.sleep(0.05)
    assert fits[0].effect.est == pytest.approx(fits[1].effect.est, abs=fits[0].effect.se)


# Last, so that no other test waits for the worker to start again.
@pytest.mark.parametrize("partitioned", [False, True])
def test_a_worker_that_dies_mid_run_changes_nothing(client, long_data, tmp_path, partitioned):
    data = dd.from_pandas(study(2000), npartitions=4) if partitioned else study(2000)
    with dask.config.set(scheduler="synchronous"), warnings.catch_warnings(action="ignore"):
        expected = ate("y", "a", X, data=data, **parametric())
    client.wait_for_workers(2)
    with joblib.parallel_config("dask"):
        found = ate("y", "a", X, data=data, **watched(tmp_path, stop_once=True))
    assert (tmp_path / "0 stopped").exists()
    assert_frame_equal(found.res, expected.res, check_exact=True)
