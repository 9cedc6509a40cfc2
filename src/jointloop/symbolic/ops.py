"""Operations on [batch, width] values, each of which is a numpy array or a symbol of a policy's ONNX graph.

Elementwise functions such as `np.sin` need no counterpart here, since symbols support them.
"""

from typing import Any

import numpy as np


def select_columns(x: Any, columns: Any) -> Any:
    """Return the columns with the indices `columns`, which are flattened and may repeat."""
    columns = np.ravel(columns)
    if isinstance(x, np.ndarray):
        return x[:, columns]
    return x @ np.eye(x.width)[:, columns]  # faster than ONNX's Gather, which copies one value at a time


def concatenate(*values: Any) -> Any:
    """Join values along their columns."""
    return np.concatenate(values, axis=1)


def dot(a: Any, b: Any) -> Any:
    """Return the dot product of each row, as [batch, 1]."""
    return (a * b) @ np.ones((a.shape[1], 1))


def cross(a: Any, b: Any) -> Any:
    """Return the cross product of each group of three columns."""
    xyz = np.arange(a.shape[1]).reshape(-1, 3)
    yzx = np.roll(xyz, -1, axis=1)
    zxy = np.roll(xyz, -2, axis=1)
    return select_columns(a, yzx) * select_columns(b, zxy) - select_columns(a, zxy) * select_columns(b, yzx)


def norm(x: Any) -> Any:
    """Return the Euclidean norm of each row, as [batch, 1]."""
    return np.sqrt(dot(x, x))


def soft_normalize(x: Any, scale: float) -> Any:
    """Return `x / sqrt(|x|² + scale²)`, which is about `x / scale` for a short row and has a norm below 1."""
    return x / np.sqrt(dot(x, x) + scale**2)
