"""Replacements for a signal that has failed, computed from the signal that it was compared with.

Each is accurate enough for a safe state, and none is ever given to a policy that drives the robot.
"""

from abc import ABC, abstractmethod

import numpy as np

from jointloop.bridge.plausibility.history import StateHistory
from jointloop.control.cycle_data import CycleData
from jointloop.kinematics.gravity import GRAVITY_M_S2
from jointloop.symbolic.rotations import compute_projected_gravity
from jointloop.utils.arrays import Array

# These finite differences span an encoder's step or an IMU's period, and are short enough for stable damping.
_JOINT_DIFFERENCE_S = 0.004
_ORIENTATION_DIFFERENCE_S = 0.02
_REPLAY_S = 0.2
"""A failed signal is detected within this time, so integration starts from the value that it had before."""
_TILT_CORRECTION_RATE = 0.1
"""The gain, in rad/s per radian between the accelerometer and the estimate. It bounds the gyro's drift."""


class Estimator(ABC):
    def __init__(self, cycle_data: CycleData, history: StateHistory) -> None:
        self._cycle_data = cycle_data
        self._history = history

    @abstractmethod
    def replace_signal(self) -> None:
        """Overwrite the failed signal in the cycle data, which is the history's newest sample."""


class VelocityFromPosition(Estimator):
    def replace_signal(self) -> None:
        sample_count = self._history.count_samples(_JOINT_DIFFERENCE_S) + 1
        positions = self._history.get_values("q", sample_count)
        times_s = self._history.get_times(sample_count)
        duration_s = times_s[-1] - times_s[0]
        self._cycle_data.dq[:] = (positions[-1] - positions[0]) / duration_s if duration_s > 0 else 0.0


class GyroFromOrientation(Estimator):
    def replace_signal(self) -> None:
        sample_count = self._history.count_samples(_ORIENTATION_DIFFERENCE_S) + 1
        quaternions = self._history.get_values("quaternion", sample_count)
        times_s = self._history.get_times(sample_count)
        rotation = _multiply_quaternions(quaternions[0] * (1, -1, -1, -1), quaternions[-1])
        duration_s = times_s[-1] - times_s[0]
        self._cycle_data.gyro[:] = 2 * np.sign(rotation[0]) * rotation[1:] / duration_s if duration_s > 0 else 0.0


class _Integrator(Estimator):
    """Integrates a rate, from the value that the failed signal had `_REPLAY_S` before its fault."""

    signal_field: str
    rate_field: str

    def __init__(self, cycle_data: CycleData, history: StateHistory) -> None:
        super().__init__(cycle_data, history)
        sample_count = history.count_samples(_REPLAY_S, minimum=2)
        self._value = history.get_values(self.signal_field, sample_count)[0].copy()
        times_s = history.get_times(sample_count)
        rates = history.get_values(self.rate_field, sample_count)
        self._time_s = float(times_s[0])
        # Coarse steps, so that the replay fits into one cycle.
        for block in np.array_split(np.arange(1, len(times_s)), 8):
            if block.size:
                self._advance_estimate(rates[block].mean(axis=0), float(times_s[block[-1]]))

    def replace_signal(self) -> None:
        self._advance_estimate(getattr(self._cycle_data, self.rate_field), self._cycle_data.stamp * 1e-9)
        getattr(self._cycle_data, self.signal_field)[:] = self._value

    def _advance_estimate(self, rate: Array, time_s: float) -> None:
        self._value = self._integrate_rate(rate, time_s - self._time_s)
        self._time_s = time_s

    @abstractmethod
    def _integrate_rate(self, rate: Array, interval_s: float) -> Array:
        """Return the value after `interval_s` at this rate."""


class PositionFromVelocity(_Integrator):
    signal_field = "q"
    rate_field = "dq"

    def _integrate_rate(self, rate: Array, interval_s: float) -> Array:
        return self._value + rate * interval_s


class OrientationFromGyro(_Integrator):
    """A complementary filter of the gyro and the accelerometer."""

    signal_field = "quaternion"
    rate_field = "gyro"

    def _integrate_rate(self, rate: Array, interval_s: float) -> Array:
        tilt_error = np.cross(compute_projected_gravity(*self._value.tolist()), self._cycle_data.accel) / GRAVITY_M_S2
        half_rotation = (rate + _TILT_CORRECTION_RATE * tilt_error) * interval_s / 2
        quaternion = _multiply_quaternions(self._value, np.array([1.0, *half_rotation]))
        return np.asarray(quaternion / np.linalg.norm(quaternion))


def _multiply_quaternions(first: Array, second: Array) -> Array:
    w, x, y, z = first.tolist()
    return np.asarray(np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]]) @ second)
