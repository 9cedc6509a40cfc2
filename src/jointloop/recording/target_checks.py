"""Check that the recorded targets are the ones that the recorded joints followed.

Soft gains, friction, gravity and contact all keep a working robot far from its targets. Each check therefore refuses
only where another explanation fits much better, or where the torque would have moved any joint.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.recording.series import Series
from jointloop.utils.arrays import Array

_RATE_HZ = 50
_MAX_SAMPLE_COUNT = 3000
_LAGS_S = (0.0, 0.04, 0.08, 0.14, 0.22, 0.35, 0.5)
_MIN_ERROR = 0.02
"""The smallest tracking error that is diagnosed, in rad or m."""
_UNIT_MISMATCHES = (
    (180 / np.pi, 0.8, "the targets seem to be in degrees"),
    (np.pi / 180, 0.8, "the positions seem to be in degrees"),
    (1000.0, 0.8, "the targets seem to be in millimetres or milliradians"),
    (0.001, 0.8, "the positions seem to be in millimetres or milliradians"),
    (2 * np.pi, 0.35, "the positions seem to be in revolutions"),
    (1 / (2 * np.pi), 0.35, "the targets seem to be in revolutions"),
)
"""Each entry has the ratio of target to position, the largest relative error after conversion, and the diagnosis."""
_BLOCK_S = 1.5
_RESPONSE_S = 0.3
_STILL_FRACTION = 0.02
"""A joint that moves by less than this fraction of its target's range does not follow that target."""
_MAX_CONTACT_ERROR = 0.4
"""The distance, in rad, by which a target may move into an obstacle that blocks the robot."""
_INACTIVE_CONTROLLER_HINT = (
    "check that the controller was active and did not limit its command, and that these are its targets"
)


@dataclass(frozen=True)
class ErrorLimits:
    """Per joint, the position errors at which the controller's torque has a certain effect."""

    breakaway: Array
    """The error at which the torque exceeds any plausible friction."""
    saturation: Array
    """The error at which the torque exceeds the effort limit."""


