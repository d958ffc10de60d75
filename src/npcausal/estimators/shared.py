"""What the public functions share: their keywords, and the route from data to a result."""

import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import fields
from difflib import get_close_matches
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import narwhals as nw

from npcausal._typing import Columns
from npcausal.crossfit.options import Options
from npcausal.data.panel import Panel
from npcausal.data.read import read_dose_sample, read_sample
from npcausal.data.read_panel import read_panel
from npcausal.data.sample import Sample

P = ParamSpec("P")
R = TypeVar("R")


def shared_keywords(*, without: Collection[str]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Spell out `**options` in a function's signature and docstring, and refuse other keywords."""
    shared = [field for field in fields(Options) if field.name not in without]

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        *own, _ = inspect.signature(function).parameters.values()
        named = {parameter.name for parameter in own}
        keywords = [
            inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for field in shared
            if field.name not in named
        ]
        signature = inspect.signature(function).replace(parameters=own + keywords)

        @wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            for name in sorted(kwargs.keys() - signature.parameters.keys()):
                close = get_close_matches(name, signature.parameters, n=1, cutoff=0.8)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise TypeError(f"{function.__name__}() has no keyword {name!r}.{hint}")
            return function(*args, **kwargs)

        entries = re.findall(r"^(\w+)( : .*(?:\n    .*)+)", inspect.getdoc(Options) or "", re.M)
        described = "\n".join(name + text for name, text in entries if name not in without)
        checked.__doc__ = (inspect.getdoc(function) or "").replace("**options", described)
        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate


def sample_from(
    y: Columns, a: Columns, x: Columns, options: Options, in_place: bool = False, **reading: Any
) -> Sample:
    """Read and check the data that the arguments and shared keywords name.

    With `in_place`, the covariates of a Dask DataFrame stay in its partitions.
    """
    _refuse_unused_stack(options, has_instrument=reading.get("z") is not None)
    reading |= _data_keywords(options)
    if in_place and nw.dependencies.is_dask_dataframe(options.data):
        from npcausal.data.read_partitions import read_partitioned_sample

        return read_partitioned_sample(y, a, x, **reading)
    return read_sample(y, a, x, **reading)


def panel_from(arguments: tuple[Columns, ...], options: Options, **reading: Any) -> Panel:
    """Read and check long data: `arguments` are y, a, x_trt, x_out, time and id."""
    _refuse_unused_stack(options, has_instrument=False)
    y, a, x_trt, x_out, time, id = arguments
    return read_panel(y, a, x_trt, x_out, time, id, **_data_keywords(options), **reading)


def _data_keywords(options: Options) -> dict[str, Any]:
    names = ("data", "weights", "clusters", "missing", "ps", "reference", "treated")
    return {name: getattr(options, name) for name in names} | {"folds": options.fold_labels}


def dose_sample_from(
    y: Columns, a: Columns, x: Columns, options: Options, **reading: Any
) -> Sample:
    """The same for a continuous treatment."""
    _refuse_unused_stack(options, has_instrument=False)
    design = {"weights": options.weights, "clusters": options.clusters, **reading}
    return read_dose_sample(
        y, a, x, data=options.data, missing=options.missing, folds=options.fold_labels, **design
    )


def _refuse_unused_stack(options: Options, has_instrument: bool) -> None:
    roles = ["outcome", "treatment", *(["instrument"] if has_instrument else [])]
    if options.ps is not None:
        roles.pop()
    if options.missing == "mar":
        roles.append("missingness")
    keywords = [f"{role}_learner" for role in roles]
    if options.sl_lib is not None and all(getattr(options, name) is not None for name in keywords):
        raise ValueError(
            f"Every nuisance has its own learner ({', '.join(keywords)}), so sl_lib would go "
            "unused. Leave out sl_lib, or one of those."
        )


def refuse_clip(options: Options, function: str) -> None:
    """For an estimator that divides by no probability. Zero asks for just that, so it passes."""
    if options.clip:
        raise ValueError(f"{function} divides by no probability, so clip would go unused. Omit it.")
