"""Schedules the plausibility checks within the loop's time budget, and replaces a signal that has failed."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.plausibility import estimators
from jointloop.bridge.plausibility.command_response import CommandResponseChecks
from jointloop.bridge.plausibility.fault import Signal, SignalFault
from jointloop.bridge.plausibility.history import StateHistory
from jointloop.bridge.plausibility.imu_signals import ImuSignalChecks
from jointloop.bridge.plausibility.joint_signals import JointSignalChecks
from jointloop.control.cycle_data import MAX_FINITE_MEASUREMENT, CycleData
from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.model.robot import Robot

type Check = Callable[[], SignalFault | None]

_CHECK_PERIOD_S = 0.008
"""One check over a window of states runs in each such period. Most cycles only store the state and look for a jump."""
_JOINT_SIGNALS = frozenset({Signal.POSITION, Signal.VELOCITY, Signal.JOINT_STATE})
_IMU_SIGNALS = frozenset({Signal.ORIENTATION, Signal.GYRO, Signal.IMU})
_ESTIMATORS: dict[Signal, Callable[[CycleData, StateHistory], estimators.Estimator]] = {
    Signal.POSITION: estimators.PositionFromVelocity,
    Signal.VELOCITY: estimators.VelocityFromPosition,
    Signal.ORIENTATION: estimators.OrientationFromGyro,
    Signal.GYRO: estimators.GyroFromOrientation,
}
_MEASUREMENT_FIELDS = (
    ("q", Signal.POSITION, "the position of {joint}"),
    ("dq", Signal.VELOCITY, "the velocity of {joint}"),
    ("quaternion", Signal.ORIENTATION, "the IMU's orientation"),
    ("gyro", Signal.GYRO, "the IMU's gyro"),
    ("accel", Signal.AUXILIARY, "the IMU's accelerometer"),
    ("torque", Signal.AUXILIARY, "the effort of {joint}"),
    ("lin_vel", Signal.AUXILIARY, "the base's linear velocity"),
)


class PlausibilityMonitor:
    """The checks that apply to every driver. The loop adds each new state, and runs one check after its command."""

    def __init__(
        self,
        robot: Robot,
        rigid_bodies: RigidBodies,
        cycle_data: CycleData,
        rate_hz: float,
        has_imu: bool,
        checks_response: bool,
    ) -> None:
        self._cycle_data = cycle_data
        self._joints = robot.joints
        self._has_imu = has_imu
        self._checks_response = checks_response
        self._history = history = StateHistory(cycle_data, rate_hz)
        self._joint_checks = JointSignalChecks(robot, history)
        self._imu_checks = ImuSignalChecks(robot, history)
        self._response_checks = CommandResponseChecks(robot, rigid_bodies, history)
        self._samples_per_check = history.count_samples(_CHECK_PERIOD_S)
        self._samples_until_check = self._samples_per_check
        self._schedule = self._create_schedule()
        self._failed_signals: set[Signal] = set()
        self._estimators: list[estimators.Estimator] = []
        self._is_armed = False
        self._passive_error = ""

    @property
    def has_joint_feedback(self) -> bool:
        """Whether a feedback loop on the joints is still safe, on measured or on estimated signals."""
        return self._has_feedback(_JOINT_SIGNALS) and Signal.MOTOR_DIRECTION not in self._failed_signals

    @property
    def has_imu_feedback(self) -> bool:
        return self._has_feedback(_IMU_SIGNALS)

    def reset(self) -> None:
        """Trust every signal again, after the operator has reset a fault."""
        self._failed_signals.clear()
        self._estimators.clear()
        self._imu_checks.reset()
        self._history.clear()

    def clear_history(self) -> None:
        """Forget past states, after a gap or a change of a joint's zero."""
        self._history.clear()

    def on_arm(self) -> None:
        """Measure the noise of the passive robot, and restart the checks that accumulate from arming on."""
        self._joint_checks.measure_noise()
        self._response_checks.reset()
        self._imu_checks.reset()

    def add_sample(self) -> SignalFault | None:
        """Store the current state, with failed signals replaced. Return a fault if a position has jumped."""
        self._history.append()
        if self._estimators:
            self._replace_signals()
        if Signal.POSITION in self._failed_signals:
            return None
        return self._joint_checks.check_jump(self._cycle_data.q)

    def add_passive_sample(self) -> None:
        """Store a state while the bridge is passive.

        A driver may start with values that are not finite, or home a joint. That only delays arming.
        """
        if fault := self._find_non_finite() or self.add_sample():
            self._delay_arming(fault)

    def run_next_passive_check(self) -> SignalFault | None:
        """Return a fault for a wrong velocity or gyro, which shows when someone moves the passive robot by hand."""
        fault = self.run_next_check(is_armed=False)
        if fault is None or fault.signal in (Signal.VELOCITY, Signal.GYRO):
            return fault
        self._delay_arming(fault)
        return None

    def run_next_check(self, is_armed: bool) -> SignalFault | None:
        """Run the next check of the schedule, if one is due."""
        self._samples_until_check -= 1
        if self._samples_until_check:
            return None
        self._samples_until_check = self._samples_per_check
        self._is_armed = is_armed
        check = next(self._schedule)
        return check()

    def diagnose_violation(self) -> SignalFault | None:
        """Return the failed signal that explains a state beyond a limit, if there is one."""
        if fault := self._find_non_finite() or self._check_recent_joints():
            return fault
        if not self._failed_signals & _JOINT_SIGNALS and (fault := self._joint_checks.check_excess_speed()):
            return fault
        return self._response_checks.check_direction()

    def reject_signal(self, signal: Signal) -> None:
        """Stop using `signal`, from the current state until `reset`."""
        if signal not in self._failed_signals:
            self._failed_signals.add(signal)
            if signal in _ESTIMATORS:
                self._estimators.append(_ESTIMATORS[signal](self._cycle_data, self._history))
        self._replace_signals()

    def get_signal_error(self) -> str | None:
        """Return a reason not to arm: a check that failed while passive, until half the history passes again."""
        if self._history.sample_count >= self._history.capacity // 2:
            self._passive_error = ""
        return self._passive_error or None

    def get_imu_error(self) -> str | None:
        """Return a reason not to arm: the accelerometer of the resting robot contradicts its orientation."""
        if self._history.sample_count == 0:
            return "the robot's signals are still being checked"
        return self._imu_checks.get_arming_error() if self._has_imu else None

    def _delay_arming(self, fault: SignalFault) -> None:
        self._passive_error = fault.cause
        self._history.clear()

    def _has_feedback(self, signals: frozenset[Signal]) -> bool:
        """Return whether at most one of `signals` has failed, and that one can be estimated."""
        failed_signals = self._failed_signals & signals
        return len(failed_signals) < 2 and failed_signals <= _ESTIMATORS.keys()

    def _replace_signals(self) -> None:
        for estimator in self._estimators:
            estimator.replace_signal()
        for values in (self._cycle_data.accel, self._cycle_data.torque, self._cycle_data.lin_vel):
            values[~(np.abs(values) < MAX_FINITE_MEASUREMENT)] = 0.0
        self._history.overwrite_newest()

    def _find_non_finite(self) -> SignalFault | None:
        if self._cycle_data.has_finite_measurements():
            return None
        for field, signal, template in _MEASUREMENT_FIELDS:
            is_finite = np.abs(getattr(self._cycle_data, field)) < MAX_FINITE_MEASUREMENT
            if not is_finite.all():
                subject = template.format(joint=self._joints[int(is_finite.argmin()) % len(self._joints)])
                cause = f"{subject} is not finite (NaN or infinity) or missing in the robot's state"
                return SignalFault(signal, FaultCode.SIGNAL_NOT_FINITE, cause)
        return None

    def _create_schedule(self) -> Iterator[Check]:
        """Return the checks in turn: short windows every 24 ms, the response every 48 ms, the others every 144 ms."""
        slow_checks = (self._check_sustained_joints, self._check_sustained_imu, self._check_accelerometer)
        checks: list[Check] = []
        for slow_check in slow_checks:
            for third_check in (self._check_response, slow_check):
                checks += [self._check_recent_joints, self._check_recent_imu, third_check]
        return itertools.cycle(checks)

    def _check_recent_joints(self) -> SignalFault | None:
        if Signal.POSITION in self._failed_signals:
            return None
        if self._is_armed and (fault := self._joint_checks.check_frozen()):
            return fault
        return None if self._failed_signals & _JOINT_SIGNALS else self._joint_checks.check_recent_velocities()

    def _check_sustained_joints(self) -> SignalFault | None:
        return None if self._failed_signals & _JOINT_SIGNALS else self._joint_checks.check_sustained_velocities()

    def _check_recent_imu(self) -> SignalFault | None:
        if not self._is_imu_trusted():
            return None
        if self._is_armed and (fault := self._imu_checks.check_frozen()):
            return fault
        return self._imu_checks.check_recent_gyro()

    def _check_sustained_imu(self) -> SignalFault | None:
        return self._imu_checks.check_sustained_gyro() if self._is_imu_trusted() else None

    def _check_accelerometer(self) -> SignalFault | None:
        return self._imu_checks.check_accelerometer() if self._is_armed and self._is_imu_trusted() else None

    def _check_response(self) -> SignalFault | None:
        return self._response_checks.check_response() if self._is_armed and self._checks_response else None

    def _is_imu_trusted(self) -> bool:
        return self._has_imu and not self._failed_signals & _IMU_SIGNALS
