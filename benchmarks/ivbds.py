"""Coverage and length of `ivbds`'s intervals, and its speed.

The effect may lie anywhere between its bounds, and is hardest to cover at either end, so each
end is scored as if it were the truth. The bounds on beta(h_q) are those of the sample's own
predicted compliers.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit, ndtri
from scipy.stats import qmc

from benchmarks.repetition import argument_parser, print_experiments, print_profiles
from benchmarks.simulation import Array, generator, pick_category
from npcausal import ivbds

R_SECONDS = 34.0
DESIGNS = ["nonlinear", "one_sided_score", "tied_strong"]
NEVER, COMPLIER, ALWAYS = range(3)


def population(design: str, x: Array) -> tuple[Array, Array, Array]:
    """P(Z=1 | X), each type's share, and the outcome's mean in [0, 1] by type and arm."""
    if design == "tied_strong":  # two values of the compliance score, and nearly equal bounds
        complier = np.where(x[:, 0] > 0.5, 0.97, 0.85)
    else:
        complier = expit(1.2 * x[:, 0] + np.abs(x[:, 1]) - 0.8)
    always = (1 - complier) * (0 if design == "one_sided_score" else expit(x[:, 2] - 0.5))
    shares = np.column_stack([1 - complier - always, complier, always])
    baseline = np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] * x[:, 3] - 0.5
    effect = 1 + x[:, 0]  # steepest where the predicted compliers end
    logits = (baseline[:, None] + np.outer(effect, [0, 1]))[:, None] + [[-0.7], [0], [0.7]]
    return expit(0.5 * x[:, 2] + 0.5 * np.abs(x[:, 1]) - 0.4), shares, expit(logits)


def largest_outcome(design: str) -> int:
    return 20 if design == "one_sided_score" else 1


def conditional_bounds(design: str, x: Array) -> Array:
    """Never-takers' Y(1) and always-takers' Y(0) are set to their worst, then their best."""
    _, shares, means = population(design, x)
    lower = (
        shares[:, COMPLIER] * (means[:, COMPLIER, 1] - means[:, COMPLIER, 0])
        + shares[:, NEVER] * (0 - means[:, NEVER, 0])
        + shares[:, ALWAYS] * (means[:, ALWAYS, 1] - 1)
    )
    return largest_outcome(design) * np.column_stack([lower, lower + 1 - shares[:, COMPLIER]])


@cache
def truths(design: str) -> tuple[Array, float]:
    """The bounds on the ATE, and the LATE."""
    x = ndtri(qmc.Sobol(5, bits=30, seed=0).random(2**18) + 2.0**-31)
    _, shares, means = population(design, x)
    late = np.average(np.diff(means[:, COMPLIER])[:, 0], weights=shares[:, COMPLIER])
    return conditional_bounds(design, x).mean(axis=0), largest_outcome(design) * float(late)


def draw(design: str, n: int, seed: int) -> dict[str, Any]:
    rng = generator(design, n, seed)
    x = rng.normal(size=(n, 5))
    propensity, shares, means = population(design, x)
    z, kind = (rng.random(n) < propensity).astype(int), pick_category(shares, rng.random(n))
    a = np.where(kind == COMPLIER, z, kind == ALWAYS)
    y = rng.binomial(largest_outcome(design), means[np.arange(n), kind, a])
    return {"y": y, "a": a, "z": z, "x": x, "y_range": (0, largest_outcome(design))}


def experiment(design: str, n: int, seed: int) -> dict[str, float]:
    data = draw(design, n, seed)
    fit = ivbds(**data, random_state=seed, n_jobs=1)
    ate, late = truths(design)
    beta = np.average(conditional_bounds(design, data["x"]), axis=0, weights=fit.subgroup)
    figures = {}
    for name, (lower, upper) in {"ATE": ate, "beta(h_q)": beta}.items():
        low, high = fit[name].ci()
        figures[f"{name} lb"], figures[f"{name} ub"] = low <= lower <= high, low <= upper <= high
        figures[f"{name} length"] = (high - low) / largest_outcome(design)
    low, high = fit["LATE"].ci()
    return figures | {"LATE": low <= late <= high}


def prepare(n: int) -> Callable[[], object]:
    data = draw("nonlinear", n, 0)
    return lambda: ivbds(**data, n_jobs=1)


def main() -> None:
    args = argument_parser(__doc__, DESIGNS).parse_args()
    print_experiments(experiment, args)
    print_profiles(prepare, args.timed, R_SECONDS)


if __name__ == "__main__":
    main()
