"""Repeat an experiment that yields several figures, and profile one fit in a new process."""

import argparse
import hashlib
import inspect
import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.harness import FIRST_REPORTING_SEED
from benchmarks.profiling import peak_megabytes
from benchmarks.storage import RUNS_FOLDER, FigureStore
from benchmarks.tables import print_table

# From a design's name, a size and a seed to that run's figures. A figure may be an array, such as
# the coverage at each point of a curve; the point with the lowest mean is then reported.
Experiment = Callable[[str, int, int], Mapping[str, Any]]
# From a size to a function that fits data of that size.
Preparation = Callable[[int], Callable[[], object]]


def argument_parser(description: str | None, designs: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--designs", nargs="*", choices=designs, default=list(designs), help="designs to run")
    add("--sizes", nargs="+", type=int, default=[1000, 5000], help="numbers of rows")
    add("--runs", nargs="+", type=int, default=[200, 200], help="runs at each size")
    add("--timed", nargs="*", type=int, default=[1000, 100_000], help="sizes to profile")
    add("--first-seed", type=int, default=FIRST_REPORTING_SEED, help="seed of the first run")
    add("--store", type=Path, default=RUNS_FOLDER, help="folder of stored runs")
    stored = parser.add_mutually_exclusive_group().add_argument
    stored("--fresh", action="store_true", help="first discard this benchmark's stored runs")
    stored("--report", action="store_true", help="report the stored runs and add none")
    return parser


def print_experiments(experiment: Experiment, args: argparse.Namespace) -> None:
    """Do the runs that are not yet stored, then print each figure's mean and Monte Carlo error."""
    if not args.designs:
        return
    store = FigureStore(args.store / f"{_label(experiment, args)}.jsonl")
    if args.fresh:
        store.discard()
    for n, count in zip(args.sizes, args.runs, strict=True):
        seeds = range(args.first_seed, args.first_seed + count)
        # With the seed outermost, an interrupted benchmark is still balanced over designs.
        cases = [(design, n, seed) for seed in seeds for design in args.designs]
        stored = store.read()
        due = [case for case in cases if case not in stored]
        if len(due) < len(cases):
            reused = len(cases) - len(due)
            print(f"Reusing {reused} stored runs; --fresh discards them.", file=sys.stderr)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            for case in [] if args.report else due:
                store.append(case, experiment(*case))

        stored = store.read()
        runs = {
            design: [stored[design, n, seed] for seed in seeds if (design, n, seed) in stored]
            for design in args.designs
        }
        runs["all"] = [run for each in runs.values() for run in each]
        rows = [
            {"design": name, "runs": len(each), **_summary(each)} for name, each in runs.items()
        ]
        print_table(f"n = {n:,}", pd.DataFrame(rows))


def _label(experiment: Experiment, args: argparse.Namespace) -> str:
    """Name the stored runs, so that those made with other options are never mixed in."""
    of_the_loop = vars(argument_parser(None, []).parse_args([]))
    options = [(name, value) for name, value in vars(args).items() if name not in of_the_loop]
    if isinstance(experiment, partial):
        options += [experiment.args, *experiment.keywords.items()]
        experiment = experiment.func
    digest = hashlib.sha256(repr(options).encode()).hexdigest()[:8]
    return f"{Path(inspect.getfile(experiment)).stem}/{experiment.__name__}-{digest}"


def _summary(runs: list[dict[str, Any]]) -> dict[str, str]:
    cells = {}
    for name, values in pd.DataFrame(runs).items():
        if values.notna().any():
            points = pd.DataFrame([np.atleast_1d(each) for each in values.dropna()], dtype=float)
            lowest = points[points.mean().idxmin()]
            cells[str(name)] = f"{lowest.mean():.3f} ({lowest.sem():.3f})"
    return cells


def print_profiles(
    prepare: Preparation, sizes: list[int], r_seconds: float | None = None, r_size: int = 1000
) -> None:
    """Print CPU time and the whole process's peak memory, beside R's time at ``r_size``, if any."""
    rows = []
    for n in sizes:
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            cpu, peak = pool.submit(_profile, prepare, n).result()
        rows.append({"n": n, "CPU s": cpu, "peak MB": peak})
        if r_seconds and n == r_size:
            rows[-1]["times faster than R"] = r_seconds / cpu
    print_table("One fit with 5 covariates", pd.DataFrame(rows))


def _profile(prepare: Preparation, n: int) -> tuple[float, float]:
    with threadpool_limits(1):
        prepare(300)()  # pays for lazy imports
        fit, repeats = prepare(n), 5 if n < 10_000 else 1
        start = time.process_time()
        for _ in range(repeats):
            fit()
        return (time.process_time() - start) / repeats, peak_megabytes()
