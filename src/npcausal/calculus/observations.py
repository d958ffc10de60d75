"""The values of an estimand's columns and events, and the refusals that need the data."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import TypeAlias

import numpy as np
import pandas as pd
from sympy import Expr, Symbol

from npcausal._typing import BoolArray, FloatArray
from npcausal.calculus.derivation import Derivation
from npcausal.calculus.evaluation import evaluate
from npcausal.calculus.expression import Name, Node, NotDifferentiableError
from npcausal.calculus.graph import Average, Column, Density, Event, Graph, Integral, Mean, product
from npcausal.calculus.printing import Notation
from npcausal.data.messages import in_rows, quoted
from npcausal.data.table import Table, label_key

# An equality that holds in fewer rows than this, of a variable with mostly distinct values,
# picks out one value of a continuous variable.
_FEWEST_TIES = 10

Values: TypeAlias = dict[Symbol, FloatArray]


def binary_columns(nodes: list[Node], table: Table) -> set[Name]:
    """The columns of zeros and ones that an event compares with a number."""
    compared = {
        part.operands[0].detail[0]
        for node in nodes
        for part in node.walk()
        if part.op == "==" and [operand.op for operand in part.operands] == ["column", "number"]
    }
    return {name for name in compared if set(pd.unique(table.keys(name))) == {0, 1}}


def missing_at_random(node: Node, table: Table) -> Node:
    """Condition each conditional mean on its target's columns being observed."""
    operands = tuple(missing_at_random(operand, table) for operand in node.operands)
    if node.op == "mean" and node.detail:
        columns = dict.fromkeys(_direct_columns(node.operands[0]))
        incomplete = [c for c in columns if c.detail[0] not in node.detail and _gaps(c, table)]
        if events := [*operands[1:], *(Node("observed", (column,)) for column in incomplete)]:
            operands = operands[0], Node("and", tuple(events)) if len(events) > 1 else events[0]
    return Node(node.op, operands, node.detail)


def _gaps(column: Node, table: Table) -> bool:
    return bool(table.gaps(column.detail[0]).any())


def _direct_columns(node: Node) -> Iterator[Node]:
    if node.op == "column":
        yield node
    elif node.op not in ("mean", "observed"):
        for operand in node.operands:
            yield from _direct_columns(operand)


class _Observed(Values):
    """Each column and event, computed when first used. NaN is unknown."""

    def __init__(self, graph: Graph, table: Table) -> None:
        self.graph, self.table = graph, table

    def __missing__(self, symbol: Symbol) -> FloatArray:
        atom = self.graph[symbol]
        values = self.table.numbers(atom.name) if isinstance(atom, Column) else self._event(atom)
        return self.setdefault(symbol, np.broadcast_to(values, len(self.table)).astype(float))

    def name_of(self, operand: object) -> Name | None:
        """The operand's name, if it is a bare column."""
        is_column = isinstance(operand, Symbol) and isinstance(self.graph[operand], Column)
        return self.graph[operand].name if is_column else None

    def _event(self, event: Event) -> FloatArray:
        if event.op == "==":
            return self._equal(*event.operands)
        if event.op == "observed" and (name := self.name_of(event.operands[0])) is not None:
            return 1.0 - self.table.gaps(name)
        operands = [evaluate(operand, self) for operand in event.operands]
        match event.op:
            case "observed":
                return 1.0 - np.isnan(operands[0])
            case "not":
                return 1 - operands[0]
            case "or":
                return np.where(np.any(np.equal(operands, 1), axis=0), 1, np.sum(operands, axis=0))
        holds = (np.greater if event.op == ">" else np.greater_equal)(*operands)
        return np.where(np.isnan(operands[0]) | np.isnan(operands[1]), np.nan, holds)

    def _equal(self, left: Expr, right: Expr | str) -> FloatArray:
        sides, unknown = [], np.zeros(len(self.table), dtype=bool)
        for side in (left, right):
            if (name := self.name_of(side)) is not None:
                sides.append(self.table.keys(name))
                unknown |= self.table.gaps(name)
            else:
                sides.append(label_key(side) if isinstance(side, str) else evaluate(side, self))
                unknown |= pd.isna(sides[-1])
        equal, name = pd.Series(sides[0]).eq(sides[1]).to_numpy(), self.name_of(left)
        by_label = name is not None and (isinstance(right, str) or self.table.is_text(name))
        if by_label and self.name_of(right) is None and not equal.any():
            labels = self.table.labels(name)
            raise ValueError(
                f"The column {name!r} is never {right!r}. "
                + (f"Its labels are {quoted(labels, limit=20)}." if labels else "It holds numbers.")
            )
        return np.where(unknown, np.nan, equal)


