"""Phrases that refusals and notes share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from npcausal._typing import BoolArray


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(phrases: Sequence[str], limit: int = 5) -> str:
    rest = len(phrases) - limit
    return ", ".join(phrases[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def quoted(values: Sequence[object], limit: int = 5) -> str:
    return listed([f"'{str(value)[:60]}'" for value in values], limit)


def in_rows(faulty: BoolArray, index: pd.Index) -> str:
    """How many rows are at fault, and where to look for the first."""
    count, first = int(faulty.sum()), index[int(np.argmax(faulty))]
    return f"in {counted(count, 'row')} ({'at' if count == 1 else 'first at'} index {first})"
