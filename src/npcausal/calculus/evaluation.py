"""Put numbers, or estimates, in the place of an expression's symbols."""

from collections.abc import Mapping
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
import sympy
from scipy.special import expit
from sympy import Expr, Symbol

from npcausal.inference.estimate import Estimate


def evaluate(expression: Expr, values: Mapping[Symbol, Any]) -> Any:
    """The expression's value. Zero times anything is zero, even a missing or infinite value."""
    if expression.is_Symbol:
        return values[expression]
    if expression.is_Atom:
        return np.float64(expression)
    operands = [evaluate(operand, values) for operand in expression.args]
    with np.errstate(all="ignore"):
        if expression.is_Add:
            return reduce(add, operands)
        if expression.is_Mul:
            return _product(operands)
        if expression.is_Pow:
            return operands[0] ** operands[1]
        if expression.func in (sympy.log, sympy.exp):
            return getattr(np, expression.func.__name__)(*operands)
        (logit,) = operands
        return 1 / (1 + (-logit).exp()) if isinstance(logit, Estimate) else expit(logit)


def _product(factors: list[Any]) -> Any:
    result = reduce(mul, factors)
    if isinstance(result, np.ndarray) and np.isnan(result).any():
        return np.where(reduce(np.logical_or, (factor == 0 for factor in factors)), 0.0, result)
    return result
