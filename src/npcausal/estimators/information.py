"""Entropy and mutual information."""

from collections.abc import Mapping
from typing import Any, Unpack

from npcausal._checks import is_flag
from npcausal._typing import Columns
from npcausal.crossfit.engine import cross_fit
from npcausal.crossfit.options import Options
from npcausal.data.variables import read_variables
from npcausal.densities.grid import Grid
from npcausal.densities.information_limits import require_entropy
from npcausal.densities.mixed import Block
from npcausal.estimators.keywords import DensityKeywords, shared_keywords
from npcausal.estimators.shared import design_keywords, refuse_clip
from npcausal.inference.quadratic import SquaredDistance
from npcausal.influence.information import Entropies, EntropiesOnGrid
from npcausal.results.fit import Fit


@shared_keywords
def entropy(z: Columns, *, discrete: bool | None = None, **options: Unpack[DensityKeywords]) -> Fit:
    """Estimate the entropy of `z`, in nats.

    The estimand is −E log p(Z), where p is a probability for discrete columns and a density for
    continuous ones. Multiplying a continuous column by c adds log |c|. It assumes independent
    rows (or clusters) and a finite variance of log p(Z).

    By default the learner's fit is used only within the cells of a grid, whose counts give the
    rest. That removes most of the one-step estimator's upward bias and keeps the interval valid
    at the uniform. ``calibrate=False`` or ``nsplits=1`` gives the textbook −Pₙ log p̂. Nothing is
    divided by, so `clip` can only be 0.

    Parameters
    ----------
    z : array, frame, column name or list of column names
        Any discrete variables, and up to ten continuous ones, with a row per observation.
    discrete : bool, optional
        Whether numbers are categories. By default those with few distinct values are, and a note
        says so. Text, booleans and categoricals always are.
    **options

    Returns
    -------
    Fit
        One row, ``Entropy``. Divide it by ``np.log(2)`` for bits.

    Raises
    ------
    ValueError
        If a column is constant, if continuous ones have a point mass or are collinear, or if
        over a quarter of the rows are in rare categories.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import entropy
    >>> rng = np.random.default_rng(0)
    >>> low, high = entropy(rng.exponential(size=2000)).effect.ci()
    >>> 0.9 < low < 1 < high < 1.1
    True
    >>> round((entropy(rng.choice(list("ACGT"), 2000)).effect / np.log(2)).est, 2)
    2.0
    """
    settings = Options(**options)
    refuse_clip(settings, "entropy")
    return _fit("Entropy", {"z": z}, [discrete], settings)


@shared_keywords
def mutual_information(
    x: Columns,
    y: Columns,
    *,
    discrete: bool | tuple[bool | None, bool | None] | None = None,
    **options: Unpack[DensityKeywords],
) -> Fit:
    """Estimate the mutual information of `x` and `y`, in nats.

    The estimand is E log[p(X, Y) / {p(X) p(Y)}] = H(X) + H(Y) − H(X, Y). It is zero exactly when
    X and Y are independent, and no one-to-one change of either alters it. It assumes independent
    rows (or clusters), and that no continuous part of one variable is a function of the other.

    The method is that of `entropy`, and its interval stays valid under independence. There the
    estimate is as often below zero as above, while the interval is cut off at zero.
    ``calibrate=False`` or ``nsplits=1`` gives the textbook mean of the fitted log ratio, with
    its plain interval. `clip` can only be 0.

    Parameters
    ----------
    x, y : array, frame, column name or list of column names
        Each has one or more columns, discrete or continuous; at most ten continuous ones in all.
    discrete : bool or a pair of them, optional
        Whether numbers are categories: in both, or in `x` and in `y`. By default those with few
        distinct values are, and a note says so. Text, booleans and categoricals always are.
    **options

    Returns
    -------
    Fit
        One row, ``Mutual information``. Its p-value is a conservative test of independence.

    Raises
    ------
    ValueError
        As for `entropy`, and if a continuous column of `y` is a monotone function of one of `x`.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal import mutual_information
    >>> rng = np.random.default_rng(0)
    >>> x, noise = rng.normal(size=(2, 2000))
    >>> low, high = mutual_information(x, x + noise).effect.ci()
    >>> bool(low < np.log(2) / 2 < high)
    True
    >>> mutual_information(rng.choice(["red", "green"], 2000), x).effect.ci()[0]
    0.0
    """
    settings = Options(**options)
    refuse_clip(settings, "mutual_information")
    pair = list(discrete) if isinstance(discrete, tuple | list) else [discrete] * 2
    return _fit("Mutual information", {"x": x, "y": y}, pair, settings)


def _fit(name: str, arguments: Mapping[str, Columns], discrete: list[Any], options: Options) -> Fit:
    """Estimate the entropy of one argument, or the mutual information of two."""
    if len(discrete) != len(arguments) or not all(
        each is None or is_flag(each) for each in discrete
    ):
        pair, given = (", or a pair", discrete) if len(arguments) == 2 else ("", discrete[0])
        raise ValueError(f"discrete must be True, False or None{pair}; got {given!r:.60}.")
    kinds = dict(zip(arguments, discrete, strict=True))
    sample, layouts = read_variables(arguments, kinds, **design_keywords(options))
    joint = Block(layouts)
    if options.density_learner is not None and not joint.continuous:
        raise ValueError(
            "Every column is discrete, so density_learner would go unused. Leave it out, or pass "
            "discrete=False for numbers that are measurements."
        )
    require_entropy(sample, joint)
    parts = [(1, Block([layout])) for layout in layouts]
    terms = tuple(parts) if len(parts) == 1 else (*parts, (-1, joint))
    # The corrections need rows that the learner has not seen.
    is_corrected, estimand = options.calibrate and options.nsplits > 1, Entropies(name, terms)
    if is_corrected:
        estimand = EntropiesOnGrid(name, terms, Grid.of(sample, layouts))
    fitted = cross_fit(estimand, sample, options)
    found = fitted.estimates[name]
    if is_corrected and (len(layouts) == 2 or not joint.continuous):  # it cannot be negative
        one_sided = found.pval / 2 if found.est > 0 else 1 - found.pval / 2
        found = SquaredDistance(found.expansion, zero_pvalue=one_sided)
    title = f"{name}, in nats"
    return Fit(title, {name: found}, sample, fitted.splits, options.ci_level, notes=fitted.notes)
