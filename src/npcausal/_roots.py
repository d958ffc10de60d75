"""Square roots of Gram matrices, found without forming the squares."""

import numpy as np

from npcausal._typing import FloatArray


def gram_root(rows: FloatArray) -> FloatArray:
    """The upper triangle R with R'R = rows'rows, for a matrix or a stack of them."""
    return np.asarray(np.linalg.qr(rows, mode="r"))
