"""Type aliases for arrays, and for the tuples of floats that configurations store."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat

type Array = NDArray[Any]
type Vector = tuple[float, ...]
type NonNegativeVector = tuple[NonNegativeFloat, ...]
PositiveVector = tuple[PositiveFloat, ...]


def to_vector(values: Any) -> Vector:
    """Flatten a scalar, a sequence or an array into a tuple of Python floats."""
    return tuple(np.asarray(values, float).ravel().tolist())
