"""Overlap and balance for a continuous treatment, in quarters of the dose."""

import numpy as np
import pandas as pd

from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.results.balance import measure_balance
from npcausal.results.diagnostics import Diagnostics
from npcausal.results.evidence import Evidence, Weighting


def weighting_by_quarter(sample: Sample, evidence: Evidence) -> Weighting:
    """The weights within each quarter of the observed doses, which take the place of arms."""
    cuts = np.quantile(sample.dose[sample.observed], [0.25, 0.5, 0.75], method="lower")
    cuts = np.unique(cuts[cuts < sample.dose[sample.observed].max()])
    quarters = np.searchsorted(cuts, sample.dose)
    ends = [f"{end:.6g}" for end in (sample.dose.min(), *cuts, sample.dose.max())]
    labels = tuple(f"{ends[at]} to {ends[at + 1]}" for at in range(len(cuts) + 1))
    weights = sample.weights * evidence.averaged("weight")[:, 0]
    balance = measure_balance(sample.x, quarters, len(labels), sample.weights, weights)
    return Weighting("weight", "arm", labels, quarters, weights, balance)


class DoseDiagnostics(Diagnostics):
    """`Diagnostics` in which the quarters of the dose take the place of arms."""

    _overlap_caption = "Overlap: range of the weights f(A)/π(A|X), and effective sample size"

    def __init__(self, evidence: Evidence, effect: Estimate, weighting: Weighting) -> None:
        super().__init__(evidence, effect)
        self._weighting = weighting

    @property
    def overlap(self) -> pd.DataFrame:
        """By quarter of the dose: its `rows` with an outcome, and their weights' `min` and `max`.

        `bounded`, `ess` and `max_share` are as for arms. `unreached` is the share of the
        population that could hardly have had such a dose.
        """
        evidence, weighting = self._evidence, self._weighting
        weight, unreached = (evidence.averaged(name)[:, 0] for name in ("weight", "unreached"))
        bounded = np.any([np.asarray(r.bounded) for r in evidence.records("weight")], axis=0)
        table = []
        for quarter in range(len(weighting.labels)):
            rows = (weighting.arms == quarter) & (weight > 0)
            spread = (weight[rows].min(), weight[rows].max(), bounded[rows].sum())
            sizes = weighting.concentration(rows)
            table.append((int(rows.sum()), *spread, *sizes, unreached[rows].mean()))
        columns = ["rows", "min", "max", "bounded", "ess", "max_share", "unreached"]
        return pd.DataFrame(table, pd.Index(weighting.labels, name="dose"), columns)

    @property
    def balance(self) -> pd.DataFrame:
        """The widest standardised gap between the quarters, `before` and `after` weighting."""
        return self._weighting.balance.table()
