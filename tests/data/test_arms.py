"""Arms, their direction, and known propensities."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from npcausal.data.read import read_sample

CONTROL_AND_TREATED = [
    ("untreated", "treated"),
    ("Unexposed", "Exposed"),
    ("control", "case"),
    ("placebo", "drug"),
    ("placebo", "aspirin"),
    ("control", "active"),
    ("no", "Yes"),
    ("N", "Y"),
    ("-", "+"),
    ("non-smoker", "current smoker"),
    ("nonuser", "user"),
    ("ineligible", "eligible"),
    ("no_exercise", "exercise"),
    ("NoInsurance", "Insurance"),
    ("did not attend", "attended"),
    ("usual care", "coaching"),
    ("none", "birth control"),
    ("no treatment", "control diet"),
    ("leaflet", "intervention"),
    ("low", "high"),
    ("before", "after"),
    ("nein", "ja"),
    ("5 mg", "10 mg"),
]


def read(study, a, **options):
    return read_sample(study.y, a, study.age, **options)


def labelled(study, *labels):
    return study.a.map(dict(enumerate(labels)))


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(("control", "treated"), CONTROL_AND_TREATED)
def test_words_give_the_direction(study, control, treated, dtype):
    sample = read(study, labelled(study, control, treated).astype(dtype))
    assert sample.arms == (control, treated)
    np.testing.assert_array_equal(sample.a, study.a)
    assert sample.notes[0].startswith(f"'{treated}' is taken as treated")


@pytest.mark.parametrize(
    ("values", "arms"),
    [
        ((0.0, 1.0), ("0", "1")),
        ((1, 2), ("1", "2")),
        ((-0.5, 0.25), ("-0.5", "0.25")),
        ((False, True), ("False", "True")),
        (("9", "10.0"), ("9", "10")),
    ],
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_numbers_ascend_and_need_no_note(study, values, arms, dtype):
    sample = read(study, labelled(study, *values).astype(dtype))
    assert (sample.arms, sample.notes) == (arms, ())
    np.testing.assert_array_equal(sample.a, study.a)


def test_a_declared_order_is_respected(study):
    text, order = labelled(study, "surgery", "medicine"), ["surgery", "unused", "medicine"]
    ordered = pd.Categorical(text, order, ordered=True)
    enum = pl.Series(text.tolist(), dtype=pl.Enum(order))
    for a in (ordered, ordered.as_unordered(), enum, pa.array(ordered)):
        assert read(study, a).arms == ("surgery", "medicine")
    assert read(study, ordered).notes == ()


def test_a_declared_order_against_the_words_is_pointed_out(study):
    a = pd.Categorical(labelled(study, "placebo", "drug"), ["drug", "placebo"], ordered=True)
    assert read(study, a).notes[0].startswith("'placebo' is taken as treated")


def test_the_order_of_appearance_never_matters(study):
    text = labelled(study, "A", "B").tolist()
    for rows in (sorted(text), sorted(text, reverse=True)):
        for a in (pa.array(rows).dictionary_encode(), pl.Series(rows, dtype=pl.Categorical)):
            assert read(study, a).arms == ("A", "B")


@pytest.mark.parametrize("options", [{"reference": 1}, {"treated": "0"}, {"treated": False}])
def test_naming_an_arm(study, options):
    sample = read(study, study.a.astype(float), **options)
    assert (sample.arms, sample.notes) == (("1", "0"), ())
    np.testing.assert_array_equal(sample.a, 1 - study.a)
    assert sample.units.digests == read(study, study.a).units.digests


def test_several_arms(study):
    a = study.region.replace({"west": "placebo"})
    assert read(study, a).arms == ("placebo", "east", "north")
    sample = read(study, a, reference="north", treated="placebo")
    assert sample.arms == ("north", "east", "placebo")
    np.testing.assert_array_equal(np.array(sample.arms)[sample.a], a)


def test_instrument(study):
    sample = read(study, study.a, z=labelled(study, "not invited", "invited"), ps=0.4)
    assert sample.instrument_levels == ("not invited", "invited")
    np.testing.assert_array_equal(sample.z, sample.a)
    assert "encourage treatment at 'invited'" in sample.notes[0]


def spoiled(column, value):
    return column.astype(object).mask(column.index < 3, value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"a": d.a.mask(d.index < 3)}, r"`a` \(column 'a'\) is missing.* 3 rows"),
        (lambda d: {"a": spoiled(d.region, " ")}, "is missing.* 3 rows"),
        (lambda d: {"a": spoiled(d.a, np.inf)}, "infinite in 3 rows"),
        (lambda d: {"a": spoiled(d.a, -np.inf).astype(float)}, "infinite in 3 rows"),
        (lambda d: {"a": spoiled(d.a, "NA")}, "'NA' in 3 rows.* missing value"),
        (lambda d: {"a": spoiled(d.region, "West")}, "only in case.*'West', 'west'"),
        (lambda d: {"a": spoiled(d.region, "west ")}, "only in case, spaces"),
        (lambda d: {"a": spoiled(d.a, "1")}, "only in case, spaces or form"),
        (lambda d: {"a": spoiled(d.region, "ｗｅｓｔ.\u200b")}, "only in case, spaces or form"),
        (lambda d: {"a": spoiled(labelled(d, "No", "Yes"), "Y")}, "yes and no in 3 ways"),
        (lambda d: {"a": d.score}, "200 distinct values.*Use `ctseff`"),
        (lambda d: {"a": d.age}, "looks continuous"),
        (lambda d: {"a": d.score.map("dose {}".format)}, "at most 50 arms"),
        (lambda d: {"a": d.a * 0}, "is '0' in all 200 rows"),
        (lambda d: {"a": d.region, "two_arms": "att"}, "`att` needs exactly two arms.* has 3"),
        (lambda d: {"treated": 2}, "treated=2 is not an arm.*'0', '1'"),
        (lambda d: {"treated": 1, "reference": 1}, "both name the arm '1'"),
        (lambda d: {"z": d.score}, "`z`.* 200 distinct values.* binary"),
        (lambda d: {"ps": 30}, r"outside \[0, 1\] in 200 rows"),
        (lambda d: {"ps": spoiled(d.a * 0 + 0.5, np.nan)}, "`ps`.* missing.* 3 rows"),
        (lambda d: {"ps": 1}, "probability zero to the arm that was observed"),
        (lambda d: {"ps": np.full((200, 2), 0.4)}, "do not sum to one in 200 rows"),
        (lambda d: {"ps": 0.3, "a": d.region}, "1 column for the 3 arms"),
        (lambda d: {"ps": {0: 0.3}}, "every arm"),
        (lambda d: {"ps": {"1": 0.3, "zero": 0.7}}, "only some of the arms"),
        (lambda d: {"ps": [0.3, 0.7], "reference": 1}, "could be in the order"),
    ],
)
def test_refusals(study, change, message):
    with pytest.raises(ValueError, match=message):
        read(study, **{"a": study.a} | change(study))


def test_many_doses_run_once_declared_categorical(study):
    assert len(read_sample(study.y, study.age.astype("category"), None).arms) > 40


@pytest.mark.parametrize(
    "ps",
    [
        0.4,
        "p",
        np.full(200, 0.4),
        pd.DataFrame(np.full(200, 0.4)),
        [0.6, 0.4],
        {1: 0.4, 0: 0.6},
        np.tile([0.6, 0.4], (200, 1)),
        pd.DataFrame({"p1": np.full(200, 0.4), "p0": 0.6}),
        pl.DataFrame({"1": np.full(200, 0.4), "0": np.full(200, 0.6)}),
    ],
)
def test_forms_of_known_propensities(study, ps):
    sample = read(study, study.a, ps=ps, data=study.assign(p=0.4))
    np.testing.assert_allclose(sample.known_propensity, np.tile([0.6, 0.4], (200, 1)))


def test_labelled_propensities_follow_their_arms(study):
    ps = {"north": 0.2, "east": 0.3, "west": 0.5}
    sample = read(study, study.region, ps=ps, reference="west")
    assert dict(zip(sample.arms, sample.known_propensity[0], strict=True)) == ps


def test_one_column_is_the_treated_arms_probability(study):
    a, of_drug = labelled(study, "placebo", "drug"), 0.2 + 0.6 * study.a
    sample = read(study, a, ps=of_drug)
    np.testing.assert_array_equal(sample.known_propensity[:, 1], of_drug)
    assert "`ps` is read as the probability of 'drug'." in sample.notes
    with pytest.raises(ValueError, match="far better as the probability of 'placebo'"):
        read(study, a, ps=1 - of_drug)
    with pytest.raises(ValueError, match="far better as the probability of '1'"):
        read(study, study.a, ps=of_drug, reference=1)
    assert "far better" in read(study, study.a, ps=1 - of_drug).notes[0]
