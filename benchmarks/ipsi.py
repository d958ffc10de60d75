"""Measure `ipsi` with its default learners: coverage and size, or time and memory.

Coverage is printed as a Markdown table, where ± is a Monte Carlo standard error. `Band` covers
all 11 increments at once, `Pointwise` is the worst increment's coverage, and `Contrast` is that
of `fit.effect`. Bias, RMSE and length are averages over the increments.
"""

import argparse
import resource
import time
import warnings
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import FIRST_REPORTING_SEED, add_designs_option
from benchmarks.panel_designs import DESIGNS, REPORTING, TUNING
from benchmarks.simulation import generator
from npcausal import ipsi

R_SECONDS = 18.4  # R npcausal's defaults on 500 subjects, 4 times and 10 increments
COLUMNS = "Design|n|Runs|Band|Pointwise|Contrast|Rejects|Abs. bias|RMSE|Band length|Seconds"


def timed_fit(data, **options):
    covariates = [name for name in data if name.startswith("x")]
    missing = "mar" if data["y"].isna().any() else "raise"
    start = time.process_time()
    fit = ipsi("y", "a", covariates, time="time", id="id", data=data, missing=missing, **options)
    return fit, fit.res, time.process_time() - start


def one_run(name, n, seed, options):
    design = DESIGNS[name]
    data, truth = design.draw(n, generator(name, n, seed)), design.truth()
    fit, band, seconds = timed_fit(data, delta_seq=design.increments, random_state=seed, **options)
    in_band, in_interval = (
        ((table["ci_ll"] <= truth) & (truth <= table["ci_ul"])).to_numpy()
        for table in (band, fit.res_ptwise)
    )
    low, high = fit.effect.ci()
    return (
        in_band.all(),
        in_interval,
        low <= truth[-1] - truth[0] <= high,
        fit.pval < 0.05,
        band["est"].to_numpy() - truth,
        (band["ci_ul"] - band["ci_ll"]).mean(),
        seconds,
    )


def coverage_row(name, n, seeds, options):
    runs = [one_run(name, n, seed, options) for seed in seeds]
    band, pointwise, contrast, rejects, errors, length, seconds = map(
        np.array, zip(*runs, strict=True)
    )
    shares = band.mean(), pointwise.mean(axis=0).min(), contrast.mean(), rejects.mean()
    sizes = np.abs(errors.mean(axis=0)), np.sqrt(np.mean(errors**2, axis=0)), length, seconds
    return [
        name,
        f"{n:,}",
        str(len(runs)),
        *(f"{p:.2f} ± {np.sqrt(p * (1 - p) / len(runs)):.2f}" for p in shares),
        *(f"{values.mean():#.2g}" for values in sizes),
    ]


def print_speed():
    """R's problem, with five covariates at each time, and the same on 100,000 subjects."""
    design = replace(REPORTING["feedback"], width=5)
    options = {"delta_seq": np.geomspace(0.2, 5, 10), "n_jobs": 1}
    small = [design.draw(500, generator("speed", 500, seed)) for seed in range(7)]
    for history in (None, 0):
        seconds = np.median([timed_fit(data, history=history, **options)[2] for data in small])
        print(f"n = 500, history={history}: {seconds:.2f} s, {R_SECONDS / seconds:.0f} × R's speed")
    seconds = timed_fit(design.draw(100_000, generator("speed", 100_000, 0)), **options)[2]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts kilobytes
    print(f"n = 100,000: {seconds:.1f} s, {peak:.2f} GB at the process's peak")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_designs_option(parser, {"reporting": list(REPORTING), "tuning": list(TUNING)})
    parser.set_defaults(designs=list(REPORTING))
    add = parser.add_argument
    add("--size", type=int, default=1000, help="number of subjects")
    add("--runs", type=int, default=200, help="runs of each design")
    add("--first-seed", type=int, default=FIRST_REPORTING_SEED, help="seed of the first run")
    add("--textbook", action="store_true", help="no calibration, correction or bounds")
    add("--speed", action="store_true", help="measure time and memory instead")
    args = parser.parse_args()

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if args.speed:
            return print_speed()
        options = {"n_jobs": 1} | ({"calibrate": False, "clip": 0} if args.textbook else {})
        seeds = range(args.first_seed, args.first_seed + args.runs)
        print(f"| {COLUMNS.replace('|', ' | ')} |\n{'|---' * (COLUMNS.count('|') + 1)}|")
        for name in args.designs:
            print(f"| {' | '.join(coverage_row(name, args.size, seeds, options))} |", flush=True)


if __name__ == "__main__":
    main()
