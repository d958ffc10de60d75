"""The result of comparing treatment regimes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from npcausal.crossfit.engine import CrossFit
from npcausal.data.panel import Panel
from npcausal.data.regimes import Regimes
from npcausal.inference.estimate import Estimate
from npcausal.results.effect_fit import EffectFit
from npcausal.results.panel_fit import PanelFit


class RegimeFit(PanelFit, EffectFit):
    """An `EffectFit` with each regime's mean, then each regime's difference from the last.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import gformula
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=2000), rng.integers(2, size=2000)
    >>> fit = gformula(rng.random(2000) < 0.3 + 0.3 * a, a, x)
    >>> fit.risk_ratio.label, round(fit.risk_ratio.est)
    ('Risk ratio always vs never', 2)
    """

    def __init__(
        self,
        fitted: CrossFit,
        panel: Panel,
        regimes: Regimes,
        support: pd.DataFrame,
        ci_level: float,
        notes: Sequence[str],
    ) -> None:
        subjects, (*others, last) = panel.subjects, regimes.names
        followers = dict(zip(regimes.names, regimes.followers(panel).T, strict=True))
        psi = regime_means(fitted, panel, regimes)
        means = {name: each.label for name, each in psi.items()}
        contrasts = {f"E{{Y({name})-Y({last})}}": psi[name] - psi[last] for name in others}
        constant = tuple(name for name, who in followers.items() if np.ptp(subjects.y[who]) == 0)
        risks = [each.est for each in psi.values()] if subjects.binary_outcome else []
        super().__init__(
            "Mean outcome under treatment regimes",
            {means[name]: each for name, each in psi.items()} | contrasts,
            subjects,
            fitted.splits,
            ci_level,
            next(iter(contrasts), None),
            [*notes, *_outcome_notes(constant, risks)],
            means=dict(reversed(means.items())),
        )
        self._constant_arms = constant
        self._record_panel(panel, support)

    def _headline_arms(self) -> tuple[str, str]:
        last, *others = self._means
        if not others:
            raise ValueError("A ratio compares two regimes, and this fit has one. Add another.")
        return last, others[-1]


def regime_means(fitted: CrossFit, panel: Panel, regimes: Regimes) -> dict[str, Estimate]:
    """Each regime's mean under its row's label, with its followers' degrees of freedom."""
    means = {}
    for name, who in zip(regimes.names, regimes.followers(panel).T, strict=True):
        mean = fitted.estimates[name].named(f"E{{Y({name})}}")
        means[name] = mean.averaged_over(who)
    return means


def _outcome_notes(constant: Sequence[str], risks: Sequence[float]) -> Iterator[str]:
    for name in constant:
        yield (
            f"Everyone who follows the regime {name!r} has the same outcome, so intervals that "
            "involve it are too narrow."
        )
    if any(not 0 <= risk <= 1 for risk in risks):
        yield "A risk is estimated outside [0, 1]: too few followers have one of the outcomes."
