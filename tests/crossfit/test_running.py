"""Threads, progress and failures."""

import io
import threading
import time
import warnings

import numpy as np
import pytest
from crossfit.mocks import Duck, DuckClassifier, Watched, broken, fit_ate
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier
from studies import TEXTBOOK, logistic, study
from threadpoolctl import threadpool_info, threadpool_limits

from npcausal import LearnerError
from npcausal.crossfit import parallel
from npcausal.crossfit.cloning import seeded_clone

pytestmark = pytest.mark.filterwarnings("error")


def pool_sizes():
    return {pool["num_threads"] for pool in threadpool_info()}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_n_jobs_is_the_whole_budget_of_threads(n_jobs):
    threads, sizes, together = set(), set(), threading.Barrier(n_jobs, timeout=30)

    def record(*_):
        together.wait()
        threads.add(threading.get_ident())
        sizes.update(pool_sizes())

    with threadpool_limits(2):
        before = pool_sizes()
        fit_ate(outcome_learner=Watched(record), nsplits=2, n_jobs=n_jobs)
        assert pool_sizes() == before
    assert (len(threads), sizes) == (n_jobs, {1})


def test_learners_lose_their_own_threads():
    search = GridSearchCV(LGBMRegressor(num_threads=8), {}, n_jobs=-1)
    given = seeded_clone(search, 0).get_params()
    assert given["n_jobs"] == given["estimator__n_jobs"] == given["estimator__num_threads"] == 1
    assert search.n_jobs == -1


def test_an_unset_thread_count_is_not_left_to_mean_every_core():
    assert seeded_clone(LGBMRegressor(), 0).n_jobs == 1


def test_threads_leave_the_warning_filters_as_they_were():
    def meddle(*_):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            time.sleep(0.002)

    before = list(warnings.filters)
    fit_ate(outcome_learner=Watched(meddle), n_jobs=4)
    assert warnings.filters == before


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("progress", "stream", "long", "shown"),
    [
        (True, io.StringIO, False, True),
        (None, Terminal, True, True),
        (None, Terminal, False, False),
        (None, io.StringIO, True, False),
        (False, Terminal, True, False),
    ],
)
def test_only_the_progress_bar_prints(progress, stream, long, shown, monkeypatch, capfd):
    monkeypatch.setattr("sys.stderr", errors := stream())
    monkeypatch.setattr(parallel, "_PROGRESS_DELAY_SECONDS", 0 if long else 60)
    fit_ate(progress=progress, repeats=2)
    assert "0/30" in errors.getvalue() if shown else not errors.getvalue()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_failure_names_the_nuisance_the_arm_and_the_fold(n_jobs):
    data = study()
    marked = data.query("a == 1 and fold == 1")["y"].iloc[0]

    def fail_without_the_marked_row(x, y, _):
        if y.mean() > 1 and marked not in y:
            raise ArithmeticError("no luck")

    message = "Watched failed on the outcome nuisance 'mu', arm '1', in fold 2 of 3: .*no luck"
    learner = Watched(fail_without_the_marked_row)
    with pytest.raises(LearnerError, match=message) as failure:
        fit_ate(data, outcome_learner=learner, folds="fold", n_jobs=n_jobs)
    assert isinstance(failure.value.__cause__, ArithmeticError)


def test_nothing_more_is_fitted_after_a_failure():
    fits = []
    learner = Watched(lambda *_: fits.append(1))
    with pytest.raises(LearnerError, match="treatment nuisance 'pi', in fold 1 of 5"):
        fit_ate(treatment_learner=broken(), outcome_learner=learner, n_jobs=1)
    assert not fits


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p[:, 1], "a column for each of 2 classes"),
        (lambda p: p[:1], "a column for each of 2 classes"),
        (lambda p: 100 * p, "sum to one"),
        (lambda p: p * np.nan, "NaN or infinite"),
    ],
)
def test_probabilities_that_are_none_are_refused(spoil, message):
    with pytest.raises(LearnerError, match=message):
        fit_ate(treatment_learner=DuckClassifier(logistic(), spoil))


def test_one_prediction_is_not_spread_over_every_row():
    class OneRow(Duck):
        def predict(self, x):
            return self.model.predict(x[:1])

    with pytest.raises(LearnerError, match=r"shape \(1, 1\), not \(60, 1\)"):
        fit_ate(outcome_learner=OneRow(LinearRegression()))


def test_dividing_by_a_probability_of_zero_is_explained():
    with pytest.raises(ValueError, match=r"treatment_learner gave \d+ rows no chance.*clip=0"):
        fit_ate(treatment_learner=DecisionTreeClassifier(), **TEXTBOOK)
