"""The inputs of a policy: their sizes, and where a simulation and a deployment get them."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

from jointloop.policy.mirror import ANGULAR_SIGNS, LINEAR_SIGNS, Mirror, mirror_joints
from jointloop.utils.arrays import Array

type InputSource = Literal["sensor", "command", "topic", "simulation"]

POSE_SIZE = 7
"""A pose is a position and a (w, x, y, z) quaternion."""
POSE_TIMEOUT_S = 0.25
COMMAND_TIMEOUTS_S = {"command": 0.5, "goal": 1.5}
"""The timeout of each command input. That of a goal is longer because `ros2 topic pub` repeats once a second."""


@dataclass(frozen=True)
class InputSpec:
    """One input of a policy, as raw values in SI units with the shape [batch, size]."""

    name: str
    size: int | None
    """The number of columns. None means one for each joint."""
    source: InputSource = "simulation"
    """Where a deployment gets the input.

    A "sensor" is part of the driver's sample, and a "command" comes from the operator. A "topic" input is read from
    the ROS topic `name`. A "simulation" input has no source on a real robot.
    """
    timeout_s: float | None = None
    """The age at which a deployment discards a command or a topic's message."""
    read: Callable[[Any], Array] | None = None
    """The function from the simulator's `State` to the input's true value."""
    mirror: Mirror | None = None

    @property
    def is_pose(self) -> bool:
        """Whether the input is the pose of an object."""
        return self.name.endswith("_pose") and self.size == POSE_SIZE

    @property
    def ros_type(self) -> str | None:
        """The message type of a "topic" input."""
        if self.source != "topic":
            return None
        return "geometry_msgs/msg/PoseStamped" if self.is_pose else "std_msgs/msg/Float64MultiArray"

    def get_size(self, joint_count: int) -> int:
        """Return the number of columns for a robot with `joint_count` joints."""
        return joint_count if self.size is None else self.size


SENSOR_INPUTS = {
    spec.name: spec
    for spec in (
        InputSpec("joint_pos", None, "sensor", read=attrgetter("q"), mirror=mirror_joints),
        InputSpec("joint_vel", None, "sensor", read=attrgetter("dq"), mirror=mirror_joints),
        InputSpec("gravity", 3, "sensor", read=attrgetter("gravity_b"), mirror=LINEAR_SIGNS),
        InputSpec("ang_vel", 3, "sensor", read=attrgetter("ang_vel_b"), mirror=ANGULAR_SIGNS),
        InputSpec("lin_vel", 3, "sensor", read=attrgetter("lin_vel_b"), mirror=LINEAR_SIGNS),
    )
}
"""The input of each sensor that a robot file can list."""


def make_command_input(name: str, size: int, mirror: Mirror | None = None) -> InputSpec:
    """Return the input `name`, which is "command" or "goal"."""
    return InputSpec(name, size, "command", COMMAND_TIMEOUTS_S[name], mirror=mirror)


def make_object_pose_input(object_name: str, object_index: int = 0) -> InputSpec:
    """Return the input `<object_name>_pose`. `object_index` counts the scene's movable objects."""

    def read_pose(state: Any) -> Array:
        return state.object_pose_w[:, object_index]

    return InputSpec(f"{object_name}_pose", POSE_SIZE, "topic", POSE_TIMEOUT_S, read_pose)


def infer_input_spec(name: str, size: int, timeout_s: float | None) -> InputSpec:
    """Return the specification of a policy file's input, given the timeout that its metadata has for it."""
    if name in SENSOR_INPUTS:
        return SENSOR_INPUTS[name]
    if name in COMMAND_TIMEOUTS_S:
        return make_command_input(name, size)
    if timeout_s is None and InputSpec(name, size).is_pose:
        timeout_s = POSE_TIMEOUT_S
    return InputSpec(name, size, "simulation" if timeout_s is None else "topic", timeout_s)
