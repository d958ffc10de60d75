"""Cross-fit an estimand: learn its nuisances in folds, and score each fold's held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.chain import Chain
from npcausal.crossfit.folds import assign_folds
from npcausal.crossfit.options import Options
from npcausal.crossfit.parallel import one_thread
from npcausal.crossfit.record import Split
from npcausal.crossfit.scoring import Score, mean_scores, score_split
from npcausal.crossfit.side_by_side import SideBySide
from npcausal.crossfit.stages import SecondStage, staged_splits
from npcausal.crossfit.targeting import target_split
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import Estimand, Link

type Method = Literal["onestep", "tmle"]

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
    second_stage: SecondStage | None = None,
    **score_keywords: object,
) -> CrossFit:
    """Estimate `estimand` on `sample`. Everything that can be refused is, before the first fit.

    A `second_stage` learns further nuisances in each fold, from that fold's fits of the others.
    """
    if not isinstance(method, str) or method not in get_args(Method.__value__):
        raise ValueError(f"method must be one of {get_args(Method.__value__)}; got {method!r:.60}.")
    rng = np.random.default_rng(options.random_state)
    requests = estimand.learn(sample)
    plans = draw_splits(sample, options, rng)
    if options.nsplits == 1:
        options = replace(options, calibrate=False)  # in-sample predictions would flatter it
    linked = any(isinstance(request, Link) for request in requests.values())
    learning = (Chain if linked else SideBySide)(requests, sample, options, plans)  # type: ignore[arg-type]

    splits: list[Split] = []
    scores: list[dict[str, FloatArray]] = []
    plugins: list[dict[str, float]] = []
    score = partial(estimand.score, **score_keywords)
    plugin: Score = partial(getattr(estimand, "plugin", lambda *_, **__: {}), **score_keywords)
    with one_thread():
        learned = learning.splits(rng)
        if second_stage is not None:
            learned = staged_splits(requests, sample, plans, options, second_stage)
        for split in learned:
            if not splits:
                notes = learning.check_overlap(split)
                corrections = learning.corrections() if options.calibrate else {}
            plugins.append(mean_scores(plugin, sample, split))
            if method == "tmle":
                parts = estimand.targeting(sample, **split.values)  # type: ignore[attr-defined]
                split, values = target_split(score, plugin, parts, sample, split, corrections)
            else:
                values = score_split(score, sample, split, corrections)
            splits.append(split)
            scores.append(values)
        means = score_means(scores, sample)
        for name in plugins[0]:
            means[name] = means[name].with_plugin([each[name] for each in plugins])
        if options.nsplits == 1 and learning.models:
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
