"""Read the signals of one demonstration from a bag or a CSV file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.model.robot import Robot
from jointloop.recording import bag_schema
from jointloop.recording.bag_loader import read_policy_identity
from jointloop.recording.bag_reader import BagReader, is_bag
from jointloop.recording.clocks import TimeSource, select_time_source
from jointloop.recording.collector import JointStateCollector
from jointloop.recording.csv_loader import read_csv_table
from jointloop.recording.messages import read_quaternion
from jointloop.recording.series import Series, clean_samples
from jointloop.recording.topic_selection import (
    is_auxiliary_topic,
    list_joint_state_topics,
    read_joint_names,
    select_topic,
)
from jointloop.recording.unused_signals import (
    find_moving_locked_joints,
    find_unused_columns,
    find_unused_joints,
    find_unused_topics,
)
from jointloop.utils.arrays import Array

CommandSignal = Literal["effort", "target"]
"""The signal that commanded the joints: a torque, or a position target."""

_MAX_STATE_GAP_S = 0.1
_MIN_SAMPLE_COUNT = 3
_MAX_COMMAND_OFFSET_S = 0.01
"""The largest clock offset between commands and states, which is half a step at the default rate of 50 Hz."""
_MAX_POSE_OFFSET_S = 0.25
"""A pose is often stamped with the time of its camera image, and published much later."""


@dataclass(frozen=True)
class Provenance:
    """What was read from a recording, and what was not."""

    unused_signals: dict[str, str]
    """The category of each camera, gripper and other joint that a policy would lack, by name."""
    unread_names: list[str]
    """The name of every topic or column that was not read."""
    topics: dict[str, str] = field(default_factory=dict)
    """For a bag, the topic that was read for each signal."""
    notes: list[str] = field(default_factory=list)
    is_from_bridge: bool = False


@dataclass(frozen=True)
class Channels:
    """The signals of one recording, each at its own sample times and with its values in `Series.position`."""

    source: str
    states: Series
    effort: Series | None
    targets: Series | None
    inputs: dict[str, Series]
    """The goal and the object's pose, by the name of the policy input. Each sample holds until the next one."""
    gains: Series | None
    """The kp of every joint followed by the kd of every joint, if a bag stores them."""
    provenance: Provenance

    def select_gains(self, kp: Array, kd: Array) -> Self:
        """Keep the states of the longest interval at these gains. A deployment ramps and holds at other gains."""
        if self.gains is None:
            return self
        is_match = np.isclose(self.gains.position, np.hstack([kp, kd])).all(axis=1)
        boundary_rows = np.flatnonzero(np.diff(is_match, prepend=False, append=False))
        intervals = np.append(self.gains.time, np.inf)[boundary_rows].reshape(-1, 2)
        if not len(intervals):
            raise InputError(f"{self.source} was not recorded at these gains: kp {kp.tolist()}, kd {kd.tolist()}")
        candidates = [self.states.select_interval(*interval) for interval in intervals]
        return replace(self, states=max(candidates, key=lambda states: len(states.time)))

    def compute_sample_times(self, rate_hz: float) -> Array:
        """Return times at `rate_hz`, from when every signal has a value until the last state."""
        time = self.states.time
        if len(time) < _MIN_SAMPLE_COUNT:
            raise InputError(f"{self.source} is too short: it has {len(time)} states, and needs {_MIN_SAMPLE_COUNT}")
        periods_s = np.diff(time)
        if periods_s.max() > max(_MAX_STATE_GAP_S, 3 * np.median(periods_s)):
            raise InputError(f"{self.source} has no state for {periods_s.max():.2g} s; split it there")
        signals = (self.states, self.effort, self.targets, *self.inputs.values())
        start_s = max(series.time[0] for series in signals if series is not None)
        step_count = int((time[-1] - start_s) * rate_hz + 1e-3) + 1
        if step_count < _MIN_SAMPLE_COUNT:
            raise InputError(
                f"{self.source} is too short: its states, targets and inputs overlap for fewer than "
                f"{_MIN_SAMPLE_COUNT} steps at {rate_hz:g} Hz"
            )
        return start_s + np.arange(step_count) / rate_hz

    def interpolate_states(self, time: Array) -> tuple[Array, Array]:
        """Return q and dq at `time`. Without recorded velocities, dq is the derivative of q."""
        states = self.states
        velocity = np.gradient(states.position, states.time, axis=0) if states.velocity is None else states.velocity
        return states.interpolate_linear(time), Series(states.time, velocity).interpolate_linear(time)

    def interpolate_inputs(self, time: Array) -> dict[str, Array]:
        return {name: series.interpolate_hold(time + 1e-6) for name, series in self.inputs.items()}


