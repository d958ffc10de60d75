"""Fits assembled from known nuisances, so that every expected number can be worked out."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from npcausal.crossfit.record import HeldOut, Split
from npcausal.data.sample import Covariates, Sample, Units
from npcausal.inference.estimate import Estimate
from npcausal.results.effect_fit import EffectFit
from npcausal.results.fit import Fit
from npcausal.results.iv_fit import IVFit

HOSTILE = ("_a<b> & c", r"$\frac{$ 5", "$x^2$")


@dataclass
class Study:
    sample: Sample
    splits: list[Split]

    def arm_means(self):
        s, scores = self.sample, []
        for split in self.splits:
            pi, mu = split.nuisances["pi"], split.nuisances["mu"].values
            scores.append(mu + pi.target * (s.y[:, None] - mu) / pi.values)
        return [Estimate.from_scores(each, s.units) for each in np.moveaxis(scores, 2, 0)]

    def fit(self, ci_level=0.95, **options):
        arms = self.sample.arms
        means = dict(zip(arms, self.arm_means(), strict=True))
        rows = {f"E{{Y({arm})}}": mean for arm, mean in means.items()}
        names = dict(zip(arms, rows, strict=True))
        rows |= {f"E{{Y({b})-Y({a})}}": means[b] - means[a] for a, b in combinations(arms, 2)}
        return EffectFit(
            "Effects", rows, self.sample, self.splits, ci_level, means=names, **options
        )

    def iv_fit(self, strength):
        """A fit whose first stage has the given size and the standard error of a mean."""
        first, second = self.arm_means()
        first_stage = first - first.est + strength
        rows = {
            "LATE": second / first_stage,
            "Strength": first_stage,
            "Sharpness": (second - second.est + 0.3).on_scale("logit"),
        }
        sample = replace(self.sample, z=self.sample.a, instrument_levels=self.sample.arms)
        return IVFit("Compliers", rows, sample, self.splits, 0.95, effect="LATE")

    def fit_without_propensity(self):
        s = self.sample
        density = HeldOut("other", ("",), s.y[:, None], s.y[:, None])
        split = Split(self.splits[0].folds, {"density": density})
        return Fit("Density", {"psi": Estimate.from_scores(s.y, s.units)}, s, [split], 0.95)


def make_study(
    arms=("0", "1"), names=("age", "dose"), n=300, repeats=1, binary=False, design="plain"
):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, len(names)))
    signal, codes = x[:, :1].sum(axis=1, keepdims=True), np.arange(len(arms))
    pi = special.softmax(0.8 * signal * codes, axis=1)
    a = (rng.random((n, 1)) > pi.cumsum(axis=1)).sum(axis=1)
    one_hot = (a[:, None] == codes).astype(float)
    mu = special.expit(signal + codes - 1) if binary else 2 + signal + codes
    own = (mu * one_hot).sum(axis=1)
    y = (rng.random(n) < own).astype(float) if binary else own + rng.normal(size=n)

    weights = rng.integers(1, 4, n) if "weights" in design else np.ones(n)
    clusters = np.arange(n) % 20 if "clusters" in design else None
    index = pd.Index([f"id{row}" for row in range(n)])
    units = Units(index, weights / weights.mean(), clusters, frozenset({"data"}))
    covariates = Covariates(x, tuple(names), np.arange(len(names)))
    sample = Sample(units, covariates, y, a, arms=arms, binary_outcome=binary)

    splits = []
    for repeat in range(repeats):
        used, fitted = pi.clip(0.15), mu + 0.02 * repeat
        propensity = HeldOut(
            "propensity",
            arms,
            used,
            pi,
            one_hot,
            bounded=(one_hot * pi).sum(axis=1) < 0.15,
            balancing_weights=(one_hot / used).sum(axis=1),
            stack_weights={"all arms": {"linear": 1 - 0.5 * repeat, "trees": 0.5 * repeat}},
        )
        outcome = HeldOut("regression", arms, fitted, fitted, np.where(one_hot, y[:, None], np.nan))
        splits.append(Split(rng.permutation(n) % 5, {"pi": propensity, "mu": outcome}))
    return Study(sample, splits)
