"""Summarise runs and print them as Markdown tables."""

import numpy as np
import pandas as pd

CELL = ["n", "estimand", "design"]


def performance(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Bias, RMSE, coverage and length, with Monte Carlo standard errors (``mcse``).

    A run that failed counts as not covering. The other figures come from runs with an estimate.
    """
    miss = runs["est"] - runs["truth"]
    groups = runs.assign(
        miss=miss,
        squared=miss**2,
        covered=runs["truth"].between(runs["ci_ll"], runs["ci_ul"]),
        length=runs["ci_ul"] - runs["ci_ll"],
    ).groupby(by, sort=False)
    rmse, coverage = np.sqrt(groups["squared"].mean()), groups["covered"].mean()
    return pd.DataFrame(
        {
            "runs": groups.size(),
            "errors": groups["error"].count(),
            "bias": groups["miss"].mean(),
            "bias mcse": groups["miss"].sem(),
            "RMSE": rmse,
            "RMSE mcse": groups["squared"].sem() / (2 * rmse),
            "coverage": coverage,
            "coverage mcse": np.sqrt(coverage * (1 - coverage) / groups.size()),
            "length": groups["length"].mean(),
            "CPU s": groups["cpu"].mean(),
        }
    ).reset_index()


def paired_ratio(runs: pd.DataFrame, figure: str, method: str, reference: str) -> pd.Series:
    """A figure of `performance` over the reference's, per cell, on seeds where both succeeded."""
    pair = runs[runs["method"].isin([method, reference]) & runs["error"].isna()]
    pair = pair[pair.duplicated([*CELL, "seed"], keep=False)]
    figures = performance(pair, [*CELL, "method"]).pivot(
        index=CELL, columns="method", values=figure
    )
    figures = figures.reindex(columns=[method, reference])
    return (figures[method] / figures[reference]).rename("ratio")


def print_performance(runs: pd.DataFrame) -> None:
    """One table for each size and estimand, with the methods of a design next to each other."""
    table = performance(runs, [*CELL, "method"])
    for (n, estimand), rows in table.groupby(["n", "estimand"]):
        rows = rows.sort_values("design", kind="stable").drop(columns=["n", "estimand"])
        print_table(f"{estimand}, n = {n:,}", rows)


def print_errors(runs: pd.DataFrame) -> None:
    """Count the failures of each method and design, with the start of one message."""
    failed = runs[runs["error"].notna()]
    if len(failed):
        counts = failed.groupby(["method", "design"])["error"].agg(errors="size", example="first")
        print_table("Errors", counts.assign(example=counts["example"].str[:160]).reset_index())


def print_table(title: str, table: pd.DataFrame) -> None:
    if table.empty:
        return
    print(f"### {title}\n")
    print("|", " | ".join(table.columns), "|")
    print("|" + "---|" * table.shape[1])
    for row in table.itertuples(index=False):
        print("|", " | ".join(map(_format_cell, row)), "|")
    print(flush=True)


def _format_cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "**no**"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return str(value).replace("|", "\\|")
