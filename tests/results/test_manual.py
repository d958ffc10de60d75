import re
from pathlib import Path


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert names["fit"].risk_ratio.ci()[0] > 1
