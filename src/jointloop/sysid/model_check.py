"""Check that a recording can come from the robot's description, whatever its gains, armature, damping and friction.

A fit absorbs a wrong mass or a limited command into wrong gains, often with a small error. So before it starts, the
description is compared with alternatives. If one of them explains the recording much better, the fit is refused.
"""

from collections.abc import Sequence

import numpy as np

from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.sysid.command_check import check_command_limits, check_torque_peaks, estimate_delay_s
from jointloop.sysid.load_alternatives import LoadAlternative, generate_load_alternatives
from jointloop.sysid.rigid_body import RigidBodyTorques
from jointloop.sysid.torque_balance import RegressionResult, TorqueBalance, select_windows
from jointloop.sysid.windows import MAX_DELAY_S, Window
from jointloop.utils.arrays import Array

_MIN_ERROR_RATIO = 1.4
_MIN_WEIGHTLESS_ERROR_RATIO = 3.0
"""An alternative must reduce some joint's residual by these factors. One of inertia alone is less certain."""
_MIN_COST_REDUCTION = 12.0
_COST_PER_COEFFICIENT = 3.0
_MAX_STRENGTH_CHANGE = 1.12
_MAX_RELATIVE_RESIDUAL = 0.15
_MIN_TORQUE_FRACTION = 0.002
"""The smallest load that is refused for a description without friction, as a fraction of the effort limit."""
_MIN_OBSERVABILITY = 0.0025
_MIN_TRACKING_FRACTION = 0.3
_MAX_STRENGTH = 2.5
"""The largest factor between a joint's effective and commanded kp."""
_NEGLIGIBLE_POSITION_ERROR = 0.003
_SUSPECT_POSITION_ERROR = 0.02
_MAX_POSITION_ERROR = 0.25
"""These thresholds of a fitted joint's RMS error are fractions of its motion. The fits of a real FR3 reach 0.06."""


