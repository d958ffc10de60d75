"""A code such as 1e9 in a confounder must not undo the adjustment for it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import npcausal

CODE = 1e9


def assert_barely_moved(fit, data):
    """Fit with and without the code in three rows, and compare every estimate."""
    coded = data.assign(x=data["x"].mask(data.index.isin([5, 50, 500]), CODE))
    clean, spoiled = fit(data), fit(coded)
    assert "far beyond the rest" in str(spoiled)
    for name in clean:
        assert spoiled[name].est == pytest.approx(clean[name].est, abs=clean[name].se)
        assert spoiled[name].se == pytest.approx(clean[name].se, rel=0.5)
    # The weights alone can rescue an estimate, so check that the outcome model still sees x.
    before, after = (each.nuis.filter(regex="^mu") for each in (clean, spoiled))
    assert (after - before).abs().median().max() < 0.1


def test_dose_response_curve():
    x, other, dose_noise, noise = np.random.default_rng(0).normal(size=(4, 1000))
    dose = 0.5 * x + dose_noise
    data = pd.DataFrame({"y": dose + 3 * x + noise, "a": dose, "x": x, "other": other})
    data.loc[::10, "other"] = np.nan  # its flag comes after the dose's column
    assert_barely_moved(lambda d: npcausal.ctseff("y", "a", ["x", "other"], data=d), data)


def test_incremental_effects_over_two_times():
    rng, n = np.random.default_rng(0), 1000
    x = rng.normal(size=(n, 2))
    a = rng.binomial(1, expit(x))
    y = (a + 2 * x).sum(axis=1) + rng.normal(size=n)
    subject, time = np.divmod(np.arange(2 * n), 2)
    data = pd.DataFrame({"y": y[subject], "a": a.ravel(), "x": x.ravel(), "id": subject, "t": time})
    assert_barely_moved(lambda d: npcausal.ipsi("y", "a", ["x"], time="t", id="id", data=d), data)
