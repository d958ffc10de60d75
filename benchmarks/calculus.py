"""Coverage of estimands written in the calculus, and their time beside the built-in estimators.

Designs that end in "null" are those where the influence function vanishes.
"""

import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from scipy.stats import qmc
from sklearn.linear_model import LinearRegression, LogisticRegression

import npcausal
from benchmarks.repetition import argument_parser, print_experiments
from benchmarks.simulation import Array, generator
from benchmarks.tables import print_table
from npcausal.calculus import E, Expression, col, density, estimate, log

X = [f"x{j}" for j in range(5)]
y, a, z = col("y"), col("a", role="treatment"), col("z", role="instrument")


def mu(arm: int, given: list[str] = X) -> Expression:
    return E(y, given, where=a == arm)


def by_instrument(target: Expression) -> Expression:
    return E(E(target, X, where=z == 1) - E(target, X, where=z == 0))


TAU = mu(1) - mu(0)
DIRECT_EFFECT = E(E(mu(1, [*X, "m"]), X, where=a == 0) - mu(0))
R_SQUARED = 1 - E((y - E(y, X)) ** 2) / E((y - E(y)) ** 2)
EFFECT_VARIANCE = E(TAU**2) - E(TAU) ** 2
INFORMATION = E(log(density(["x0", "y"]) / density("x0") / density("y")))


class Design(NamedTuple):
    """The outcome's mean is baseline + a·effect + m·(1 + a·x₂/2), with m only for mediation."""

    estimand: Expression
    baseline: Callable[[Array], Array]
    effect: Callable[[Array], Array] = lambda x: np.zeros(len(x))


def smooth(x: Array) -> Array:
    return np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2 + np.abs(x[:, 3])


def stepped(x: Array) -> Array:
    return (x[:, 0] > 0) + np.tanh(2 * x[:, 1]) * (x[:, 2] > -0.5) + x[:, 4] ** 2 / 3


def linear(x: Array) -> Array:
    return x @ [0.5, -0.3, 0.2, 0, 0.1]


def flat(x: Array) -> Array:
    return np.zeros(len(x))


DESIGNS = {
    "direct effect, smooth": Design(DIRECT_EFFECT, smooth, lambda x: 1 + x[:, 0] / 2),
    "direct effect, stepped": Design(DIRECT_EFFECT, stepped, lambda x: np.cos(x[:, 1])),
    "R2, linear": Design(R_SQUARED, linear),
    "R2, smooth": Design(R_SQUARED, smooth),
    "R2, stepped": Design(R_SQUARED, stepped),
    "R2, null": Design(R_SQUARED, flat),
    "effect variance, smooth": Design(EFFECT_VARIANCE, smooth, lambda x: np.tanh(2 * x[:, 0])),
    "effect variance, weak": Design(EFFECT_VARIANCE, stepped, lambda x: linear(x) / 3),
    "effect variance, null": Design(EFFECT_VARIANCE, smooth, lambda x: np.ones(len(x))),
    "mutual information": Design(INFORMATION, lambda x: x[:, 0]),
    "mutual information, null": Design(INFORMATION, flat),
}


def mediator_mean(x: Array, arm: Array | int) -> Array:
    return 0.6 * arm + np.sin(x[:, 1]) + x[:, 2] / 2


def draw(name: str, n: int, seed: int) -> pd.DataFrame:
    design, rng = DESIGNS[name], generator(name, n, seed)
    x = rng.normal(size=(n, 5))
    arm = (rng.random(n) < expit(0.6 * x[:, 0] + 0.5 * np.abs(x[:, 1]) - 0.4)).astype(int)
    mediator = mediator_mean(x, arm) + rng.normal(size=n)
    outcome = design.baseline(x) + arm * design.effect(x) + rng.normal(size=n)
    if design.estimand is DIRECT_EFFECT:
        outcome += mediator * (1 + arm * x[:, 2] / 2)
    return pd.DataFrame(x, columns=X).assign(y=outcome, a=arm, m=mediator)


