"""Check recorded joint states for frozen intervals, jumps, and velocities that disagree with the positions.

Every threshold scales with the recording's own noise, quantisation and sample period.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointloop.control.rate_consistency import MAX_RATE_LAG_S, describe_rate_ratio
from jointloop.errors import InputError
from jointloop.recording.series import Series
from jointloop.utils.arrays import Array

_MIN_CHANGE = 0.02
"""The smallest discontinuity that is refused, in rad or m. A smaller one may be one step of a coarse encoder."""
_MAX_RESOLUTION = 0.03
_MIN_SPEED = 0.04
"""The smallest RMS speed that is checked, in rad/s. A smaller one may be within one step of a coarse signal."""
_MIN_FROZEN_S = 0.045
_SPEED_MARGIN = 1.5
_DEFAULT_SPEED_LIMIT = 8.0
"""The speed limit, in rad/s, for a recording without a robot description and without velocities."""
_MAX_PERIOD_S = 0.055
"""At a longer sample period, velocities do not show how far a joint moves between two samples."""
_BLOCK_S = 0.1
_MIN_BLOCK_COUNT = 8
_MAX_VELOCITY_RATIO = 1.2
_MAX_COARSE_VELOCITY_RATIO = 1.8
_SHORT_DURATION_S = 1.5
_ALIASING_PERIOD_S = 0.012
"""At a longer period, samples may always meet one phase of the ripple that stepwise targets cause."""
_MIN_EXPLAINED_FRACTION = 0.5
_MAX_EXACT_RATIO = 1.03
_MAX_EXACT_LAG_S = 0.004


@dataclass(frozen=True)
class VelocityModel:
    """The least-squares fit of `velocity + lag_s * d(velocity)/dt = ratio * d(position)/dt`, for one joint."""

    ratio: float
    lag_s: float
    explained_fraction: float
    """The fraction of the squared changes of position that the model explains."""
    period_s: float
    duration_s: float
    ratio_error: float = 0.0
    lag_error_s: float = 0.0
    """The standard errors of `ratio` and of `lag_s`."""

    @property
    def is_consistent(self) -> bool:
        """Whether the velocity is plausibly the derivative of the position.

        Noise in either signal biases `ratio`; the true value lies between it and `ratio * explained_fraction`.
        """
        if self.explained_fraction < _MIN_EXPLAINED_FRACTION:
            return False
        is_coarse = self.period_s > _ALIASING_PERIOD_S or self.duration_s < _SHORT_DURATION_S
        max_ratio = _MAX_COARSE_VELOCITY_RATIO if is_coarse else _MAX_VELOCITY_RATIO
        return self.ratio > 1 / max_ratio and self.ratio * self.explained_fraction < max_ratio

    @property
    def is_distorted(self) -> bool:
        """Whether the velocity is clearly filtered or scaled, by enough to bias a fit."""
        if self.explained_fraction < 0.9:
            return False
        min_lag_s = self.lag_s - 3 * self.lag_error_s
        if self.period_s > _ALIASING_PERIOD_S:
            return min_lag_s > self.period_s / 2
        max_ratio = _MAX_EXACT_RATIO + 3 * self.ratio_error
        is_scaled = self.ratio < 1 / max_ratio or self.ratio * self.explained_fraction > max_ratio
        return is_scaled or min_lag_s > _MAX_EXACT_LAG_S


def check_states(
    source: str, joints: Sequence[str], states: Series, speed_limits: Array | None, origin_s: float
) -> None:
    """Raise `InputError` with the joint, the time since `origin_s` and the cause if `states` contradict themselves."""
    if len(states.time) < 8:
        return
    time = states.time - origin_s
    for index, joint in enumerate(joints):
        subject = f"{source}: the position of {joint}"
        position = states.position[:, index]
        velocity = None if states.velocity is None else states.velocity[:, index]
        speed_limit = None if speed_limits is None else speed_limits[index]
        _check_frozen(subject, time, position, velocity)
        if velocity is not None and not _is_velocity_consistent(time, position, velocity):
            _check_jumps(subject, time, position, None, speed_limit)  # a jump also corrupts the velocity model
            raise InputError(f"{source}: {_describe_velocity_error(joints, states, index)}")
        _check_jumps(subject, time, position, velocity, speed_limit)


def fit_velocity_model(time: Array, position: Array, velocity: Array) -> VelocityModel | None:
    """Compare the changes of position with the integral of the velocity, over blocks of about `_BLOCK_S`.

    Return None if the samples are too few or too sparse, or if the joint moves no more than its noise.
    """
    steps_s = np.diff(time)
    period_s = float(np.median(steps_s))
    block_size = round(_BLOCK_S / max(period_s, float(steps_s.mean()) / 2))
    block_size = max(2, min(block_size, len(time) // (2 * _MIN_BLOCK_COUNT)))
    edges = np.arange(0, len(time), block_size)
    if period_s > _MAX_PERIOD_S or len(edges) <= _MIN_BLOCK_COUNT:
        return None
    has_no_gap = np.maximum.reduceat(steps_s[: edges[-1]], edges[:-1]) <= max(0.03, 2.5 * period_s)
    changes = np.diff(position[edges])[has_no_gap]
    if len(changes) < _MIN_BLOCK_COUNT or np.std(changes) + abs(changes.mean()) < 6 * _estimate_noise(position) + 1e-4:
        return None

    integrals = np.diff(_integrate_velocity(time, velocity)[edges])[has_no_gap]
    velocity_changes = np.diff(velocity[edges])[has_no_gap]
    scale, lag_s = np.linalg.lstsq(np.column_stack([integrals, velocity_changes]), changes)[0]
    lag_s = float(np.clip(lag_s / scale, -period_s, 2 * MAX_RATE_LAG_S)) if scale else 0.0
    lagged_model, immediate_model = (
        _fit_velocity_ratio(changes, integrals, velocity_changes, candidate_lag_s, period_s, time[-1] - time[0])
        for candidate_lag_s in (lag_s, 0.0)
    )
    # In an exponential decay a lag and a ratio look alike, so noise may choose a wrong pair.
    return immediate_model if immediate_model.is_consistent and not lagged_model.is_consistent else lagged_model


def _fit_velocity_ratio(
    changes: Array, integrals: Array, velocity_changes: Array, lag_s: float, period_s: float, duration_s: float
) -> VelocityModel:
    """Each array has one value per block: the change of position, and the velocity's integral and change."""
    predicted = integrals + lag_s * velocity_changes
    product = float(predicted @ changes)
    if not product:
        return VelocityModel(0.0, 0.0, 0.0, period_s, duration_s)
    ratio = float(predicted @ predicted) / product
    explained_fraction = product / ratio / float(changes @ changes)
    ratio_error = float(np.sqrt(max(0.0, 1 - explained_fraction) / len(changes)))
    lag_error_s = ratio_error * float(np.linalg.norm(integrals) / (np.linalg.norm(velocity_changes) + 1e-12))
    return VelocityModel(ratio, lag_s, explained_fraction, period_s, duration_s, ratio_error, lag_error_s)


