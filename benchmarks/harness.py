"""Run methods side by side on the same data, on one thread each, and resume stored runs."""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from benchmarks.methods import Method
from benchmarks.simulation import ESTIMANDS, Draw, Estimand
from benchmarks.storage import CASE_COLUMNS, RUNS_FOLDER, RunStore

# Defaults are tuned on lower seeds only.
FIRST_REPORTING_SEED = 10_000


class Case(NamedTuple):
    """One data set and the question asked of it."""

    design: str
    n: int
    estimand: Estimand
    seed: int


def argument_parser(description: str | None, methods: Iterable[str]) -> argparse.ArgumentParser:
    """Start a command line with the options that `collect_runs` reads."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, names = parser.add_argument, list(methods)
    add("--methods", nargs="+", choices=names, default=names, help="methods to run and report")
    add("--fresh", nargs="+", choices=names, default=[], help="first discard all their stored runs")
    add("--report", action="store_true", help="report the stored runs and run nothing")
    add("--jobs", type=int, default=1, help="processes, each with one thread")
    add("--store", type=Path, default=RUNS_FOLDER, help="folder of stored runs")
    add("--first-seed", type=int, default=FIRST_REPORTING_SEED, help="seed of the first run")
    return parser


def add_estimands_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--estimands",
        nargs="+",
        choices=ESTIMANDS,
        default=list(ESTIMANDS),
        help="what to estimate",
    )


def add_designs_option(parser: argparse.ArgumentParser, sets: Mapping[str, list[str]]) -> None:
    """Add ``--designs``, which takes names of designs or of ``sets`` of them, and yields names."""
    every = list(dict.fromkeys(chain(*sets.values())))
    choices = {"all": every, **sets} | {name: [name] for name in every}

    class ExpandSets(argparse.Action):
        def __call__(self, _: Any, args: argparse.Namespace, keys: Any, flag: Any = None) -> None:
            args.designs = list(dict.fromkeys(name for key in keys for name in choices[key]))

    parser.add_argument("--designs", nargs="+", choices=choices, default=every, action=ExpandSets)


def measure(method: Method, draw: Draw, estimand: Estimand, seed: int) -> dict[str, Any]:
    """Time one fit. A failure is a result too, so it is recorded and the benchmark goes on."""
    cpu, wall = time.process_time(), time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):
            answer = method(draw, estimand, seed)
        row = answer._asdict() if np.isfinite(answer).all() else {"error": "Result is not finite"}
    except Exception as error:
        row = {"error": " ".join(f"{type(error).__name__}: {error}".split())}
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return {"truth": draw.truth, "cpu": cpu, "wall": wall, **row}


def collect_runs(
    benchmark: str,
    cases: Sequence[Case],
    load: Callable[[Case], Draw],
    methods: Mapping[str, Method],
    args: argparse.Namespace,
    is_due: Callable[[str, Case], bool] = lambda method, case: True,
) -> pd.DataFrame:
    """Run what is due and not yet stored, then return every stored run of these cases."""
    store = RunStore(args.store / benchmark)
    if args.report and args.fresh:
        raise SystemExit("--report only reads stored runs, so it cannot be combined with --fresh.")
    for name in args.fresh:
        store.discard(name)
    if not args.report:
        stored = {name: set(_cases_of(store.read(name))) for name in args.methods}
        work = {
            case: {
                name: methods[name]
                for name in args.methods
                if case not in stored[name] and is_due(name, case)
            }
            # With the seed outermost, an interrupted benchmark is still balanced over designs.
            for case in sorted(cases, key=lambda case: case.seed)
        }
        _run({case: due for case, due in work.items() if due}, load, store, args.jobs)

    frames = [store.read(name).assign(method=name) for name in args.methods]
    wanted = pd.DataFrame(cases, columns=CASE_COLUMNS)
    frames = [wanted.merge(frame) for frame in frames if len(frame)]
    if not any(len(frame) for frame in frames):
        raise SystemExit("No stored runs match these options.")
    return pd.concat(frames, ignore_index=True)


def _cases_of(runs: pd.DataFrame) -> Iterable[Case]:
    return map(Case._make, runs[CASE_COLUMNS].itertuples(index=False))


def _run(
    work: Mapping[Case, Mapping[str, Method]],
    load: Callable[[Case], Draw],
    store: RunStore,
    jobs: int,
) -> None:
    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
        finished = Parallel(jobs, return_as="generator", batch_size=1)(
            delayed(_run_case)(case, load, methods) for case, methods in work.items()
        )
        for rows in tqdm(finished, total=len(work), disable=None, leave=False):
            for name, row in rows.items():
                store.append(name, row)


def _run_case(
    case: Case, load: Callable[[Case], Draw], methods: Mapping[str, Method]
) -> dict[str, dict[str, Any]]:
    draw = load(case)
    return {
        name: case._asdict() | measure(method, draw, case.estimand, case.seed)
        for name, method in methods.items()
    }
