"""Name the nuisances, and group those that one model can fit: μ_0 with μ_1, π_0 with π_1."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from sympy import Symbol

from npcausal.calculus.derivation import Derivation
from npcausal.calculus.graph import Average, Density, Event, Graph, Mean
from npcausal.data.values import label_of, natural_order

type Kind = Literal["mu", "pi", "p", "nu"]


@dataclass(frozen=True)
class Group:
    """Nuisances that differ only in which of several exclusive events they are about."""

    kind: Kind  # a regression, a probability, a density or a plain mean
    number: int  # among the groups of its kind, from one
    members: dict[str, Symbol]  # by label, which is empty if there are no such events

    @property
    def name(self) -> str:
        return self.kind + (str(self.number) if self.number > 1 else "")

    @property
    def first(self) -> Symbol:
        return next(iter(self.members.values()))


def group_nuisances(derivation: Derivation) -> list[Group]:
    """The groups, each after those that its targets are made from."""
    graph, nuisances = derivation.graph, derivation.needed(Mean | Density)
    means = [graph[symbol] for symbol in (*derivation.needed(Mean), *derivation.scores)]
    negated = {graph[s].operands[0] for s in derivation.needed(Event) if graph[s].op == "not"}

    def family(event: Symbol) -> tuple[Hashable, str]:
        """What an event shares with those that exclude it, and its label among them."""
        atom = graph[event]
        if atom.op == "not":
            return atom.operands[0], "0"
        if atom.level is None or event in negated:
            return event, "1"
        level = atom.level if isinstance(atom.level, str) else label_of(float(atom.level))
        return ("levels", atom.operands[0]), level

    selecting = {family(event)[0] for mean in means for event in mean.where}
    members: dict[tuple[Kind, Hashable], dict[str, Symbol]] = defaultdict(dict)
    for symbol in nuisances:
        atom = graph[symbol]
        key: tuple[Kind, Hashable]
        if isinstance(atom, Density) or not atom.given:
            key, label = ("p" if isinstance(atom, Density) else "nu", symbol), ""
        elif _is_event(graph, atom) and family(atom.target)[0] in selecting:
            shared, label = family(atom.target)
            key = "pi", (shared, atom.given, atom.where)
        else:
            shared, label = family(atom.where[0]) if len(atom.where) == 1 else (atom.where, "")
            key = "mu", (shared, atom.given, atom.target)
        members[key][label] = symbol

    groups, counts = [], Counter[str]()
    for (kind, _), by_label in members.items():
        counts[kind] += 1
        ordered = {label: by_label[label] for label in sorted(by_label, key=natural_order)}
        groups.append(Group(kind, counts[kind], ordered))
    return groups


def _is_event(graph: Graph, mean: Mean | Average) -> bool:
    return bool(mean.target.is_Symbol and isinstance(graph[mean.target], Event))
