"""CPU seconds, wall seconds and peak extra memory of one fit, beside DoubleML's.

Each method gets a new process, because a process's peak memory never falls. CPU time and memory
cover that process and its threads. Needs Linux or macOS.
"""

import argparse
import multiprocessing
import pickle
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax
from threadpoolctl import threadpool_limits

from benchmarks.harness import FIRST_REPORTING_SEED, measure
from benchmarks.methods import LINEAR, Method, fit_doubleml, fit_npcausal, lightgbm
from benchmarks.simulation import Array, Design, Estimand, Units
from benchmarks.tables import print_errors, print_table

WARM_UP_ROWS = 300


class Task(NamedTuple):
    estimand: Estimand
    n: int
    covariates: int
    arms: int = 2
    linear_learners: bool = False

    def __str__(self) -> str:
        learners = ", linear learners" if self.linear_learners else ""
        return f"{self.estimand}, {self.arms} arms, {self.n:,} × {self.covariates}{learners}"


TASKS = [
    Task("ate", 1000, 5, arms=3),
    Task("att", 1000, 5),
    Task("ivlate", 1000, 5),
    Task("ate", 20_000, 20),
    Task("ate", 1_000_000, 20),
    Task("ate", 1_000_000, 20, linear_learners=True),
]


def _units(arms: int, u: Array, _: np.random.Generator) -> Units:
    """Nonlinear enough that adaptive learners have work to do, yet with a linear logit."""
    x, doses = ndtri(u), np.linspace(0, 1, arms)
    logit = 0.6 * x[:, 0] - 0.4 * x[:, 1] + 0.3 * x[:, 4]
    baseline = x[:, 0] + np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] * x[:, 3] + np.abs(x[:, 4])
    return Units(x, softmax(np.outer(logit, doses), axis=1), baseline[:, None] + doses)


def methods_for(task: Task, threads: int) -> dict[str, Method]:
    ours = LINEAR if task.linear_learners else None
    return {
        "npcausal": partial(fit_npcausal, learners=ours, n_jobs=threads),
        "doubleml": partial(fit_doubleml, learners=ours or lightgbm(threads)),
    }


def peak_megabytes() -> float:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 2**20


def profile(
    method: Method, path: Path, estimand: Estimand, threads: int, repeats: int
) -> dict[str, Any]:
    """Return the fit of median CPU time, after a small one has paid for lazy imports."""
    with path.open("rb") as file:
        warm_up, draw = pickle.load(file)
    with threadpool_limits(threads):
        measure(method, warm_up, estimand, 0)
        before = peak_megabytes()
        fits = [measure(method, draw, estimand, 0) for _ in range(repeats)]
    median = sorted(fits, key=lambda fit: fit["cpu"])[repeats // 2]
    return median | {"extra MB": round(peak_megabytes() - before)}


def run_task(task: Task, args: argparse.Namespace) -> list[dict[str, Any]]:
    design = Design("speed", partial(_units, task.arms), task.covariates)
    repeats = args.repeats if task.n < 10_000 else 1
    # A spawned process would inherit this one's peak memory, and a forked one its threads.
    context = multiprocessing.get_context("forkserver")
    rows = []
    with TemporaryDirectory() as folder:
        # Through a file, since drawing the data would raise the peak before the fit starts.
        path = Path(folder) / "draws.pickle"
        with path.open("wb") as file:
            sizes = (WARM_UP_ROWS, task.n)
            draws = [design.draw(n, FIRST_REPORTING_SEED, task.estimand) for n in sizes]
            pickle.dump(draws, file, protocol=5)
        del draws
        for name, method in methods_for(task, args.threads).items():
            if name in args.methods:
                with ProcessPoolExecutor(1, mp_context=context) as pool:
                    job = pool.submit(profile, method, path, task.estimand, args.threads, repeats)
                rows.append({"design": str(task), "method": name} | job.result())
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, sizes = parser.add_argument, sorted({task.n for task in TASKS})
    names = ["npcausal", "doubleml"]
    add("--sizes", nargs="+", type=int, choices=sizes, default=sizes, help="numbers of rows")
    add("--methods", nargs="+", choices=names, default=names, help="methods to time")
    add("--linear-only", action="store_true", help="run only the tasks with linear learners")
    add("--threads", type=int, default=1, help="threads for each method")
    add("--repeats", type=int, default=5, help="fits of each task under 10,000 rows")
    args = parser.parse_args()

    tasks = [task for task in TASKS if task.n in args.sizes]
    if args.linear_only:
        tasks = [task for task in tasks if task.linear_learners]
    rows = [row for task in tasks for row in run_task(task, args)]
    columns = ["design", "method", "truth", "est", "se", "cpu", "wall", "extra MB", "error"]
    runs = pd.DataFrame(rows, columns=columns)
    # The time a method took to fail says nothing about its speed.
    runs.loc[runs["error"].notna(), ["cpu", "wall"]] = np.nan
    peer_cpu = runs[runs["method"] == "doubleml"].set_index("design")["cpu"]
    table = runs[["design", "method", "cpu", "wall", "extra MB"]].rename(
        columns={"design": "task", "cpu": "CPU s", "wall": "wall s"}
    )
    table["DoubleML's CPU over this"] = runs["design"].map(peer_cpu) / runs["cpu"]
    table["error in se"] = (runs["est"] - runs["truth"]) / runs["se"]
    print_table(f"Defaults against stock LightGBM unless stated; threads: {args.threads}", table)
    print_errors(runs)


if __name__ == "__main__":
    main()
