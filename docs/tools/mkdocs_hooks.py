"""Add to the site what the git host shows elsewhere: the README, the examples and the API."""

import inspect
import re
from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
PUBLIC_MODULES = ["", ".results", ".learners", ".calculus", ".protocol"]


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    for path in [*ROOT.glob("examples/*.py"), *ROOT.glob("examples/*.ipynb")]:
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))
    for suffix in PUBLIC_MODULES:
        module = import_module(f"npcausal{suffix}")
        page = [f"# {module.__name__}", inspect.getdoc(module)]
        page += [f"::: {module.__name__}.{name}" for name in module.__all__]
        files.append(File.generated(config, f"api/{module.__name__}.md", content="\n\n".join(page)))
    return files


def on_page_markdown(markdown, **_):
    # In a table, git hosts need a bar in code escaped, and Python-Markdown prints the backslash.
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)
