"""`ate` on long data: beside the peers, on two cores, and on a Dask cluster.

peers     A million rows, with default learners and with the same linear learners on every side.
learners  20,000 rows, with the same LightGBM and the same forest on every side.
bias      The default estimate's error in standard errors, on nonlinear designs.
growth    Ten million rows against one million.
cores     Two threads against one, at the size of the ACIC data.
dask      A Parquet data set that is larger than the workers' memory.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import StratifiedKFold
lazy import dask.dataframe as dd
lazy from distributed import Client
lazy from econml.dr import LinearDRLearner

from benchmarks.harness import FIRST_REPORTING_SEED
from benchmarks.methods import FOLDS, LINEAR, Answer, Learners, fit_doubleml, fit_npcausal, lightgbm
from benchmarks.profiling import peak_megabytes, profile, saved
from benchmarks.simulation import Array, Draw
from benchmarks.tables import print_table
from npcausal import ate

EFFECT, THREADS = 1.0, 2
# What confounds, as the logit of the propensity and the mean without treatment.
SURFACES: dict[str, Callable[[Array], tuple[Array, Array]]] = {
    "smooth": lambda x: (
        0.6 * x[:, 0] - 0.4 * x[:, 1] + 0.5 * np.abs(x[:, 4]) - 0.4,
        x[:, 0] + np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] * x[:, 3] + np.abs(x[:, 4]),
    ),
    "jumps": lambda x: (
        (x[:, 0] > 0.3) * (x[:, 1] < 0.8) - 0.7 * (x[:, 5] > -0.6) + 0.3 * x[:, 7],
        2 * (x[:, 0] > 0.3) * (x[:, 1] < 0.8) + (x[:, 5] > -0.6) * x[:, 6] ** 2 + x[:, 7],
    ),
    "ridges": lambda x: (
        np.tanh(x[:, :4].sum(axis=1) / 2) + 0.5 * np.cos(x[:, 8] + x[:, 9]) - 0.2,
        2 * expit(x[:, :4].sum(axis=1)) + np.cos(x[:, 8] + x[:, 9]) + np.hypot(x[:, 2], x[:, 11]),
    ),
    # The three above were seen in tuning, and these were not.
    "friedman": lambda x: (
        np.sin(np.pi * ndtr(x[:, 0]) * ndtr(x[:, 1])) + ndtr(x[:, 3]) - 1,
        2 * np.sin(np.pi * ndtr(x[:, 0]) * ndtr(x[:, 1])) + (ndtr(x[:, 2]) - 0.5) ** 2 + x[:, 3],
    ),
    "maxima": lambda x: (
        0.7 * np.maximum(x[:, 0] + x[:, 1], x[:, 2]).clip(max=3) - 0.5,
        np.maximum(x[:, 0] + x[:, 1], x[:, 2]) + np.logaddexp(0, x[:, 3] - x[:, 4] + x[:, 5]),
    ),
}


def draw(n: int, p: int = 20, surface: str = "smooth", seed: int = FIRST_REPORTING_SEED) -> Draw:
    rng = np.random.default_rng([seed, n, list(SURFACES).index(surface)])
    x = rng.normal(size=(n, p))
    logit, baseline = SURFACES[surface](x)
    a = (rng.random(n) < expit(logit)).astype(int)
    return Draw(baseline + EFFECT * a + rng.normal(size=n), a, x, truth=EFFECT)


def ours(learners: Learners | None, data: Draw, threads: int = THREADS, **options: Any) -> Answer:
    return fit_npcausal(data, "ate", 0, learners=learners, n_jobs=threads, **options)


def doubleml(learners: Learners, data: Draw) -> Answer:
    return fit_doubleml(data, "ate", 0, learners=learners)


def econml(learners: Learners, data: Draw) -> Answer:
    models = {"model_regression": learners.regressor, "model_propensity": learners.classifier}
    found = LinearDRLearner(**models, cv=FOLDS).fit(data.y, data.a, W=data.x).ate_inference()
    numbers = found.mean_point, found.stderr_mean, *found.conf_int_mean()
    return Answer(*(float(np.squeeze(number)) for number in numbers))


def bare_loop(learners: Learners, data: Draw) -> None:
    """The fits and their predictions, with no checks, scores or variance."""
    x, y, a = np.asarray(data.x), data.y, data.a
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(x, a):
        held_out = x[test]
        clone(learners.classifier).fit(x[train], a[train]).predict_proba(held_out)
        for rows in (train[a[train] == arm] for arm in (0, 1)):
            clone(learners.regressor).fit(x[rows], y[rows]).predict(held_out)


def compare(title: str, calls: dict[str, Callable[[Draw], Any]], n: int, p: int = 20) -> None:
    """Print each call's cost, and its time over the first's."""
    with saved(partial(draw, p=p), n) as path:
        found = {name: profile(call, path, THREADS) for name, call in calls.items()}
    first = next(iter(found.values()))
    rows = [
        {
            "method": name,
            "wall s": each.wall,
            "over the first": each.wall / first.wall,
            "CPU s": each.cpu,
            "extra MB": round(each.megabytes),
            "error in se": each.result and (each.result.est - EFFECT) / each.result.se,
        }
        for name, each in found.items()
    ]
    print_table(f"{title}: {n:,} × {p} ({8 * n * p / 2**20:,.0f} MB)", pd.DataFrame(rows))


def same_learners(title: str, learners: Learners, n: int) -> None:
    calls: dict[str, Callable[..., Any]]
    calls = {"npcausal": ours, "DoubleML": doubleml, "EconML": econml, "bare loop": bare_loop}
    if not find_spec("econml"):
        del calls["EconML"]
    calls["npcausal, textbook"] = partial(ours, calibrate=False)
    compare(title, {name: partial(call, learners) for name, call in calls.items()}, n)


def peers() -> None:
    calls = {"npcausal": partial(ours, None), "DoubleML": partial(doubleml, lightgbm(THREADS))}
    compare("Defaults against stock LightGBM", calls, 10**6)
    same_learners("Linear learners", LINEAR, 10**6)


def learners() -> None:
    same_learners("LightGBM", lightgbm(THREADS), 20_000)
    small = {"n_estimators": 40, "min_samples_leaf": 20, "max_features": 4, "n_jobs": THREADS}
    forests = Learners(RandomForestRegressor(**small), RandomForestClassifier(**small))
    same_learners("Random forests", forests, 20_000)


def bias() -> None:
    rows = []
    for surface in SURFACES:
        for n, runs in ((250_000, 2), (10**6, 2), (4 * 10**6, 1)):
            seeds = range(FIRST_REPORTING_SEED + 10, FIRST_REPORTING_SEED + 10 + runs)
            answers = [ours(None, draw(n, surface=surface, seed=seed)) for seed in seeds]
            errors = ", ".join(f"{(each.est - EFFECT) / each.se:+.1f}" for each in answers)
            rows.append({"surface": surface, "n": n, "se": answers[0].se, "errors in se": errors})
    print_table("Default learners, on subsamples", pd.DataFrame(rows))


def growth() -> None:
    for n in (10**6, 10**7):
        compare("Defaults", {"npcausal": partial(ours, None)}, n)


def cores() -> None:
    for title, each in (("Defaults", None), ("LightGBM", lightgbm())):
        calls = {f"{threads} threads": partial(ours, each, threads=threads) for threads in (2, 1)}
        compare(title, calls, 4802, p=80)


def _write_part(folder: str, rows: int, part: int) -> None:
    data = draw(rows, seed=FIRST_REPORTING_SEED + part)
    frame = pd.DataFrame(data.x).add_prefix("x").assign(y=data.y, a=data.a.astype("i1"))
    frame.to_parquet(Path(folder, f"{part:04}.parquet"), compression=None, use_dictionary=False)


def dask(parts: int = 100, rows: int = 250_000, memory_limit: str = "2GB") -> None:
    settings = {"n_workers": THREADS, "threads_per_worker": 1, "dashboard_address": None}
    with TemporaryDirectory() as folder, Client(memory_limit=memory_limit, **settings) as client:
        client.gather(client.map(partial(_write_part, folder, rows), range(parts)))
        size, start = sum(path.stat().st_size for path in Path(folder).iterdir()), time.time()
        fit = ate("y", "a", [f"x{j}" for j in range(20)], data=dd.read_parquet(folder))
        row = {
            "rows": parts * rows,
            "Parquet MB": size / 2**20,
            "wall s": time.time() - start,
            "peak MB here": peak_megabytes(),
            "error in se": (fit.effect.est - EFFECT) / fit.effect.se,
        }
    print_table(f"{THREADS} workers of {memory_limit}", pd.DataFrame([row]))


def main() -> None:
    parts = {part.__name__: part for part in (dask, peers, learners, bias, growth, cores)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
