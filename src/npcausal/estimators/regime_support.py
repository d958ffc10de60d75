"""Refuse regimes that too few subjects follow, or that give arms to those who never take them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from npcausal._typing import BoolArray, FloatArray
from npcausal._warnings import warn
from npcausal._weights import FEWEST_EFFECTIVE, effective_sizes
from npcausal.crossfit.options import Options
from npcausal.crossfit.overlap import OverlapError, OverlapWarning, report_overlap, unsupported
from npcausal.crossfit.recursion import BackwardFit
from npcausal.data.messages import counted, listed
from npcausal.data.panel import Panel
from npcausal.data.regimes import Regimes
from npcausal.influence.gformula import RegimeMeans

# With fewer followers than this, an estimate is the regressions' guess.
FEWEST_FOLLOWERS = 10
_REMEDY = (
    "Choose regimes closer to what was done, such as a rule that allows for those subjects, or "
    "use ipsi, which needs no positivity."
)


def check_followers(regimes: Regimes, panel: Panel, options: Options) -> None:
    """Refuse, before any fit, a regime that almost nobody follows to the end."""
    by_time, followers = regimes.followed(panel).sum(axis=1), regimes.followers(panel)
    for name, counts, who in zip(regimes.names, by_time.T, followers.T, strict=True):
        count = int(who.sum())
        if count >= (1 if options.allow_poor_overlap else FEWEST_FOLLOWERS):
            _refuse_one_cluster(name, who, panel)
            continue
        steps = [f"{n:,} through time {time}" for n, time in zip(counts, panel.times, strict=True)]
        first_thin = int(np.argmax(np.append(counts[:-1], 0) < FEWEST_FOLLOWERS))
        shown = steps[max(first_thin - 2, 0) : first_thin + 1]
        course = f" ({listed(shown)})" if len(steps) > 1 else ""
        override = " To go on regardless, pass allow_poor_overlap=True." if count else ""
        raise OverlapError(
            f"The regime {name!r} is followed to the outcome by {count} of "
            f"{counted(len(panel), 'subject')}{course}, and at least {FEWEST_FOLLOWERS} are "
            f"needed. {_REMEDY}{override}"
        )


def _refuse_one_cluster(name: str, followers: BoolArray, panel: Panel) -> None:
    clusters = panel.subjects.units.clusters
    if clusters is not None and not np.ptp(clusters[followers]):
        raise OverlapError(
            f"All who follow the regime {name!r} are in one cluster, so its mean has no standard "
            "error. Leave out that regime."
        )


def check_support(
    regimes: Regimes,
    panel: Panel,
    fitted: BackwardFit,
    options: Options,
    mixture: FloatArray | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Return `PanelDiagnostics.support` and the lines to print, or raise if support is very poor.

    Given each regime's share in a `mixture`, only that mixture needs support.
    """
    sampling = panel.subjects.weights[:, None]
    weights = [w * sampling for w in RegimeMeans(regimes).cumulative_weights(panel, fitted.steps)]
    lacking = np.array(list(_lacking(regimes, panel, fitted, weights)))
    support = pd.DataFrame(
        {
            "followers": regimes.followers(panel).sum(axis=0),
            "ess": effective_sizes(weights[-1]),
            "mean_weight": weights[-1].mean(axis=0),
            "unsupported": 1 - np.prod(1 - lacking.sum(axis=1), axis=0),
        },
        pd.Index(regimes.names, name="regime"),
    )
    shares, ess = support["unsupported"].to_numpy(), support["ess"].to_numpy()
    titles = [f"the regime {name!r}" for name in regimes.names]
    if mixture is not None:
        titles, lacking, shares = ["the regimes"], lacking @ mixture[:, None], [shares @ mixture]
        ess = effective_sizes(weights[-1] @ mixture[:, None])

    findings = []
    for title, share, by_time_and_arm in zip(
        titles, shares, lacking.transpose(2, 0, 1), strict=True
    ):
        t, arm = np.unravel_index(by_time_and_arm.argmax(), by_time_and_arm.shape)
        when = f" at time {panel.times[t]}" if panel.times[t] else ""
        finding = (
            f"Poor overlap: under {title}, {share:.0%} of subjects would get an arm that almost "
            f"nobody with their history took, most often {panel.subjects.arms[arm]!r}{when}."
        )
        findings.append((share, finding, _REMEDY))
    notes = report_overlap(findings, options, see="fit.diagnostics.support")
    fewest = min(FEWEST_EFFECTIVE, len(panel) / 8)
    if thin := [f"{n:.0f} for {title}" for title, n in zip(titles, ess, strict=True) if n < fewest]:
        notes.append(
            f"The weights leave few effective subjects ({listed(thin)}), so intervals may be too "
            "narrow."
        )
        warn(f"{notes[-1]} See fit.diagnostics.support.", OverlapWarning)
    return support, notes


def _lacking(
    regimes: Regimes, panel: Panel, fitted: BackwardFit, weights: Sequence[FloatArray]
) -> Iterator[FloatArray]:
    """By time, as arms × regimes: the share given that arm who have no counterpart in it."""
    for t, step in enumerate(fitted.steps):
        who = np.flatnonzero(panel.present(t))
        sample, a = panel.subjects.take(who), panel.a[who, t]
        out_of_reach = np.ones((len(who), len(sample.arms)))
        for arm in np.flatnonzero(step.common):
            pi = step.arm_chances[who, arm]
            impossible = (pi == 0) & (panel.known_propensity is not None)
            out_of_reach[:, arm] = np.maximum(unsupported(pi, a == arm, sample), impossible)
        population = weights[t][who] / weights[t][who].sum(axis=0)
        yield np.einsum("ir,iar,ia->ar", population, regimes.chances[t][who], out_of_reach)
