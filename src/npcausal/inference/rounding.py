"""How many digits a printed number deserves."""

import math
from collections.abc import Sequence


def format_for(est: float, se: float, digits: int = 3) -> str:
    """The format for an estimate and its limits that gives the standard error `digits` digits."""
    # An error at the level of rounding says nothing about which digits matter.
    if not (math.isfinite(est) and abs(est) * 1e-12 < se < math.inf):
        return ".4g"
    last_digit = math.floor(math.log10(se)) - digits + 1
    first_digit = math.floor(math.log10(max(abs(est), se)))
    if -7 <= last_digit <= 6:
        return f".{max(-last_digit, 0)}f"
    return f".{first_digit - last_digit}e"


def aligned(formats: Sequence[str]) -> list[str]:
    """One format for all rows if theirs are nearly alike, so that decimal points line up."""
    decimals = [int(spec[1:-1]) for spec in formats if spec.endswith("f")]
    if not decimals or max(decimals) - min(decimals) > 1:
        return list(formats)
    return [f".{max(decimals)}f" if spec.endswith("f") else spec for spec in formats]


def number(value: float, spec: str = ".3g") -> str:
    """A number without a negative zero, and without an exponent for mere thousands."""
    if spec.endswith("g") and 999.5 <= abs(value) < 1e9:
        spec = ".0f"
    return format(value, f"z{spec}").removesuffix(".")


def pvalue(value: float) -> str:
    """Blank where there is no test."""
    if math.isnan(value):
        return ""
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def percent(level: float) -> str:
    """A confidence level as people write it."""
    return f"{100 * level:.10g}%"
