"""How covariates are encoded, and which are refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from npcausal.data.read import read_sample
from npcausal.data.screening import informative_columns, screen_rows


def read(study, column, name="extra"):
    return read_sample(study.y, study.a, pd.DataFrame({name: column}))


def cycled(*values):
    return [values[row % len(values)] for row in range(200)]


def test_gaps_are_filled_and_flagged(study):
    study["age"] = study.age.mask(study.index < 10)
    study["region"] = study.region.mask(study.index >= 195, "")
    sample = read_sample("y", "a", ["age", "region", "void"], data=study.assign(void=None))
    x = pd.DataFrame(sample.x.matrix, columns=sample.x.names)
    assert list(x)[-3:] == ["void", "age missing", "region missing"]
    np.testing.assert_array_equal(x.age, study.age.fillna(study.age.median()))
    np.testing.assert_array_equal(x["region missing"], study.region == "")
    assert sample.notes == (
        "Rows with missing covariates are kept: age (10), region (5).",
        "Covariates with no values are ignored: 'void'.",
    )
    rows = np.array([199, 0, 50])
    gaps = np.isnan(sample.x.take(rows).with_gaps())
    assert gaps.astype(int).tolist() == [[0, 1, 1, 1, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    "values", [(False, True, None), ("No", "Yes", ""), ("no", "YES", None), ("0", "1", " ")]
)
def test_two_levels_equal_zeros_and_ones(study, values):
    expected = read(study, cycled(0, 1, np.nan)).x.matrix
    np.testing.assert_array_equal(read(study, cycled(*values)).x.matrix, expected)


@pytest.mark.parametrize(
    ("column", "width"),
    [
        (cycled("1.5", " 2 ", "−3e2"), 1),
        (pd.Categorical(cycled(0.5, 1.5, 2.5)), 1),
        (pd.Categorical(cycled(1, 2, 3)), 3),
        (pd.Categorical(cycled("1,2", "1", "2")), 3),
        (cycled("02134", "10001", "94110"), 3),
        (cycled("0", "1", "2", "3+"), 4),
        (cycled("18-29", "30-49", "50-64"), 3),
        (cycled("2010-11", "2011-12", "2012-13"), 3),
        (cycled("Jan", "Feb", "May"), 3),
        (cycled("EU", "NA", "n/a"), 3),
        (cycled("Z\u00fcrich", "Zu\u0308rich", "Bern"), 1),
        (cycled("AA", "Aa", "aa"), 3),
        (cycled("Male", "male", "FEMALE", "Female "), 1),
        (cycled(*(f"state {number}" for number in range(60))), 60),
        (pd.cut(cycled(1, 5, 9), 3), 3),
    ],
)
def test_number_of_columns(study, column, width):
    assert read(study, column).x.matrix.shape[1] == width


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (cycled(1.0, 2.0, 3.0, np.inf), r"`x` \(column 'extra'\) is infinite in 50 rows"),
        (cycled("1", "-inf"), "infinite in 100 rows"),
        (cycled("1,5", "2,5"), r"'extra'.* not a plain number in 200 rows.*'1,5'.*decimal="),
        (cycled("1", "2", "3", "n/a"), "in 50 rows.*'n/a'"),
        (cycled(1.5, 2.5, 3.5, "."), r"in 50 rows.*'\.'"),
        (cycled("999", "1,234"), "in 100 rows.*'1,234'"),
        (cycled(*(f"${number}" for number in range(50))), "not a plain number"),
        (cycled(*(f"{number} %" for number in range(50))), "not a plain number"),
        (cycled(*map(str, range(49)), "refused"), "in 4 rows.*'refused'"),
        (pd.Categorical(cycled(*(f"{number},5" for number in range(50)))), "not a plain number"),
        (cycled("01/02/2024", "03/04/2024"), "ambiguous.*'01/02/2024'.*format="),
        (cycled("13/02/2024", "02/13/2024"), "ambiguous"),
        (cycled("13/02/54", "14/02/61"), "century"),
        (cycled("2024-02-01", "2024-02-31"), "invalid"),
        (cycled("2024-02-01", "unknown"), "mixes dates with other text in 100 rows"),
        (np.arange(200), "'extra'.* identifier.* 200 distinct.*Remove it"),
        (np.random.default_rng(0).permutation(400)[:200] + 1e9, "identifier"),
        ([f"P{row:04}" for row in range(200)], "identifier or free text.*'P0000'"),
        ([f"{row:05}" for row in range(200)], "identifier"),
        (cycled(*(f"P{row}" for row in range(100))), "100 distinct labels"),
    ],
)
def test_refusals(study, column, message):
    with pytest.raises(ValueError, match=message):
        read(study, column)


@pytest.mark.parametrize("name", ["id", "PatientID", "subject_no", "seqn", "Unnamed: 0", "ptid"])
def test_scattered_identifiers_are_known_by_name(study, name):
    with pytest.raises(ValueError, match="identifier"):
        read(study, np.random.default_rng(0).integers(10**8, size=200), name)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("u", np.linspace(0, 1, 200)),
        ("u", np.arange(200) * 5),
        ("u", np.sort(np.random.default_rng(0).normal(size=200))),
        ("u", np.random.default_rng(0).integers(300, size=200)),
        ("paid", np.random.default_rng(0).choice(100_000, 200, replace=False)),
        ("price_index", np.arange(200) * 3),
        ("year", 1800 + np.arange(200)),
        ("site_id", np.arange(200) % 25),
    ],
)
def test_measurements_are_not_identifiers(study, name, column):
    np.testing.assert_array_equal(read(study, column, name).x.matrix[:, 0], column)


def test_the_limit_on_levels():
    rng = np.random.default_rng(0)
    town = pd.Categorical(np.arange(5005) % 1001)
    with pytest.raises(ValueError, match=r"1,001 levels.* limits are 1,000"):
        read_sample(rng.normal(size=5005), rng.integers(2, size=5005), town)


@settings(max_examples=50)
@given(arrays(float, (4, 6), elements=st.sampled_from([0.0, -0.0, 1.0])), st.booleans())
def test_informative_columns_match_a_full_comparison(patterns, hidden):
    matrix = np.tile(patterns, (300, 1))
    if hidden:  # every difference lies outside the rows that are screened
        matrix[screen_rows(len(matrix))] = 0
    expected = [
        position
        for position, column in enumerate(matrix.T)
        if np.ptp(column) > 0 and not any((column == other).all() for other in matrix.T[:position])
    ]
    assert informative_columns(matrix).tolist() == expected
