import math
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from results.handmade import HOSTILE, make_study

from npcausal.inference import rounding
from npcausal.results.report import Grid, Report, as_text


def test_the_header_describes_the_design():
    plain = repr(make_study(n=1200).fit()).splitlines()
    assert plain[:2] == ["Effects", "n = 1,200, 5 folds, 95% intervals"]
    full = repr(make_study(repeats=2, design="weights and clusters").fit(ci_level=0.975))
    assert (
        "n = 300, 20 clusters, sampling weights, 5 folds, 2 repeats, 97.5% intervals (t, " in full
    )


def test_notes_follow_the_table_and_its_ratios():
    study = make_study(binary=True)
    study.sample = replace(study.sample, notes=("Dropped 3 rows.",))
    fit = study.fit(notes=["Poor overlap."])
    assert repr(fit).endswith("Note: Dropped 3 rows.\nNote: Poor overlap.")
    assert "Poor overlap." in fit.ratios()._repr_html_()


def test_printed_numbers_are_the_tables():
    fit = make_study().fit()
    printed = [float(cell) for cell in repr(fit).splitlines()[-1].split()[1:5]]
    assert printed == pytest.approx(fit.res.iloc[-1, :4].tolist(), abs=fit.effect.se / 100)


@pytest.mark.parametrize(
    ("est", "se", "printed"),
    [
        (3.41234, 0.4871, "3.412"),
        (8123.4, 1130.0, "8123"),
        (1e9 + 0.123456, 0.05, "1000000000.1235"),
        (3.41234e-12, 4.8e-13, "3.412e-12"),
        (3.41234e150, 4.8e149, "3.412e+150"),
        (-1e-9, 0.5, "0.000"),
        (1.0, 1e-17, "1"),
        (math.nan, math.nan, "nan"),
    ],
)
def test_digits_follow_the_standard_error(est, se, printed):
    assert rounding.number(est, rounding.format_for(est, se)) == printed


def test_labels_stay_text_in_html():
    fit = make_study(arms=HOSTILE, names=HOSTILE, binary=True).fit(notes=["<i>note</i>"])
    for result in (fit, fit.ratios(), fit.diagnostics):
        root = ElementTree.fromstring(result._repr_html_())
        assert {"tex2jax_ignore", "mathjax_ignore"} <= set(root.get("class").split())
        assert not {"b", "i"} & {element.tag for element in root.iter()}
        assert all(label in "".join(root.itertext()) for label in HOSTILE)


def test_wide_and_control_characters_keep_columns_aligned():
    grid = Grid(["", "n"], [["治療", "1"], ["a\nb", "2"], ["x", "3"]])
    assert as_text(Report("T", "", [grid])).splitlines()[3:] == ["治療  1", r"a\nb  2", "x     3"]


@pytest.mark.parametrize(
    ("strength", "bounded", "printed"), [(5, True, False), (0.3, True, True), (0.05, False, True)]
)
def test_the_robust_set_is_printed_when_it_matters(strength, bounded, printed):
    fit = make_study().iv_fit(strength)
    assert fit.effect.est in fit.robust_ci
    assert fit.robust_ci.bounded == bounded
    assert ("robust_ci" in repr(fit)) == ("robust_ci" in fit._repr_html_()) == printed
