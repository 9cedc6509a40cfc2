"""Estimate the gain regime of a recording from its positions and targets (Figures 2 and 3 of Tune to Learn)."""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from jointloop.errors import InputError
from jointloop.recording.checks import check_recording
from jointloop.recording.clocks import TimeSource
from jointloop.recording.demonstration import load_demonstration_set
from jointloop.recording.loader import read_recorded_joints, read_recordings
from jointloop.recording.series import Recording
from jointloop.utils.arrays import Array

_STIFF_FREQUENCY_HZ = 1.5
"""The approximate natural frequency of an FR3's large joints in the middle of the paper's gain grid."""
_MAX_FREQUENCY_HZ = 10.0
_RATE_HZ = 200
_SMOOTHING_S = 0.03
_MAX_LAG_S = 2.0
_MIN_MOTION_RAD = 2e-3
_MAX_EPISODE_COUNT = 20
_TOPIC_KEYS = {"state": "state_topic", "target": "target_topic"}
_CLONING_ADVICE = {
    "compliant, overdamped": "the best regime for cloning: an error in a predicted target moves the robot little",
    "compliant, underdamped": "errors in predicted targets are attenuated, but oscillate; a higher kd should help",
    "stiff, overdamped": "the robot tracks a cloned policy's errors closely; consider `retarget` to a lower kp",
    "stiff, underdamped": "the worst regime for cloning: errors are tracked and oscillate; `retarget` to a lower kp",
}

_Segment = tuple[Array, Array]
"""Positions and targets at `_RATE_HZ`, without a gap."""


def estimate_gain_regimes(
    path: Path, state_topic: str | None = None, target_topic: str | None = None, time_source: TimeSource | None = None
) -> list[dict[str, Any]]:
    """Return the metrics of each gain setting in the recording at `path`, or one entry for a set of demonstrations."""
    if index := load_demonstration_set(path):
        joints = tuple(compress(index.robot.joints, index.robot.pd_joint_mask))
        bags = index.bags[:_MAX_EPISODE_COUNT]
        recordings = [recording for bag in bags for recording in read_recordings(path / bag, joints)]
        return [_estimate_regime(str(path), recordings, joints)]
    joints = read_recorded_joints(path, state_topic, target_topic)
    results = []
    for recording in read_recordings(path, joints, state_topic, target_topic, time_source):
        check_recording(recording, joints)
        topics = {_TOPIC_KEYS[signal]: topic for signal, topic in recording.topics.items()}
        results.append(_estimate_regime(recording.source, [recording], joints) | topics)
    return results


def _estimate_regime(source: str, recordings: Sequence[Recording], joints: Sequence[str]) -> dict[str, Any]:
    """The overall metrics are medians over the slower half of the moving joints, which dominate an arm's motion."""
    segments = [segment for recording in recordings for segment in _resample_segments(recording)]
    if not segments:
        raise InputError(f"the states and the targets in {source} do not overlap for 1 s without a gap")
    position_ranges = np.ptp(np.concatenate([q for q, _ in segments]), axis=0)
    target_ranges = np.ptp(np.concatenate([target for _, target in segments]), axis=0)
    moving_joints = np.flatnonzero(np.minimum(position_ranges, target_ranges) > _MIN_MOTION_RAD).tolist()
    if not moving_joints:
        raise InputError(f"no joint and its target both move in {source}, so its gains cannot be estimated")

    responses = []
    for joint in moving_joints:
        joint_segments = [(q[:, joint], target[:, joint]) for q, target in segments]
        responses.append((_estimate_lag_s(joint_segments), *_fit_second_order_model(joint_segments)))
    lags_s, frequencies_hz, damping_ratios = np.array(responses).T
    per_joint = {
        "lag_ms": 1000 * lags_s,
        "natural_hz": frequencies_hz,
        "damping_ratio": damping_ratios,
        "overshoot": np.exp(-np.pi * damping_ratios / np.sqrt(np.maximum(1 - damping_ratios**2, 1e-9))),
    }
    is_slow = frequencies_hz <= np.median(frequencies_hz)
    metrics = {name: float(np.median(values[is_slow])) for name, values in per_joint.items()}
    stiffness = "stiff" if metrics["natural_hz"] > _STIFF_FREQUENCY_HZ else "compliant"
    damping = "overdamped" if metrics["damping_ratio"] >= 1 else "underdamped"
    regime = f"{stiffness}, {damping}"
    return {
        "source": source,
        "regime": regime,
        **metrics,
        "cloning": _CLONING_ADVICE[regime],
        "joints": [joints[joint] for joint in moving_joints],
        "per_joint": {name: values.tolist() for name, values in per_joint.items()},
    }


def _resample_segments(recording: Recording) -> Iterator[_Segment]:
    """Yield each part of at least 1 s between gaps in the states, as [sample, joint]."""
    states = recording.states
    targets = recording.targets
    periods_s = np.diff(states.time)
    if not len(periods_s):
        return
    for state_times in np.split(states.time, 1 + np.flatnonzero(periods_s > 5 * np.median(periods_s))):
        for start_s, end_s in recording.intervals:
            time = np.arange(max(start_s, state_times[0], targets.time[0]), min(end_s, state_times[-1]), 1 / _RATE_HZ)
            if len(time) >= _RATE_HZ:
                yield states.interpolate_linear(time), targets.interpolate_hold(time + 0.5 / _RATE_HZ)


def _fit_second_order_model(segments: Sequence[_Segment]) -> tuple[float, float]:
    """Fit `target - q = ddq / w² + 2 z dq / w + friction + offset` to one joint, and return w in Hz and z."""
    sigma = _SMOOTHING_S * _RATE_HZ
    edge_size = round(4 * _SMOOTHING_S * _RATE_HZ)
    tables = []
    for q, target in segments:
        dq = np.gradient(gaussian_filter1d(q, sigma)) * _RATE_HZ
        ddq = np.gradient(dq) * _RATE_HZ
        direction = gaussian_filter1d(np.tanh(np.gradient(q) * _RATE_HZ / 0.01), sigma)
        error = gaussian_filter1d(target - q, sigma)
        tables.append(np.column_stack([ddq, dq, direction, np.ones_like(q), error])[edge_size:-edge_size])
    table = np.concatenate(tables)
    inertia, damping = np.linalg.lstsq(table[:, :-1], table[:, -1])[0][:2]
    angular_frequency = max(inertia, (2 * np.pi * _MAX_FREQUENCY_HZ) ** -2) ** -0.5
    return angular_frequency / (2 * np.pi), max(damping, 0.0) * angular_frequency / 2


def _estimate_lag_s(segments: Sequence[_Segment]) -> float:
    """Return the delay of one joint's target that best matches its position, in the longest of `segments`."""
    q, target = max(segments, key=lambda segment: len(segment[0]))
    max_lag = min(round(_MAX_LAG_S * _RATE_HZ), len(q) // 4)
    stride = 1 + len(q) // 20_000
    errors = [np.std(q[max_lag::stride] - target[max_lag - lag : len(q) - lag : stride]) for lag in range(max_lag + 1)]
    return float(np.argmin(errors)) / _RATE_HZ
