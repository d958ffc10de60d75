"""Refuse variables whose entropy is infinite, or too spread out for the sample to show."""

from itertools import product

import numpy as np

from npcausal.data.sample import Sample
from npcausal.data.variables import paired_codes
from npcausal.densities.mixed import Block
from npcausal.densities.requirements import require_density

_LEAST_ROWS = 20
_MOST_RARE_ROWS = 0.25
_MOST_DENSITIES = 500


def require_entropy(sample: Sample, joint: Block) -> None:
    """Raise ValueError unless the entropy of `joint`, and so of its parts, can be estimated."""
    arguments = " with ".join(layout.argument for layout in joint.layouts)
    if len(sample) < _LEAST_ROWS:
        raise ValueError(f"{arguments} has {len(sample)} rows, but needs at least {_LEAST_ROWS}.")
    if joint.continuous:
        require_density(joint.points(sample), arguments)
    _refuse_rare_categories(sample, joint, arguments)
    if len(joint.layouts) == 2:
        _refuse_monotone_copies(sample, joint)


def _refuse_rare_categories(sample: Sample, joint: Block, arguments: str) -> None:
    categories = joint.categories(sample.x.matrix)
    counts, least = np.bincount(categories), max(joint.least_rows * 5 // 4, 2)
    remedy = (
        "Merge rare values, leave out a column or an identifier, or pass discrete=False for "
        "numbers that are measurements."
    )
    visits = np.unique_all(paired_codes(sample.units.codes, categories)).indices
    is_rare = (counts < least) | (np.bincount(categories[visits]) == 1)
    rare = np.average(is_rare[categories], weights=sample.weights)
    alone = "" if sample.units.clusters is None else " or in one cluster only"
    if rare > _MOST_RARE_ROWS:
        raise ValueError(
            f"{arguments} has {len(counts):,} distinct discrete values, and {rare:.0%} of the rows "
            f"have one that occurs under {least} times{alone} (the limit is "
            f"{_MOST_RARE_ROWS:.0%}). {remedy}"
        )
    if joint.continuous and (common := np.count_nonzero(counts >= least)) > _MOST_DENSITIES:
        raise ValueError(
            f"{arguments} has {common:,} discrete values that would each need a density, but the "
            f"limit is {_MOST_DENSITIES}. {remedy}"
        )


def _refuse_monotone_copies(sample: Sample, joint: Block) -> None:
    matrix, names = sample.x.matrix, sample.x.names
    ranks = {at: np.unique_inverse(matrix[:, at]).inverse_indices for at in joint.continuous}
    for first, second in product(*(layout.continuous for layout in joint.layouts)):
        if not np.ptp(ranks[first] - ranks[second]) or not np.ptp(ranks[first] + ranks[second]):
            raise ValueError(
                f"Column {names[second]!r} of y is a monotone function of column {names[first]!r} "
                "of x, so their mutual information is infinite. Leave one of them out."
            )
