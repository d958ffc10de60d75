"""The links between a working model's linear predictor and its mean."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from npcausal._typing import FloatArray


class Link(NamedTuple):
    """The mean g(η), its inverse, and g′ and g″ as functions of the mean."""

    mean: Callable[[FloatArray], FloatArray]
    predictor: Callable[[FloatArray], FloatArray]
    slope: Callable[[FloatArray], FloatArray]
    curvature: Callable[[FloatArray], FloatArray]


LINKS: Mapping[str, Link] = {
    "identity": Link(np.asarray, np.asarray, np.ones_like, np.zeros_like),
    "log": Link(np.exp, np.log, np.asarray, np.asarray),
    "logit": Link(expit, logit, lambda g: g * (1 - g), lambda g: g * (1 - g) * (1 - 2 * g)),
}


def checked_link(link: object) -> str:
    """Refuse a link that is not offered."""
    if not isinstance(link, str) or link not in LINKS:
        raise ValueError(f"`link` must be one of {tuple(LINKS)}, not {link!r:.60}.")
    return link
