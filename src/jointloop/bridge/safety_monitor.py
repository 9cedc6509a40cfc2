"""The limits on the measured state. Exceeding one is a fault, or a reason not to arm."""

import math

import numpy as np

from jointloop.bridge.faults import Fault, FaultCode
from jointloop.control.cycle_data import MAX_FINITE_MEASUREMENT, CycleData
from jointloop.model.robot import Robot
from jointloop.symbolic.rotations import compute_projected_gravity

_FROZEN_TIMEOUT_NS = 40_000_000
_QUATERNION_SQUARED_NORM_TOLERANCE = 0.05
_ARMING_TILT_FRACTION = 0.55
"""The tilt limit for arming, as a fraction of `safety.tilt_rad`.

A robot that has rolled further lies on its own limbs, and moving them rolls it onto its side.
"""


class SafetyMonitor:
    def __init__(self, robot: Robot, cycle_data: CycleData, has_imu: bool) -> None:
        safety = robot.safety
        self._cycle_data = cycle_data
        self._joints = robot.joints
        self._has_imu = has_imu

        # One comparison of all measurements covers positions and speeds, and finds a NaN or an infinity anywhere.
        position_lower = np.array(safety.lower or robot.limit("lower")) - safety.position_margin
        position_upper = np.array(safety.upper or robot.limit("upper")) + safety.position_margin
        joint_lower = np.concatenate([np.maximum(position_lower, -MAX_FINITE_MEASUREMENT), -robot.velocity_limits])
        joint_upper = np.concatenate([np.minimum(position_upper, MAX_FINITE_MEASUREMENT), robot.velocity_limits])
        # A gripper works against its end stops and enforces its own limits.
        limited_indices = np.flatnonzero(np.tile(robot.pd_joint_mask, 2))
        self._lower_limits = np.full(len(cycle_data.measurements), -MAX_FINITE_MEASUREMENT)
        self._upper_limits = np.full(len(cycle_data.measurements), MAX_FINITE_MEASUREMENT)
        self._lower_limits[limited_indices] = joint_lower[limited_indices]
        self._upper_limits[limited_indices] = joint_upper[limited_indices]

        self._has_floating_imu = has_imu and robot.base == "floating"
        self._max_gravity_z = -math.cos(safety.tilt_rad)
        can_fall = self._has_floating_imu and safety.tilt_rad < math.pi / 2
        self._max_arming_tilt_rad = _ARMING_TILT_FRACTION * safety.tilt_rad if can_fall else math.inf
        self._previous_measurements = b""
        self._last_change_stamp = 0

    def check_limits(self) -> Fault | None:
        """Return a fault if the state is not finite, or exceeds a position, speed or tilt limit."""
        data = self._cycle_data
        values = data.measurements
        # Searching the bytes for a False is several times faster than `all()` on arrays this small.
        if b"\0" in (values >= self._lower_limits).tobytes() or b"\0" in (values <= self._upper_limits).tobytes():
            return self._make_range_fault()
        if self._has_imu:
            w, x, y, z = data.quaternion.tolist()
            if abs(w * w + x * x + y * y + z * z - 1) > _QUATERNION_SQUARED_NORM_TOLERANCE:
                return Fault(FaultCode.INVALID_QUATERNION, "the IMU's orientation is not a unit quaternion")
            gravity_z = compute_projected_gravity(w, x, y, z)[2]
            if gravity_z > self._max_gravity_z:
                tilt_deg = math.degrees(_compute_tilt_rad(gravity_z))
                return Fault(FaultCode.TILT_LIMIT, f"a fall: the robot is tilted by {tilt_deg:.0f}°")
        return None

    def find_violation(self) -> str | None:
        """Return the message of `check_limits`."""
        fault = self.check_limits()
        return fault.cause if fault else None

    def get_arming_error(self) -> str | None:
        """Return a reason not to arm a robot that is within its limits."""
        tilt_rad = _compute_tilt_rad(compute_projected_gravity(*self._cycle_data.quaternion.tolist())[2])
        if tilt_rad > self._max_arming_tilt_rad:
            tilt_deg = math.degrees(tilt_rad)
            limit_deg = math.degrees(self._max_arming_tilt_rad)
            return f"the robot is tilted by {tilt_deg:.0f}°, more than {limit_deg:.0f}°: set it upright first"
        return None

    def check_repeated_packets(self) -> Fault | None:
        """Return a fault if every measurement of a floating robot with an IMU repeats, as when its firmware hangs.

        Unlike the plausibility checks for one frozen signal, this needs neither motion nor noisy encoders.
        """
        if not self._has_floating_imu:
            return None
        data = self._cycle_data
        measurements = data.measurements.tobytes()
        if measurements != self._previous_measurements:
            self._previous_measurements = measurements
            self._last_change_stamp = data.stamp
        elif data.stamp - self._last_change_stamp > _FROZEN_TIMEOUT_NS:
            return Fault(FaultCode.SIGNAL_FROZEN, "the robot's packets are frozen: their values do not change")
        return None

    def _make_range_fault(self) -> Fault:
        if not self._cycle_data.has_finite_measurements():
            return Fault(FaultCode.SIGNAL_NOT_FINITE, "the robot sent a value that is not finite (NaN or infinity)")
        values = self._cycle_data.measurements
        index = int(np.argmax((values < self._lower_limits) | (values > self._upper_limits)))
        is_speed, joint = divmod(index, len(self._joints))
        quantity = "speed" if is_speed else "position"
        limits = f"{self._lower_limits[index]:.3f} to {self._upper_limits[index]:.3f}"
        cause = f"the {quantity} of {self._joints[joint]} is {values[index]:.3f}, outside its limits of {limits}"
        return Fault(FaultCode.SPEED_LIMIT if is_speed else FaultCode.POSITION_LIMIT, cause)


def _compute_tilt_rad(gravity_z: float) -> float:
    return math.acos(min(1.0, max(-1.0, -gravity_z)))
