"""Estimands and their influence functions, as text and as LaTeX."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
import sympy
from sympy import Expr, Symbol
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from npcausal.calculus.derivation import Derivation
from npcausal.calculus.expression import Name, Node
from npcausal.calculus.graph import Average, Column, Density, Event, Integral, Mean
from npcausal.calculus.grouping import group_nuisances
from npcausal.calculus.translation import ARITHMETIC, number
from npcausal.results.report import visible

_ESCAPES = {char: "\\" + char for char in "#$%&_{} "} | {
    "\\": r"\backslash{}",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    **{char: f"{{{char}}}" for char in "<>-'"},
}
# A relation and its negation, each as text and as LaTeX.
_RELATIONS = {
    "==": (("=", "="), ("≠", r"\ne")),
    ">": ((">", ">"), ("≤", r"\le")),
    ">=": (("≥", r"\ge"), ("<", "<")),
}
_GREEK = {"mu": r"\mu", "pi": r"\pi", "nu": r"\nu", "theta": r"\theta"}


class Formula(NamedTuple):
    text: str
    latex: str


def _fill(text: str, latex: str, *parts: Formula) -> Formula:
    """Put the parts where each template has %s."""
    return Formula(text % tuple(p.text for p in parts), latex % tuple(p.latex for p in parts))


def _joined(parts: Iterable[Formula], text: str = ", ", latex: str = r",\, ") -> Formula:
    texts, latexes = zip(*parts, strict=True)
    return Formula(text.join(texts), latex.join(latexes))


def _words(label: object, quote: str = "") -> Formula:
    """The user's own text, which no renderer may read as markup."""
    shown = visible(label)
    escaped = "".join(_ESCAPES.get(char, char) for char in shown)
    return Formula(quote + shown + quote, rf"\mathrm{{{escaped}}}")


def _column(name: Name) -> Formula:
    return _words(name, "" if str(name).isidentifier() else "`")


def _mean(target: Formula, conditions: list[Formula]) -> Formula:
    if not conditions:
        return _fill("E[%s]", r"E\left[%s\right]", target)
    return _fill("E[%s | %s]", r"E\left[%s \mid %s\right]", target, _joined(conditions))


def _indicator(statement: Formula) -> Formula:
    return _fill("1{%s}", r"\mathbf{1}\{%s\}", statement)


def _bracketed(formula: Formula, needed: bool) -> Formula:
    return _fill("(%s)", "(%s)", formula) if needed else formula


def _statement(op: str, operands: list[Formula], negated: bool) -> Formula:
    if op in _RELATIONS:
        text, latex = _RELATIONS[op][negated]
        return _joined(operands, f" {text} ", f" {latex} ")
    if op == "observed":
        word = "missing" if negated else "observed"
        return _fill(f"%s {word}", rf"%s\ \text{{{word}}}", *operands)
    if op == "or":
        operands = [_bracketed(_joined(operands, " or ", r"\ \text{or}\ "), not negated)]
    return (
        _fill("not (%s)", r"\text{not}\ (%s)", _joined(operands)) if negated else _joined(operands)
    )


def _arithmetic(expression: Expr, formula_of: Callable[[Symbol], Formula]) -> Formula:
    formulas = {symbol: formula_of(symbol) for symbol in expression.free_symbols}

    class Text(StrPrinter):
        def _print_Symbol(self, symbol: Symbol) -> str:
            return formulas[symbol].text

        def _print_Expit(self, call: Expr) -> str:
            return f"expit({self._print(call.args[0])})"

    class Latex(LatexPrinter):
        def _print_Symbol(self, symbol: Symbol, style: str = "") -> str:
            return f"{{{formulas[symbol].latex}}}"

        def _print_Expit(self, call: Expr, exp: str | None = None) -> str:
            power = "" if exp is None else f"^{{{exp}}}"
            return rf"\operatorname{{expit}}\left({self._print(call.args[0])}\right){power}"

    return Formula(Text({"full_prec": False}).doprint(expression), Latex().doprint(expression))


def as_written(node: Node) -> Formula:
    """An expression in the user's own terms, with every mean spelt out."""
    leaves: dict[Formula, Symbol] = {}

    def symbolic(part: Node) -> Expr:
        if part.op in ARITHMETIC:
            return ARITHMETIC[part.op](*map(symbolic, part.operands))
        if part.op == "number":
            return number(part.detail)
        return leaves.setdefault(_written_leaf(part), Symbol(f"s{len(leaves):05d}"))

    expression = symbolic(node)
    return _arithmetic(expression, {symbol: leaf for leaf, symbol in leaves.items()}.__getitem__)


def _written_leaf(node: Node) -> Formula:
    match node.op:
        case "column":
            return _column(node.detail[0])
        case "label":
            return _words(node.detail, "'")
        case "density":
            return _fill("p(%s)", "p(%s)", _joined(map(_column, node.detail)))
        case "mean":
            target, *where = node.operands
            conditions = [*map(_column, node.detail), *map(_written_event, where)]
            return _mean(as_written(target), conditions)
    return _indicator(_written_event(node))


def _written_event(node: Node, negated: bool = False) -> Formula:
    if node.op == "not":
        return _written_event(node.operands[0], not negated)
    write = _written_event if node.op in ("and", "or") else as_written
    parts = [_bracketed(write(o), (node.op, o.op) == ("or", "and")) for o in node.operands]
    return _statement(node.op, parts, negated)


