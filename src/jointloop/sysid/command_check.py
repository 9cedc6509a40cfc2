"""Check that the joints received the recorded targets with a bounded delay, and without an undeclared limit."""

from collections.abc import Callable

import numpy as np

from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.sysid.torque_balance import RATE_HZ, Segment, TorqueBalance
from jointloop.sysid.windows import MAX_DELAY_S
from jointloop.utils.arrays import Array

_MIN_RESIDUAL_RATIO = 2.5
"""An alternative must reduce the residual by this factor."""
_MIN_RELATIVE_RESIDUAL = 0.06
"""A smaller relative residual does no harm to a fit."""
_MIN_PEAK_RESIDUAL_RATIO = 1.25
_MAX_PEAK_RESIDUAL = 0.04
"""A limit that cuts only the torque's peaks must reduce the residual by that ratio, to this relative residual."""
_MIN_FRICTION_MULTIPLE = 2.0
_LIMIT_FRACTIONS = np.geomspace(0.05, 0.9, 20)
"""The limits that are tried, as fractions of the recorded peak."""
_DAMPING_RATIOS = (0.7, 1.0, 1.4)


def estimate_delay_s(balance: TorqueBalance, regressors: Array) -> float:
    """Return the delay of the targets in seconds, or refuse one that a fit cannot represent."""

    def measure_mean_residuals(delays_s: Array) -> Array:
        commands = np.stack([balance.compute_commands(delay_s) for delay_s in delays_s], axis=2)
        relative_residuals, _ = balance.measure_residuals(commands, regressors)
        return np.exp(np.nanmean(np.log(relative_residuals), axis=0))  # the geometric mean over the joints

    coarse_delays_s = np.arange(-10, 21) * 0.01
    coarse_residuals = measure_mean_residuals(coarse_delays_s)
    is_allowed = (coarse_delays_s >= 0) & (coarse_delays_s <= MAX_DELAY_S)
    coarse_delay_s = coarse_delays_s[is_allowed][coarse_residuals[is_allowed].argmin()]
    delays_s = np.clip(coarse_delay_s + np.arange(-7, 8) * 0.001, 0, MAX_DELAY_S)
    residuals = measure_mean_residuals(delays_s)
    if residuals.min() > _MIN_RESIDUAL_RATIO * coarse_residuals.min():
        delay_ms = 1000 * coarse_delays_s[coarse_residuals.argmin()]
        relation = "before" if delay_ms < 0 else "after"
        raise InputError(
            f"the joints respond about {abs(delay_ms):.0f} ms {relation} their targets are stamped, and a fit allows "
            f"a delay from 0 to {1000 * MAX_DELAY_S:.0f} ms; are states and targets stamped by one clock, and does "
            "each target hold from its own stamp on?"
        )
    return float(delays_s[residuals.argmin()])


def check_command_limits(
    robot: Robot, balance: TorqueBalance, regressors: Array, delay_s: float, is_suspect: Array
) -> None:
    """Refuse if a suspect joint moves as if its controller limited the torque, the target, or the target's rate."""
    unlimited_commands = balance.compute_commands(delay_s)[:, :, None]
    unlimited_relative, unlimited_absolute = balance.measure_residuals(unlimited_commands, regressors)
    exceeds_friction = _find_commands_above_friction(robot, unlimited_commands)
    is_suspect = is_suspect[:, None] & exceeds_friction & (unlimited_relative > _MIN_RELATIVE_RESIDUAL)
    if not is_suspect.any():
        return
    best_ratio = _MIN_RESIDUAL_RATIO
    diagnosis = None
    for quantity, limit_commands in (
        ("torque", _limit_torque),
        ("target", _limit_target),
        ("target's rate", _limit_target_rate),
    ):
        compute_commands = _prepare_candidates(balance, delay_s, limit_commands)
        relative, absolute = balance.measure_residuals(balance.filter_segments(compute_commands), regressors)
        ratios = np.minimum(unlimited_relative / relative, unlimited_absolute / absolute)
        ratios = np.where(is_suspect, ratios, 0.0).max(axis=1)
        if ratios.max() > best_ratio:
            best_ratio = ratios.max()
            diagnosis = _describe_limit(robot.joints[ratios.argmax()], quantity)
    if diagnosis:
        raise InputError(diagnosis)


