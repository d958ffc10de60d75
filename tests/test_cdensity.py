"""Counterfactual densities, their distance and their risks, against known answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import integrate, stats
from scipy.special import expit, ndtr
from studies import parametric

from npcausal import Estimate, cdensity, cv_cdensity
from npcausal.data.sample import Units
from npcausal.densities.series import Johnson, Uniform, inner_products
from npcausal.inference.quadratic import Moments, leading_zero_pvalue, quadratic_form

pytestmark = pytest.mark.filterwarnings("error")


def confounded(laws, n, seed=0):
    """Y(a) has the law laws[a], but the treated have higher ranks."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    a = (rng.random(n) < expit(0.8 * x)).astype(int)
    rank = ndtr(0.6 * x + 0.8 * rng.normal(size=n))
    return np.where(a, laws[1].ppf(rank), laws[0].ppf(rank)), a, x


@pytest.fixture(scope="module")
def normals():
    return confounded((stats.norm(), stats.norm(1)), 500)


@pytest.mark.parametrize("law", [stats.lognorm(1.2), stats.cauchy(), stats.expon(), stats.norm()])
def test_recovers_equal_densities_despite_confounding(law):
    y, a, x = confounded((law, law), 4000)
    fit = cdensity(y, a, x, **parametric())
    grid = law.ppf(np.linspace(0.03, 0.97, 50))
    table, truth = fit.density(1, grid), law.pdf(grid)
    assert np.mean(np.abs(table["est"] / truth - 1)) < 0.1
    assert (table["band_ll"] <= truth).all() and (truth <= table["band_ul"]).all()
    assert np.median((table["band_ul"] - table["band_ll"]) / truth) < 0.7
    assert fit.effect.ci()[0] == 0 and fit.effect.pval > 0.01
    assert cdensity(y, a).effect.pval < 1e-6


@pytest.mark.parametrize("shift", [1, 50])
def test_distance_between_normals_is_on_the_outcomes_scale(shift):
    y, a, x = confounded((stats.norm(0, 3), stats.norm(3 * shift, 3)), 4000)
    distance = cdensity(y, a, x, **parametric()).effect
    truth = (1 - np.exp(-(shift**2) / 4)) / (3 * np.sqrt(np.pi))
    assert abs(distance.est - truth) < 3 * distance.se < 0.4 * truth


def test_cosine_basis_without_covariates_is_the_textbook_series(normals):
    y, a, _ = normals
    fit = cdensity(y, a, k=4, basis="cosine", y_range=(-5, 6))

    def basis(values):
        return np.sqrt(2 / 11) * np.cos(np.outer(values + 5, np.arange(1, 5)) * np.pi / 11)

    rows = [basis(y[a == arm]) for arm in (0, 1)]
    noise = sum(each.var(axis=0).sum() / len(each) for each in rows)
    gap = rows[1].mean(axis=0) - rows[0].mean(axis=0)
    assert fit.effect.est == pytest.approx(gap @ gap - noise, rel=1e-3)
    table, at_three = fit.density(1, 3.0).iloc[0], rows[1] @ basis(np.array([3.0]))[0]
    assert table.se == pytest.approx(stats.sem(at_three), rel=5e-3)
    assert table.ci_ll == pytest.approx(1 / 11 + at_three.mean() - 1.959964 * table.se)


def test_risk_is_the_average_of_two_fold_cross_validation(normals):
    y, a, _ = normals
    fit = cv_cdensity(y, a, kmax=10, basis="cosine")
    u = (y[a == 1] - y.min()) / np.ptp(y)
    basis, rng = (
        np.sqrt(2) * np.cos(np.pi * np.outer(u, np.arange(1, 11))),
        np.random.default_rng(0),
    )
    steps = []
    for _ in range(3000):
        train, test = (half.mean(axis=0) for half in np.array_split(rng.permutation(basis), 2))
        steps.append(train**2 - 2 * train * test)
    risk = np.cumsum([-1, *np.mean(steps, axis=0)])
    assert fit.res.loc["1", "risk"].to_numpy() == pytest.approx(risk, abs=5e-3)
    assert fit.k["1"] == risk.argmin()


