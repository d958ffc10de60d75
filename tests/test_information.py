import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.mixture import GaussianMixture

from npcausal import entropy, mutual_information

pytestmark = pytest.mark.filterwarnings("error")
NORMAL = stats.norm.entropy()


def near(fit, truth, largest_se):
    return abs(fit.effect.est - truth) < 3 * fit.effect.se and fit.effect.se < largest_se


def normals(n=2000, columns=2, seed=0):
    return np.random.default_rng(seed).normal(size=(columns, n))


def test_textbook_estimates_are_held_out_log_densities():
    (x, noise), folds = normals(300), np.arange(300) % 3
    z = np.column_stack([x, x + noise])

    def log_p(points):
        values = np.empty(300)
        for test in folds == np.arange(3)[:, None]:
            values[test] = GaussianMixture().fit(points[~test]).score_samples(points[test])
        return values

    options = {"folds": folds, "calibrate": False, "density_learner": GaussianMixture()}
    ratio = log_p(z) - log_p(z[:, :1]) - log_p(z[:, 1:])
    for fit, scores in (
        (entropy(z, **options), -log_p(z)),
        (mutual_information(*z.T, **options), ratio),
    ):
        assert (fit.effect.est, fit.effect.se) == pytest.approx((scores.mean(), stats.sem(scores)))


def test_default_influence_values_follow_the_true_log_density():
    x, noise = normals(5000)
    assert np.corrcoef(entropy(x).ifvals["Entropy"], x**2)[0, 1] > 0.97
    fit, y = mutual_information(x, x + noise), x + noise
    assert np.corrcoef(fit.effect.influence[0], y**2 / 2 - noise**2)[0, 1] > 0.9
    assert near(fit, np.log(2) / 2, 0.013)


def test_cells_repair_a_wrong_learner():
    z = np.random.default_rng(0).exponential(size=4000)
    fit = entropy(z, density_learner=GaussianMixture())
    assert near(fit, 1, 0.025)
    assert fit.plugin["Entropy"] == pytest.approx(NORMAL + np.log(z.std()), abs=0.01)


def test_a_curved_edge_is_allowed_for():
    rng = np.random.default_rng(0)
    z = np.sqrt(rng.random(2000)) * np.exp(2j * np.pi * rng.random(2000))
    fit = entropy(np.column_stack([z.real, z.imag]))
    assert near(fit, np.log(np.pi), 0.035)
    assert -fit.nuis["z_log_p"].mean() - np.log(np.pi) > 2 * abs(fit.effect.est - np.log(np.pi))


