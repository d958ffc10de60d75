"""The distinct columns, events and nuisances of an estimand, and the algebra of their means.

Each is a SymPy symbol, so equal ones are one symbol and arithmetic on them cancels. Symbols are
numbered as they are met, which puts every one after those that it is made from.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import Any

import sympy
from sympy import Expr, Symbol

from npcausal.calculus.expression import Name
from npcausal.data.table import label_key

MOST_SYMBOLS = 5000


class Expit(sympy.Function):
    """The inverse logit, kept whole so that it prints by name and does not overflow."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return self * (1 - self)


@dataclass(frozen=True)
class Column:
    name: Name


@dataclass(frozen=True)
class Event:
    """An indicator that depends on the data alone. An operand may be a text label."""

    op: str
    operands: tuple[Any, ...]

    @property
    def level(self) -> Any:
        """The constant that something is equal to, if that is what the event says."""
        right = self.operands[-1]
        return right if self.op == "==" and (isinstance(right, str) or right.is_Number) else None

    @property
    def key(self) -> Hashable:
        """The level in a form that is equal however it is spelt: 1, "1", "yes" and "Yes"."""
        return label_key(self.level) if isinstance(self.level, str) else float(self.level)


@dataclass(frozen=True)
class Mean:
    """E(target | given, where). With an event as its target, it is a probability."""

    target: Expr
    given: frozenset[Name]
    where: tuple[Symbol, ...] = ()  # events that all hold


@dataclass(frozen=True)
class Density:
    given: frozenset[Name]  # the columns whose joint density it is


@dataclass(frozen=True)
class Integral:
    """The integral of `target` against a fitted density."""

    target: Expr
    density: Symbol


@dataclass(frozen=True)
class Average:
    """An outermost mean, which gets a one-step estimate of its own."""

    target: Expr
    where: tuple[Symbol, ...] = ()  # whose indicators are factors of the target


type Atom = Column | Event | Mean | Density | Integral | Average


def in_order(symbols: Iterable[Symbol]) -> list[Symbol]:
    return sorted(symbols, key=lambda symbol: symbol.name)


def product(factors: Iterable[Expr]) -> Expr:
    return reduce(mul, factors, sympy.S.One)


