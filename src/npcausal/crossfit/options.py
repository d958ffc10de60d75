"""The keywords that the estimators share: their defaults, meanings and checks."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from numbers import Integral, Real
from types import GeneratorType
from typing import Any, Literal

import numpy as np

from npcausal._checks import is_count, is_flag
from npcausal._typing import Columns, Learner

DEFAULT_FOLDS = 5
MOST_REPEATS = 1000


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Keywords that mean the same in every estimator that takes them.

    Parameters
    ----------
    data : DataFrame, optional
        The frame (pandas, polars, Arrow or Dask) in which column names are looked up.
    outcome_learner : estimator, optional
        Any scikit-learn-compatible estimator, pipeline or search for the outcome regression.
        It is cloned, seeded and fitted per arm. A classifier contributes probabilities.
    treatment_learner : estimator, optional
        The same for the probability of treatment.
    instrument_learner : estimator, optional
        The same for the probability of the instrument.
    missingness_learner : estimator, optional
        The same for the probability that the outcome is observed, under ``missing="mar"``.
    density_learner : estimator, optional
        Any density estimator with ``score_samples``.
    sl_lib : list, optional
        Estimators, or R's names such as ``"SL.glm"`` and ``"SL.ranger"``, to stack for each
        nuisance that has no learner of its own. The default is the built-in ensemble.
    nsplits : int, default 5
        The number of stratified folds. 1 trains and predicts on every row.
    repeats : int, default 1
        The number of independent splits. The median estimate is reported, with the variance
        between splits added to its own.
    folds : array, column name or splitter, optional
        A fold label for each row, or a scikit-learn splitter that tests each row once.
    ps : float, array or column name, optional
        Known propensities, used as given: a column per arm or, with two arms, the probability
        of the treated one. With an instrument they are the instrument's.
    calibrate : bool, default True
        Calibrate the held-out propensities or densities, and remove the second-order bias.
        ``calibrate=False, clip=0`` gives the textbook estimator.
    clip : float, optional
        The least probability to divide by. The default is relative to the arm's share and
        shrinks with the sample size.
    allow_poor_overlap : bool, default False
        Warn, and do not raise, when much of the target population has no counterpart in
        another arm.
    reference : label, optional
        The arm that the others are compared with. The default is the first.
    treated : label, optional
        The treated arm. The default is the last.
    weights : array or column name, optional
        Sampling weights. Their scale is irrelevant, and a zero drops its row.
    clusters : array or column name, optional
        A label for each row's cluster. Folds hold whole clusters and variances are robust.
    missing : {"raise", "drop", "mar"}, default "raise"
        What to do with missing values of the outcome: refuse them, drop their rows, or adjust
        for them as missing at random given the covariates and the arm.
    ci_level : float, default 0.95
        The level of the printed intervals.
    random_state : int, Generator or None, default 0
        Seeds the folds and the learners, so that the same call gives the same numbers.
    n_jobs : int, optional
        The most threads to use; -1 is every core. The default uses every core unless the job
        is small. It never changes the result.
    progress : bool, optional
        Show a progress bar. The default shows one for long work in a terminal or notebook.
    """

    data: Columns = None
    outcome_learner: Learner = None
    treatment_learner: Learner = None
    instrument_learner: Learner = None
    missingness_learner: Learner = None
    density_learner: Learner = None
    sl_lib: Any = None
    nsplits: int = DEFAULT_FOLDS
    repeats: int = 1
    folds: Any = None
    ps: Columns = None
    calibrate: bool = True
    clip: float | None = None
    allow_poor_overlap: bool = False
    reference: Any = None
    treated: Any = None
    weights: Columns = None
    clusters: Columns = None
    missing: Literal["raise", "drop", "mar"] = "raise"
    ci_level: float = 0.95
    random_state: int | np.random.Generator | None = 0
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        seed, jobs = self.random_state, self.n_jobs
        valid = {
            "nsplits": (is_count(self.nsplits, 1), "a whole number from 1"),
            "repeats": (
                is_count(self.repeats, 1) and self.repeats <= MOST_REPEATS,
                f"a whole number from 1 to {MOST_REPEATS}",
            ),
            "folds": (
                not _is_other_cv(self.folds),
                "a label for each row or a splitter such as KFold(); a number goes in nsplits",
            ),
            # Each nuisance reads the list again, and its order decides the rounding.
            "sl_lib": (not isinstance(self.sl_lib, Iterator | Set), "a list"),
            "calibrate": (is_flag(self.calibrate), "True or False"),
            "allow_poor_overlap": (is_flag(self.allow_poor_overlap), "True or False"),
            "progress": (self.progress is None or is_flag(self.progress), "True, False or None"),
            "clip": (
                self.clip is None or (isinstance(self.clip, Real) and 0 <= self.clip < 0.5),
                "at least 0 and under 0.5, or None for an automatic bound",
            ),
            "ci_level": (
                isinstance(self.ci_level, Real) and 0 < self.ci_level < 1,
                "between 0 and 1, such as 0.95",
            ),
            "random_state": (
                isinstance(seed, np.random.Generator | np.random.RandomState | None)
                or is_count(seed, 0),
                "a whole number from 0, a numpy Generator or None",
            ),
            "n_jobs": (
                jobs is None or (isinstance(jobs, Integral) and not is_flag(jobs) and jobs != 0),
                "a number of threads, -1 for every core, or None",
            ),
        }
        for name, (is_valid, wanted) in valid.items():
            if not is_valid:
                raise ValueError(f"{name} must be {wanted}; got {getattr(self, name)!r:.60}.")
        self._refuse_contradictions()

    def _refuse_contradictions(self) -> None:
        contradictions = {
            "repeats needs new random folds, but folds fixes them. Leave out one of the two.": (
                self.repeats > 1 and self.folds is not None
            ),
            "repeats needs random folds, but nsplits=1 has none. Leave out one of the two.": (
                self.repeats > 1 and self.nsplits == 1
            ),
            "ps is used as given, but clip would change it. Leave out one of the two.": (
                self.ps is not None and bool(self.clip)
            ),
            'missingness_learner is used only with missing="mar". Add that, or leave it out.': (
                self.missingness_learner is not None and self.missing != "mar"
            ),
        }
        for message, applies in contradictions.items():
            if applies:
                raise ValueError(message)

    @property
    def splitter(self) -> Any:
        """`folds` if it is a scikit-learn splitter, and None otherwise."""
        return self.folds if hasattr(type(self.folds), "get_n_splits") else None

    @property
    def fold_labels(self) -> Columns:
        """`folds` if it labels the rows, and None otherwise."""
        return self.folds if self.splitter is None else None


def _is_other_cv(folds: object) -> bool:
    """Whether `folds` is a splitter's class, a count or (train, test) pairs."""
    first = folds[0] if isinstance(folds, list | tuple) and folds else None
    pairs = isinstance(first, list | tuple) and len(first) == 2 and np.ndim(first[0]) == 1
    return pairs or isinstance(folds, type | Integral | GeneratorType)
