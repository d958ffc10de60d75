"""Laws whose entropy or mutual information is known. Each draws a function's arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from benchmarks.density import disc, two_blocks
from benchmarks.simulation import Array

NORMAL = float(stats.norm.entropy())


@dataclass(frozen=True)
class Design:
    draw: Callable[[np.random.Generator, int], dict[str, Any]]
    truth: float


def single(law: Any) -> Design:
    return Design(lambda rng, n: {"z": law.rvs(n, random_state=rng)}, float(law.entropy()))


def labelled(masses: Array) -> Design:
    masses, labels = masses / masses.sum(), np.array([f"w{i}" for i in range(len(masses))])
    return Design(lambda rng, n: {"z": rng.choice(labels, n, p=masses)}, stats.entropy(masses))


def mixture_entropy(means: Array, spreads: Array | float, shares: Array | None = None) -> float:
    """Of a mixture of normals, by quadrature."""
    grid, step = np.linspace(-12, 12, 6001, retstep=True)
    density = np.average(stats.norm.pdf(grid[:, None], means, spreads), axis=1, weights=shares)
    return float(special.entr(density).sum() * step)


def claw() -> Design:
    means, spreads = np.r_[0, -1:1.1:0.5], np.r_[1, [0.1] * 5]
    shares = np.r_[0.5, [0.1] * 5]

    def draw(rng: np.random.Generator, n: int) -> dict[str, Any]:
        part = rng.choice(6, n, p=shares)
        return {"z": rng.normal(means[part], spreads[part])}

    return Design(draw, mixture_entropy(means, spreads, shares))


def equicorrelated(dimension: int, correlation: float) -> Any:
    return stats.multivariate_normal(cov=correlation + (1 - correlation) * np.eye(dimension))


def in_clusters(rng: np.random.Generator, n: int) -> Array:
    """Standard normals with correlation 0.8 in runs of five."""
    return np.sqrt(0.8) * rng.normal(size=n)[np.arange(n) // 5] + rng.normal(0, np.sqrt(0.2), n)


def oversampled_uniform(rng: np.random.Generator, n: int) -> dict[str, Any]:
    """The upper half is sampled three times as often as the lower."""
    upper = rng.random(n) < 0.75
    return {"z": (upper + rng.random(n)) / 2, "weights": np.where(upper, 1, 3)}


def banana(rng: np.random.Generator, n: int) -> Array:
    x = rng.normal(size=n)
    return np.column_stack([x, x**2 + 0.5 * rng.normal(size=n)])


def ball(rng: np.random.Generator, n: int) -> Array:
    z = rng.normal(size=(n, 3))
    return z / np.linalg.norm(z, axis=1, keepdims=True) * rng.random((n, 1)) ** (1 / 3)


ENTROPY = {
    "normal": single(stats.norm()),
    "uniform": single(stats.uniform()),
    "claw": claw(),
    "student-2": single(stats.t(2)),
    "square": Design(lambda rng, n: {"z": rng.random((n, 2))}, 0.0),
    "disc": Design(lambda rng, n: {"z": disc(rng, n)[0]}, np.log(np.pi)),
    "banana": Design(lambda rng, n: {"z": banana(rng, n)}, 2 * NORMAL + np.log(0.5)),
    "normal-5d": single(equicorrelated(5, 0.5)),
    "uniform-20-labels": labelled(np.ones(20)),
    "zipf-labels": labelled(np.arange(1.0, 1001) ** -1.5),
    # Not seen in tuning.
    "lognormal": single(stats.lognorm(1)),
    "arcsine": single(stats.beta(0.5, 0.5)),
    "two-blocks": Design(lambda rng, n: {"z": two_blocks(rng, n)[0]}, np.log(12) / 2),
    "rounded": Design(lambda rng, n: {"z": rng.normal(size=n).round(1)}, NORMAL + 0.1**2 / 24),
    "fair-coin": labelled(np.ones(2)),
    "poisson": single(stats.poisson(6)),
    "weighted-uniform": Design(oversampled_uniform, 0.0),
    "clustered-uniform": Design(
        lambda rng, n: {"z": special.ndtr(in_clusters(rng, n)), "clusters": np.arange(n) // 5}, 0.0
    ),
    "ball-3d": Design(lambda rng, n: {"z": ball(rng, n)}, np.log(4 * np.pi / 3)),
}


def pair(draw: Callable[[np.random.Generator, int], Array], truth: float, cut: int = 1) -> Design:
    """The first `cut` columns against the others."""
    return Design(
        lambda rng, n: dict(zip("xy", np.hsplit(draw(rng, n), [cut]), strict=True)), truth
    )


def gaussian(correlation: float, transform: Callable[[Array], Array] = np.positive) -> Design:
    law = equicorrelated(2, correlation)
    truth = -np.log1p(-(correlation**2)) / 2
    return pair(lambda rng, n: transform(law.rvs(n, random_state=rng)), truth)


def sine(noise: float) -> Design:
    def draw(rng: np.random.Generator, n: int) -> Array:
        x = rng.uniform(-np.pi, np.pi, n)
        return np.column_stack([x, np.sin(2 * x) + noise * rng.normal(size=n)])

    means = np.sin(np.linspace(0, 2 * np.pi, 400, endpoint=False))
    return pair(draw, mixture_entropy(means, noise) - NORMAL - np.log(noise))


def shifted_groups(count: int, spread: float) -> Design:
    means, labels = np.linspace(-spread, spread, count), np.array([f"g{i}" for i in range(count)])

    def draw(rng: np.random.Generator, n: int) -> dict[str, Any]:
        group = rng.integers(count, size=n)
        return {"x": labels[group], "y": means[group] + rng.normal(size=n)}

    return Design(draw, mixture_entropy(means, 1.0) - NORMAL if spread else 0.0)


def noisy_copy(count: int, copied: float) -> Design:
    def draw(rng: np.random.Generator, n: int) -> dict[str, Any]:
        x, other = rng.integers(count, size=(2, n))
        return {"x": x, "y": np.where(rng.random(n) < copied, x, other)}

    given_x = (1 - copied) / count + copied * np.eye(count)[0]
    return Design(draw, np.log(count) - stats.entropy(given_x) if copied else 0.0)


def independent_in_clusters(rng: np.random.Generator, n: int) -> dict[str, Any]:
    return {"x": in_clusters(rng, n), "y": in_clusters(rng, n), "clusters": np.arange(n) // 5}


MUTUAL_INFORMATION = {
    "independent": gaussian(0),
    "correlation-0.2": gaussian(0.2),
    "correlation-0.9": gaussian(0.9),
    "sine": sine(0.3),
    "3-groups-independent": shifted_groups(3, 0),
    "3-groups": shifted_groups(3, 1),
    "2x2-independent": noisy_copy(2, 0),
    "2x2-weak": noisy_copy(2, 0.06),
    # Not seen in tuning.
    "skewed-independent": gaussian(0, np.exp),
    "skewed-0.6": gaussian(0.6, np.exp),
    "clustered-independent": Design(independent_in_clusters, 0.0),
    "on-a-disc": pair(lambda rng, n: disc(rng, n)[0], np.log(np.pi) - 1),
    "2d-against-2d": pair(
        lambda rng, n: equicorrelated(4, 0.5).rvs(n, random_state=rng),
        2 * equicorrelated(2, 0.5).entropy() - equicorrelated(4, 0.5).entropy(),
        cut=2,
    ),
    "30-groups": shifted_groups(30, 2),
    "20x20-independent": noisy_copy(20, 0),
    "20x20": noisy_copy(20, 0.5),
}
