"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]

# scikit-learn's estimators are duck-typed.
Learner: TypeAlias = Any
# An array, list, series or frame of any supported library, or column names in `data`.
Columns: TypeAlias = Any
