"""Take away the second-order remainder of a doubly robust score, one time after another."""

from collections.abc import Iterable, Mapping

import numpy as np

from npcausal._typing import FloatArray
from npcausal.crossfit.correction import correction_basis, second_order_terms
from npcausal.data.panel import Panel
from npcausal.influence.backward import Linearised


def corrected_scores(
    scores: Mapping[str, FloatArray], times: Iterable[Linearised], panel: Panel
) -> dict[str, FloatArray]:
    """Add each time's estimate of E{slope·(m − m̂)} to the scores."""
    result = {name: values.copy() for name, values in scores.items()}
    for t, residuals, slopes in times:
        who = panel.present(t)
        stays = panel.present(t + 1)[who]
        if panel.known_propensity is not None and stays.all():
            continue  # known weights leave no remainder
        sample, n_targets = panel.at(t, "outcome"), residuals.shape[1]
        by_column = {
            (name, arm * n_targets + target): slope[who]
            for (name, arm, target), slope in slopes.items()
            if slope[who].any()
        }
        if not (by_column and len(sample.x.informative)):
            continue
        seen = (sample.a[:, None] == np.arange(len(sample.arms))) & stays[:, None]
        by_arm = np.where(seen[:, :, None], residuals[who, None], np.nan)
        basis = correction_basis(sample, sample.a)
        for (name, _), term in second_order_terms(by_arm, by_column, basis, sample).items():
            result[name][who] += term
    return result
