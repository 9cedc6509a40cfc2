"""The limits on the commanded torque in normal operation. The bridge and the simulators run this same code."""

import numpy as np

from jointloop.kinematics.dynamics import compute_effective_inertia
from jointloop.model.robot import Robot
from jointloop.model.safety import Governor
from jointloop.utils.arrays import Array

_DEFAULT_SPEED_FRACTION = 0.85
_SETTLING_CYCLES = 3
"""The default governor removes excess speed in this many cycles, which leaves a margin for communication latency."""


def get_speed_governor(robot: Robot, control_hz: float) -> Governor | None:
    """Return the robot file's governor, or a default one if exceeding a speed limit would drop the robot.

    That is a floating robot with the safe state `damp`. It gets none if the control loop is too slow for one.
    """
    if robot.governor or robot.base != "floating" or robot.safe_state != "damp":
        return robot.governor
    inertia = compute_effective_inertia(robot)
    full_torque_gain = robot.limit("effort") / (_DEFAULT_SPEED_FRACTION * _get_governed_limits(robot))  # at rest
    would_overshoot = full_torque_gain * (1 / control_hz + robot.loop_delay_s) > inertia
    if would_overshoot.any():
        return None
    settling_gain = inertia / (_SETTLING_CYCLES / control_hz + robot.loop_delay_s)
    return Governor(gain=tuple(np.maximum(full_torque_gain, settling_gain)), share=_DEFAULT_SPEED_FRACTION)


def _get_governed_limits(robot: Robot) -> Array:
    """A robot file's governor refers to the URDF's velocity limits, and the default one to the bridge's."""
    return robot.limit("velocity") if robot.governor else robot.velocity_limits


class TorqueLimiter:
    """Applies the speed governor, then the torque limit, then the rate limit `slew` in N m/s."""

    def __init__(self, robot: Robot, torque_limit: Array, control_hz: float, slew: float | Array | None) -> None:
        self._max_torque = np.minimum(torque_limit, robot.limit("effort"))
        self._min_torque = -self._max_torque
        self._max_torque_step = None if slew is None else np.asarray(slew / control_hz)

        # Scalar bounds for `is_inactive`. Two torques within half a step of zero differ by less than a step.
        half_step = np.inf if self._max_torque_step is None else self._max_torque_step.min() / 2
        self._inactive_torque_bound = float(min(self._max_torque.min(), half_step))
        self._inactive_speed_bound = np.inf
        self._min_gain = 1.0

        self.governor = governor = get_speed_governor(robot, control_hz)
        if governor:
            self._gain = np.array(governor.gain)
            self._max_speed = governor.share * _get_governed_limits(robot)
            self._braking = governor.share**2 * np.array(governor.braking or 0.0)
            self._speed_offset = governor.share * np.array(governor.offset or 0.0)
            self._lower, self._upper = robot.limit("lower"), robot.limit("upper")
            self._inactive_speed_bound = 0.0 if governor.braking else float(self._max_speed.min())
            self._min_gain = min(governor.gain)

    def __call__(self, torque: Array, previous_torque: Array, q: Array, dq: Array) -> Array:
        """Return the limited torque. `previous_torque` is the last cycle's result; batch axes are allowed."""
        # `minimum` and `maximum`, because on a dozen numbers `clip` spends most of its time on dispatch.
        if self.governor:
            positive_speed = negative_speed = self._max_speed
            if self.governor.braking:
                positive_speed = self._compute_allowed_speed(self._upper - q)
                negative_speed = self._compute_allowed_speed(q - self._lower)
            torque = np.minimum(torque, self._gain * (positive_speed - dq))
            torque = np.maximum(torque, self._gain * (-negative_speed - dq))
        torque = np.maximum(np.minimum(torque, self._max_torque), self._min_torque)
        if self._max_torque_step is not None:
            torque = np.minimum(torque, previous_torque + self._max_torque_step)
            torque = np.maximum(torque, previous_torque - self._max_torque_step)
        return torque

    def is_inactive(self, torque: Array, previous_torque: Array, dq: Array) -> bool:
        """Return True only if no limit acts on one robot, as in most cycles. This test is fast and conservative."""
        peak_torque: float = max(map(abs, torque.tolist() + previous_torque.tolist()))
        return (
            peak_torque < self._inactive_torque_bound
            and peak_torque / self._min_gain + max(map(abs, dq.tolist())) < self._inactive_speed_bound
        )

    def _compute_allowed_speed(self, distance_to_limit: Array) -> Array:
        """The result is negative close to the position limit, so that the governor pushes the joint away from it."""
        braking_speed = np.sqrt(self._braking * np.maximum(distance_to_limit, 0.0))
        speed: Array = np.minimum(braking_speed - self._speed_offset, self._max_speed)
        return speed
