"""Cross-fit an estimand: learn its nuisances in folds, and score each fold's held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.correction import correction_basis
from npcausal.crossfit.folds import assign_folds
from npcausal.crossfit.models import Model, RegressionModel
from npcausal.crossfit.options import Options
from npcausal.crossfit.overlap import check_overlap
from npcausal.crossfit.parallel import held_out_predictions, one_thread
from npcausal.crossfit.plan import check_arm_sizes, plan_models
from npcausal.crossfit.pooling import inner_stack_weights, pool
from npcausal.crossfit.propensity import lower_bounds
from npcausal.crossfit.record import Split
from npcausal.crossfit.scoring import Score, mean_scores, score_split
from npcausal.crossfit.targeting import target_split
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import Estimand, Propensity

Method: TypeAlias = Literal["onestep", "tmle"]

WITHOUT_SPLITTING = (
    "With nsplits=1 each row is scored by models fitted on it. Intervals are valid for simple "
    "parametric learners, and too short for flexible ones."
)


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The rows of a result's table, with what lies behind them."""

    estimates: Mapping[str, Estimate]
    splits: list[Split]
    notes: list[str]


def cross_fit(
    estimand: Estimand,
    sample: Sample,
    options: Options,
    method: Method = "onestep",
    **score_keywords: object,
) -> CrossFit:
    """Estimate `estimand` on `sample`. Everything that can be refused is, before the first fit."""
    if not isinstance(method, str) or method not in get_args(Method):
        raise ValueError(f"method must be one of {get_args(Method)}; got {method!r:.60}.")
    rng = np.random.default_rng(options.random_state)
    requests = estimand.nuisances(sample)
    models = [
        model
        for name, request in requests.items()
        for model in plan_models(name, request, sample, options)
    ]
    plans = draw_splits(sample, options, rng)
    propensities = [request for request in requests.values() if isinstance(request, Propensity)]
    for request in propensities:
        lower_bounds(request, sample.weights, options.clip)  # refuses a clip that cannot hold
        for folds, _ in plans:
            check_arm_sizes(request, sample, folds, own_folds=options.folds is not None)

    weights = None
    splits: list[Split] = []
    scores: list[dict[str, FloatArray]] = []
    plugins: list[dict[str, float]] = []
    score = partial(estimand.score, **score_keywords)
    plugin: Score = partial(getattr(estimand, "plugin", lambda *_, **__: {}), **score_keywords)
    with one_thread():
        if options.nsplits == 1:
            # In-sample predictions would flatter any calibration.
            options = replace(options, calibrate=False)
            weights = inner_stack_weights(models, sample, options, rng, seed=plans[0][1])
        corrected = _corrected_models(models, sample) if options.calibrate and propensities else {}
        basis = correction_basis(sample, propensities[0].arms) if corrected else None
        for repeat, predictions in enumerate(held_out_predictions(models, sample, plans, options)):
            split = Split(plans[repeat][0], pool(requests, predictions, sample, options, weights))
            if repeat == 0:
                notes = check_overlap(requests, split.nuisances, sample, options)
            plugins.append(mean_scores(plugin, sample, split))
            if method == "tmle":
                parts = estimand.targeting(sample, **split.values)  # type: ignore[attr-defined]
                split, values = target_split(score, plugin, parts, sample, split, corrected, basis)
            else:
                values = score_split(score, sample, split, corrected, basis)
            splits.append(split)
            scores.append(values)
        means = score_means(scores, sample)
        for name in plugins[0]:
            means[name] = means[name].with_plugin([each[name] for each in plugins])
        if options.nsplits == 1 and models:
            notes.append(WITHOUT_SPLITTING)
        return CrossFit(estimand.finish(means, sample), splits, notes)


def draw_splits(
    sample: Sample, options: Options, rng: np.random.Generator
) -> list[tuple[IntArray, int]]:
    """Each repeat's folds, and the seed of its learners."""
    return [
        (assign_folds(sample, options, rng), int(rng.integers(2**30)))
        for _ in range(options.repeats)
    ]


def score_means(scores: Sequence[Mapping[str, FloatArray]], sample: Sample) -> dict[str, Estimate]:
    """The mean of each named score, from its values in every repeat."""
    return {
        name: Estimate.from_scores([each[name] for each in scores], sample.units, name)
        for name in scores[0]
    }


def _corrected_models(models: list[Model], sample: Sample) -> dict[str, list[RegressionModel]]:
    """The regression requests' models, unless known propensities leave no remainder."""
    corrected: dict[str, list[RegressionModel]] = {}
    if sample.known_propensity is None or not sample.observed.all():
        for model in models:
            if isinstance(model, RegressionModel) and model.role != "missingness":
                corrected.setdefault(model.nuisance, []).append(model)
    return corrected
