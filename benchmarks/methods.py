"""The estimators under comparison, behind one signature: ``method(draw, estimand, seed)``."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import doubleml
import numpy as np
import pandas as pd
from doubleml.utils import PSProcessorConfig
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from benchmarks.simulation import Array, Draw, Estimand

FOLDS = 5


class Answer(NamedTuple):
    """An estimate with its standard error and 95% interval."""

    est: float
    se: float
    ci_ll: float
    ci_ul: float


Method = Callable[[Draw, Estimand, int], Answer]


class Learners(NamedTuple):
    regressor: BaseEstimator
    classifier: BaseEstimator

    def for_outcome(self, y: Array) -> BaseEstimator:
        return self.classifier if np.isin(y, (0, 1)).all() else self.regressor


def lightgbm(threads: int = 1, **settings: float) -> Learners:
    shared = {"verbose": -1, "n_jobs": threads, **settings}
    return Learners(LGBMRegressor(**shared), LGBMClassifier(**shared))


REGULARISED_LIGHTGBM = lightgbm(learning_rate=0.05, num_leaves=8, min_child_samples=30)
FOREST = Learners(RandomForestRegressor(), RandomForestClassifier())
LINEAR = Learners(LinearRegression(), LogisticRegression())


def fit_npcausal(
    draw: Draw,
    estimand: Estimand,
    seed: int,
    *,
    learners: Learners | None = None,
    n_jobs: int = 1,
    **options: Any,
) -> Answer:
    """npcausal with its defaults, apart from ``learners`` and ``options``."""
    import npcausal  # Here, so that the peers can run while the library is being edited.

    if learners is not None:
        options["outcome_learner"] = learners.for_outcome(draw.y)
        options["treatment_learner"] = learners.classifier
        if estimand == "ivlate":
            options["instrument_learner"] = learners.classifier
    data = (draw.y, draw.a, draw.z, draw.x) if estimand == "ivlate" else (draw.y, draw.a, draw.x)
    fit = getattr(npcausal, estimand)(
        *data, random_state=seed, n_jobs=n_jobs, progress=False, **draw.options, **options
    )
    arms = np.unique(draw.a)
    effect = fit.effect if len(arms) == 2 else fit[f"E{{Y({arms[-1]})-Y({arms[0]})}}"]
    return Answer(*map(float, (effect.est, effect.se, *effect.ci())))


def fit_oracle(draw: Draw, estimand: Estimand, seed: int) -> Answer:
    """The one-step estimator with the true nuisances, written independently of npcausal."""
    assigned = draw.z if estimand == "ivlate" else draw.a

    def contrast(target: Array, means: Array) -> Array:
        scores = means.copy()
        cells = np.arange(len(target)), assigned
        scores[cells] += (target - means[cells]) / draw.propensity[cells]
        return scores[:, -1] - scores[:, 0]

    if estimand == "att":
        odds = draw.propensity[:, 1] / draw.propensity[:, 0]
        numerator = np.where(draw.a == 1, 1, -odds) * (draw.y - draw.outcome_mean[:, 0])
        denominator = draw.a
    else:
        numerator = contrast(draw.y, draw.outcome_mean)
        denominator = contrast(draw.a, draw.treatment_mean) if estimand == "ivlate" else 1.0
    est = numerator.mean() / np.mean(denominator)
    influence = (numerator - est * denominator) / np.mean(denominator)
    return _wald(est, influence.std(ddof=1) / np.sqrt(len(influence)))


def fit_doubleml(
    draw: Draw, estimand: Estimand, seed: int, *, learners: Learners, **options: Any
) -> Answer:
    """DoubleML's model for the estimand, with its defaults apart from ``options``."""
    np.random.seed(seed)  # noqa: NPY002  DoubleML draws its folds from the global generator.
    x = draw.x
    if isinstance(x, pd.DataFrame):
        x = pd.get_dummies(x).to_numpy(float)
    data = doubleml.DoubleMLData.from_arrays(x, draw.y, draw.a, draw.z)
    shared = {"ml_g": learners.for_outcome(draw.y), "ml_m": learners.classifier, "n_folds": FOLDS}
    shared |= options
    last_arm = draw.a.max()
    if estimand == "ivlate":
        # A user would declare one-sided noncompliance, without which a classifier sees one class.
        subgroups = {
            "always_takers": bool(draw.a[draw.z == 0].any()),
            "never_takers": not draw.a[draw.z == 1].all(),
        }
        model = doubleml.DoubleMLIIVM(data, ml_r=learners.classifier, subgroups=subgroups, **shared)
    elif last_arm > 1:
        model = doubleml.DoubleMLAPOS(data, treatment_levels=[0, last_arm], **shared)
        contrast = model.fit().causal_contrast(reference_levels=0)
        return _wald(contrast.thetas[0], contrast.ses[0])
    else:
        model = doubleml.DoubleMLIRM(data, score="ATE" if estimand == "ate" else "ATTE", **shared)
    model.fit()
    return _wald(model.coef[0], model.se[0])


def _wald(est: float, se: float) -> Answer:
    margin = ndtri(0.975) * se
    return Answer(*map(float, (est, se, est - margin, est + margin)))


METHODS: dict[str, Method] = {
    "npcausal": fit_npcausal,
    "oracle": fit_oracle,
    "doubleml_stock": partial(fit_doubleml, learners=lightgbm()),
    "doubleml_regularised": partial(fit_doubleml, learners=REGULARISED_LIGHTGBM),
}

fit_doubleml_isotonic: Method = partial(
    fit_doubleml,
    learners=lightgbm(),
    ps_processor_config=PSProcessorConfig(calibration_method="isotonic"),
)
