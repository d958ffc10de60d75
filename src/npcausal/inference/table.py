"""Estimates as the rows of a table."""

from collections.abc import Iterable

import pandas as pd

from npcausal.inference.estimate import Estimate


def wald_table(estimates: Iterable[Estimate], level: float) -> pd.DataFrame:
    """`est`, `se`, `ci_ll`, `ci_ul` and `pval`, indexed by the estimates' labels."""
    rows = list(estimates)
    return pd.DataFrame(
        [(row.est, row.se, *row.ci(level), row.pval) for row in rows],
        index=pd.Index([row.label for row in rows], name="parameter"),
        columns=["est", "se", "ci_ll", "ci_ul", "pval"],
    )
