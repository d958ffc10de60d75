"""Estimands as the user writes them: columns, means and densities, joined by arithmetic."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal, NoReturn, get_args

import numpy as np

lazy from npcausal.calculus.printing import Formula, as_written

type Name = str | int
type ColumnRole = Literal["outcome", "treatment", "instrument", "missingness"]

MOST_NODES, MOST_DEPTH = 20_000, 60
THRESHOLD = (
    "A threshold on a fitted quantity (a comparison, abs, root of a square, maximum or minimum of "
    "a mean or a density) is not differentiable where the threshold is met, and the data cannot "
    "rule that out. Smooth it, as with expit(tau / 0.1); for the value of treating those who "
    "benefit, use optimal_rule."
)
_EVENTS = frozenset({"==", ">", ">=", "and", "or", "not", "observed"})
_OPERATORS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "power": "pow",
    "equal": "eq",
    "not_equal": "ne",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
}
_MIRRORED = {"eq": "eq", "ne": "ne", "gt": "lt", "ge": "le", "lt": "gt", "le": "ge"}


class NotDifferentiableError(ValueError):
    """The estimand has no influence function that the calculus can derive."""


@dataclass(frozen=True)
class Node:
    """An operation on its operands. `detail` holds names, or a constant's value."""

    op: str
    operands: tuple[Node, ...] = ()
    detail: Any = None
    size: int = field(init=False, compare=False)
    depth: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", 1 + sum(each.size for each in self.operands))
        object.__setattr__(self, "depth", 1 + max((o.depth for o in self.operands), default=0))
        if self.size > MOST_NODES or self.depth > MOST_DEPTH:
            raise ValueError(
                f"An expression may have {MOST_NODES:,} operations, nested {MOST_DEPTH} deep. "
                "Compute what involves only the data as a column first."
            )

    def walk(self) -> Iterator[Node]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @property
    def is_fitted(self) -> bool:
        return any(node.op in ("mean", "density") for node in self.walk())


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """A column, a mean, a density or arithmetic on them. It holds no data and fits nothing.

    ``+ - * / **`` work with numbers and other expressions. Comparisons of columns are events,
    which count as zero or one and combine with ``&``, ``|`` and ``~``.

    Examples
    --------
    >>> from npcausal.calculus import E, col
    >>> E((col("y") - E(col("y"), given="age")) ** 2, where=col("arm") == "new")
    E[(y - E[y | age])**2 | arm = 'new']
    """

    node: Node

    @property
    def observed(self) -> Expression:
        """The event that this expression of columns is not missing."""
        return _event("observed", self)

    def isin(self, labels: Iterable[object]) -> Expression:
        """The event that this column takes one of the labels."""
        if isinstance(labels, str) or not (events := [self == label for label in labels]):
            raise TypeError(f"isin() needs a list of at least one label; got {labels!r:.60}.")
        return Expression(Node("or", tuple(event.node for event in events)))

    def __add__(self, other: Operand) -> Expression:
        return _joined("add", self, other)

    def __radd__(self, other: Operand) -> Expression:
        return _joined("add", other, self)

    def __sub__(self, other: Operand) -> Expression:
        return self + -as_expression(other)

    def __rsub__(self, other: Operand) -> Expression:
        return other + -self

    def __mul__(self, other: Operand) -> Expression:
        return _joined("multiply", self, other)

    def __rmul__(self, other: Operand) -> Expression:
        return _joined("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expression:
        return self * as_expression(other) ** -1

    def __rtruediv__(self, other: Operand) -> Expression:
        return other * self**-1

    def __pow__(self, other: Operand) -> Expression:
        return _applied("power", self, other)

    def __rpow__(self, other: Operand) -> Expression:
        return _applied("power", other, self)

    def __neg__(self) -> Expression:
        return -1 * self

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return self * (2 * (self > 0) - 1)

    def __eq__(self, other: object) -> Expression:  # type: ignore[override]
        return _event("==", self, _label(other) if self.node.op == "column" else other)

    def __ne__(self, other: object) -> Expression:  # type: ignore[override]
        return ~(self == other)

    def __gt__(self, other: Operand) -> Expression:
        return _event(">", self, other)

    def __ge__(self, other: Operand) -> Expression:
        return _event(">=", self, other)

    def __lt__(self, other: Operand) -> Expression:
        return ~(self >= other)

    def __le__(self, other: Operand) -> Expression:
        return ~(self > other)

    def __and__(self, other: Expression) -> Expression:
        return _joined("and", _checked_event(self, "&"), _checked_event(other, "&"))

    def __or__(self, other: Expression) -> Expression:
        return _joined("or", _checked_event(self, "|"), _checked_event(other, "|"))

    def __rand__(self, other: Expression) -> Expression:
        return _checked_event(other, "&") & self

    def __ror__(self, other: Expression) -> Expression:
        return _checked_event(other, "|") | self

    def __invert__(self) -> Expression:
        node = _checked_event(self, "~").node
        return Expression(node.operands[0] if node.op == "not" else Node("not", (node,)))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "An expression has a value in each row, so `and`, `or`, `not`, `if` and chained "
            "comparisons cannot use it. Join events with &, | and ~, each in brackets."
        )

    def __call__(self, *point: object, **named_point: object) -> NoReturn:
        raise NotDifferentiableError(
            "A conditional mean or a density at one point is not pathwise differentiable: it "
            "has no influence function and no √n interval. Average it with E(...), or condition "
            "on an event of positive probability with where=."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options:
            return NotImplemented
        if name in ("log", "exp", "expit"):
            return _applied(name, self)
        if name in _OPERATORS:
            first, second = inputs
            if first is self:
                return getattr(self, f"__{_OPERATORS[name]}__")(second)
            mirrored = _MIRRORED.get(_OPERATORS[name], f"r{_OPERATORS[name]}")
            return getattr(self, f"__{mirrored}__")(first)
        if name in ("maximum", "minimum"):
            first, second = map(as_expression, inputs)
            takes_first = first > second if name == "maximum" else first < second
            return takes_first * first + ~takes_first * second
        if name in ("sqrt", "square"):
            return self ** (0.5 if name == "sqrt" else 2)
        return abs(self) if name in ("absolute", "fabs") else NotImplemented

    def __repr__(self) -> str:
        return self._formula().text

    def _repr_latex_(self) -> str:
        return f"${self._formula().latex}$"

    def _formula(self) -> Formula:

        return as_written(self.node)


type Operand = Expression | float


def col(name: Name, *, role: ColumnRole | None = None) -> Expression:
    """A column of the data.

    Parameters
    ----------
    name : str or int
    role : {"outcome", "treatment", "instrument", "missingness"}, optional
        Which ``*_learner`` keyword predicts this column. By default the probability of a
        `where` event uses `treatment_learner`, and every other mean `outcome_learner`.

    Examples
    --------
    >>> from npcausal.calculus import col
    >>> (col("dose") > 10) & (col("site") != "north")
    1{dose > 10, site ≠ 'north'}
    """
    if role is not None and role not in get_args(ColumnRole.__value__):
        raise ValueError(f"role must be one of {get_args(ColumnRole.__value__)}; got {role!r:.60}.")
    return Expression(Node("column", detail=(_name(name, "col()"), role)))


def E(
    target: Operand, given: Name | Iterable[Name] = (), where: Expression | None = None
) -> Expression:
    """A mean, or a conditional mean: E(target | given, where).

    Parameters
    ----------
    target : Expression
        It may hold other means and densities.
    given : column name or list of them, optional
        The result is a function of these columns. Without any it is a number.
    where : event, optional
        Such as ``col("a") == 1``. It must be possible at every value of `given` that matters.

    Examples
    --------
    >>> from npcausal.calculus import E, col
    >>> E(E(col("y"), given=["age", "sex"], where=col("a") == 1))
    E[E[y | age, sex, a = 1]]
    """
    events = () if where is None else (_checked_event(where, "where=").node,)
    return Expression(Node("mean", (as_expression(target).node, *events), _names(given, "given")))


def density(columns: Name | Iterable[Name], given: Name | Iterable[Name] = ()) -> Expression:
    """The density of some columns at each row's own values; for discrete ones, the probability.

    Parameters
    ----------
    columns : column name or list of them
    given : column name or list of them, optional
        For a conditional density, which is the ratio of two joint ones.

    Examples
    --------
    >>> from npcausal.calculus import E, density, log
    >>> -E(log(density("z")))
    -E[log(p(z))]
    """
    own, others = _names(columns, "density()"), _names(given, "given")
    if not own or set(own) & set(others):
        raise ValueError("density() needs at least one column, and none that is also in `given`.")
    joint = Expression(Node("density", detail=own + others))
    return joint / density(others) if others else joint


def log(value: Operand) -> Expression:
    """The natural logarithm of an expression."""
    return _applied("log", value)


def exp(value: Operand) -> Expression:
    """The exponential of an expression."""
    return _applied("exp", value)


def expit(value: Operand) -> Expression:
    """The inverse logit of an expression, 1/(1 + exp(−value))."""
    return _applied("expit", value)


def as_expression(value: object) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, Real | np.bool_) and math.isfinite(value):
        return Expression(Node("number", detail=float(value)))
    hint = f" For the column, write col({value!r})." if isinstance(value, str) else ""
    raise TypeError(
        f"An expression is made of col(), E(), density() and finite numbers; got {value!r:.60}."
        + hint
    )


