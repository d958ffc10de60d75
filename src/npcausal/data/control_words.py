"""Guess from their words which text label is the control arm."""

# ruff: noqa: SIM905 (word lists read better as text)

import re
from collections.abc import Sequence

from npcausal.data.text import NO_WORDS, YES_WORDS
from npcausal.data.values import folded

_NEGATIONS = ("no", "not", "non", "never", "without", "un", "in", "dis", "didnot")
# These mark a control wherever they stand in a label: 'usual care', 'did not attend'.
_CONTROL_WORDS = frozenset(
    """no not non none nothing never without control controls ctrl ctl placebo pbo sham untreated
    unexposed unvaccinated usual standard conventional routine baseline reference comparison
    comparator waitlist wait waiting vehicle saline holdout""".split()
)
_TREATED_WORDS = frozenset(
    """treated treatment treat trt tx active drug intervention experimental exposed exposure case
    cases vaccine vaccinated program programme therapy test variant new""".split()
)
# These are telling only as a whole label.
_CONTROL_LABELS = NO_WORDS | frozenset(
    "- absent negative neg off low pre before old tau soc ref default original observation".split()
)
_TREATED_LABELS = YES_WORDS | frozenset("+ present positive pos on high post after".split())


def control_position(labels: Sequence[str]) -> int | None:
    """The label that reads most like a control, if one stands out."""
    scores = [_control_score(label, labels) for label in labels]
    best = max(scores)
    return scores.index(best) if scores.count(best) == 1 else None


def _control_score(label: str, labels: Sequence[str]) -> int:
    words = _words(label)
    whole = "".join(words) or folded(label)
    others = {"".join(_words(other)) for other in labels} - {""}
    if any(whole == negation + other for negation in _NEGATIONS for other in others):
        return 5
    if whole in _CONTROL_WORDS:
        return 4
    if words[:1] in (["no"], ["not"]):
        return 3
    if _CONTROL_WORDS.intersection(words):
        return 2
    if whole in _CONTROL_LABELS and (len(labels) == 2 or len(whole) > 1):
        return 1
    # Among several arms, knowing which are treated does not single out a control.
    is_treated = whole in _TREATED_LABELS or bool(_TREATED_WORDS.intersection(words))
    return -1 if is_treated and len(labels) == 2 else 0


def _words(label: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())
