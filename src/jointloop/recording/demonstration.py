"""One episode to imitate, and the directory of bags that stores a set of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.recording import bag_schema
from jointloop.recording.bag_writer import BagWriter
from jointloop.recording.messages import build_joint_state, build_pose_stamped
from jointloop.utils import files, outputs
from jointloop.utils.arrays import Array, NonNegativeVector
from jointloop.utils.config import FrozenConfig

INDEX_FILE_NAME = "demonstrations.json"
_FIRST_STAMP_NS = 10**9
"""The stamp of an episode's first sample. Readers take a zero stamp for a missing one."""


@dataclass(frozen=True)
class Demonstration:
    """One episode, sampled at `rate_hz`. Arrays are [sample, joint]; a torque or target holds until the next sample."""

    rate_hz: float
    q: Array
    dq: Array
    torque: Array | None = None
    """The commanded torque. It excludes gravity if the robot compensates gravity itself."""
    target: Array | None = None
    inputs: Mapping[str, Array] = field(default_factory=dict)
    """The goal and the object's pose as [sample, axis], by the name of the policy input."""


class DemonstrationSet(FrozenConfig):
    """The content of `INDEX_FILE_NAME`. The field names are its keys."""

    format: Literal[1] = 1
    task: str | None
    robot: Robot
    kp: NonNegativeVector
    kd: NonNegativeVector
    rate_hz: float = Field(gt=0)
    bags: tuple[str, ...]
    """The name of each episode's subdirectory."""
    made: dict[str, Any] = Field(default_factory=dict)
    """The provenance of the set."""

    def write(self, directory: Path, demonstrations: Sequence[Demonstration], goal_names: Sequence[str]) -> None:
        """Write one bag for each demonstration and then the index, so that a set with an index is complete."""
        gains = np.array([self.kp, self.kd])
        for bag_name, demonstration in zip(self.bags, demonstrations, strict=True):
            write_demonstration_bag(directory / bag_name, demonstration, self.robot.joints, gains, goal_names)
        files.write_bytes(directory / INDEX_FILE_NAME, self.model_dump_json(indent=1).encode())


def load_demonstration_set(path: Path) -> DemonstrationSet | None:
    """Return the index of the set at `path`, or None if `path` is not the directory of a set."""
    index_path = path / INDEX_FILE_NAME
    if not path.is_dir() or not index_path.exists():
        return None
    return DemonstrationSet.parse(files.read_text(index_path, limit_mb=16), index_path)


def write_demonstration_bag(
    directory: Path, demonstration: Demonstration, joints: Sequence[str], gains: Array, goal_names: Sequence[str] = ()
) -> None:
    """Reserve `directory` and write a demonstration that has targets into it. The rows of `gains` are kp and kd."""
    with outputs.reserve_directory(directory):
        try:
            _write_messages(directory, demonstration, list(joints), gains, list(goal_names))
        except OSError as error:
            raise InputError(f"cannot write {directory}: {error.strerror}") from error


def _write_messages(
    directory: Path, demonstration: Demonstration, joints: list[str], gains: Array, goal_names: list[str]
) -> None:
    assert demonstration.target is not None
    bag = BagWriter(directory)
    bag.add_message(bag_schema.JOINT_GAINS_TOPIC, _FIRST_STAMP_NS, build_joint_state(_FIRST_STAMP_NS, joints, *gains))
    for row, (q, dq) in enumerate(zip(demonstration.q, demonstration.dq, strict=True)):
        stamp_ns = _FIRST_STAMP_NS + round(row * 1e9 / demonstration.rate_hz)
        bag.add_message(bag_schema.JOINT_STATES_TOPIC, stamp_ns, build_joint_state(stamp_ns, joints, q, dq))
        targets = build_joint_state(stamp_ns, joints, demonstration.target[row])
        bag.add_message(bag_schema.JOINT_TARGETS_TOPIC, stamp_ns, targets)
        for input_name, values in demonstration.inputs.items():
            topic = bag_schema.get_input_topic(input_name)
            if input_name != bag_schema.GOAL_INPUT:
                bag.add_message(topic, stamp_ns, build_pose_stamped(stamp_ns, values[row]))
            elif row == 0 or not np.array_equal(values[row - 1], values[row]):
                bag.add_message(topic, stamp_ns, build_joint_state(stamp_ns, goal_names, values[row]))
    bag.close()
