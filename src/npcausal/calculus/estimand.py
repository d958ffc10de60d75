"""A derivation on a table, as an estimand that the engine can cross-fit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from sympy import Expr, Symbol

from npcausal._typing import FloatArray
from npcausal.calculus.allowance import Curvature
from npcausal.calculus.densities import DensityLink, density_links
from npcausal.calculus.derivation import Derivation
from npcausal.calculus.evaluation import evaluate
from npcausal.calculus.expression import Name
from npcausal.calculus.graph import Average, Column, Mean, product
from npcausal.calculus.grouping import group_nuisances
from npcausal.calculus.links import Requests, undefined_at_fit
from npcausal.calculus.observations import Values
from npcausal.data.outcome import is_binary
from npcausal.data.sample import Covariates, Sample
from npcausal.data.table import Table
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import Link, Propensity, Regression, Role


class DerivedEstimand:
    """Its `sample` holds the columns and events in `x`, and its rows are the outermost means."""

    def __init__(
        self,
        derivation: Derivation,
        table: Table,
        observed: Values,
        roles: Mapping[Name, Role],
        discrete: bool | None,
        missing: str,
    ) -> None:
        self.derivation, self._observed = derivation, observed
        groups, graph = group_nuisances(derivation), derivation.graph
        known = "ps" in table.rows.given
        self.requests = Requests(
            derivation, groups, table, observed, roles, known, missing == "mar"
        )
        self.curvature = Curvature(derivation)
        matrix = np.column_stack([np.empty((len(table), 0)), *observed.values()])
        x = Covariates(matrix, tuple(map(str, observed)), np.empty(0, dtype=np.intp))
        outcomes = {n for s in observed if isinstance(graph[s], Column) for n in graph.variables(s)}
        sample = Sample(table.units(outcomes), x, fold_labels=table.rows.fold_labels())

        self._densities: Mapping[str, DensityLink] = {}
        if any(group.kind == "p" for group in groups):
            points, self._densities = density_links(derivation, groups, table, sample, discrete)
        givens = dict.fromkeys(graph[symbol].given for symbol in derivation.needed(Mean))
        covariates = {given: table.covariates(graph.listed[given]) for given in givens}
        self.links: dict[str, Link] = {}
        for group in groups:
            if group.kind == "p":
                self.links[group.name] = self._densities[group.name].link(points)
                continue
            curved = group.kind != "nu" and set(group.members.values()) & {*self.curvature.curved}
            request = partial(self.requests.request, group)
            certain = self.requests.is_nearly_certain(group)
            x = table.covariates(()) if certain else covariates[graph[group.first].given]
            self.links[group.name] = Link(x, request, self.requests.needs(group), bool(curved))
        self.sample = replace(self._stratified(sample), terms=self._modifiers(len(table)))

    def learn(self, s: Sample) -> dict[str, Link]:
        return self.links

    def score(self, s: Sample, **nuisances: FloatArray) -> dict[str, FloatArray]:
        values = self.values(s, nuisances)
        return {a.name: self._sum(terms, values) for a, terms in self.derivation.scores.items()}

    def plugin(self, s: Sample, **nuisances: FloatArray) -> dict[str, FloatArray]:
        values, graph = self.values(s, nuisances), self.derivation.graph
        return {a.name: self._sum((graph[a].target,), values) for a in self.derivation.scores}

    def finish(self, means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
        return {a.name: self._in_subgroups(a, means[a.name]) for a in self.derivation.scores}

    def values(self, s: Sample, nuisances: Mapping[str, FloatArray]) -> Values:
        """Every symbol's value in the rows of `s`."""
        values = dict(zip(self._observed, s.x.matrix.T, strict=True))
        values |= self.requests.fitted(nuisances)
        for name, density in self._densities.items():
            values |= density.integrals(nuisances[name], values)
        return values

    def _sum(self, terms: tuple[Expr, ...], values: Values) -> FloatArray:
        total = np.zeros(len(next(iter(values.values()))))
        for term in terms:
            total += evaluate(term, values)
            if count := int(np.sum(~np.isfinite(total))):
                raise undefined_at_fit(self.derivation, term, count)
        return total

    def _in_subgroups(self, average: Symbol, mean: Estimate) -> Estimate:
        """With clusters, each event that a mean is conditional on limits the degrees of freedom."""
        graph = self.derivation.graph
        atoms = (graph[symbol] for symbol in graph.reached_from(average))
        events = dict.fromkeys(product(a.where) for a in atoms if isinstance(a, Mean | Average))
        parts = [
            mean.averaged_over(evaluate(event, self._observed) == 1)
            for event in events
            if event != 1 and event.free_symbols <= self._observed.keys()
        ]
        return sum(parts[1:], start=parts[0]) / len(parts) if parts else mean

    def _modifiers(self, n: int) -> FloatArray:
        """The subgroups and other functions of the covariates that the outermost means use."""
        graph = self.derivation.graph
        means = (graph[symbol] for symbol in self.derivation.needed(Mean))
        givens = [mean.given for mean in means if mean.where and mean.given]
        used = {s for average in self.derivation.scores for s in graph[average].target.free_symbols}
        columns = [
            values
            for symbol, values in self._observed.items()
            if symbol in used
            and all(graph.variables(symbol) <= given for given in givens)
            and np.isfinite(values).all()
        ]
        return np.column_stack([np.empty((n, 0)), *columns])

    def _stratified(self, sample: Sample) -> Sample:
        """Give the folds the strata that a built-in estimator's have: z, a and a binary y."""
        plain = [link.request({}) for link in self.links.values() if not link.needs]
        for request in reversed(plain):
            if isinstance(request, Propensity) and request.among is None:
                field = "z" if request.role == "instrument" else "a"
                sample = replace(sample, **{field: request.arms})  # type: ignore[arg-type]
        for request in reversed(plain):
            if isinstance(request, Regression) and request.role == "outcome":
                sample = replace(sample, y=request.target, binary_outcome=is_binary(request.target))
            elif (
                isinstance(request, Regression) and not len(sample.a) and is_binary(request.target)
            ):
                sample = replace(sample, a=(request.target == 1).astype(np.intp))
        return sample
