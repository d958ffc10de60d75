"""The local average treatment effect, from a binary instrument."""

from collections.abc import Iterator, Mapping
from typing import Unpack

import numpy as np

from npcausal._checks import check_flag
from npcausal._typing import Columns
from npcausal.crossfit.engine import Method, cross_fit
from npcausal.crossfit.options import Options
from npcausal.data.sample import Sample
from npcausal.estimators.keywords import InstrumentKeywords, shared_keywords
from npcausal.estimators.shared import sample_from
from npcausal.inference.estimate import Estimate
from npcausal.influence import ivlate as estimand
from npcausal.results.iv_fit import IVFit


@shared_keywords
def ivlate(
    y: Columns,
    a: Columns,
    z: Columns,
    x: Columns = None,
    *,
    project01: bool = True,
    method: Method = "onestep",
    **options: Unpack[InstrumentKeywords],
) -> IVFit:
    """Estimate the effect among compliers, and the instrument's strength and sharpness.

    The LATE is the instrument's average effect on the outcome divided by its average effect on
    the treatment, which is its strength. It equals E{Y(1) − Y(0) | complier} if, given `x`, the
    instrument is as good as random, can take either value, reaches the outcome only through
    the treatment, and moves everyone's treatment in one direction. Sharpness, from 0 to 1, is
    how well `x` picks out the compliers (Kennedy, Balakrishnan and G'Sell 2020).

    Parameters
    ----------
    y : array or column name
        The outcome, continuous or binary.
    a : array or column name
        The treatment taken, with two arms.
    z : array or column name
        The instrument, with two levels.
    x : array, frame or list of column names, optional
        Covariates measured before the instrument.
    project01 : bool, default True
        Make the fitted probabilities of treatment lie in [0, 1] and be monotone in `z`.
    method : {"onestep", "tmle"}, default "onestep"
        How the plug-in estimate is corrected. Targeting keeps the mean outcome and treatment at
        each level of `z` inside their ranges; the two agree in large samples.
    **options

    Returns
    -------
    IVFit
        Rows ``LATE``, ``Strength`` and ``Sharpness``. ``robust_ci`` is a confidence set for the
        LATE that stays valid when the instrument is weak.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ivlate
    >>> rng = np.random.default_rng(0)
    >>> x, hidden = rng.normal(size=(2000, 3)), rng.normal(size=2000)
    >>> z = rng.binomial(1, 0.5, size=2000)
    >>> a = (2 * z + hidden + x[:, 0] > 1).astype(int)
    >>> y = 2 * a + hidden + x[:, 0] + rng.normal(size=2000)
    >>> round(ivlate(y, a, z, x).effect.est)
    2
    """
    settings = Options(**options)
    check_instrument_arguments("ivlate", z, project01)
    sample = sample_from(y, a, x, settings, in_place=True, z=z, two_arms="ivlate")
    with np.errstate(divide="ignore", invalid="ignore"):  # sharpness is 0/0 under full compliance
        fitted = cross_fit(estimand, sample, settings, method, project01=project01)
    estimates = dict(fitted.estimates)
    if len(_levels_with_one_arm(sample)) == 2:
        estimates["Sharpness"] *= np.nan  # rounding can turn 0/0 into any number
    notes = [*_compliance_notes(sample, estimates), *fitted.notes]
    title = "Local average treatment effect" + " (TMLE)" * (method == "tmle")
    return IVFit(title, estimates, sample, fitted.splits, settings.ci_level, "LATE", notes)


def check_instrument_arguments(function: str, z: Columns, project01: bool) -> None:
    """Refuse what no estimator with an instrument can use."""
    check_flag("project01", project01)
    if z is None:
        raise TypeError(f"{function}() needs an instrument `z`. Without one, use ate or att.")


def _levels_with_one_arm(sample: Sample) -> dict[str, str]:
    """Each level of the instrument at which everyone is in the same arm, with that arm."""
    taken = {name: sample.a[sample.z == z] for z, name in enumerate(sample.instrument_levels)}
    return {level: sample.arms[a[0]] for level, a in taken.items() if np.ptp(a) == 0}


def _compliance_notes(sample: Sample, estimates: Mapping[str, Estimate]) -> Iterator[str]:
    if sample.arms != ("0", "1"):
        yield f"The LATE is the effect of {sample.arms[1]!r} against {sample.arms[0]!r}."
    fixed = _levels_with_one_arm(sample)
    if len(fixed) == 2:
        yield "Compliance is perfect: the LATE is the average effect, and sharpness is undefined."
        return
    for level, arm in fixed.items():
        yield f"Noncompliance is one-sided: everyone with instrument {level!r} is in arm {arm!r}."
    if estimates["Strength"].ci()[1] < 0:
        yield "The instrument's later level discourages treatment, so its strength is negative."
    if not len(sample.x.informative):
        yield "Without covariates the true sharpness is zero, and its row holds only noise."
    elif not 0 < estimates["Sharpness"].est < 1:
        yield "Sharpness is estimated outside (0, 1), so it has no informative interval."
