"""Checks of the joints' positions and velocities against each other and against what a joint can do."""

import math

import numpy as np

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.plausibility.fault import Signal, SignalFault
from jointloop.bridge.plausibility.history import StateHistory
from jointloop.control.rate_consistency import (
    MAX_TRAVEL_RATIO,
    RateMismatch,
    RateTolerance,
    compute_travels,
    describe_rate_ratio,
    find_rate_mismatch,
)
from jointloop.kinematics.tree import get_prismatic_joint_mask
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_SHORT_WINDOW_RATIO = 2.5
_LONG_WINDOW_RATIO = 1.5
_POSITION_TOLERANCE_RAD = 0.015
"""This is ten steps of a 12-bit encoder."""
_VELOCITY_BIAS_RAD_S = 0.06
_METRES_PER_RADIAN = 0.25
"""Scales the tolerances for a prismatic joint."""
_HELD_POSITION_S = 0.02
"""A driver may repeat a position for this long, and then report the whole step at once."""
_FROZEN_DURATION_S = 0.04
_FALSE_FROZEN_PROBABILITY = 1e-12
_NOISE_SAMPLE_COUNT = 128
_MIN_NOISE = 1e-7
"""Smaller changes are a simulator's rounding errors, which vanish at another position."""
_NOISE_LEVEL_COUNT = 8
"""Noise has at least this many distinct values. An encoder that toggles on one edge has only two."""
_NOISE_REVERSAL_FRACTION = 0.4
"""White noise reverses its direction in two thirds of its samples."""


def compute_position_tolerances(robot: Robot) -> Array:
    """Return the noise and quantisation allowed in each joint's position. A gripper reports slowly, and is exempt."""
    tolerances = np.full(len(robot.joints), _POSITION_TOLERANCE_RAD)
    tolerances[get_prismatic_joint_mask(robot)] *= _METRES_PER_RADIAN
    return np.where(robot.pd_joint_mask, tolerances, np.inf)


