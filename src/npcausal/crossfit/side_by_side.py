"""Learn nuisances that share the sample's covariates and do not depend on one another."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np

from npcausal._typing import IntArray
from npcausal.crossfit.correction import correction_basis
from npcausal.crossfit.models import RegressionModel
from npcausal.crossfit.options import Options
from npcausal.crossfit.overlap import check_overlap
from npcausal.crossfit.parallel import held_out_predictions, job_count
from npcausal.crossfit.plan import check_propensity, plan_models
from npcausal.crossfit.pooling import inner_stack_weights, pool
from npcausal.crossfit.record import Split
from npcausal.crossfit.scoring import Correction
from npcausal.crossfit.subsampled import learns_on_subsample, subsampled_splits
from npcausal.data.sample import Sample
from npcausal.influence.protocol import Propensity, Regression, Request


class SideBySide:
    """Plans every model, and refuses what cannot be fitted, before the first fit."""

    def __init__(
        self,
        requests: Mapping[str, Request],
        sample: Sample,
        options: Options,
        plans: Sequence[tuple[IntArray, int]],
    ) -> None:
        self._requests, self._sample, self._options, self._plans = requests, sample, options, plans
        self.models = [
            model
            for name, request in requests.items()
            for model in plan_models(name, request, sample, options)
        ]
        self._propensities = [each for each in requests.values() if isinstance(each, Propensity)]
        for request in self._propensities:
            for folds, _ in plans:
                check_propensity(request, sample, folds, options)
        arms = self._propensities[0].arms if self._propensities else sample.a
        self._basis = cache(partial(correction_basis, sample, arms))

    def splits(self, rng: np.random.Generator) -> Iterator[Split]:
        sample, options, plans, weights = self._sample, self._options, self._plans, None
        meanwhile = [self._basis] if self._corrected() else []
        if learns_on_subsample(self.models, sample, options):
            requests, models = self._requests, self.models
            yield from subsampled_splits(requests, models, sample, plans, options, rng, meanwhile)
            return
        if options.nsplits == 1:
            weights = inner_stack_weights(self.models, sample, options, rng, seed=plans[0][1])
        learned = held_out_predictions(self.models, sample, plans, options, meanwhile)
        for repeat, predictions in enumerate(learned):
            yield Split(
                plans[repeat][0], pool(self._requests, predictions, sample, options, weights)
            )

    def check_overlap(self, split: Split) -> list[str]:
        return check_overlap(self._requests, split.nuisances, self._sample, self._options)

    def corrections(self) -> dict[str, Correction]:
        sample, jobs = self._sample, job_count(self._sample, self._options)
        return {
            name: Correction(models, self._basis(), sample, jobs)
            for name, models in self._corrected().items()
        }

    def _corrected(self) -> dict[str, list[RegressionModel]]:
        """The regressions to correct, unless known propensities leave no remainder."""
        corrected: dict[str, list[RegressionModel]] = {}
        is_exact = self._sample.known_propensity is not None and self._sample.observed.all()
        if self._options.calibrate and self._propensities and not is_exact:
            for model in self.models:
                request = self._requests[model.nuisance]
                if isinstance(request, Regression) and request.linear:
                    assert isinstance(model, RegressionModel)
                    corrected.setdefault(model.nuisance, []).append(model)
        return corrected