class ModelCheck:
    """The checks of one fit of `robot` to `windows`. Each raises `InputError` with the most probable cause."""

    def __init__(self, robot: Robot, windows: Sequence[Window]) -> None:
        self._robot = robot
        self.is_kp_observable = np.ones(len(robot.joints), bool)
        """False for a joint whose links load it too little to give its torque a scale."""
        # A joint that friction almost holds looks as if its command were clamped to almost nothing.
        motion = np.mean([window.q.std(axis=0) for window in windows], axis=0)
        target_motion = np.mean([window.targets.position.std(axis=0) for window in windows], axis=0)
        self._is_tracking = motion > _MIN_TRACKING_FRACTION * target_motion
        self._balance: TorqueBalance | None = None
        selected_windows = select_windows(windows)
        if not selected_windows:
            return
        balance = TorqueBalance(robot, selected_windows)
        if not balance.joints:
            return

        self._balance = balance
        self._bodies = RigidBodyTorques(robot, balance.q, balance.dq, balance.ddq)
        inertial_torques, self._gravity_regressors = _sum_link_torques(self._bodies)
        self._torques = inertial_torques
        if not robot.cancels_gravity:
            self._torques = inertial_torques + self._gravity_regressors @ self._bodies.gravity
        # Delays and limits are checked with free loads, so that a wrong mass is not mistaken for them.
        self._free_loads = np.concatenate([inertial_torques[:, :, None], self._gravity_regressors], axis=2)
        self._delay_s = estimate_delay_s(balance, self._free_loads)
        self._commands = balance.compute_commands(self._delay_s)
        observability = balance.measure_observability(self._commands, self._torques)
        self.is_kp_observable = np.isnan(observability) | (observability >= _MIN_OBSERVABILITY)

    def check_loads(self) -> None:
        """Refuse a payload, a link's mass or a direction of gravity that the description lacks."""
        if self._balance is None:
            return
        described = self._balance.solve_regression(self._commands, self._torques, np.zeros((*self._torques.shape, 0)))
        # Loads that are all wrong by one factor are wrong gains, which `check_result` refuses.
        scaled = self._balance.solve_regression(self._commands, self._torques, 3 * self._torques[:, :, None])
        best_cost = min(described.cost - _MIN_COST_REDUCTION, scaled.cost + _COST_PER_COEFFICIENT)
        diagnosis = None
        for alternative in generate_load_alternatives(self._robot, self._bodies, self._gravity_regressors):
            altered = self._balance.solve_regression(self._commands, self._torques, alternative.regressors)
            cost = altered.cost + alternative.prior_cost + _COST_PER_COEFFICIENT * len(altered.coefficients)
            if cost < best_cost and self._is_significant(alternative, described, altered):
                best_cost = cost
                diagnosis = alternative.describe_cause(altered.coefficients)
        if diagnosis:
            self._check_limits(described.relative_errors > _MAX_RELATIVE_RESIDUAL)
            raise InputError(
                f"the recorded motion disagrees with the model of {self._robot.name}: {diagnosis}. If the model is "
                "right, check that the recorded joints have the URDF's names, directions, zero positions and units"
            )

    def check_result(self, strengths: Array, position_errors: Array, is_delay_at_bound: bool) -> None:
        """Refuse a fit by its effective over commanded kp, and its RMS errors as fractions of each joint's motion."""
        joints = self._robot.joints
        has_wrong_kp = np.abs(np.log(strengths)) > np.log(_MAX_STRENGTH)
        is_implausible = (position_errors > _MAX_POSITION_ERROR) | has_wrong_kp
        self._check_limits(is_implausible | (self._is_tracking & (position_errors > _SUSPECT_POSITION_ERROR)))
        if is_delay_at_bound:
            raise InputError(
                f"the delay is at least {1000 * MAX_DELAY_S:.0f} ms, the most that a fit allows; are states and "
                "targets stamped by one clock?"
            )
        index = int(position_errors.argmax())
        if position_errors[index] > _MAX_POSITION_ERROR:
            raise InputError(
                f"no parameters explain how {joints[index]} follows its target: the best fit's error is "
                f"{position_errors[index]:.0%} of its motion. Check that these are the controller's targets, that it "
                "was active throughout at these gains, that the robot touched nothing, and its `payload`"
            )
        index = int(np.abs(np.log(strengths)).argmax())
        if has_wrong_kp[index]:
            raise InputError(
                f"{joints[index]} moves as if its kp were {strengths[index]:.2g} times the commanded one. Check that "
                "--kp and --kd are the controller's gains in SI units, that the targets are its own, and the masses "
                "in the URDF and any `payload`"
            )
        is_inexact = self._is_tracking & (position_errors > _NEGLIGIBLE_POSITION_ERROR)
        if self._balance and is_inexact.any():
            check_torque_peaks(self._robot, self._balance, self._free_loads, self._delay_s, is_inexact)

    def _check_limits(self, is_suspect: Array) -> None:
        if self._balance and is_suspect.any():
            check_command_limits(self._robot, self._balance, self._free_loads, self._delay_s, is_suspect)

    def _is_significant(
        self, alternative: LoadAlternative, described: RegressionResult, altered: RegressionResult
    ) -> bool:
        """Return whether `alternative` is clearly better, and the description would give other gains or a poor fit."""
        if alternative.is_weightless:
            min_ratio = _MIN_WEIGHTLESS_ERROR_RATIO
        else:
            min_ratio = _MIN_ERROR_RATIO
            # Cables and calibration load any real joint a little: an FR3 by about 90 g, or 0.4 of its friction.
            min_torques = np.maximum(self._robot.friction, _MIN_TORQUE_FRACTION * self._robot.limit("effort"))
            torques = alternative.regressors @ altered.coefficients
            if (np.sqrt(np.square(torques).mean(axis=0)) <= min_torques).all():
                return False
        is_improved = described.relative_errors > min_ratio * altered.relative_errors
        changes_strength = np.abs(np.log(described.strengths / altered.strengths)) > np.log(_MAX_STRENGTH_CHANGE)
        had_large_residual = is_improved & (described.relative_errors > _MAX_RELATIVE_RESIDUAL)
        return bool(is_improved.any() and (changes_strength.any() or had_large_residual.any()))


def _sum_link_torques(bodies: RigidBodyTorques) -> tuple[Array, Array]:
    """Return the torques without gravity, and [sample, joint, axis] those per unit of gravity along each axis."""
    inertial_torques, gravity_regressors = np.zeros(()), np.zeros(())
    for link in bodies.links:
        pseudo_inertia = bodies.get_pseudo_inertia(link)
        inertial_torques = inertial_torques + np.tensordot(bodies.compute_inertial_regressor(link), pseudo_inertia)
        gravity_regressors = gravity_regressors + pseudo_inertia[0] @ bodies.compute_gravity_regressor(link)
    return inertial_torques, gravity_regressors
