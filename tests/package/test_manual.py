"""Everything that a reader may copy runs: the README, each page, the examples and the notebook.

Docstrings run as doctests in the same run; see pyproject.toml.
"""

import json
import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PATTERNS = ["README.md", "docs/*.md", "docs/tools/figure.py", "examples/*.py", "examples/*.ipynb"]
NUMBER = re.compile(r"-?\d+\.\d+")


def blocks(path, language):
    return re.findall(rf"^```{language}\n(.*?)^```", path.read_text("utf-8"), re.S | re.M)


def cells(path):
    return [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]


def program(path):
    if path.suffix == ".md":
        return "\n".join(blocks(path, "python"))
    if path.suffix == ".ipynb":
        return "\n".join("".join(cell["source"]) for cell in cells(path))
    return path.read_text("utf-8")


def covers(estimate, value, level=0.95):
    low, high = estimate.ci(level)
    return low < value < high


def withdrawal_is_estimated(names):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    a = x + rng.logistic(size=1000) > 0
    return covers(names["withdrawal"](2 * a + x + rng.normal(size=1000), a, x).effect, -1, 0.999)


def lessons_hold(names):
    splitting, bias = names["splitting"], names["robustness"]["bias"].abs().tolist()
    return (
        names["plugin_bias"] > 5 * abs(splitting.loc["5 folds", "bias"])
        and splitting.loc["none", "coverage"] < 0.5 < 0.88 < splitting.loc["5 folds", "coverage"]
        and max(bias[:3]) < 0.1 < 0.4 < bias[3]
    )


# What the text says of the program's results, as a function of its variables.
CLAIMS = {
    "architecture.md": withdrawal_is_estimated,
    "custom-estimands.md": lambda v: covers(v["mediation"]["direct"], 1, 0.999),
    "heterogeneity.md": lambda v: v["rule"]["Gain over treating all"].ci()[0] > 0,
    "longitudinal.md": lambda v: v["fit"].res["est"].round().tolist() == [2, 1, 0],
    "results.md": lambda v: v["fit"].risk_ratio.ci()[0] > 1,
    "lalonde.py": lambda v: covers(v["fit"].effect, v["benchmark"].effect.est),
    "nhefs.py": lambda v: covers(v["fit"].effect, v["other"].effect.est, 0.5),
    "one_step.ipynb": lessons_hold,
    "pension.py": lambda v: v["by_group"].heterogeneity_pval < 0.05,
}
ANNOUNCED_WARNINGS = {"unions.py": "The weights leave few effective subjects"}
PATHS = [path for pattern in PATTERNS for path in sorted(ROOT.glob(pattern)) if program(path)]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_it_runs_and_does_what_it_says(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"__name__": "__main__", "__file__": str(tmp_path / "tools" / path.name)}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        exec(compile(program(path), f"<the code in {path.name}>", "exec"), names)
    plt.close("all")

    announced = [ANNOUNCED_WARNINGS[path.name]] if path.name in ANNOUNCED_WARNINGS else []
    assert [str(warning.message).split(" (")[0] for warning in caught] == announced
    if path.name in CLAIMS:
        assert CLAIMS[path.name](names)
    if path.name == "README.md":
        assert_same_output(capsys.readouterr().out, *blocks(path, "text"))


def assert_same_output(printed, shown):
    """The last digits depend on the versions of the numerical libraries."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
    ours, theirs = (list(map(float, NUMBER.findall(text))) for text in (printed, shown))
    assert ours == pytest.approx(theirs, abs=0.02), printed


def test_every_claim_has_its_program():
    assert {*CLAIMS, *ANNOUNCED_WARNINGS} <= {path.name for path in PATHS}


def test_notebooks_are_stored_without_outputs():
    stored = [cell for path in ROOT.glob("examples/*.ipynb") for cell in cells(path)]
    assert stored
    assert not any(cell["outputs"] or cell["execution_count"] for cell in stored)


def test_the_quoted_messages_exist():
    source = " ".join(path.read_text("utf-8") for path in ROOT.glob("src/**/*.py"))
    source = re.sub(r'"\s*\n\s*f?"', "", source)  # joins strings that continue on the next line
    page = (ROOT / "docs" / "troubleshooting.md").read_text("utf-8")
    rows = "".join(re.findall(r"^\| The message says .*?\n\n", page, re.S | re.M)).splitlines()
    quoted = [text for row in rows if row for text in re.findall("`(.*?)`", row.split("|")[1])]
    assert quoted
    assert [text for text in quoted if text not in source] == []
