"""Read the signals that a viewer plays from a bag, downsampled to its frame rate."""

from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jointloop.errors import InputError
from jointloop.recording import bag_schema
from jointloop.recording.bag_loader import read_policy_identity
from jointloop.recording.bag_reader import BagReader
from jointloop.recording.collector import JointStateCollector
from jointloop.recording.messages import read_bridge_state, read_quaternion
from jointloop.recording.series import Series
from jointloop.recording.topic_selection import find_candidate_topics, select_topic
from jointloop.utils.arrays import Array

JOINT_STATE_FIELDS = ("position", "velocity", "effort")
_MIN_QUATERNION_NORM = 0.5
"""An IMU without an orientation estimate publishes a zero quaternion."""


@dataclass(frozen=True)
class PlaybackData:
    """The signals of a bag by receive time, in seconds from the first state.

    A row of `states` or `targets` is the concatenation of the `JOINT_STATE_FIELDS` of all joints.
    """

    states: Series
    targets: Series | None
    orientations: Series | None
    """The base's quaternion (w, x, y, z), unless the base is fixed or the bag has no IMU."""
    bridge_states: list[tuple[float, str]]
    """The time of each of the bridge's transitions, and the state that it entered."""

    def get_sample(self, time_s: float) -> tuple[Array, Array, Array | None, str]:
        """Return the latest states and targets as [field, joint], the quaternion and the bridge's state.

        The targets are NaN and the bridge's state is empty if the bag lacks them.
        """
        time = np.array(time_s)
        states = self.states.interpolate_hold(time)
        targets = self.targets.interpolate_hold(time) if self.targets else np.full_like(states, np.nan)
        quaternion = self.orientations.interpolate_hold(time) if self.orientations else None
        shape = len(JOINT_STATE_FIELDS), -1
        return states.reshape(shape), targets.reshape(shape), quaternion, self._get_bridge_state(time_s)

    def _get_bridge_state(self, time_s: float) -> str:
        if not self.bridge_states:
            return ""
        transition_count = bisect_right(self.bridge_states, time_s, key=lambda transition: transition[0])
        return self.bridge_states[max(0, transition_count - 1)][1]


def read_playback_data(
    path: Path, joints: tuple[str, ...], step_s: float, state_topic: str | None = None, target_topic: str | None = None
) -> PlaybackData:
    """Read the bag at `path`, and keep about one state and one orientation per `step_s`."""
    if not path.exists():
        raise InputError(f"there is no bag at {path}")
    with BagReader(path) as bag:
        state_topic = select_topic(bag, "state", state_topic, target_topic, joints)
        joint_topics = [state_topic]
        if target_topic or find_candidate_topics(bag, "target", state_topic, joints):
            target_topic = select_topic(bag, "target", target_topic, state_topic, joints)
            joint_topics.append(target_topic)
        positions = {topic: JointStateCollector(topic, joints) for topic in joint_topics}
        efforts = {topic: JointStateCollector(topic, joints, "effort") for topic in joint_topics}
        identity = read_policy_identity(bag) or {}
        imu_topics = [topic for topic, type_name in bag.topic_types.items() if type_name == bag_schema.IMU_TYPE][:1]
        topics = [*joint_topics, *imu_topics]
        if identity:
            topics.append(bag_schema.DIAGNOSTICS_TOPIC)

        quaternions = []
        bridge_states = []
        min_intervals_ns = dict.fromkeys([state_topic, *imu_topics], round(step_s * 0.95e9))
        for topic, time_ns, message in bag.read_messages(topics, min_intervals_ns):
            if topic in joint_topics:
                positions[topic].add_message(time_ns, message)
                efforts[topic].add_message(time_ns, message)
            elif topic in imu_topics:
                quaternions.append((time_ns, read_quaternion(message.orientation)))
            else:
                bridge_states.append((time_ns, read_bridge_state(message)))

    origin_ns = positions[state_topic].get_first_time_ns("receive")
    try:
        positions[state_topic].build_series(origin_ns, [], "receive")  # only to validate the states
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    states = _concatenate_fields(origin_ns, positions[state_topic], efforts[state_topic])
    has_finite_position = np.isfinite(states.position[:, : len(joints)]).all(axis=1)
    targets = None
    if target_topic and positions[target_topic].receive_times_ns:
        targets = _concatenate_fields(origin_ns, positions[target_topic], efforts[target_topic])
    has_fixed_base = identity.get(bag_schema.IDENTITY_BASE_KEY) == "fixed"
    return PlaybackData(
        states.select_rows(has_finite_position),
        targets,
        None if has_fixed_base else _build_orientations(origin_ns, quaternions),
        [((time_ns - origin_ns) * 1e-9, state) for time_ns, state in bridge_states],
    )


def _concatenate_fields(origin_ns: int, positions: JointStateCollector, efforts: JointStateCollector) -> Series:
    time = (np.array(positions.receive_times_ns) - origin_ns) * 1e-9
    return Series(time, np.hstack([positions.get_values(), positions.get_velocities(), efforts.get_values()]))


def _build_orientations(origin_ns: int, samples: list[tuple[int, tuple[float, float, float, float]]]) -> Series | None:
    rows = np.array(
        [
            ((time_ns - origin_ns) * 1e-9, *quaternion)
            for time_ns, quaternion in samples
            if np.linalg.norm(quaternion) > _MIN_QUATERNION_NORM
        ]
    )
    return Series(rows[:, 0], rows[:, 1:]) if len(rows) else None
