"""Series coefficients of counterfactual densities: β_aj = E b_j(G_a(Y(a))), with score F_a(b_j).

Each arm has its own reference distribution G_a. A few more coefficients use one reference for
all arms, so that they are equal whenever the densities are.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from npcausal._typing import FloatArray
from npcausal.data.sample import Sample
from npcausal.densities.series import Reference, cosines
from npcausal.inference.estimate import Estimate
from npcausal.influence.arm_means import augmented_means, unweighted
from npcausal.influence.missing import completed
from npcausal.influence.protocol import Propensity, Regression, Request, Response


@dataclass(frozen=True)
class SeriesCoefficients:
    """The estimand: `terms` coefficients on each arm's reference, and some on the common one."""

    references: tuple[Reference, ...]
    terms: int
    common: Reference
    common_terms: int

    @property
    def labels(self) -> tuple[str, ...]:
        own = (f"b{j + 1}" for j in range(self.terms))
        return (*own, *(f"c{j + 1}" for j in range(self.common_terms)))

    def row_names(self, arm: str) -> list[str]:
        return [f"E{{{label}(Y({arm}))}}" for label in self.labels]

    def targets(self, s: Sample) -> FloatArray:
        """The basis at each row's outcome, in the order of `labels`."""
        u = np.empty(len(s))
        for arm, reference in enumerate(self.references):
            u[s.a == arm] = reference.cdf(s.y[s.a == arm])
        own = self.references[0].basis(u, self.terms)  # they are all of one kind
        # Cosines are bounded, so a test on them does not hang on a few extreme outcomes.
        common = cosines(self.common.cdf(s.y), self.common_terms)
        return np.hstack([own[:, 1:], common[:, 1:]])

    def learn(self, s: Sample) -> dict[str, Request]:
        reads = {name: j for arm in s.arms for j, name in enumerate(self.row_names(arm))}
        mu = Regression(
            self.targets(s), s.a, s.arms, target_labels=self.labels, target_of_score=reads
        )
        requests: dict[str, Request] = {"pi": Propensity(s.a, s.arms), "mu": mu}
        if not s.observed.all():
            requests["omega"] = Response(s.observed, s.a, s.arms)
        return requests

    def score(
        self, s: Sample, pi: FloatArray, mu: FloatArray, omega: FloatArray | None = None
    ) -> dict[str, FloatArray]:
        mu = mu.reshape(len(s), len(s.arms), -1)
        scores = augmented_means(completed(self.targets(s), s, s.a, mu, omega), s.a, pi, mu)
        names = [name for arm in s.arms for name in self.row_names(arm)]
        return dict(zip(names, scores.reshape(len(s), -1).T, strict=True))

    plugin = unweighted(score)

    def finish(self, means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
        return {
            name: means[name].averaged_over(s.a == arm)
            for arm, label in enumerate(s.arms)
            for name in self.row_names(label)
        }
