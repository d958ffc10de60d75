"""Coverage of `cdensity`'s bands and distance, the size and power of its test, and its speed.

Bands are scored against the true density, not its projection, on the default grid, and averaged
over the two arms. "width" is the band's area over the density's, and "error" the integrated
squared error over ∫p². "size" and "power" are the test's rates of rejection at 0.05.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, ndtr, ndtri

from benchmarks.repetition import argument_parser, print_experiments, print_profiles
from benchmarks.simulation import Array, generator
from npcausal import cdensity

R_SECONDS = 24.6


class TwoModes:
    """0.6·N(0, 1) + 0.4·N(4, 0.7²)."""

    def pdf(self, y: Array) -> Array:
        return 0.6 * stats.norm.pdf(y) + 0.4 * stats.norm.pdf(y, 4, 0.7)

    def ppf(self, u: Array) -> Array:
        y = np.linspace(-7, 9, 8001)
        return np.interp(u, 0.6 * ndtr(y) + 0.4 * ndtr((y - 4) / 0.7), y)


# The laws of Y(0) and Y(1).
DESIGNS: dict[str, tuple[Any, Any]] = {
    "equal_normal": (stats.norm(),) * 2,
    "equal_lognormal": (stats.lognorm(1),) * 2,
    "equal_t2": (stats.t(2),) * 2,
    "shifted_gamma": (stats.gamma(3), stats.gamma(3, loc=1)),
    "two_modes": (stats.norm(1.6, 2.1), TwoModes()),
    "exponential": (stats.expon(), stats.expon(scale=2)),
}


def draw(design: str, n: int, seed: int) -> tuple[Array, Array, Array]:
    """Each outcome is a quantile of its arm's law, at a rank that the confounders help to set."""
    rng = generator(design, n, seed)
    x = rng.normal(size=(n, 5))
    a = rng.random(n) < expit(0.6 * x[:, 0] - 0.4 * x[:, 1] + 0.4 * (np.abs(x[:, 3]) - 0.8))
    # Three independent standard normals, two of them nonlinear in the covariates.
    signal = x[:, 0] + x[:, 1] * np.sign(x[:, 2]) + ndtri(2 * ndtr(np.abs(x[:, 3])) - 1)
    rank = ndtr(0.7 * signal / np.sqrt(3) + np.sqrt(0.51) * rng.normal(size=n))
    untreated, treated = (law.ppf(rank) for law in DESIGNS[design])
    return np.where(a, treated, untreated), a.astype(int), x


@cache
def true_distance(design: str) -> float:
    """∫(p₁ − p₀)² = E d(Y(1)) − E d(Y(0)), where d is the difference."""
    first, second = DESIGNS[design]
    u = (np.arange(100_000) + 0.5) / 100_000
    means = [np.mean(second.pdf(y) - first.pdf(y)) for y in (first.ppf(u), second.ppf(u))]
    return float(means[1] - means[0])


def experiment(design: str, n: int, seed: int, basis: Any) -> dict[str, float]:
    fit = cdensity(*draw(design, n, seed), basis=basis, random_state=seed, n_jobs=1)
    by_arm = []
    for arm, law in enumerate(DESIGNS[design]):
        table = fit.density(arm)
        p = law.pdf(table["y"].to_numpy())
        by_arm.append(
            [
                np.all((table["band_ll"] <= p) & (p <= table["band_ul"])),
                np.mean((table["ci_ll"] <= p) & (p <= table["ci_ul"])),
                np.sum(table["band_ul"] - table["band_ll"]) / p.sum(),
                np.sum((table["est"] - p) ** 2) / np.sum(p**2),
            ]
        )
    names = ["band covers", "pointwise", "width", "error"]
    low, high = fit.effect.ci()
    return dict(zip(names, np.mean(by_arm, axis=0), strict=True)) | {
        "distance covers": low <= true_distance(design) <= high,
        "length": high - low,
        "size" if true_distance(design) == 0 else "power": fit.effect.pval < 0.05,
    }


def prepare(n: int) -> Callable[[], object]:
    data = draw("shifted_gamma", n, 0)

    def fit_with_bands() -> object:
        fit = cdensity(*data, n_jobs=1)
        return fit.density(0), fit.density(1)

    return fit_with_bands


def main() -> None:
    parser = argument_parser(__doc__, DESIGNS)
    parser.add_argument("--basis", choices=["adaptive", "cosine"], default="adaptive")
    args = parser.parse_args()
    print_experiments(partial(experiment, basis=args.basis), args)
    print_profiles(prepare, args.timed, R_SECONDS)


if __name__ == "__main__":
    main()
