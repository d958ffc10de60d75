"""Imports follow the layers of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

import npcausal

PACKAGE = Path(npcausal.__file__).parent
# A layer may import those before it, and the private modules beside them.
LAYERS = [
    "data", "inference", "densities", "influence", "learners", "crossfit", "curves", "results",
    "estimators", "calculus", "protocol",
]  # fmt: skip
# What a layer must not import, although the order allows it.
UNKNOWN = {
    "data": ["sklearn"],
    "inference": ["sklearn"],
    "influence": ["sklearn", "pandas"],
    "learners": ["npcausal.data", "npcausal.inference", "npcausal.influence"],
    "crossfit": ["npcausal.influence"],
    "results": ["sklearn", "npcausal.learners", "npcausal.crossfit"],
}
# The protocols, and the records that the engine hands on, belong to the layers on both sides.
SHARED = {
    "densities": ["npcausal.influence.protocol"],
    "crossfit": [f"npcausal.influence.{name}" for name in ("protocol", "backward", "arm_means")],
    "results": ["npcausal.crossfit.record", "npcausal.crossfit.engine.CrossFit"],
}


def imported_names(path):
    """Also those inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_within(name, modules):
    return any(f"{name}.".startswith(f"{module}.") for module in modules)


def test_every_subpackage_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_what_it_may_know(layer):
    later = [*LAYERS[LAYERS.index(layer) + 1 :], *npcausal.__all__]
    forbidden = [f"npcausal.{name}" for name in later] + UNKNOWN.get(layer, [])
    violations = [
        f"{path.name} imports {name}"
        for path in (PACKAGE / layer).rglob("*.py")
        for name in imported_names(path)
        if is_within(name, forbidden) and not is_within(name, SHARED.get(layer, []))
    ]
    assert violations == []
