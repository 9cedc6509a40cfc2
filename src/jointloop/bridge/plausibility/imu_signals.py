"""Checks of the IMU's orientation against its gyro and its accelerometer.

They compare only the direction of gravity. No policy uses the heading, which may drift or be reset.
"""

import math

import numpy as np

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.plausibility.fault import Signal, SignalFault
from jointloop.bridge.plausibility.history import StateHistory
from jointloop.bridge.plausibility.joint_signals import compute_position_tolerances
from jointloop.control.rate_consistency import RateMismatch, RateTolerance, describe_rate_ratio, find_rate_mismatch
from jointloop.kinematics.gravity import GRAVITY_M_S2
from jointloop.model.robot import Robot
from jointloop.symbolic.rotations import compute_projected_gravity, quat_apply
from jointloop.utils.arrays import Array

# An attitude filter corrects itself towards the accelerometer, at a rate that the gyro does not show.
_SHORT_TOLERANCE = RateTolerance(offset=0.04, bias=0.15, ratio=2.5)
_LONG_TOLERANCE = RateTolerance(offset=0.04, bias=0.15, ratio=1.5)
_AT_REST_WINDOW_S = 0.1
_AT_REST_ANGLE_RAD = 0.15
_AT_REST_ERROR_M_S2 = 1.0
# In the world frame, the mean acceleration over seconds is small compared with gravity, however the robot moves.
_MOVING_TIME_CONSTANT_S = 2.0
_MOVING_ANGLE_RAD = 0.5
_MOVING_ERROR_M_S2 = 5.0
_FROZEN_DURATION_S = 0.12
"""This is longer than the period of the slowest IMU that a driver accepts."""
_MIN_QUATERNION_CHANGE = 0.005
"""This is a rotation of 0.01 rad within `_FROZEN_DURATION_S`, which is above any gyro's resolution."""


