"""A package that depends on this one sees every keyword and result in its type checker."""

import inspect
import re
import subprocess
import sys
from dataclasses import fields
from typing import get_args, get_type_hints

import pytest

import npcausal
from npcausal import calculus, protocol, results
from npcausal.crossfit.options import Options
from npcausal.estimators.keywords import AllKeywords

ESTIMATORS = [
    function
    for module in (npcausal, calculus, protocol)
    for name in module.__all__
    if inspect.isfunction(function := getattr(module, name))
    and "nsplits" in inspect.signature(function).parameters
]

# A comment names the error that mypy must report on its line. No other line may have one.
DEPENDENT = """
from typing import assert_type

import npcausal
from npcausal import Estimate, ate, cate, ctseff, entropy, ivlate
from npcausal.calculus import DerivedFit, E, col, estimate
from npcausal.results import CateFit, EffectFit, Fit, IVFit, LearnedCateFit

def headline(fit: Fit) -> float:
    return fit.ci_level

fit = ate("y", "a", ["x"], data={}, method="tmle", missing="mar", nsplits=2, clip=None)
headline(fit)
assert_type(fit, EffectFit)
assert_type(fit.effect.est, float)
assert_type(fit.effect.ci(0.9), tuple[float, float])
assert_type(1 - fit["E{Y(1)}"] / fit["E{Y(0)}"], Estimate)
assert_type(ivlate("y", "a", "z", instrument_learner=None), IVFit)
assert_type(cate("y", "a", "x", "v"), CateFit)
assert_type(cate("y", "a", "x", final_learner="auto"), LearnedCateFit)
assert_type(estimate(E(col("y")), data={}, repeats=2), DerivedFit)

ate("y", "a", "x", n_splits=2)  # call-arg
ate("y", "a", "x", instrument_learner=None)  # call-arg
ctseff("y", "a", "x", ps=0.5)  # call-arg
entropy("z", outcome_learner=None)  # call-arg
estimate(E(col("y")), reference=0)  # call-arg
cate("y", "a", "x", "v", wieghts="w")  # call-overload
ate("y", "a", "x", nsplits="5")  # arg-type
ate("y", "a", "x", missing="ignore")  # arg-type
fit.robust_ci  # attr-defined
"""


def test_mypy_accepts_a_dependent_package_and_finds_its_mistakes(tmp_path):
    (tmp_path / "dependent.py").write_text(DEPENDENT)
    # Reading the large dependencies would take most of the time, and none of the lines needs them.
    skipped = "dask.*,distributed.*,matplotlib.*,narwhals.*,polars.*,sympy.*"
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\n[mypy-{skipped}]\nfollow_imports = skip\n"
    )
    command = [sys.executable, "-m", "mypy", "dependent.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = re.findall(r"^dependent.py:(\d+): error: .*\[([\w-]+)\]$", report, re.M)
    expected = {
        (str(number), line.split("  # ")[1])
        for number, line in enumerate(DEPENDENT.splitlines(), 1)
        if "  # " in line
    }
    assert set(found) == expected, report


def test_the_typed_keywords_are_the_options():
    assert get_type_hints(AllKeywords) == {field.name: field.type for field in fields(Options)}


@pytest.mark.parametrize("function", ESTIMATORS, ids=lambda function: function.__name__)
def test_each_parameter_is_documented_once(function):
    section = function.__doc__.split("Parameters\n----------\n")[1].split("\nReturns\n")[0]
    entries = re.findall(r"^(\w[\w, ]*?)(?: : .*)?$", section, re.M)
    documented = [name for entry in entries for name in entry.split(", ")]
    assert sorted(documented) == sorted(inspect.signature(function).parameters)


@pytest.mark.parametrize("function", ESTIMATORS, ids=lambda function: function.__name__)
def test_each_result_class_can_be_imported(function):
    returned = inspect.signature(function).return_annotation
    public = {*results.__all__, *calculus.__all__}
    assert {result.__name__ for result in get_args(returned) or [returned]} <= public


def test_a_signature_shows_its_choices():
    method = inspect.signature(npcausal.ate).parameters["method"]
    assert get_args(method.annotation) == ("onestep", "tmle")


def test_signatures_of_results_need_no_matplotlib():
    program = """
import inspect, sys
sys.modules["matplotlib"] = None
from npcausal import results
for _, kind in inspect.getmembers(results, inspect.isclass):
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        print(name, inspect.signature(method))
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "-> Axes" in run.stdout
