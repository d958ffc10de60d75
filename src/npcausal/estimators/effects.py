"""Treatment effects under no unmeasured confounding, for four target populations."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np

from npcausal._typing import Columns
from npcausal.crossfit.engine import Method, cross_fit
from npcausal.crossfit.options import Options
from npcausal.data.sample import Sample
from npcausal.estimators.keywords import ArmKeywords, shared_keywords
from npcausal.estimators.shared import sample_from
from npcausal.influence import atc as on_controls
from npcausal.influence import ate as on_everyone
from npcausal.influence import ato as on_overlap
from npcausal.influence import att as on_treated
from npcausal.influence.protocol import Estimand
from npcausal.results.effect_fit import EffectFit

ATE_TITLE = "Average treatment effect"


@shared_keywords
def ate(
    y: Columns,
    a: Columns,
    x: Columns = None,
    *,
    method: Method = "onestep",
    **options: Unpack[ArmKeywords],
) -> EffectFit:
    """Estimate the mean outcome under each arm, and every contrast between arms.

    The estimand is E{Y(a)} = E{E(Y | X, A=a)}. It is the mean outcome had everyone been given
    arm a if there is no unmeasured confounding given `x`, everyone had some chance of each arm,
    and nobody's outcome depends on another's treatment. The estimate is consistent if either
    the propensity or the outcome regression is; the interval needs both.

    Parameters
    ----------
    y : array or column name
        The outcome, continuous or binary.
    a : array or column name
        The treatment, with two or more arms.
    x : array, frame or list of column names, optional
        Covariates measured before treatment: numbers, text, categories or dates, with gaps.
    method : {"onestep", "tmle"}, default "onestep"
        How the plug-in estimate is corrected. Targeting keeps each mean inside the outcome's
        range; the two agree in large samples.
    **options

    Returns
    -------
    EffectFit
        Rows ``E{Y(a)}`` for each arm, then ``E{Y(b)-Y(a)}`` for each pair. The headline
        ``effect`` is the last arm against the first.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(1000, 3))
    >>> a = rng.binomial(1, 1 / (1 + np.exp(-x[:, 0])))
    >>> y = 2 * a + x[:, 0] + rng.normal(size=1000)
    >>> fit = ate(y, a, x)
    >>> list(fit.res.index)
    ['E{Y(0)}', 'E{Y(1)}', 'E{Y(1)-Y(0)}']
    >>> round(fit.effect.est)
    2
    """
    settings = Options(**options)
    sample = sample_from(y, a, x, settings, in_place=True)
    headline = f"E{{Y({sample.arms[-1]})-Y({sample.arms[0]})}}"
    return _effect_fit(ATE_TITLE, on_everyone, sample, settings, method, headline)


@shared_keywords
def att(
    y: Columns,
    a: Columns,
    x: Columns = None,
    *,
    method: Method = "onestep",
    **options: Unpack[ArmKeywords],
) -> EffectFit:
    """Estimate the average effect of treatment on those who were treated.

    The estimand is E{Y − Y(0) | A=1} = E{Y − E(Y | X, A=0) | A=1}. It assumes no unmeasured
    confounding of Y(0) given `x`, that every treated unit could have been a control, and no
    interference. Controls need no counterpart among the treated. The estimate is consistent if
    either the propensity or the controls' outcome regression is; the interval needs both.

    Parameters
    ----------
    y : array or column name
        The outcome, continuous or binary.
    a : array or column name
        The treatment, with two arms.
    x : array, frame or list of column names, optional
        Covariates measured before treatment.
    method : {"onestep", "tmle"}, default "onestep"
        How the plug-in estimate is corrected. Targeting keeps each mean inside the outcome's
        range; the two agree in large samples.
    **options

    Returns
    -------
    EffectFit
        Rows ``E(Y|A=1)``, ``E{Y(0)|A=1}`` and ``E{Y-Y(0)|A=1}``, where 1 is the treated arm.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import att
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(1000, 3))
    >>> a = rng.binomial(1, 1 / (1 + np.exp(1 - x[:, 0])))
    >>> y = 2 * a + x[:, 0] + rng.normal(size=1000)
    >>> round(att(y, a, x).effect.est)
    2
    """
    settings = Options(**options)
    sample = sample_from(y, a, x, settings, in_place=True, two_arms="att")
    return _effect_fit("Average effect on the treated", on_treated, sample, settings, method)


@shared_keywords
def atc(
    y: Columns,
    a: Columns,
    x: Columns = None,
    *,
    method: Method = "onestep",
    **options: Unpack[ArmKeywords],
) -> EffectFit:
    """Estimate the average effect that treatment would have had on the controls.

    The estimand is E{Y(1) − Y | A=0} = E{E(Y | X, A=1) − Y | A=0}. It assumes no unmeasured
    confounding of Y(1) given `x`, that every control could have been treated, and no
    interference. The treated need no counterpart among the controls.

    Parameters
    ----------
    y : array or column name
        The outcome, continuous or binary.
    a : array or column name
        The treatment, with two arms.
    x : array, frame or list of column names, optional
        Covariates measured before treatment.
    method : {"onestep", "tmle"}, default "onestep"
        How the plug-in estimate is corrected. Targeting keeps each mean inside the outcome's
        range; the two agree in large samples.
    **options

    Returns
    -------
    EffectFit
        Rows ``E(Y|A=0)``, ``E{Y(1)|A=0}`` and ``E{Y(1)-Y|A=0}``, where 1 is the treated arm.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import atc
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(1000, 3))
    >>> a = rng.binomial(1, 1 / (1 + np.exp(-1 - x[:, 0])))
    >>> y = 2 * a + x[:, 0] + rng.normal(size=1000)
    >>> round(atc(y, a, x).effect.est)
    2
    """
    settings = Options(**options)
    sample = sample_from(y, a, x, settings, in_place=True, two_arms="atc")
    return _effect_fit("Average effect on the controls", on_controls, sample, settings, method)


@shared_keywords
def ato(y: Columns, a: Columns, x: Columns = None, **options: Unpack[ArmKeywords]) -> EffectFit:
    """Estimate the average effect among those who could well have been in either arm.

    The estimand is E[π(1 − π){Y(1) − Y(0)}]/E{π(1 − π)}, where π = P(A=1 | X). It assumes no
    unmeasured confounding given `x` and no interference, but overlap only somewhere. The target
    population is defined by π, so the propensity must be estimated consistently. Nothing is
    divided by π, so `clip` bounds only the probability that an outcome is observed.

    Parameters
    ----------
    y : array or column name
        The outcome, continuous or binary.
    a : array or column name
        The treatment, with two arms.
    x : array, frame or list of column names, optional
        Covariates measured before treatment.
    **options

    Returns
    -------
    EffectFit
        Rows ``E{Y(a)|overlap}`` for each arm, then ``E{Y(b)-Y(a)|overlap}``.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ato
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(1000, 3))
    >>> a = rng.binomial(1, 1 / (1 + np.exp(-5 * x[:, 0])))
    >>> y = 2 * a + x[:, 0] + rng.normal(size=1000)
    >>> round(ato(y, a, x).effect.est)
    2
    """
    settings = Options(**options)
    sample = sample_from(y, a, x, settings, in_place=True, two_arms="ato")
    return _effect_fit("Overlap-weighted average effect", on_overlap, sample, settings)


def _effect_fit(
    title: str,
    estimand: Estimand,
    sample: Sample,
    options: Options,
    method: Method = "onestep",
    effect: str | None = None,
) -> EffectFit:
    fitted = cross_fit(estimand, sample, options, method)
    mean_rows = list(fitted.estimates)[: len(sample.arms)]
    notes = [*fitted.notes, *_constant_outcome_notes(sample)]
    if sample.binary_outcome and any(not 0 <= fitted.estimates[r].est <= 1 for r in mean_rows):
        remedy = "" if estimand is on_overlap else ' method="tmle" keeps it inside.'
        notes.append(
            f"A risk is estimated outside [0, 1]: its arm has too few of one outcome.{remedy}"
        )
    if estimand is on_treated:
        mean_rows.reverse()
    if estimand in (on_treated, on_controls) and sample.arms != ("0", "1"):
        notes = [f"A=1 is {sample.arms[1]!r} and A=0 is {sample.arms[0]!r}.", *notes]
    means = dict(zip(sample.arms, mean_rows, strict=True))
    title += " (TMLE)" * (method == "tmle")
    return EffectFit(
        title, fitted.estimates, sample, fitted.splits, options.ci_level, effect, notes, means=means
    )


def _constant_outcome_notes(sample: Sample) -> Iterator[str]:
    for arm, label in enumerate(sample.arms):
        y = sample.y[(sample.a == arm) & sample.observed]
        if np.ptp(y) == 0:
            yield (
                f"The outcome is {y[0]:g} in all {len(y):,} observed rows of arm {label!r}, so "
                "that arm's mean has a standard error of zero. This is not certainty: intervals "
                "and p-values that involve the arm are too small."
            )
