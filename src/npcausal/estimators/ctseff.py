"""The average effect curve of a continuous treatment."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from npcausal._checks import check_count, check_flag, finite_vector
from npcausal._typing import Columns, FloatArray
from npcausal.crossfit.engine import cross_fit
from npcausal.crossfit.library import library_for
from npcausal.crossfit.options import Options
from npcausal.crossfit.parallel import one_thread
from npcausal.crossfit.record import Split
from npcausal.curves.bandwidth import (
    DEFAULT_PENALTY,
    Neighbours,
    bandwidth_risks,
    default_bandwidths,
)
from npcausal.curves.local_fit import Curve
from npcausal.curves.support import Support, check_events
from npcausal.curves.weights import complete_split
from npcausal.data.dose import LEAST_DOSES
from npcausal.data.sample import Sample
from npcausal.estimators.keywords import DoseKeywords, shared_keywords
from npcausal.estimators.shared import dose_sample_from
from npcausal.influence import ctseff as estimand
from npcausal.results.curve_fit import CurveFit

_LEAST_ROWS, _LEAST_CLUSTERS, _MOST_POINTS = 50, 10, 10_000


@shared_keywords
def ctseff(
    y: Columns,
    a: Columns,
    x: Columns = None,
    *,
    bw_seq: ArrayLike | None = None,
    n_pts: int = 100,
    a_rng: ArrayLike | None = None,
    debias: bool = True,
    **options: Unpack[DoseKeywords],
) -> CurveFit:
    """Estimate the dose-response curve E{Y(a)}, the mean outcome if everyone had dose a.

    It assumes that `x` holds all confounders, that people of every kind could have had each
    dose shown, and that the curve is smooth. A cross-fitted doubly robust pseudo-outcome is
    smoothed over the dose (Kennedy, Ma, McHugh and Small 2017), and the smoothing bias is
    corrected, so that the bands are for the curve itself.

    `outcome_learner` and `missingness_learner` get the dose as a column after those of `x`.
    `treatment_learner` is a regressor for the mean and spread of the dose's normal score, and
    `density_learner` fits its scaled residuals. `clip` bounds the dose's conditional density
    relative to its marginal one, and `calibrate` gives the weights mean one at every dose
    and corrects the outcome regression for the imbalance that they leave.

    Parameters
    ----------
    y : array or column name
        The outcome, continuous or binary.
    a : array or column name
        The dose: numbers with at least ten distinct values and no large point mass.
    x : array, frame or list of column names, optional
        Covariates measured before the dose.
    bw_seq : float or array, optional
        Bandwidths to choose from by leave-one-out risk: standard deviations of a Gaussian
        kernel, in units of the dose. By default 30 that suit the data, whose risks include a
        small penalty on narrow windows.
    n_pts : int, default 100
        The number of evenly spaced doses at which to report the curve.
    a_rng : (float, float), optional
        The lowest and highest of them. The default is the 5th to the 95th percentile, less
        stretches with hardly any rows and doses that much of the population could not have had.
    debias : bool, default True
        Correct the smoothing bias. Without that, as in R, the curve is less noisy, but the
        bands are for a smoothed curve and miss the true one where it bends.
    **options

    Returns
    -------
    CurveFit
        ``res`` has the curve with pointwise intervals, ``res_uniform`` with a uniform band.
        ``at(dose)`` is one point, ready for contrasts, and ``bw_risk`` the bandwidths' risks.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import ctseff
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=1000)
    >>> a = x / 2 + rng.normal(size=1000)
    >>> fit = ctseff(np.sin(a) + x + rng.normal(size=1000), a, x)
    >>> band = fit.res_uniform
    >>> bool(np.sin(band["a_vals"]).between(band["ci_ll"], band["ci_ul"]).all())
    True
    """
    settings = Options(**options)
    check_flag("debias", debias)
    check_count("n_pts", n_pts, 2, _MOST_POINTS)
    bandwidths = None if bw_seq is None else _checked_bandwidths(bw_seq)
    sample = dose_sample_from(y, a, x, settings)
    _check_sample(sample, settings)
    doses: FloatArray | None = None
    if a_rng is not None:
        doses = np.linspace(*_checked_range(a_rng, sample), n_pts)

    fitted = cross_fit(estimand, sample, settings)
    with one_thread():
        completed = [complete_split(split, sample, settings) for split in fitted.splits]
        splits, added = [split for split, _ in completed], [each for _, each in completed]
        neighbours, notes = Neighbours.of(sample), list(fitted.notes)
        support = Support.of(sample, neighbours, _stacked(splits, "unreached").mean(axis=0))
        if doses is None:
            doses = support.default_doses(n_pts, notes)
        notes += support.check(doses, settings.allow_poor_overlap)

        if bandwidths is None:
            bandwidths = default_bandwidths(sample, neighbours)
        # A narrower a_rng has too few rows to choose by, and should not change the curve.
        span = min(doses[0], support.central[0]), max(doses[-1], support.central[1])
        # What the mean of μ over all rows adds to each fold's m, at the nodes.
        nodes, m_errors = estimand.nodes(sample), list(fitted.estimates.values())
        by_repeat = np.transpose([error.by_repeat for error in m_errors])
        shift = [np.interp(sample.dose, nodes, errors) for errors in by_repeat]
        xi, m = (_stacked(splits, name) + shift for name in ("pseudo_outcome", "m"))
        penalty = DEFAULT_PENALTY if bw_seq is None else 0.0
        risks = bandwidth_risks(xi, sample, neighbours, bandwidths, span, penalty)
        if bw_seq is not None:
            notes += _bandwidth_notes(bandwidths, risks, default_bandwidths(sample, neighbours))
        curve = Curve(
            dose=sample.dose,
            xi=xi,
            m=m,
            weight=_stacked(splits, "weight").mean(axis=0),
            nodes=nodes,
            deviations=np.array([error.influence for error in m_errors]) + np.stack(added, axis=1),
            units=sample.units,
            neighbours=neighbours,
            bandwidth=float(bandwidths[risks.argmin()]),
            degree=2 if debias else 1,
        )
        notes += check_events(sample, doses, neighbours.usable(curve.bandwidth, doses))
        bw_risk = pd.DataFrame({"bw": bandwidths, "risk": risks})
        return CurveFit(curve, doses, support, bw_risk, sample, splits, settings.ci_level, notes)


def _stacked(splits: list[Split], name: str) -> FloatArray:
    return np.array([split.nuisances[name].values[:, 0] for split in splits])


def _check_sample(sample: Sample, settings: Options) -> None:
    seen, clusters = sample.observed, sample.units.clusters
    sizes = [("rows", int(seen.sum()), _LEAST_ROWS)]
    sizes.append(("distinct doses", len(np.unique(sample.dose[seen])), LEAST_DOSES))
    if clusters is not None:
        sizes.append(("clusters", len(np.unique(clusters[seen])), _LEAST_CLUSTERS))
    for what, count, least in sizes:
        if count < least:
            raise ValueError(
                f"`y` is observed in {count} {what}, but a dose-response curve needs at least "
                f"{least}. Group the dose into a few arms and use `ate`."
            )
    # These refuse classifiers, which the folds would otherwise meet only after other fits.
    library_for("treatment", "continuous", sample, settings)
    library_for("outcome", "binary" if sample.binary_outcome else "continuous", sample, settings)


def _checked_bandwidths(bw_seq: ArrayLike) -> FloatArray:
    bandwidths = finite_vector(bw_seq)
    if not 1 <= len(bandwidths) <= _MOST_POINTS or bandwidths.min() <= 0:
        raise ValueError(
            f"bw_seq must be 1 to {_MOST_POINTS:,} positive numbers, in units of the dose; got "
            f"{bw_seq!r:.60}."
        )
    return bandwidths


def _checked_range(a_rng: ArrayLike, sample: Sample) -> tuple[float, float]:
    ends = finite_vector(a_rng)
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"a_rng must be two increasing doses, (low, high); got {a_rng!r:.60}.")
    low, high = sample.dose.min(), sample.dose.max()
    if ends[0] < low or ends[1] > high:
        raise ValueError(
            f"a_rng runs from {ends[0]} to {ends[1]}, but the doses only from {low} to {high}. "
            "Choose a range within them, or leave out a_rng."
        )
    return ends[0], ends[1]


def _bandwidth_notes(given: FloatArray, risks: FloatArray, usual: FloatArray) -> Iterator[str]:
    if not usual[0] <= (chosen := given[risks.argmin()]) <= usual[-1]:
        harm = "be needlessly wide" if chosen < usual[0] else "miss the curve where it bends"
        yield (
            f"The bandwidth from bw_seq is outside the default candidates, {usual[0]:.3g} to "
            f"{usual[-1]:.3g}, so the bands may {harm}."
        )