def read_channels(
    path: Path,
    robot: Robot,
    command_signal: CommandSignal,
    input_axes: Mapping[str, Sequence[str]],
    topics: Sequence[str | None],
    time_source: TimeSource | None = None,
) -> Channels:
    """Read the states of `robot`, its `command_signal`, and each input that `input_axes` names.

    `topics` are the requested state topic and target topic of a bag. Where one is None, it is selected by name.
    """
    if not path.exists():
        raise InputError(f"there is no recording at {path}")
    if is_bag(path):
        signals, provenance = _read_bag_signals(path, robot, command_signal, input_axes, time_source, *topics)
    else:
        signals, provenance = _read_csv_signals(path, robot, command_signal, input_axes)
    effort = signals.get("effort")
    if effort is not None and not effort.position.any():
        raise InputError(f"the efforts in {path} are all zero, so it has no torques to retarget")
    gains = None
    if "kp" in signals:
        gains = Series(signals["kp"].time, np.hstack([signals["kp"].position, signals["kd"].position]))
    inputs = {name: signals[name] for name in input_axes}
    return Channels(str(path), signals["position"], effort, signals.get("target"), inputs, gains, provenance)


def _read_csv_signals(
    path: Path, robot: Robot, command_signal: CommandSignal, input_axes: Mapping[str, Sequence[str]]
) -> tuple[dict[str, Series], Provenance]:
    required = {"position": robot.joints, command_signal: robot.joints, **input_axes}
    table = read_csv_table(path, required, {"velocity": robot.joints})
    signals = {}
    notes: list[str] = []
    for name in required:
        rows = table.find_sampled_rows(name)
        velocity = table.signals["velocity"][rows] if name == "position" and "velocity" in table.signals else None
        values = table.signals[name][rows]
        signals[name] = clean_samples(f"the {name} in {path}", table.time[rows], values, velocity, notes)
    return signals, Provenance(find_unused_columns(table.unread_titles, robot), table.unread_titles, notes=notes)


