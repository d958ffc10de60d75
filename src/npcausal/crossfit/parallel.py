"""Fit every model in every fold, within one budget of threads."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, takewhile
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal._warnings import warn
from npcausal.crossfit.folds import train_test_rows
from npcausal.crossfit.models import ALL_ARMS, Model
from npcausal.crossfit.options import Options
from npcausal.data.sample import Sample
from npcausal.learners.stacking import contenders

# Below this many covariate values, threads spend longer waiting for Python than they save.
_SMALL_JOB_CELLS = 100_000
# Above this many, a member is ruled out of the stack on less evidence.
_QUICK_RULING_CELLS = 150_000
_PROGRESS_DELAY_SECONDS = 2

# Model → member → rows × the model's columns.
Predictions: TypeAlias = dict[Model, dict[str, FloatArray]]


class LearnerError(RuntimeError):
    """A learner failed, or predicted something that is not a finite number."""


def one_thread() -> Any:
    """Hold numerical libraries to one thread, so that no sum depends on `n_jobs`."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the pools is slow, and only an import can add one."""
    return ThreadpoolController()


def held_out_predictions(
    models: Sequence[Model],
    sample: Sample,
    splits: Sequence[tuple[IntArray, int]],
    options: Options,
) -> Iterator[Predictions]:
    """Yield the predictions for each split, given as its folds and seed.

    A member that fails is dropped from its stack, with one warning at the end.
    """
    small = sample.x.matrix.size < _SMALL_JOB_CELLS
    n_jobs = options.n_jobs or (1 if small else -1)
    failures: dict[str, LearnerError] = {}
    predictions: Predictions = {}
    n_fits = len(models) * sum(int(folds.max()) + 1 for folds, _ in splits)
    with _progress_bar(n_fits, options.progress) as bar:
        for folds, seed in splits:
            predictions = _predict_split(models, sample, folds, seed, n_jobs, bar, failures)
            yield predictions
    # A later pass over the same models must not meet, and report, the same failure again.
    for model, kept in predictions.items():
        model.members[:] = [m for m in model.members if m.name in kept or m.name not in failures]
    inner = {name: why for model in models for name, why in model.inner_failures.items()}
    for failure in (inner | failures).values():
        warn(f"A member was dropped from the stack. {failure}")


def _predict_split(
    models: Sequence[Model],
    sample: Sample,
    folds: IntArray,
    seed: int,
    n_jobs: int,
    bar: tqdm,
    failures: dict[str, LearnerError],
) -> Predictions:
    predictions: Predictions = {
        model: {m.name: np.zeros((len(sample), len(model.columns))) for m in model.members}
        for model in models
    }
    fatal: list[LearnerError] = []

    def run(stage: Sequence[int]) -> None:
        tasks = [(model, list(predictions[model]), fold) for model in models for fold in stage]
        # After a fatal failure nothing new starts, and no thread is left running.
        results = Parallel(n_jobs, prefer="threads", return_as="generator")(
            delayed(_fit_fold)(model, names, sample, folds, fold, seed + fold)
            for model, names, fold in takewhile(lambda _: not fatal, tasks)
        )
        for by_member, (model, _, fold) in zip(results, tasks, strict=False):
            kept = predictions[model]
            for name in list(kept):
                if not isinstance(result := by_member[name], LearnerError):
                    kept[name][folds == fold] = result
                elif len(kept) > 1:
                    del kept[name]
                    failures.setdefault(name, result)
                else:
                    fatal.append(result)
            bar.update()
        if fatal:
            raise fatal[0]

    remaining = list(range(folds.max() + 1))
    racing = [model for model in models if len(model.members) > 1 and model.members[0].built_in]
    # Threads that each save and restore the warning filters can leave the wrong ones behind.
    with warnings.catch_warnings():
        if racing and len(remaining) > 1:
            run([remaining.pop(0)])
            for model in racing:
                predictions[model] = _contenders(model, predictions[model], folds == 0, sample)
        run(remaining)
    return predictions


def _contenders(
    model: Model, by_member: dict[str, FloatArray], rows: BoolArray, sample: Sample
) -> dict[str, FloatArray]:
    """Leave out the built-in members that clearly lost on these rows, and save their other fits."""
    errors = np.stack([model.errors(predicted)[rows] for predicted in by_member.values()])
    # Losing a member by chance makes the estimate depend more on the seed. That is a fair
    # price only where the fits are slow.
    margin = 1.5 if sample.x.matrix.size > _QUICK_RULING_CELLS else 3
    return dict(compress(by_member.items(), contenders(errors, sample.weights[rows], margin)))


def _progress_bar(total: int, progress: bool | None) -> tqdm:
    in_notebook = "ipykernel" in sys.modules
    # With disable=None, tqdm shows the bar in a terminal only.
    disable = (False if in_notebook else None) if progress is None else not progress
    delay = 0 if progress else _PROGRESS_DELAY_SECONDS
    return tqdm(
        total=total, desc="Cross-fitting", unit="fit", leave=False, disable=disable, delay=delay
    )


def _fit_fold(
    model: Model, names: list[str], sample: Sample, folds: IntArray, fold: int, seed: int
) -> dict[str, FloatArray | LearnerError]:
    train, test = train_test_rows(folds, fold)
    results: dict[str, FloatArray | LearnerError] = {}
    with one_thread():
        for member in (member for member in model.members if member.name in names):
            try:
                results[member.name] = model.checked_predict(member, sample, train, test, seed)
            except Exception as error:
                arm = "" if model.label == ALL_ARMS else f", arm {model.label!r}"
                failure = LearnerError(
                    f"{member.name} failed on the {model.role} nuisance {model.nuisance!r}{arm}, "
                    f"in fold {fold + 1} of {folds.max() + 1}: {type(error).__name__}: {error}"
                )
                failure.__cause__ = error
                results[member.name] = failure
    return results
