"""Tables that show whether a fit can be trusted."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray
from npcausal.inference.estimate import Estimate
from npcausal.inference.rounding import number
from npcausal.inference.variance import norm, row_shares
from npcausal.results.balance import Balance, worst_first
from npcausal.results.evidence import Evidence
from npcausal.results.report import Grid, Printable, Report

_INFLUENTIAL_ROWS = 10
_PRINTED_COVARIATES, _PRINTED_ROWS = 10, 5


class Diagnostics(Printable):
    """The tables of ``fit.diagnostics``. One that does not apply to the fit is empty.

    All use the sampling weights. With an instrument, overlap and balance concern its levels.

    Attributes
    ----------
    errors, ensemble, overlap, balance, influential : DataFrame

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ate
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=500)
    >>> a = rng.random(500) < 1 / (1 + np.exp(-x))
    >>> balance = ate(a + x + rng.normal(size=500), a, x).diagnostics.balance
    >>> bool(balance["after"].abs().max() < 0.2 < balance["before"].abs().max())
    True
    """

    _overlap_caption = "Overlap: propensity range and effective sample size"

    def __init__(self, evidence: Evidence, effect: Estimate) -> None:
        self._evidence, self._effect = evidence, effect

    @property
    def errors(self) -> pd.DataFrame:
        """Held-out error of each nuisance, on the `rows` where its target is observed.

        `rmse` is that of the learner's own predictions, before calibration and bounding; for a
        probability it is the root of the Brier score. `baseline` is the best constant's, and
        `r2` is 1 − (rmse / baseline)². Repeats are averaged.
        """
        table = {}
        for name, nuisance, position in self._evidence.columns():
            records = self._evidence.records(nuisance)
            if records[0].target is None:
                continue
            rows = ~np.isnan(records[0].target[:, position])
            if not rows.any():
                continue
            target, weights = records[0].target[rows, position], self._evidence.weights[rows]
            rmse = np.mean([_rms(r.learned[rows, position] - target, weights) for r in records])
            # Measured from one of its values, a constant target has exactly no spread.
            shifted = target - target[0]
            baseline = _rms(shifted - np.average(shifted, weights=weights), weights)
            r2 = 1 - (rmse / baseline) ** 2 if baseline else np.nan
            table[name] = (len(target), rmse, baseline, r2)
        return _table(table, "nuisance", ["rows", "rmse", "baseline", "r2"])

    @property
    def ensemble(self) -> pd.DataFrame:
        """Each member's weight (columns) in each stacked model (rows), averaged over repeats."""
        totals: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for nuisance in self._evidence.nuisances:
            for record in self._evidence.records(nuisance):
                for model, members in record.stack_weights.items():
                    for member, weight in members.items():
                        totals[nuisance, model][member] += weight / len(self._evidence.splits)
        index = pd.MultiIndex.from_tuples(list(totals), names=["nuisance", "model"])
        return pd.DataFrame(list(totals.values()), index=index)

    @property
    def overlap(self) -> pd.DataFrame:
        """By arm: its `rows`, its propensity's range, and what weighting does to it.

        `min` and `max` span all rows and repeats, as the scores used them. `bounded` counts the
        arm's rows at which a bound was applied in any repeat. `ess` is Kish's effective sample
        size under sampling times balancing weights, and `max_share` the heaviest row's share of
        the arm's weight.
        """
        columns = ["rows", "min", "max", "bounded", "ess", "max_share"]
        weighting = self._evidence.weighting
        if weighting is None:
            return _table({}, "arm", columns)
        records = self._evidence.records(weighting.nuisance)
        bounded = np.zeros(len(weighting.arms), dtype=bool)
        for record in records:
            if record.bounded is not None:
                bounded |= record.bounded
        table = {}
        for arm, label in enumerate(weighting.labels):
            rows = weighting.arms == arm
            values = np.array([record.values[:, arm] for record in records])
            spread = (values.min(), values.max(), bounded[rows].sum())
            table[label] = (int(rows.sum()), *spread, *weighting.concentration(rows))
        return _table(table, weighting.variable, columns)

    @property
    def balance(self) -> pd.DataFrame:
        """Standardised differences in covariate means, `before` and `after` weighting.

        With two arms they are the later arm minus the reference; with more, the widest gap.
        """
        weighting = self._evidence.weighting
        return (weighting.balance if weighting else Balance()).table()

    @property
    def influential(self) -> pd.DataFrame:
        """The ten rows that move the headline estimate most, by the caller's row labels.

        `shift` is the first-order change in the estimate if the row were dropped, and
        `shift_se` the same in standard errors. `propensity` is that of the row's own arm.
        """
        shares = row_shares(self._effect.units)
        shift = -self._effect.influence.mean(axis=0) * shares / (1 - shares)
        rows = np.argsort(-np.abs(shift), kind="stable")[:_INFLUENTIAL_ROWS]
        table = pd.DataFrame(index=self._evidence.index[rows])
        if weighting := self._evidence.weighting:
            arms = weighting.arms[rows]
            table[weighting.variable] = [weighting.labels[arm] for arm in arms]
            table["propensity"] = self._evidence.averaged(weighting.nuisance)[rows, arms]
        table["shift"] = shift[rows]
        table["shift_se"] = table["shift"] / self._effect.se
        return table

    def _captioned(self) -> dict[str, pd.DataFrame]:
        """The tables to print."""
        balance = worst_first(self.balance, "after")
        balance_caption = "Balance: standardised mean differences"
        if len(balance) > _PRINTED_COVARIATES:
            balance_caption += f" (worst {_PRINTED_COVARIATES} of {len(balance):,} after weighting)"
        return {
            "Held-out error, beside that of a constant": self.errors,
            "Ensemble weights": self.ensemble,
            self._overlap_caption: self.overlap,
            balance_caption: balance.head(_PRINTED_COVARIATES),
            f"Most influential rows: change in {self._effect.label} if dropped": (
                self.influential.head(_PRINTED_ROWS)
            ),
        }

    def _report(self) -> Report:
        shown = self._captioned()
        grids = [_grid(table, caption) for caption, table in shown.items() if not table.empty]
        return Report("Diagnostics", "", grids)


def _rms(errors: FloatArray, weights: FloatArray) -> float:
    return float(norm(errors * np.sqrt(weights / weights.sum())))


def _table(rows: Mapping[str, tuple[object, ...]], name: str, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name=name), columns)


# Columns whose size depends on the data's units or on n; the others are of order one.
_FORMATS = {"ess": ".1f"} | dict.fromkeys(
    ["rmse", "baseline", "min", "max", "max_share", "propensity", "shift"], "#.3g"
)


def _grid(table: pd.DataFrame, caption: str) -> Grid:
    def cell(value: object, column: str) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if np.isnan(value) else number(value, _FORMATS.get(column, ".3f"))

    levels = table.index.nlevels
    rows = [
        [
            *map(str, label if levels > 1 else [label]),
            *map(cell, values, table.columns, strict=True),
        ]
        for label, *values in table.itertuples()
    ]
    names = ["row" if name is None else str(name) for name in table.index.names]
    return Grid([*names, *table.columns], rows, caption, labels=levels)
