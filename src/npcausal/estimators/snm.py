"""Structural nested mean models, by doubly robust g-estimation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd
from scipy.linalg import eigh

from npcausal._typing import Columns, FloatArray
from npcausal._weights import effective_sizes
from npcausal.crossfit.options import Options
from npcausal.crossfit.overlap import report_overlap
from npcausal.crossfit.recursion import BackwardFit, cross_fit_backwards
from npcausal.data.formulas import INTERCEPT
from npcausal.data.panel import Panel
from npcausal.data.panel_models import blip_model
from npcausal.estimators.keywords import ArmKeywords, shared_keywords
from npcausal.estimators.shared import panel_from, refuse_unless_dropout
from npcausal.inference.coefficients import Coefficients, Reliance
from npcausal.inference.projection import refuse_lone_units, whitening
from npcausal.influence.snm import Blips
from npcausal.results.panel_model_fit import PanelModelFit

# The least variation in treatment that the history may leave, as a share of the smaller arm.
_LEAST_VARIATION = 0.02


@shared_keywords
def snm(
    y: Columns,
    a: Columns,
    x: Columns = None,
    time: Columns = None,
    id: Columns = None,
    *,
    v: str | Sequence[str] | None = None,
    history: int | None = None,
    **options: Unpack[ArmKeywords],
) -> PanelModelFit:
    """Fit a structural nested mean model: the effect of one more treatment, given the history.

    The blip at time t is the effect on the final outcome of treating then and never again,
    against stopping one time sooner, among those with a given history. It is modelled as
    b(H_t)'β, where `v` gives the terms b. This is causal if each treatment is as good as random
    given the history before it; under ``missing="mar"``, so must dropout be. Not everyone needs
    a chance of both arms, and nobody needs to follow any one sequence.

    If the blips are right, the estimate is consistent when either the outcome regressions or the
    probabilities are; the interval needs both. If they are wrong, β solves the same equations and
    needs the propensities. At a single time it is then the projection of the conditional effect
    under overlap weights.

    Parameters
    ----------
    y, a, x, time, id
        As for `gformula`, with two arms.
    v : str or list of str, optional
        What modifies the blip, as a formula or as names for main effects, with up to 64 terms. It
        may use the time, the current values of `x`, and earlier treatments such as ``drug_lag1``.
        ``"~ 0 + C(visit)"`` gives each time its own effect. The default is one effect for all.
    history : int, optional
        How many earlier times the models see. The default is all.
    **options

    Returns
    -------
    PanelModelFit
        A row for each coefficient; the headline ``effect`` is the first. ``predict(v)`` gives the
        blip at new values.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from npcausal import snm
    >>> rng = np.random.default_rng(0)
    >>> visits = pd.DataFrame({"id": np.repeat(range(1000), 2), "visit": [1, 2] * 1000})
    >>> visits["pain"] = rng.normal(size=2000)
    >>> visits["drug"] = rng.random(2000) < 1 / (1 + np.exp(-visits["pain"]))
    >>> gain = (2 + visits["pain"]) * visits["drug"] - visits["pain"] + rng.normal(size=2000)
    >>> visits["y"] = gain.groupby(visits["id"]).transform("sum")
    >>> fit = snm("y", "drug", ["pain"], "visit", "id", v="~ pain", data=visits)
    >>> fit.res["est"].round().to_dict()
    {'Intercept': 2.0, 'pain': 1.0}
    """
    settings, arguments, notes = Options(**options), (y, a, x, None, time, id), list[str]()
    refuse_unless_dropout(settings, "snm", "clip")
    panel = panel_from(arguments, settings, two_arms="snm", x_name="x", history=history)
    subjects, (model, terms) = panel.subjects, blip_model(v, settings.data, panel, notes)
    varies = np.array([np.ptp(a_t[panel.present(t)]) > 0 for t, a_t in enumerate(panel.a.T)])
    if not varies.any():
        raise ValueError(
            "`a` is the same for all subjects at each time, so there is nothing to compare."
        )
    for arm, label in enumerate(subjects.arms):
        rows = (panel.a == arm) & varies & subjects.observed[:, None]
        among = f" of arm {label!r}, at times when both arms occur"
        refuse_lone_units(terms * rows[:, :, None], subjects.units, model.names, among)

    mass = subjects.weights[:, None] * (panel.rows >= 0) / len(panel)
    to_terms = whitening(terms, mass) * (np.nanstd(subjects.y) or 1)
    estimand = Blips(model.names, terms @ to_terms, to_terms)
    fitted = cross_fit_backwards(estimand, panel, settings)
    findings = _check_variation(estimand, panel, fitted, settings)
    coefficients, ess = _coefficients(estimand, panel, fitted)
    blip = f"{subjects.arms[1]!r} against {subjects.arms[0]!r}"
    blip += " at one time" * (len(panel.times) > 1)
    what = "The coefficients describe" if model.names != (INTERCEPT,) else "The intercept is"
    return PanelModelFit(
        "Structural nested mean model",
        coefficients,
        model,
        panel,
        fitted,
        pd.DataFrame({"ess": ess}, pd.Index(model.names, name="parameter")),
        settings.ci_level,
        model.names[0],
        [f"{what} the effect of {blip}.", *notes, *fitted.notes, *findings],
    )


def _check_variation(
    estimand: Blips, panel: Panel, fitted: BackwardFit, options: Options
) -> list[str]:
    """Refuse if the history all but decides the treatment, for some combination of the terms."""
    weights = panel.subjects.weights[:, None] * (panel.rows >= 0)
    treated = np.average(panel.a, axis=0, weights=weights)

    def gram(terms: FloatArray, mass: FloatArray) -> FloatArray:
        return np.tensordot(terms * mass[:, :, None], terms, ([0, 1], [0, 1]))

    left = gram(estimand.instruments(panel, fitted.steps), weights)
    shares, directions = eigh(left, gram(estimand.b, weights * np.minimum(treated, 1 - treated)))
    # A treatment that starts once and then continues varies at only one of a subject's times.
    if shares[0] * len(panel.times) >= _LEAST_VARIATION:
        return []
    sizes = np.abs(estimand.to_terms @ directions[:, 0]) / np.linalg.norm(estimand.to_terms, axis=1)
    finding = (
        f"No overlap: the history all but decides the arm of the subjects who inform the term "
        f"{estimand.names[int(sizes.argmax())]!r}."
    )
    remedy = "Use fewer terms. If a covariate decides the arm outright, no adjustment can work."
    return report_overlap([(1.0, finding, remedy)], options, see="fit.diagnostics")


def _coefficients(
    estimand: Blips, panel: Panel, fitted: BackwardFit
) -> tuple[Coefficients, FloatArray]:
    """The coefficients, with t intervals where few units carry them, and the number that do."""
    units, (_, loadings, _) = panel.subjects.units, estimand.solve(panel, fitted.steps)
    loadings = loadings * units.weights[:, None, None]
    rows = loadings.reshape(-1, len(estimand.names))
    reliance = Reliance.of(rows, np.repeat(units.codes, len(panel.times)))
    df = reliance.df(np.eye(len(estimand.names)))
    estimates = {
        name: replace(each, expansion=replace(each.expansion, most_df=float(limit)))
        for (name, each), limit in zip(fitted.estimates.items(), df, strict=True)
    }
    ess = effective_sizes(np.square(loadings).sum(axis=1))
    return Coefficients(estimates, "identity", reliance), ess