def check_target_identity(source: str, joints: Sequence[str], states: Series, targets: Series) -> None:
    """Refuse targets that are a copy of the states, or that have another unit, order or sign than the positions."""
    _check_copy(source, states, targets)
    first = int(np.searchsorted(states.time, targets.time[0]))
    rows = slice(first, None, 1 + (len(states.time) - first) // _MAX_SAMPLE_COUNT)
    time, position = states.time[rows], states.position[rows]
    if len(time) < 8:
        return
    delayed_targets = np.array([targets.interpolate_hold(time - lag_s) for lag_s in _LAGS_S])
    _check_unit(source, position, delayed_targets)
    _check_order(source, joints, position, delayed_targets)
    _check_sign(source, joints, position, delayed_targets)
    if time[-1] - time[0] > 2 * _BLOCK_S:
        _check_correlation(source, position, delayed_targets)


def check_tracking(
    source: str, joints: Sequence[str], states: Series, targets: Series, limits: ErrorLimits, origin_s: float
) -> None:
    """Refuse a joint, or a stretch of time, in which the robot does not respond to its targets."""
    rows = np.flatnonzero(states.time >= targets.time[0])
    rows = rows[np.unique(np.floor(states.time[rows] * _RATE_HZ), return_index=True)[1]]
    time, position = states.time[rows], states.position[rows]
    if len(time) < 8:
        return
    target = targets.interpolate_hold(time)
    noise_range = 8 * np.median(np.abs(np.diff(position, axis=0)), axis=0).clip(max=2e-3)

    for start_s in np.arange(time[0], max(time[0] + 1e-9, time[-1] - _BLOCK_S / 2), _BLOCK_S / 2):
        block = slice(*np.searchsorted(time, (start_s, start_s + _BLOCK_S)))
        # Friction hardly holds every joint at once, so a smaller error counts here than for a single joint.
        is_still, is_driven = _find_stalls(
            time[block], position[block], target[block], limits.breakaway / 2, noise_range
        )
        if is_still.all() and is_driven.any():
            raise InputError(
                f"{source}: the robot does not follow its targets: at {start_s - origin_s:.1f} s it stands still while "
                f"the target of {joints[int(is_driven.argmax())]} moves; {_INACTIVE_CONTROLLER_HINT}"
            )
        errors = np.abs(target[block] - position[block])
        if len(errors) < 8:
            continue
        is_saturated = np.quantile(errors, 0.1, axis=0) > limits.saturation
        if is_saturated.any():
            index = int(is_saturated.argmax())
            raise InputError(
                f"{source}: the robot does not follow its targets: at {start_s - origin_s:.1f} s {joints[index]} stays "
                f"{np.median(errors[:, index]):.2g} from its target, beyond its effort limit; "
                f"{_INACTIVE_CONTROLLER_HINT}"
            )

    is_still, is_driven = _find_stalls(time, position, target, limits.breakaway, noise_range)
    is_stalled = is_still & is_driven
    if is_stalled.any():
        stalled_joints = join_names(joint for joint, stalled in zip(joints, is_stalled, strict=True) if stalled)
        raise InputError(
            f"{source}: the robot does not follow its targets: the position of {stalled_joints} stays constant or "
            f"frozen while its target moves; {_INACTIVE_CONTROLLER_HINT}"
        )


def _find_stalls(
    time: Array, position: Array, target: Array, breakaway_errors: Array, noise_range: Array
) -> tuple[Array, Array]:
    """Return per joint whether it stands still, and whether its target should have moved it in spite of contact."""
    if len(time) < 8 or time[-1] - time[0] < 2 * _RESPONSE_S:
        return np.zeros(position.shape[1], bool), np.zeros(position.shape[1], bool)
    errors = (target - position)[time <= time[-1] - _RESPONSE_S]
    target_ranges = np.ptp(errors, axis=0)
    is_still = np.ptp(position, axis=0) < np.maximum(_STILL_FRACTION * target_ranges, 1e-3) + noise_range
    # An obstacle resists in one direction only.
    is_driven_both_ways = np.minimum(errors.max(axis=0), -errors.min(axis=0)) > breakaway_errors
    return is_still, is_driven_both_ways | (target_ranges > np.maximum(_MAX_CONTACT_ERROR, 2 * breakaway_errors))


def _check_copy(source: str, states: Series, targets: Series) -> None:
    """Refuse targets that repeat positions which were already measured. A controller's target leads the position."""
    changed_rows = 1 + np.flatnonzero(np.abs(np.diff(targets.position, axis=0)).max(axis=1) > 1e-5)
    rows = changed_rows[:: 1 + len(changed_rows) // 200]
    if len(rows) < 8 or np.ptp(targets.position, axis=0).max() < _MIN_ERROR:
        return
    copy_count = 0
    for row in rows:
        recent_positions = states.select_interval(targets.time[row] - 0.1, targets.time[row] + 1e-6).position
        copy_count += bool((np.abs(recent_positions - targets.position[row]).max(axis=1) < 1e-6).any())
    if copy_count > 0.9 * len(rows):
        raise InputError(
            f"{source}: the targets are a copy of the measured positions; record the controller's targets, and name "
            "their topic with --target-topic"
        )


def _measure_errors(position: Array, delayed_targets: Array) -> Array:
    """Return each joint's RMS distance from its target, at the lag that makes it smallest."""
    errors: Array = np.sqrt(np.square(delayed_targets - position).mean(axis=1)).min(axis=0)
    return errors


def _check_unit(source: str, position: Array, delayed_targets: Array) -> None:
    error = np.linalg.norm(_measure_errors(position, delayed_targets))
    size = np.sqrt(np.square(position).mean(axis=0).sum())
    if error < max(_MIN_ERROR, 0.5 * size):
        return
    for factor, max_relative_error, diagnosis in _UNIT_MISMATCHES:
        if np.linalg.norm(_measure_errors(position, delayed_targets / factor)) < max_relative_error * min(size, error):
            raise InputError(f"{source}: {diagnosis}; positions and targets must be in radians, or metres")


def _check_order(source: str, joints: Sequence[str], position: Array, delayed_targets: Array) -> None:
    """Refuse if the positions of several joints are much closer to each other's targets than to their own."""
    # [lag, target, position], from |t - q|² = |t|² - 2 t·q + |q|²
    squared_errors = np.square(delayed_targets).sum(axis=1)[:, :, None] + np.square(position).sum(axis=0)
    squared_errors -= 2 * delayed_targets.swapaxes(1, 2) @ position
    errors = np.sqrt(squared_errors.min(axis=0).clip(min=0) / len(position))
    own_errors = np.diag(errors)
    closest_targets = errors.argmin(axis=0)
    is_suspect = (own_errors > _MIN_ERROR) & (errors.min(axis=0) < 0.6 * own_errors)
    for start in np.flatnonzero(is_suspect):
        cycle = [int(start)]
        next_joint = int(closest_targets[start])
        while is_suspect[next_joint] and next_joint not in cycle:
            cycle.append(next_joint)
            next_joint = int(closest_targets[next_joint])
        if next_joint == start:
            raise InputError(
                f"{source}: {joints[cycle[0]]} follows the target of {joints[cycle[1]]}; the targets or positions of "
                f"{join_names(joints[index] for index in sorted(cycle))} seem to be in another order than their names"
            )


def _check_sign(source: str, joints: Sequence[str], position: Array, delayed_targets: Array) -> None:
    errors = _measure_errors(position, delayed_targets)
    inverted_errors = _measure_errors(position, -delayed_targets)
    sizes = np.sqrt(np.square(position).mean(axis=0))
    is_inverted = (errors > _MIN_ERROR) & (inverted_errors < 0.5 * np.minimum(errors, sizes))
    is_inverted &= np.ptp(delayed_targets[0], axis=0) > _MIN_ERROR  # a constant error may be sag under gravity
    if is_inverted.any():
        raise InputError(
            f"{source}: the target and the position of {joints[int(is_inverted.argmax())]} have opposite signs"
        )


def _check_correlation(source: str, position: Array, delayed_targets: Array) -> None:
    """Refuse if joints and targets move, but no joint's motion resembles that of its target."""
    is_moving = np.minimum(position.std(axis=0), delayed_targets.std(axis=1).min(axis=0)) > _MIN_ERROR / 2
    if not is_moving.any():
        return
    position = position[:, is_moving]
    delayed_targets = delayed_targets[:, :, is_moving]
    covariances = (delayed_targets * (position - position.mean(axis=0))).mean(axis=1)
    correlations = covariances / position.std(axis=0) / delayed_targets.std(axis=1)
    if correlations.max() < 0.25:
        raise InputError(
            f"{source}: the robot does not follow its targets: its motion is uncorrelated with them; "
            f"{_INACTIVE_CONTROLLER_HINT}"
        )
