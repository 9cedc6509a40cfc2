"""Write the bridge's cycle records to a bag, as standard ROS messages on the topics of `bag_schema`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from jointloop.control.cycle_data import Mode
from jointloop.control.law import compute_pd_targets
from jointloop.recording import bag_schema, messages
from jointloop.recording.bag_writer import BagWriter
from jointloop.utils.arrays import Array

_FIELDS_WRITTEN_ON_CHANGE = ("u", "kp", "kd", "applied", "command", "goal", "pose", "mode")
_FIELDS_WRITTEN_AT_START = ("kp", "command", "pose", "mode")
_STATE_NAMES = {
    Mode.PASSIVE: "passive",
    Mode.RAMP: "ramp",
    Mode.HOLD: "hold",
    Mode.POLICY: bag_schema.POLICY_STATE,
    Mode.HALT: "halt",
    Mode.LOWER: "lower",
    Mode.FAULT: "fault",
    Mode.WAIT: "wait",
}
"""The name under which a bag stores each state of the bridge."""


class DeploymentBagWriter:
    """Writes one deployment into the existing `directory`. The caller flushes and closes `bag`.

    `available_inputs` are the policy inputs that the driver measures. `identity` describes the policy, and is
    written once as JSON.
    """

    def __init__(
        self, directory: Path, joints: tuple[str, ...], available_inputs: tuple[str, ...], identity: dict[str, Any]
    ) -> None:
        self.bag = BagWriter(directory)
        self._joints = list(joints)
        self._available_inputs = available_inputs
        self._identity = identity
        self._previous_record: Array | None = None
        self._events: list[dict[str, Any]] = []

    def add_event(self, event: dict[str, Any]) -> None:
        """Keep the `cause` and `fault_code` of a transition to `mode`, to write with the first record in it."""
        self._events.append(event)

    def add_frames(self, records: Array) -> None:
        """Write consecutive cycle records: the states for every new sample, and all other signals when they change."""
        is_first_batch = self._previous_record is None
        has_changed = self._detect_changes(records)
        gains_changed = has_changed["kp"] | has_changed["kd"]
        targets_changed = gains_changed | has_changed["u"]
        pd_targets = compute_pd_targets(records["u"], records["kp"], records["kd"])
        if is_first_batch:
            identity = messages.build_string(json.dumps(self._identity))
            self.bag.add_message(bag_schema.POLICY_TOPIC, int(records["stamp"][0]), identity)

        for row, record in enumerate(records):
            stamp_ns = int(record["stamp"])
            if record["fresh"]:
                self._add_state(stamp_ns, record)
            if targets_changed[row]:
                fields = (values[row] for values in pd_targets)
                self._add_joint_state(bag_schema.JOINT_TARGETS_TOPIC, stamp_ns, *fields)
            if gains_changed[row]:
                self._add_joint_state(bag_schema.JOINT_GAINS_TOPIC, stamp_ns, record["kp"], record["kd"])
            if has_changed["applied"][row] and record["applied"]:
                # The header has the stamp of the sample from which the action was computed.
                action = messages.build_joint_state(int(record["applied"]), self._joints, record["action"])
                self.bag.add_message(bag_schema.ACTIONS_TOPIC, stamp_ns, action)
            if has_changed["command"][row]:
                self._add_command(stamp_ns, record["command"])
            if has_changed["goal"][row] or (has_changed["mode"][row] and record["mode"] == Mode.POLICY):
                self._add_goal(stamp_ns, record["goal"])
            if has_changed["pose"][row] and record["pose"].any():
                topic = bag_schema.get_input_topic(self._identity[bag_schema.IDENTITY_POSE_INPUT_KEY])
                self.bag.add_message(topic, stamp_ns, messages.build_pose_stamped(stamp_ns, record["pose"]))
            if has_changed["mode"][row]:
                self._add_mode(stamp_ns, Mode(int(record["mode"])))

    def _detect_changes(self, records: Array) -> dict[str, Array]:
        """Return for each field a mask of the `records` that differ from their predecessor, and keep the last one."""
        first_predecessor = records[:1] if self._previous_record is None else self._previous_record
        predecessors = np.concatenate([first_predecessor, records[:-1]])
        has_changed = {
            name: (records[name] != predecessors[name]).reshape(len(records), -1).any(axis=1)
            for name in _FIELDS_WRITTEN_ON_CHANGE
        }
        if self._previous_record is None:
            for name in _FIELDS_WRITTEN_AT_START:
                has_changed[name][0] = True
        self._previous_record = records[-1:].copy()
        return has_changed

    def _add_state(self, stamp_ns: int, record: Any) -> None:
        self._add_joint_state(bag_schema.JOINT_STATES_TOPIC, stamp_ns, record["q"], record["dq"], record["torque"])
        if "gravity" in self._available_inputs:
            imu = messages.build_imu(stamp_ns, record["quaternion"], record["gyro"], record["accel"])
            self.bag.add_message(bag_schema.IMU_TOPIC, stamp_ns, imu)
        if "lin_vel" in self._available_inputs:
            twist = messages.build_twist_stamped(stamp_ns, record["lin_vel"], record["gyro"])
            self.bag.add_message(bag_schema.BASE_VELOCITY_TOPIC, stamp_ns, twist)

    def _add_joint_state(self, topic: str, stamp_ns: int, *fields: Array) -> None:
        self.bag.add_message(topic, stamp_ns, messages.build_joint_state(stamp_ns, self._joints, *fields))

    def _add_command(self, stamp_ns: int, command: Array) -> None:
        """Write the velocity axes as a Twist, and all axes by name if the command has other ones."""
        axes = tuple(self._identity.get(bag_schema.IDENTITY_COMMAND_RANGES_KEY) or bag_schema.TWIST_AXES)
        if axes[:3] == bag_schema.TWIST_AXES:
            vx, vy, yaw_rate = command[:3]
            twist = messages.build_twist_stamped(stamp_ns, np.array([vx, vy, 0.0]), np.array([0.0, 0.0, yaw_rate]))
            self.bag.add_message(bag_schema.COMMAND_TOPIC, stamp_ns, twist)
        if axes != bag_schema.TWIST_AXES:
            named_axes = messages.build_joint_state(stamp_ns, list(axes), command[: len(axes)])
            self.bag.add_message(bag_schema.COMMAND_IN_USE_TOPIC, stamp_ns, named_axes)

    def _add_goal(self, stamp_ns: int, goal: Array) -> None:
        if axes := list(self._identity[bag_schema.IDENTITY_GOAL_RANGES_KEY]):
            named_axes = messages.build_joint_state(stamp_ns, axes, goal[: len(axes)])
            self.bag.add_message(bag_schema.GOAL_IN_USE_TOPIC, stamp_ns, named_axes)

    def _add_mode(self, stamp_ns: int, mode: Mode) -> None:
        matching_events = [event for event in self._events if event["mode"] == mode]
        event = matching_events[-1] if matching_events else {}
        diagnostics = messages.build_diagnostics(
            stamp_ns, _STATE_NAMES[mode], event.get("cause", ""), mode == Mode.FAULT, event.get("fault_code")
        )
        self.bag.add_message(bag_schema.DIAGNOSTICS_TOPIC, stamp_ns, diagnostics)