def _read_bag_signals(
    path: Path,
    robot: Robot,
    command_signal: CommandSignal,
    input_axes: Mapping[str, Sequence[str]],
    requested_time_source: TimeSource | None,
    state_topic: str | None,
    target_topic: str | None,
) -> tuple[dict[str, Series], Provenance]:
    notes: list[str] = []
    with BagReader(path) as bag:
        # Commanded torques are preferred. Without a topic of them, the states' efforts are used.
        if command_signal == "target" or target_topic:
            target_topic = select_topic(bag, "target", target_topic, state_topic, robot.joints)
        state_topic = select_topic(bag, "state", state_topic, target_topic, robot.joints)
        collectors = _create_joint_collectors(bag, robot.joints, command_signal, state_topic, target_topic)
        for name, axes in input_axes.items():
            collectors[name] = JointStateCollector(_find_input_topic(bag, name), tuple(axes))
        collectors_by_topic = {collector.topic: collector for collector in collectors.values()}
        for topic, receive_time_ns, message in bag.read_messages(collectors_by_topic.keys()):
            joint_state = _PoseAsJointState(message) if hasattr(message, "pose") else message
            for collector in collectors.values():
                if collector.topic == topic:
                    collector.add_message(receive_time_ns, joint_state)
        provenance = _build_provenance(bag, robot, collectors, command_signal, notes)

    tolerances_s = {collectors[name].topic: _MAX_POSE_OFFSET_S for name in input_axes if name != bag_schema.GOAL_INPUT}
    if target_topic:
        tolerances_s[target_topic] = _MAX_COMMAND_OFFSET_S
    try:
        time_source = select_time_source(collectors_by_topic, state_topic, requested_time_source, tolerances_s, notes)
        origin_ns = collectors["position"].get_first_time_ns(time_source)
        signals = {
            name: collector.build_series(origin_ns, notes, time_source) for name, collector in collectors.items()
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return signals, provenance


def _create_joint_collectors(
    bag: BagReader, joints: tuple[str, ...], command_signal: CommandSignal, state_topic: str, target_topic: str | None
) -> dict[str, JointStateCollector]:
    """Return a collector for the positions, the commands and, if the bag has them, the gains, by signal name."""
    command_topic = target_topic or state_topic
    command_field = "effort" if command_signal == "effort" else "position"
    collectors = {
        "position": JointStateCollector(state_topic, joints),
        command_signal: JointStateCollector(command_topic, joints, command_field),
    }
    gains_topic = bag_schema.get_gains_topic(command_topic)
    if command_signal == "target" and gains_topic in list_joint_state_topics(bag):
        collectors["kp"] = JointStateCollector(gains_topic, joints, "position")
        collectors["kd"] = JointStateCollector(gains_topic, joints, "velocity")
    return collectors


def _find_input_topic(bag: BagReader, input_name: str) -> str:
    suffix = bag_schema.get_input_topic(input_name)
    matches = [topic for topic in bag.topic_types if topic.endswith(suffix)]
    if len(matches) != 1:
        raise InputError(f"{bag.path} needs one topic {suffix}, and has {join_names(matches) or 'none'}")
    return matches[0]


def _build_provenance(
    bag: BagReader,
    robot: Robot,
    collectors: Mapping[str, JointStateCollector],
    command_signal: CommandSignal,
    notes: list[str],
) -> Provenance:
    """Classify the topics and joints of `bag` that `collectors`, which are by signal name, did not read."""
    topics = {name: collector.topic for name, collector in collectors.items()}
    is_from_bridge = bool(read_policy_identity(bag))
    unread_types = {}
    if not is_from_bridge:  # a deployment's other topics only describe the policy that ran
        unread_types = {topic: name for topic, name in bag.topic_types.items() if topic not in topics.values()}
    unused_signals = find_unused_topics(unread_types, robot)

    searched_topics = []  # those that may have joints which the robot's description locks
    for topic in list_joint_state_topics(bag):
        if topic not in unread_types or topic in unused_signals or is_auxiliary_topic(topic):
            continue
        if find_unused_joints(read_joint_names(bag, topic), robot):
            unused_signals[topic] = "joints on"
        else:
            searched_topics.append(topic)
    for collector in (collectors["position"], collectors[command_signal]):
        unused_signals |= find_unused_joints(collector.all_names, robot)
        if collector.all_names.keys() - set(robot.joints):
            searched_topics.append(collector.topic)
    unused_signals |= find_moving_locked_joints(bag, searched_topics, robot)
    return Provenance(unused_signals, list(unread_types), topics, notes, is_from_bridge)


class _PoseAsJointState:
    """Adapts a PoseStamped to the fields of a JointState whose joints are `POSE_AXES`."""

    def __init__(self, message: Any) -> None:
        position = message.pose.position
        self.header = message.header
        self.name = list(bag_schema.POSE_AXES)
        self.velocity = ()
        self.position = np.array([position.x, position.y, position.z, *read_quaternion(message.pose.orientation)])
