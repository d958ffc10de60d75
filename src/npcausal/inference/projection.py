"""Project doubly robust scores F on a working model g(b'β), by weighted least squares.

    β = argmin E Σ_k w_k{F_k − g(b_k'β)}²,    φ = M⁻¹ Σ_k w_k ∇g_k (F_k − g_k),
    M = E Σ_k w_k {∇g_k ∇g_k' − (F_k − g_k) ∇²g_k}.

A subject may have several rows k, one per regime. The model need not be true.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import least_squares

from npcausal._roots import gram_root
from npcausal._typing import FloatArray, IntArray
from npcausal.data.sample import Units
from npcausal.inference import variance
from npcausal.inference.coefficients import Coefficients, Reliance, membership
from npcausal.inference.estimate import Estimate
from npcausal.inference.linear import Expansion
from npcausal.inference.links import LINKS, checked_link

# Below this leverage, a few terms of a geometric series invert I − H as well as a solver does.
_LIGHT, _SERIES_TERMS = 0.05, 5


def project(
    scores: FloatArray,
    design: FloatArray,
    units: Units,
    names: Sequence[str],
    *,
    link: str = "identity",
    weights: FloatArray | None = None,
    jackknife: bool = True,
    noise: FloatArray | None = None,
    corrections: FloatArray | None = None,
    plugins: FloatArray | None = None,
) -> Coefficients:
    """Fit the working model in each repeat.

    Parameters
    ----------
    scores : repeats × subjects × regimes
    design : subjects × regimes × terms
    weights : broadcastable to subjects × regimes
        The known weights w, which multiply the sampling weights.
    jackknife : bool
        Use each independent unit's deletion effect as its influence (HC3, or CR3 with clusters),
        with Satterthwaite's degrees of freedom. Otherwise it is the plain sandwich.
    noise : broadcastable to subjects × regimes
        The scores' relative standard deviations, which matter only to the degrees of freedom.
    corrections : repeats × subjects × terms
        Added to each subject's Σ_k w_k b_k F_k, for the identity link.
    plugins : like `scores`
        The fitted means without their corrections, whose projection is the plug-in estimate.
    """
    if corrections is not None and checked_link(link) != "identity":
        raise ValueError("Corrections to the moments need the identity link.")
    n, regimes, _ = design.shape
    known = np.broadcast_to(1.0 if weights is None else weights, (n, regimes))
    shares = variance.row_shares(units)
    mass = shares[:, None] * known
    # Orthonormal terms make every step well conditioned, whatever the columns' scales.
    to_terms = whitening(design, mass)
    basis, codes = design @ to_terms, np.repeat(units.codes, regimes)
    added = np.zeros((len(scores), n, 1)) if corrections is None else corrections @ to_terms

    values, influence = [], []
    for score, correction in zip(scores, added, strict=True):
        beta = _solve(score, basis, mass, link) + shares @ correction
        gradient, residual, hessian = _derivatives(beta, score, basis, mass, link)
        equations = np.einsum("nk,nkp->np", known * residual, gradient) + correction
        if jackknife:
            equations = _deletion_effects(equations, gradient, mass, units)
        values.append(to_terms @ beta)
        sensitivity = np.linalg.solve(hessian, to_terms.T)
        influence.append((equations - shares @ equations) @ sensitivity)

    reliance, df = None, np.full(len(names), np.inf)
    if jackknife:
        loadings = gradient * (mass * (1.0 if noise is None else noise))[..., None] @ sensitivity
        reliance = Reliance.of(loadings.reshape(len(codes), -1), codes)
        df = reliance.df(np.eye(len(names)))
    by_term = zip(names, np.transpose(values), np.transpose(influence, (2, 0, 1)), df, strict=True)
    estimates = {
        name: Estimate(Expansion(value, phi.copy(), units, most_df=float(limit)), name)
        for name, value, phi, limit in by_term
    }
    if plugins is not None:
        with suppress(ValueError):  # fitted means outside the link's range have no projection
            plain = np.array([to_terms @ _solve(each, basis, mass, link) for each in plugins])
            estimates = {k: estimates[k].with_plugin(plain[:, j]) for j, k in enumerate(names)}
    return Coefficients(estimates, link, reliance)


def whitening(design: FloatArray, mass: FloatArray) -> FloatArray:
    """The matrix that makes the design's columns orthonormal under `mass`."""
    rows = (design * np.sqrt(mass)[..., None]).reshape(-1, design.shape[-1])
    root = gram_root(rows)
    if len(root) < root.shape[1] or np.any(np.abs(np.diag(root)) <= 1e-12 * variance.norm(root.T)):
        raise ValueError(
            "The rows that have weight do not determine every term of the working model. "
            "Use fewer terms."
        )
    return solve_triangular(root, np.eye(len(root)))


