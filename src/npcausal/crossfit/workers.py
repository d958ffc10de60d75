"""Where folds are fitted: in threads, on a Dask cluster, or on another of joblib's backends."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from joblib import parallel_config
from joblib.parallel import MultiprocessingBackend, get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed
lazy import cloudpickle

from npcausal._threads import in_threads, thread_count
from npcausal.data.sample import Covariates, Sample
lazy from npcausal.data import partitions

# Covariates that a cluster already holds, for as long as this process does.
_SENT: WeakKeyDictionary[Covariates, tuple[Any, Any]] = WeakKeyDictionary()


class Workers:
    """Runs ``function(sample, shared, *task)`` for each task. Dask gets the first two once."""

    def __init__(
        self,
        sample: Sample,
        shared: object,
        n_jobs: int,
        meanwhile: Sequence[Callable[[], object]] = (),
    ) -> None:
        """Threads also run `meanwhile`, which is work that the caller would otherwise do later."""
        self._meanwhile = list(meanwhile) if thread_count(n_jobs) > 1 else []
        self._sample, self._shared, self._n_jobs = sample, shared, n_jobs
        self._backend, _ = get_active_backend(prefer="threads")
        self._client = getattr(self._backend, "client", None)
        self.on_dask = self._client is not None or sample.x.on_workers is not None
        if self.on_dask:
            self._x = sample.x.on_workers
            if self._x is None:
                if _SENT.get(sample.x, (None,))[0] is not self._client:
                    _SENT[sample.x] = self._client, self._sent(sample.x)
                self._x = _SENT[sample.x][1]
            self._rest = self._sent((replace(sample, x=None, as_given={}), shared, get_config()))  # type: ignore[arg-type]

    def run(
        self,
        function: Callable[..., Any],
        tasks: Sequence[tuple[Any, ...]],
        collect: Callable[[int, Any], None],
    ) -> None:
        """Call ``collect(position, result)`` for each task in order."""
        if not tasks:
            return
        if self.on_dask:
            call = partitions.task(_on_worker, function)
            folds = (call(self._x, self._rest, task) for task in tasks)
            for position, result in enumerate(partitions.compute(*folds, scheduler=self._client)):
                collect(position, result)
            return
        bound = partial(function, self._sample, self._shared)
        calls: list[Callable[[], Any]] = [partial(bound, *task) for task in tasks]
        # The plain pickling of "multiprocessing" cannot bring fitted models back.
        is_plain = type(self._backend) is MultiprocessingBackend
        if not (is_plain or getattr(self._backend, "uses_threads", False)):
            return self._in_processes(calls, collect)
        spare, self._meanwhile = self._meanwhile, []
        in_threads(
            [*spare, *calls],
            self._n_jobs,
            lambda at, got: collect(at - len(spare), got) if at >= len(spare) else None,
        )

    def _in_processes(
        self, calls: Sequence[Callable[[], Any]], collect: Callable[[int, Any], None]
    ) -> None:
        streams = self._backend.supports_return_generator
        parallel = Parallel(self._n_jobs, return_as="generator" if streams else "list")
        results = parallel(delayed(_alone)(call) for call in calls)
        try:
            for position, result in enumerate(results):
                collect(position, result)
        finally:
            if streams:  # after an error, joblib would advise on the tasks that it cancels
                with warnings.catch_warnings(action="ignore"):
                    results.close()

    def _sent(self, value: object) -> Any:
        """As a task and not by scattering, so that the scheduler can restore it if workers die."""
        loaded = partitions.task(cloudpickle.loads)(cloudpickle.dumps(value))
        return partitions.persist(loaded, scheduler=self._client)[0]


def _on_worker(function: Callable[..., Any], x: Covariates, rest: Any, task: Any) -> Any:
    sample, shared, config = rest
    with config_context(**config):
        return _alone(function, replace(sample, x=x), shared, *task)


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """A learner must not send work of its own back to the backend that runs it."""
    with parallel_config("sequential"):
        return function(*arguments)
