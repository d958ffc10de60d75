"""Turn each group of means into a request to the engine."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sympy import Expr, Symbol

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.calculus.derivation import Derivation
from npcausal.calculus.evaluation import evaluate
from npcausal.calculus.expression import Name
from npcausal.calculus.graph import Density, Integral, Mean, product
from npcausal.calculus.grouping import Group
from npcausal.calculus.observations import Values
from npcausal.calculus.poles import dividing_rows
from npcausal.calculus.printing import Notation
from npcausal.data.table import Table
from npcausal.influence.protocol import Population, Propensity, Regression, Reliance, Role

# Keeps a division that cancels, as in (1 − π₁)/π₀, from being 0/0.
_LEAST_CHANCE = 1e-12
# An event that fails in fewer rows than this, and in under one in this many, is not modelled.
_FEWEST_FAILURES = 10


@dataclass(frozen=True, eq=False)
class Requests:
    """The requests behind one derivation's means, on one table."""

    derivation: Derivation
    groups: list[Group]
    table: Table
    observed: Values
    roles: Mapping[Name, Role]
    known_propensity: bool
    missing_at_random: bool

    def fitted(self, nuisances: Mapping[str, FloatArray]) -> Values:
        """From the groups' values, which may have a leading axis, to each symbol's."""
        values: Values = {}
        for group in (group for group in self.groups if group.name in nuisances):
            columns = np.moveaxis(nuisances[group.name], -1, 0)
            if group.kind == "pi":
                columns = columns.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
            values.update(zip(group.members.values(), columns, strict=False))
        return values

    def is_nearly_certain(self, group: Group) -> bool:
        """Whether it is the probability of an event that fails too seldom to learn where."""
        if group.kind != "pi" or len(group.members) > 1:
            return False
        request = self._propensities[group.name]
        fails = request.arms if request.among is None else request.arms[request.among]
        is_rare = fails.sum() < min(_FEWEST_FAILURES, len(fails) / _FEWEST_FAILURES)
        return bool(is_rare and request.divided in ((), (0,)))

    def needs(self, group: Group) -> tuple[str, ...]:
        used = self.derivation.graph[group.first].target.free_symbols
        return tuple(each.name for each in self.groups if used & set(each.members.values()))

    def request(self, group: Group, earlier: Mapping[str, FloatArray]) -> Propensity | Regression:
        if group.kind == "pi":
            return self._propensities[group.name]
        return self._regression(group, earlier)

    def role(self, group: Group) -> Role:
        graph = self.derivation.graph
        target = graph[group.first].target
        if group.kind == "pi" and graph[target].op == "observed":
            return "missingness" if self.missing_at_random else "treatment"
        roles = {self.roles.get(column) for column in graph.variables(target)}
        own = roles.pop() if len(roles) == 1 and not self.needs(group) else None
        return own or ("treatment" if group.kind == "pi" else "outcome")

    def _holds(self, events: Expr) -> BoolArray:
        return np.broadcast_to(evaluate(events, self.observed) == 1, len(self.table))

    def _classes(self, group: Group, events: list[Expr]) -> tuple[IntArray, tuple[str, ...]]:
        """Number the rows by the event that they are in, with any others in a last class."""
        classes = np.full(len(self.table), len(events))
        for position, event in enumerate(events):
            classes[self._holds(event)] = position
        return classes, (*group.members, *["other"] * bool(np.any(classes == len(events))))

    @cached_property
    def _propensities(self) -> dict[str, Propensity]:
        return {group.name: self._propensity(group) for group in self.groups if group.kind == "pi"}

    def _propensity(self, group: Group) -> Propensity:
        graph, symbols = self.derivation.graph, list(group.members.values())
        classes, labels = self._classes(group, [graph[symbol].target for symbol in symbols])
        where = graph[group.first].where
        among = self._holds(product(where)) if where else None
        if among is not None and np.all(classes[among] < len(symbols)):
            classes, labels = np.where(among, classes, 0), labels[: len(symbols)]
        reliances = tuple(
            self._reliance(average, symbols, len(labels), among)
            for average in self.derivation.scores
        )
        divided = tuple(
            at for at in range(len(labels)) if any(each.arms[:, at].any() for each in reliances)
        )
        population: Population = "all"
        if len(labels) == len(symbols) == 2 and len(divided) == 1:
            # Odds against the other class are needed only in rows like its own, as for the ATT.
            other = symbols[1 - divided[0]]
            if not any(e.subs(other, 0).has(symbols[divided[0]]) for e in self._expressions):
                population = 1 - divided[0]
        return Propensity(classes, labels, self.role(group), population, divided, among, reliances)

    def _reliance(
        self, average: Symbol, symbols: list[Symbol], n_classes: int, among: BoolArray | None
    ) -> Reliance:
        arms = dividing_rows(self.derivation, average, symbols, n_classes, self.observed)
        rows = np.asarray(arms.any(axis=1))
        subgroup = rows & self._holds(product(self.derivation.graph[average].where))
        # A mean in one subgroup may rest on a probability in another, as in a transported effect.
        stands_for_rows = among is None and subgroup.any()
        return Reliance(subgroup if stands_for_rows else rows, arms)

    def _regression(self, group: Group, earlier: Mapping[str, FloatArray]) -> Regression:
        graph = self.derivation.graph
        means: list[Mean] = [graph[symbol] for symbol in group.members.values()]
        classes, labels = self._classes(group, [product(mean.where) for mean in means])
        needed = classes < len(means)
        if self.needs(group) and not earlier:
            target = np.arange(len(classes)) + 0.5  # stands in for a continuous target
        else:
            target = evaluate(means[0].target, self.observed | self.fitted(earlier))
            if n_bad := int(np.sum(~np.isfinite(target[needed]))):
                raise undefined_at_fit(self.derivation, means[0].target, n_bad)
        usable = np.isfinite(target) & (needed | self._others_are_alike(means[0], ~needed))
        return Regression(
            np.where(usable, target, np.nan),
            classes,
            labels,
            self.role(group),
            needed=tuple(range(len(means))),
            linear=self._is_linear(group),
        )

    def _others_are_alike(self, mean: Mean, others: BoolArray) -> bool:
        """Whether the other rows are one more arm, from which a shared model may borrow."""
        columns = self.derivation.graph.variables(product(mean.where))
        return len(columns) == 1 and pd.unique(self.table.keys(*columns)[others]).size == 1

    def _is_linear(self, group: Group) -> bool:
        """Whether its weight in every score holds only its own conditions and probabilities."""
        graph, mean = self.derivation.graph, self.derivation.graph[group.first]
        if group.kind != "mu" or not mean.where or self.known_propensity:
            return False
        conditions = mean.given | graph.variables(product(mean.where))
        slopes = [
            self.derivation.score(average).diff(symbol)
            for average in self.derivation.scores
            for symbol in group.members.values()
        ]
        return set(
            graph.of_kind(Mean | Density | Integral, *slopes)
        ) <= self._probabilities and all(graph.variables(slope) <= conditions for slope in slopes)

    @cached_property
    def _probabilities(self) -> set[Symbol]:
        """The fitted probabilities, and the plain means, whose errors are negligible."""
        plain = (group for group in self.groups if group.kind in ("pi", "nu"))
        return {symbol for group in plain for symbol in group.members.values()}

    @cached_property
    def _expressions(self) -> list[Expr]:
        graph, scores = self.derivation.graph, self.derivation.scores.values()
        targets = [graph[symbol].target for symbol in self.derivation.needed(Mean | Integral)]
        return [*targets, *(term for terms in scores for term in terms)]


def undefined_at_fit(derivation: Derivation, expression: Expr, count: int) -> ValueError:
    return ValueError(
        f"{Notation(derivation)(expression).text} is infinite or undefined in {count:,} rows at "
        "the fitted nuisances, as when a fitted mean under a log or a root is not positive. Use a "
        "learner whose predictions stay in range; influence_function() shows what each name is."
    )
