"""The ATT on one instance of each of the 77 settings of the ACIC 2016 competition.

The truth is the mean effect on the treated rows in hand. Intervals aim at the population's
effect, so they cover this truth more often than their level when effects vary.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Case, argument_parser, collect_runs
from benchmarks.methods import METHODS, fit_doubleml_isotonic
from benchmarks.simulation import Draw
from benchmarks.tables import performance, print_errors, print_table

ACIC_METHODS = METHODS | {"doubleml_isotonic": fit_doubleml_isotonic}
SETTINGS = {"all": range(1, 78), "odd": range(1, 78, 2), "even": range(2, 78, 2)}
ROLES = {"all": "all settings", "odd": "odd settings (tuning)", "even": "even settings (held out)"}


def design_name(setting: int) -> str:
    return f"setting_{setting:02d}"


def load(folder: Path, truths: pd.Series, case: Case) -> Draw:
    rows = pd.read_csv(folder / f"{case.design}.csv.gz")
    return Draw(
        y=rows["y"].to_numpy(),
        a=rows["z"].to_numpy(),
        x=pd.read_csv(folder / "x.csv"),
        truth=truths[case.design],
        propensity=np.column_stack([1 - rows["e"], rows["e"]]),
        outcome_mean=rows[["mu0", "mu1"]].to_numpy(),
    )


def main() -> None:
    parser = argument_parser(__doc__, ACIC_METHODS)
    parser.add_argument("data_folder", type=Path, help="the folder that holds acic2016/")
    parser.add_argument("--settings", choices=SETTINGS, default="all", help="tune on odd ones only")
    parser.add_argument("--limit", type=int, help="use only the first so many settings")
    args = parser.parse_args()

    folder = args.data_folder / "acic2016"
    settings = pd.read_csv(folder / "settings.csv", index_col="setting").rename(design_name)
    n = len(pd.read_csv(folder / "x.csv"))
    chosen = SETTINGS[args.settings][: args.limit]
    cases = [Case(design_name(setting), n, "att", args.first_seed) for setting in chosen]
    runs = collect_runs("acic", cases, partial(load, folder, settings["att"]), ACIC_METHODS, args)

    scaled = ["truth", "est", "se", "ci_ll", "ci_ul"]
    runs[scaled] = runs[scaled].div(runs["design"].map(settings["sd_y"]), axis=0)
    for subset in SETTINGS if args.settings == "all" else [args.settings]:
        rows = runs[runs["design"].isin(map(design_name, SETTINGS[subset]))]
        print_table(f"ATT in units of sd(y), {ROLES[subset]}", performance(rows, ["method"]))
    print_errors(runs)


if __name__ == "__main__":
    main()
