"""Repeat an experiment that yields several figures, and profile one fit in a new process."""

import argparse
import multiprocessing
import time
import warnings
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.harness import FIRST_REPORTING_SEED
from benchmarks.speed import peak_megabytes
from benchmarks.tables import print_table

# From a design's name, a size and a seed to that run's figures.
Experiment = Callable[[str, int, int], Mapping[str, float]]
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
    return parser


def print_experiments(experiment: Experiment, args: argparse.Namespace) -> None:
    """Print each figure's mean, with its Monte Carlo standard error in brackets."""
    for n, count in zip(args.sizes, args.runs, strict=True):
        seeds = range(args.first_seed, args.first_seed + count)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            runs = {
                design: pd.DataFrame([experiment(design, n, seed) for seed in seeds], dtype=float)
                for design in args.designs
            }
        if runs:
            runs["all"] = pd.concat(runs.values())
        rows = [{"design": name, **_summary(figures)} for name, figures in runs.items()]
        print_table(f"n = {n:,}, {count} runs of each design", pd.DataFrame(rows))


def _summary(figures: pd.DataFrame) -> dict[str, str]:
    return {name: f"{each.mean():.3f} ({each.sem():.3f})" for name, each in figures.items()}


def print_profiles(prepare: Preparation, sizes: list[int], r_seconds: float) -> None:
    """Print CPU time and the whole process's peak memory, beside R's time at n = 1,000."""
    rows = []
    for n in sizes:
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            cpu, peak = pool.submit(_profile, prepare, n).result()
        speedup = r_seconds / cpu if n == 1000 else None
        rows.append({"n": n, "CPU s": cpu, "peak MB": peak, "times faster than R": speedup})
    print_table("One fit with 5 covariates", pd.DataFrame(rows))


def _profile(prepare: Preparation, n: int) -> tuple[float, float]:
    with threadpool_limits(1):
        prepare(300)()  # pays for lazy imports
        fit, repeats = prepare(n), 5 if n < 10_000 else 1
        start = time.process_time()
        for _ in range(repeats):
            fit()
        return (time.process_time() - start) / repeats, peak_megabytes()
