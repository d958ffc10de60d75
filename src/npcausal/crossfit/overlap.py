"""Measure how much of the target population has no counterpart in another arm."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from scipy.optimize import isotonic_regression

from npcausal._typing import BoolArray, FloatArray
from npcausal._warnings import warn
from npcausal.crossfit.options import Options
from npcausal.crossfit.propensity import divided_arms
from npcausal.crossfit.record import HeldOut
from npcausal.data.sample import Sample
from npcausal.influence.protocol import Propensity, Request, Response

# A row has no counterpart in an arm when, relative to the arm's share of the sample, its fitted
# probability is under the first figure and the arm's rate among rows like it is under the second.
_FITTED_RATIO, _OBSERVED_RATIO = 0.1, 0.02
# Shares of the target population without a counterpart.
_WARN_SHARE, _REFUSE_SHARE = 0.03, 0.2
# However small an arm is, chance excuses no more than this share.
_MOST_BY_CHANCE = 0.3


class OverlapError(ValueError):
    """Much of the target population has no counterpart in another arm."""


class OverlapWarning(UserWarning):
    """Part of the target population has no counterpart in another arm."""


def check_overlap(
    requests: Mapping[str, Request],
    nuisances: Mapping[str, HeldOut],
    sample: Sample,
    options: Options,
) -> list[str]:
    """Raise if overlap is very poor. If it is poor, warn once and return the lines to print."""
    measured = _findings(requests, nuisances, sample)
    return report_overlap(measured, options, see="fit.diagnostics and fit.plot_overlap()")


def report_overlap(
    measured: Iterable[tuple[float, str, str]], options: Options, see: str
) -> list[str]:
    """The same, from each unsupported share with its wording and its remedy."""
    findings = []
    for share, finding, remedy in measured:
        if share > _REFUSE_SHARE and not options.allow_poor_overlap:
            raise OverlapError(
                f"{finding} An estimate would be extrapolation, with a standard error that does "
                f"not show it. {remedy} To go on regardless, pass allow_poor_overlap=True."
            )
        if share > _WARN_SHARE:
            findings.append(f"{finding} The estimate extrapolates to them.")
    if findings:
        warn(f"{' '.join(findings)} See {see}.", OverlapWarning)
    return findings


def _findings(
    requests: Mapping[str, Request], nuisances: Mapping[str, HeldOut], sample: Sample
) -> Iterator[tuple[float, str, str]]:
    """For each divisor, yield the share unsupported beyond chance, its wording and the remedy."""
    for name, request in requests.items():
        p = nuisances[name].unbounded
        if p is None:
            continue
        if isinstance(request, Propensity) and request.reliances:
            yield from sorted(_where_relied_on(name, request, p, sample))[-1:]
            continue
        target = np.ones(len(sample), dtype=bool)
        if isinstance(request, Propensity) and request.population == "overlap":
            yield from _no_overlap_population(request, p, sample)
        if isinstance(request, Response):
            lacking = {"with an observed outcome": unsupported(p[:, 0], request.observed, sample)}
        elif isinstance(request, Propensity):
            kind = "instrument level" if request.role == "instrument" else "arm"
            lacking = {
                f"in {kind} {label!r}": unsupported(p[:, arm], request.arms == arm, sample)
                for arm, label in enumerate(request.labels)
                if divided_arms(request)[arm]
            }
            if isinstance(request.population, int):
                target = request.arms == request.population
        yield from _in_target(request, lacking, target, sample)


def _in_target(
    request: Request, lacking: Mapping[str, FloatArray], target: BoolArray, sample: Sample
) -> Iterator[tuple[float, str, str]]:
    places = [place for place, rows in lacking.items() if rows[target].any()]
    if places:
        certainty = np.max(list(lacking.values()), axis=0)[target]
        rows = certainty > 0
        share, certain_share = np.average([rows, certainty], 1, sample.weights[target])
        finding = (
            f"Poor overlap: {share:.0%} of the target population ({rows.sum():,} of "
            f"{len(rows):,} rows) has almost no counterpart {' or '.join(places)}."
        )
        yield max(certain_share, share - _MOST_BY_CHANCE), finding, _remedy(request, share)


def _where_relied_on(
    name: str, request: Propensity, p: FloatArray, sample: Sample
) -> Iterator[tuple[float, str, str]]:
    """Judge each mean on its own population, which may be a small part of the sample."""
    in_arm = request.arms[:, None] == np.arange(len(request.labels))
    arms = np.flatnonzero(divided_arms(request))
    by_model = {arm: unsupported(p[:, arm], in_arm[:, arm], sample) for arm in arms}
    for target, needed in request.reliances:
        if isinstance(request.population, int):
            target = target & in_arm[:, request.population]
        # However smooth the model is, rows that hold none of an arm have no counterpart in it.
        present = (needed & in_arm).any(axis=0)
        lacking = {
            f"in arm {request.labels[arm]!r} of {name}": needed[:, arm]
            * (by_model[arm] if present[arm] else 1.0)
            for arm in arms
        }
        yield from _in_target(request, lacking, target, sample)


def _no_overlap_population(
    request: Propensity, p: FloatArray, sample: Sample
) -> Iterator[tuple[float, str, str]]:
    """The overlap weights total about the smaller arm's size, unless the arms are separated."""
    smaller_arm = np.bincount(request.arms, sample.weights).min()
    overlap = sample.weights @ (request.arms - p[:, 1]) ** 2
    if overlap < _OBSERVED_RATIO * smaller_arm:
        finding = (
            f"No overlap: the covariates all but decide the arm, and the overlap weights add up "
            f"to {overlap:.1f} of {len(sample):,} rows."
        )
        yield 1.0, finding, _remedy(request, 1.0)