@cache
def truth(name: str) -> float:
    design, x = DESIGNS[name], ndtri(qmc.Sobol(5, bits=30, seed=0).random(2**18) + 2.0**-31)
    signal = design.baseline(x).var()
    if design.estimand is DIRECT_EFFECT:
        return float(np.mean(design.effect(x) + mediator_mean(x, 0) * x[:, 2] / 2))
    if design.estimand is EFFECT_VARIANCE:
        return float(design.effect(x).var())
    return float(signal / (signal + 1) if design.estimand is R_SQUARED else np.log1p(signal) / 2)


def experiment(name: str, n: int, seed: int) -> dict[str, float]:
    found = estimate(
        DESIGNS[name].estimand, draw(name, n, seed), random_state=seed, n_jobs=1
    ).effect
    low, high = found.ci()
    error = found.est - truth(name)
    return {"coverage": low <= truth(name) <= high, "bias": error, "se": found.se}


def twins(n: int) -> dict[str, tuple[Callable[..., object], Callable[..., object], list[str]]]:
    """Each built-in estimator, the same in the calculus, and the roles of its learners."""
    data, rng = draw("direct effect, smooth", n, 0), np.random.default_rng(0)
    data["z"] = np.where(rng.random(n) < 0.7, data["a"], 1 - data["a"])
    data["a2"] = (rng.random(n) < expit(data["m"] / 2)).astype(int)
    first = data.assign(t=0, m=0.0)
    long = pd.concat([first, data.assign(t=1, a=data["a2"])]).rename_axis("id").reset_index()
    later = E(y, [*X, "a", "m"], where=col("a2") == 1)
    both = ["outcome", "treatment"]

    def calculus(estimand: Expression) -> Callable[..., object]:
        return lambda **options: estimate(estimand, data, **options)

    def built_in(name: str, *columns: object, **fixed: object) -> Callable[..., object]:
        return lambda **options: getattr(npcausal, name)(
            *columns, **{"data": data} | fixed | options
        )

    always = {"data": long, "regimes": {"always": 1}}
    return {
        "ate": (built_in("ate", "y", "a", X), calculus(E(TAU)), both),
        "att": (built_in("att", "y", "a", X), calculus(E(y - mu(0), where=a == 1)), both),
        "ivlate": (
            built_in("ivlate", "y", "a", "z", X),
            calculus(by_instrument(y) / by_instrument(a)),
            [*both, "instrument"],
        ),
        "expected_conditional_covariance": (
            built_in("expected_conditional_covariance", "y", "a", X),
            calculus(E((a - E(a, X)) * (y - E(y, X)))),
            ["outcome"],
        ),
        "integrated_density_squared": (
            built_in("integrated_density_squared", "y"),
            calculus(E(density("y"))),
            [],
        ),
        "entropy": (built_in("entropy", "y"), calculus(-E(log(density("y")))), []),
        "gformula": (
            built_in("gformula", "y", "a", [*X, "m"], "t", "id", **always),
            calculus(E(E(later, X, where=a == 1))),
            both,
        ),
    }


def print_time_ratios(sizes: list[int]) -> None:
    """The least CPU time of three, with the two interfaces taking turns."""
    rows = []
    for n in sizes:
        for name, (*pair, roles) in twins(n).items():
            linear_learners = {f"{role}_learner": LogisticRegression() for role in roles}
            linear_learners |= {"outcome_learner": LinearRegression()} if roles else {}
            row: dict[str, object] = {"estimand": name, "n": n}
            textbook = linear_learners | {"calibrate": False}
            for label, options in {"default": {}, "linear, textbook": textbook}.items():
                seconds = np.empty((3, 2))
                for at in np.ndindex(seconds.shape):
                    start = time.process_time()
                    pair[at[1]](n_jobs=1, **options)
                    seconds[at] = time.process_time() - start
                row[label] = seconds[:, 1].min() / seconds[:, 0].min()
            rows.append(row)
    print_table("Time in the calculus, over the built-in estimator's", pd.DataFrame(rows))


def main() -> None:
    parser = argument_parser(__doc__, DESIGNS)
    parser.set_defaults(sizes=[2000], runs=[150], timed=[2000, 20_000])
    args = parser.parse_args()
    print_experiments(experiment, args)
    print_time_ratios(args.timed)


if __name__ == "__main__":
    main()
