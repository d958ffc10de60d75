"""Keep each run as a row of one CSV file per method, so that a long benchmark can resume."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

CASE_COLUMNS = ["design", "n", "estimand", "seed"]
COLUMNS = [*CASE_COLUMNS, "truth", "est", "se", "ci_ll", "ci_ul", "cpu", "wall", "error"]


@dataclass(frozen=True)
class RunStore:
    """The runs of one benchmark."""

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
