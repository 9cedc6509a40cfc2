"""The waypoints through which a robot with a floating base stands up from the pose in which it collapsed."""

import numpy as np

from jointloop.kinematics.tree import get_leaf_joint_mask
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_TUCKED_TOLERANCE_RAD = 0.35
"""A joint this close to the interval between its rest and start positions does not need to be tucked."""


class StandUpPlanner:
    """Plans the ramp to the start pose. A direct ramp from splayed limbs levers the robot over them."""

    def __init__(self, robot: Robot) -> None:
        can_stand_up = robot.base == "floating" and robot.safety.rest_pose is not None
        self._rest_pose = np.array(robot.safety.rest_pose) if can_stand_up else None
        self._leaf_joint_mask = get_leaf_joint_mask(robot)

    def plan_waypoints(self, q: Array, start_pose: Array) -> list[Array]:
        """Return the waypoints from the measured pose `q`, ending with `start_pose`.

        Splayed limbs first fold their last joints, which shortens them, and then swing to the rest pose.
        """
        rest_pose = self._rest_pose
        if rest_pose is None:
            return [start_pose]
        nearest_tucked_pose = q.clip(np.minimum(rest_pose, start_pose), np.maximum(rest_pose, start_pose))
        if np.abs(q - nearest_tucked_pose).max() <= _TUCKED_TOLERANCE_RAD:
            return [start_pose]
        folded_pose = np.where(self._leaf_joint_mask, rest_pose, q)
        return [folded_pose, rest_pose, start_pose]