class ImuSignalChecks:
    def __init__(self, robot: Robot, history: StateHistory) -> None:
        self._history = history
        self._is_floating = robot.base == "floating"
        self._position_tolerances = compute_position_tolerances(robot)
        self._frozen_count = history.count_samples(_FROZEN_DURATION_S, minimum=3) + 1
        self._accelerometer_count = history.count_samples(_AT_REST_WINDOW_S, minimum=4)
        self.reset()

    def reset(self) -> None:
        self._mean_acceleration = np.array([0.0, 0.0, GRAVITY_M_S2])
        self._averaged_until_s = math.inf

    def check_frozen(self) -> SignalFault | None:
        """Find a gyro that repeats its values while the joints of a floating robot accelerate, which turns its base."""
        history = self._history
        if not self._is_floating or history.sample_count < self._frozen_count:
            return None
        gyro = history.get_values("gyro", self._frozen_count)
        if (gyro != gyro[-1]).any():
            return None
        positions = history.get_values("q", self._frozen_count)
        constant_speed_positions = np.linspace(positions[0], positions[-1], len(positions))
        if (np.abs(positions - constant_speed_positions) <= self._position_tolerances).all():
            return None
        orientation_change = np.ptp(history.get_values("quaternion", self._frozen_count), axis=0).max()
        if orientation_change == 0:
            cause = "the IMU is frozen: its values repeat while the joints accelerate"
            return SignalFault(Signal.IMU, FaultCode.SIGNAL_FROZEN, cause)
        if orientation_change > _MIN_QUATERNION_CHANGE:
            cause = "the IMU's gyro disagrees with its orientation: it is frozen or zero"
            return SignalFault(Signal.GYRO, FaultCode.SIGNAL_FROZEN, cause)
        return None

    def check_recent_gyro(self) -> SignalFault | None:
        return self._check_gyro(self._history.short_window_count, _SHORT_TOLERANCE)

    def check_sustained_gyro(self) -> SignalFault | None:
        return self._check_gyro(self._history.long_window_count, _LONG_TOLERANCE)

    def check_accelerometer(self) -> SignalFault | None:
        """Compare the accelerometer's long-term mean with the orientation, while the robot moves."""
        history = self._history
        now_s = float(history.get_times(1)[0])
        weight = min(1.0, max(0.0, now_s - self._averaged_until_s) / _MOVING_TIME_CONSTANT_S)
        self._averaged_until_s = now_s
        self._mean_acceleration += weight * (self._compute_world_acceleration() - self._mean_acceleration)
        cause = _compare_with_gravity(self._mean_acceleration, _MOVING_ANGLE_RAD, _MOVING_ERROR_M_S2)
        return SignalFault(Signal.AUXILIARY, FaultCode.ACCELEROMETER_MISMATCH, cause) if cause else None

    def get_arming_error(self) -> str | None:
        """Check that the accelerometer at rest points up, which finds a wrong quaternion order or IMU frame."""
        return _compare_with_gravity(self._compute_world_acceleration(), _AT_REST_ANGLE_RAD, _AT_REST_ERROR_M_S2)

    def _compute_world_acceleration(self) -> Array:
        quaternions = self._history.get_values("quaternion", self._accelerometer_count)
        acceleration = self._history.get_values("accel", self._accelerometer_count).mean(axis=0)
        return np.array(quat_apply(*quaternions[len(quaternions) // 2].tolist(), *acceleration.tolist()))

    def _check_gyro(self, window_count: int, tolerance: RateTolerance) -> SignalFault | None:
        history = self._history
        sample_count = window_count + history.lag_count + 1
        if history.sample_count < sample_count:
            return None
        x, y, z = compute_projected_gravity(*history.get_values("quaternion", sample_count).T)
        roll_rate, pitch_rate, yaw_rate = history.get_values("gyro", sample_count).T
        # In the base's frame, gravity changes by its cross product with the angular velocity.
        rates = (y * yaw_rate - z * pitch_rate, z * roll_rate - x * yaw_rate, x * pitch_rate - y * roll_rate)
        gravity = np.array((x, y, z)).T
        times_s = history.get_times(sample_count)
        mismatch = find_rate_mismatch(times_s, gravity, np.array(rates).T, window_count, history.lag_count, tolerance)
        return self._diagnose_mismatch(mismatch) if mismatch else None

    def _diagnose_mismatch(self, mismatch: RateMismatch) -> SignalFault:
        """Reject the orientation if it froze or jumped, and otherwise the gyro, which arming cannot verify."""
        if mismatch.frozen_count:
            gyro = self._history.get_values("gyro", mismatch.frozen_count)
            if (gyro == gyro[-1]).all():
                cause = "the IMU is frozen: its orientation and its gyro do not change"
                return SignalFault(Signal.IMU, FaultCode.SIGNAL_FROZEN, cause)
            cause = "the IMU's orientation is frozen, and its gyro is not"
            return SignalFault(Signal.ORIENTATION, FaultCode.SIGNAL_FROZEN, cause)
        if mismatch.jump:
            angle_deg = math.degrees(mismatch.jump)
            cause = f"the IMU's orientation jumped by {angle_deg:.0f}°"
            return SignalFault(Signal.ORIENTATION, FaultCode.SIGNAL_JUMP, cause)
        cause = (
            f"the IMU's gyro disagrees with its orientation: over {1000 * mismatch.duration_s:.0f} ms it gives a tilt "
            f"of {mismatch.rate_integral:.2g} rad, and the orientation {mismatch.signal_change:.2g} rad"
        )
        return SignalFault(
            Signal.GYRO, FaultCode.GYRO_MISMATCH, f"{cause}; {describe_rate_ratio(mismatch.latest_ratio)}"
        )


def _compare_with_gravity(acceleration: Array, max_angle_rad: float, max_error_m_s2: float) -> str | None:
    """Return how a mean acceleration in the world's frame differs from gravity, if by more than the tolerances."""
    magnitude = math.hypot(*acceleration.tolist())
    if abs(magnitude - GRAVITY_M_S2) > max_error_m_s2:
        return f"the IMU's accelerometer reads {magnitude:.1f} m/s², not gravity"
    angle = math.acos(min(1.0, max(-1.0, acceleration[2] / magnitude)))
    if angle > max_angle_rad:
        return f"the IMU's orientation and its accelerometer disagree about gravity by {math.degrees(angle):.0f}°"
    return None
