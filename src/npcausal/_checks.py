"""Checks on arguments that are flags, counts or lists of numbers."""

from numbers import Integral
from typing import Any

import numpy as np

from npcausal._typing import FloatArray


def is_flag(value: object) -> bool:
    return isinstance(value, bool | np.bool_)


def is_count(value: object, least: int) -> bool:
    """Whether it is a whole number from `least`. True and False are not."""
    return isinstance(value, Integral) and not is_flag(value) and int(value) >= least


def check_flag(name: str, value: object) -> None:
    if not is_flag(value):
        raise ValueError(f"{name} must be True or False; got {value!r:.60}.")


def check_count(name: str, value: Any, least: int, most: int) -> None:
    if not is_count(value, least) or value > most:
        raise ValueError(
            f"{name} must be a whole number from {least} to {most:,}; got {value!r:.60}."
        )


def finite_vector(value: Any) -> FloatArray:
    """An argument as a vector of finite numbers, or an empty one for anything else."""
    try:
        numbers = np.array(value, dtype=float, ndmin=1)
    except TypeError, ValueError:
        return np.empty(0)
    return numbers if numbers.ndim == 1 and np.isfinite(numbers).all() else np.empty(0)
