"""The named action spaces. This module does not import numpy, so that `jointloop list` starts quickly."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ActionSpaceSpec:
    """What an action sets, and what it is added to."""

    target: Literal["position", "velocity", "torque"]
    relative_to: Literal["target", "state"] | None
    """The previous target (multi-step), the measured state (one-step), or None for an absolute action."""
    summary: str


ACTION_SPACES = {
    "position": ActionSpaceSpec("position", None, "a position target, relative to the default pose"),
    "delta-position": ActionSpaceSpec("position", "target", "an increment of the position target"),
    "delta-position-one-step": ActionSpaceSpec(
        "position", "state", "a position target, relative to the measured position"
    ),
    "velocity": ActionSpaceSpec("velocity", None, "a velocity target"),
    "delta-velocity": ActionSpaceSpec("velocity", "target", "an increment of the velocity target"),
    "delta-velocity-one-step": ActionSpaceSpec(
        "velocity", "state", "a velocity target, relative to the measured velocity"
    ),
    "torque": ActionSpaceSpec("torque", None, "a torque"),
}
