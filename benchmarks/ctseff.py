"""Coverage, error and time of ctseff: python -m benchmarks.ctseff [designs] [--rows N]."""

import argparse
import resource
import sys
import time
import warnings

import numpy as np
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from benchmarks.dose_designs import DESIGNS
from benchmarks.harness import FIRST_REPORTING_SEED
from npcausal import ctseff

VARIANTS = {
    "default": {},
    "uncorrected": {"debias": False},
    "linear-outcome": {"outcome_learner": LinearRegression()},
}
COLUMNS = ["Pointwise", "Uniform", "At the top", "Contrast", "RMSE", "Length", "Band", "CPU s"]


def one_run(design, rows, seed, options):
    study = design(np.random.default_rng(seed), rows)
    start = time.process_time()
    fit = ctseff(*study[:3], random_state=seed, n_jobs=1, **study.keywords, **options)
    res, band = fit.res, fit.res_uniform
    seconds = time.process_time() - start
    doses = res["a_vals"].to_numpy()
    truth = study.curve(doses)
    pointwise, uniform = (((t["ci_ll"] <= truth) & (truth <= t["ci_ul"])) for t in (res, band))
    low, high = (fit.at(doses[74]) - fit.at(doses[25])).ci()
    return (
        pointwise.mean(),
        uniform.all(),
        pointwise[truth.argmax()],
        low <= truth[74] - truth[25] <= high,
        np.mean((res["est"] - truth) ** 2),
        *(np.mean(table["ci_ul"] - table["ci_ll"]) for table in (res, band)),
        seconds,
    )


def cells(runs):
    means, errors = runs.mean(axis=0), runs.std(axis=0) / np.sqrt(len(runs))
    coverage = [f"{m:.3f} ± {e:.3f}" for m, e in zip(means[:4], errors[:4], strict=True)]
    return [*coverage, f"{np.sqrt(means[4]):.3f}", *(f"{mean:.2f}" for mean in means[5:])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(DESIGNS)}; default all")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--variant", choices=VARIANTS, default="default")
    arguments = parser.parse_args()
    seeds = range(FIRST_REPORTING_SEED, FIRST_REPORTING_SEED + arguments.runs)
    print("|", " | ".join(["Design", "n", "Runs", *COLUMNS]), "|")
    print("|---" * (3 + len(COLUMNS)) + "|")
    for name in arguments.names or DESIGNS:
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            options = VARIANTS[arguments.variant]
            runs = np.array([one_run(DESIGNS[name], arguments.rows, s, options) for s in seeds])
        row = [name, f"{arguments.rows:,}", str(len(runs)), *cells(runs)]
        print("|", " | ".join(row), "|", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"\nPeak memory: {peak / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB")


if __name__ == "__main__":
    main()
