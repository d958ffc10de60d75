"""Fit every model in every fold, and leave out the members that fail or clearly lose."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress
from time import thread_time
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from npcausal._typing import FloatArray, IntArray
from npcausal._warnings import warn
from npcausal.crossfit.folds import train_test_rows
from npcausal.crossfit.models import ALL_ARMS, Model, Records
from npcausal.crossfit.options import Options
from npcausal.crossfit.workers import Workers
from npcausal.data.sample import Sample
from npcausal.learners.stacking import contenders, indispensable

# Below this many covariate values, threads spend longer waiting for Python than they save.
_SMALL_JOB_CELLS = 100_000
# Above this many, a member is ruled out of the stack on less evidence.
_QUICK_RULING_CELLS = 150_000
# A gain that this many held-out rows cannot show is too small to be worth a member's fits.
_DECISIVE_ROWS = 15_000
_PROGRESS_DELAY_SECONDS = 2
_REPEATS_ON_A_CLUSTER = 10  # fitted at once, and so held in memory at once

# Model → member → rows × the model's columns.
type Predictions = dict[Model, dict[str, FloatArray]]


class LearnerError(RuntimeError):
    """A learner failed, or predicted something that is not a finite number."""


class _Failure(NamedTuple):
    message: str
    cause: Exception  # apart, because pickling an error loses its cause


type _Result = tuple[FloatArray | _Failure, Records, float]


def one_thread() -> Any:
    """Hold numerical libraries to one thread, so that no sum depends on `n_jobs`."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the pools is slow, and only an import can add one."""
    return ThreadpoolController()


def job_count(sample: Sample, options: Options) -> int:
    return options.n_jobs or (1 if sample.x.matrix.size < _SMALL_JOB_CELLS else -1)


def held_out_predictions(
    models: Sequence[Model],
    sample: Sample,
    splits: Sequence[tuple[IntArray, int]],
    options: Options,
    meanwhile: Sequence[Callable[[], object]] = (),
) -> Iterator[Predictions]:
    """Yield the predictions for each split, given as its folds and seed.

    A member that fails is dropped from its stack, with one warning at the end.
    """
    if not models:
        yield from ({} for _ in splits)
        return
    workers = Workers(sample, (models, splits), job_count(sample, options), meanwhile)
    failures: dict[str, LearnerError] = {}
    predictions: Predictions = {}
    n_fits = len(models) * sum(int(folds.max()) + 1 for folds, _ in splits)
    together = _REPEATS_ON_A_CLUSTER if workers.on_dask else 1
    with _progress_bar(n_fits, options.progress) as bar:
        for first in range(0, len(splits), together):
            repeats = range(len(splits))[first : first + together]
            progress = [[_Progress(m, at, r) for at, m in enumerate(models)] for r in repeats]
            _fit(list(chain(*progress)), sample, splits, workers, bar, failures)
            for repeat in repeats:
                folds = splits[repeat][0]
                predictions = {each.model: each.finish(folds) for each in progress.pop(0)}
                yield predictions
    # A later pass over the same models must not meet, and report, the same failure again.
    for model, kept in predictions.items():
        model.members[:] = [m for m in model.members if m.name in kept or m.name not in failures]
    inner = {name: why for model in models for name, why in model.inner_failures.items()}
    for failure in (inner | failures).values():
        warn(f"A member was dropped from the stack. {failure}")


class _Progress:
    """What one model has predicted and recorded so far, in one repeat."""

    def __init__(self, model: Model, position: int, repeat: int) -> None:
        self.model, self.position, self.repeat = model, position, repeat
        self.by_member: dict[str, dict[int, FloatArray]] = {m.name: {} for m in model.members}
        self.records: list[Records] = []
        self.seconds: dict[str, float] = {}  # of each member's latest fit

    def finish(self, folds: IntArray) -> dict[str, FloatArray]:
        for records in self.records:
            self.model.add_records(records)
        predictions: dict[str, FloatArray] = {}
        for name, by_fold in self.by_member.items():
            predictions[name] = np.empty((len(folds), len(self.model.columns)))
            for fold in list(by_fold):
                predictions[name][np.flatnonzero(folds == fold)] = by_fold.pop(fold)
        return predictions


