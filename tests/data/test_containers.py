"""The same information gives the same sample, whatever holds it."""

import datetime
import pickle
import subprocess
import sys
from decimal import Decimal
from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from npcausal.data.read import read_sample
from npcausal.data.read_points import read_points

NUMERIC, MIXED = ["age", "score"], ["age", "score", "region"]

VECTORS = {
    "list": lambda column: column.tolist(),
    "tuple": tuple,
    "iterator": iter,
    "numpy": lambda column: column.to_numpy(),
    "column vector": lambda column: column.to_numpy()[:, None],
    "big-endian": lambda column: column.to_numpy().astype(">f8"),
    "masked": lambda column: np.ma.masked_array(column.to_numpy()),
    "frame": lambda column: column.to_frame(),
    "index": pd.Index,
    "extension array": lambda column: column.convert_dtypes().array,
    "object": lambda column: column.astype(object),
    "text": lambda column: column.map(repr),
    "decimal": lambda column: column.map(lambda value: Decimal(repr(value))),
    "arrow-backed": lambda column: column.convert_dtypes(dtype_backend="pyarrow"),
    "sparse": lambda column: column.astype(pd.SparseDtype(float, 0.0)),
    "polars": lambda column: pl.Series(column.to_numpy()),
    "arrow": pa.array,
    "chunked arrow": lambda column: pa.chunked_array([column[:50], column[50:]]),
}
TABLES = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
    "structured array": lambda frame: frame.to_records(index=False),
}


def assert_same(left, right):
    assert left.arms == right.arms
    assert left.units.digests == right.units.digests
    for name in ("y", "a", "weights"):
        np.testing.assert_array_equal(getattr(left, name), getattr(right, name))
    np.testing.assert_array_equal(left.x.matrix, right.x.matrix)


@pytest.mark.parametrize("convert", VECTORS.values(), ids=VECTORS)
def test_vectors(study, convert):
    sample = read_sample(convert(study.y), convert(study.a), convert(study.score))
    assert_same(sample, read_sample("y", "a", "score", data=study))
    np.testing.assert_array_equal(sample.y, study.y)
    np.testing.assert_array_equal(sample.a, study.a)


@pytest.mark.parametrize("convert", TABLES.values(), ids=TABLES)
def test_tables_with_text_and_gaps(study, convert):
    study.loc[:9, "age"] = np.nan
    study.loc[5:20, "region"] = None
    expected = read_sample("y", "a", MIXED, data=study)
    assert_same(read_sample("y", "a", MIXED, data=convert(study)), expected)
    assert_same(read_sample(study.y, study.a, convert(study[MIXED])), expected)
    assert_same(read_sample(study.y, study.a, study[MIXED].to_numpy().tolist()), expected)


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, np.ndarray.tolist, sparse.csr_matrix, sparse.coo_array]
)
def test_numbers_reach_the_matrix_unchanged(study, convert):
    x = study[NUMERIC].to_numpy() * [1e12, 1e-12] + [1e15, 0]
    covariates = read_sample(study.y, study.a, convert(x)).x
    np.testing.assert_array_equal(covariates.matrix, x)
    assert covariates.frame is None
    assert covariates.informative.tolist() == [0, 1]


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: text.astype("category"),
        lambda text: pd.Categorical(text, ["west", "unused", "north", "east"], ordered=True),
        lambda text: text.to_numpy().astype("S"),
        lambda text: text.where(text.index % 2 == 0, " " + text + "\xa0"),
        lambda text: text.where(text.index % 2 == 0, text.str.upper()),
        lambda text: pl.Series(text.tolist(), dtype=pl.Categorical),
        lambda text: pl.Series(text.tolist(), dtype=pl.Enum(["west", "north", "east"])),
        lambda text: pa.array(text.tolist()).dictionary_encode(),
        lambda text: pd.arrays.ArrowExtensionArray(pa.array(text.tolist()).dictionary_encode()),
    ],
)
def test_categories(study, convert):
    matrix = read_sample(study.y, study.a, convert(study.region)).x.matrix
    np.testing.assert_array_equal(matrix, pd.get_dummies(study.region))


