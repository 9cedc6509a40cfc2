"""Smooth interpolation between two poses, and between two servo commands."""

from collections.abc import Sequence

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

BLEND_DURATION_S = 0.3
_MIN_SEGMENT_DURATION_S = 2 * BLEND_DURATION_S
_SMOOTHSTEP_PEAK_SLOPE = 1.5


def smoothstep(fraction: float) -> float:
    """Map `fraction`, clipped to [0, 1], to [0, 1] with a zero slope at both ends."""
    fraction = min(max(fraction, 0.0), 1.0)
    return fraction * fraction * (3 - 2 * fraction)


class JointRamp:
    """A path through waypoints in joint space. Each segment starts at the measured pose."""

    def __init__(self, joint_count: int, max_speed: float) -> None:
        self._max_speed = max_speed
        self.start: Array = np.zeros(joint_count)
        self.goal: Array = np.zeros(joint_count)
        self.duration_s = 1.0
        """The duration of the current segment."""
        self._waypoints: list[Array] = []

    @property
    def has_waypoints(self) -> bool:
        """Whether another segment follows the current one."""
        return bool(self._waypoints)

    def set_waypoints(self, waypoints: Sequence[Array]) -> None:
        self._waypoints = list(waypoints)

    def start_next_segment(self, q: Array) -> None:
        self.start = q.copy()
        self.goal = self._waypoints.pop(0)
        distance = np.abs(self.goal - self.start).max()
        self.duration_s = max(_MIN_SEGMENT_DURATION_S, _SMOOTHSTEP_PEAK_SLOPE * distance / self._max_speed)

    def interpolate(self, elapsed_s: float) -> Array:
        """Return the position target `elapsed_s` after the start of the current segment."""
        return self.start + smoothstep(elapsed_s / self.duration_s) * (self.goal - self.start)


class CommandBlender:
    """Fades one servo command into the next. All have the form `tau = u - kp q - kd dq`, so it blends three rows."""

    def __init__(self, robot: Robot, cycle_data: CycleData) -> None:
        self._cycle_data = cycle_data
        self._quantized_gains = ((1, robot.kp_step, cycle_data.q), (2, robot.kd_step, cycle_data.dq))
        """For kp and kd: the command's row, the step of the robot's protocol, and the state that the gain acts on."""
        self._initial_command = cycle_data.servo_command.copy()
        self.is_active = False

    def start(self) -> None:
        """Begin to blend from the current servo command."""
        self._initial_command = self._cycle_data.servo_command.copy()
        self.is_active = True

    def cancel(self) -> None:
        self.is_active = False

    def blend(self, command: Array, elapsed_s: float) -> Array:
        """Return the blend of the initial command and `command`, `elapsed_s` after `start`."""
        fraction = elapsed_s / BLEND_DURATION_S
        if fraction >= 1:
            self.is_active = False
            return command
        blended = self._initial_command + smoothstep(fraction) * (command - self._initial_command)
        # If the robot's protocol quantises a gain, round it down here and adjust u so that the torque is unchanged.
        for row, gain_step, state in self._quantized_gains:
            if gain_step:
                remainder = blended[row] % gain_step
                blended[row] -= remainder
                blended[0] -= remainder * state
        return blended
