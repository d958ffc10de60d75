"""What every estimator returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from npcausal.crossfit.record import Split
from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.inference.table import wald_table


class Fit:
    """A table of estimates, with the held-out values behind it."""

    def __init__(
        self,
        title: str,
        estimates: Mapping[str, Estimate],
        sample: Sample,
        splits: Sequence[Split],
        ci_level: float,
        effect: str | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.title, self.ci_level = title, ci_level
        self.notes = (*sample.notes, *notes)
        self._rows = {name: row.named(name) for name, row in estimates.items()}
        self.effect = self[list(estimates)[-1] if effect is None else effect]
        self._splits, self._index = tuple(splits), sample.units.index

    def __getitem__(self, name: str) -> Estimate:
        return self._rows[name]

    @property
    def res(self) -> pd.DataFrame:
        return wald_table(self._rows.values(), self.ci_level)

    @property
    def ifvals(self) -> pd.DataFrame:
        columns = {name: row.influence.mean(axis=0) for name, row in self._rows.items()}
        return pd.DataFrame(columns, index=self._index)

    @property
    def nuis(self) -> pd.DataFrame:
        columns = {
            f"{name}_{label}" if label else name: np.mean(
                [split.nuisances[name].values[:, at] for split in self._splits], axis=0
            )
            for name, held_out in self._splits[0].nuisances.items()
            for at, label in enumerate(held_out.labels)
        }
        return pd.DataFrame(columns, index=self._index).dropna(axis=1, how="all")

    def __repr__(self) -> str:
        return "\n".join([self.title, self.res.to_string(), *self.notes])
