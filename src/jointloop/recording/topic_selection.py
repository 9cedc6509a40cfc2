"""Select the topics of a bag that have the joints' states and targets. An ambiguous choice is refused."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from jointloop.errors import InputError, join_names
from jointloop.recording import bag_schema
from jointloop.recording.bag_reader import BagReader
from jointloop.recording.bag_schema import normalize_topic
from jointloop.recording.unused_signals import GRIPPER_NAME_PATTERN

TopicRole = Literal["state", "target"]

_TARGET_TOPIC_PATTERN = re.compile("target|command|cmd|desired|_des$|reference|setpoint", re.IGNORECASE)
_UNSUPPORTED_COMMAND_TYPE_PATTERN = re.compile("ControllerState|JointTrajectory|Float(32|64)MultiArray|MultiDOFCommand")
_AUXILIARY_TOPICS = (
    bag_schema.JOINT_GAINS_TOPIC,
    bag_schema.ACTIONS_TOPIC,
    bag_schema.COMMAND_IN_USE_TOPIC,
    bag_schema.GOAL_TOPIC,
    bag_schema.GOAL_IN_USE_TOPIC,
)
_INSPECTED_MESSAGE_COUNT = 20
"""Several messages are inspected, because an arm and its gripper may alternate on one topic."""


def list_joint_state_topics(bag: BagReader) -> list[str]:
    return [topic for topic, message_type in bag.topic_types.items() if message_type == bag_schema.JOINT_STATE_TYPE]


def is_auxiliary_topic(topic: str) -> bool:
    """Return whether the bridge uses this JointState topic for values other than states and targets."""
    return _strip_namespace(topic) in _AUXILIARY_TOPICS


def read_joint_names(bag: BagReader, topic: str) -> set[str]:
    """Return the names in the first messages of a JointState topic."""
    messages = islice(bag.read_messages([topic]), _INSPECTED_MESSAGE_COUNT)
    return {name for *_, message in messages for name in message.name}


def select_topic(
    bag: BagReader, role: TopicRole, requested_topic: str | None, other_topic: str | None, joints: Sequence[str] = ()
) -> str:
    """Return `requested_topic` if it is valid, or the only candidate for `role` if none is requested.

    `other_topic` is the topic of the other role, if that is known.
    """
    available_topics = list_joint_state_topics(bag)
    hint = f"its JointState topics are: {join_names(available_topics) or 'none'}"
    if role == "target":
        hint += _describe_unsupported_commands(bag)
    if requested_topic:
        topic = normalize_topic(requested_topic)
        if topic not in available_topics:
            raise InputError(f"{bag.path} has no JointState messages on {topic}; {hint}")
        if role == "target" and other_topic and topic == normalize_topic(other_topic):
            raise InputError(f"{bag.path}: {topic} cannot have both the states and the targets; {hint}")
        return topic
    candidates = find_candidate_topics(bag, role, other_topic, joints)
    if len(candidates) != 1:
        raise InputError(f"{bag.path}: name the topic of the joints' {role}s with --{role}-topic; {hint}")
    return candidates[0]


def find_candidate_topics(bag: BagReader, role: TopicRole, other_topic: str | None, joints: Sequence[str]) -> list[str]:
    """Return the topics whose name fits `role`, without a gripper's targets and topics that have none of `joints`."""
    candidates = [
        topic
        for topic in list_joint_state_topics(bag)
        if topic != normalize_topic(other_topic or "")
        and not is_auxiliary_topic(topic)
        and bool(_TARGET_TOPIC_PATTERN.search(topic)) == (role == "target")
    ]
    if role == "target":
        candidates = [topic for topic in candidates if not _is_other_gripper_topic(bag, topic, joints)]
    if len(candidates) > 1 and joints:
        candidates = [topic for topic in candidates if read_joint_names(bag, topic) & set(joints)]
    # ROS has a standard name for states, but none for targets.
    standard_topics = [topic for topic in candidates if _strip_namespace(topic) == bag_schema.JOINT_STATES_TOPIC]
    return standard_topics if role == "state" and standard_topics else candidates


def _strip_namespace(topic: str) -> str:
    return normalize_topic(Path(topic).name)


def _is_other_gripper_topic(bag: BagReader, topic: str, joints: Sequence[str]) -> bool:
    """Return whether `topic` belongs to a gripper, and that gripper is not the robot with `joints`."""
    names = read_joint_names(bag, topic)
    if joints and names >= set(joints):
        return False
    return bool(GRIPPER_NAME_PATTERN.search(topic)) or all(GRIPPER_NAME_PATTERN.search(name) for name in names)


def _describe_unsupported_commands(bag: BagReader) -> str:
    topics = [
        f"{topic} ({message_type})"
        for topic, message_type in bag.topic_types.items()
        if _UNSUPPORTED_COMMAND_TYPE_PATTERN.search(message_type)
    ]
    if not topics:
        return ""
    return f". Targets are read only from JointState messages or a CSV file, so convert {join_names(topics)} to either"
