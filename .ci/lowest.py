"""Print pip constraints that pin each dependency to the lower bound in pyproject.toml."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if bound := re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement):
        print(*bound.groups(), sep="==")
    elif requirement in project["dependencies"]:
        raise SystemExit(f"{requirement} declares no lower bound.")
