"""Every example runs and prints what it promises."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
PRINTED = {
    "instrument": ["LATE", "one-sided", "however weak"],
    "nhefs": ["n = 1,629", "E{Y(1)-Y(0)}"],
    "own_learners": ["E{Y(1)-Y(0)}", "Ensemble weights", "svr", "Balance"],
}


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_prints_its_results(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    output = capsys.readouterr().out
    assert [text for text in PRINTED[path.stem] if text not in output] == []
