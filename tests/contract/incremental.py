"""`ipsi` at a single time, in the form that the contract checks. Its own tests add more times."""

import numpy as np

from npcausal.data.panel import Panel
from npcausal.influence.backward import Step
from npcausal.influence.increments import Increments
from npcausal.influence.ipsi import IncrementalEffects

DELTAS = np.geomspace(0.2, 5, 21)


def definition(law):
    odds = law.given_x(law.a) / law.given_x(1 - law.a)
    m0, m1 = (law.outcome(law.a == a) for a in (0, 1))
    return {
        f"E{{Y(delta={delta:.4g})}}": law.mean((m0 + delta * odds * m1) / (1 + delta * odds))
        for delta in DELTAS
    }


def at_one_time(sample, pi, mu, omega=1.0):
    """The panel and the steps that an estimand over time is scored on."""
    rows = np.arange(len(sample))[:, None]
    panel = Panel(sample, ("",), sample.a[:, None], rows, None, None, "a")
    return panel, [Step(pi[:, 1:], omega * np.ones(rows.shape), mu[:, :, None])]


def score(sample, **nuisances):
    return IncrementalEffects(Increments.of(DELTAS)).score(*at_one_time(sample, **nuisances))


def finish(means, sample):
    return means
