"""Which shared keywords each function takes, in a form that editors and type checkers read.

`Options` holds their defaults, meanings and checks. A function names its family once, in
``**options: Unpack[...]``, and `shared_keywords` takes the list from there.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import fields
from difflib import get_close_matches
from functools import wraps
from typing import Any, Literal, TypedDict, cast, get_args, get_origin

import numpy as np

from npcausal._typing import Columns, Learner
from npcausal.crossfit.options import Options


class _Everywhere(TypedDict, total=False):
    nsplits: int
    repeats: int
    folds: Any
    calibrate: bool
    clip: float | None
    weights: Columns
    clusters: Columns
    missing: Literal["raise", "drop", "mar"]
    ci_level: float
    random_state: int | np.random.Generator | None
    n_jobs: int | None
    progress: bool | None


class _Regressions(_Everywhere, total=False):
    outcome_learner: Learner
    treatment_learner: Learner
    sl_lib: Any


class _Weighting(_Regressions, total=False):
    missingness_learner: Learner
    allow_poor_overlap: bool


class _Data(TypedDict, total=False):
    data: Columns


class _ArmOrder(TypedDict, total=False):
    reference: Any
    treated: Any


class _KnownPropensity(TypedDict, total=False):
    ps: Columns


class _Instrument(TypedDict, total=False):
    instrument_learner: Learner


class _Density(TypedDict, total=False):
    density_learner: Learner


class DensityKeywords(_Data, _Everywhere, _Density):
    """For a functional of a density."""


class CovarianceKeywords(_Data, _Regressions, _ArmOrder):
    """For two regressions, with nothing to divide by."""


class DoseKeywords(_Data, _Weighting, _Density):
    """For a continuous treatment."""


class ArmKeywords(_Data, _Weighting, _ArmOrder, _KnownPropensity):
    """For a treatment with arms."""


class InstrumentKeywords(ArmKeywords, _Instrument):
    """For a treatment with arms and an instrument."""


class ExpressionKeywords(_Weighting, _Density, _Instrument, _KnownPropensity):
    """For a written estimand, which names its own arms and takes `data` by position."""


class AllKeywords(InstrumentKeywords, _Density):
    """For an estimand that may ask for any nuisance."""


def _with_choices_shown(parameter: inspect.Parameter) -> inspect.Parameter:
    meaning = getattr(parameter.annotation, "__value__", None)
    return parameter.replace(annotation=meaning) if get_origin(meaning) is Literal else parameter


def shared_keywords[Function: Callable[..., Any]](function: Function) -> Function:
    """Spell out `**options` in a function's signature and docstring, and refuse other keywords."""
    written = inspect.signature(function)
    *own, options = map(_with_choices_shown, written.parameters.values())
    (family,) = get_args(options.annotation)
    types = family.__annotations__
    keywords = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=types[name]
        )
        for field in fields(Options)
        if (name := field.name) in types
    ]
    signature = written.replace(parameters=own + keywords)

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for name in sorted(kwargs.keys() - signature.parameters.keys()):
            close = get_close_matches(name, signature.parameters, n=1, cutoff=0.8)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{function.__name__}() has no keyword {name!r}.{hint}")
        return function(*args, **kwargs)

    entries = re.findall(r"^(\w+)( : .*(?:\n    .*)+)", inspect.getdoc(Options) or "", re.M)
    described = "\n".join(name + text for name, text in entries if name in signature.parameters)
    checked.__doc__ = (inspect.getdoc(function) or "").replace("**options", described)
    checked.__signature__ = signature  # type: ignore[attr-defined]
    return cast(Function, checked)
