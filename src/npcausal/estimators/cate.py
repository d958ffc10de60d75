"""How the effect of treatment varies with chosen variables."""

from dataclasses import replace
from typing import Unpack, overload

import numpy as np

from npcausal._typing import Columns, Learner
from npcausal.crossfit.engine import cross_fit
from npcausal.crossfit.options import Options
from npcausal.data.modifiers import Schema, read_modifiers, refuse_constant
from npcausal.data.sample import Sample
from npcausal.data.working_model import WorkingModel
from npcausal.estimators.effect_learner import EffectLearner
from npcausal.estimators.keywords import ArmKeywords, shared_keywords
from npcausal.estimators.shared import sample_from
from npcausal.inference.projection import refuse_lone_units, whitening
from npcausal.influence import ate
from npcausal.influence.arm_means import at_own_arm
from npcausal.influence.cate import EffectProjection, within_arms
from npcausal.results.cate_fit import CateFit, LearnedCateFit
from npcausal.results.effect_profile import Profile


@overload
def cate(
    y: Columns,
    a: Columns,
    x: Columns = None,
    v: Columns = None,
    *,
    final_learner: None = None,
    **options: Unpack[ArmKeywords],
) -> CateFit: ...
@overload
def cate(
    y: Columns,
    a: Columns,
    x: Columns = None,
    v: Columns = None,
    *,
    final_learner: Learner,
    **options: Unpack[ArmKeywords],
) -> LearnedCateFit: ...
@shared_keywords
def cate(
    y: Columns,
    a: Columns,
    x: Columns = None,
    v: Columns = None,
    *,
    final_learner: Learner = None,
    **options: Unpack[ArmKeywords],
) -> CateFit | LearnedCateFit:
    """Estimate how the effect of treatment varies with `v`.

    The estimand is the least-squares projection of τ(V) = E{Y(1) − Y(0) | V} on the terms that
    `v` gives. Intervals cover that projection whether or not τ has its form. With a
    `final_learner` the estimand is τ itself, fitted by the DR-learner (Kennedy 2023), and the
    predictions have no intervals. The assumptions are those of `ate`, given `x` and `v` together.

    Parameters
    ----------
    y : array or column name
        The outcome, continuous or binary.
    a : array or column name
        The treatment, with two arms.
    x : array, frame or list of column names, optional
        Covariates measured before treatment.
    v : array, frame, column name, list of names or formula
        Effect modifiers measured before treatment; those not in `x` are added to it. One column
        of text, categories or booleans gives an effect per group. Other columns enter as main
        effects, or as a formula says: ``"bs(age, df=4) + sex"``. Names are looked up in `data`,
        or else in `x`. With a `final_learner` the default is all of `x`.
    final_learner : estimator or "auto", optional
        A regressor of the doubly robust scores on `v`. ``"auto"`` is the default ensemble.
    **options

    Returns
    -------
    CateFit
        A row per coefficient, with ``predict(v)`` and ``heterogeneity_pval``. ``effect`` is the
        average effect. With a `final_learner` that is the only row.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from npcausal import cate
    >>> rng = np.random.default_rng(0)
    >>> x = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["age", "bmi"])
    >>> a = rng.binomial(1, 1 / (1 + np.exp(-x["bmi"])))
    >>> y = a * (1 + 2 * x["age"]) + x["bmi"] + rng.normal(size=1000)
    >>> fit = cate(y, a, x, "age")
    >>> fit.res["est"].round().to_dict()
    {'Intercept': 1.0, 'age': 2.0}
    >>> fit.predict([0, 1], simultaneous=True)["est"].round().tolist()
    [1.0, 3.0]
    >>> fit.heterogeneity_pval < 0.001
    True
    """
    settings = Options(**options)
    if final_learner is not None:
        return _learned(sample_for_learner("cate", y, a, x, v, settings), final_learner, settings)
    if v is None:
        raise TypeError(
            "cate() needs `v`: columns, groups or a formula. To learn the effect from all of `x`, "
            'pass final_learner="auto".'
        )
    given, formula = read_modifiers(v, x, settings.data)
    return _projected(sample_from(y, a, x, settings, two_arms="cate", v=given), formula, settings)


def sample_for_learner(
    function: str, y: Columns, a: Columns, x: Columns, v: Columns, options: Options
) -> Sample:
    """Read a study whose modifiers go to a learner: `v`, or all of `x`."""
    if v is None:
        return sample_from(y, a, x, options, two_arms=function, v="x")
    given, formula = read_modifiers(v, x, options.data)
    if formula is not None:
        raise ValueError(
            f"`v` is the formula {formula!r}, but here a learner finds the form. Pass the "
            f"columns, {list(given.frame.columns)}, and put any terms in a final_learner pipeline."
        )
    return sample_from(y, a, x, options, two_arms=function, v=given)


def _projected(sample: Sample, formula: str | None, options: Options) -> CateFit:
    notes: list[str] = []
    refuse_constant(sample.as_given["v"])
    model, terms = WorkingModel.learn(sample.as_given["v"], formula, notes)
    # Without both arms, a group's effect is an extrapolation whose error the scores do not show.
    for arm, label in enumerate(sample.arms):
        rows = np.flatnonzero((sample.a == arm) & sample.observed)
        among = f" with an outcome in arm {label!r}"
        refuse_lone_units(terms[rows, None], sample.units.take(rows), model.names, among)
    shares = sample.weights[:, None] / sample.weights.sum()
    estimand = EffectProjection(model.names, whitening(terms[:, None], shares))
    sample = replace(sample, terms=terms)

    fitted = cross_fit(estimand, sample, options)
    means = fitted.estimates
    noise = 1 / at_own_arm(np.mean([split.values["pi"] for split in fitted.splits], 0), sample.a)
    jackknife = options.calibrate
    coefficients = estimand.coefficients(means, sample, jackknife=jackknife, noise=noise[:, None])
    return CateFit(
        f"Conditional effect of {sample.arms[1]!r} against {sample.arms[0]!r}",
        coefficients,
        model,
        sample,
        fitted.splits,
        options.ci_level,
        None,
        [*notes, *fitted.notes],
        average=within_arms(means["D"], sample).named(_contrast(sample)),
        heterogeneity_pval=estimand.heterogeneity_pvalue(means, sample),
        profile=_profile(sample, model.schema),
    )


def _learned(sample: Sample, final_learner: Learner, options: Options) -> LearnedCateFit:
    learner = EffectLearner.of(final_learner, sample, options)
    fitted = cross_fit(ate, sample, options)
    seed = int(np.random.default_rng(options.random_state).integers(2**30))
    note = (
        "fit.predict(v) gives the learned effect, without intervals. For intervals, leave out "
        "final_learner and give `v` as groups or a formula."
    )
    return LearnedCateFit(
        "Conditional effect by the DR-learner",
        {_contrast(sample): fitted.estimates[_contrast(sample)]},
        sample,
        fitted.splits,
        options.ci_level,
        None,
        [note, *fitted.notes],
        learned=learner.on_all_rows(fitted.splits, seed),
        profile=_profile(sample, learner.features.schema),
    )


def _contrast(sample: Sample) -> str:
    return f"E{{Y({sample.arms[1]})-Y({sample.arms[0]})}}"


def _profile(sample: Sample, schema: Schema) -> Profile:
    given = sample.as_given["v"]
    return Profile.of(given.frame, schema.clean(given, allow_gaps=True))
