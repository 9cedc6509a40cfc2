"""The metadata of a policy file. The field names are the stored keys; `docs/reference/formats.md` describes them."""

from typing import Annotated, Any, Final, Literal

import numpy as np
from pydantic import ConfigDict, Field, PositiveFloat

from jointloop.errors import InputError, join_names
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array, Vector
from jointloop.utils.config import FrozenConfig

METADATA_KEY = "jointloop"
POSITION_AXES = ("x", "y", "z")
HEADING_AXES = ("yaw",)
VELOCITY_COMMAND: Final = ("vx", "vy", "yaw_rate")
VELOCITY_COMMAND_SIGNS = (1, -1, -1)
"""The left-right mirror of `VELOCITY_COMMAND`."""

Rate = Annotated[float, Field(ge=1, le=10_000)]
type Ranges = dict[str, tuple[float, float]]


def is_velocity_command(axes: tuple[str, ...]) -> bool:
    """Return whether a command's first three axes are a planar velocity. Exactly three axes always count as one."""
    return axes[:3] == VELOCITY_COMMAND or len(axes) == len(VELOCITY_COMMAND)


def get_range_bounds(ranges: Ranges) -> tuple[Array, Array]:
    """Return the lower and the upper bounds of `ranges`, in the order of their axes."""
    bounds = np.array(list(ranges.values())).reshape(-1, 2)
    return bounds[:, 0], bounds[:, 1]


class TestVectors(FrozenConfig):
    """Consecutive steps from zero memory: the inputs, and the actions that the graph must return for them."""

    inputs: dict[str, tuple[Vector, ...]]
    actions: Annotated[tuple[Vector, ...], Field(min_length=1)]
    tolerance: Annotated[float, Field(gt=0, le=0.01)]


class PolicyMetadata(FrozenConfig):
    """Everything in a policy file except its graph."""

    model_config = ConfigDict(extra="ignore")  # format 1 may gain keys

    format: Literal[1] = 1
    robot: str
    task: str
    joints: tuple[str, ...]
    rate_hz: Rate
    control_hz: Rate
    law: dict[str, Vector]
    command_ranges: Ranges = Field(default_factory=dict)
    command_rest: dict[str, float] = Field(default_factory=dict)
    """The value that an axis takes when its command expires. The default is the value nearest to zero."""
    goal_ranges: Ranges = Field(default_factory=dict)
    """The trained range of each joint, of x, y and z, or of yaw."""
    object_ranges: Ranges = Field(default_factory=dict)
    """The ranges of x, y and z within which the object's pose is accepted."""
    start_ranges: tuple[tuple[float, float], ...] = ()
    """For each joint, the positions that the policy may start from. Without them, it starts from `q0`."""
    input_timeouts_s: dict[str, PositiveFloat] = Field(default_factory=dict)
    """The timeout of each input that a deployment reads from the topic of its name."""
    description: Robot
    made: dict[str, Any]
    """The provenance: how the policy was trained or imported."""
    replay: TestVectors

    def check_consistency(self) -> None:
        """Raise an `InputError` that names the first field that contradicts another."""
        robot = self.description
        if self.joints != robot.joints:
            raise InputError(f"metadata.joints {self.joints} differs from description.joints {robot.joints}")
        if self.robot != robot.name:
            raise InputError(f"metadata.robot {self.robot!r} differs from description.name {robot.name!r}")
        if len(self.start_ranges) not in (0, len(self.joints)):
            raise InputError(
                f"start_ranges has {len(self.start_ranges)} entries; it needs one for each of the "
                f"{len(self.joints)} joints, or none"
            )
        start_ranges = zip(self.joints, self.start_ranges, strict=False)
        for name, (low, high) in (*self.command_ranges.items(), *self.goal_ranges.items(), *start_ranges):
            if low > high:
                raise InputError(f"the range of {name} is ({low:g}, {high:g}); a range must run from low to high")
        if tuple(self.goal_ranges) not in ((), self.joints, POSITION_AXES, HEADING_AXES):
            raise InputError(
                f"goal_ranges has {join_names(self.goal_ranges)}; "
                "a goal needs a range for each joint, for x, y and z, or for yaw"
            )
        if tuple(self.object_ranges) not in ((), POSITION_AXES):
            raise InputError(f"object_ranges has {join_names(self.object_ranges)}; it needs x, y and z, or nothing")