DAYS = pd.Series(pd.date_range("2020-01-01", periods=200))


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        DAYS.astype("datetime64[s]"),
        DAYS.astype("category"),
        DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS - pd.Timestamp("1970-01-01"),
        pl.Series(DAYS.dt.date.tolist()),
        pa.array(DAYS.dt.date),
        DAYS.dt.date.astype(pd.ArrowDtype(pa.date32())),
        *(
            DAYS.dt.strftime(spelling)
            for spelling in (
                *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y"),
                *("%d/%m/%Y %H:%M", "%d-%b-%Y", "%d%b%Y", "%B %d, %Y", "%a, %d %b %Y"),
            )
        ),
    ],
)
def test_dates_become_days(study, dates):
    first = (datetime.date(2020, 1, 1) - datetime.date(1970, 1, 1)).days
    matrix = read_sample(study.y, study.a, dates).x.matrix
    np.testing.assert_array_equal(matrix[:, 0], first + np.arange(200))


def test_masked_values_are_gaps(study):
    x = np.ma.masked_greater(study[NUMERIC].to_numpy().astype(int), 60)
    y = np.ma.masked_less(study.y.to_numpy(), 1)
    sample = read_sample(y, study.a, x, missing="mar")
    np.testing.assert_array_equal(~sample.observed, y.mask)
    np.testing.assert_array_equal(sample.x.with_gaps(), x.astype(float).filled(np.nan))


@pytest.mark.parametrize("x", [None, [], {}, np.empty((200, 0)), pd.DataFrame()])
@pytest.mark.parametrize("by_name", [False, True])
def test_no_covariates(study, x, by_name):
    sample = read_sample(study.y, study.a, x, data=study if by_name else None)
    assert sample.x.matrix.shape == (200, 0)


@pytest.mark.parametrize("names", [tuple, set, np.array, pd.Index, lambda names: names * 2])
def test_collections_of_names(study, names):
    assert read_sample("y", ["a"], names(NUMERIC), data=study).x.names == ("age", "score")


def test_integer_names_and_index_levels(study):
    expected = read_sample("y", "a", NUMERIC, data=study)
    assert_same(read_sample(0, 1, [2, 3], data=study.set_axis(range(5), axis=1)), expected)
    indexed = study.set_index(["region", "age"])
    sample = read_sample("y", "a", NUMERIC, data=indexed, clusters="region")
    assert_same(sample, expected)
    assert sample.units.index.equals(indexed.index)


def test_repeated_column_names(study):
    twice = pd.concat([study, study[["age"]]], axis=1)
    assert read_sample("y", "a", NUMERIC, data=twice).x.names == ("age", "score")
    clashing = study.rename(columns={"score": "age"})
    assert read_sample(study.y, study.a, clashing["age"]).x.names == ("age", "age (2)")
    with pytest.raises(ValueError, match=r"'age'.* 2 different columns.*Rename"):
        read_sample("y", "a", ["age"], data=clashing)


def test_the_callers_objects_are_shared_but_never_changed(study):
    x, y = np.array(study[NUMERIC]), np.array(study.y)
    sample = read_sample(y, study.a, x)
    assert np.shares_memory(sample.x.matrix, x) and not np.shares_memory(sample.y, y)
    assert x.flags.writeable and not sample.x.matrix.flags.writeable
    study.loc[3, ["age", "region"]] = None
    before = study.copy()
    sample = read_sample("y", "a", MIXED, data=study)
    pd.testing.assert_frame_equal(study, before)
    assert_same(pickle.loads(pickle.dumps(sample)), sample)


