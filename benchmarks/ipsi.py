"""Coverage of `ipsi`'s band and intervals, the size and power of its tests, and its speed.

"band" covers all 11 increments at once, "worst point" is the coverage at the worst increment, and
"contrast" is that of `fit.effect`. "size" and "power" are the rates at which `fit.pval` is below
0.05. "bias", "error" (a run's root mean square) and the band's "length" average over increments.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.panel_designs import DESIGNS, REPORTING
from benchmarks.repetition import argument_parser, print_experiments, print_profiles
from benchmarks.simulation import generator
from npcausal import ipsi

R_SECONDS, R_SUBJECTS = 18.4, 500  # with 4 times and 10 increments


def fit_panel(data: pd.DataFrame, **options: Any) -> Any:
    x = [name for name in data if name.startswith("x")]
    missing = "mar" if data["y"].isna().any() else "raise"
    return ipsi("y", "a", x, time="time", id="id", data=data, missing=missing, n_jobs=1, **options)


def experiment(name: str, n: int, seed: int, textbook: bool) -> dict[str, Any]:
    design = DESIGNS[name]
    data, truth = design.draw(n, generator(name, n, seed)), design.truth()
    options = {"calibrate": False, "clip": 0} if textbook else {}
    fit = fit_panel(data, delta_seq=design.increments, random_state=seed, **options)
    band, pointwise = (
        (table["ci_ll"] <= truth) & (truth <= table["ci_ul"]) for table in (fit.res, fit.res_ptwise)
    )
    low, high = fit.effect.ci()
    errors = fit.res["est"] - truth
    return {
        "band": band.all(),
        "worst point": pointwise,
        "contrast": low <= truth[-1] - truth[0] <= high,
        "bias": errors.mean(),
        "error": np.sqrt(np.mean(errors**2)),
        "length": np.mean(fit.res["ci_ul"] - fit.res["ci_ll"]),
        "power" if np.ptp(truth) else "size": fit.pval < 0.05,
    }


def prepare(n: int) -> Callable[[], object]:
    """R's timed problem, with five covariates at each time."""
    data = replace(REPORTING["feedback"], width=5).draw(n, generator("speed", n, 0))
    return lambda: fit_panel(data, delta_seq=np.geomspace(0.2, 5, 10)).res


def main() -> None:
    parser = argument_parser(__doc__, DESIGNS)
    parser.set_defaults(designs=list(REPORTING), timed=[R_SUBJECTS, 100_000])
    parser.add_argument("--textbook", action="store_true", help="no calibration or correction")
    args = parser.parse_args()
    print_experiments(partial(experiment, textbook=args.textbook), args)
    print_profiles(prepare, args.timed, R_SECONDS, R_SUBJECTS)


if __name__ == "__main__":
    main()
