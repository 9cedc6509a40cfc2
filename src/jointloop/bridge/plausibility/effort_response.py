"""Compares the efforts that a robot reports with the torques that it was commanded.

Drivers report motor currents, link-side torques or nothing as efforts, so no unit is assumed.
"""

from collections.abc import Callable

import numpy as np

from jointloop.utils.arrays import Array

_AGREEMENT_FRACTION = 0.2
_AGREEMENT_BLOCK_COUNT = 2
_DEFICIT_FRACTION = 0.3
_DEFICIT_TIME_CONSTANT_S = 0.3
_PLATEAU_FRACTION = 0.05
_PLATEAU_DURATION_S = 0.3


class EffortResponse:
    """Compares the mean effort with the mean commanded torque in successive blocks of samples, from arming on."""

    def __init__(
        self, joints: tuple[str, ...], min_significant_torque: Array, compute_added_torque: Callable[[], Array | float]
    ) -> None:
        """`compute_added_torque` bounds the torque that the robot adds by itself, which its efforts may include."""
        self._joints = joints
        self._min_significant_torque = min_significant_torque
        self._compute_added_torque = compute_added_torque
        zeros = np.zeros(len(joints))
        self._agreement_count = 0
        self._last_check_time_s = np.inf
        self._torque_deficit = self._command_magnitude = zeros
        self._plateau_effort: Array | None = None
        self._plateau_start_s = np.full(len(joints), np.inf)
        self._min_command = self._max_command = zeros

    @property
    def is_verified(self) -> bool:
        """Whether the efforts have matched the commands, and so are known to be the same torques."""
        return self._agreement_count >= _AGREEMENT_BLOCK_COUNT

    def check_block(self, command: Array, effort: Array, now_s: float) -> str | None:
        """Return the cause of a fault if a joint does not deliver its commanded torque."""
        interval_s = max(0.0, now_s - self._last_check_time_s)
        self._last_check_time_s = now_s
        if self.is_verified:
            joint = self._find_torque_deficit(command, effort, interval_s)
        else:
            self._count_agreement(command, effort)
            joint = self._find_plateau(command, effort, now_s)
        if joint is None:
            return None
        return (
            f"the effort of {self._joints[joint]} is {effort[joint]:.3g} for a commanded {command[joint]:.3g}: "
            "its controller is inactive or limits its torque"
        )

    def _count_agreement(self, command: Array, effort: Array) -> None:
        is_significant = np.abs(command) > self._min_significant_torque / 2
        tolerance = np.maximum(_AGREEMENT_FRACTION * np.abs(command), self._min_significant_torque / 4)
        if is_significant.any() and (np.abs(effort - command) < tolerance).all():
            self._agreement_count += 1

    def _find_torque_deficit(self, command: Array, effort: Array, interval_s: float) -> int | None:
        """Return a joint that has recently delivered much less torque than commanded."""
        weight = min(1.0, interval_s / _DEFICIT_TIME_CONSTANT_S)
        deficit = (command - effort) * np.sign(command)
        self._torque_deficit = self._torque_deficit + weight * (deficit - self._torque_deficit)
        self._command_magnitude = self._command_magnitude + weight * (np.abs(command) - self._command_magnitude)
        excess = self._torque_deficit - np.maximum(
            self._min_significant_torque, _DEFICIT_FRACTION * self._command_magnitude
        )
        if excess.max() > 0:
            excess -= self._compute_added_torque()
        return int(excess.argmax()) if excess.max() > 0 else None

    def _find_plateau(self, command: Array, effort: Array, now_s: float) -> int | None:
        """Return a joint whose effort has reached a value and stays there, while its command varies widely."""
        if self._plateau_effort is None:  # An effort that never changes is a placeholder, and starts no plateau.
            self._plateau_effort = effort
        has_changed = np.abs(effort - self._plateau_effort) > _PLATEAU_FRACTION * np.abs(self._plateau_effort)
        self._plateau_effort = np.where(has_changed, effort, self._plateau_effort)
        self._plateau_start_s[has_changed] = now_s
        aligned_command = command * np.sign(effort)
        self._min_command = np.where(has_changed, aligned_command, np.minimum(self._min_command, aligned_command))
        self._max_command = np.where(has_changed, aligned_command, np.maximum(self._max_command, aligned_command))

        command_range = self._max_command - self._min_command
        is_varied = command_range > np.maximum(self._min_significant_torque, _DEFICIT_FRACTION * self._max_command)
        is_clamped = is_varied & (self._min_command > 0) & (now_s - self._plateau_start_s > _PLATEAU_DURATION_S)
        return int(is_clamped.argmax()) if is_clamped.any() else None
