"""Expand the short forms of a per-joint setting into one value per joint."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from jointloop.errors import join_names


def resolve_matching_names(values: Mapping[Any, Any], joints: Collection[str]) -> dict[str, Any]:
    """Map each joint that matches a glob pattern in `values` to that pattern's value. Later patterns take precedence.

    Raise `ValueError` for a pattern that matches no joint.
    """
    values_by_joint: dict[str, Any] = {}
    for pattern, value in values.items():
        matches = [name for name in joints if fnmatchcase(name, str(pattern))]
        if not matches:
            raise ValueError(f"{pattern!r} matches no joint")
        values_by_joint |= dict.fromkeys(matches, value)
    return values_by_joint


def broadcast_to_joints(value: Any, joints: tuple[str, ...]) -> tuple[Any, ...]:
    """Return one value per joint, from a scalar, a sequence or a mapping from glob patterns.

    Raise `ValueError` if a joint gets no value or the sequence has the wrong length.
    """
    if isinstance(value, dict):
        values_by_joint = resolve_matching_names(value, joints)
        if missing_joints := [name for name in joints if name not in values_by_joint]:
            raise ValueError(f"no value for {join_names(missing_joints)}")
        return tuple(values_by_joint[name] for name in joints)
    values = tuple(value) if isinstance(value, list | tuple | np.ndarray) else (value,)
    if len(values) not in (1, len(joints)):
        raise ValueError(f"expected one value or {len(joints)}, one per joint, but got {len(values)}")
    return values * (len(joints) // len(values))
