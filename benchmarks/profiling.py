"""Time one call, and measure its memory, in a new process. Needs Linux or macOS.

A process's peak memory never falls, so each measurement gets its own.
"""

import multiprocessing
import pickle
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

# Quick calls are repeated for this many seconds, and the fastest counts.
_ENOUGH_SECONDS = 1.0


class Profile(NamedTuple):
    cpu: float
    wall: float
    megabytes: float  # at the peak, beyond the data
    result: Any


def peak_megabytes() -> float:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 2**20


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    # A spawned process would inherit this one's peak memory, and a forked one its threads.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.methods", "npcausal"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


@contextmanager
def saved(make: Callable[[int], Any], n: int) -> Iterator[Path]:
    """A file with ``make(300)`` and ``make(n)``. Drawing them later would raise the peak."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "data.pickle"
        in_new_process(_save, make, n, path)
        yield path


def _save(make: Callable[[int], Any], n: int, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump((make(300), make(n)), file, protocol=5)


def profile(call: Callable[[Any], Any], path: Path, threads: int) -> Profile:
    """Measure ``call(data)``, after the small data have paid for lazy imports."""
    return in_new_process(_profile, call, path, threads)


def _profile(call: Callable[[Any], Any], path: Path, threads: int) -> Profile:
    with path.open("rb") as file:
        small, data = pickle.load(file)
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
        call(small)
        before, runs = peak_megabytes(), list[Profile]()
        while sum(run.wall for run in runs) < _ENOUGH_SECONDS and len(runs) < 5:
            cpu, wall = time.process_time(), time.perf_counter()
            result = call(data)
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            runs.append(Profile(cpu, wall, peak_megabytes() - before, result))
    return min(runs, key=lambda run: run.wall)._replace(megabytes=runs[0].megabytes)
