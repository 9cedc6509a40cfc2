"""The viewer's frame source for a running deployment. It publishes nothing, so it cannot move the robot."""

import contextlib
import time
from functools import partial
from typing import Any

import numpy as np
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Imu, JointState

from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.nodes import messages, ros
from jointloop.recording.playback import JOINT_STATE_FIELDS
from jointloop.utils.arrays import Array
from jointloop.viewer.frame_source import FrameSource, ViewerFrame

_STATE_TIMEOUT_S = 1.0
_MESSAGE_TYPES = {"joint_states": JointState, "joint_targets": JointState, "imu": Imu}
_MIN_QUATERNION_NORM = 0.5


class ViewerSubscriber(FrameSource):
    """Shows the latest joint states, joint targets and IMU orientation in a ROS `namespace`."""

    pausable = False

    def __init__(self, robot: Robot, namespace: str = "") -> None:
        super().__init__(robot)
        self._resources = contextlib.ExitStack()
        self._latest_messages: dict[str, Any] = {}
        node = self._resources.enter_context(ros.open_node("viewer", namespace or None, ros.DEFAULT_ROS_ARGUMENTS))
        for topic, message_type in _MESSAGE_TYPES.items():
            node.create_subscription(message_type, topic, partial(self._store_message, topic), ros.LATEST_ONLY_QOS)
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._resources.callback(self._executor.shutdown)

        self._state_topic = node.resolve_topic_name("joint_states")
        self._start_time = time.monotonic()
        self._state = self._read_fields(JointState())
        self._state[0] = robot.default_pose
        self._status = ""
        self._status_time = -np.inf

    def read_frame(self) -> ViewerFrame:
        for _ in _MESSAGE_TYPES:
            self._executor.spin_once(timeout_sec=0)
        now = time.monotonic()
        if message := self._latest_messages.pop("joint_states", None):
            self._update_state(message, now)
        is_status_current = now - self._status_time < _STATE_TIMEOUT_S
        status = self._status if is_status_current else f"waiting for {self._state_topic}"
        targets = self._read_fields(self._latest_messages.get("joint_targets", JointState()))
        return self.make_frame_from_sensors(
            now - self._start_time, self._state, targets, self._get_orientation(), status
        )

    def close(self) -> None:
        self._resources.close()

    def _store_message(self, topic: str, message: Any) -> None:
        self._latest_messages[topic] = message

    def _update_state(self, message: JointState, now: float) -> None:
        state = self._read_fields(message)
        if np.isfinite(state[0]).all():
            mode_name, _ = messages.read_label(message)
            self._state = state
            self._status = mode_name or "running"
            self._status_time = now
        elif now - self._status_time > _STATE_TIMEOUT_S:
            self._status = f"{self._state_topic} lacks the joints of {self.robot.name}"
            self._status_time = now

    def _get_orientation(self) -> Array | None:
        imu = self._latest_messages.get("imu")
        if imu is None:
            return None
        quaternion = np.array(messages.read_quaternion(imu.orientation))
        return quaternion if np.linalg.norm(quaternion) > _MIN_QUATERNION_NORM else None

    def _read_fields(self, message: JointState) -> Array:
        """Return [position, velocity or effort, joint], with NaN for a field that the message lacks."""
        fields = np.full((len(JOINT_STATE_FIELDS), len(self.robot.joints)), np.nan)
        for index, field in enumerate(JOINT_STATE_FIELDS):
            with contextlib.suppress(InputError):
                fields[index] = messages.read_joint_values(message, self.robot.joints, field)
        return fields