def check_torque_peaks(
    robot: Robot, balance: TorqueBalance, regressors: Array, delay_s: float, is_suspect: Array
) -> None:
    """Refuse if a suspect joint follows the model closely, except that its largest torques are clamped.

    Such a limit hardly raises the fit's error. But it can shift all parameters of a joint that carries no weight by
    30 %, because only a small part of that joint's torque determines their common scale.
    """
    unlimited_commands = balance.compute_commands(delay_s)[:, :, None]
    unlimited_relative, unlimited_absolute = balance.measure_residuals(unlimited_commands, regressors)
    limited_commands = balance.filter_segments(_prepare_candidates(balance, delay_s, _limit_torque))
    relative, absolute = balance.measure_residuals(limited_commands, regressors)
    ratios = np.minimum(unlimited_relative / relative, unlimited_absolute / absolute)
    is_limited = (ratios > _MIN_PEAK_RESIDUAL_RATIO) & (relative < _MAX_PEAK_RESIDUAL)
    is_limited &= is_suspect[:, None] & _find_commands_above_friction(robot, unlimited_commands)
    if is_limited.any():
        raise InputError(_describe_limit(robot.joints[is_limited.any(axis=1).argmax()], "torque"))


def _find_commands_above_friction(robot: Robot, commands: Array) -> Array:
    """Return a [joint, candidate] mask. Where friction absorbs most of a command, its errors look like a limit."""
    is_above: Array = commands.std(axis=0) > _MIN_FRICTION_MULTIPLE * np.array(robot.friction)[:, None]
    return is_above


def _describe_limit(joint: str, quantity: str) -> str:
    return (
        f"the robot does not follow its targets: {joint} moves as if its controller clamped its command, probably the "
        f"{quantity}; remove that limit or record a smaller motion. A torque limit can also be stated as the joint's "
        "effort limit in the URDF"
    )


def _prepare_candidates(
    balance: TorqueBalance, delay_s: float, limit_commands: Callable[[Segment, Array, Array, Array], Array]
) -> Callable[[Segment], Array]:
    """Return `limit_commands` as a function of a segment, with the targets and torques of all segments bound."""
    targets = {id(segment): segment.compute_targets(delay_s) for segment in balance.segments}
    all_targets = np.concatenate(list(targets.values()))
    all_torques = np.concatenate([_compute_torques(segment, targets[id(segment)]) for segment in balance.segments])
    return lambda segment: limit_commands(segment, targets[id(segment)], all_targets, all_torques)


def _compute_torques(segment: Segment, targets: Array, damping_ratio: float = 1.0) -> Array:
    torques: Array = segment.window.kp * (targets - segment.q) - damping_ratio * segment.window.kd * segment.dq
    return torques


def _limit_torque(segment: Segment, targets: Array, _all_targets: Array, all_torques: Array) -> Array:
    """Return [sample, joint, candidate]: the whole torque under each limit. The regression absorbs its damping."""
    limits = np.abs(all_torques).max(axis=0)[:, None] * _LIMIT_FRACTIONS
    torques = [_compute_torques(segment, targets, ratio)[:, :, None] for ratio in _DAMPING_RATIOS]
    return np.concatenate([torque.clip(-limits, limits) for torque in torques], axis=2)


def _limit_target(segment: Segment, targets: Array, all_targets: Array, _all_torques: Array) -> Array:
    """Return [sample, joint, candidate]: the proportional torque under an upper limit, a lower limit, and both."""
    lowest = all_targets.min(axis=0)[:, None]
    highest = all_targets.max(axis=0)[:, None]
    margins = (highest - lowest) * np.linspace(0.04, 0.6, 15)
    lower = lowest + np.hstack([0 * margins, margins, 0.7 * margins])
    upper = highest - np.hstack([margins, 0 * margins, 0.7 * margins])
    commands: Array = segment.window.kp[:, None] * (targets[:, :, None].clip(lower, upper) - segment.q[:, :, None])
    return commands


def _limit_target_rate(segment: Segment, targets: Array, all_targets: Array, _all_torques: Array) -> Array:
    """Return [sample, joint, candidate]: the proportional torque when the target's change per sample is limited."""
    stride = RATE_HZ // 10
    peak_steps = np.quantile(np.abs(all_targets[stride:] - all_targets[:-stride]), 0.98, axis=0) / stride
    joint_steps = np.median(np.abs(segment.dq), axis=0) / RATE_HZ  # a joint is not much faster than its target
    max_steps = np.maximum(peak_steps[:, None] * _LIMIT_FRACTIONS, joint_steps[:, None] / 2)
    limited = np.empty((*targets.shape, len(_LIMIT_FRACTIONS)))
    previous = segment.q[0, :, None]
    for row, target in enumerate(targets):
        previous = previous + np.clip(target[:, None] - previous, -max_steps, max_steps)
        limited[row] = previous
    commands: Array = segment.window.kp[:, None] * (limited - segment.q[:, :, None])
    return commands