def observe(derivation: Derivation, table: Table, missing: str) -> Values:
    """Evaluate what depends on the data alone, dropping or refusing rows that lack a value."""
    graph, write = derivation.graph, Notation(derivation)
    observed = _Observed(graph, table)
    means = [graph[symbol] for symbol in derivation.needed(Mean)]
    used = [product(mean.where) * mean.target for mean in means]
    used += [term for terms in derivation.scores.values() for term in terms]
    incomplete = np.zeros(len(table), dtype=bool)
    for expression in [*used, *derivation.needed(Density)]:
        for part, rows in _undefined(expression, observed):
            for name in sorted(graph.variables(part), key=str):
                gaps = rows & table.gaps(name)
                if gaps.any() and missing != "drop":
                    raise _missing(name, gaps, table)
                incomplete, rows = incomplete | gaps, rows & ~gaps
            if rows.any():
                raise ValueError(
                    f"{write(part).text} is infinite or undefined "
                    f"{in_rows(rows, table.rows.index)}, as is a log of zero."
                )
    if incomplete.any():
        table.drop(incomplete, "with a missing value")
        observed.clear()
    for symbol in derivation.needed(Mean | Average):
        _check_condition(graph[symbol].where, observed, write)
    arithmetic = [*used, *(graph[symbol].target for symbol in derivation.needed(Integral))]
    return {symbol: observed[symbol] for symbol in graph.of_kind(Column | Event, *arithmetic)}


def _undefined(expression: Expr, observed: _Observed) -> Iterator[tuple[Expr, BoolArray]]:
    """Each part that has no value in some rows, unless a factor of zero makes up for it there."""
    graph = observed.graph
    if not graph.of_kind(Mean | Density | Integral, expression):
        if expression.free_symbols and (rows := ~np.isfinite(evaluate(expression, observed))).any():
            yield expression, rows
    elif expression.is_Symbol and isinstance(graph[expression], Density):
        gaps = map(observed.table.gaps, graph[expression].given)
        yield expression, reduce(np.logical_or, gaps)
    else:
        factors = expression.args if expression.is_Mul else ()
        known = [f for f in factors if not graph.of_kind(Mean | Density | Integral, f)]
        matters = evaluate(product(known), observed) != 0
        for operand in expression.args:
            yield from ((part, rows & matters) for part, rows in _undefined(operand, observed))


def _missing(name: Name, gaps: BoolArray, table: Table) -> ValueError:
    return ValueError(
        f"The column {name!r} is missing {in_rows(gaps, table.rows.index)}, of {len(table):,}, "
        'where the estimand needs it. Pass missing="drop" to analyse the other rows. With '
        'missing="mar", it is adjusted for wherever it is the target of a conditional mean, as '
        f"in E(E(col({name!r}), given=...))."
    )


def _check_condition(where: tuple[Symbol, ...], observed: _Observed, write: Notation) -> None:
    for event in where:
        atom = observed.graph[event]
        if atom.op == "==" and (count := np.sum(observed[event] == 1)) < _FEWEST_TIES:
            name = observed.name_of(atom.operands[0])
            left = (
                evaluate(atom.operands[0], observed) if name is None else observed.table.keys(name)
            )
            if pd.unique(left).size > max(len(left) / _FEWEST_TIES, 20):
                raise NotDifferentiableError(
                    f"{write.event(event).text} holds in {count} of {len(left):,} rows: it picks "
                    "one value of a continuous variable. A mean there is not pathwise "
                    "differentiable, so it has no √n interval. Condition on a range instead or, "
                    "for a dose-response curve, use ctseff."
                )
    if where and (count := np.sum(evaluate(product(where), observed) == 1)) < 2:
        raise ValueError(
            f"{write.event(product(where)).text} holds in {count} of {len(observed.table):,} rows, "
            "so there is no mean to estimate there. Check the condition and any filter."
        )
