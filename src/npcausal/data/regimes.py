"""Read treatment regimes as each subject's chance of each arm at each time."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from npcausal._typing import BoolArray, FloatArray
from npcausal.data.arms import arm_key, find_arm
from npcausal.data.known_propensity import SUM_TOLERANCE
from npcausal.data.messages import counted, quoted
from npcausal.data.panel import Panel
from npcausal.data.values import label_of

MOST_REGIMES = 64
_SEQUENCES = list, tuple, np.ndarray, pd.Series, range
# What `if`, `int`, `math` and a dict say when they are given a whole column.
_WANTS_ONE_VALUE = re.compile("truth value|series", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Regimes:
    names: tuple[str, ...]
    chances: tuple[FloatArray, ...]  # by time: subjects × arms × regimes, and 0 after dropout
    notes: tuple[str, ...] = ()

    def followed(self, panel: Panel) -> BoolArray:
        """Times × subjects × regimes: whose treatments so far the regime could have given."""
        everyone = np.arange(len(panel))
        now = [chances[everyone, panel.a[:, t]] > 0 for t, chances in enumerate(self.chances)]
        return np.logical_and.accumulate(now)

    def followers(self, panel: Panel) -> BoolArray:
        """Subjects × regimes: who follows the regime throughout and has an outcome."""
        return self.followed(panel)[-1] & panel.subjects.observed[:, None]


def read_regimes(regimes: Any, panel: Panel) -> Regimes:
    """Evaluate a dict from name to regime on everyone's observed history."""
    if not isinstance(regimes, Mapping):
        raise TypeError(
            'regimes must be a dict from a name to a regime, such as {"always": 1, "never": 0}; '
            f"got {regimes!r:.60}."
        )
    if not 1 <= len(regimes) <= MOST_REGIMES:
        raise ValueError(f"regimes must hold 1 to {MOST_REGIMES} regimes; it has {len(regimes):,}.")
    names = tuple(map(label_of, regimes))
    if len(set(names)) < len(names):
        raise ValueError(f"Two of the regimes {quoted(names)} have the same name. Rename one.")
    plans = [
        _by_time(name, plan, panel) for name, plan in zip(names, regimes.values(), strict=True)
    ]
    reader, chances = _Reader(panel.subjects.arms, []), []
    for t, time in enumerate(panel.times):
        who, history = panel.present(t), cache(partial(panel.as_given, t))
        chances.append(np.zeros((len(panel), len(reader.arms), len(names))))
        for position, (name, plan) in enumerate(zip(names, plans, strict=True)):
            title = f"The regime {name!r}" + (f" at time {time}" if time else "")
            if callable(plan[t]):
                rows = history().index
                decision = _decide(plan[t], history(), title)
            else:
                rows, decision = pd.RangeIndex(1), plan[t]
            chances[t][who, :, position] = reader.chances(decision, rows, title)
    notes = [*dict.fromkeys(reader.notes)]
    for position, (name, plan) in enumerate(zip(names, regimes.values(), strict=True)):
        given = np.any([each[:, :, position].any(axis=0) for each in chances], axis=0)
        if callable(plan) and given.sum() == 1:  # as after comparing the text "1" with 1
            notes.append(
                f"The rule {name!r} gives {reader.arms[given.argmax()]!r} to everyone throughout. "
                "If it should not, check the values that it compares with, and their types."
            )
    return Regimes(names, tuple(chances), tuple(notes))


def _by_time(name: str, plan: Any, panel: Panel) -> list[Any]:
    if not isinstance(plan, _SEQUENCES):
        return [plan] * len(panel.times)
    if len(plan) != len(panel.times):
        raise ValueError(
            f"The regime {name!r} lists {counted(len(plan), 'treatment')}, but the data have "
            f"{counted(len(panel.times), 'time')}. List one for each time. A regime that differs "
            "between subjects is a function of their history, such as lambda h: h['age'] > 65."
        )
    return list(plan)


def _decide(rule: Callable[[Any], Any], history: pd.DataFrame, title: str) -> Any:
    """Call a rule on everyone at once or, if it needs single values, on one subject at a time."""
    try:
        try:
            return rule(history.copy())
        except (ValueError, TypeError, AttributeError) as error:
            if not _WANTS_ONE_VALUE.search(str(error)):
                raise
        decisions = [rule(row) for _, row in history.astype(object).iterrows()]
    except Exception as error:
        raise ValueError(
            f"{title} failed with {type(error).__name__}: {error}. It is given a frame with a row "
            f"for each subject and the columns {quoted(list(history), limit=20)}. To use another "
            "column, add it to `x`."
        ) from error
    are_chances = all(isinstance(each, Mapping) for each in decisions)
    return pd.DataFrame(decisions, history.index).fillna(0) if are_chances else decisions


