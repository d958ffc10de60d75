"""Type aliases shared by every layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
# Single precision, where that saves memory or time. It may stand in for a FloatArray.
type CompactArray = NDArray[Any]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]

# scikit-learn's estimators are duck-typed.
type Learner = Any
# An array, list, series or frame of any supported library, or column names in `data`.
type Columns = Any
