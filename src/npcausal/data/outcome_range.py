"""Read the limits that the caller declares for the outcome."""

import math
from numbers import Real
from typing import Any

from npcausal.data.messages import in_rows
from npcausal.data.sample import Sample


def read_outcome_range(y_range: Any, sample: Sample) -> tuple[float, float]:
    """The least and greatest possible outcomes, checked against the observed ones."""
    try:
        low, high = y_range
        valid = isinstance(low, Real) and isinstance(high, Real)
        valid = valid and 0 < float(high) - float(low) < math.inf
    except TypeError, ValueError:
        valid = False
    if not valid:
        raise ValueError(
            f"y_range must be two finite numbers, the lower first, such as (0, 100); got "
            f"{y_range!r:.60}."
        )
    low, high = float(low), float(high)
    if (outside := (sample.y < low) | (sample.y > high)).any():
        y = sample.y[sample.observed]
        raise ValueError(
            f"y is outside y_range=({low:g}, {high:g}) {in_rows(outside, sample.units.index)}: it "
            f"runs from {y.min():g} to {y.max():g}. Widen y_range, or correct those values."
        )
    return low, high
