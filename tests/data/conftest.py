import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def study() -> pd.DataFrame:
    """A small confounded study with two numeric covariates and a text one."""
    rng = np.random.default_rng(1)
    n = 200
    age, score = rng.integers(20, 70, n).astype(float), rng.normal(size=n)
    a = rng.binomial(1, 1 / (1 + np.exp(-score / 2)))
    return pd.DataFrame(
        {
            "y": a + score + age / 20 + rng.normal(size=n),
            "a": a,
            "age": age,
            "score": score,
            "region": rng.choice(["west", "east", "north"], n),
        }
    )
