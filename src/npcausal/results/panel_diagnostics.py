"""Diagnostics for treatments over time."""

import numpy as np
import pandas as pd

from npcausal.inference.estimate import Estimate
from npcausal.results.diagnostics import Diagnostics
from npcausal.results.evidence import Evidence

_PRINTED_PARAMETERS = 5


class PanelDiagnostics(Diagnostics):
    """`Diagnostics` with two more tables. Rows are subjects.

    `overlap` and `balance` describe the first time: under inverse-probability weights for
    `gformula` and `msm`, and otherwise under overlap weights.

    Attributes
    ----------
    times : DataFrame
        By time: the `subjects` present, the share `treated`, the `min` and `max` of the
        propensity, and how many are `lost` before the next time or the outcome. With more than
        two arms, all but the reference count as treated.
    support : DataFrame
        By parameter: `ess`, Kish's effective sample size under the product of all weights.
        For regimes also their `followers`, the `mean_weight`, which should be near one, and the
        share of subjects who would get an `unsupported` arm at some time.
    """

    def __init__(
        self, evidence: Evidence, effect: Estimate, times: pd.DataFrame, support: pd.DataFrame
    ) -> None:
        super().__init__(evidence, effect)
        self.times, self.support = times.copy(), support.copy()

    def _captioned(self) -> dict[str, pd.DataFrame]:
        (caption, errors), *others = super()._captioned().items()
        if len(self.times) > 1:
            # A regression has a row for each arm and target, which would fill the screen.
            source = {column.name: column.nuisance for column in self._evidence.columns()}
            worst = errors["r2"].fillna(np.inf).groupby(source, sort=False).idxmin()
            caption, errors = f"{caption} (each model's worst column)", errors.loc[worst.to_numpy()]
        return {
            "Follow-up and propensity range": self.times,
            "Smallest effective sample sizes": self.support.nsmallest(_PRINTED_PARAMETERS, "ess"),
            caption: errors,
            **dict(others),
        }
