"""Dask DataFrames, with no cluster."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from studies import X, parametric, study

from npcausal import ate
from npcausal.crossfit import correction
from npcausal.data import partitions, read_partitions, sample


@pytest.fixture
def long_data(monkeypatch):
    monkeypatch.setattr(sample, "LONG", 0)
    monkeypatch.setattr(correction, "_MOST_FEATURES", 40)


def assert_as_if_collected(data, y="y", a="a", x=X, tolerance=1e-4, **options):
    options = parametric() | {"nsplits": 2} | options
    local, remote = (ate(y, a, x, data=each, **options) for each in (data.compute(), data))
    assert_frame_equal(remote.ifvals, local.ifvals, rtol=0, atol=tolerance)
    assert_frame_equal(remote.res, local.res, rtol=0, atol=tolerance)
    assert remote.notes == local.notes


@pytest.mark.parametrize("options", [{}, {"method": "tmle", "repeats": 2}, {"nsplits": 1}])
def test_a_short_frame_gives_the_numbers_of_pandas(options):
    assert_as_if_collected(dd.from_pandas(study(), npartitions=3), tolerance=1e-12, **options)


def test_a_long_frame_learns_on_the_rows_that_pandas_does(long_data, monkeypatch):
    monkeypatch.setattr(read_partitions, "LONG", 0)
    for module in (sample, read_partitions):
        monkeypatch.setattr(module, "enough_rows", lambda n: 300)
    data = study(3000, missing=True).assign(y=lambda d: (d["y"] > 2).where(d["y"].notna()))
    defaults = dict.fromkeys(parametric())
    assert_as_if_collected(dd.from_pandas(data, npartitions=3), missing="mar", **defaults)


def test_arguments_may_be_values_and_the_index_is_kept(long_data):
    data = study().set_axis(np.arange(300) // 2 * 7).rename_axis("pair")
    frame = dd.from_pandas(data, npartitions=3)
    weights, arms = data["w"].where(data["x1"] < 1, 0), [f"arm {a}" for a in data["a"]]
    assert_as_if_collected(frame, data["y"].to_numpy(), arms, weights=weights, clusters="pair")
    assert_as_if_collected(frame, x=data[X].to_numpy())
    with pytest.raises(ValueError, match="indexes"):
        ate("y", "a", X, data=frame, weights=weights[::-1])


def test_columns_may_have_numbers_for_names(long_data):
    data = study()[[*X, "y", "a"]].set_axis(range(5), axis=1)
    assert_as_if_collected(dd.from_pandas(data, npartitions=2), 3, 4, [0, 1, 2])


def test_small_and_empty_partitions_are_not_taken_for_identifiers(long_data):
    data = study(900)
    data["shop"] = [f"shop {row % 110}" for row in range(900)]
    data["household"] = np.arange(900) % 150
    frame = dd.from_pandas(data, npartitions=4)
    frame = frame.map_partitions(lambda part: part[(part.index < 225) | (part.index >= 600)])
    learner = {"treatment_learner": LinearRegression()}
    assert_as_if_collected(frame, x=[*X, "shop", "household"], **learner)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_every_type_of_column_is_encoded_alike_in_each_piece(
    long_data, tmp_path, monkeypatch, backend
):
    monkeypatch.setattr(partitions, "_CELLS_PER_PIECE", 1000)
    monkeypatch.setattr(read_partitions, "_JOINED_AT_ONCE", 2)
    row = pd.Series(range(600))
    extra = {
        "text": (row // 250).map("label {}".format).mask(row < 130),
        "kind": pd.Categorical.from_codes(row % 3, ["low", "high", "middle", "never"]),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(row // 9, "D"),
        "flag": (row % 7 == 0).astype("boolean").mask(row > 570),
        "count": (row % 5).astype("Int64").mask(row.between(300, 320)),
    }
    data = study(600).assign(**extra)
    for at in range(5):
        data[row // 120 == at].to_parquet(tmp_path / f"{at}.parquet", index=False)
    frame = dd.read_parquet(tmp_path, dtype_backend=backend)
    assert_as_if_collected(frame, x=[*X, *extra], treatment_learner=LinearRegression())


def test_a_pipeline_gets_categories_that_partitions_list_differently(long_data):
    data = study().assign(kind=[f"kind {row // 70}" for row in range(300)])
    frame = dd.from_pandas(data, npartitions=3).astype({"kind": "category"})
    columns = make_column_transformer((OneHotEncoder(drop="first"), ["kind"]), ("passthrough", X))
    learner = make_pipeline(columns, LinearRegression())
    assert_as_if_collected(frame, x=[*X, "kind"], outcome_learner=learner)


def test_the_subsample_fills_its_budget_however_many_partitions_there_are(monkeypatch):
    monkeypatch.setattr(read_partitions, "MOST_SUBSAMPLE_CELLS", 10 * 600)
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(3000, 11))).add_prefix("x")
    data = data.assign(a=np.arange(3000) % 50 == 0)
    frame = dd.from_pandas(data, npartitions=30)
    read = read_partitions.read_partitioned_sample("x0", "a", list(data)[1:11], data=frame)
    assert len(read.x.subsample_rows) == pytest.approx(600, rel=0.15)
    assert read.a[read.x.subsample_rows].sum() == 60


@pytest.mark.parametrize(
    ("spoil", "x", "cause"),
    [
        (lambda d: d.assign(x1=d["x1"].where(d.index != 1400, np.inf)), X, "is infinite"),
        (lambda d: d.assign(copy=2 * d["y"]), [*X, "copy"], "copy or recoding"),
        (lambda d: d.assign(a=d["a"].where(d.index != 7)), X, "is missing"),
        (lambda d: d, ["X1"], "Did you mean 'x1'"),
        (lambda d: d.assign(x1=[[1, 2]] * len(d)), X, "holds lists"),
    ],
)
def test_partitions_get_the_usual_checks(monkeypatch, spoil, x, cause):
    monkeypatch.setattr(read_partitions, "MOST_SUBSAMPLE_CELLS", 2000)
    with dask.config.set({"dataframe.convert-string": False}):
        data = dd.from_pandas(spoil(study(1500)), npartitions=3)
        with pytest.raises((TypeError, ValueError), match=cause):
            ate("y", "a", x, data=data)


@pytest.mark.parametrize("ties_only", [False, True])
def test_partitions_that_change_between_passes_are_refused(ties_only):
    def shuffled(part):
        part = part.sample(frac=1, random_state=np.random.default_rng())
        return part.sort_values(["y", "a"]) if ties_only else part

    data = dd.from_pandas(study().assign(y=lambda d: d["y"] > 1), npartitions=2).map_partitions(
        shuffled
    )
    with pytest.raises(ValueError, match="another order"):
        ate("y", "a", X, data=data)
