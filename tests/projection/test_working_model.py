"""Reading `v` into terms, and evaluating them again on new values."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from npcausal.data.lookup import Source
from npcausal.data.modifiers import look_up_modifiers
from npcausal.data.working_model import WorkingModel

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "age": rng.uniform(20, 80, 60),
        "cost ($) + tax": rng.uniform(1, 2, 60),
        "wt.kg": rng.uniform(50, 90, 60),
        "sex": rng.choice(["m", "f"], 60),
        "k": rng.integers(1, 4, 60),
        "stage": pd.Categorical(rng.choice(["low", "high"], 60), ["low", "unused", "high"]),
        "old": rng.random(60) < 0.5,
    },
    index=np.arange(60) // 2,
)


def learn(v, data=DATA, notes=None):
    return WorkingModel.learn(*look_up_modifiers(v, Source(data)), [] if notes is None else notes)


@pytest.mark.parametrize(
    ("v", "names"),
    [
        ("age", ["Intercept", "age"]),
        ("cost ($) + tax", ["Intercept", "cost ($) + tax"]),
        ("stage", ["stage=low", "stage=high"]),
        ("old", ["old=False", "old=True"]),
        (["sex", "age"], ["Intercept", "sex=m", "age"]),
        ("~ C(k)", ["Intercept", "C(k)[T.2]", "C(k)[T.3]"]),
        ("age * sex", ["Intercept", "age", "sex[T.m]", "age:sex[T.m]"]),
        ("~ `cost ($) + tax` + wt.kg", ["Intercept", "cost ($) + tax", "wt.kg"]),
        ("bs(`cost ($) + tax`, df=4) + np.log(age)", 6),
        ("bs(`wt.kg`, df=4)", 5),
        ("cr(age, df=4)", 4),
        ("poly(age, 2) + center(k) + scale(age):sex", 5),
    ],
)
def test_terms_are_named_and_the_same_on_any_subset_of_rows(v, names):
    model, matrix = learn(v)
    assert (len(model.names) if isinstance(names, int) else list(model.names)) == names
    again, frame = pickle.loads(pickle.dumps(model)).matrix(DATA.iloc[[7, 3], ::-1])
    assert again == pytest.approx(matrix[[7, 3]])
    assert list(frame.index) == [3, 1]


def test_new_values_come_in_any_container():
    model, _ = learn(["age", "sex"])
    columns = {"age": [30, 40], "sex": ["m", "m"]}
    for new in (columns, columns | {"sex": "M"}, pl.DataFrame(columns), [[30, "m"], [40, "m"]]):
        assert model.matrix(new)[0].tolist() == [[1, 30, 1], [1, 40, 1]]
    assert learn(DATA["age"].to_numpy(), None)[0].matrix(5)[0].tolist() == [[1, 5]]


def test_an_empty_cell_is_left_out_and_cannot_be_predicted():
    notes = []
    model, _ = learn("sex * stage", DATA.query("sex == 'f' or stage == 'low'"), notes)
    assert len(model.names) == 3 and "left out" in notes[0]
    with pytest.raises(ValueError, match="empty cell"):
        model.matrix({"sex": "m", "stage": "high"})


@pytest.mark.parametrize(
    ("v", "new", "message"),
    [
        ("agee", None, "Did you mean 'age'"),
        ("bs(agee, df=4)", None, "Did you mean 'age'"),
        ("k ~ age", None, "right-hand side"),
        ("age + (", None, "neither a column nor a formula"),
        ("log(k - 1)", None, "not a finite number"),
        (DATA["age"].where(DATA["k"] > 1), None, "is missing"),
        ("sex", ["x"], "has not seen"),
        ("C(k)", [7], "cannot be evaluated"),
        ("bs(age, df=4)", [500], "cannot be evaluated"),
        (["age", "sex"], {"age": [1]}, "lacks 'sex'"),
        (["age", "k"], [1, 2], "needs 2"),
    ],
)
def test_refusals(v, new, message):
    with pytest.raises(ValueError, match=message):
        learn(v)[0].matrix(new)


CODED = DATA.assign(code=DATA["k"].astype("category"), Sum=DATA["k"])


@pytest.mark.parametrize(
    ("v", "expected"),
    [
        ("np.where(old, age, 0)", DATA["old"] * DATA["age"]),
        ("I(old == True)", DATA["old"]),
        ("I(code != 2):age", (DATA["k"] != 2) * DATA["age"]),
        ("I(code.isin([1, 3]))", DATA["k"] != 2),
        ("I(Sum == 1)", DATA["k"] == 1),
    ],
)
def test_a_formula_sees_the_columns_own_values(v, expected):
    model, matrix = learn(v, CODED)
    np.testing.assert_allclose(matrix[:, 1], expected)
    np.testing.assert_allclose(model.matrix(CODED.iloc[:3])[0], matrix[:3])


@pytest.mark.parametrize("v", ["I(k != 1):age", "I(`k`.isin(['1', 2]))", "I('M' == sex) + age"])
def test_a_comparison_with_a_misspelt_group_is_refused(v):
    with pytest.raises(ValueError, match="as the column has it"):
        learn(v, DATA.assign(k=DATA["k"].astype(str).astype("category")))


@pytest.mark.parametrize(
    "term", ["I(age - age.mean())", "I(k >= np.median(k))", "sex:I(age / age.std())"]
)
def test_a_term_that_uses_other_rows_is_fitted_but_not_predicted_from(term):
    model, _ = learn(f"bs(wt, df=3) + {term}", DATA.rename(columns={"wt.kg": "wt"}))
    with pytest.raises(ValueError, match="depends on the other rows"):
        model.matrix(DATA.iloc[:5])


def test_a_column_is_not_taken_for_the_intercept():
    with pytest.raises(ValueError, match="for its intercept"):
        learn("Intercept + sex", DATA.assign(Intercept=DATA["age"]))


def test_a_row_of_a_frame_is_one_point():
    model, matrix = learn("center(age) * sex + old")
    np.testing.assert_allclose(model.matrix(DATA.iloc[4])[0], matrix[[4]])
