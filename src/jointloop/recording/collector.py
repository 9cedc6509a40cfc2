"""Accumulate the JointState messages of one topic into arrays."""

from array import array
from typing import Any

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.recording.clocks import TimeSource
from jointloop.recording.series import MAX_SAMPLE_COUNT, Series, clean_samples
from jointloop.utils.arrays import Array


class JointStateCollector:
    """Collects the field `field_name` and the velocity of `joints` from the messages on `topic`, by joint name."""

    def __init__(self, topic: str, joints: tuple[str, ...], field_name: str = "position") -> None:
        self.topic = topic
        self.stamps_ns = array("q")
        self.receive_times_ns = array("q")
        self.all_names: dict[str, None] = {}
        """The name of every joint in any message, in the order of first appearance."""
        self._joints = joints
        self._field_name = field_name
        self._values = array("d")
        self._velocities = array("d")
        self._message_names: list[str] = []
        self._joint_indices: Array | None = None
        self._nan_row = np.full(len(joints), np.nan).tobytes()

    def add_message(self, receive_time_ns: int, message: Any) -> None:
        """Append one sample, unless `message` has none of the joints. An incomplete field is stored as NaN."""
        if message.name != self._message_names:
            self._message_names = message.name
            self._joint_indices = self._find_joint_indices(message.name)
            self.all_names |= dict.fromkeys(message.name)
        if self._joint_indices is None:
            return
        if len(self.stamps_ns) == MAX_SAMPLE_COUNT:
            raise InputError(f"{self.topic} has more than the limit of {MAX_SAMPLE_COUNT:,} messages")
        self.stamps_ns.append(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)
        self.receive_times_ns.append(receive_time_ns)
        self._values.frombytes(self._pack_row(getattr(message, self._field_name)))
        self._velocities.frombytes(self._pack_row(message.velocity))

    def get_first_time_ns(self, time_source: TimeSource) -> int:
        """Return the time of the first sample, or 0 if there is none."""
        return next(iter(self._get_times_ns(time_source)), 0)

    def get_values(self) -> Array:
        """Return the collected field as [sample, joint], in the order of reception."""
        return np.frombuffer(self._values).reshape(-1, len(self._joints))

    def get_velocities(self) -> Array:
        """Return the collected velocities as [sample, joint], in the order of reception."""
        return np.frombuffer(self._velocities).reshape(-1, len(self._joints))

    def build_series(self, origin_ns: int, notes: list[str], time_source: TimeSource = "header") -> Series:
        """Return the cleaned samples, with the collected field as `position` and time counted from `origin_ns`."""
        if not self.stamps_ns:
            raise InputError(
                f"{self.topic} lacks the joints {join_names(self._joints)}; it has {join_names(self._message_names)}"
            )
        values = self.get_values()
        if self._field_name != "position" and np.isnan(values).all():
            raise InputError(f"{self.topic} has no {self._field_name}")
        time = (np.frombuffer(self._get_times_ns(time_source), np.int64) - origin_ns) * 1e-9
        return clean_samples(self.topic, time, values, self.get_velocities(), notes)

    def _get_times_ns(self, time_source: TimeSource) -> array[int]:
        return self.stamps_ns if time_source == "header" else self.receive_times_ns

    def _pack_row(self, values: Array) -> bytes:
        if len(values) != len(self._message_names):
            return self._nan_row
        return values[self._joint_indices].astype(float, copy=False).tobytes()

    def _find_joint_indices(self, names: list[str]) -> Array | None:
        if not set(names) & set(self._joints):  # a gripper may share the topic
            return None
        if invalid_joints := [joint for joint in self._joints if names.count(joint) != 1]:
            raise InputError(f"a message on {self.topic} lacks or repeats the joints {join_names(invalid_joints)}")
        return np.array([names.index(joint) for joint in self._joints])