def _applied(op: str, *operands: object) -> Expression:
    return Expression(Node(op, tuple(as_expression(each).node for each in operands)))


def _joined(op: str, *operands: object) -> Expression:
    """Long sums and products stay flat, so that their depth does not grow."""
    nodes = (as_expression(each).node for each in operands)
    parts = (part for node in nodes for part in (node.operands if node.op == op else [node]))
    return Expression(Node(op, tuple(parts)))


def _label(value: object) -> object:
    return Expression(Node("label", detail=str(value))) if isinstance(value, str) else value


def _event(op: str, *operands: object) -> Expression:
    event = _applied(op, *operands)
    if event.node.is_fitted:
        raise NotDifferentiableError(THRESHOLD)
    return event


def _checked_event(value: object, use: str) -> Expression:
    if not isinstance(value, Expression) or value.node.op not in _EVENTS:
        raise TypeError(
            f'{use} needs events such as col("a") == 1; got {value!r:.60}. Put each comparison '
            "in brackets of its own."
        )
    return value


def _name(name: object, use: str) -> Name:
    if isinstance(name, Expression) and name.node.op == "column":
        return name.node.detail[0]
    if isinstance(name, str | Integral):
        return str(name) if isinstance(name, str) else int(name)
    hint = " An event goes in where=." if isinstance(name, Expression) else ""
    raise TypeError(f"{use} takes the names of columns; got {name!r:.60}.{hint}")


def _names(names: object, use: str) -> tuple[Name, ...]:
    if names is None:
        return ()
    if isinstance(names, dict):
        raise NotDifferentiableError(
            f"{use} takes names, not values. At one value of a continuous variable there is no "
            'influence function; for a discrete one, write where=col("sex") == "F".'
        )
    listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if isinstance(listed, set | frozenset):  # a set has no order, and results must repeat
        listed = sorted(listed, key=str)
    return tuple(dict.fromkeys(_name(name, use) for name in listed))
