"""The results of structural models for treatments over time."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from npcausal.crossfit.engine import CrossFit
from npcausal.data.panel import Panel
from npcausal.data.working_model import WorkingModel
from npcausal.inference.coefficients import Coefficients
from npcausal.inference.estimate import Estimate
from npcausal.results.estimate_table import EstimateTable
from npcausal.results.panel_fit import PanelFit
from npcausal.results.projection_fit import ProjectionFit


class PanelModelFit(PanelFit, ProjectionFit):
    """A `ProjectionFit` whose rows of `nuis` and `ifvals` are subjects."""

    def __init__(
        self,
        title: str,
        coefficients: Coefficients,
        model: WorkingModel,
        panel: Panel,
        fitted: CrossFit,
        support: pd.DataFrame,
        ci_level: float,
        effect: str,
        notes: Sequence[str],
    ) -> None:
        subjects, splits = panel.subjects, fitted.splits
        super().__init__(title, coefficients, model, subjects, splits, ci_level, effect, notes)
        self._record_panel(panel, support)


class MarginalModelFit(PanelModelFit):
    """A `PanelModelFit` of the mean outcome under regimes.

    Attributes
    ----------
    means : EstimateTable
        Each regime's mean without the model, as `gformula` gives it, to check the model against.
    """

    def __init__(self, *arguments: Any, means: dict[str, Estimate]) -> None:
        super().__init__(*arguments)
        self.means = EstimateTable(
            "Mean outcome under treatment regimes", means, self.ci_level, self._design
        )
