"""What the results of treatments over time share."""

import numpy as np
import pandas as pd

from npcausal.data.panel import Panel
from npcausal.results.evidence import Evidence
from npcausal.results.fit import Fit
from npcausal.results.panel_diagnostics import PanelDiagnostics


class PanelFit(Fit):
    """A `Fit` whose rows of `nuis` and `ifvals` are subjects."""

    def _record_panel(self, panel: Panel, support: pd.DataFrame) -> None:
        """Each subclass calls this once `Fit` is set up."""
        if (n_times := len(panel.times)) > 1:
            self._design = self._design.replace(", ", f" subjects, {n_times} times, ", 1)
        self._follow_up, self._support = _follow_up(panel, self._evidence), support

    @property
    def diagnostics(self) -> PanelDiagnostics:
        """The usual tables, with follow-up by time and the effective sample sizes."""
        return PanelDiagnostics(self._evidence, self.effect, self._follow_up, self._support)


def _follow_up(panel: Panel, evidence: Evidence) -> pd.DataFrame:
    """The table `PanelDiagnostics.times`."""
    names = [name for name, record in evidence.nuisances.items() if record.kind == "propensity"]
    rows = []
    for t, name in enumerate(names):
        who = panel.present(t)
        pi = evidence.averaged(name)[who, 1:].sum(axis=1)
        treated = np.average(panel.a[who, t] > 0, weights=evidence.weights[who])
        rows.append((who.sum(), treated, pi.min(), pi.max(), (who & ~panel.present(t + 1)).sum()))
    columns = ["subjects", "treated", "min", "max", "lost"]
    return pd.DataFrame(rows, pd.Index(panel.times, name="time"), columns)
