"""Coverage and error of ``method="tmle"``, and its agreement with cleverly's TMLE."""

from collections.abc import Callable

import cleverly
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.designs import DESIGNS
from benchmarks.methods import fit_npcausal, fit_oracle
from benchmarks.repetition import argument_parser, print_experiments, print_profiles
from benchmarks.simulation import Estimand
from benchmarks.tables import print_table
from npcausal import ate, att

ROWS: dict[str, tuple[Estimand, str]] = {
    f"{estimand}:{design}": (estimand, design)
    for estimand in ("ate", "att", "ivlate")
    for design in ("rare_outcome", "nie_wager_d")
}


def experiment(row: str, n: int, seed: int) -> dict[str, float]:
    estimand, design = ROWS[row]
    draw = DESIGNS[design].draw(n, seed, estimand)
    answer = fit_npcausal(draw, estimand, seed, method="tmle")
    return {
        "coverage": answer.ci_ll <= draw.truth <= answer.ci_ul,
        "length over oracle's": answer.se / fit_oracle(draw, estimand, seed).se,
        "error in se": (answer.est - draw.truth) / answer.se,
    }


def prepare(n: int) -> Callable[[], object]:
    draw = DESIGNS["nie_wager_d"].draw(n, 0)
    return lambda: fit_npcausal(draw, "ate", 0, method="tmle")


class Logistic(LogisticRegression):
    """cleverly 0.1.7 reads a parameter that scikit-learn has retired, but not from a subclass."""


def beside_cleverly(seed: int) -> list[dict[str, object]]:
    """Both libraries on one binary-outcome study, with logistic models and the same folds."""
    draw = DESIGNS["rare_outcome"].draw(5000, seed)
    data = pd.DataFrame(draw.x).add_prefix("x")
    names, data = list(data), data.assign(y=draw.y, a=draw.a)
    model = Logistic(alpha=1e-12, solver="newton-cholesky", tol=1e-12)
    learners = {"outcome_learner": model, "treatment_learner": model}
    design = cleverly.PointTreatment(outcome="y", treatment="a", adjustment=names)
    method = cleverly.TMLEMethod(
        cleverly.ModelSpec(**learners, outcome_by_arm=True),
        cleverly.CrossFitting(n_folds=5),
        cleverly.Targeting(g_bounds=1e-9, target_weights=True, submodel_alpha=1 - 1e-9),
        runtime=cleverly.Runtime(random_state=seed),
    )
    rows = []
    for function, target in ((ate, cleverly.ATE()), (att, cleverly.ATT())):
        result = cleverly.CausalStudy(data, design=design).identify(target).estimate(method=method)
        theirs, folds = result.estimates[function.__name__], result.split_plan.assignments[0]
        options = {"folds": np.array(folds), "calibrate": False, "clip": 0, **learners}
        ours = function("y", "a", names, data=data, method="tmle", **options).effect
        rows.append(
            {
                "estimand": function.__name__,
                "gap in se": abs(ours.est - theirs.psi) / ours.se,
                "ratio of se": ours.se / theirs.std_error,
            }
        )
    return rows


def main() -> None:
    parser = argument_parser(__doc__, ROWS)
    parser.set_defaults(sizes=[2000], runs=[150], timed=[200, 2000, 100_000])
    args = parser.parse_args()
    print_experiments(experiment, args)
    print_profiles(prepare, args.timed)
    pairs = pd.DataFrame([row for seed in range(5) for row in beside_cleverly(seed)])
    print_table(
        "Largest of 5 studies, against cleverly", pairs.groupby("estimand").max().reset_index()
    )


if __name__ == "__main__":
    main()
