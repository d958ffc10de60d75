"""Coverage, error and time of the functionals outside causal inference, and of `ate_bounds`.

A bounded effect is hardest to cover at either of its bounds, so each is scored as the truth.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from benchmarks.information_designs import ENTROPY, MUTUAL_INFORMATION, Design
from benchmarks.repetition import argument_parser, print_experiments, print_profiles
from benchmarks.simulation import generator, pick_category
from npcausal import ate_bounds, entropy, expected_conditional_covariance, mutual_information


def continuous_pair(correlation: float, shape: Callable) -> Design:
    """Both regressions share `shape`, and the residuals' spread depends on x."""

    def draw(rng: np.random.Generator, n: int) -> dict[str, Any]:
        x, (first, second) = rng.normal(size=(n, 5)), rng.normal(size=(2, n))
        spread = np.sqrt(0.5 + expit(2 * x[:, 2]))  # its square has mean one
        noise = correlation * first + np.sqrt(1 - correlation**2) * second
        a = shape(x) + 0.5 * x[:, 3] + spread * first
        return {"y": 1.5 * shape(x) - x[:, 4] + spread * noise, "a": a, "x": x}

    return Design(draw, correlation)


def binary_treatment() -> Design:
    """With a constant effect of one, the covariance is E{π(1 − π)}."""

    def draw(rng: np.random.Generator, n: int) -> dict[str, Any]:
        x = rng.uniform(-1, 1, (n, 5))
        a = rng.random(n) < 0.5 + 0.4 * np.sin(np.pi * x[:, 0]) * np.sign(x[:, 1])
        y = a + 2 * x[:, 0] * x[:, 1] + np.abs(x[:, 2]) + 0.5 * rng.normal(size=n)
        return {"y": y, "a": a, "x": x}

    return Design(draw, 0.25 - 0.4**2 / 2)


def smooth(x: np.ndarray) -> np.ndarray:
    return np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + np.abs(x[:, 1])


def steps(x: np.ndarray) -> np.ndarray:
    return (x[:, 0] > 0.3) + 1.0 * (x[:, 1] > 0) * (x[:, 2] < 0.5) + np.tanh(x[:, 0] + x[:, 3])


COVARIANCE = {
    "smooth-0": continuous_pair(0, smooth),
    "smooth-0.8": continuous_pair(0.8, smooth),
    "steps-0.4": continuous_pair(0.4, steps),
    "binary": binary_treatment(),
    # Not seen in tuning.
    "ridges-0.5": continuous_pair(0.5, lambda x: np.abs(x[:, 0] - x[:, 1]) + np.sign(x[:, 2]) / 2),
}
GAMMAS = (0.0, 0.05, 0.5)


def confounded_study(n_arms: int) -> Design:
    """The covariates explain a contrast of one between the last arm and the first.

    The truth is the share of the population outside the one, plus that outside the other.
    """

    def chances(x: np.ndarray) -> np.ndarray:
        return softmax(
            np.outer(np.tanh(x[:, 0] * x[:, 1] + x[:, 2]), np.linspace(-0.7, 0.7, n_arms)), axis=1
        )

    def draw(rng: np.random.Generator, n: int) -> dict[str, Any]:
        x = rng.normal(size=(n, 5))
        a = pick_category(chances(x), rng.random(n))
        y = a / (n_arms - 1) * (1 + 0.5 * x[:, 2]) + smooth(x) + x[:, 2] + rng.normal(size=n)
        return {"y": y, "a": a, "x": x, "gamma": GAMMAS}

    shares = chances(np.random.default_rng(0).normal(size=(10**6, 3))).mean(axis=0)
    return Design(draw, 2 - shares[0] - shares[-1])


SUITES: dict[str, tuple[Callable, dict[str, Design]]] = {
    "entropy": (entropy, ENTROPY),
    "mutual_information": (mutual_information, MUTUAL_INFORMATION),
    "expected_conditional_covariance": (expected_conditional_covariance, COVARIANCE),
    "ate_bounds": (ate_bounds, {f"{count}-arms": confounded_study(count) for count in (2, 3)}),
}


def experiment(suite: str, textbook: bool, name: str, n: int, seed: int) -> dict[str, float]:
    function, designs = SUITES[suite]
    data, truth = designs[name].draw(generator(name, n, seed), n), designs[name].truth
    start = time.process_time()
    fit = function(**data, calibrate=not textbook, random_state=seed, n_jobs=1)
    figures = {"CPU s": time.process_time() - start}
    if function is not ate_bounds:
        (low, high), error = fit.effect.ci(), fit.effect.est - truth
        sizes = {"bias": error, "|error|": abs(error), "length": high - low}
        thousandths = {f"1000 × {name}": 1000 * size for name, size in sizes.items()}
        return {"coverage": low <= truth <= high} | thousandths | figures
    for gamma in GAMMAS:
        low, high = fit.bounds(gamma).ci()
        figures[f"lb at {gamma}"] = low <= 1 - gamma * truth <= high
        figures[f"ub at {gamma}"] = low <= 1 + gamma * truth <= high
        figures[f"length at {gamma}"] = high - low
    return figures


def prepare(suite: str, name: str, n: int) -> Callable[[], object]:
    function, designs = SUITES[suite]
    data = designs[name].draw(generator(name, n, 0), n)
    return lambda: function(**data, n_jobs=1).res


def main() -> None:
    parser = argument_parser(__doc__, [name for _, each in SUITES.values() for name in each])
    parser.add_argument("function", choices=SUITES, help="the estimator to measure")
    parser.add_argument("--textbook", action="store_true", help="pass calibrate=False")
    parser.set_defaults(sizes=[2000], runs=[100], timed=[])
    args = parser.parse_args()
    args.designs = [name for name in args.designs if name in SUITES[args.function][1]]
    print_experiments(partial(experiment, args.function, args.textbook), args)
    for name in args.designs if args.timed else []:
        print(name)
        print_profiles(partial(prepare, args.function, name), args.timed)


if __name__ == "__main__":
    main()
