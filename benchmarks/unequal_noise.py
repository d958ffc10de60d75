"""Error and coverage of effects by group and along a line, when the noise varies tenfold.

The effect is one everywhere. Both learners are linear and miss the confounding, which grows with
the noise in the `_scaled` designs. `quiet` and `noisy` are the effects at the two ends.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from benchmarks.repetition import argument_parser, print_experiments
from benchmarks.simulation import generator
from npcausal import cate

DESIGNS = ("groups", "groups_scaled", "line", "line_scaled")


def experiment(design: str, n: int, seed: int) -> dict[str, Any]:
    rng = generator(design, n, seed)
    x = rng.uniform(-2, 2, (n, 4))
    if design.startswith("groups"):
        v = pd.Categorical((x[:, 3] + 2).astype(int))
        noise, ends = np.array([1, 2, 4, 10])[v.codes], [0, 3]
    else:
        v, noise, ends = x[:, 3], 10 ** (x[:, 3] / 4 + 0.5), [-1.5, 1.5]
    bend = np.cos(2 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2]
    a = rng.binomial(1, expit(0.8 * bend))
    y = a + bend * (noise if design.endswith("scaled") else 1) + noise * rng.normal(size=n)
    learners = {"outcome_learner": LinearRegression(), "treatment_learner": LogisticRegression()}
    fit = cate(y, a, x, v, nsplits=2, random_state=seed, n_jobs=1, **learners)
    result = {}
    for name, end in zip(("quiet", "noisy"), fit.predict(ends).itertuples(), strict=True):
        result[f"{name} error"] = abs(end.est - 1)
        result[f"{name} covers"] = end.ci_ll <= 1 <= end.ci_ul
        result[f"{name} length"] = end.ci_ul - end.ci_ll
    return result


def main() -> None:
    parser = argument_parser(__doc__, DESIGNS)
    parser.set_defaults(sizes=[2000], runs=[50])
    print_experiments(experiment, parser.parse_args())


if __name__ == "__main__":
    main()