def _fit(
    progress: Sequence[_Progress],
    sample: Sample,
    splits: Sequence[tuple[IntArray, int]],
    workers: Workers,
    bar: tqdm,
    failures: dict[str, LearnerError],
) -> None:
    """Fit the first fold, rule out the built-in members that lost it, and fit the others."""

    def run(fits: Sequence[tuple[_Progress, int]]) -> None:
        tasks = [(each, fold, name) for each, fold in fits for name in each.by_member]
        # The slowest go first, so that no thread is left with one at the end.
        tasks.sort(key=lambda task: -task[0].seconds.get(task[2], 0))
        last_of_fold = {(each, fold): at for at, (each, fold, _) in enumerate(tasks)}

        def collect(position: int, result: _Result) -> None:
            (each, fold, name), (predicted, records, seconds) = tasks[position], result
            each.seconds[name] = seconds
            each.records.append(records)
            if name in each.by_member and not isinstance(predicted, _Failure):
                each.by_member[name][fold] = predicted
            elif name in each.by_member:
                assert isinstance(predicted, _Failure)
                if len(each.by_member) == 1:
                    raise LearnerError(predicted.message) from predicted.cause
                del each.by_member[name]
                failures.setdefault(name, LearnerError(predicted.message))
            bar.update(position == last_of_fold[each, fold])

        workers.run(_fit_fold, [(e.position, name, e.repeat, k) for e, k, name in tasks], collect)

    def later_folds(each: _Progress) -> range:
        return range(each in racing, splits[each.repeat][0].max() + 1)

    racing = [
        each
        for each in progress
        if len(each.by_member) > 1
        and each.model.members[0].built_in
        and splits[each.repeat][0].any()
    ]
    # Threads that each save and restore the warning filters can leave the wrong ones behind.
    with warnings.catch_warnings():
        run([(each, 0) for each in racing])
        for each in racing:
            rows = np.flatnonzero(splits[each.repeat][0] == 0)
            each.by_member = _contenders(each.model, each.by_member, rows, sample)
        run([(each, fold) for each in progress for fold in later_folds(each)])


def _contenders(
    model: Model, by_member: dict[str, dict[int, FloatArray]], rows: IntArray, sample: Sample
) -> dict[str, dict[int, FloatArray]]:
    """Leave out the members that clearly lost on the first fold's rows, and save their fits."""
    predicted, errors = np.zeros((len(sample), len(model.columns))), []
    for by_fold in by_member.values():
        predicted[rows] = by_fold[0]
        errors.append(model.errors(predicted)[rows])
    if len(rows) > _DECISIVE_ROWS:
        kept = indispensable(np.array(errors), sample.weights[rows])
        return dict(compress(by_member.items(), kept))
    # Losing a member by chance makes the estimate depend more on the seed. That is a fair
    # price only where the fits are slow.
    margin = 1.5 if sample.x.matrix.size > _QUICK_RULING_CELLS else 3
    return dict(
        compress(by_member.items(), contenders(np.array(errors), sample.weights[rows], margin))
    )


class _Bar(tqdm):
    monitor_interval = 0  # or tqdm starts a thread that outlives the call


def _progress_bar(total: int, progress: bool | None) -> tqdm:
    in_notebook = "ipykernel" in sys.modules
    # With disable=None, tqdm shows the bar in a terminal only.
    disable = (False if in_notebook else None) if progress is None else not progress
    delay = 0 if progress else _PROGRESS_DELAY_SECONDS
    return _Bar(
        total=total,
        desc="Cross-fitting",
        unit="fit",
        leave=False,
        disable=disable,
        delay=delay,
        miniters=1,
    )


def _fit_fold(
    sample: Sample,
    shared: tuple[Sequence[Model], Sequence[tuple[IntArray, int]]],
    position: int,
    name: str,
    repeat: int,
    fold: int,
) -> _Result:
    """One member's predictions in one fold. It changes nothing, so it may run anywhere."""
    model, (folds, seed) = shared[0][position].without_records(), shared[1][repeat]
    member = next(member for member in model.members if member.name == name)
    (train, test), start = train_test_rows(folds, fold), thread_time()
    predicted: FloatArray | _Failure
    with one_thread():
        try:
            predicted = model.checked_predict(member, sample, train, test, seed + fold)
        except Exception as error:
            arm = "" if model.label == ALL_ARMS else f", arm {model.label!r}"
            message = (
                f"{name} failed on the {model.role} nuisance {model.nuisance!r}{arm}, "
                f"in fold {fold + 1} of {folds.max() + 1}: {type(error).__name__}: {error}"
            )
            predicted = _Failure(message, error)
    return predicted, model.records, thread_time() - start
