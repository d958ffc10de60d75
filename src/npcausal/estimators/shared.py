"""The route from a public function's arguments and shared keywords to checked data."""

from typing import Any

import narwhals as nw

from npcausal._typing import Columns
from npcausal.crossfit.options import Options
from npcausal.data.panel import Panel
from npcausal.data.read import read_dose_sample, read_sample
from npcausal.data.read_panel import read_panel
from npcausal.data.sample import Sample
lazy from npcausal.data.read_partitions import read_partitioned_sample


def sample_from(
    y: Columns, a: Columns, x: Columns, options: Options, in_place: bool = False, **reading: Any
) -> Sample:
    """Read and check the data that the arguments and shared keywords name.

    With `in_place`, the covariates of a Dask DataFrame stay in its partitions.
    """
    _refuse_unused_stack(options, has_instrument=reading.get("z") is not None)
    reading |= _arm_keywords(options)
    if in_place and nw.dependencies.is_dask_dataframe(options.data):
        return read_partitioned_sample(y, a, x, **reading)
    return read_sample(y, a, x, **reading)


def panel_from(arguments: tuple[Columns, ...], options: Options, **reading: Any) -> Panel:
    """Read and check long data: `arguments` are y, a, x_trt, x_out, time and id."""
    _refuse_unused_stack(options, has_instrument=False)
    y, a, x_trt, x_out, time, id = arguments
    return read_panel(y, a, x_trt, x_out, time, id, **_arm_keywords(options), **reading)


def _arm_keywords(options: Options) -> dict[str, Any]:
    names = ("ps", "reference", "treated")
    return design_keywords(options) | {name: getattr(options, name) for name in names}


def design_keywords(options: Options) -> dict[str, Any]:
    """What every reader takes: the frame, and how its rows were sampled and split."""
    names = ("data", "weights", "clusters", "missing")
    return {name: getattr(options, name) for name in names} | {"folds": options.fold_labels}


def dose_sample_from(
    y: Columns, a: Columns, x: Columns, options: Options, **reading: Any
) -> Sample:
    """Read and check a study whose treatment is a number."""
    _refuse_unused_stack(options, has_instrument=False)
    return read_dose_sample(y, a, x, **design_keywords(options), **reading)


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


def refuse_unless_dropout(options: Options, function: str, *keywords: str) -> None:
    """For an estimator over time that divides only by the chance of staying in the study."""
    for keyword in keywords:
        if getattr(options, keyword) and options.missing != "mar":
            raise ValueError(
                f"{function} never divides by a propensity, so {keyword} concerns only the chance "
                'of staying in the study, under missing="mar". Leave it out.'
            )