@pytest.mark.parametrize("cluster_size", [1, 10])
def test_quadratic_form_is_unbiased_and_the_test_holds_its_level(cluster_size):
    rng, n = np.random.default_rng(0), 200
    clusters = np.arange(n) // cluster_size
    units = Units(pd.RangeIndex(n), np.ones(n), clusters if cluster_size > 1 else None)
    forms, pvalues = [], []
    for _ in range(400):
        scores = rng.normal(size=(n, 4))[clusters].cumsum(axis=1)
        means = [Estimate.from_scores(column, units) for column in scores.T]
        forms.append(quadratic_form(means, np.eye(4)).est)
        pvalues.append(leading_zero_pvalue(Moments.of(means), (2, 4)))
    assert abs(np.mean(forms)) < 3 * stats.sem(forms)
    assert 0.015 < np.mean(np.array(pvalues) < 0.05) < 0.07


def test_inner_products_equal_quadrature():
    y = np.random.default_rng(0).gamma(3, size=500)
    first, second = Johnson.fit(y, np.ones(500), y.min(), y.max()), Uniform(1, 6)

    def function(reference, j, value):
        point = np.array([value])
        return (reference.pdf(point) * reference.basis(reference.cdf(point), 3)[:, j]).item()

    expected, _ = integrate.quad(lambda v: function(first, 3, v) * function(second, 2, v), 1, 6)
    assert inner_products([first, second], 3, 1.0)[3, 6] == pytest.approx(expected, rel=1e-4)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 999), st.integers(60, 400), st.floats(0.5, 2), st.integers(-150, 150))
def test_estimate_is_a_density_inside_nested_limits(seed, n, power, exponent):
    rng = np.random.default_rng(seed)
    y, a = rng.exponential(size=n) ** power * 10.0**exponent, np.arange(n) % 2
    fit = cdensity(y, a)
    table = fit.density(0, np.quantile(y[a == 0], np.linspace(0, 1, 4000)))
    assert integrate.trapezoid(table["est"], table["y"]) == pytest.approx(1, abs=0.01)
    ordered = table.assign(zero=0)[["zero", "band_ll", "ci_ll", "est", "ci_ul", "band_ul"]]
    assert (np.diff(ordered, axis=1) >= 0).all()
    assert 0 < fit.effect.se < np.inf
    assert list(fit.density(0, -1).iloc[0, 1:3].fillna(-1)) == [0, -1]


def test_three_arms_are_compared_in_pairs_and_labels_stay_text():
    rng = np.random.default_rng(0)
    a = rng.choice(["$a$", "<b>", "_c"], size=900)
    fit = cdensity(rng.normal(size=900) + (a == "_c"), a, reference="$a$", repeats=2)
    assert (fit.res["pval"] < 0.001).to_dict() == {
        "L2 distance <b> vs $a$": False,
        "L2 distance _c vs $a$": True,
        "L2 distance _c vs <b>": True,
    }
    assert fit.effect.label == "L2 distance _c vs $a$"
    assert "<b>" not in fit._repr_html_()
    for plot in (fit.plot, fit.plot_risk):
        texts = plot(Figure().subplots()).get_legend().get_texts()
        assert [text.get_text() for text in texts] == ["$a$", "<b>", "_c"]


def test_says_when_the_outcome_has_a_point_mass_or_needs_more_terms(normals):
    y, a, _ = normals
    with pytest.warns(UserWarning, match=r"exactly 0 in \d+% of arm '0'"):
        assert cdensity(y.clip(0), a).effect.pval < 1e-6
    with pytest.warns(UserWarning, match="point mass"):
        assert cdensity(y.clip(1.5), np.arange(500) % 2).effect.ci()[0] == 0
    with pytest.warns(UserWarning, match="point mass"):
        cdensity(y.clip(*np.quantile(y, [0.05, 0.95])), a)
    assert "Raise kmax" in str(cv_cdensity(y, a, kmax=2, basis="cosine"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"kmax": bad}, "kmax must be a whole") for bad in (0, 2.5, True, 201)),
        ({"k": 3, "kmax": 5}, "would go unused"),
        ({"basis": "spline"}, "basis must be"),
        ({"y_range": (0, 1)}, "outside y_range"),
        ({"y": np.arange(500) % 3}, "at least 10 distinct values"),
        ({"a": np.arange(500) % 6, "k": 200}, "limit of 1,000"),
    ],
)
def test_refusals(normals, options, message):
    with pytest.raises(ValueError, match=message):
        cdensity(**{"y": normals[0], "a": normals[1]} | options)


def test_density_refuses_what_it_cannot_evaluate(normals):
    fit = cdensity(*normals[:2], kmax=4)
    for arguments, message in [((2,), "no arm 2"), ((1, [np.nan]), "finite"), ((1, "x"), "finite")]:
        with pytest.raises(ValueError, match=message):
            fit.density(*arguments)
    with pytest.raises(ValueError, match="from 1 to 4"):
        fit.density(1, k=5)
