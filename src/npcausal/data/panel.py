"""Treatments over time, as one row per subject, and the history before each treatment."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.data.containers import Variable
from npcausal.data.covariates import complete, encode
from npcausal.data.sample import Sample

# Which covariates a history is built from. Dropout may depend on any of them.
type Purpose = Literal["treatment", "outcome", "missingness"]


@dataclass(frozen=True, eq=False)
class Panel:
    """At each time come covariates, then a treatment, then a chance to drop out.

    Histories are built on request: together they would grow with the square of the times.
    """

    subjects: Sample  # with the first covariates and treatment; y is NaN after dropout
    times: tuple[str, ...]
    a: IntArray  # subjects × times: positions in `subjects.arms`, and 0 after dropout
    rows: IntArray  # subjects × times: positions in the long data, and −1 after dropout
    x_trt: Variable  # the long data
    x_out: Variable
    treatment_name: str
    history: int | None = None  # how many earlier times a history holds; None is all
    known_propensity: FloatArray | None = None  # long rows × arms
    a_given: pd.Series | None = None  # the long data's treatments and times, as the caller's values
    time_given: pd.Series | None = None

    def __len__(self) -> int:
        return len(self.subjects)

    def present(self, t: int) -> BoolArray:
        """Who is still followed at time `t`. After the last time, whose outcome is seen."""
        return self.rows[:, t] >= 0 if t < len(self.times) else self.subjects.observed

    def at(self, t: int, purpose: Purpose) -> Sample:
        """The subjects present at time `t`, with their history as `x` and that time's arm."""
        who = np.flatnonzero(self.present(t))
        sample = self.subjects.take(who)
        units, known = sample.units, self.known_propensity
        if units.clusters is not None:
            units = replace(units, clusters=pd.factorize(units.clusters)[0])
        return replace(
            sample,
            units=units,
            x=complete(encode(self._history(t, who, purpose), []), []),
            a=self.a[who, t],
            known_propensity=None if known is None else known[self.rows[who, t]],
        )

    def as_given(self, t: int) -> pd.DataFrame:
        """The history of the subjects present at time `t`, in the caller's names and labels.

        Every time has the same columns. Before the first, covariates are missing and the
        treatment is the reference arm.
        """
        assert self.a_given is not None
        rows, x = self.rows[self.present(t)], self.x_trt
        index = self.subjects.units.index[self.present(t)]
        untreated = np.full(len(rows), self.rows[(self.a == 0) & (self.rows >= 0)][0])
        columns: dict[Any, Any] = {}
        n_lags = min(len(self.times) - 1, len(self.times) if self.history is None else self.history)
        for lag in range(1 + n_lags):
            then = rows[:, t - lag] if lag <= t else np.full(len(rows), -1)
            if lag:
                treatments = self.a_given.array[then if lag <= t else untreated]
                columns.setdefault(f"{self.treatment_name}_lag{lag}", treatments)
            for position, (name, column) in enumerate(x.frame.items()):
                label = x.name_of(position) + (f"_lag{lag}" if lag else "")
                values = column.array.take(then, allow_fill=True)
                columns.setdefault(name if x.named and not lag else label, values)
            if not lag and self.time_given is not None:
                columns.setdefault(self.time_given.name, self.time_given.array[then])
        return pd.DataFrame(columns, index)

    def _history(self, t: int, who: IntArray, purpose: Purpose) -> Variable:
        """Current covariates under their own names, then earlier ones as `name_lag1`, …"""
        x = self.x_trt if purpose == "treatment" else self.x_out
        sources = [x, self.x_trt] if purpose == "missingness" and x is not self.x_trt else [x]
        index = self.subjects.units.index[who]
        lags = range(1, 1 + min(t, t if self.history is None else self.history))

        def values(column: pd.Series, lag: int) -> pd.Series:
            return column.iloc[self.rows[who, t - lag]].set_axis(index)

        def treatment(lag: int) -> pd.Series:
            codes, n_arms = self.a[who, t - lag], len(self.subjects.arms)
            # Positions among more than two arms are not amounts.
            taken = codes if n_arms == 2 else pd.Categorical(codes, range(n_arms))
            return pd.Series(taken, index, name=f"{self.treatment_name}_lag{lag}")

        current: list[pd.Series] = []
        earlier = [treatment(lag) for lag in lags]
        for source in sources:
            for position, (name, column) in enumerate(source.frame.items()):
                later = values(column, 0).rename(name if source.named else source.name_of(position))
                if source is not x and any(map(later.equals, current)):
                    continue
                current.append(later)
                for lag in lags:
                    # A covariate that nobody's changed, such as a baseline one, is not repeated.
                    if not (lagged := values(column, lag)).equals(later):
                        later = lagged.rename(f"{source.name_of(position)}_lag{lag}")
                        earlier.append(later)
        columns = current + earlier
        frame = pd.concat(columns, axis=1) if columns else pd.DataFrame(index=index)
        return replace(x, frame=frame)
