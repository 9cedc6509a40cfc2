"""How a value changes under the robot's left-right reflection. Symmetric training needs this for every observation."""

from collections.abc import Callable

from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array, Vector

type MirrorMap = tuple[Array, Array]
"""The arrays `(index, sign)`, such that `sign * x[index]` is the mirror image of `x`."""

type Mirror = Vector | Callable[[Robot], MirrorMap]
"""Either a sign for each column, if no columns change places, or a function from the robot to a `MirrorMap`."""

LINEAR_SIGNS = (1, -1, 1)
"""The mirror of a position, a velocity or a force in the base frame."""
ANGULAR_SIGNS = (-1, 1, -1)
"""The mirror of Euler angles, an angular velocity or a moment in the base frame."""


def mirror_joints(robot: Robot) -> MirrorMap:
    """Return the mirror of a value with one column for each joint."""
    return robot.get_mirror_map()
