"""The public protocol, and the checker's power to fail."""

from dataclasses import dataclass

import numpy as np
import pytest
from studies import X, parametric, study

from npcausal import att
from npcausal.influence import ate, ivlate
from npcausal.protocol import (
    InfluenceError,
    Propensity,
    Regression,
    WithinFold,
    check_influence,
    fit_estimand,
)

SUPPORT = {"x": [0, 1], "a": [0, 1], "y": [-1, 0.5, 3]}


@dataclass
class EffectOnTreated:
    power: float = 1  # of the odds; anything else is a mistake

    def learn(self, s):
        return {"pi": Propensity(s.a, s.arms, population=1), "mu": Regression(s.y, s.a, s.arms)}

    def score(self, s, pi, mu):
        odds = (pi[:, 1] / pi[:, 0]) ** self.power
        return {"gain": (s.a - (1 - s.a) * odds) * (s.y - mu[:, 0]), "treated": s.a}

    def finish(self, means, s):
        return {"ATT": means["gain"] / means["treated"]}


def true_att(points, masses):
    weighted = points.assign(mass=masses, total=masses * points["y"]).groupby(["a", "x"]).sum()
    means = weighted["total"] / weighted["mass"]
    return np.average(means[1] - means[0], weights=weighted["mass"][1])


def test_a_hand_written_att_is_the_built_in_one():
    own = fit_estimand(EffectOnTreated(), "y", "a", X, data=study(), weights="w").effect
    built_in = att("y", "a", X, data=study(), weights="w").effect
    assert [own.est, own.se] == pytest.approx([built_in.est, built_in.se], rel=1e-6)


@pytest.mark.parametrize("definition", [None, true_att])
def test_checker_passes_the_right_score_and_fails_a_wrong_weight(definition):
    assert len(check_influence(EffectOnTreated(), SUPPORT, definition)) == 12
    with pytest.raises(InfluenceError, match="influence function of ATT"):
        check_influence(EffectOnTreated(power=1.001), SUPPORT, definition)


def test_checker_fails_the_score_of_another_estimand():
    with pytest.raises(InfluenceError, match="its definition gives"):
        check_influence(EffectOnTreated(), SUPPORT, lambda *law: true_att(*law) + 1e-4)


def test_built_in_estimands_follow_the_public_protocol():
    table = check_influence(ate, SUPPORT | {"y": [0, 1, 5, np.nan]})
    assert table.index.unique("parameter")[-1] == "E{Y(1)-Y(0)}"
    data = study(instrument=True)
    assert "LATE" in fit_estimand(ivlate, "y", "a", X, z="z", data=data).res.index


class SquaredEffect(EffectOnTreated):
    def score(self, s, pi, mu):
        tau, own = mu[:, 1] - mu[:, 0], (np.arange(len(s)), s.a)
        return {"square": tau**2 + 2 * tau * (2 * s.a - 1) * (s.y - mu[own]) / pi[own]}

    def finish(self, means, s):
        return means


def test_a_score_that_is_not_linear_is_left_uncorrected():
    data = study()
    fit = fit_estimand(SquaredEffect(), "y", "a", X, data=data)
    nuis = fit.nuis.to_numpy()
    plain = SquaredEffect().score(data, nuis[:, :2], nuis[:, 2:])["square"]
    assert fit.effect.est == pytest.approx(plain.mean())


def test_a_computation_within_folds():
    class Explained:
        def learn(self, s):
            def compute(train, test, fit):
                return fit.regress("outcome", train.y, train)(test.x)[:, None]

            return {"mu": WithinFold(compute, ("",), "outcome")}

        def score(self, s, mu):
            return {"square": mu[:, 0] * (2 * s.y - mu[:, 0])}

        def finish(self, means, s):
            return means

    assert len(check_influence(Explained(), SUPPORT)) == 12


@pytest.mark.parametrize(
    ("member", "mistake", "cause"),
    [
        ("learn", lambda s: [Propensity(s.a, s.arms)], "learn must return a dict"),
        ("learn", lambda s: {"mu": Regression(s.y, s.a + 1, s.arms)}, "arms of 'mu'"),
        ("score", lambda s, pi, mu: {"psi": mu}, r"shape \(300, 2\)"),
        ("score", lambda s, pi, mu: mu[:, 0], "score must return a dict"),
        ("finish", lambda means, s: means["gain"], "finish must return a dict"),
    ],
)
def test_mistakes_are_named(member, mistake, cause):
    estimand = EffectOnTreated()
    setattr(estimand, member, mistake)
    with pytest.raises((TypeError, ValueError), match=cause):
        fit_estimand(estimand, "y", "a", X, data=study(), **parametric())
