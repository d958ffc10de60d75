"""Cross-fit an estimand whose influence function the caller has derived."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Unpack

import numpy as np

from npcausal._typing import Columns, FloatArray
from npcausal.crossfit.engine import cross_fit
from npcausal.crossfit.options import Options
from npcausal.data.sample import Sample
from npcausal.estimators.keywords import AllKeywords, shared_keywords
from npcausal.estimators.shared import sample_from
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import (
    Estimand,
    Propensity,
    Regression,
    Request,
    Response,
    Uncorrected,
    WithinFold,
)
from npcausal.results.fit import Fit


@shared_keywords
def fit_estimand(
    estimand: Estimand,
    y: Columns,
    a: Columns,
    x: Columns = None,
    *,
    z: Columns = None,
    **options: Unpack[AllKeywords],
) -> Fit:
    """Estimate an estimand given by three functions, with the engine of the built-in ones.

    The estimand is whatever `finish` makes of the scores' means. The interval assumes that the
    scores are its uncentred influence function, which `check_influence` can test, and that the
    nuisances are estimated well.

    Parameters
    ----------
    estimand : object or module
        ``learn(sample)`` returns a dict of requests, such as `Propensity` and `Regression`.
        ``score(sample, **nuisances)`` gets each fold's held-out rows, with each request's values
        as rows × columns, and returns a dict of uncentred scores. ``finish(means, sample)`` gets
        their means, each an `Estimate`, and returns the table's rows as a dict. An optional
        ``plugin``, with the arguments and names of `score`, gives ``fit.plugin``.
    y, a, x, z : arrays or column names
        The outcome, the treatment, covariates and an optional binary instrument.
    **options

    Returns
    -------
    Fit
        The last row is the headline.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal.protocol import Propensity, Regression, fit_estimand
    >>> class TreatEveryone:
    ...     def learn(self, s):
    ...         return {"pi": Propensity(s.a, s.arms), "mu": Regression(s.y, s.a, s.arms)}
    ...
    ...     def score(self, s, pi, mu):
    ...         return {"gain": mu[:, 1] + s.a * (s.y - mu[:, 1]) / pi[:, 1] - s.y}
    ...
    ...     def finish(self, means, s):
    ...         return means
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=1000), rng.integers(2, size=1000)
    >>> round(fit_estimand(TreatEveryone(), 2 * a + x + rng.normal(size=1000), a, x).effect.est)
    1
    """
    if absent := [name for name in ("learn", "score", "finish") if not hasattr(estimand, name)]:
        raise TypeError(
            f"An estimand needs the functions learn, score and finish, but {estimand!r:.60} has "
            f"no {' or '.join(absent)}. For an expression, use npcausal.calculus.estimate."
        )
    settings = Options(**options)
    sample = sample_from(y, a, x, settings, z=z)
    requests = _checked_requests(estimand.learn(sample), sample, settings)
    checked = SimpleNamespace(
        learn=lambda _: requests,
        score=lambda s, **nuisances: _checked_scores(estimand.score(s, **nuisances), s),
        plugin=getattr(estimand, "plugin", lambda *_, **__: {}),
        finish=lambda means, s: _checked_rows(estimand.finish(means, s)),
    )
    if not _rehearsal_is_linear(checked, requests, sample):
        requests |= {
            n: replace(r, linear=False) for n, r in requests.items() if isinstance(r, Regression)
        }
    fitted = cross_fit(checked, sample, settings)
    title = "One-step estimate"
    return Fit(
        title, fitted.estimates, sample, fitted.splits, settings.ci_level, None, fitted.notes
    )


def _checked_requests(requests: object, sample: Sample, options: Options) -> dict[str, Request]:
    if not isinstance(requests, Mapping) or not all(
        isinstance(r, Request) for r in requests.values()
    ):
        raise TypeError(
            "learn must return a dict whose values are Propensity, Regression, Response or "
            f"WithinFold requests; got {requests!r:.60}."
        )
    for name, request in requests.items():
        if isinstance(request, Propensity | Regression | Response):
            arms = np.asarray(request.arms)
            valid = arms.dtype.kind in "iu" and np.isin(arms, range(len(request.labels))).all()
            if not valid or arms.shape != (len(sample),):
                raise ValueError(
                    f"The arms of {name!r} need an integer for each of {len(sample):,} rows, "
                    f"from 0 to {len(request.labels) - 1}: its position in the labels."
                )
    if options.ps is not None and sum(isinstance(r, Propensity) for r in requests.values()) != 1:
        raise ValueError("ps needs an estimand with exactly one Propensity. Leave it out.")
    return dict(requests)


def _checked_scores(scores: object, sample: Sample) -> dict[str, FloatArray]:
    if not isinstance(scores, Mapping) or not scores:
        raise TypeError(f"score must return a dict of arrays by name; got {scores!r:.60}.")
    for name, values in scores.items():
        if np.shape(values) != (len(sample),):
            raise ValueError(
                f"The score {name!r} has shape {np.shape(values)}, but needs one value for each of "
                f"{len(sample):,} rows. A nuisance has a column for each arm, as in mu[:, 1]."
            )
    return dict(scores)


def _checked_rows(rows: object) -> dict[str, Estimate]:
    if not isinstance(rows, Mapping) or {isinstance(row, Estimate) for row in rows.values()} != {
        True
    }:
        raise TypeError(f"finish must return a dict of Estimate objects; got {rows!r:.60}.")
    if undefined := [name for name, row in rows.items() if not np.isfinite(row.est)]:
        raise ValueError(
            f"{undefined[0]} is infinite or undefined. A score may divide by zero, or use an "
            "outcome that is missing."
        )
    return {str(name): row for name, row in rows.items()}


def _rehearsal_is_linear(estimand: Any, requests: Mapping[str, Request], sample: Sample) -> bool:
    """Score made-up nuisances, which finds mistakes before any fit.

    Return whether the scores' slopes in the regressions stay the same when the regressions and
    the outcome change, as the second-order correction needs.
    """
    if any(isinstance(request, WithinFold | Uncorrected) for request in requests.values()):
        return False  # nothing is known of their values
    rng, n = np.random.default_rng(0), len(sample)
    fixed, ranges = {}, {}
    for name, request in requests.items():
        if isinstance(request, Regression):
            width = len(request.labels) * request.targets.shape[1]
            ranges[name] = np.nanmin(request.target), np.nanmax(request.target), (n, width)
        elif isinstance(request, Propensity):
            fixed[name] = rng.dirichlet(np.full(len(request.labels), 10), n)
        else:
            fixed[name] = rng.uniform(0.5, 1, (n, 1))
    first, second = ({name: rng.uniform(*each) for name, each in ranges.items()} for _ in range(2))
    middle = {name: (first[name] + second[name]) / 2 for name in ranges}
    shuffled = sample.y.copy()
    shuffled[sample.observed] = rng.permutation(sample.y[sample.observed])

    def scores(rows: Sample, regressions: Mapping[str, FloatArray]) -> FloatArray:
        with np.errstate(all="ignore"):
            return np.array(list(estimand.score(rows, **fixed, **regressions).values()), float)

    other = replace(sample, y=shuffled)
    here = scores(sample, middle) - scores(sample, first)
    there = scores(other, second) - scores(other, middle)
    return bool(np.all(np.abs(here - there) <= 1e-6 * np.abs(here).max(axis=1, keepdims=True)))
