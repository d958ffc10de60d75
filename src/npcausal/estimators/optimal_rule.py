"""Whom to treat, and what is gained by choosing."""

from collections.abc import Iterator
from typing import Unpack, cast

import numpy as np
import pandas as pd

from npcausal._checks import check_flag
from npcausal._typing import Columns, FloatArray, Learner
from npcausal.crossfit.engine import cross_fit
from npcausal.crossfit.options import Options
from npcausal.crossfit.record import Split
from npcausal.data.sample import Sample
from npcausal.estimators.cate import sample_for_learner
from npcausal.estimators.effect_learner import EffectLearner, EffectSplit
from npcausal.estimators.keywords import ArmKeywords, shared_keywords
from npcausal.influence.cate import pseudo_outcome
from npcausal.influence.optimal_rule import OVER_ALL, OVER_NONE, VALUE, RuleValue
from npcausal.results.rule_fit import RuleFit


@shared_keywords
def optimal_rule(
    y: Columns,
    a: Columns,
    x: Columns = None,
    v: Columns = None,
    *,
    smaller_is_better: bool = False,
    final_learner: Learner = "auto",
    **options: Unpack[ArmKeywords],
) -> RuleFit:
    """Learn whom to treat from `v`, and estimate the mean outcome under that rule.

    The best rule treats where E{Y(1) − Y(0) | V} has the better sign. Each fold learns that
    effect on its training rows by the DR-learner, and its rule is scored on its held-out rows.
    The estimand is the mean outcome under the learned rules, which is never better than the best
    rule's and approaches it as the sample grows. The assumptions are those of `ate`, given `x`
    and `v` together.

    Parameters
    ----------
    y : array or column name
        The outcome, continuous or binary.
    a : array or column name
        The treatment, with two arms.
    x : array, frame or list of column names, optional
        Covariates measured before treatment.
    v : array, frame, column name or list of names, optional
        What the rule may use; all of `x` by default. Those not in `x` are added to it.
    smaller_is_better : bool, default False
        Seek the smallest mean outcome, as for deaths. A gain is then a reduction.
    final_learner : estimator or "auto", default "auto"
        A regressor of the doubly robust scores on `v`. A shallow tree gives a readable rule.
    **options

    Returns
    -------
    RuleFit
        Rows ``Value``, ``Gain over treating all`` and ``Gain over treating none``; a positive
        gain favours the rule. ``predict(v)`` recommends an arm.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import optimal_rule
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=(1000, 2)), rng.choice(["placebo", "drug"], size=1000)
    >>> y = (a == "drug") * 2 * x[:, 0] + x[:, 1] + rng.normal(size=1000)
    >>> fit = optimal_rule(y, a, x, treated="drug")
    >>> fit["Gain over treating all"].ci()[0] > 0.5
    True
    >>> fit.predict([[1, 0], [-1, 0]]).tolist()
    ['drug', 'placebo']
    """
    settings = Options(**options)
    check_flag("smaller_is_better", smaller_is_better)
    sample = sample_for_learner("optimal_rule", y, a, x, v, settings)
    learner = EffectLearner.of("auto" if final_learner is None else final_learner, sample, settings)
    estimand = RuleValue(-1 if smaller_is_better else 1)
    fitted = cross_fit(estimand, sample, settings, second_stage=learner.in_folds)
    rows, splits = dict(fitted.estimates), cast(list[EffectSplit], fitted.splits)

    if settings.calibrate:
        missed = [
            estimand.learning_variance(sample, _pseudo_outcome(sample, split), split.by_fold)
            for split in splits
        ]
        # One source of error in the value, which both gains inherit.
        error = (0 * rows[VALUE]).with_extra_variance(missed)
        signs = {VALUE: 1, OVER_ALL: estimand.sign, OVER_NONE: estimand.sign}
        rows = {name: row + signs[name] * error for name, row in rows.items()}
    treated = np.mean([estimand.treats(split.values["tau"][:, 0]) for split in splits], axis=0)
    share = float(np.average(treated, weights=sample.weights))
    return RuleFit(
        "Learned treatment rule",
        rows,
        sample,
        [Split(split.folds, split.nuisances) for split in splits],
        settings.ci_level,
        VALUE,
        [*_notes(sample, share, estimand.sign, settings), *fitted.notes],
        learned=learner.averaged([model for split in splits for model in split.models]),
        treats=estimand.treats,
        arms=_arms_as_given(sample),
        share_treated=share,
    )


def _arms_as_given(sample: Sample) -> pd.Series:
    given, rows = sample.as_given["a"], [int(np.argmax(sample.a == arm)) for arm in (0, 1)]
    return pd.Series(given.column.array[rows], name=given.name_of(0) if given.named else "a")


def _pseudo_outcome(sample: Sample, split: Split) -> FloatArray:
    return pseudo_outcome(sample, **{k: each for k, each in split.values.items() if k != "tau"})


def _notes(sample: Sample, share: float, sign: int, options: Options) -> Iterator[str]:
    untreated, treated = sample.arms
    yield (
        f"{'Larger' if sign > 0 else 'Smaller'} outcomes count as better. The rule gives "
        f"{treated!r} (treating) to {share:.1%} and {untreated!r} to the rest."
    )
    if share in (0, 1):
        yield (
            f"The learned rule treats {'all' if share else 'none'}, so it gains nothing over that. "
            "This does not show that no rule could."
        )
    if options.nsplits == 1:
        yield "The rule is scored on the rows that it was learned from, which flatters it."