def unsupported(p: FloatArray, in_arm: BoolArray, sample: Sample) -> FloatArray:
    """Score from 0 to 1 the rows that both the model and the data put out of the arm's reach."""
    share = np.average(in_arm, weights=sample.weights)
    if not np.any(p < _FITTED_RATIO * share):
        return np.zeros(len(p))
    _, rank = np.unique(p, return_inverse=True)
    mass = np.bincount(rank, sample.weights)
    rate = isotonic_regression(np.bincount(rank, sample.weights * in_arm) / mass, weights=mass).x
    # In a large arm, even a small rate supplies counterparts.
    least_ratio = min(_OBSERVED_RATIO, 1 / np.sqrt(in_arm.sum()))
    rows = (p < _FITTED_RATIO * share) & (rate[rank] < least_ratio * share)
    # So few rows that even the fitted ratio would give them just one counterpart are no evidence.
    by_chance = len(p) / (_FITTED_RATIO * _independent_members(in_arm, sample))
    return rows * max(1 - by_chance / max(rows.sum(), 1), 1e-9)


def _independent_members(in_arm: BoolArray, sample: Sample) -> int:
    """Count the arm's rows or, if whole clusters are assigned to it, its clusters."""
    clusters = sample.units.clusters
    if clusters is None or np.isin(clusters[in_arm], clusters[~in_arm]).any():
        return int(in_arm.sum())
    return len(np.unique(clusters[in_arm]))


def _remedy(request: Request, share: float) -> str:
    if not isinstance(request, Propensity):
        return "Restrict the sample to people whose outcome could be observed."
    if request.reliances:
        return (
            "Restrict the outer mean, with where=, to the rows in which the event can occur. "
            "influence_function() shows what each name is."
        )
    restrict = "restrict the sample to where the arms overlap."
    if request.role == "instrument":
        return "Restrict the sample to where the instrument varies."
    if len(request.labels) > 2:
        return f"Compare two arms at a time with att, atc or ato, or {restrict}"
    others = {
        1: "att (the effect on the treated)",
        0: "atc (the effect on the controls)",
        "overlap": "ato (the overlap-weighted effect)",
    }
    offered = [text for population, text in others.items() if population != request.population]
    ways = f"Try {', '.join(offered)}, or {restrict}"
    if share > 0.95:
        ways += " If a covariate decides the arm outright, no adjustment can work."
    return ways
