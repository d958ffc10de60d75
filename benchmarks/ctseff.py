"""Coverage and error of `ctseff`'s curve, and its speed.

The first four figures are the coverage of 95% intervals: averaged over the doses, of the whole
curve, at the curve's highest point, and of the contrast of two doses. "error" is a run's root mean
squared error over the doses, and "length" and "band" are the mean pointwise and uniform widths.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression

from benchmarks.dose_designs import DESIGNS
from benchmarks.repetition import argument_parser, print_experiments, print_profiles
from benchmarks.simulation import generator
from npcausal import ctseff

R_SECONDS = 64.1
VARIANTS = {
    "default": {},
    "uncorrected": {"debias": False},
    "linear-outcome": {"outcome_learner": LinearRegression()},
}


def experiment(design: str, n: int, seed: int, variant: str) -> dict[str, float]:
    study = DESIGNS[design](generator(design, n, seed), n)
    fit = ctseff(*study[:3], random_state=seed, n_jobs=1, **study.keywords, **VARIANTS[variant])
    res, band = fit.res, fit.res_uniform
    doses = res["a_vals"].to_numpy()
    truth = study.curve(doses)
    pointwise, uniform = (((t["ci_ll"] <= truth) & (truth <= t["ci_ul"])) for t in (res, band))
    low, high = (fit.at(doses[74]) - fit.at(doses[25])).ci()
    return {
        "pointwise": pointwise.mean(),
        "uniform": uniform.all(),
        "at the top": pointwise[truth.argmax()],
        "contrast": low <= truth[74] - truth[25] <= high,
        "error": np.sqrt(np.mean((res["est"] - truth) ** 2)),
        "length": np.mean(res["ci_ul"] - res["ci_ll"]),
        "band": np.mean(band["ci_ul"] - band["ci_ll"]),
    }


def prepare(n: int) -> Callable[[], object]:
    study = DESIGNS["wave"](generator("wave", n, 0), n)
    return lambda: ctseff(*study[:3], n_jobs=1).res_uniform


def main() -> None:
    parser = argument_parser(__doc__, DESIGNS)
    parser.add_argument("--variant", choices=VARIANTS, default="default")
    args = parser.parse_args()
    print_experiments(partial(experiment, variant=args.variant), args)
    print_profiles(prepare, args.timed, R_SECONDS)


if __name__ == "__main__":
    main()
