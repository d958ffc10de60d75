"""The integral of a squared density."""

from functools import partial
from types import SimpleNamespace
from typing import Unpack

import numpy as np

from npcausal._typing import Columns
from npcausal.crossfit.engine import cross_fit
from npcausal.crossfit.options import Options
from npcausal.data.read_points import read_points
from npcausal.densities.misfit import estimate_if_misfit
from npcausal.densities.requirements import require_density
from npcausal.estimators.keywords import DensityKeywords, shared_keywords
from npcausal.estimators.shared import design_keywords
from npcausal.influence import density_squared
from npcausal.results.fit import Fit

_FROM_PAIRS = (
    "The density learner does not follow the shape of z, as happens at a curved edge, so the "
    "estimate comes from the distances between close pairs of rows instead."
)


@shared_keywords
def integrated_density_squared(z: Columns, **options: Unpack[DensityKeywords]) -> Fit:
    """Estimate ∫p², the mean height of the density p of `z`.

    The estimand is ∫p(z)² dz = E{p(Z)}, in units of one over the product of the columns' units.
    It assumes that `z` has a square-integrable density, perhaps rounded, and that rows (or
    clusters) are independent. The interval also needs the density learner to capture the shape
    of p, which takes many more rows with each further column.

    By default each training fold is halved and a density is fitted to each half, which removes
    the downward bias of the one-step estimator and keeps the interval valid at the uniform.
    ``calibrate=False`` or ``nsplits=1`` gives the textbook 2Pₙp̂ − ∫p̂². Nothing is divided by,
    so `clip` has no effect.

    In two or three dimensions, where the default learner cannot follow the density (at a curved
    edge, say), the estimate comes from close pairs of rows instead, and a note says so.

    Parameters
    ----------
    z : array, frame, column name or list of column names
        One to ten continuous variables, with a row per observation.
    **options

    Returns
    -------
    Fit
        One row, ``Integrated squared density``.

    Raises
    ------
    ValueError
        If a column is constant, discrete or has a point mass, or if columns are collinear.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import integrated_density_squared
    >>> z = np.random.default_rng(0).exponential(size=2000)
    >>> low, high = integrated_density_squared(z).effect.ci()
    >>> 0.45 < low < 1 / 2 < high < 0.55
    True
    """
    settings = Options(**options)
    sample = read_points(z, **design_keywords(settings))
    require_density(sample)
    # The correction needs rows that neither half has seen.
    calibrate = settings.calibrate and settings.nsplits > 1
    estimand = SimpleNamespace(
        learn=partial(density_squared.learn, calibrate=calibrate),
        score=density_squared.score,
        plugin=density_squared.plugin,
        finish=density_squared.finish,
    )
    fitted = cross_fit(estimand, sample, settings)
    name, estimates, notes = density_squared.NAME, fitted.estimates, fitted.notes
    if calibrate and settings.density_learner is None:
        rng = np.random.default_rng(settings.random_state)
        paired = estimate_if_misfit(estimates[name], sample, settings.repeats, rng)
        if paired is not None:
            estimates = {name: paired.with_plugin(estimates[name].plugin)}
            notes = [*notes, _FROM_PAIRS]
    return Fit(name, estimates, sample, fitted.splits, settings.ci_level, notes=notes)
