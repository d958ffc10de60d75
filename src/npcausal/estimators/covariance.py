"""The covariance of two variables that is left after adjusting for others."""

from functools import partial
from types import SimpleNamespace
from typing import Unpack

import numpy as np

from npcausal._typing import Columns
from npcausal.crossfit.engine import cross_fit
from npcausal.crossfit.options import Options
from npcausal.crossfit.pair_kernel import PairKernel
from npcausal.crossfit.parallel import one_thread
from npcausal.data.dose import read_amount
from npcausal.data.read import check_missing
from npcausal.data.sample import Sample
from npcausal.estimators.keywords import CovarianceKeywords, shared_keywords
from npcausal.estimators.shared import dose_sample_from, refuse_clip
from npcausal.influence import covariance
from npcausal.results.fit import Fit


@shared_keywords
def expected_conditional_covariance(
    y: Columns, a: Columns, x: Columns = None, **options: Unpack[CovarianceKeywords]
) -> Fit:
    """Estimate the covariance of `a` and `y` given `x`, averaged over `x`.

    The estimand is E{cov(A, Y | X)} = E[{A − E(A | X)}{Y − E(Y | X)}]. It is zero if A and Y are
    independent given X, though dependence of both signs can cancel. It needs no overlap and no
    causal assumption. The estimate is consistent if either regression is; the interval needs
    both, and a finite variance of the residuals' product.

    By default the product of the two regressions' errors is estimated and removed, from pairs of
    held-out rows and from refits to a quarter of the training rows. ``calibrate=False`` or
    ``nsplits=1`` gives the textbook Pₙ(A − π̂)(Y − μ̂).
    Nothing is divided by, so `clip` can only be 0, and ``missing="mar"`` is not offered.

    Parameters
    ----------
    y : array or column name
        One variable, continuous or binary. `outcome_learner` fits its regression.
    a : array or column name
        The other: any numbers, or two labels. `treatment_learner` fits its regression.
    x : array, frame or list of column names, optional
        The variables to adjust for: numbers, text, categories or dates, with gaps.
    **options

    Returns
    -------
    Fit
        One row, ``E{cov(A,Y|X)}``. `nuis` has ``pi`` = E(A | X) and ``mu`` = E(Y | X).

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import expected_conditional_covariance
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(1000, 3))
    >>> a = np.abs(x[:, 0]) + rng.normal(size=1000)
    >>> y = 2 * a + x[:, 0] ** 2 + rng.normal(size=1000)
    >>> round(expected_conditional_covariance(y, a, x).effect.est)
    2
    """
    settings = Options(**options)
    refuse_clip(settings, "expected_conditional_covariance")
    check_missing(settings.missing, ("raise", "drop"))
    read_a = partial(read_amount, reference=settings.reference, treated=settings.treated)
    sample = dose_sample_from(y, a, x, settings, read_a=read_a)
    kernel = _kernel(sample, settings)
    estimand = SimpleNamespace(
        learn=partial(covariance.learn, extrapolate=kernel is not None),
        score=partial(covariance.score, smooth=kernel),
        plugin=covariance.plugin,
        finish=covariance.finish,
    )
    fitted = cross_fit(estimand, sample, settings)
    title = "Expected conditional covariance"
    return Fit(
        title, fitted.estimates, sample, fitted.splits, settings.ci_level, notes=fitted.notes
    )


def _kernel(sample: Sample, options: Options) -> PairKernel | None:
    if not (options.calibrate and options.nsplits > 1 and len(sample.x.informative)):
        return None
    n_folds = options.nsplits
    if options.splitter is not None:
        n_folds = options.splitter.get_n_splits(sample.x.matrix, sample.y, sample.units.codes)
    elif sample.fold_labels is not None:
        n_folds = int(sample.fold_labels.max()) + 1
    with one_thread():
        return PairKernel(sample, np.column_stack([sample.y, sample.dose]), n_folds)
