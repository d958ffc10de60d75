"""Coverage, length and time of `gformula`, `msm` and `snm`, and agreement with cleverly.

"effect" is the coverage of the headline row, "mean" the mean coverage of all rows and "worst" that
of the worst row. "bias", "error" and "length" concern the headline. The design "cleverly" gives
both packages linear and logistic regressions: "gap" is the mean distance between their estimates
of a regime's mean, in standard errors, and "se ratio" divides our standard errors by theirs.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from benchmarks.regime_designs import DESIGNS, RULES, draw, means_by_sign, true_blips
from benchmarks.repetition import argument_parser, print_experiments, print_profiles
from benchmarks.simulation import generator
from npcausal import gformula, msm, snm

# By row: the function, the study, and the regimes or the link.
ROWS: dict[str, tuple[Any, str, Any]] = {
    "gformula_feedback": (gformula, "feedback", ["always", "while high", "leaning", "never"]),
    "gformula_dropout": (gformula, "dropout", ["always", "while high", "leaning", "never"]),
    "gformula_initiation": (gformula, "initiation", ["once high", "always", "never"]),
    "gformula_policy": (gformula, "policy", ["while high", "leaning", "always", "never"]),
    "msm_dropout": (msm, "dropout", "identity"),
    "msm_initiation": (msm, "initiation", "logit"),
    "snm_blips": (snm, "blips", None),
    "snm_dropout": (snm, "blips_dropout", None),
    "cleverly": (gformula, "linear", ["always", "while high", "never"]),
}


def fit_panel(function: Any, data: pd.DataFrame, choice: Any, **options: Any) -> Any:
    if function is gformula:
        options["regimes"] = {name: partial(_on_history, RULES[name]) for name in choice}
    elif function is msm:
        options |= {"v": "~ a_total + I(1 * (x0 > 0))", "link": choice}
    else:
        options["v"] = "~ 0 + C(time) + x0"
    x = [name for name in data if name.startswith("x")]
    missing = "mar" if data["y"].isna().any() else "raise"
    return function("y", "a", x, "time", "id", data=data, missing=missing, n_jobs=1, **options)


def _on_history(rule: Callable[..., Any], history: pd.DataFrame) -> Any:
    return rule(history["x0"], history.get("a_lag1", 0))


def truth(function: Any, design: Any, choice: Any, fit: Any) -> np.ndarray:
    """The value of each row of the fit."""
    if function is snm:
        return true_blips(design)
    if function is gformula:
        means = np.array([means_by_sign(design, name).mean() for name in choice])
        return np.r_[means, means[:-1] - means[-1]]
    # The projection under the fit's own weights, which are the sequences' shares of the sample.
    weights = fit.diagnostics.support["weight"]
    sequences = [tuple(map(int, name.split(","))) for name in weights.index]
    means = np.concatenate([means_by_sign(design, sequence) for sequence in sequences])
    terms = np.array([[1, sum(sequence), high] for sequence in sequences for high in (0, 1)])
    mean, roots = expit if choice == "logit" else np.asarray, np.sqrt(weights.to_numpy().repeat(2))
    return least_squares(lambda beta: roots * (mean(terms @ beta) - means), np.zeros(3)).x


def experiment(name: str, n: int, seed: int) -> dict[str, Any]:
    function, study, choice = ROWS[name]
    data = draw(DESIGNS[study], n, generator(name, n, seed))
    if name == "cleverly":
        return beside_cleverly(data, choice)
    start = time.process_time()
    fit = fit_panel(function, data, choice, random_state=seed)
    seconds = time.process_time() - start
    res = fit.res.assign(truth=truth(function, DESIGNS[study], choice, fit))
    covered, effect = res["truth"].between(res["ci_ll"], res["ci_ul"]), res.loc[fit.effect.label]
    return {
        "effect": covered[fit.effect.label],
        "mean": covered.mean(),
        "worst": covered,
        "bias": effect["est"] - effect["truth"],
        "error": abs(effect["est"] - effect["truth"]),
        "length": effect["ci_ul"] - effect["ci_ll"],
        "CPU s": seconds,
    }


def beside_cleverly(data: pd.DataFrame, names: list[str]) -> dict[str, Any]:
    from cleverly.longitudinal import SDR, DynamicRegimen

    logistic = LogisticRegression(alpha=1e-12, solver="newton-cholesky")
    learners = {"outcome_learner": LinearRegression(), "treatment_learner": logistic}
    textbook = {"nsplits": 1, "calibrate": False, "clip": 0}
    ours = fit_panel(gformula, data, names, missingness_learner=logistic, **learners, **textbook)

    wide = data.pivot(index="id", columns="time", values=["x0", "x1", "x2", "a"])
    wide.columns = [f"{name}_{t}" for name, t in wide.columns]
    wide["y"] = data.groupby("id")["y"].first()
    wide["stays_1"] = 1.0 * wide["a_2"].notna()
    wide["stays_2"] = (1.0 * wide["y"].notna()).where(wide["stays_1"] == 1)
    rules = [lambda h, t=t: h[f"x0_{t}"] > 0 for t in (1, 2)]
    plans = [1, DynamicRegimen(names[1], tuple(rules), rule_kind="known"), 0]
    first, second = ([f"x{j}_{t}" for j in range(3)] for t in (1, 2))
    settings = {"n_folds": 1, "g_bounds": (1e-9, 1), "simultaneous": False}
    theirs = SDR(
        dict(zip(names, plans, strict=True)), censoring_learner=logistic, **learners, **settings
    ).fit(
        wide,
        outcome="y",
        treatment=["a_1", "a_2"],
        baseline=first,
        time_varying=[[], second],
        censoring=["stays_1", "stays_2"],
    )
    pairs = [(ours[f"E{{Y({name})}}"], theirs[f"ey_regimen[{name}]"]) for name in names]
    return {
        "gap": np.mean([abs(one.est - other.psi) / one.se for one, other in pairs]),
        "se ratio": np.mean([one.se / other.std_error for one, other in pairs]),
    }


def prepare(name: str, n: int) -> Callable[[], object]:
    function, study, choice = ROWS[name]
    data = draw(replace(DESIGNS[study], width=5), n, generator("speed", n, 0))
    return lambda: fit_panel(function, data, choice).res


def main() -> None:
    parser = argument_parser(__doc__, ROWS)
    parser.set_defaults(sizes=[2000], runs=[100], timed=[200, 100_000])
    args = parser.parse_args()
    print_experiments(experiment, args)
    for name in ("gformula_dropout", "msm_dropout", "snm_dropout") if args.timed else ():
        print(name)
        print_profiles(partial(prepare, name), args.timed)


if __name__ == "__main__":
    main()
