import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from results.handmade import HOSTILE, make_study

from npcausal import ate

PLOTS = ["plot", "plot_overlap", "plot_balance", "plot_calibration"]


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn(ax):
    return [tuple(line.get_xdata()) for line in ax.lines]


@pytest.mark.parametrize("plot", PLOTS)
def test_labels_stay_text(plot):
    pyplot.switch_backend("agg")
    ax = getattr(make_study(arms=HOSTILE, names=HOSTILE).fit(), plot)()
    ax.figure.draw_without_rendering()
    pyplot.close(ax.figure)
    for label in HOSTILE:
        texts = [text for text in ax.findobj(Text) if label in text.get_text()]
        assert any(text.get_visible() for text in texts)
        assert not any(text.get_parse_math() for text in texts)


def test_the_forest_plot_shows_the_table(ax):
    fit = make_study().fit(ci_level=0.8)
    assert fit.plot(ax) is ax
    assert [label.get_text() for label in ax.get_yticklabels()] == list(fit.res.index)
    assert {tuple(fit.res.est), *zip(fit.res.ci_ll, fit.res.ci_ul, strict=True)} <= set(drawn(ax))


def test_ratios_get_a_log_axis_with_a_line_at_one(ax):
    make_study(binary=True).fit().ratios().plot(ax)
    assert ax.get_xscale() == "log"
    assert (1, 1) in drawn(ax)


def test_rays_run_to_the_edges(ax):
    fit = make_study().iv_fit(0.05)
    fit.plot(ax)
    (_, first), (second, _) = fit.robust_ci.intervals
    left, right = ax.get_xlim()
    assert {(left, first), (second, right)} <= set(drawn(ax))


def test_overlap_histograms_use_the_sampling_weights(ax):
    study = make_study(design="weights")
    fit, s = study.fit(), study.sample
    shares, edges, _ = fit.plot_overlap(ax, arm=0).patches[-1].get_data()
    below = fit.nuis["pi_0"].to_numpy() < edges[20]
    assert shares[:20].sum() == pytest.approx(np.average(below, weights=s.weights * s.a))


def test_the_balance_plot_keeps_the_worst_before_and_the_worst_after(ax):
    study = make_study(names=[f"x{j}" for j in range(30)])
    pi = study.splits[0].nuisances["pi"]
    pi.balancing_weights[:] = 1 / (pi.learned * pi.target).sum(axis=1)
    pi.balancing_weights[:] *= np.exp(0.5 * study.sample.a * study.sample.x.matrix[:, 7])
    fit = study.fit()
    after = fit.diagnostics.balance["after"].abs()
    shown = [label.get_text() for label in fit.plot_balance(ax, top=2).get_yticklabels()]
    assert shown == ["x0", "x7"]
    assert tuple(after[shown]) in drawn(ax)


def test_calibration_bins_hold_weighted_means(ax):
    study = make_study(design="weights")
    fit, s = study.fit(), study.sample
    (point,) = fit.plot_calibration(ax, nuisance="mu_1", bins=1).lines[0].get_xydata()
    expected = np.average([fit.nuis["mu_1"], s.y], axis=1, weights=s.weights * s.a)
    assert point == pytest.approx(expected)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda s: s.fit_without_propensity().plot_overlap(), "no propensity"),
        (lambda s: s.fit_without_propensity().plot_calibration(), "observed target"),
        (lambda s: s.fit().plot_balance(), "no covariates"),
        (lambda s: s.fit().plot_balance(top=0), "`top`"),
        (lambda s: s.fit().plot_overlap(arm="x"), r"one of \['0', '1'\]"),
        (lambda s: s.fit().plot_calibration(nuisance="x"), "'mu_1'"),
        (lambda s: s.fit().plot(rows=[]), "`rows` is empty"),
    ],
)
def test_impossible_plots_are_explained_before_a_figure_opens(draw, message):
    figures = pyplot.get_fignums()
    with pytest.raises(ValueError, match=message):
        draw(make_study(names=()))
    assert pyplot.get_fignums() == figures


@pytest.mark.parametrize("written", [1, 1.0, "1", True])
def test_an_arm_is_named_in_a_plot_as_it_is_in_a_call(ax, written):
    rng = np.random.default_rng(0)
    fit = ate(rng.normal(size=40), np.arange(40.0) % 2, treated=written)
    assert "arm = 1" in fit.plot_overlap(ax, arm=written).get_xlabel()
