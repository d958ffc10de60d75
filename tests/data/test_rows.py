"""Outcomes, dropped rows and the study's design."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npcausal.data.read import read_sample

X = ["age", "score", "region"]


def read(data, **options):
    return read_sample("y", "a", X, data=data, **options)


@pytest.mark.parametrize(("no", "yes"), [("No", "Yes"), ("n", " Y"), ("FALSE", "TRUE"), (0, 1)])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_yes_no_outcomes(study, no, yes, dtype):
    event = (study.y > 3).astype(float).mask(study.index < 5)
    sample = read(study.assign(y=event.map({0: no, 1: yes}).astype(dtype)), missing="mar")
    np.testing.assert_array_equal(sample.y, event)
    assert sample.binary_outcome
    assert sample.notes[0].startswith("The outcome is missing in 5 of 200 rows")
    assert sample.notes[1:] == (
        () if yes == 1 else (f"The outcome is 1 for '{yes}' and 0 for '{no}'.",)
    )


def test_other_outcomes(study):
    event = study.y > 3
    nullable = event.astype("boolean").mask(study.index < 5)
    assert read(study.assign(y=nullable), missing="mar").binary_outcome
    assert not read(study.assign(y=event + 1)).binary_outcome
    duration = read(study.assign(y=pd.to_timedelta(study.y * 24, unit="h")))
    np.testing.assert_allclose(duration.y, study.y)


def test_missing_outcomes(study):
    study.index = [f"p{row}" for row in range(200)]
    study["y"] = study.y.astype(object)
    study.loc[["p3", "p7"], "y"] = [None, " "]
    with pytest.raises(ValueError, match=r'2 rows \(first at index p3\).*"mar".*"drop"'):
        read(study)
    assert np.flatnonzero(~read(study, missing="mar").observed).tolist() == [3, 7]
    dropped = read(study, missing="drop")
    assert dropped.notes == ("Dropped 2 of 200 rows with a missing outcome.",)
    assert dropped.units.index.equals(study.index.drop(["p3", "p7"]))
    assert dropped.x.frame.index.equals(dropped.units.index)


def test_empty_rows_of_a_spreadsheet(study):
    study = study.round(3).assign(w=study.age)
    saved = study.to_csv(index=False) + ",,,,,\n" * 3
    sample = read(pd.read_csv(StringIO(saved)), weights="w")
    assert sample.notes == ("Dropped 3 of 203 rows that are entirely empty.",)
    assert sample.arms == ("0", "1")
    assert sample.units.digests == read(study).units.digests


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32 - 1), scale=st.sampled_from([1e-300, 1.0, 1e307]))
def test_zero_weights_equal_dropped_rows_at_any_scale(seed, scale):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(80, 3)), columns=["y", "age", "score"])
    data["age"] = data.age.mask(rng.random(80) < 0.2)
    data = data.assign(a=rng.integers(2, size=80), site=rng.integers(9, size=80))
    data = data.assign(region=rng.choice(list("uvw"), 80), w=rng.integers(4, size=80))
    expected = read(data[data.w > 0], weights="w", clusters="site")

    # Nothing in a row without weight may matter, not even values that would be refused.
    spoiled = data.astype({"y": object, "a": float, "site": float}).assign(w=data.w * scale)
    spoiled.loc[data.w == 0, ["y", "a", "score", "region", "site"]] = ["?", 7, np.inf, "z", np.nan]
    sample = read(spoiled, weights="w", clusters="site")

    assert sample.units.index.equals(expected.units.index)
    assert sample.units.digests == expected.units.digests
    np.testing.assert_array_equal(sample.x.matrix, expected.x.matrix)
    np.testing.assert_array_equal(sample.units.clusters, expected.units.clusters)
    np.testing.assert_allclose(sample.weights, data.w[data.w > 0] / data.w[data.w > 0].mean())


def test_cluster_and_fold_codes(study):
    for labels in (study.region, study.region.astype("category")):
        clusters = read(study, clusters=labels).units.clusters
        np.testing.assert_array_equal(clusters, pd.factorize(study.region)[0])
    assert read(study, clusters=2**60 + study.index % 4).units.clusters.max() == 3
    folds = read(study, folds=np.tile([10, 9, -1, -2], 50)).fold_labels
    assert folds[:4].tolist() == [3, 2, 1, 0]


def test_digests_tell_samples_apart(study):
    digests = read(study).units.digests
    assert len(digests & read(study.assign(y=study.y + 1)).units.digests) == 1
    assert len(digests & read(study.assign(age=study.age + 1)).units.digests) == 1
    assert not digests & read(study[::-1]).units.digests


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"y": np.where(d.y > 3, "dead", "alive")}, r"'alive', 'dead'.*ambiguous.*map"),
        (lambda d: {"y": d.region}, "numeric or yes/no.* 3 text labels"),
        (lambda d: {"y": d.y.mask(d.index < 2, np.inf)}, "`y`.* infinite in 2 rows"),
        (lambda d: {"y": d.y.astype(object).mask(d.index < 2, "n/a")}, "2 rows.*'n/a'.*na_values"),
        (lambda d: {"y": d.y.map(lambda y: f"{y:.2f}".replace(".", ","))}, "decimal="),
        (lambda d: {"y": pd.date_range("2020", periods=200)}, "holds dates"),
        (lambda d: {"y": d.y * 0}, "is 0 in all 200 observed rows"),
        (lambda d: {"y": d.y * np.nan, "missing": "mar"}, "missing in all 200 rows"),
        (lambda d: {"missing": "impute"}, "`missing` must be one of"),
        (lambda d: {"weights": d.age.mask(d.index < 2, -1)}, "`weights`.* negative in 2 rows"),
        (lambda d: {"weights": d.age.mask(d.index < 2)}, "`weights`.* missing.* 2 rows"),
        (lambda d: {"weights": d.age.mask(d.index < 2, np.inf)}, "`weights`.* infinite"),
        (lambda d: {"weights": np.zeros(200)}, "zero in all 200 rows"),
        (lambda d: {"clusters": ["u"] * 200}, "single cluster"),
        (lambda d: {"clusters": "a", "weights": d.a, "a": d.age > 40}, "single cluster"),
        (lambda d: {"clusters": d.region.mask(d.index < 2)}, "`clusters`.* missing.* 2 rows"),
        (lambda d: {"clusters": d.region.mask(d.index < 2, "n/a")}, "missing.* 2 rows"),
        (lambda d: {"clusters": d.region.mask(d.index < 2, "West")}, "only in case"),
        (lambda d: {"clusters": ["region", "age"]}, "`clusters` must be one column"),
        (lambda d: {"folds": np.zeros(200)}, "single fold"),
    ],
)
def test_refusals(study, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_sample(**{"y": "y", "a": "a", "x": "score", "data": study} | change(study))