class JointSignalChecks:
    def __init__(self, robot: Robot, history: StateHistory) -> None:
        self._joints = robot.joints
        self._history = history
        self._position_tolerances = offset = compute_position_tolerances(robot)
        bias = offset * (_VELOCITY_BIAS_RAD_S / _POSITION_TOLERANCE_RAD)
        self._short_tolerance = RateTolerance(offset, bias, _SHORT_WINDOW_RATIO)
        self._long_tolerance = RateTolerance(offset, bias, _LONG_WINDOW_RATIO)
        self._frozen_count = history.count_samples(_FROZEN_DURATION_S, minimum=3) + 1
        self._max_possible_speeds = np.maximum(robot.limit("velocity"), robot.velocity_limits)
        self._safety_speed_limits = np.where(robot.pd_joint_mask, robot.velocity_limits, np.inf)
        self._min_jump = float(4 * offset.min())
        self._previous_q: list[float] = []
        self._noise_repeat_limits = np.full(len(robot.joints), np.inf)
        """The number of equal samples that each joint's noise cannot give by chance."""

    def check_jump(self, q: Array) -> SignalFault | None:
        """Find a step in position that no joint could make. It runs in every cycle, before a command uses `q`."""
        previous_q = self._previous_q
        self._previous_q = q.tolist()
        if self._history.sample_count < 2 or math.dist(previous_q, self._previous_q) < self._min_jump:
            return None
        interval_s = float(np.diff(self._history.get_times(2))[0])
        steps = np.abs(q - previous_q)
        reported_speeds = np.abs(self._history.get_values("dq", self._history.lag_count)).max(axis=0)
        excess = (
            steps - np.maximum(self._max_possible_speeds, reported_speeds) * interval_s - 4 * self._position_tolerances
        )
        if excess.max() <= 0:
            return None
        # A position that has repeated its value may have hidden any speed. Otherwise only its stamp can be off.
        earlier_positions = self._history.get_values("q", 3)[:-1]
        was_held = earlier_positions[0] == earlier_positions[-1]
        held_speeds = np.where(was_held, np.maximum(self._max_possible_speeds, reported_speeds), reported_speeds)
        excess -= held_speeds * _HELD_POSITION_S
        joint = int(excess.argmax())
        return self._make_jump_fault(joint, steps[joint], interval_s) if excess[joint] > 0 else None

    def check_recent_velocities(self) -> SignalFault | None:
        """Find a gross error quickly, before damping that acts on a wrong velocity can build up speed."""
        if fault := self._check_zero_velocities():
            return fault
        return self._check_velocities(self._history.short_window_count, self._short_tolerance)

    def check_sustained_velocities(self) -> SignalFault | None:
        """Find an error in slow motion, or a wrong scale."""
        return self._check_velocities(self._history.long_window_count, self._long_tolerance)

    def check_excess_speed(self) -> SignalFault | None:
        """Find a velocity beyond its limit that the position does not confirm.

        In a wrong unit, a velocity passes its limit before the joint has moved far enough for the other checks.
        """
        if self._history.sample_count < 2:
            return None
        # Noise in the position adds to its travel over many samples, but may cancel a single step.
        no_tolerances = np.zeros(len(self._joints))
        fault = self._compare_travels(self._history.lag_count, no_tolerances)
        return fault or self._compare_travels(2, self._position_tolerances)

    def _compare_travels(self, sample_count: int, tolerances: Array) -> SignalFault | None:
        times_s = self._history.get_times(sample_count)
        positions = self._history.get_values("q", sample_count)
        velocities = self._history.get_values("dq", sample_count)
        is_updated = positions[-1] != positions[-2]  # Otherwise the position may be the failed signal.
        for joint in np.flatnonzero(is_updated & (np.abs(velocities[-1]) > self._safety_speed_limits)):
            reported, derived = compute_travels(times_s, positions[:, joint], velocities[:, joint])
            if reported > MAX_TRAVEL_RATIO * derived + tolerances[joint]:
                cause = (
                    f"the velocity of {self._joints[joint]} disagrees with its position: over "
                    f"{1000 * np.ptp(times_s):.0f} ms it gives a travel of {reported:.3g}, and the position "
                    f"{derived:.3g}; {describe_rate_ratio(reported / derived)}"
                )
                return SignalFault(Signal.VELOCITY, FaultCode.VELOCITY_MISMATCH, cause)
        return None

    def measure_noise(self) -> None:
        """Record which positions are noisy just before arming. Those can never stand exactly still."""
        if self._history.sample_count <= _NOISE_LEVEL_COUNT:
            return
        positions = self._history.get_values("q", _NOISE_SAMPLE_COUNT)
        steps = np.diff(positions, axis=0)
        reversal_fraction = (steps[1:] * steps[:-1] < 0).mean(axis=0)
        level_count = 1 + np.count_nonzero(np.diff(np.sort(positions, axis=0), axis=0), axis=0)
        is_noisy = (reversal_fraction > _NOISE_REVERSAL_FRACTION) & (level_count >= _NOISE_LEVEL_COUNT)
        is_noisy &= np.abs(steps).mean(axis=0) > _MIN_NOISE
        repeat_probability = np.minimum((steps == 0).mean(axis=0) + 0.1, 0.9)  # 0.1 covers the small sample.
        repeat_limits = np.ceil(math.log(_FALSE_FROZEN_PROBABILITY) / np.log(repeat_probability))
        self._noise_repeat_limits = np.where(is_noisy & np.isfinite(self._position_tolerances), repeat_limits, np.inf)

    def check_frozen(self) -> SignalFault | None:
        """Find a joint whose state repeats exactly, although its position is noisy or its velocity is not zero."""
        history = self._history
        if history.sample_count < self._frozen_count:
            return None
        positions = history.get_values("q", self._frozen_count)
        is_repeated = (positions == positions[-1]).all(axis=0)
        if not is_repeated.any():
            return None
        velocities = history.get_values("dq", self._frozen_count)
        is_repeated &= (velocities == velocities[-1]).all(axis=0)
        is_frozen = is_repeated & (np.abs(velocities[-1]) * _FROZEN_DURATION_S > self._position_tolerances / 2)
        for joint in np.flatnonzero(is_repeated & (self._noise_repeat_limits <= history.sample_count)):
            joint_positions = history.get_values("q", int(self._noise_repeat_limits[joint]))[:, joint]
            is_frozen[joint] |= (joint_positions == joint_positions[-1]).all()
        return self._make_frozen_fault(int(is_frozen.argmax()), self._frozen_count) if is_frozen.any() else None

    def _check_zero_velocities(self) -> SignalFault | None:
        """Find a velocity of exactly zero on a joint that oscillates, whose net motion can be close to zero too."""
        sample_count = self._history.short_window_count + self._history.lag_count
        is_zero = ~self._history.get_values("dq", sample_count).any(axis=0)
        if self._history.sample_count < sample_count or not is_zero.any():
            return None
        positions = self._history.get_values("q", sample_count)
        travel = np.ptp(positions, axis=0)
        is_jump = np.abs(np.diff(positions, axis=0)).max(axis=0) > travel / 2
        joints = np.flatnonzero(is_zero & ~is_jump & (travel > 4 * self._position_tolerances))
        if not joints.size:
            return None
        name = self._joints[joints[0]]
        distance = travel[joints[0]]
        cause = f"the velocity of {name} disagrees with its position: over a motion of {distance:.3g} it is zero"
        return SignalFault(Signal.VELOCITY, FaultCode.VELOCITY_MISMATCH, cause)

    def _check_velocities(self, window_count: int, tolerance: RateTolerance) -> SignalFault | None:
        history = self._history
        if history.sample_count <= window_count + self._history.lag_count:
            return None
        positions = history.get_values("q")
        velocities = history.get_values("dq")
        mismatch = find_rate_mismatch(
            history.get_times(), positions, velocities, window_count, history.lag_count, tolerance
        )
        return self._diagnose_mismatch(mismatch, window_count) if mismatch else None

    def _diagnose_mismatch(self, mismatch: RateMismatch, window_count: int) -> SignalFault:
        """Reject the position if it froze or jumped, and otherwise the velocity, which drivers derive from it."""
        joint = mismatch.column
        if mismatch.frozen_count:
            return self._make_frozen_fault(joint, mismatch.frozen_count)
        if mismatch.jump:
            return self._make_jump_fault(joint, mismatch.jump, mismatch.duration_s / window_count)
        reported = mismatch.rate_integral / mismatch.duration_s
        derived = mismatch.signal_change / mismatch.duration_s
        cause = (
            f"the velocity of {self._joints[joint]} disagrees with its position: over {1000 * mismatch.duration_s:.0f} "
            f"ms it averages {reported:.3g}, and the position changes at {derived:.3g} a second"
        )
        return SignalFault(
            Signal.VELOCITY, FaultCode.VELOCITY_MISMATCH, f"{cause}; {describe_rate_ratio(mismatch.latest_ratio)}"
        )

    def _make_jump_fault(self, joint: int, step: float, interval_s: float) -> SignalFault:
        cause = f"the position of {self._joints[joint]} jumped by {step:.3g} in {1000 * interval_s:.0f} ms"
        return SignalFault(Signal.POSITION, FaultCode.SIGNAL_JUMP, cause)

    def _make_frozen_fault(self, joint: int, sample_count: int) -> SignalFault:
        velocities = self._history.get_values("dq", sample_count)[:, joint]
        if (velocities == velocities[-1]).all():
            cause = f"its joint states repeat the position and velocity of {self._joints[joint]}"
            return SignalFault(Signal.JOINT_STATE, FaultCode.SIGNAL_FROZEN, f"the robot's packets are frozen: {cause}")
        cause = f"the position of {self._joints[joint]} is frozen, and its velocity is not"
        return SignalFault(Signal.POSITION, FaultCode.SIGNAL_FROZEN, cause)
