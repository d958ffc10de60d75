"""First-order expansions, and the chain rule that carries them through arithmetic."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Units
from npcausal.inference import variance
from npcausal.inference.pairing import common_repeats, common_units


@dataclass(frozen=True, eq=False)
class Expansion:
    """A value per repeat, and its error as a linear function of independent sources."""

    values: FloatArray
    influence: FloatArray  # repeats × rows, centred
    units: Units
    # Sources of error outside the influence values, each of variance one: name → coefficient.
    extra: Mapping[str, FloatArray] = field(default_factory=dict)
    # Each unit's share of the population or of the variance, if not that of the whole sample.
    leverage: FloatArray | None = None
    # The value per repeat without its correction, if the estimand has a plug-in estimate.
    plugin: FloatArray | None = None
    # A limit on the degrees of freedom, when a few units carry most of the variance.
    most_df: float = math.inf

    def __post_init__(self) -> None:
        for array in (self.values, self.influence, *self.extra.values()):
            array.flags.writeable = False

    def __reduce__(self) -> tuple[type[Expansion], tuple[object, ...]]:
        # Unpickled arrays are writeable, so they go through the constructor again.
        return Expansion, tuple(vars(self).values())


def joint_error_terms(expansions: Sequence[Expansion]) -> tuple[list[FloatArray], float]:
    """Error terms, extra ones included, in columns that line up; and their degrees of freedom."""
    units, repeats, leverage = _common_design(expansions)
    if leverage is None:
        leverage = variance.cluster_leverage(units)
    sources = sorted({source for each in expansions for source in each.extra})
    aligned = []
    for each in expansions:
        terms = variance.error_terms(each.influence, units, leverage)
        if sources:
            absent = np.zeros(len(terms))
            terms = np.column_stack([terms, *(each.extra.get(name, absent) for name in sources)])
        aligned.append(np.broadcast_to(terms, (repeats, terms.shape[1])))
    df = variance.degrees_of_freedom(units, leverage)
    return aligned, min(df, *(each.most_df for each in expansions))


# From the operands' values to the result, and to each operand's derivative as a numerator and
# a denominator: at extreme scales their quotient can overflow where the result does not.
type Rule = Callable[..., tuple[FloatArray, Sequence[tuple[FloatArray | float, ...]]]]

RULES: Mapping[str, Rule] = {
    "add": lambda a, b: (a + b, [(1.0, 1.0), (1.0, 1.0)]),
    "subtract": lambda a, b: (a - b, [(1.0, 1.0), (-1.0, 1.0)]),
    "multiply": lambda a, b: (a * b, [(b, 1.0), (a, 1.0)]),
    "divide": lambda a, b: (a / b, [(1.0, b), (-a / b, b)]),
    "power": lambda a, b: (a**b, [_power_slope(a, b), (a**b * np.log(a), 1.0)]),
    "negative": lambda a: (-a, [(-1.0, 1.0)]),
    "positive": lambda a: (+a, [(1.0, 1.0)]),
    "log": lambda a: (np.log(a), [(1.0, a)]),
    "exp": lambda a: (np.exp(a), [(np.exp(a), 1.0)]),
    "sqrt": lambda a: (np.sqrt(a), [(0.5, np.sqrt(a))]),
    "square": lambda a: (a * a, [(2 * a, 1.0)]),
}


def apply_rule(name: str, operands: Sequence[Expansion | float]) -> Expansion:
    """The delta method, repeat by repeat. Outside a function's domain the result is NaN."""
    random = {at: each for at, each in enumerate(operands) if isinstance(each, Expansion)}
    units, repeats, leverage = _common_design(list(random.values()))
    inputs = [np.full(repeats, getattr(each, "values", each), dtype=float) for each in operands]
    influence = np.zeros((repeats, len(units.index)))
    extra: dict[str, FloatArray] = {}
    with np.errstate(all="ignore"):
        values, slopes = RULES[name](*inputs)
        plugin = _plugin_of(RULES[name], operands, repeats)
        for at, operand in random.items():
            times, over = slopes[at]
            influence += (operand.influence.T / over * times).T
            for source, coefficient in operand.extra.items():
                extra[source] = extra.get(source, np.zeros(repeats)) + coefficient / over * times
    undefined = ~np.isfinite(values)
    values[undefined] = influence[undefined] = np.nan
    most_df = min(each.most_df for each in random.values())
    return Expansion(values, influence, units, extra, leverage, plugin, most_df)


def _plugin_of(
    rule: Rule, operands: Sequence[Expansion | float], repeats: int
) -> FloatArray | None:
    plugins = [getattr(each, "plugin", each) for each in operands]
    if any(each is None for each in plugins):
        return None
    values, _ = rule(*(np.full(repeats, each, dtype=float) for each in plugins))
    return np.where(np.isfinite(values), values, np.nan)


def _common_design(expansions: Sequence[Expansion]) -> tuple[Units, int, FloatArray | None]:
    units = reduce(common_units, (each.units for each in expansions))
    repeats = common_repeats(len(each.values) for each in expansions)
    leverages = [each.leverage for each in expansions if each.leverage is not None]
    return units, repeats, np.max(leverages, axis=0) if leverages else None


def _power_slope(base: FloatArray, exponent: FloatArray) -> tuple[FloatArray, FloatArray]:
    at_zero = np.where(exponent == 0, 0.0, base ** (exponent - 1))
    return exponent * np.where(base == 0, at_zero, base**exponent), np.where(base == 0, 1.0, base)
