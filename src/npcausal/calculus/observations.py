"""The values of an estimand's columns and events, and the refusals that need the data."""

from collections.abc import Iterator
from functools import reduce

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

Values = dict[Symbol, FloatArray]


def binary_columns(nodes: list[Node], table: Table) -> set[Name]:
    """The columns of zeros and ones that are compared with a level, or whose mean is divided by."""
    columns = []
    for part in (part for node in nodes for part in node.walk()):
        if part.op == "==" and part.operands[1].op in ("number", "label"):
            columns.append(part.operands[0])
        elif part.op == "power" and (power := part.operands[1]).op == "number" and power.detail < 0:
            means = (leaf for leaf in _leaves(part) if leaf.op == "mean" and leaf.detail)
            columns += [mean.operands[0] for mean in means if len(mean.operands) == 1]
    names = {column.detail[0] for column in columns if column.op == "column"}
    return {n for n in names if set(pd.unique(table.keys(n)[~table.gaps(n)])) == {0, 1}}


def missing_at_random(node: Node, table: Table) -> Node:
    """Condition each conditional mean on its target's columns being observed.

    Whether they are may depend on the target's other variables, as on a in E(a·y | x). Then the
    mean is taken given those too, and averaged over them in everyone.
    """
    operands = tuple(missing_at_random(operand, table) for operand in node.operands)
    if node.op != "mean" or not node.detail:
        return Node(node.op, operands, node.detail)
    target, *where = operands
    columns = (leaf.detail[0] for leaf in _leaves(target) if leaf.op == "column")
    incomplete = [n for n in dict.fromkeys(columns) if n not in node.detail and table.gaps(n).any()]
    if not incomplete:
        return Node("mean", operands, node.detail)
    events = [Node("observed", (Node("column", detail=(name, None)),)) for name in incomplete]
    if set(_variables(target)) <= {*node.detail, *incomplete}:
        return Node("mean", (target, _all_of([*where, *events])), node.detail)
    others = (name for each in operands for name in _variables(each) if name not in incomplete)
    inner = Node("mean", (target, _all_of(events)), tuple(dict.fromkeys([*node.detail, *others])))
    return Node("mean", (inner, *where), node.detail)


def _all_of(events: list[Node]) -> Node:
    return Node("and", tuple(events)) if len(events) > 1 else events[0]


def _leaves(node: Node) -> Iterator[Node]:
    """The columns, means and densities that a node is computed from, and the tests for gaps."""
    if node.op in ("column", "mean", "density", "observed"):
        yield node
    else:
        for operand in node.operands:
            yield from _leaves(operand)


def _variables(node: Node) -> Iterator[Name]:
    """The columns that a node is a function of."""
    for leaf in _leaves(node):
        if leaf.op == "observed":
            yield from _variables(leaf.operands[0])
        else:
            yield from leaf.detail[:1] if leaf.op == "column" else leaf.detail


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
