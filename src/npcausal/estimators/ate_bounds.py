"""Bounds on average effects under hidden confounding."""

from typing import Any, Unpack

from npcausal._typing import Columns
from npcausal.crossfit.engine import Method
from npcausal.crossfit.options import Options
from npcausal.data.gamma import read_gamma
from npcausal.estimators.effects import ATE_TITLE, ate
from npcausal.estimators.keywords import ArmKeywords, shared_keywords
from npcausal.inference.bounds import Bounds
from npcausal.inference.estimate import Estimate
from npcausal.results.effect_fit import EffectFit
from npcausal.results.report import Printable
from npcausal.results.sensitivity_fit import SensitivityFit


@shared_keywords
def ate_bounds(
    y: Columns | EffectFit,
    a: Columns = None,
    x: Columns = None,
    gamma: Any = None,
    *,
    method: Method | None = None,
    **options: Unpack[ArmKeywords],
) -> SensitivityFit:
    """Bound average effects when the arms may differ in ways that `x` does not record.

    In place of no unmeasured confounding it assumes γ-exchangeability: for each arm a,
    |E{Y(a) | X, A=a} − E{Y(a) | X, A≠a}| ≤ γ. Then E{Y(a)} is within γ·P(A≠a) of what `ate`
    estimates, and with two arms the effect is within γ of it. The other assumptions are those of
    `ate`. The data cannot tell how large γ is.

    ``ate_bounds(fit, gamma)`` starts from a finished `ate` fit, and fits nothing. It takes no
    other keyword than `ci_level`.

    Parameters
    ----------
    y : array, column name or the result of `ate`
        The outcome, continuous or binary.
    a : array or column name
        The treatment, with two or more arms.
    x : array, frame or list of column names, optional
        Covariates measured before treatment.
    gamma : float or list of float
        The size of hidden confounding, in the outcome's units; up to 1,000 values.
    method : {"onestep", "tmle"}, optional
        As in `ate`.
    **options

    Returns
    -------
    SensitivityFit
        Columns ``gamma``, ``lb``, ``ub`` and an Imbens–Manski interval, for each contrast.
        ``breakdown`` has the γ at which the bounds and their interval reach zero.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate, ate_bounds
    >>> rng = np.random.default_rng(0)
    >>> x, hidden = rng.normal(size=(2, 1000))
    >>> a = x + hidden + rng.normal(size=1000) > 0
    >>> y = 2 * a + x + 0.5 * hidden + rng.normal(size=1000)
    >>> fit = ate(y, a, x)
    >>> low, high = ate_bounds(fit, 0.8).effect.ci()
    >>> low < 2 < fit.effect.ci()[0]
    True
    """
    given: dict[str, Any] = {**options} if method is None else {**options, "method": method}
    if not isinstance(y, Printable | Estimate | Bounds):
        if a is None:
            raise TypeError("ate_bounds() needs y, a, x and gamma, or an ate fit and gamma.")
        gammas = read_gamma(gamma)
        fit = ate(y, a, x, **given)
        return SensitivityFit(fit, gammas, fit.ci_level)

    fit = _finished_ate(y)
    if x is not None or (a is not None and gamma is not None):
        raise TypeError("A finished fit has its data already. Call ate_bounds(fit, gamma).")
    if unused := sorted(given.keys() - {"ci_level"}):
        raise TypeError(
            f"Nothing is refitted from a finished fit, so {', '.join(unused)} would go unused. "
            "Pass that to ate() instead."
        )
    level = Options(ci_level=options.get("ci_level", fit.ci_level)).ci_level
    return SensitivityFit(fit, read_gamma(gamma if a is None else a), level)


def _finished_ate(fit: object) -> EffectFit:
    if isinstance(fit, SensitivityFit):
        return fit.ate
    if type(fit) is EffectFit and fit.title.startswith(ATE_TITLE):
        return fit
    kind = f"a result titled {fit.title!r}" if hasattr(fit, "title") else type(fit).__name__
    raise TypeError(
        f"ate_bounds() can start only from the whole result of ate(), but it got {kind}. Its "
        "bounds hold for means over everyone. Pass ate(y, a, x), or y, a and x themselves."
    )
