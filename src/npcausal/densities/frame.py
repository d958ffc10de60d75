"""Coordinates that do not depend on the units, origin or direction of any axis."""

from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray


@dataclass(frozen=True, eq=False)
class Frame:
    """Each axis centred, divided by its mean absolute deviation and turned to skew right."""

    centre: FloatArray
    unit: FloatArray  # negative where the axis is turned round

    @classmethod
    def of(cls, points: FloatArray) -> Frame:
        centre = np.median(points, axis=0)
        deviations = points - centre
        spread = np.abs(deviations).mean(axis=0)
        direction = np.where(deviations.mean(axis=0) < 0, -1.0, 1.0)
        return cls(centre, direction * np.where(spread > 0, spread, 1.0))

    @property
    def log_volume(self) -> float:
        return float(np.log(np.abs(self.unit)).sum())

    def standardise(self, points: FloatArray) -> FloatArray:
        return (points - self.centre) / self.unit

    def restore(self, points: FloatArray) -> FloatArray:
        return self.centre + points * self.unit
