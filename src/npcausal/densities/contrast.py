"""The squared L2 distance between two series densities, and the test that they are equal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npcausal.densities.series import Reference, inner_products
from npcausal.inference.estimate import Estimate
from npcausal.inference.quadratic import (
    Moments,
    SquaredDistance,
    leading_zero_pvalue,
    quadratic_form,
)

# Two terms see a change in location or spread, and the longer tests see changes in shape.
TEST_TERMS = (2, 4, 8)


@dataclass(frozen=True, eq=False)
class ArmSeries:
    """An arm's coefficients on its own reference, and on the one that all arms share."""

    reference: Reference
    own: Sequence[Estimate]
    common: Sequence[Estimate]


def l2_distance(first: ArmSeries, second: ArmSeries) -> SquaredDistance:
    """∫(p₂ − p₁)² from every coefficient, so that no choice of dimension can bias it."""
    terms = len(first.own)
    # In the outcome's own units, the variance of a squared density could overflow.
    unit = float(np.ptp(first.reference.quantile(np.array([0.25, 0.75]))))
    signs = np.repeat([-1, 1], terms + 1)
    matrix = np.outer(signs, signs) * inner_products(
        [first.reference, second.reference], terms, unit
    )
    one = 0 * first.own[0] + 1
    distance = quadratic_form([one, *first.own, one, *second.own], matrix) / unit
    differences = Moments.of([b - a for a, b in zip(first.common, second.common, strict=True)])
    pvalue = leading_zero_pvalue(differences, TEST_TERMS)
    return SquaredDistance(distance.expansion, zero_pvalue=pvalue)
