"""Coverage, error and speed of `cate`; with --peers, beside DoubleML and EconML on the same data.

The effect is projected on a cubic spline in one covariate's rank, or on five groups of it, of
which the smallest holds 2% of the rows. `coefficients` and `points` are the mean coverage of the
pointwise intervals, `worst` that of the coefficient covered least often, and `band` that of the
simultaneous band. `rejects` is the test of a constant effect at 5%, which is true in nie_wager_c.
"""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.stats import qmc

from benchmarks.designs import DESIGNS as POPULATIONS
from benchmarks.methods import FOLDS, REGULARISED_LIGHTGBM, Learners, lightgbm
from benchmarks.repetition import argument_parser, print_experiments, print_profiles
from benchmarks.simulation import Array, Design, Draw, Units, generator
from npcausal import cate
from npcausal.learners import EnsembleRegressor

# A population, the covariate that the effect is projected on, and whether in groups.
DESIGNS = {
    "nie_wager_a": ("nie_wager_a", 0, False),
    "nie_wager_c": ("nie_wager_c", 1, False),
    "nie_wager_d": ("nie_wager_d", 0, False),
    "varying_effects": ("varying_effects", 1, False),
    "nie_wager_c_groups": ("nie_wager_c", 1, True),
    "rare_outcome_groups": ("rare_outcome", 0, True),
    "skewed_categorical_groups": ("skewed_categorical", 4, True),
}
SPLINE = "bs(v, knots=[0.35, 0.65], lower_bound=0, upper_bound=1)"
CUTS = [0.3, 0.32, 0.37, 0.6]
GRID = np.linspace(0.01, 0.99, 50)


def terms(rank: Array, groups: bool) -> Array:
    """The terms that `cate` builds, made without it."""
    if groups:
        return np.eye(len(CUTS) + 1)[np.searchsorted(CUTS, rank)]
    splines = BSpline.design_matrix(rank, [0] * 4 + [0.35, 0.65] + [1] * 4, 3).toarray()
    return np.column_stack([np.ones(len(rank)), splines[:, 1:]])


def modifier(rank: Array, groups: bool) -> pd.DataFrame:
    return pd.DataFrame({"v": pd.Categorical(np.searchsorted(CUTS, rank)) if groups else rank})


@cache
def population(design: Design, points: int) -> tuple[Array, Units]:
    """Evenly spread units, and the uniforms behind them."""
    u = qmc.Sobol(design.width(0), bits=30, seed=0).random(points) + 2.0**-31
    return u, design.units(u, np.random.default_rng(0))


@cache
def truth(design: str) -> Array:
    name, column, groups = DESIGNS[design]
    u, units = population(POPULATIONS[name], 2**17)
    return np.linalg.lstsq(terms(u[:, column], groups), units.effect)[0]


def draw(design: str, n: int, seed: int) -> tuple[Draw, Array]:
    name, column, _ = DESIGNS[design]
    rng = generator(design, n, seed)
    u = rng.random((n, POPULATIONS[name].width(n)))
    return POPULATIONS[name].realise(u, rng.random(n), rng, "ate"), u[:, column]


def fit_projection(data: Draw, rank: Array, groups: bool, seed: int) -> Any:
    v, frame = "v" if groups else SPLINE, modifier(rank, groups)
    return cate(data.y, data.a, data.x, v, data=frame, random_state=seed, n_jobs=1)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def experiment(design: str, n: int, seed: int) -> dict[str, Any]:
    groups, beta = DESIGNS[design][2], truth(design)
    fit, seconds = timed(fit_projection, *draw(design, n, seed), groups, seed)
    curve, points = terms(GRID, groups) @ beta, modifier(GRID, groups)
    pointwise, band = (fit.predict(points, simultaneous=both) for both in (False, True))

    def covers(table: pd.DataFrame, true: Array) -> Array:
        return ((table["ci_ll"] <= true) & (true <= table["ci_ul"])).to_numpy(dtype=float)

    return {
        "coefficients": covers(fit.res, beta).mean(),
        "worst": covers(fit.res, beta),
        "points": covers(pointwise, curve).mean(),
        "band": covers(band, curve).all(),
        "length": (pointwise["ci_ul"] - pointwise["ci_ll"]).mean(),
        "rejects": fit.heterogeneity_pval < 0.05,
        "CPU s": seconds,
    }


