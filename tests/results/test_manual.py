import re
from pathlib import Path


def run_examples(name):
    page = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    return names


def test_the_manuals_examples_run():
    assert run_examples("results.md")["fit"].risk_ratio.ci()[0] > 1


def test_the_examples_for_treatments_over_time_run():
    assert run_examples("longitudinal.md")["fit"].res["est"].round().tolist() == [2, 1, 0]