@dataclass(frozen=True, eq=False)
class _Reader:
    """Turns what a regime says at one time into rows × arms."""

    arms: tuple[str, ...]
    notes: list[str]

    def chances(self, decision: Any, rows: pd.Index, title: str) -> FloatArray:
        if isinstance(decision, Mapping | pd.DataFrame):
            return self._by_arm(decision, rows, title)
        values = _per_row(decision, rows, title)
        if values.dtype.kind == "b" and set(self.arms) != {"False", "True"}:
            if len(self.arms) > 2:
                raise ValueError(
                    f"{title} gives True or False, but there are {len(self.arms)} arms. "
                    f"Give one of {quoted(self.arms, limit=20)}, as with numpy.where."
                )
            if self.arms != ("0", "1"):
                self.notes.append(f"In a regime, True means {self.arms[1]!r}.")
            return np.eye(2)[values.to_numpy(dtype=np.intp)]
        are_chances = values.dtype.kind in "biuf" and values.between(0, 1).all()
        if are_chances and set(map(arm_key, self.arms)) == {0.0, 1.0}:
            return self._by_arm({1: values}, rows, title)
        codes, labels = pd.factorize(values)
        return np.eye(len(self.arms))[[self._position(label, title) for label in labels]][codes]

    def _by_arm(self, given: Mapping[Any, Any], rows: pd.Index, title: str) -> FloatArray:
        positions = [self._position(label, title) for label in given]
        chances = np.zeros((len(rows), len(self.arms)))
        for position, (_, column) in zip(positions, given.items(), strict=True):
            values = pd.to_numeric(_per_row(column, rows, title), errors="coerce").astype(float)
            if not values.between(0, 1).all():
                raise ValueError(
                    f"{title} gives the arm {self.arms[position]!r} a probability that is not a "
                    "number from 0 to 1."
                )
            chances[:, position] += values.to_numpy()
        if len(self.arms) == 2 and len(positions) == 1:
            chances[:, 1 - positions[0]] = 1 - chances[:, positions[0]]
        totals = chances.sum(axis=1)
        if (wrong := np.abs(totals - 1) > SUM_TOLERANCE).any():
            raise ValueError(
                f"{title} gives probabilities that sum to {totals[wrong][0]:.4g}, not to one."
            )
        return chances / totals[:, None]

    def _position(self, label: Any, title: str) -> int:
        if (position := find_arm(label, self.arms)) is None:
            raise ValueError(
                f"{title} gives '{label_of(label):.60}', which is not an arm. Give one of "
                f"{quoted(self.arms, limit=20)}, or a dict from arm to probability. For different "
                "arms at different times, give a list."
            )
        return position


def _per_row(decision: Any, rows: pd.Index, title: str) -> pd.Series:
    """A value for each of `rows`, from one for all or one each."""
    if isinstance(decision, pd.Series) and not decision.index.equals(rows):
        if decision.index.is_unique and decision.index.isin(rows).sum() == len(rows):
            decision = decision.loc[rows]
        elif not decision.index.equals(pd.RangeIndex(len(rows))):
            raise ValueError(
                f"{title} gives a Series whose index is not that of the frame it was given. "
                "Give a value for each of that frame's rows."
            )
    values = np.asarray(decision, dtype=None if hasattr(decision, "dtype") else object)
    if values.shape not in ((), (len(rows),), (len(rows), 1)):
        raise ValueError(
            f"{title} gives values of shape {values.shape}, where one value, or one for each "
            "subject from a function, is needed. Give probabilities as a dict by arm."
        )
    series = pd.Series(np.broadcast_to(values.ravel(), len(rows)), rows).infer_objects()
    if (gaps := series.isna()).any():
        whom = f" for {counted(int(gaps.sum()), 'subject')}" if len(rows) > 1 else ""
        raise ValueError(
            f"{title} gives no treatment (None or NaN){whom}. It must decide for everyone, also "
            "when a covariate is missing, as its lags are at the first time."
        )
    return series