@pytest.mark.parametrize(
    ("estimate", "truth"),
    [
        (lambda rng: entropy(rng.random(500), nsplits=2), 0),
        (
            lambda rng: entropy(rng.integers(20, size=500), weights=rng.uniform(1, 5, 500)),
            np.log(20),
        ),
        (lambda rng: mutual_information(*rng.integers(6, size=(2, 500))), 0),
        (
            lambda rng: entropy(rng.integers(9, size=200).repeat(3), clusters=np.arange(600) // 3),
            np.log(9),
        ),
    ],
    ids=["uniform", "weighted labels", "independent", "clustered labels"],
)
def test_unbiased_and_covering_where_the_influence_function_vanishes(estimate, truth):
    effects = [estimate(np.random.default_rng(seed)).effect for seed in range(50)]
    errors = [each.est - truth for each in effects]
    assert abs(np.mean(errors)) < 3 * stats.sem(errors)
    assert sum(each.ci()[0] <= truth <= each.ci()[1] for each in effects) >= 46
    assert np.mean([each.se for each in effects]) < 2.2 * np.std(errors)


def test_weak_dependence_is_not_lost_inside_the_cells():
    truth, effects = -np.log(1 - 0.35**2) / 2, []
    for seed in range(40):
        x, noise = np.random.default_rng(seed).normal(size=(2, 300))
        effects.append(mutual_information(x, 0.35 * x + np.sqrt(1 - 0.35**2) * noise).effect)
    assert sum(each.ci()[1] < truth for each in effects) <= 2


def test_many_small_groups_against_a_measurement():
    means, grid = np.linspace(-2, 2, 40), np.linspace(-9, 9, 2001)
    mixture = stats.norm.pdf(grid[:, None], means).mean(axis=1)
    truth = np.trapezoid(-mixture * np.log(mixture), grid) - stats.norm.entropy()
    for seed in range(4):
        rng = np.random.default_rng(seed)
        group = rng.integers(40, size=800)
        fit = mutual_information(pd.Categorical(group), rng.normal(means[group]))
        assert fit.effect.ci()[0] < truth < fit.effect.ci()[1]


def test_labels_against_a_measurement():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=2000)
    frame = pd.DataFrame({"group": np.array(list("abc"))[group], "y": group + 2 * rng.random(2000)})
    shares = np.array([1, 2, 2, 1]) / 6
    fit = mutual_information("group", "y", data=frame)
    assert near(fit, stats.entropy(shares) - np.log(2), 0.015) and fit.effect.pval < 1e-6
    assert mutual_information("y", "group", data=frame).effect.est == pytest.approx(fit.effect.est)
    assert near(entropy(frame), np.log(6), 0.01)
    shuffled = mutual_information(rng.permutation(group), frame["y"]).effect
    assert shuffled.ci()[0] == 0 and shuffled.ci()[1] < 0.015 and shuffled.pval > 0.05


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.permutations(["red", "green", "blue", "none of these"]))
def test_only_the_partition_of_rows_matters(seed, names):
    codes = np.random.default_rng(seed).integers(4, size=100)
    expected, text = entropy(codes).effect.est, np.array(names)[codes]
    for same in (text, pd.Categorical(codes / 7), np.column_stack([codes // 2, codes % 2])):
        assert entropy(same).effect.est == pytest.approx(expected)
    assert mutual_information(text, codes).effect.est == pytest.approx(expected)


def test_numbers_are_read_as_the_note_says_unless_told_otherwise():
    tens = 10 * np.round(8 * normals()[0])
    guessed, told = entropy(tens), entropy(tens, discrete=False)
    assert "taken as discrete" in str(guessed) and not told.notes
    assert told.effect.est - guessed.effect.est == pytest.approx(np.log(10), abs=0.03)


def test_a_category_that_one_fold_has_stays_finite():
    labels, y = ["a"] * 60 + ["b"] * 59 + ["c"], normals(120)[0]
    for calibrate in (True, False):
        assert abs(mutual_information(labels, y, calibrate=calibrate).effect.est) < 0.2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: entropy([f"id{i}" for i in range(200)]), "occurs under 2 times"),
        (lambda z: entropy(z.round(), clusters=z.round()), "in one cluster only"),
        (lambda z: entropy(z, discrete=True), "occurs under 2 times"),
        (lambda z: entropy(z.clip(0)), "discrete or too coarsely"),
        (lambda z: entropy(["a"] * 200), "carries no information"),
        (lambda z: entropy(["Yes", "yes", "No", "No"] * 50), "differ only in case"),
        (lambda z: entropy(["a", "b", None] * 50), "is missing"),
        (lambda z: entropy(z[:10] > 0), "at least 20"),
        (lambda z: entropy(z, discrete="yes"), "discrete must be"),
        (lambda z: entropy(z, clip=0.1), "clip would go unused"),
        (lambda z: entropy(z > 0, density_learner=GaussianMixture()), "would go unused"),
        (lambda z: mutual_information(z, np.exp(-z)), "infinite"),
        (lambda z: mutual_information(z, z[:-1]), "199"),
        (
            lambda z: mutual_information([f"g{i // 4}" for i in range(200)], z),
            "occurs under 12 times",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(normals(200)[0])
