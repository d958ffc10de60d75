"""Cross-fit an estimand: learn its nuisances in folds, and score each fold's held-out rows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from npcausal._typing import FloatArray
from npcausal.crossfit.folds import assign_folds, rows_by_fold
from npcausal.crossfit.options import DEFAULT_FOLDS, Options
from npcausal.crossfit.overlap import check_overlap
from npcausal.crossfit.parallel import held_out_predictions, one_thread
from npcausal.crossfit.plan import check_arm_sizes, plan_models
from npcausal.crossfit.pooling import pool, stack_weights_of
from npcausal.crossfit.record import Split
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import Estimand, Propensity


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The rows of a result's table, with what lies behind them."""

    estimates: Mapping[str, Estimate]
    splits: list[Split]
    notes: list[str]


def cross_fit(
    estimand: Estimand, sample: Sample, options: Options, **score_keywords: object
) -> CrossFit:
    """Estimate `estimand` on `sample`. Everything that can be refused is, before the first fit."""
    rng = np.random.default_rng(options.random_state)
    requests = estimand.nuisances(sample)
    models = [
        model
        for name, request in requests.items()
        for model in plan_models(name, request, sample, options)
    ]
    plans = [
        (assign_folds(sample, options, rng), int(rng.integers(2**30)))
        for _ in range(options.repeats)
    ]
    for request in requests.values():
        if isinstance(request, Propensity):
            check_arm_sizes(request, sample, plans[0][0], own_folds=options.folds is not None)

    weights = None
    splits: list[Split] = []
    scores: dict[str, FloatArray] = defaultdict(lambda: np.empty((options.repeats, len(sample))))
    with one_thread():
        if options.nsplits == 1:
            # In-sample predictions would flatter the most overfitted member, and any calibration.
            options = replace(options, calibrate=False)
            stacks = [model for model in models if len(model.members) > 1]
            inner = replace(options, nsplits=min(DEFAULT_FOLDS, len(sample)), folds=None)
            if stacks:
                plan = assign_folds(sample, inner, rng), plans[0][1]
                (predictions,) = held_out_predictions(stacks, sample, [plan], options)
                weights = stack_weights_of(predictions, sample)
        for repeat, predictions in enumerate(held_out_predictions(models, sample, plans, options)):
            folds = plans[repeat][0]
            nuisances = pool(requests, predictions, sample, options, weights)
            if repeat == 0:
                notes = check_overlap(requests, nuisances, sample, options)
            splits.append(Split(folds, nuisances))
            for rows in rows_by_fold(folds):
                held_out = {name: nuisance.values[rows] for name, nuisance in nuisances.items()}
                scored = estimand.score(sample.take(rows), **held_out, **score_keywords)
                for name, values in scored.items():
                    scores[name][repeat, rows] = values
        means = {name: Estimate.from_scores(s, sample.units, name) for name, s in scores.items()}
        return CrossFit(estimand.finish(means, sample), splits, notes)
