"""Learn nuisances one after another, each on its own covariates and from the earlier ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from npcausal._typing import FloatArray, IntArray
from npcausal.crossfit.correction import correction_basis
from npcausal.crossfit.models import Model, RegressionModel
from npcausal.crossfit.options import Options
from npcausal.crossfit.overlap import check_overlap
from npcausal.crossfit.parallel import job_count
from npcausal.crossfit.plan import check_propensity, plan_models
from npcausal.crossfit.record import HeldOut, Split
from npcausal.crossfit.scoring import Correction
from npcausal.crossfit.stages import Stage, StageLearner
from npcausal.data.sample import Sample
from npcausal.influence.protocol import Link, Propensity, Regression, Reliance, Request
from npcausal.learners.suspects import WithSuspects


class Chain:
    """Refuses what cannot be fitted before the first fit, as far as the targets are known.

    `Link.request` is first called with no values, and must then stand in for them.
    """

    def __init__(
        self,
        links: Mapping[str, Link],
        sample: Sample,
        options: Options,
        plans: Sequence[tuple[IntArray, int]],
    ) -> None:
        self._links, self._options, self._plans = links, options, plans
        self._requests: dict[str, Request] = {}
        self._samples: dict[str, Sample] = {}
        self.models: list[Model] = []
        for name, link in links.items():
            request = self._requests[name] = link.request({})
            own = self._samples[name] = replace(sample, x=link.x, y=np.zeros(len(sample)))
            self.models += plan_models(name, request, own, self._options_for(link))
            if isinstance(request, Propensity) and link.x.matrix.shape[1]:
                rows, narrowed = _narrowed(request)
                for folds, _ in plans:
                    check_propensity(narrowed, own.take(rows), folds[rows], options, name)

    def splits(self, rng: np.random.Generator) -> Iterator[Split]:
        failed: set[tuple[str, str]] = set()
        needed = {name for link in self._links.values() for name in link.needs}
        for folds, seed in self._plans:
            stages: dict[str, Stage] = {}
            for name, link in self._links.items():
                targets = self._retarget(name, {each: stages[each] for each in link.needs})
                stages[name] = StageLearner(self._options_for(link), failed).learn(
                    name,
                    self._requests[name],
                    self._samples[name],
                    folds,
                    seed,
                    targets,
                    every_row=link.keep_folds or name in needed,
                )
            yield Split(folds, {name: self._record(name, stage) for name, stage in stages.items()})

    def check_overlap(self, split: Split) -> list[str]:
        notes = []
        for name, request in self._requests.items():
            if isinstance(request, Propensity):
                (rows, narrowed), record = _narrowed(request), split.nuisances[name]
                assert record.unbounded is not None
                record = replace(record, unbounded=record.unbounded[rows])
                sample = self._samples[name].take(rows)
                notes += check_overlap({name: narrowed}, {name: record}, sample, self._options)
        return notes

    def corrections(self) -> dict[str, Correction]:
        """Regressions on the same covariates and arms share the first one's basis."""
        bases: dict[tuple[int, bytes], WithSuspects] = {}
        corrections = {}
        for name, request in self._requests.items():
            models = [
                m for m in self.models if m.nuisance == name and isinstance(m, RegressionModel)
            ]
            if isinstance(request, Regression) and request.linear and models:
                sample = replace(self._samples[name], y=request.target)
                key = id(sample.x), request.arms.tobytes()
                if key not in bases:
                    bases[key] = correction_basis(sample, request.arms)
                corrections[name] = Correction(
                    models, bases[key], sample, job_count(sample, self._options)
                )
        return corrections

    def _retarget(self, name: str, earlier: Mapping[str, Stage]) -> list[FloatArray]:
        """Rebuild a link's request from the held-out values, and return each fold's target."""
        if not earlier:
            return []
        build = self._links[name].request
        self._requests[name] = build({key: each.held_out.values for key, each in earlier.items()})
        by_fold = zip(*(stage.by_fold for stage in earlier.values()), strict=True)
        requests = (build(dict(zip(earlier, values, strict=True))) for values in by_fold)
        return [request.targets for request in requests if isinstance(request, Regression)]

    def _record(self, name: str, stage: Stage) -> HeldOut:
        keep = self._links[name].keep_folds
        return replace(stage.held_out, by_fold=stage.by_fold) if keep else stage.held_out

    def _options_for(self, link: Link) -> Options:
        """A plain mean has no use for the caller's learners, which must not be checked for it."""
        return self._options if link.x.matrix.shape[1] else Options(n_jobs=1, progress=False)


def _narrowed(request: Propensity) -> tuple[IntArray, Propensity]:
    """The rows that a probability is conditional on, and the request on those rows alone."""
    rows = np.arange(len(request.arms)) if request.among is None else np.flatnonzero(request.among)
    reliances = tuple(Reliance(target[rows], arms[rows]) for target, arms in request.reliances)
    return rows, replace(request, arms=request.arms[rows], among=None, reliances=reliances)
