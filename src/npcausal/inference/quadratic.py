"""Squared lengths of vectors of estimates, and the test that such a vector is zero."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from npcausal._typing import FloatArray
from npcausal.inference.estimate import Estimate
from npcausal.inference.linear import joint_error_terms


@dataclass(frozen=True, eq=False)
class Moments:
    """A vector of estimates, reduced to its value and covariance in each repeat."""

    values: FloatArray  # repeats × estimates
    covariance: FloatArray  # repeats × estimates × estimates
    df: float

    @classmethod
    def of(cls, estimates: Sequence[Estimate]) -> Moments:
        terms, df = joint_error_terms([each.expansion for each in estimates])
        errors = np.stack(terms, axis=1)
        values = np.column_stack([each.by_repeat for each in estimates])
        return cls(values, errors @ errors.transpose(0, 2, 1), df)

    def take(self, part: slice) -> Moments:
        return Moments(self.values[:, part], self.covariance[:, part, part], self.df)


@dataclass(frozen=True, eq=False, repr=False)
class SquaredDistance(Estimate):
    """An `Estimate` of something that cannot be negative, with its own test of being zero."""

    zero_pvalue: float = math.nan

    @property
    def pval(self) -> float:
        """The p-value of the test that the distance is zero."""
        return self.zero_pvalue

    def ci(self, level: float = 0.95) -> tuple[float, float]:
        """The lower and upper confidence limits, neither below zero."""
        low, high = super().ci(level)
        return max(low, 0.0), max(high, 0.0)


def quadratic_form(estimates: Sequence[Estimate], matrix: FloatArray) -> Estimate:
    """θ′Qθ without the bias tr(QC) of its plug-in, where C is the covariance of θ̂.

    Its variance is 4θ′QCQθ + 2tr{(QC)²}. The second term is all that is left where Qθ = 0.
    """
    moments = Moments.of(estimates)
    slopes, product = 2 * moments.values @ matrix, matrix @ moments.covariance
    values = np.sum(slopes * moments.values, axis=1) / 2 - np.einsum("rii->r", product)
    influence = np.zeros_like(estimates[0].influence)
    for slope, each in zip(slopes.T, estimates, strict=True):
        influence += slope[:, None] * each.influence
    # Through the sum, the result gets the degrees of freedom of all its parts.
    expansion = sum(estimates[1:], start=estimates[0]).expansion
    plugin = None
    if expansion.plugin is not None:
        plugins = np.array([each.expansion.plugin for each in estimates])
        plugin = np.einsum("ir,ij,jr->r", plugins, matrix, plugins)
    first_order = Estimate(replace(expansion, values=values, influence=influence, plugin=plugin))
    return first_order.with_extra_variance(2 * np.einsum("rij,rji->r", product, product).clip(0))


def leading_zero_pvalue(moments: Moments, lengths: Sequence[int]) -> float:
    """Test that a vector is zero, by the best Wald test on its first few entries.

    Bonferroni's factor pays for choosing among `lengths`. With clusters each test is Hotelling's,
    and one that would use up most of the degrees of freedom is shortened. Repeats give their
    median statistic.
    """

    df = moments.df
    most = int(min(moments.values.shape[1], max(df / 3, 1)))
    pvalues = []
    for length in {min(length, most) for length in lengths}:
        part = moments.take(slice(length))
        precision = np.linalg.pinv(part.covariance, rtol=1e-10, hermitian=True)
        wald = np.median(np.einsum("ri,rij,rj->r", part.values, precision, part.values))
        if math.isinf(df):
            pvalues.append(special.chdtrc(length, wald))
        else:
            left = df - length + 1
            pvalues.append(special.fdtrc(length, left, wald * left / (df * length)))
    return float(min(len(pvalues) * min(pvalues), 1.0))
