"""Laws of (x1, a1, x2, a2, y) on a finite support, for exact checks of estimands over time."""

from itertools import product

import numpy as np
import pandas as pd


def paths(dropout):
    """Four subjects for each (x1, a1, x2, a2, y), with NaN after dropout."""
    values = [(*start, y) for start in product((0, 1), repeat=4) for y in (-1, 2)]
    if dropout:
        values += [(*start, np.nan) for start in product((0, 1), repeat=4)]
        values += [(*start, *[np.nan] * 3) for start in product((0, 1), repeat=2)]
    return np.repeat(np.array(values, dtype=float), 4, axis=0)


def long_form(law, mass):
    waves = [
        pd.DataFrame({"x": law[:, 2 * t], "a": law[:, 2 * t + 1], "y": law[:, 4], "w": mass})
        for t in (0, 1)
    ]
    return pd.concat(waves, keys=[1, 2], names=["time", "id"]).dropna(subset="a").reset_index()


def masses(law, seed):
    mass = np.random.default_rng(seed).uniform(0.1, 1, len(law) // 4).repeat(4)
    return mass / mass.sum()
