"""From a density's series coefficients to its dimension, its values and its bands."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from npcausal._typing import FloatArray
from npcausal.densities.series import Reference, levels, positive_mass
from npcausal.inference import variance
from npcausal.inference.quadratic import Moments
from npcausal.inference.simultaneous import pointwise_tail

_BAND_POINTS = 150


@dataclass(frozen=True, eq=False)
class SeriesDensity:
    """One arm's density, G′(y)·{1 + Σ β_j b_j(G(y))}."""

    reference: Reference
    coefficients: Moments  # of β_1, β_2, …
    effective_rows: float
    _critical_values: dict[tuple[int, float], float] = field(default_factory=dict)

    @property
    def kmax(self) -> int:
        return self.coefficients.values.shape[1]

    def risks(self) -> pd.DataFrame:
        """The cross-validated risk ∫f̂² − 2E f̂(U) of each dimension, and its excess over the best.

        Half of the units train and half validate, which overfits less than leaving one out. The
        basis is orthonormal, so term j adds β̂_train² − 2β̂_train·β̂_test. Over all halvings that
        averages 3·var β̂_j − β̂_j², which needs no refit.
        """
        beta, covariance = self.coefficients.values, self.coefficients.covariance
        steps = 3 * np.einsum("rjj->rj", covariance) - beta**2
        risk = np.cumsum(np.r_[-1, steps.mean(axis=0)])
        best = int(risk.argmin())

        def se_of_change(start: int, stop: int) -> float:
            part = self.coefficients.take(slice(start, stop))
            first = 4 * np.einsum("ri,rij,rj->r", part.values, part.covariance, part.values)
            return float(np.sqrt(np.mean(first + 2 * np.sum(part.covariance**2, axis=(1, 2)))))

        dimensions = pd.RangeIndex(self.kmax + 1, name="k")
        columns = {
            "risk": risk,
            "se": [se_of_change(0, k) for k in dimensions],
            "excess": risk - risk[best],
            "excess_se": [se_of_change(*sorted((k, best))) for k in dimensions],
            "chosen": dimensions == best,
        }
        return pd.DataFrame(columns, dimensions)

    def undersmoothed(self, k: int) -> int:
        """A dimension whose bias is small beside its noise, given the `k` that balances them."""
        return min(3 * k // 2 + 6, self.kmax)

    def table(self, y: FloatArray, k: int, band_k: int, level: float) -> pd.DataFrame:
        """The estimate from `k` terms, with intervals and a band from `band_k` terms."""
        u, scale = self.reference.cdf(y), self.reference.pdf(y)
        beta = np.r_[1, np.median(self.coefficients.values[:, :k], axis=0)]
        est = (self.reference.basis(u, k) @ beta).clip(0) / positive_mass(self.reference, beta)

        basis, part = self.reference.basis(u, band_k)[:, 1:], self.coefficients.take(slice(band_k))
        variances = np.sum(basis @ part.covariance * basis, axis=2).clip(0)
        centre, se = variance.pool_repeats(1 + basis @ part.values.T, np.sqrt(variances).T)
        # Where few outcomes fell, the estimate and its standard error are low together. Wilson's
        # upper limit allows for that, given the height that one more row would add: ∫K³/∫K² of
        # the series' kernel K, which is ¾ of its peak.
        step = 0.75 * (1 + np.sum(basis**2, axis=1)) / self.effective_rows

        columns = {"y": y, "est": scale * est, "se": scale * se}
        pointwise = variance.critical_value(level, part.df)
        for name, critical in (("ci", pointwise), ("band", self._band_critical(band_k, level))):
            shift = critical**2 * step / 2
            upper = centre.clip(0) + shift + np.hypot(critical * se, shift)
            columns[f"{name}_ll"] = scale * np.minimum(centre - critical * se, est).clip(0)
            columns[f"{name}_ul"] = scale * np.maximum(upper, est)
        table = pd.DataFrame(columns)
        table.iloc[(y < self.reference.low) | (y > self.reference.high), 2:] = np.nan
        return table

    def _band_critical(self, k: int, level: float) -> float:
        """The sup-t critical value over the whole support, so that no grid can change it."""
        if (k, level) not in self._critical_values:
            part = self.coefficients.take(slice(k))
            basis = self.reference.basis(levels(_BAND_POINTS), k)[:, 1:]
            covariance = basis @ part.covariance.mean(axis=0) @ basis.T
            deviation = np.sqrt(np.diag(covariance).clip(1e-300))
            tail = pointwise_tail(covariance / np.outer(deviation, deviation), level, 0)
            self._critical_values[k, level] = variance.critical_value(1 - tail, part.df)
        return self._critical_values[k, level]
