"""The result of comparing treatment arms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from npcausal.results.fit import Fit


class EffectFit(Fit):
    """Mean outcomes under each arm, and their differences."""

    def __init__(self, *args: Any, means: Mapping[str, str], **options: Any) -> None:
        super().__init__(*args, **options)
        self._means = dict(means)
