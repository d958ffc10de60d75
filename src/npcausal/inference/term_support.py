"""Refuse a working model with a term that the rows which carry information do not determine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from npcausal._roots import gram_root
from npcausal._typing import BoolArray, FloatArray
from npcausal.inference import variance
from npcausal.inference.projection import refuse_lone_units

if TYPE_CHECKING:
    from npcausal.data.sample import Units


def refuse_unsupported_terms(
    design: FloatArray, informative: BoolArray, units: Units, names: Sequence[str], whom: str
) -> None:
    """`design` is subjects × rows × terms, and `whom` describes its `informative` rows."""
    root = gram_root(np.vstack([design[informative], np.zeros((len(names), len(names)))]))
    if (undetermined := np.abs(np.diag(root)) <= 1e-9 * variance.norm(root.T)).any():
        raise ValueError(
            f"Among {whom}, the term {names[int(undetermined.argmax())]!r} is zero or follows "
            "from the earlier terms, so the data say nothing about it. Leave it out of `v`, or "
            "merge groups."
        )
    refuse_lone_units(design * informative[:, :, None], units, names)
