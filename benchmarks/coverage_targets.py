"""Hold the runs of the coverage benchmark against the project's targets."""

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.designs import DESIGNS
from benchmarks.tables import CELL, paired_ratio, performance, print_table

MEAN_COVERAGE = 0.94
LOWEST_COVERAGE = 0.90
LENGTH_OVER_ORACLE = 1.15
LENGTH_TARGET_SIZE = 2000
RMSE_GAINS = {"doubleml_regularised": 1.25, "doubleml_stock": 2.0}


def print_targets(runs: pd.DataFrame) -> None:
    apart = runs["design"].map(lambda name: DESIGNS[name].reported_apart)
    if not apart.all():
        _print_coverage(runs[~apart])
        _print_lengths(runs[~apart])
        _print_rmse_gains(runs[~apart])
    table = performance(runs[apart], [*CELL, "method"]).sort_values(CELL, kind="stable")
    columns = [*CELL, "method", "runs", "errors", "RMSE", "coverage"]
    print_table("Reported apart, and left out of the summaries above", table[columns])


def _by_design_set(cells: pd.DataFrame) -> pd.DataFrame:
    """Label each row as tuning or held out and, if there are both, repeat it under "all"."""
    held_out = [DESIGNS[name].held_out for name in cells["design"]]
    labelled = cells.assign(designs=np.where(held_out, "held out", "tuning"))
    if labelled["designs"].nunique() < 2:
        return labelled
    return pd.concat([labelled, cells.assign(designs="all")], ignore_index=True)


def _print_coverage(runs: pd.DataFrame) -> None:
    cells = _by_design_set(performance(runs, [*CELL, "method"])).sort_values("coverage")
    groups = cells.groupby(["method", "n", "estimand", "designs"])
    table = groups.agg(
        runs=("runs", "sum"),
        errors=("errors", "sum"),
        mean=("coverage", "mean"),
        # Designs are drawn independently, so their Monte Carlo variances add.
        mcse=("coverage mcse", lambda errors: np.linalg.norm(errors) / len(errors)),
        lowest=("coverage", "first"),
        at=("design", "first"),
    ).reset_index()
    table["met"] = (table["mean"] >= MEAN_COVERAGE) & (table["lowest"] >= LOWEST_COVERAGE)
    title = f"Coverage: mean at least {MEAN_COVERAGE}, no design under {LOWEST_COVERAGE:.2f}"
    print_table(title, table)


def _print_lengths(runs: pd.DataFrame) -> None:
    linear = runs[runs["design"].map(lambda name: DESIGNS[name].linear)]
    table = paired_ratio(linear, "length", "npcausal", "oracle").reset_index()
    table["met"] = [
        ratio <= LENGTH_OVER_ORACLE if n == LENGTH_TARGET_SIZE else None
        for n, ratio in zip(table["n"], table["ratio"], strict=True)
    ]
    print_table(
        f"Interval length over the oracle's on linear designs: at most {LENGTH_OVER_ORACLE} "
        f"at n = {LENGTH_TARGET_SIZE:,}",
        table,
    )


def _print_rmse_gains(runs: pd.DataFrame) -> None:
    for peer, target in RMSE_GAINS.items():
        ratios = paired_ratio(runs, "RMSE", peer, "npcausal").reset_index()
        if ratios.empty:
            continue
        ratios = _by_design_set(ratios)
        pooled = [ratios, ratios.assign(estimand="all"), ratios.assign(n="all", estimand="all")]
        groups = pd.concat(pooled).groupby(["n", "estimand", "designs"])["ratio"]
        table = groups.agg(cells="size", ratio=gmean, lowest="min").reset_index()
        table["met"] = table["ratio"] >= target
        print_table(f"RMSE of {peer} over npcausal's: geometric mean at least {target}", table)
