"""Load recordings from a bag: the bridge's, which stores its gains, or any with JointState states and targets."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from jointloop.errors import InputError
from jointloop.recording import bag_schema
from jointloop.recording.bag_reader import BagReader
from jointloop.recording.clocks import MAX_OFFSET_S, TimeSource, select_time_source
from jointloop.recording.collector import JointStateCollector
from jointloop.recording.series import Recording, Series
from jointloop.recording.topic_selection import list_joint_state_topics, select_topic

_MIN_SETTING_DURATION_S = 1.0

_GainValues = tuple[float, ...]
"""The kp of every joint, followed by the kd of every joint."""


def read_policy_identity(bag: BagReader) -> dict[str, Any] | None:
    """Return the bridge's description of the policy that it ran, or None if the bridge did not write `bag`."""
    has_identity = bag.topic_types.get(bag_schema.POLICY_TOPIC) == bag_schema.STRING_TYPE
    if not has_identity or bag_schema.JOINT_GAINS_TOPIC not in bag.topic_types:
        return None
    try:
        return next(dict(json.loads(message.data)) for *_, message in bag.read_messages([bag_schema.POLICY_TOPIC]))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{bag.path}: the message on {bag_schema.POLICY_TOPIC} is damaged; it must be a JSON object"
        ) from error


def read_bag_joints(path: Path, state_topic: str | None, target_topic: str | None) -> tuple[str, ...]:
    """Return the joint names in the first message of targets."""
    with BagReader(path) as bag:
        topic = select_topic(bag, "target", target_topic, state_topic)
        return next(tuple(message.name) for *_, message in bag.read_messages([topic]))


def read_bag_recordings(
    path: Path,
    joints: tuple[str, ...],
    state_topic: str | None,
    target_topic: str | None,
    time_source: TimeSource | None = None,
) -> list[Recording]:
    """Return one recording for each gain setting in the bag, or one without gains if it stores none."""
    notes: list[str] = []
    with BagReader(path) as bag:
        identity = read_policy_identity(bag)
        if identity and identity.get(bag_schema.IDENTITY_BASE_KEY) != "fixed":
            raise InputError(
                f"the robot's base was floating in {path}; a fit needs a fixed base, as in `record --hanging`"
            )
        target_topic = select_topic(bag, "target", target_topic, state_topic, joints)
        state_topic = select_topic(bag, "state", state_topic, target_topic, joints)
        try:
            states, targets, gains = _read_signals(bag, joints, state_topic, target_topic, time_source, notes)
        except InputError as error:
            mentions_path = str(error).removeprefix("cannot read ").startswith(str(path))
            raise InputError(str(error) if mentions_path else f"{path}: {error}") from error
    if targets.velocity is not None and not identity:
        notes.append("the targets' velocities are ignored: the model's kd acts only on the measured velocity")
    topics = {"state": state_topic, "target": target_topic}
    if gains is None:
        return [Recording(str(path), states, targets, notes=notes, topics=topics)]

    intervals_by_gains = _find_gain_intervals(gains, end_s=states.time[-1] + 1e-6)
    if identity:  # the bridge also holds and ramps, with other gains than the policy's
        policy_gains = _get_policy_gains(identity, joints)
        intervals_by_gains = {key: value for key, value in intervals_by_gains.items() if key == policy_gains}
    if not intervals_by_gains:
        raise InputError(
            f"{path} has no interval of {_MIN_SETTING_DURATION_S:g} s under position control at constant gains"
        )
    recordings = []
    for gain_values, intervals in intervals_by_gains.items():
        kp, kd = np.reshape(gain_values, (2, -1))
        recordings.append(
            Recording(str(path), states, targets, (kp, kd), tuple(intervals), bool(identity), notes, topics)
        )
    return recordings


def _read_signals(
    bag: BagReader,
    joints: tuple[str, ...],
    state_topic: str,
    target_topic: str,
    requested_time_source: TimeSource | None,
    notes: list[str],
) -> tuple[Series, Series, Series | None]:
    """Return the states, the targets and, if the bag has them, the gains, with time counted from the first state."""
    gains_topic = bag_schema.get_gains_topic(target_topic)
    topics = [state_topic, target_topic]
    if gains_topic in list_joint_state_topics(bag):
        topics.append(gains_topic)
    collectors = {topic: JointStateCollector(topic, joints) for topic in topics}
    for topic, receive_time_ns, message in bag.read_messages(collectors.keys()):
        collectors[topic].add_message(receive_time_ns, message)

    tolerances_s = {target_topic: MAX_OFFSET_S}
    time_source = select_time_source(collectors, state_topic, requested_time_source, tolerances_s, notes)
    origin_ns = collectors[state_topic].get_first_time_ns(time_source)
    series = {topic: collector.build_series(origin_ns, notes, time_source) for topic, collector in collectors.items()}
    return series[state_topic], series[target_topic], series.get(gains_topic)


def _get_policy_gains(identity: dict[str, Any], joints: tuple[str, ...]) -> _GainValues:
    law = identity[bag_schema.IDENTITY_LAW_KEY]
    indices = [identity[bag_schema.IDENTITY_JOINTS_KEY].index(joint) for joint in joints]
    return tuple(law[gain_name][index] for gain_name in ("kp", "kd") for index in indices)


def _find_gain_intervals(gains: Series, end_s: float) -> dict[_GainValues, list[tuple[float, float]]]:
    """Return, for each setting with a positive kp at every joint, the intervals in which it was in effect."""
    kp = gains.position
    kd = np.zeros_like(kp) if gains.velocity is None else gains.velocity
    values = np.hstack([kp, kd])
    change_rows = np.flatnonzero(np.r_[True, np.diff(values, axis=0).any(axis=1)])
    end_times_s = [*gains.time[change_rows[1:]], end_s]
    intervals: dict[_GainValues, list[tuple[float, float]]] = {}
    for row, end_time_s in zip(change_rows, end_times_s, strict=True):
        if end_time_s - gains.time[row] >= _MIN_SETTING_DURATION_S and (kp[row] > 0).all():
            intervals.setdefault(tuple(values[row].tolist()), []).append((gains.time[row], end_time_s))
    return intervals