def refuse_lone_units(
    design: FloatArray, units: Units, names: Sequence[str], among: str = ""
) -> None:
    """Refuse, before any fit, a term that rests on one row or cluster, or on none.

    `among` says which rows these are, if they are only some of the sample's.
    """
    rows = (design * np.sqrt(variance.row_shares(units))[:, None, None]).reshape(-1, len(names))
    lengths = variance.norm(rows.T)
    rows = rows / np.where(lengths > 0, lengths, 1)
    _, sizes, axes = np.linalg.svd(gram_root(rows))
    kind = "row" if units.clusters is None else "cluster"

    def refusal(direction: FloatArray, basis: str) -> ValueError:
        return ValueError(
            f"The term {names[int(np.abs(direction).argmax())]!r} rests on {basis}{among}, so it "
            "has no standard error. Merge small groups, or use fewer terms."
        )

    if len(sizes) < len(names) or sizes[-1] < 1e-13:
        raise refusal(axes[-1], f"no {kind}")
    to_terms, codes = axes.T / sizes, np.repeat(units.codes, design.shape[1])
    rows = rows @ to_terms
    for unit in np.flatnonzero(np.bincount(codes, np.square(rows).sum(axis=1)) > 0.99):
        own = rows[codes == unit]
        leverages, directions = np.linalg.eigh(own.T @ own)
        if leverages[-1] > 1 - 1e-8:
            where = units.index[np.argmax(units.codes == unit)]
            raise refusal(to_terms @ directions[:, -1], f"a single {kind} (at index {where})")


def _solve(score: FloatArray, basis: FloatArray, mass: FloatArray, link: str) -> FloatArray:
    if link == "identity":
        return np.einsum("nk,nkp->p", mass * score, basis)
    g, flat, root = LINKS[checked_link(link)], basis.reshape(mass.size, -1), np.sqrt(mass.ravel())
    average = np.asarray(np.average(score, weights=mass))
    with np.errstate(all="ignore"):
        beta = g.predictor(average) * (mass.ravel() @ flat)
        if np.isfinite(beta).all():
            beta = least_squares(
                lambda b: root * (g.mean(flat @ b) - score.ravel()) / average,
                beta,
                lambda b: flat * (root * g.slope(g.mean(flat @ b)) / average)[:, None],
                method="lm",
                ftol=1e-14,
                max_nfev=200,
            ).x
            for _ in range(3):  # Newton's steps reach rounding error, or show that there is no root
                gradient, residual, hessian = _derivatives(beta, score, basis, mass, link)
                if not np.isfinite(hessian).all() or np.linalg.cond(hessian) > 1e12:
                    break
                step = np.linalg.solve(hessian, np.einsum("nk,nkp->p", mass * residual, gradient))
                beta = beta + step
                if np.abs(flat @ step).max() < 1e-7:
                    return beta
    allowed = "positive" if link == "log" else "between 0 and 1"
    raise ValueError(
        f"The {link} link needs means that are {allowed}, and the estimated means of some groups "
        "or regimes are not, so the coefficients are infinite. Use the identity link, or fewer "
        "terms."
    )


def _derivatives(
    beta: FloatArray, score: FloatArray, basis: FloatArray, mass: FloatArray, link: str
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """∇g, F − g and M."""
    g = LINKS[link]
    mean = g.mean(basis @ beta)
    slope, residual = g.slope(mean), score - mean
    weighted = basis * (mass * (slope**2 - residual * g.curvature(mean)))[..., None]
    return basis * slope[..., None], residual, np.tensordot(weighted, basis, ([0, 1], [0, 1]))


def _deletion_effects(
    equations: FloatArray, gradient: FloatArray, mass: FloatArray, units: Units
) -> FloatArray:
    """Inflate each unit's equations by (I − H)⁻¹, where H is its block of the hat matrix."""
    shares, codes = variance.row_shares(units), units.codes
    whiten = whitening(gradient, mass)
    rows = (gradient @ whiten * np.sqrt(mass)[..., None]).reshape(mass.size, -1)
    totals = membership(codes) @ (equations * shares[:, None]) @ whiten
    growth = _deleted(totals, rows, np.repeat(codes, mass.shape[1])) - totals
    unit_shares = np.bincount(codes, shares)
    inflated = equations + (growth @ np.linalg.inv(whiten) / unit_shares[:, None])[codes]
    # The variance routine makes this correction for a mean itself, so that part is left to it.
    return inflated * (1 - unit_shares)[codes, None]


def _deleted(totals: FloatArray, rows: FloatArray, codes: IntArray) -> FloatArray:
    by_unit, solved = membership(codes), totals
    for _ in range(_SERIES_TERMS):
        solved = totals + by_unit @ (rows * np.sum(rows * solved[codes], axis=1, keepdims=True))
    for unit in np.flatnonzero(by_unit @ np.square(rows).sum(axis=1) > _LIGHT):
        own = rows[by_unit.indices[by_unit.indptr[unit] : by_unit.indptr[unit + 1]]]
        solved[unit] = np.linalg.solve(
            (1 + 1e-12) * np.eye(own.shape[1]) - own.T @ own, totals[unit]
        )
    return solved
