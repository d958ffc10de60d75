"""Seconds and peak extra memory of every public function, through each way of calling it.

The ways: numpy `arrays`; a pandas `frame` and a `polars` one, with a categorical and a text column;
`linear` learners of the caller's; a `survey` with weights and clusters; and the `peer`, DoubleML
with stock LightGBM on the arrays. Estimators over time get two times a subject.
"""

import argparse
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import npcausal
from benchmarks.methods import fit_doubleml, lightgbm
from benchmarks.profiling import profile, saved
from benchmarks.simulation import Draw
from benchmarks.tables import print_table
from npcausal.calculus import E, col, estimate

WAYS = ("arrays", "frame", "polars", "linear", "survey", "peer")
SHAPES = ("200x5", "10000x5", "10000x100", "10000x2000", "1000000x5")
_OVER_TIME = {"time": "t", "id": "id"}
# Each function's positional columns, and its keyword ones.
CALLS: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {
    **dict.fromkeys(["ate", "att", "atc", "ato"], (("y", "a", "x"), {})),
    "ate, 3 arms": (("y", "arms", "x"), {}),
    "ate_bounds": (("y", "a", "x"), {}),
    "ivlate": (("y", "a", "z", "x"), {}),
    "ivbds": (("event", "a", "z", "x"), {}),
    "ctseff": (("y", "dose", "x"), {}),
    **dict.fromkeys(["cdensity", "cv_cdensity"], (("y", "a", "x"), {})),
    **dict.fromkeys(["cate", "optimal_rule"], (("y", "a", "x"), {"v": "x0"})),
    **dict.fromkeys(["ipsi", "gformula", "msm", "snm"], (("final", "a", "x"), _OVER_TIME)),
    "expected_conditional_covariance": (("y", "a", "x"), {}),
    **dict.fromkeys(["integrated_density_squared", "entropy"], (("y",), {})),
    "mutual_information": (("y", "dose"), {}),
    "estimate": ((), {}),
}


def study(p: int, way: str, n: int) -> dict[str, Any]:
    """Columns by name, with the covariates under "x". Frames are under "data"."""
    rng = np.random.default_rng([n, p])
    x, hidden = rng.normal(size=(n, p)), rng.normal(size=n)
    lean = 0.5 * x[:, 0] - 0.4 * np.abs(x[:, 1]) + 0.3
    z = (rng.random(n) < expit(0.4 * x[:, 2])).astype(int)
    a = (lean + 1.5 * z + rng.logistic(size=n) > 0.75).astype(int)
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2 + (x[:, 3] > 0) + a * (1 + x[:, 0] / 2) + hidden
    columns = {"y": y, "a": a, "z": z, "event": y > 1, "dose": lean + rng.normal(size=n)}
    columns |= {"arms": a + (rng.random(n) < 0.4), "final": y[1::2].repeat(2)}
    columns |= {
        "t": np.arange(n) % 2,
        "id": np.arange(n) // 2,
        "site": np.arange(n) // 2 % (n // 8),
    }
    columns["w"] = rng.uniform(0.5, 2, n // 2).repeat(2)
    if way not in ("frame", "polars"):
        return columns | {"x": x, "x0": x[:, 0]}
    frame = pd.DataFrame(x).add_prefix("x")
    frame["x3"] = pd.qcut(frame["x3"], 4, labels=list("ABCD"))
    frame["x4"] = np.where(x[:, 4] > 0, "female", "male")
    return {"x": list(frame), "data": frame.assign(**columns)}


def call(name: str, way: str, threads: int, columns: dict[str, Any]) -> None:
    if way == "peer":
        estimand: Any = name.partition(",")[0]
        y, a = (columns[key] for key in CALLS[name][0][:2])
        draw = Draw(y, a, columns["x"], columns["z"] if name == "ivlate" else None)
        fit_doubleml(draw, estimand, 0, learners=lightgbm(threads))
        return
    function = estimate if name == "estimate" else getattr(npcausal, name.partition(",")[0])
    options: dict[str, Any] = {"n_jobs": threads, "progress": False}
    if way == "polars" and "polars" not in columns:
        import polars

        columns["polars"] = polars.from_pandas(columns["data"])
    if "data" in columns:
        options["data"] = columns["polars" if way == "polars" else "data"]
    if way == "survey":
        options |= {"weights": columns["w"], "clusters": columns["site"]}
    if way == "linear":
        options |= _linear_learners(name, function)
    if name == "ate_bounds":
        options["gamma"] = np.linspace(0, 1, 11)
    if name == "estimate":
        return _effect_variance(columns, options)
    positional, named = CALLS[name]
    function(
        *(columns.get(key, key) for key in positional),
        **{keyword: columns.get(key, key) for keyword, key in named.items()},
        **options,
    )


def _linear_learners(name: str, function: Callable[..., Any]) -> dict[str, Any]:
    learners = {"outcome_learner": LinearRegression(), "treatment_learner": LogisticRegression()}
    if name == "ctseff":
        learners["treatment_learner"] = LinearRegression()
    if "z" in signature(function).parameters:
        learners["instrument_learner"] = LogisticRegression()
    return learners


def _effect_variance(columns: dict[str, Any], options: dict[str, Any]) -> None:
    x = columns["x"]
    if "data" not in columns:
        x = range(x.shape[1])
        options["data"] = {"y": columns["y"], "a": columns["a"], **dict(enumerate(columns["x"].T))}
    treated, control = (E(col("y"), x, where=col("a") == arm) for arm in (1, 0))
    estimate(E((treated - control) ** 2) - E(treated - control) ** 2, **options)


def is_meaningful(name: str, way: str, p: int) -> bool:
    if way == "peer":
        return name in ("ate", "att", "ivlate", "ate, 3 arms")
    has_covariates = name == "estimate" or "x" in CALLS[name][0]
    return has_covariates or (p == 5 and way != "linear")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--shapes", nargs="+", default=SHAPES, help="rows x covariates")
    add("--functions", nargs="+", choices=CALLS, default=list(CALLS), help="functions to time")
    add("--ways", nargs="+", choices=WAYS, default=WAYS, help="ways of calling them")
    add("--threads", type=int, default=1, help="threads for each call")
    args = parser.parse_args()
    for n, p in (map(int, shape.split("x")) for shape in args.shapes):
        rows = {name: {"function": name} for name in args.functions}
        for way in args.ways:
            with saved(partial(study, p, way), n) as path:
                for name in (name for name in rows if is_meaningful(name, way, p)):
                    try:
                        found = profile(partial(call, name, way, args.threads), path, args.threads)
                        rows[name][way] = f"{found.wall:.3g} s, {found.megabytes:,.0f} MB"
                    except ValueError as refusal:
                        rows[name][way] = f"refused: {str(refusal)[:60]}"
        table = pd.DataFrame(rows.values()).dropna(thresh=2)
        print_table(f"{n:,} rows, {p:,} covariates, threads: {args.threads}", table)


if __name__ == "__main__":
    main()
