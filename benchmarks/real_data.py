"""Default fits of well-known studies, and how far the seed alone moves their estimates."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from causaldata import cps_mixtape, nhefs, nsw_mixtape

from benchmarks.harness import Case, argument_parser, collect_runs
from benchmarks.methods import fit_npcausal
from benchmarks.simulation import Draw, Estimand
from benchmarks.tables import print_errors, print_table

NHEFS_COVARIATES = "sex race age education smokeintensity smokeyrs exercise active wt71"
PENSION_COVARIATES = "age inc educ fsize marr twoearn db pira hown"
CPS_COVARIATES = "age educ black hisp marr nodegree re74 re75"
PSID_COVARIATES = "age education black hispanic married nodegree re74 re75"
RHC_COVARIATES = """
    age sex race edu income insurance_class category cat2 carcinoma no_resus weight_kg
    cardiohx chfhx dementhx psychhx chrpulhx renalhx liverhx gibledhx malighx immunhx transhx amihx
    surv2md1 das2d3pc adld3p aps scoma1 meanbp1 wblc1 hrt1 resp1 temp1 pafi1 alb1 hema1 bili1 crea1
    sod1 pot1 paco21 ph1 urin1 resp card neuro gastr renal meta hema seps trauma ortho
"""


class Study(NamedTuple):
    estimand: Estimand
    draw: Draw
    vary_seed: bool


def columns(
    frame: pd.DataFrame, y: str, a: str, x: str, z: str | None = None, **options: Any
) -> Draw:
    """Take columns as they are, with no cleaning."""
    instrument = None if z is None else frame[z]
    return Draw(frame[y], frame[a], frame[x.split()], instrument, options=options)


def read_studies(folder: Path) -> dict[str, Study]:
    smokers = nhefs.load_pandas().data
    weight_gain = ("wt82_71", "qsmk", NHEFS_COVARIATES)
    pensions = pd.read_csv(folder / "sipp1991_401k.csv")
    trainees = nsw_mixtape.load_pandas().data.query("treat == 1")
    cps = pd.concat([trainees, cps_mixtape.load_pandas().data], ignore_index=True)
    psid = pd.read_csv(folder / "lalonde_psid.csv")
    rhc = pd.read_csv(folder / "rhc_raw.csv")
    return {
        "nhefs": Study("ate", columns(smokers.dropna(subset="wt82_71"), *weight_gain), True),
        "nhefs_mar": Study("ate", columns(smokers, *weight_gain, missing="mar"), True),
        "401k_eligibility": Study(
            "ate", columns(pensions, "net_tfa", "e401", PENSION_COVARIATES), True
        ),
        "401k_participation": Study(
            "ivlate", columns(pensions, "net_tfa", "p401", PENSION_COVARIATES, z="e401"), True
        ),
        "lalonde_cps": Study("att", columns(cps, "re78", "treat", CPS_COVARIATES), False),
        "lalonde_psid": Study("att", columns(psid, "re78", "treat", PSID_COVARIATES), False),
        "rhc": Study("ate", columns(rhc, "death_d30", "rhc", RHC_COVARIATES), False),
    }


def main() -> None:
    methods = {"npcausal": fit_npcausal}
    parser = argument_parser(__doc__, methods)
    parser.add_argument("data_folder", type=Path, help="the folder that holds the CSV files")
    parser.add_argument("--studies", nargs="+", help="names of studies, if not all")
    parser.add_argument("--seeds", type=int, default=20, help="seeds for NHEFS and 401(k)")
    # The estimate shown is the first seed's: with zero, what a user gets by default.
    parser.set_defaults(first_seed=0)
    args = parser.parse_args()

    studies = read_studies(args.data_folder)
    if not set(args.studies or []) <= set(studies):
        parser.error(f"--studies takes names among {', '.join(studies)}")
    cases = [
        Case(name, len(study.draw.y), study.estimand, args.first_seed + run)
        for name, study in studies.items()
        if name in (args.studies or studies)
        for run in range(args.seeds if study.vary_seed else 1)
    ]
    runs = collect_runs("real_data", cases, lambda case: studies[case.design].draw, methods, args)

    groups = runs.groupby(["design", "estimand", "n"], sort=False)
    table = groups[["est", "se", "ci_ll", "ci_ul"]].first(skipna=False)
    table["seeds"] = groups.size()
    table["errors"] = groups["error"].count()
    table["sd over seeds, in se"] = groups["est"].std() / groups["se"].mean()
    table["CPU s"] = groups["cpu"].mean()
    print_table("Real studies", table.reset_index().rename(columns={"design": "study"}))
    print_errors(runs)


if __name__ == "__main__":
    main()
