"""The effect on the controls: E{μ_1(X) | A=0} − E(Y | A=0)."""

from collections.abc import Mapping
from functools import partial

from npcausal.data.sample import Sample
from npcausal.inference.estimate import Estimate
from npcausal.influence import att

learn = partial(att.learn, arm=0)
score = partial(att.score, arm=0)
plugin = partial(att.plugin, arm=0)
targeting = partial(att.targeting, arm=0)


def finish(means: Mapping[str, Estimate], s: Sample) -> dict[str, Estimate]:
    untreated, treated = att.means_in_arm(means, s, 0)
    return {"E(Y|A=0)": untreated, "E{Y(1)|A=0}": treated, "E{Y(1)-Y|A=0}": treated - untreated}