def _is_velocity_consistent(time: Array, position: Array, velocity: Array) -> bool:
    model = fit_velocity_model(time, position, velocity)
    if model is None or model.is_consistent:
        return True
    # A joint that moves by less than the noise or the resolution of its velocity proves nothing.
    if np.ptp(position) < _MIN_CHANGE:
        return model.explained_fraction < 0.9
    stride = max(1, round(_BLOCK_S * (len(time) - 1) / (time[-1] - time[0])))
    speed_rms = np.sqrt(np.mean(np.square(np.diff(position[::stride]) / np.diff(time[::stride]))))
    # Not a median: the derivative of a quantised position is zero between rare spikes.
    velocity_noise = np.std(np.diff(velocity, 3)) / np.sqrt(20)
    min_speed = max(_MIN_SPEED, 2 * velocity_noise, 2 * _estimate_noise(velocity))
    return bool(model.explained_fraction < 0.9 and speed_rms < min_speed)


def _describe_velocity_error(joints: Sequence[str], states: Series, index: int) -> str:
    assert states.velocity is not None
    models = [fit_velocity_model(states.time, states.position[:, index], column) for column in states.velocity.T]
    model = models[index]
    assert model is not None
    matching_joints = [joint for joint, other in zip(joints, models, strict=True) if other and other.is_consistent]
    if not states.velocity[:, index].any():
        cause = describe_rate_ratio(0.0)
    elif model.explained_fraction > 0.8 and abs(model.ratio) < 0.03:
        cause = "the position may be in degrees or millimetres"
    elif model.explained_fraction > 0.8:
        cause = describe_rate_ratio(model.ratio)
    elif matching_joints:
        cause = f"that of {matching_joints[0]} does, so the velocities may be in another order"
    else:
        cause = "the two are not proportional"
    return (
        f"the velocity of {joints[index]} does not agree with its position: {cause}. Positions must be in rad, "
        "velocities in rad/s and time in s; correct them, or omit the velocities"
    )


