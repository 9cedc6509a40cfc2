"""The consistency checks that every command applies to a recording before it computes a result from it."""

from collections.abc import Sequence

import numpy as np

from jointloop.model.robot import Robot
from jointloop.recording.series import Recording, Series, check_position_range
from jointloop.recording.state_checks import check_states
from jointloop.recording.target_checks import ErrorLimits, check_target_identity, check_tracking
from jointloop.utils.arrays import Array

_DEFAULT_BREAKAWAY_ERROR = 0.06
"""The position error, in rad, that is assumed to overcome friction if the robot or its gains are unknown."""
_MIN_BREAKAWAY_ERROR = 0.01
_MIN_SATURATION_ERROR = 0.5
_MAX_FRICTION_FACTOR = 4.0
_MAX_FRICTION_FRACTION = 0.05
"""The largest plausible dry friction: a multiple of the description's, or a fraction of the effort limit."""


def check_recording(
    recording: Recording, joints: Sequence[str], robot: Robot | None = None, kp: Array | None = None
) -> None:
    """Unwrap the angles of `recording` in place, and raise `InputError` if its signals contradict each other."""
    targets = recording.targets
    unwrap_angles(recording.states, targets, robot)
    origin_s = recording.states.time[0]
    for interval in recording.intervals:
        states = recording.states.select_interval(*interval)
        check_signals(recording.source, joints, states, targets, robot, kp, recording.is_from_bridge, origin_s)


def check_signals(
    source: str,
    joints: Sequence[str],
    states: Series,
    targets: Series | None = None,
    robot: Robot | None = None,
    kp: Array | None = None,
    is_from_bridge: bool = False,
    origin_s: float = 0.0,
) -> None:
    """Raise `InputError` if `states` contradict themselves, `robot` or the `targets` that were commanded at `kp`.

    A gripper is not checked: it has a controller of its own, and often a slow sensor. The bridge's own targets have
    the right unit and order, even where a policy uses them like torques. Messages count time from `origin_s`.
    """
    if not len(states.time):
        return
    if robot:
        check_position_range(source, states.position, robot)
    is_checked = robot.pd_joint_mask if robot else np.ones(len(joints), bool)
    joints = [joint for joint, checked in zip(joints, is_checked, strict=True) if checked]
    states = _select_joints(states, is_checked)
    speed_limits = robot.limit("velocity")[is_checked] if robot else None
    check_states(source, joints, states, speed_limits, origin_s)
    if targets is None:
        return
    targets = _select_joints(targets, is_checked)
    if not is_from_bridge:
        check_target_identity(source, joints, states, targets)
    if robot and kp is not None:
        limits = _compute_error_limits(robot, kp, is_from_bridge)
    else:
        limits = ErrorLimits(np.full(len(joints), _DEFAULT_BREAKAWAY_ERROR), np.full(len(joints), np.inf))
    check_tracking(source, joints, states, targets, limits, origin_s)


def unwrap_angles(states: Series, targets: Series | None, robot: Robot | None) -> None:
    """Remove in place the wraps of continuous joints, and whole turns between their targets and their positions.

    Without `robot`, any joint whose positions span about one turn may be continuous.
    """
    if robot:
        is_continuous = np.isinf(robot.limit("upper"))
    else:
        is_continuous = np.abs(np.ptp(states.position, axis=0) - 2 * np.pi) < 0.3
    if not is_continuous.any():
        return
    states.position[:, is_continuous] = np.unwrap(states.position[:, is_continuous], axis=0)
    if targets is not None:
        targets.position[:, is_continuous] = np.unwrap(targets.position[:, is_continuous], axis=0)
        offsets = np.median(targets.interpolate_hold(states.time[::10]) - states.position[::10], axis=0)
        targets.position[:] -= 2 * np.pi * np.rint(offsets / (2 * np.pi)) * is_continuous


def _compute_error_limits(robot: Robot, kp: Array, may_saturate: bool) -> ErrorLimits:
    effort = robot.limit("effort")
    max_friction = np.maximum(_MAX_FRICTION_FACTOR * np.array(robot.friction), _MAX_FRICTION_FRACTION * effort)
    kp = np.maximum(kp, 1e-9)
    breakaway = np.maximum(max_friction / kp, _MIN_BREAKAWAY_ERROR)
    saturation = np.maximum(1.5 * effort / kp, np.inf if may_saturate else _MIN_SATURATION_ERROR)
    return ErrorLimits(breakaway[robot.pd_joint_mask], saturation[robot.pd_joint_mask])


def _select_joints(series: Series, mask: Array) -> Series:
    if mask.all():
        return series
    velocity = None if series.velocity is None else series.velocity[:, mask]
    return Series(series.time, series.position[:, mask], velocity)
