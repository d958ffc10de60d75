"""The coverage designs: thirteen on which the defaults were tuned, joined by six held out."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, ndtri

from benchmarks.held_out_designs import HELD_OUT_DESIGNS
from benchmarks.published_designs import kang_schafer, nie_wager_a, nie_wager_b, nie_wager_c
from benchmarks.simulation import Array, Design, Draw, Units, binary_outcome, two_arms

__all__ = ["DESIGNS", "Design", "Draw"]


def kang_schafer_transformed(u: Array, rng: np.random.Generator) -> Units:
    """The analyst sees only Kang and Schafer's nonlinear transformations of the covariates."""
    units = kang_schafer(u, rng)
    z1, z2, z3, z4 = units.x.T
    seen = [
        np.exp(z1 / 2),
        z2 / (1 + np.exp(z1)) + 10,
        (z1 * z3 / 25 + 0.6) ** 3,
        (z2 + z4 + 20) ** 2,
    ]
    return replace(units, x=np.column_stack(seen))


def dense_linear(u: Array, _: np.random.Generator) -> Units:
    """Every covariate is a weak confounder, so dropping any of them costs bias."""
    x = ndtri(u)
    size = np.linspace(0.5, 1.5, x.shape[1]) / np.sqrt(x.shape[1])
    return two_arms(x, expit(0.7 * x @ size), 1.5 * x @ size[::-1], 1.0)


def sparse_linear(u: Array, _: np.random.Generator) -> Units:
    """Of many covariates, correlated 0.5 with their neighbours, six matter and four confound."""
    x = lfilter([np.sqrt(0.75)], [1, -0.5], ndtri(u), axis=1)
    active = x[:, 2:32:5]
    logit = active @ [0.5, -0.4, 0.3, 0.2, 0.0, 0.3]
    return two_arms(x, expit(logit), active @ [1.0, -0.5, 0.5, 0.25, 0.75, 0.0], 1.0)


def wide_covariate_count(n: int) -> int:
    """More covariates than rows up to n = 5,000; above that 1,000, to fit in time and memory."""
    return max(n + 100, round(1.1 * n)) if n <= 5000 else 1000


def _rough_surface(u: Array, rng: np.random.Generator) -> Array:
    """A random cosine series of variance one: 70% in main effects, 30% in products of pairs."""
    frequencies = np.arange(1, 9)
    waves = np.sqrt(2) * np.cos(np.pi * u[:, :, None] * frequencies)
    main = rng.standard_normal(waves.shape[1:]) / frequencies
    surface = np.sqrt(0.7) * np.tensordot(waves, main / np.linalg.norm(main))
    first, second = np.triu_indices(u.shape[1], k=1)
    for pair in rng.choice(len(first), size=4, replace=False):
        left, right = rng.integers(3, size=2)
        product = waves[:, first[pair], left] * waves[:, second[pair], right]
        surface += rng.choice([-1, 1]) * np.sqrt(0.3 / 4) * product
    return surface


def rough_surfaces(u: Array, rng: np.random.Generator) -> Units:
    """What a learner smooths away is missed in both nuisances, so their errors multiply."""
    shared, own = _rough_surface(u[:, :5], rng), _rough_surface(u[:, :5], rng)
    return two_arms(u, 0.05 + 0.9 * expit(0.55 * shared), 0.55 * shared + 0.4 * own, 1.0)


def rare_treatment(u: Array, _: np.random.Generator) -> Units:
    """About 5% are treated."""
    x = ndtri(u)
    propensity = 0.015 + 0.1 * expit(-0.75 + 0.8 * x[:, 0] + 0.6 * np.tanh(x[:, 1]))
    baseline = x[:, 0] + np.sin(1.5 * x[:, 1]) + 0.4 * x[:, 2] ** 2
    return two_arms(x, propensity, baseline, 1 + 0.3 * x[:, 0])


