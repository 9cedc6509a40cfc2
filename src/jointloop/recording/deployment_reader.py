"""Read the intervals of a deployment's bag in which the policy controlled the robot."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jointloop.errors import InputError
from jointloop.recording import bag_schema
from jointloop.recording.bag_loader import read_policy_identity
from jointloop.recording.bag_reader import BagReader
from jointloop.recording.collector import JointStateCollector
from jointloop.recording.messages import read_bridge_state
from jointloop.recording.series import Series
from jointloop.utils.arrays import Array

_MIN_ACTION_COUNT = 3


@dataclass(frozen=True)
class Rollout:
    """One uninterrupted interval under the policy. Times are in seconds from the deployment's first policy sample."""

    source: str
    states: Series
    """The joint states, starting with the sample from which the first action was computed."""
    sample_times_s: Array
    """For each action, the time of the sample from which it was computed."""
    apply_times_s: Array
    """For each action, the time at which it took effect."""
    commands: Array
    """The command or goal for which each action was computed, as [action, axis]."""
    targets: Series
    """The position targets of the whole deployment. They are zero for a joint whose kp is zero."""


def read_rollouts(path: Path, policy_digest: str, joints: tuple[str, ...]) -> list[Rollout]:
    """Return the rollouts in the bag at `path`, which must have been recorded with the policy of `policy_digest`."""
    if not path.exists():
        raise InputError(f"there is no bag at {path}")
    states = JointStateCollector(bag_schema.JOINT_STATES_TOPIC, joints)
    targets = JointStateCollector(bag_schema.JOINT_TARGETS_TOPIC, joints)
    actions = JointStateCollector(bag_schema.ACTIONS_TOPIC, joints)
    collectors = {collector.topic: collector for collector in (states, targets, actions)}
    transition_times_ns, bridge_states = [], []
    command_times_ns, commands = [], []
    with BagReader(path) as bag:
        command_topic = _select_command_topic(bag, _require_identity(bag, policy_digest))
        for topic, time_ns, message in bag.read_messages({*collectors, bag_schema.DIAGNOSTICS_TOPIC, command_topic}):
            if topic in collectors:
                collectors[topic].add_message(time_ns, message)
            elif topic == bag_schema.DIAGNOSTICS_TOPIC:
                transition_times_ns.append(time_ns)
                bridge_states.append(read_bridge_state(message))
            else:
                command_times_ns.append(time_ns)
                commands.append(_read_command(topic, message))

    sample_times_ns = np.array(actions.stamps_ns)
    apply_times_ns = np.array(actions.receive_times_ns)
    if len(sample_times_ns) < _MIN_ACTION_COUNT:
        raise InputError(f"the policy never ran in {path}")
    # A command is recorded within one or two cycles of the first action that was computed for it.
    half_period_ns = np.median(np.diff(sample_times_ns)) / 2
    command_indices = np.searchsorted(command_times_ns, apply_times_ns + half_period_ns) - 1
    command_per_action = np.array(commands)[command_indices.clip(0)]
    origin_ns = int(sample_times_ns[0])
    state_series = states.build_series(origin_ns, [])
    target_series = targets.build_series(origin_ns, [])

    rollouts = []
    end_times_ns = [*transition_times_ns[1:], apply_times_ns[-1] + 1]
    for bridge_state, start_ns, end_ns in zip(bridge_states, transition_times_ns, end_times_ns, strict=True):
        rows = (start_ns <= apply_times_ns) & (apply_times_ns < end_ns)
        if bridge_state != bag_schema.POLICY_STATE or rows.sum() < _MIN_ACTION_COUNT:
            continue
        sample_times_s = (sample_times_ns[rows] - origin_ns) * 1e-9
        apply_times_s = (apply_times_ns[rows] - origin_ns) * 1e-9
        rollout_states = state_series.select_interval(sample_times_s[0] - 1e-7, apply_times_s[-1])
        rollouts.append(
            Rollout(str(path), rollout_states, sample_times_s, apply_times_s, command_per_action[rows], target_series)
        )
    if not rollouts:
        raise InputError(f"the policy never ran in {path}")
    return rollouts


def _require_identity(bag: BagReader, policy_digest: str) -> dict[str, Any]:
    identity = read_policy_identity(bag)
    if identity is None:
        raise InputError(f"{bag.path} was not recorded by `jointloop deploy`")
    if identity.get(bag_schema.IDENTITY_DIGEST_KEY) != policy_digest:
        task_name = identity.get(bag_schema.IDENTITY_TASK_KEY)
        raise InputError(f"{bag.path} was recorded with another policy file, for the task {task_name}")
    return identity


def _select_command_topic(bag: BagReader, identity: dict[str, Any]) -> str:
    if identity[bag_schema.IDENTITY_GOAL_RANGES_KEY]:
        return bag_schema.GOAL_IN_USE_TOPIC
    if bag_schema.COMMAND_IN_USE_TOPIC in bag.topic_types:
        return bag_schema.COMMAND_IN_USE_TOPIC
    return bag_schema.COMMAND_TOPIC


def _read_command(topic: str, message: Any) -> tuple[float, ...]:
    if topic == bag_schema.COMMAND_TOPIC:
        return message.twist.linear.x, message.twist.linear.y, message.twist.angular.z
    return tuple(message.position)