class Graph:
    """The symbols met so far, with what each stands for."""

    def __init__(self) -> None:
        self._atoms: dict[Symbol, Atom] = {}
        self._symbols: dict[Atom, Symbol] = {}
        self._variables: dict[Symbol, frozenset[Name]] = {}
        self._event_ranks: dict[frozenset[Name], int] = {}
        self._spellings: dict[Hashable, Event] = {}
        # The order in which each set of columns was first listed, which learners are given.
        self.listed: dict[frozenset[Name], tuple[Name, ...]] = {frozenset(): ()}

    def __getitem__(self, symbol: Symbol) -> Any:
        return self._atoms[symbol]

    def symbol(self, atom: Atom) -> Symbol:
        if isinstance(atom, Event) and atom.level is not None:
            atom = self._spellings.setdefault((atom.operands[0], atom.key), atom)
        if atom not in self._symbols:
            if len(self._atoms) == MOST_SYMBOLS:
                raise ValueError(
                    f"The estimand has over {MOST_SYMBOLS:,} distinct columns, events and means."
                )
            symbol = self._symbols[atom] = Symbol(f"s{len(self._atoms):04d}")
            self._atoms[symbol] = atom
            self._variables[symbol] = self._variables_of(atom)
            if isinstance(atom, Event):
                self._event_ranks.setdefault(self._variables[symbol], len(self._event_ranks))
        return self._symbols[atom]

    def of_kind(self, kind: Any, *expressions: Expr) -> list[Symbol]:
        """The symbols of a kind of atom that appear in the expressions themselves."""
        symbols = {symbol for each in expressions for symbol in each.free_symbols}
        return in_order(symbol for symbol in symbols if isinstance(self[symbol], kind))

    def parts(self, symbol: Symbol) -> list[Expr]:
        """The expressions that a symbol is directly made from."""
        match self[symbol]:
            case Event(operands=operands):
                return [operand for operand in operands if isinstance(operand, Expr)]
            case Mean(target=target, where=where) | Average(target=target, where=where):
                return [target, *where]
            case Integral(target, density):
                return [target, density]
        return []

    def reached_from(self, *expressions: Expr) -> list[Symbol]:
        """Every symbol that evaluating the expressions needs."""
        found: set[Symbol] = set()
        while new := {symbol for each in expressions for symbol in each.free_symbols} - found:
            found |= new
            expressions = tuple(part for symbol in new for part in self.parts(symbol))
        return in_order(found)

    def variables(self, expression: Expr) -> frozenset[Name]:
        """The columns that an expression is a function of."""
        return frozenset().union(*(self._variables[symbol] for symbol in expression.free_symbols))

    def chained(self, events: Iterable[Symbol]) -> tuple[Symbol, ...]:
        """The order in which events' joint probability is factored: by their columns, as met."""
        return tuple(sorted(events, key=lambda e: (self._event_ranks[self._variables[e]], e.name)))

    def inverse_weight(self, mean: Mean) -> Expr:
        """1(where)/P(where | given), factored as in `expectation`, so that the two cancel."""
        return product(
            event / self.symbol(Mean(event, mean.given, mean.where[:position]))
            for position, event in enumerate(mean.where)
        )

    def expectation(
        self,
        target: Expr,
        given: frozenset[Name],
        where: tuple[Symbol, ...] = (),
        expand: bool = True,
    ) -> Expr:
        """E(target | given, where), with whatever is known taken outside.

        With `expand` it is rewritten in the simplest means, so that those already met are reused
        and residuals vanish. Without, what is unknown stays one regression.
        """
        target = target.xreplace(self._settled_by(where, target))
        unknown = [s for s in target.free_symbols if not self._variables[s] <= given]
        if not unknown:
            return target
        offset, rest = target.as_independent(*unknown, as_Add=True)
        if self.of_kind(Density, *unknown):
            # A ratio of densities stays whole: a regression's errors would not survive division.
            unknown += self.of_kind(Density, rest)
        factor, rest = sympy.factor_terms(rest).as_independent(*unknown, as_Add=False)
        if rest.could_extract_minus_sign():
            factor, rest = -factor, -rest
        mean = Mean(rest, given, where)
        simplest = mean in self._symbols or not expand
        return offset + factor * (self.symbol(mean) if simplest else self._expanded(mean))

    def _expanded(self, mean: Mean) -> Expr:
        target, given, where = mean.target, mean.given, mean.where
        powers = [factor.as_base_exp() for factor in sympy.Mul.make_args(target)]
        events = self.chained(
            base
            for base, exponent in powers
            if isinstance(self._atoms.get(base), Event) and exponent.is_positive
        )
        if events:
            narrower = self.chained([*where, events[0]])
            probability = self.symbol(Mean(events[0], given, where))
            return probability * self.expectation(target, given, narrower)
        if target.is_Add:
            return sympy.Add(*(self.expectation(term, given, where) for term in target.args))
        for factor in sympy.Mul.make_args(target):
            if factor.is_Add and self.of_kind(Event, factor):  # each event selects rows of its own
                terms = (target / factor * term for term in factor.args)
                return sympy.Add(*(self.expectation(term, given, where) for term in terms))
        inner = self._atoms.get(target)
        conditions = given | self.variables(product(where))
        if isinstance(inner, Mean) and not inner.where and conditions <= inner.given:
            return self.expectation(inner.target, given, where)  # the tower rule
        return self.symbol(mean)

    def _settled_by(self, where: tuple[Symbol, ...], target: Expr) -> dict[Symbol, Expr]:
        """The value of each event in `target` that `where` implies or excludes."""
        events = self.of_kind(Event, target)
        excluded = [e for e in events if any(self._exclusive(e, holds) for holds in where)]
        return dict.fromkeys(excluded, sympy.S.Zero) | dict.fromkeys(where, sympy.S.One)

    def _exclusive(self, first: Symbol, second: Symbol) -> bool:
        one, other = self[first], self[second]
        if one.level is not None and other.level is not None:
            return bool(one.operands[0] == other.operands[0] and first != second)
        return one == Event("not", (second,)) or other == Event("not", (first,))

    def _variables_of(self, atom: Atom) -> frozenset[Name]:
        match atom:
            case Column(name):
                return frozenset([name])
            case Event():
                return frozenset().union(*map(self.variables, self.parts(self._symbols[atom])))
            case Mean(given=given) | Density(given=given):
                return given
        return frozenset()
