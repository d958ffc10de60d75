"""Marginal structural models, as projections of the means under regimes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from npcausal._typing import Columns
from npcausal.crossfit.options import Options
from npcausal.crossfit.overlap import OverlapError
from npcausal.crossfit.recursion import cross_fit_backwards
from npcausal.data.formulas import INTERCEPT
from npcausal.data.panel import Panel
from npcausal.data.panel_models import read_regime_weights, regime_model
from npcausal.data.regimes import MOST_REGIMES, read_regimes
from npcausal.estimators.keywords import ArmKeywords, shared_keywords
from npcausal.estimators.regime_support import FEWEST_FOLLOWERS, check_followers, check_support
from npcausal.estimators.shared import panel_from
from npcausal.inference.links import checked_link
from npcausal.inference.projection import project, refuse_lone_units
from npcausal.influence.gformula import RegimeMeans
from npcausal.results.panel_model_fit import MarginalModelFit
from npcausal.results.regime_fit import regime_means


@shared_keywords
def msm(
    y: Columns,
    a: Columns,
    x: Columns = None,
    time: Columns = None,
    id: Columns = None,
    *,
    v: str | Sequence[str] | None = None,
    link: Literal["identity", "log", "logit"] = "identity",
    regimes: Mapping[Any, Any] | None = None,
    regime_weights: Mapping[Any, float] | None = None,
    history: int | None = None,
    **options: Unpack[ArmKeywords],
) -> MarginalModelFit:
    """Fit a marginal structural model: the mean outcome as a function of the treatments given.

    The estimand is the β that minimises Σ_r w_r E[E{Y(r) | V} − g(r, V; β)]² over the regimes r.
    The model g need not be true: if it is not, β is the best approximation under the weights w.
    The data, the assumptions and the double robustness are those of `gformula`.

    Parameters
    ----------
    y, a, x, time, id
        As for `gformula`.
    v : str or list of str, optional
        The model, as a formula such as ``"~ drug_total * sex"`` or as names for main effects.
        With the treatment named ``drug``, it may use

        - ``drug_total``: the sum of the arms, or for text labels the number of times treated;
        - ``drug_t1``, ``drug_t2``, …: the arm at the time with that label;
        - ``drug``: the arm, if no regime changes it, as at a single time;
        - ``regime``: the key in `regimes`, as a number if all keys are numbers;
        - the columns of `x`, at the first time.

        The default is a line in the total or, for dynamic regimes, in ``regime``.
    link : {"identity", "log", "logit"}, default "identity"
        With the last two, ``fit[name].exp()`` is a ratio of means or of odds.
    regimes : dict, optional
        As for `gformula`. The default is each sequence of arms that at least 10 subjects follow,
        up to the commonest 64, weighted by its share of those subjects.
    regime_weights : dict, optional
        A known positive weight for each of `regimes`. They are equal by default.
    history : int, optional
        How many earlier times the models and the regimes see. The default is all.
    **options

    Returns
    -------
    MarginalModelFit
        A row for each coefficient; the headline ``effect`` is the first after the intercept.
        ``predict(v)`` evaluates the model, and ``means`` has each regime's mean without it.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from npcausal import msm
    >>> rng = np.random.default_rng(0)
    >>> visits = pd.DataFrame({"id": np.repeat(range(1000), 2), "visit": [1, 2] * 1000})
    >>> visits["pain"] = rng.normal(size=2000)
    >>> visits["drug"] = rng.random(2000) < 1 / (1 + np.exp(-visits["pain"]))
    >>> gain = 2 * visits["drug"] - visits["pain"] + rng.normal(size=2000)
    >>> visits["y"] = gain.groupby(visits["id"]).transform("sum")
    >>> fit = msm("y", "drug", ["pain"], "visit", "id", v="~ drug_total", data=visits)
    >>> round(fit["drug_total"].est)
    2
    >>> fit.predict({"drug_total": [1, 2]})["est"].round().tolist()
    [2.0, 4.0]
    """
    settings, arguments, notes = Options(**options), (y, a, x, None, time, id), list[str]()
    checked_link(link)
    if regimes is None and regime_weights is not None:
        raise ValueError("regime_weights needs the regimes that it weighs. Pass regimes too.")
    panel = panel_from(arguments, settings, x_name="x", history=history)
    _refuse_outcomes_beyond(link, panel)
    as_observed = regimes is None
    if regimes is None:
        regimes, regime_weights = _common_sequences(panel, notes)
    plans, shares = read_regimes(regimes, panel), read_regime_weights(regime_weights, regimes)
    check_followers(plans, panel, settings)
    model, design = regime_model(v, settings.data, panel, plans, regimes, notes)
    units = panel.subjects.units
    followed = design * plans.followers(panel)[:, :, None]
    refuse_lone_units(followed, units, model.names, " among those who follow the regimes")

    # The correction keeps apart subjects whom the model's baseline terms show to differ in noise.
    panel = replace(panel, subjects=replace(panel.subjects, terms=design.mean(axis=1)))
    estimand = RegimeMeans(plans)
    fitted = cross_fit_backwards(estimand, panel, settings, divides=True)
    support, findings = check_support(
        plans, panel, fitted, settings, shares if as_observed else None
    )
    scores = [each.by_repeat[:, None] + each.influence for each in fitted.estimates.values()]
    coefficients = project(
        np.stack(scores, axis=-1),
        design,
        units,
        model.names,
        link=link,
        weights=shares,
        jackknife=settings.calibrate,
        # A score's variance is about its final weight, so the degrees of freedom count followers.
        noise=np.sqrt(estimand.cumulative_weights(panel, fitted.steps)[-1]),
        plugins=np.array([np.column_stack(list(each.values())) for each in fitted.plugins]),
    )
    return MarginalModelFit(
        "Marginal structural model" + f" ({link} link)" * (link != "identity"),
        coefficients,
        model,
        panel,
        fitted,
        support.assign(weight=shares),
        settings.ci_level,
        next((name for name in model.names if name != INTERCEPT), INTERCEPT),
        [*plans.notes, *notes, *fitted.notes, *findings],
        means={each.label: each for each in regime_means(fitted, panel, plans).values()},
    )


def _refuse_outcomes_beyond(link: str, panel: Panel) -> None:
    low, high = np.nanmin(panel.subjects.y), np.nanmax(panel.subjects.y)
    if (link == "logit" and not 0 <= low <= high <= 1) or (link == "log" and high <= 0):
        wanted = "from 0 to 1" if link == "logit" else "with a positive mean"
        raise ValueError(
            f"The {link} link needs an outcome {wanted}, but `y` runs from {low:g} to {high:g}. "
            "Rescale it, or use the identity link."
        )


def _common_sequences(panel: Panel, notes: list[str]) -> tuple[dict[str, Any], dict[str, float]]:
    """The sequences of arms that enough subjects follow to the outcome, and their weights."""
    subjects = panel.subjects
    sequences, which, counts = np.unique(
        panel.a[subjects.observed], axis=0, return_inverse=True, return_counts=True
    )
    commonest = np.argsort(-counts, kind="stable")[:MOST_REGIMES]
    kept = np.sort(commonest[counts[commonest] >= FEWEST_FOLLOWERS])
    if len(kept) < 2:
        raise OverlapError(
            f"The {counts.sum():,} subjects with an outcome follow {len(counts):,} sequences of "
            f"treatments, of which {len(kept)} have the {FEWEST_FOLLOWERS} followers that a mean "
            "needs. Group the times into longer periods, or use snm or ipsi, which need none."
        )
    if len(panel.times) > 1 or len(counts) > 2:
        notes.append(
            f"The model is fitted to {len(kept)} sequences of treatments, weighted by how often "
            f"they occur. They are followed by {counts[kept].sum():,} of the {counts.sum():,} "
            "subjects with an outcome."
        )
    labels = [[subjects.arms[arm] for arm in sequence] for sequence in sequences[kept]]
    names = [",".join(sequence) for sequence in labels]
    totals = np.bincount(which.ravel(), subjects.weights[subjects.observed])[kept]
    return dict(zip(names, labels, strict=True)), dict(zip(names, totals, strict=True))
