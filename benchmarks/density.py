"""Measure `integrated_density_squared` against closed-form truths.

    python -m benchmarks.density [--rows 2000] [--runs 300] [--learner kde] [--textbook] [names]

Prints a Markdown table. Bias, RMSE and length are percentages of the truth, ± is a Monte Carlo
standard error, and the bound is the efficient standard error 2·sd{p(Z)}/√n.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from npcausal import integrated_density_squared

ROOT_PI = np.sqrt(np.pi)
FIRST_SEED = 1_000_000  # the estimator's constants were chosen on seeds below 1,000


@dataclass(frozen=True)
class Design:
    """`draw(rng, n)` returns points and their true density; `sampling` may add keywords."""

    draw: Callable
    truth: float
    sampling: Callable = lambda draw, rng, n: (*draw(rng, n), {})


def single(distribution, truth):
    def draw(rng, n):
        z = distribution.rvs(n, random_state=rng)
        return z, distribution.pdf(z)

    return Design(draw, truth)


def beta(a, b):
    return single(stats.beta(a, b), special.beta(2 * a - 1, 2 * b - 1) / special.beta(a, b) ** 2)


def lognormal(s):
    return single(stats.lognorm(s), np.exp(s**2 / 4) / (2 * ROOT_PI * s))


def gaussians(shares, means, covariances):
    parts = [stats.multivariate_normal(m, c) for m, c in zip(means, covariances, strict=True)]
    overlaps = [
        [stats.multivariate_normal(a.mean, a.cov + b.cov).pdf(b.mean) for a in parts] for b in parts
    ]

    def draw(rng, n):
        draws = np.array([part.rvs(n, random_state=rng) for part in parts])
        z = draws[rng.choice(len(parts), n, p=shares), np.arange(n)]
        return z, np.dot(shares, [part.pdf(z) for part in parts])

    return Design(draw, float(np.dot(shares, np.dot(overlaps, shares))))


def product(*designs, mixing=None):
    mixing = np.eye(len(designs)) if mixing is None else np.array(mixing)
    volume = abs(np.linalg.det(mixing))

    def draw(rng, n):
        columns, densities = zip(*(design.draw(rng, n) for design in designs), strict=True)
        return np.column_stack(columns) @ mixing, np.prod(densities, axis=0) / volume

    return Design(draw, np.prod([design.truth for design in designs]) / volume)


def correlated_normal(dimension, correlation):
    return gaussians(
        [1], [np.zeros(dimension)], [correlation + np.eye(dimension) * (1 - correlation)]
    )


def dirichlet(alpha):
    def normaliser(a):
        return special.gamma(a).prod() / special.gamma(a.sum())

    def draw(rng, n):
        z = rng.dirichlet(alpha, n)
        return z[:, :-1], stats.dirichlet(alpha).pdf(z.T)

    return Design(draw, normaliser(2 * alpha - 1) / normaliser(alpha) ** 2)


def two_blocks(rng, n):
    is_wide = rng.random(n) < 0.5
    return np.where(is_wide, 5 + 3 * rng.random(n), rng.random(n)), np.where(is_wide, 1 / 6, 1 / 2)


def disc(rng, n):
    z = np.sqrt(rng.random(n)) * np.exp(2j * np.pi * rng.random(n))
    return np.column_stack([z.real, z.imag]), np.full(n, 1 / np.pi)


def uniform_on(contains, volume, dimension=2):
    """The uniform on a region that fills at least a tenth of the cube from −1 to 1."""

    def draw(rng, n):
        z = rng.uniform(-1, 1, (20 * n + 200, dimension))
        return z[contains(z)][:n], np.full(n, 1 / volume)

    return Design(draw, 1 / volume)


def truncated_normal(radius):
    """The standard normal in the plane, within a circle."""
    mass = 1 - np.exp(-(radius**2) / 2)

    def draw(rng, n):
        squares = -2 * np.log1p(-mass * rng.random(n))
        z = np.sqrt(squares) * np.exp(2j * np.pi * rng.random(n))
        return np.column_stack([z.real, z.imag]), np.exp(-squares / 2) / (2 * np.pi * mass)

    return Design(draw, (1 - np.exp(-(radius**2))) / (4 * np.pi * mass**2))


def disc_on_square(rng, n):
    """Half a uniform disc and half a uniform square around it: a jump inside the support."""
    z = np.where(rng.random((n, 1)) < 0.5, disc(rng, n)[0], rng.uniform(-1.5, 1.5, (n, 2)))
    return z, (np.hypot(*z.T) < 1) / (2 * np.pi) + 1 / 18


def rounded(draw, rng, n):
    z, p = draw(rng, n)
    return z.round(1), p, {}


def oversampled(draw, rng, n):
    """A survey that takes values above one three times as often as the rest."""
    z, p = draw(rng, 4 * n)
    chance = np.where(z > 1, 1, 1 / 3)
    kept = np.flatnonzero(rng.random(4 * n) < chance)[:n]
    return z[kept], p[kept], {"weights": 1 / chance[kept]}


def clustered(draw, rng, n):
    """Standard normals in clusters of five with correlation 0.9."""
    clusters = np.arange(n) // 5
    z = np.sqrt(0.9) * draw(rng, n)[0][clusters] + np.sqrt(0.1) * draw(rng, n)[0]
    return z, stats.norm.pdf(z), {"clusters": clusters}


NORMAL = single(stats.norm(), 1 / (2 * ROOT_PI))
UNIFORM = single(stats.uniform(), 1)
EXPONENTIAL = single(stats.expon(), 1 / 2)
DESIGNS = {
    # Shapes like these were looked at while the estimator's constants were chosen.
    "normal": NORMAL,
    "uniform": UNIFORM,
    "exponential": EXPONENTIAL,
    "lognormal": lognormal(1),
    "claw": gaussians([0.5] + [0.1] * 5, [0, -1, -0.5, 0, 0.5, 1], [1] + [0.01] * 5),
    "uniform-2d": product(UNIFORM, UNIFORM, mixing=np.diag([1e-3, 1e6])),
    "normal-2d": correlated_normal(2, 0.8),
    "normal-5d": correlated_normal(5, 0.5),
    # These were not.
    "beta-2-5": beta(2, 5),
    "beta-1-3": beta(1, 3),
    "lognormal-2": lognormal(2),
    "student-2": single(stats.t(2), 3 * np.pi / (32 * np.sqrt(2))),
    "three-modes": gaussians([0.5, 0.3, 0.2], [0, 30, 1000], [1, 4, 0.04]),
    "two-blocks": Design(two_blocks, 1 / 3),
    "rounded": Design(NORMAL.draw, NORMAL.truth, rounded),
    "weighted": Design(EXPONENTIAL.draw, EXPONENTIAL.truth, oversampled),
    "clustered": Design(NORMAL.draw, NORMAL.truth, clustered),
    "modes-2d": gaussians([0.6, 0.4], [[0, 0], [6, 1]], [[[1, 0.7], [0.7, 1]], 0.3 * np.eye(2)]),
    "dirichlet-2d": dirichlet(np.array([2, 3, 4])),
    "disc-2d": Design(disc, 1 / np.pi),
    "skewed-3d": product(
        EXPONENTIAL, lognormal(0.5), beta(2, 2), mixing=[[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]]
    ),
    "normal-10d": correlated_normal(10, 0.3),
    # The rules for close pairs were chosen on shapes like these four, and the ones above.
    "triangle-2d": uniform_on(lambda z: z.sum(axis=1) < 0, 2),
    "truncated-2d": truncated_normal(1.5),
    "ball-3d": uniform_on(lambda z: (z**2).sum(axis=1) < 1, 4 * np.pi / 3, dimension=3),
    "inner-jump-2d": Design(disc_on_square, 1 / (4 * np.pi) + 1 / 12),
    # And not on these.
    "annulus-2d": uniform_on(lambda z: abs(np.hypot(*z.T) - 0.75) < 0.25, 3 * np.pi / 4),
    "l-shape-2d": uniform_on(lambda z: z.min(axis=1) < 0, 3),
    "simplex-3d": uniform_on(lambda z: z.sum(axis=1) < -1, 4 / 3, dimension=3),
}
LEARNERS = {
    "default": lambda: None,
    "kde": lambda: make_pipeline(StandardScaler(), KernelDensity(bandwidth="scott")),
    "mixture": lambda: GaussianMixture(3),
}


def measure(design, rows, runs, **options):
    """One table row's cells."""
    results, seconds = [], 0.0
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        z, p, keywords = design.sampling(design.draw, np.random.default_rng(seed), rows)
        start = time.process_time()
        fit = integrated_density_squared(z, random_state=seed, n_jobs=1, **keywords, **options)
        seconds += time.process_time() - start
        results.append((fit.effect.est, *fit.effect.ci(), np.nan if keywords else p.std()))
    estimate, low, high, spread = np.array(results).T / design.truth
    error, coverage = 100 * (estimate - 1), np.mean((low <= 1) & (high >= 1))
    return [
        f"{error.mean():+.2f} ± {error.std() / np.sqrt(runs):.2f}",
        f"{np.sqrt(np.mean(error**2)):.2f}",
        f"{200 * spread.mean() / np.sqrt(rows):.2f}".replace("nan", "–"),
        f"{coverage:.2f} ± {np.sqrt(coverage * (1 - coverage) / runs):.2f}",
        f"{100 * np.mean(high - low):.2f}",
        f"{seconds / runs:.2f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(DESIGNS)}; default all")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--runs", type=int, help="default 300 in one dimension and 100 in more")
    parser.add_argument("--learner", choices=LEARNERS, default="default")
    parser.add_argument("--textbook", action="store_true", help="pass calibrate=False")
    arguments = parser.parse_args()
    options = {
        "density_learner": LEARNERS[arguments.learner](),
        "calibrate": not arguments.textbook,
    }
    print("| Design | Runs | Bias % | RMSE % | Bound % | Coverage | Length % | CPU s |")
    print("|---" * 8 + "|")
    for name in arguments.names or DESIGNS:
        is_scalar = DESIGNS[name].draw(np.random.default_rng(0), 2)[0].ndim == 1
        runs = arguments.runs or (300 if is_scalar else 100)
        cells = measure(DESIGNS[name], arguments.rows, runs, **options)
        print("|", " | ".join([name, str(runs), *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