def _check_frozen(subject: str, time: Array, position: Array, velocity: Array | None) -> None:
    """Refuse a run of equal positions during which the joint moved, by its velocity or by the step that ends it."""
    change_indices = np.flatnonzero(np.diff(position))
    starts = np.r_[0, change_indices + 1]
    ends = np.r_[change_indices, len(time) - 1]
    is_long = (ends - starts >= 2) & (time[ends] - time[starts] >= _MIN_FROZEN_S)
    starts, ends = starts[is_long], ends[is_long]
    if not len(starts):
        return
    min_change = _compute_min_change(position)
    steps = np.abs(np.diff(position, append=np.full(3, position[-1])))
    next_intervals_s = time[np.minimum(ends + 1, len(time) - 1)] - time[ends]
    # A joint that starts to move does so gradually, whereas a stale position catches up in one step.
    is_frozen = steps[ends] > min_change + 3 * np.maximum(steps[ends + 1], steps[ends + 2])
    is_frozen &= next_intervals_s < _MIN_FROZEN_S / 2
    if velocity is not None:
        integral = _integrate_velocity(time, velocity)
        # A filtered velocity decays for a while after the joint has stopped.
        settled_rows = np.minimum(np.searchsorted(time, time[starts] + 2 * MAX_RATE_LAG_S), ends)
        duration_s = time[ends] - time[settled_rows]
        bias = 3 * _estimate_noise(velocity) + 0.1 * np.abs(velocity).max() + 0.02
        has_moved = np.abs(integral[ends] - integral[settled_rows]) > min_change + bias * duration_s
        sign_sums = np.cumsum(np.sign(velocity))  # single spikes of noise do not count
        is_frozen |= has_moved & (np.abs(sign_sums[ends] - sign_sums[settled_rows]) > 3 + 0.3 * (ends - settled_rows))
    if is_frozen.any():
        start_s, end_s = time[[starts[is_frozen][0], ends[is_frozen][0]]]
        raise InputError(
            f"{subject} is frozen from {start_s:.2f} to {end_s:.2f} s while the joint moves, as if old states had "
            "been given new stamps; remove that interval, or record again"
        )


def _check_jumps(subject: str, time: Array, position: Array, velocity: Array | None, speed_limit: float | None) -> None:
    """Refuse an isolated step that is larger than the joint's velocity, or else its speed limit, can explain."""
    steps = np.abs(np.diff(position))
    intervals_s = np.maximum(np.diff(time), (time[-1] - time[0]) / len(steps))  # stamps may come in bursts
    padded_steps = np.pad(steps, 2, mode="reflect")
    is_isolated = steps > 3 * np.maximum(padded_steps[:-4], padded_steps[4:])

    max_speeds = np.full(len(steps), _SPEED_MARGIN * (speed_limit or _DEFAULT_SPEED_LIMIT))
    if velocity is not None:
        speeds = np.pad(np.abs(velocity), 2, mode="edge")
        nearby_speeds = np.lib.stride_tricks.sliding_window_view(speeds, 6).max(axis=1)
        explained_speeds = np.minimum(2 * nearby_speeds, max_speeds if speed_limit else np.inf)
        max_speeds = np.where(intervals_s <= _MAX_PERIOD_S / 2, explained_speeds, np.maximum(max_speeds, speeds.max()))
    is_jump = is_isolated & (steps > _compute_min_change(position) + max_speeds * intervals_s)
    if is_jump.any():
        index = int(is_jump.argmax())
        raise InputError(
            f"{subject} jumps by {steps[index]:.3g} within {1000 * (time[index + 1] - time[index]):.3g} ms at "
            f"{time[index]:.2f} s, which the joint cannot do; split the recording there, or record again"
        )


def _compute_min_change(position: Array) -> float:
    """Return the smallest discontinuity that is neither noise nor quantisation, in any unit of `position`."""
    return max(_MIN_CHANGE, 0.02 * float(np.ptp(position))) + 8 * _estimate_noise(position)


def _estimate_noise(values: Array) -> float:
    """Return the standard deviation of white noise in `values`, or of their quantisation."""
    white_noise = np.median(np.abs(np.diff(values, 3))) / (0.6745 * np.sqrt(20))  # smooth motion hardly shows in it
    steps = np.abs(np.diff(values))
    resolution = steps[steps > 0].min(initial=np.inf)
    return float(max(white_noise, resolution / np.sqrt(12) if resolution < _MAX_RESOLUTION else 0.0))


def _integrate_velocity(time: Array, velocity: Array) -> Array:
    return np.r_[0.0, np.cumsum(np.diff(time) * (velocity[1:] + velocity[:-1]) / 2)]