def rare_outcome(u: Array, _: np.random.Generator) -> Units:
    """About 5% have the event."""
    x = ndtri(u)
    propensity = expit(0.5 * x[:, 0] - 0.4 * x[:, 1] + 0.3 * (np.abs(x[:, 2]) - 0.8))
    logit = -3.85 + 0.6 * x[:, 0] - 0.4 * x[:, 1] + 0.5 * np.abs(x[:, 2])
    return two_arms(x, propensity, expit(logit), expit(logit + 0.4) - expit(logit))


def heavy_tails(u: Array, _: np.random.Generator) -> Units:
    """Smooth confounding, for use with `student_outcome`."""
    x = ndtri(u)
    propensity = expit(0.6 * x[:, 0] + 0.6 * np.sin(2 * x[:, 1]))
    baseline = x[:, 0] + np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] * x[:, 3]
    return two_arms(x, propensity, baseline, 1 + 0.25 * x[:, 2])


def student_outcome(mean: Array, rng: np.random.Generator) -> Array:
    """Noise with a variance but no third moment."""
    return mean + rng.standard_t(3, len(mean))


def varying_effects(u: Array, _: np.random.Generator) -> Units:
    """Effects spread over three times the noise, change sign and follow the propensity."""
    x = ndtri(u)
    propensity = expit(-0.3 + 0.6 * x[:, 0] + 0.6 * np.tanh(x[:, 1]))
    effect = 1 + 2 * x[:, 0] + 3 * np.tanh(2 * x[:, 1]) * (x[:, 2] > 0) + x[:, 3] ** 2
    return two_arms(x, propensity, 0.5 * x[:, 0] + np.cos(x[:, 1]) + 0.5 * x[:, 4], effect)


def _step_surface(x: Array, rng: np.random.Generator) -> Array:
    """Random steps, boxes and slopes that switch on at a threshold; its variance is near one."""
    surface = np.zeros(len(x))
    for _ in range(4):
        columns = x[:, rng.choice(x.shape[1], size=5, replace=False)]
        steps = np.sign(columns[:, :4] - rng.uniform(-0.8, 0.8, size=4))
        terms = [steps[:, 0], steps[:, 1] * steps[:, 2], (steps[:, 3] > 0) * columns[:, 4]]
        sizes = rng.choice([-1, 1], size=3) * rng.uniform(0.5, 1.5, size=3) * [0.35, 0.22, 0.35]
        surface += np.column_stack(terms) @ sizes
    return surface


def step_surfaces(u: Array, rng: np.random.Generator) -> Units:
    """Treatment and outcome share steps and interactions on covariates correlated 0.4."""
    width = u.shape[1]
    x = ndtri(u) @ np.linalg.cholesky(0.6 * np.eye(width) + 0.4).T
    shared, own = _step_surface(x, rng), _step_surface(x, rng)
    propensity = np.clip(expit(0.7 * shared), 0.07, 0.93)
    return two_arms(x, propensity, shared + 0.5 * own, 1 + 0.25 * shared)


TUNING_DESIGNS = (
    Design("nie_wager_a", nie_wager_a, 6),
    Design("nie_wager_b", nie_wager_b, 6, one_sided=True),
    Design("nie_wager_c", nie_wager_c, 6),
    Design("kang_schafer_transformed", kang_schafer_transformed, 4, reported_apart=True),
    Design("dense_linear", dense_linear, 20, linear=True),
    Design("sparse_linear", sparse_linear, 100, linear=True, one_sided=True),
    Design("wide_linear", sparse_linear, wide_covariate_count, linear=True),
    Design("rough_surfaces", rough_surfaces, 8, random_surface=True),
    Design("rare_treatment", rare_treatment, 6, one_sided=True),
    Design("rare_outcome", rare_outcome, 6, outcome=binary_outcome),
    Design("heavy_tails", heavy_tails, 6, outcome=student_outcome),
    Design("varying_effects", varying_effects, 6, one_sided=True),
    Design("step_surfaces", step_surfaces, 10, random_surface=True),
)

DESIGNS: dict[str, Design] = {design.name: design for design in TUNING_DESIGNS + HELD_OUT_DESIGNS}
