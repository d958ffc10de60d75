"""Keep each run as a line of a file, so that a long benchmark can resume."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

RUNS_FOLDER = Path(__file__).parent / "runs"
CASE_COLUMNS = ["design", "n", "estimand", "seed"]
COLUMNS = [*CASE_COLUMNS, "truth", "est", "se", "ci_ll", "ci_ul", "cpu", "wall", "error"]


@dataclass(frozen=True)
class RunStore:
    """The runs of one comparison of methods, in a CSV file for each method."""

    folder: Path

    def append(self, method: str, row: dict[str, Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._path(method).open("a", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, COLUMNS)
            if file.tell() == 0:
                writer.writeheader()
            writer.writerow(row)

    def read(self, method: str) -> pd.DataFrame:
        if not self._path(method).exists():
            return pd.DataFrame(columns=COLUMNS)
        # Two commands running at once may both have stored the same case.
        return pd.read_csv(self._path(method)).drop_duplicates(CASE_COLUMNS, keep="last")

    def discard(self, method: str) -> None:
        self._path(method).unlink(missing_ok=True)

    def _path(self, method: str) -> Path:
        return self.folder / f"{method}.csv"


@dataclass(frozen=True)
class FigureStore:
    """The runs of one experiment, by design, size and seed. Each has its own named figures."""

    path: Path

    def append(self, case: tuple[str, int, int], figures: Mapping[str, Any]) -> None:
        numbers = {name: np.asarray(value, float).tolist() for name, value in figures.items()}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([case, numbers]) + "\n")

    def read(self) -> dict[tuple[str, int, int], dict[str, Any]]:
        lines = self.path.read_text(encoding="utf-8").splitlines() if self.path.exists() else []
        return {tuple(case): figures for case, figures in map(json.loads, lines)}

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
