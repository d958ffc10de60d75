"""Mean outcomes under treatment regimes, at one time or many."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import pandas as pd

from npcausal._typing import Columns
from npcausal.crossfit.options import Options
from npcausal.crossfit.recursion import cross_fit_backwards
from npcausal.data.regimes import read_regimes
from npcausal.estimators.keywords import ArmKeywords, shared_keywords
from npcausal.estimators.regime_support import check_followers, check_support
from npcausal.estimators.shared import panel_from
from npcausal.influence.gformula import RegimeMeans
from npcausal.results.regime_fit import RegimeFit

_PLAIN_ARMS = ("0", "1"), ("False", "True")


@shared_keywords
def gformula(
    y: Columns,
    a: Columns,
    x: Columns = None,
    time: Columns = None,
    id: Columns = None,
    *,
    regimes: Mapping[Any, Any] | None = None,
    history: int | None = None,
    **options: Unpack[ArmKeywords],
) -> RegimeFit:
    """Estimate the mean outcome had everyone followed each treatment regime, and the contrasts.

    The estimand is Robins's g-formula. It is causal if each treatment is as good as random given
    the history before it, and whoever follows a regime has some chance of the arm that it gives
    next. Under ``missing="mar"``, dropout must be at random given the history. The estimate is
    consistent if, at each time, either the outcome regression or the probabilities of treatment
    and dropout are; the interval needs both. At a single time this is the value of a policy.

    The data are long, as for `ipsi`: a row for each subject and time, in any order, with
    covariates measured before that row's treatment. `reference` may also name a regime.

    Parameters
    ----------
    y : array, Series, dict or column name
        The outcome after the last treatment: one value per subject, or a column of the long
        data. If the column changes over time, the last time's value is used.
    a : array or column name
        The treatment, with two or more arms.
    x : array, frame or list of column names, optional
        Covariates, baseline and time-varying.
    time : array or column name, optional
        Each row's time, from up to 200 that the subjects share. Leave it out for a single time.
    id : array or column name, optional
        Each row's subject. Leave it out for a single time.
    regimes : dict, optional
        Up to 64 regimes by name, chosen without looking at the outcomes. Each is

        - an arm, given at every time;
        - a dict from arm to probability or, for arms 0 and 1, the probability of 1;
        - a function that returns either for each row of a frame, which has the time, `x`, and
          earlier values such as ``cd4_lag1`` and ``art_lag1``; True means the treated arm;
        - or a list of these, one for each time.

        The default is "always" and "never" for two arms, and otherwise each arm throughout.
    history : int, optional
        How many earlier times the models and the regimes see. The default is all.
    **options

    Returns
    -------
    RegimeFit
        Rows ``E{Y(name)}`` for each regime, then its difference from the last regime. The
        headline ``effect`` is the first against the last.

    Raises
    ------
    OverlapError
        If fewer than 10 subjects follow a regime, or it gives many an arm that almost nobody
        with their history took.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from npcausal import gformula
    >>> rng = np.random.default_rng(0)
    >>> visits = pd.DataFrame({"id": np.repeat(range(1000), 2), "visit": [1, 2] * 1000})
    >>> visits["pain"] = rng.normal(size=2000)
    >>> visits["drug"] = rng.random(2000) < 1 / (1 + np.exp(-visits["pain"]))
    >>> gain = 2 * visits["drug"] - visits["pain"] + rng.normal(size=2000)
    >>> visits["y"] = gain.groupby(visits["id"]).transform("sum")
    >>> regimes = {"always": 1, "if in pain": lambda h: h["pain"] > 0, "never": 0}
    >>> fit = gformula("y", "drug", ["pain"], "visit", "id", regimes=regimes, data=visits)
    >>> round(fit["E{Y(always)-Y(never)}"].est), round(fit["E{Y(if in pain)-Y(never)}"].est)
    (4, 2)
    """
    settings = Options(**options)
    reference = settings.reference
    if (
        isinstance(regimes, Mapping)
        and pd.api.types.is_hashable(reference)
        and reference in regimes
    ):
        regimes = {k: v for k, v in regimes.items() if k != reference} | {
            reference: regimes[reference]
        }
        settings = replace(settings, reference=None)
    arguments = y, a, x, None, time, id
    panel = panel_from(arguments, settings, x_name="x", history=history)
    plans = read_regimes(_each_arm(panel.subjects.arms) if regimes is None else regimes, panel)
    check_followers(plans, panel, settings)
    fitted = cross_fit_backwards(RegimeMeans(plans), panel, settings, divides=True)
    support, findings = check_support(plans, panel, fitted, settings)
    notes = [*plans.notes, *fitted.notes, *findings]
    if regimes is None and len(arms := panel.subjects.arms) == 2 and arms not in _PLAIN_ARMS:
        notes.insert(0, f"'always' gives {arms[1]!r} and 'never' gives {arms[0]!r}.")
    return RegimeFit(fitted, panel, plans, support, settings.ci_level, notes)


def _each_arm(arms: tuple[str, ...]) -> dict[str, str]:
    names = ("never", "always") if len(arms) == 2 else arms
    return dict(zip(names[::-1], arms[::-1], strict=True))