def numbers(x: Any) -> Array:
    return pd.get_dummies(pd.DataFrame(x)).to_numpy(float)


def doubleml_projection(data: Draw, x: Array, basis: Array, seed: int, given: Learners) -> Array:
    import doubleml

    np.random.seed(seed)  # noqa: NPY002  DoubleML draws its folds from the global generator.
    learners = given.for_outcome(data.y), given.classifier
    model = doubleml.DoubleMLIRM(doubleml.DoubleMLData.from_arrays(x, data.y, data.a), *learners)
    return basis @ model.fit().cate(pd.DataFrame(basis)).summary["coef"].to_numpy()


def econml_effect(data: Draw, v: Array, x: Array | None, seed: int, keywords: Any) -> Array:
    from econml.dr import DRLearner

    model = DRLearner(random_state=seed, **keywords)
    return np.ravel(model.fit(data.y, data.a, X=v, W=x).effect(v))


def beside_peers(design: str, n: int, seed: int) -> dict[str, float]:
    """Root mean squared errors at the sample's rows, and CPU seconds."""
    import econml.dr  # noqa: F401  Its import is not timed.

    (data, rank), groups = draw(design, n, seed), DESIGNS[design][2]
    basis = terms(rank, groups)
    x, frame = np.column_stack([numbers(data.x), rank]), modifier(rank, groups)
    regressor, classifier = REGULARISED_LIGHTGBM
    boosted = {"model_regression": regressor, "model_propensity": classifier, "cv": FOLDS}
    boosted["min_propensity"] = 0.01  # DoubleML's default
    same_final = boosted | {"model_final": EnsembleRegressor(cv=3)}

    def learned() -> Any:
        fit = cate(data.y, data.a, data.x, final_learner="auto", random_state=seed, n_jobs=1)
        return fit.predict(data.x)["est"]

    projections = {
        "cate": lambda: fit_projection(data, rank, groups, seed).predict(frame)["est"],
        "DoubleML stock": lambda: doubleml_projection(data, x, basis, seed, lightgbm()),
        "DoubleML small": lambda: doubleml_projection(data, x, basis, seed, REGULARISED_LIGHTGBM),
        "EconML default": lambda: econml_effect(data, basis[:, 1:], x, seed, {}),
        "EconML small": lambda: econml_effect(data, basis[:, 1:], x, seed, boosted),
    }
    learners = {
        "cate learner": learned,
        "EconML learner": lambda: econml_effect(data, x[:, :-1], None, seed, same_final),
    }
    errors, times = {}, {}
    effect = np.diff(data.outcome_mean)[:, 0]
    for methods, true in ((projections, basis @ truth(design)), (learners, effect)):
        for name, method in methods.items():
            estimate, times[f"{name} s"] = timed(method)
            errors[name] = np.sqrt(np.mean((estimate - true) ** 2))
    return errors | times


def prepare(n: int) -> Callable[[], object]:
    data, rank = draw("nie_wager_d", n, 0)
    five = Draw(data.y, data.a, np.column_stack([rank, np.asarray(data.x)[:, 1:5]]))
    return lambda: fit_projection(five, rank, False, 0)


def main() -> None:
    parser = argument_parser(__doc__, DESIGNS)
    parser.add_argument("--peers", action="store_true", help="compare errors and times")
    parser.set_defaults(sizes=[2000], runs=[100], timed=[200, 100_000])
    args = parser.parse_args()
    print_experiments(beside_peers if args.peers else experiment, args)
    print_profiles(prepare, args.timed)


if __name__ == "__main__":
    main()
