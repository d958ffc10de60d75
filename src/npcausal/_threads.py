"""Run tasks in threads that stop with the caller."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from joblib import cpu_count
from sklearn import config_context, get_config

# A wait with no limit misses a Ctrl-C that comes just as it begins, and on Windows misses any.
_WAIT_SECONDS = 0.1


class _Stopped(BaseException):
    """Not a KeyboardInterrupt, which some learners catch and take as early stopping."""


def thread_count(n_jobs: int) -> int:
    """As in scikit-learn, −1 is every core and −2 all but one."""
    return n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)


def in_threads[T](
    tasks: Sequence[Callable[[], T]], n_jobs: int, collect: Callable[[int, T], None]
) -> None:
    """Call ``collect(position, result)`` for each task in order.

    After an error no task starts, and Ctrl-C also interrupts those that are running. Either way
    no thread outlives the call.
    """
    count = min(thread_count(n_jobs), len(tasks))
    if count <= 1:
        for position, task in enumerate(tasks):
            collect(position, task())
        return

    running, stopping, config = set[int](), threading.Event(), get_config()

    def run(task: Callable[[], T]) -> T:
        running.add(threading.get_ident())
        try:
            if stopping.is_set():
                raise _Stopped
            with config_context(**config):  # it is local to a thread
                return task()
        finally:
            running.discard(threading.get_ident())

    pool = ThreadPoolExecutor(count, thread_name_prefix="npcausal")
    try:
        futures = [pool.submit(run, task) for task in tasks]
        for position in range(len(tasks)):
            while not futures[0].done():
                wait(futures[:1], _WAIT_SECONDS)
            collect(position, futures.pop(0).result())
    except KeyboardInterrupt:
        stopping.set()
        pool.shutdown(wait=False, cancel_futures=True)
        for thread in running.copy():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread), ctypes.py_object(_Stopped)
            )
        raise
    finally:
        pool.shutdown(cancel_futures=True)
