"""Unwraps the angles of continuous joints. Wheels count from their angle at arming."""

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.kinematics.wheels import find_wheel_joints
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_MAX_ARMING_TURNS = 1.5


class JointUnwrapper:
    """Copies between the loop's `cycle_data` and `driver_data`, which holds the angles that the robot reports."""

    def __init__(self, robot: Robot, cycle_data: CycleData) -> None:
        self.driver_data = CycleData(len(robot.joints))
        self._cycle_data = cycle_data
        self._joints = robot.joints
        self._continuous_mask = np.isinf(robot.limit("upper"))
        self._wheel_mask = find_wheel_joints(robot)
        self._default_pose = np.array(robot.default_pose)
        self._offsets: Array | None = None
        """The reported angles minus the unwrapped ones. None until the first finite state."""

    def reset_offsets(self) -> None:
        """Count wheels from the current state, and take every other joint's angle as the robot reports it."""
        self._offsets = None
        self.copy_state()

    def get_arming_error(self) -> str | None:
        """Return an error for a joint that would have to unwind whole turns to reach the policy's trained range."""
        q = self.driver_data.q
        turn_counts = np.abs(q - self._default_pose) / (2 * np.pi) * (self._continuous_mask & ~self._wheel_mask)
        joint = int(turn_counts.argmax())
        if turn_counts[joint] > _MAX_ARMING_TURNS:
            return (
                f"the position of {self._joints[joint]} is {q[joint]:.3g} rad, {turn_counts[joint]:.1f} turns "
                "from its default pose; unwind the joint, or have its driver wrap the angle"
            )
        return None

    def copy_state(self) -> None:
        """Copy the driver's state to the loop, with unwrapped angles."""
        source = self.driver_data
        data = self._cycle_data
        if self._offsets is None:
            offsets = (source.q - self._default_pose) * self._wheel_mask
            self._offsets = offsets if np.isfinite(offsets).all() else None
        else:
            turn_counts = np.rint((source.q - self._offsets - data.q) / (2 * np.pi)) * self._continuous_mask
            self._offsets += 2 * np.pi * np.where(np.isfinite(turn_counts), turn_counts, 0.0)
        data.measurements[:] = source.measurements
        data.sticks[:] = source.sticks
        data.stamp = source.stamp
        if self._offsets is not None:
            data.q -= self._offsets

    def copy_command(self) -> None:
        """Copy the loop's command to the driver, with position targets in the robot's own angles."""
        destination = self.driver_data
        destination.servo_command[:] = self._cycle_data.servo_command
        destination.commanded[:] = self._cycle_data.commanded
        if self._offsets is not None:
            destination.u += destination.kp * self._offsets