class Notation:
    """Writes a derivation's expressions, with a short name for each nuisance."""

    def __init__(self, derivation: Derivation) -> None:
        self._graph = derivation.graph
        self.names: dict[Symbol, Formula] = {}
        for group in group_nuisances(derivation):
            for label, symbol in group.members.items():
                self.names[symbol] = _short_name(group.kind, group.number, label)
        for position, symbol in enumerate(derivation.scores, start=1):
            self.names[symbol] = _short_name("theta", position, "")

    def __call__(self, expression: Any) -> Formula:
        if isinstance(expression, str):
            return _words(expression, "'")
        return _arithmetic(expression, lambda s: self.names.get(s) or self.definition(s))

    def definition(self, symbol: Symbol) -> Formula:
        graph = self._graph
        match graph[symbol]:
            case Column(name):
                taken = any(name == each.text for each in self.names.values())
                return _words(name, "`") if taken else _column(name)
            case Density(given):
                return _fill("p(%s)", "p(%s)", _joined(map(_column, graph.listed[given])))
            case Integral(target, density):
                return _fill("∫(%s)", r"\int\left(%s\right)", self(target * density))
            case Average(target):
                return _mean(self(target), [])
            case Mean(target, given, where):
                conditions = [*map(_column, graph.listed[given]), *map(self.event, where)]
                if graph.of_kind(Event, target) != [target]:
                    return _mean(self(target), conditions)
                if not conditions:
                    return _fill("P(%s)", "P(%s)", self.event(target))
                return _fill(
                    "P(%s | %s)", r"P(%s \mid %s)", self.event(target), _joined(conditions)
                )
        return _indicator(self.event(symbol))

    def event(self, event: Expr, negated: bool = False) -> Formula:
        if not event.is_Symbol:
            return _statement("and", [self.event(each) for each in event.args], negated)
        atom = self._graph[event]
        if atom.op == "not":
            return self.event(atom.operands[0], not negated)
        if atom.op == "or":
            parts = [_bracketed(self.event(each), each.is_Mul) for each in atom.operands]
            return _statement("or", parts, negated)
        return _statement(atom.op, [self(operand) for operand in atom.operands], negated)


def _short_name(kind: str, count: int, label: str) -> Formula:
    text, latex = kind, _GREEK.get(kind, kind)
    if count > 1:
        text, latex = f"{text}{count}", f"{latex}^{{({count})}}"
    if label:
        text, latex = f"{text}_{visible(label)}", f"{latex}_{{{_words(label).latex}}}"
    return Formula(text, latex)


@dataclass(frozen=True, repr=False)
class InfluenceFunction:
    """A derived influence function and its nuisances. It prints as text, or LaTeX in a notebook.

    Attributes
    ----------
    text, latex : str
    nuisances : Series
        Each nuisance's definition, by the name that it has here and in ``fit.nuis``.
    """

    _estimands: tuple[tuple[Formula, Formula], ...]  # each one's ψ and φ, and their definitions
    _means: tuple[tuple[Formula, Formula], ...]  # names and definitions
    _nuisances: tuple[tuple[Formula, Formula], ...]

    @classmethod
    def of(cls, derivation: Derivation, written: Mapping[str, Node]) -> InfluenceFunction:
        write = Notation(derivation)
        defined = {s: (name, write.definition(s)) for s, name in write.names.items()}
        estimands = []
        for name, row in derivation.rows.items():
            which = _fill("[%s]", "_{%s}", _words(name)) if len(written) > 1 else Formula("", "")
            estimands += [
                (_fill("psi%s", r"\psi%s", which), as_written(written[name])),
                (_fill("phi%s", r"\varphi%s", which), _influence(derivation, row, write)),
            ]
        means = tuple(defined.pop(average) for average in derivation.scores)
        return cls(tuple(estimands), means, tuple(defined.values()))

    @property
    def nuisances(self) -> pd.Series:
        definitions = {name.text: definition.text for name, definition in self._nuisances}
        return pd.Series(definitions, name="definition", dtype=object).rename_axis("nuisance")

    @property
    def text(self) -> str:
        blocks = ["\n".join(f"{name.text} = {what.text}" for name, what in self._estimands)]
        for title, lines in (("Means", self._means), ("Nuisances", self._nuisances)):
            if lines:
                listed = (f"\n  {name.text} = {definition.text}" for name, definition in lines)
                blocks.append(f"{title}:{''.join(listed)}")
        return "\n\n".join(blocks)

    @property
    def latex(self) -> str:
        defined = self._estimands + self._means + self._nuisances
        lines = [f"{name.latex} &= {what.latex}" for name, what in defined]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def _influence(derivation: Derivation, row: Expr, write: Notation) -> Formula:
    """Each outermost mean's centred score, times the row's slope in that mean."""
    parts = []
    for average in derivation.graph.of_kind(Average, row):
        centred = _sum([write(term) for term in (*derivation.scores[average], -average)])
        slope = row.diff(average)
        if slope != 1:
            bracket = Symbol("z")  # sorts after every other factor
            names = write.names | {bracket: _fill("(%s)", r"\left(%s\right)", centred)}
            centred = _arithmetic(sympy.Mul(slope, bracket), names.__getitem__)
        parts.append(centred)
    return _sum(parts, "\n    ")


def _sum(terms: list[Formula], line_break: str = " ") -> Formula:
    text, latex = terms[0]
    for term in terms[1:]:
        sign = "-" if term.text.startswith("-") else "+"
        text += f"{line_break}{sign} {term.text.removeprefix('-')}"
        latex += f" {sign} {term.latex.removeprefix('-')}"
    return Formula(text, latex)
