"""Translate what the user wrote into the graph's symbols, refusing what has no estimator."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import sympy
from sympy import Expr, Symbol

from npcausal.calculus.expression import THRESHOLD, Name, Node, NotDifferentiableError
from npcausal.calculus.graph import (
    Average,
    Column,
    Density,
    Event,
    Expit,
    Graph,
    Mean,
    product,
)
from npcausal.data.messages import quoted

ARITHMETIC: dict[str, Callable[..., Expr]] = {
    "add": sympy.Add,
    "multiply": sympy.Mul,
    "power": sympy.Pow,
    "log": sympy.log,
    "exp": sympy.exp,
    "expit": Expit,
}


def number(value: float) -> Expr:
    """Whole numbers and halves stay exact, so that powers and coefficients cancel."""
    return sympy.Rational(value) if (2 * value).is_integer() else sympy.Float(value)


@dataclass
class Translator:
    """`binary` names the 0/1 columns that are to be read as the event of being one."""

    graph: Graph
    binary: Collection[Name] = ()
    _done: dict[int, Expr] = field(default_factory=dict)

    def estimand(self, node: Node) -> Expr:
        """Arithmetic on outermost means."""
        if node.op in ARITHMETIC:
            return _checked(ARITHMETIC[node.op](*map(self.estimand, node.operands)))
        if node.op == "mean" and not node.detail:
            where = self._where(node)
            share = product(where)
            total = self.graph.symbol(Average(share * self._inner(node.operands[0]), where))
            return total / self.graph.symbol(Average(share, where)) if where else total
        if node.op == "number":
            return number(node.detail)
        columns = quoted(sorted(map(str, self.graph.variables(self._inner(node)))))
        raise NotDifferentiableError(
            f"The estimand is a function of {columns}, not a number, and its value at one point "
            "is not pathwise differentiable. Average it with E(...). For effects that vary with "
            "covariates, use cate."
        )

    def _inner(self, node: Node) -> Expr:
        if id(node) not in self._done:
            self._done[id(node)] = _checked(self._translated(node))
        return self._done[id(node)]

    def _translated(self, node: Node) -> Expr:
        graph = self.graph
        if node.op in ARITHMETIC:
            value = ARITHMETIC[node.op](*map(self._inner, node.operands))
            if node.op == "power":
                self._refuse_absolute_value(value)
            events = graph.of_kind(Event, value) if node.op == "add" else []
            return self._opposite(events[0]) if [1 - value] == events else value
        match node.op:
            case "number":
                return number(node.detail)
            case "column":
                column = self._compared(node)
                is_event = node.detail[0] in self.binary
                return graph.symbol(Event("==", (column, sympy.S.One))) if is_event else column
            case "density":
                return graph.symbol(Density(self._listed(node.detail)))
            case "mean":
                # Outer events come first, as earlier treatments do in a product of propensities.
                where, given = self._where(node), self._listed(node.detail)
                return graph.expectation(self._inner(node.operands[0]), given, where, not given)
            case "and":
                return product(dict.fromkeys(map(self._inner, node.operands)))
            case "not":
                return self._opposite(self._inner(node.operands[0]))
            case "or" if len(node.operands) == 1:
                return self._inner(node.operands[0])
        return graph.symbol(Event(node.op, tuple(map(self._compared, node.operands))))

    def _opposite(self, event: Expr) -> Expr:
        """That an event fails. For a 0/1 column it is the other level, which shares its models."""
        graph = self.graph
        atom = graph[event] if event.is_Symbol else Event("and", event.args)
        if atom.op == "not":
            return atom.operands[0]
        if atom.level is not None and atom.key in (0, 1):
            column = atom.operands[0]
            if column.is_Symbol and graph[column] in map(Column, self.binary):
                return graph.symbol(Event("==", (column, number(1.0 - atom.key))))
        return graph.symbol(Event("not", (event,)))

    def _refuse_absolute_value(self, power: Expr) -> None:
        """The root of a square is one, as is any lower power of a square."""
        for root in sympy.Mul.make_args(power):
            if root.is_Pow and root.exp.is_Number and 0 < root.exp < 1:
                for factor in sympy.Mul.make_args(root.base):
                    base, exponent = factor.as_base_exp()
                    varies = any(self.graph[mean].given for mean in self.graph.of_kind(Mean, base))
                    if varies and exponent.is_even and 0 < float(exponent * root.exp) <= 1:
                        raise NotDifferentiableError(THRESHOLD)

    def _compared(self, node: Node) -> Any:
        """An event's operand. A bare column stays one, because it may hold labels."""
        if node.op == "column":
            return self.graph.symbol(Column(node.detail[0]))
        return node.detail if node.op == "label" else self._inner(node)

    def _where(self, mean: Node) -> tuple[Symbol, ...]:
        events = self.graph.chained(product(map(self._inner, mean.operands[1:])).free_symbols)
        for event in events:
            if (columns := self.graph.variables(event)) <= set(mean.detail):
                raise ValueError(
                    f"`given` already holds {quoted(sorted(map(str, columns)))}, which decides the "
                    "`where` event, so the other rows have nobody to learn from. Take it out of "
                    "`given`, or move the event to the outer mean."
                )
        return events

    def _listed(self, names: tuple[Name, ...]) -> frozenset[Name]:
        self.graph.listed.setdefault(frozenset(names), names)
        return frozenset(names)


def _checked(expression: Expr) -> Expr:
    if expression.has(sympy.zoo, sympy.nan, sympy.I):
        raise ValueError(
            "The expression divides by something that is always zero, or takes a log or a root "
            "of a negative number."
        )
    return expression