def test_polars_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import polars as pl
from npcausal.data.read import read_sample
frame = pl.DataFrame({"y": [1.5, 2, 0], "a": ["b", "c", "b"], "x": ["u", None, "v"]})
assert read_sample("y", "a", "x", data=frame.cast({"a": pl.Categorical})).arms == ("b", "c")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"a": d.a[:-1]}, r"`y`.* 200 rows but `a`.* 199"),
        (lambda d: {"weights": [1, 2]}, r"200 rows but `weights` has 2"),
        (lambda d: {"x": d[NUMERIC].to_numpy().T}, "transpose"),
        (lambda d: {"x": NUMERIC}, "pass `data=`"),
        (lambda d: {"a": d.a[::-1]}, r"indexes of `y`.* and `a`.* differ in 200 rows.*reindex"),
        (lambda d: {"x": {"u": d.age, "v": d.score[::-1]}}, r"indexes of `x\['u'\]`"),
        (lambda d: {"y": d[NUMERIC]}, r"`y` must be one column.* 2 columns"),
        (lambda d: {"y": "y"}, r"`y` is the name 'y'.*`data=`"),
        (lambda d: {"y": None}, "`y` must hold a value per row"),
        (lambda d: {"x": np.zeros((200, 2, 2))}, r"`x` has shape \(200, 2, 2\)"),
        (lambda d: {"x": [[1, 2]] * 199 + [[1]]}, "different lengths"),
        (lambda d: {"x": pd.Series([[1]] * 200)}, "`x` holds lists"),
        (lambda d: {"x": pl.Series(d[NUMERIC].to_numpy())}, "`x` holds lists"),
        (lambda d: {"clusters": d.set_index(NUMERIC).index}, "`clusters` must be one column"),
        (lambda d: {"y": d.a}, "`y` and `a` are both the column 'a'"),
        (lambda d: {"x": d.score * 1j}, "complex"),
        (lambda d: {"x": sparse.csr_matrix((200, 10**7))}, "250,000,000 cells"),
        (lambda d: {"y": [], "a": [], "x": None}, "no rows"),
        (lambda d: {"data": "study.csv"}, "read a file first"),
        (lambda d: {"data": d, "x": ["scor"]}, r"1 column.*'scor'.*Did you mean 'score'"),
        (lambda d: {"data": d.rename(columns={"a": " A"}), "a": "a"}, "Did you mean ' A'"),
    ],
)
def test_refusals(study, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_sample(**{"y": study.y, "a": study.a, "x": study[NUMERIC]} | change(study))


@pytest.mark.parametrize(
    ("title", "separator", "message"),
    [
        ("", ";", "sep=';'"),
        ("", "\t", r"sep='\\t'"),
        ("Smoking study\n", ",", "title above its header"),
        ("Smoking study,,,,\n,,,,\n", ",", "title above its header"),
    ],
)
def test_a_misread_file_is_explained(study, title, separator, message):
    data = pd.read_csv(StringIO(title + study.to_csv(index=False, sep=separator)))
    with pytest.raises(ValueError, match=message):
        read_sample("y", "a", NUMERIC, data=data)


def test_points(study):
    np.testing.assert_array_equal(read_points(NUMERIC, data=study).x.matrix, study[NUMERIC])
    assert read_points(range(100)).x.matrix.shape == (100, 1)
    study.loc[:2, "age"] = np.nan
    dropped = read_points(study[NUMERIC], missing="drop")
    np.testing.assert_array_equal(dropped.x.matrix, study[NUMERIC][3:])
    assert dropped.notes == ("Dropped 3 of 200 rows with a missing value.",)


@pytest.mark.parametrize(
    ("z", "options", "message"),
    [
        ([1, np.nan, 2], {}, r'`z` is missing in 1 row.*missing="drop"'),
        ([1, 2], {"missing": "mar"}, "`missing` must be one of"),
        ([1, np.inf], {}, "`z` is infinite in 1 row"),
        (["u", "v"], {}, "not a plain number"),
        ([[1, 2], [1, 3]], {}, r"`z` \(column 0\) is 1 in all 2 rows"),
        ([np.nan, np.nan], {"missing": "drop"}, "No rows are left"),
        (np.empty((3, 0)), {}, "no columns"),
    ],
)
def test_refused_points(z, options, message):
    with pytest.raises(ValueError, match=message):
        read_points(z, **options)
