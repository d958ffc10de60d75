"""Derived influence functions are the derivatives of what the user wrote."""

import numpy as np
import pandas as pd
import pytest
from calculus.exact import ESTIMANDS, SUPPORT, column, combine, mean, probability, same
from hypothesis import HealthCheck, given, settings

from npcausal.calculus import E, col, density, influence_function, log
from npcausal.protocol import check_influence

pytestmark = pytest.mark.filterwarnings("error")


def check(term):
    # The added mean keeps an estimand in which everything cancels from being refused.
    total = same(lambda u, v: u + v, term, mean(same(lambda x: x**3, column("y"))))
    table = check_influence(total.expression, SUPPORT, lambda *law: total.value(*law)[0])
    assert table["derivative"].abs().max() > 0


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(ESTIMANDS)
def test_random_expressions_pass_the_gateaux_check(term):
    check(term)


Y, A, M = map(column, "yam")
TREATED, CONTROL = same(lambda a: a == 1, A), same(lambda a: a == 0, A)
TAU = same(lambda u, v: u - v, mean(Y, ["x"], TREATED), mean(Y, ["x"], CONTROL))
NAMED = {
    "variance of the effect": mean(same(lambda t, m: (t - m) ** 2, TAU, mean(TAU))),
    "direct effect": mean(mean(mean(Y, ["x", "m"], TREATED), ["x"], CONTROL)),
    "two periods": mean(
        mean(mean(Y, ["x"], same(lambda a, m: (a == 1) & (m == 1), A, M)), [], TREATED)
    ),
    "weighting": mean(same(lambda t, y, p: t * y / p, TREATED, Y, mean(TREATED, ["x"]))),
    "mutual information": mean(
        combine(
            lambda j, u, v: log(j / u / v),
            lambda j, u, v: np.log(j / u / v),
            *map(probability, (["x", "y"], ["x"], ["y"])),
        )
    ),
    "conditional density": mean(same(lambda j, u: j / u, *map(probability, (["x", "y"], ["x"])))),
    "density-weighted mean": mean(same(lambda y, p: y * p, Y, probability(["x", "m"]))),
}


@pytest.mark.parametrize("term", NAMED.values(), ids=list(NAMED))
def test_known_estimands_pass_the_gateaux_check(term):
    check(term)


def mu(target, given, **levels):
    events = [col(name) == level for name, level in levels.items()]
    return E(target, given, events[0] & events[1] if len(events) == 2 else events[0])


y, a = col("y"), col("a")


@pytest.mark.parametrize(
    ("estimand", "expected"),
    [
        (E((a - E(a, "x")) * (y - E(y, "x"))), {"E[a | x]", "E[y | x]"}),
        (E((E(y, ["x", "m"]) - E(y, "x")) ** 2), {"E[y | x, m]", "E[y | x]"}),
        (E(y - mu(y, "x", a=0), where=a == 1), {"E[y | x, a = 0]", "P(a = 0 | x)", "P(a = 1 | x)"}),
        (E(E(y, "x") * col("m")), {"E[y | x]", "E[m | x]"}),
        (-E(log(density("y"))), {"p(y)"}),
        (
            E(mu(mu(y, ["x", "l"], a=1, b=1), "x", a=1)),
            {
                "E[y | x, l, a = 1, b = 1]",
                "E[mu | x, a = 1]",
                "P(a = 1 | x)",
                "P(b = 1 | x, l, a = 1)",
            },
        ),
    ],
)
def test_only_the_nuisances_that_the_formula_needs_are_listed(estimand, expected):
    listed = influence_function(estimand).nuisances
    assert isinstance(listed, pd.Series)
    assert sorted(listed) == sorted(expected)


def test_several_estimands_are_printed_by_name():
    printed = influence_function({"mean": E(y), "share": E(a)})
    assert "psi[mean] = E[y]\nphi[mean] = y - theta\npsi[share] = E[a]" in printed.text
    assert r"\varphi_{\mathrm{share}} &=" in printed.latex
