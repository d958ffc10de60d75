"""The form in which a caller's learner gets the covariates."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from npcausal.data.sample import Covariates


def view_for(learner: Any, x: Covariates) -> Callable[[Covariates], Any]:
    """Decide once what `learner` is fitted on; the result applies to any subset of `x`."""
    return attrgetter("matrix")
