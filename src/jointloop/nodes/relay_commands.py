"""The relay's output: publishes targets in the robot's message type, and checks that the robot can execute them."""

import time
from typing import Any

import numpy as np
from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from jointloop.control.law import JointControlLaw
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.ros_topics.config import TopicConfig, TopicsConfig
from jointloop.drivers.ros_topics.driver import build_controller_parameters
from jointloop.drivers.ros_topics.relay_status import RelayError, Severity
from jointloop.nodes import messages
from jointloop.utils.arrays import Array

_MESSAGE_TYPES = {
    "JointState": JointState,
    "JointTrajectory": JointTrajectory,
    "Float64MultiArray": Float64MultiArray,
    "Float64": Float64,
}
_RESPONSE_TIMEOUT_S = 3.0
_REPEAT_PERIOD_S = 0.02
"""The period at which unchanged `Float64` targets are repeated. A message per joint and cycle would take most of a
core."""


def make_qos(topic: TopicConfig) -> QoSProfile:
    return QoSProfile(depth=topic.depth, reliability=ReliabilityPolicy[topic.reliability.upper()])


class TargetPublisher:
    """Publishes on the command topics that a topics file names."""

    def __init__(self, node: Node, loop_config: ControlLoopConfig, topics_config: TopicsConfig) -> None:
        commands = topics_config.commands
        joint_names = topics_config.map_joint_names(loop_config.robot.joints)
        self._node = node
        self._commands = commands
        self._joint_names = joint_names
        self._array_order = [joint_names.index(name) for name in commands.order or joint_names]
        self.topics = list(dict.fromkeys(commands.topic.replace("{joint}", name) for name in joint_names))
        message_type = _MESSAGE_TYPES[commands.message]
        self._publishers = [node.create_publisher(message_type, topic, make_qos(commands)) for topic in self.topics]
        self._last_values = np.zeros(len(joint_names))
        self._next_repeat_time = 0.0
        self._expected_publisher_count = 2 if commands.needs_stop_command(loop_config.law) else 1
        """The publishers on each topic: the relay's, and its standby's."""
        self._gain_checker = None
        if commands.controller:
            self._gain_checker = _ControllerGainChecker(node, commands.controller, joint_names, loop_config.law)

    def publish_targets(self, stamp_ns: int, targets: Array) -> None:
        """`targets` has the rows position, velocity and torque.

        For the message types with one value per joint, each joint uses one row and is zero in the others.
        """
        message_type = self._commands.message
        if message_type == "Float64":
            self._publish_per_joint(targets.sum(0))
            return
        if message_type == "JointState":
            message = messages.make_joint_state(
                self._joint_names, stamp_ns, position=targets[0], velocity=targets[1], effort=targets[2]
            )
        elif message_type == "JointTrajectory":
            # With no stamp and no time from start, the controller applies the point immediately and holds it.
            point = JointTrajectoryPoint(positions=targets[0].tolist(), velocities=targets[1].tolist())
            message = JointTrajectory(joint_names=self._joint_names, points=[point])
        else:
            message = Float64MultiArray(data=targets.sum(0)[self._array_order].tolist())
        self._publishers[0].publish(message)

    def is_matched(self) -> bool:
        """Return whether every command topic has a subscriber."""
        return all(publisher.get_subscription_count() for publisher in self._publishers)

    def poll_error(self) -> RelayError | None:
        """Return why the robot must not be commanded, or None. Call it a few times a second."""
        for topic, publisher in zip(self.topics, self._publishers, strict=True):
            if not publisher.get_subscription_count():
                return RelayError(Severity.RELEASE, f"no node subscribes to {self._commands.message} on {topic}")
            publisher_count = self._node.count_publishers(topic)
            if publisher_count > self._expected_publisher_count:
                return RelayError(Severity.FAULT, f"another control client publishes on {topic}")
            if publisher_count < self._expected_publisher_count:
                return RelayError(Severity.NONE, f"the relay's standby process does not publish on {topic}")
        if self._gain_checker and (gain_error := self._gain_checker.poll_error()):
            return RelayError(Severity.FAULT, gain_error)
        return None

    def _publish_per_joint(self, values: Array) -> None:
        now = time.monotonic()
        if now < self._next_repeat_time and np.abs(values - self._last_values).max() < 1e-9:
            return
        self._last_values = values
        if self._commands.send == "targets":  # torques are published in every cycle
            self._next_repeat_time = now + _REPEAT_PERIOD_S
        for publisher, value in zip(self._publishers, values.tolist(), strict=True):
            publisher.publish(Float64(data=value))


class _ControllerGainChecker:
    """Repeatedly compares the parameters of a `joint_trajectory_controller` with the policy's gains and limits."""

    def __init__(self, node: Node, controller_name: str, joint_names: list[str], law: JointControlLaw) -> None:
        self._controller_name = controller_name
        self._expected_parameters = build_controller_parameters(joint_names, law)
        self._required_clamps: dict[str, float] = {}
        for joint_name, torque_limit in zip(joint_names, law.torque_limit.tolist(), strict=True):
            self._required_clamps[f"gains.{joint_name}.u_clamp_max"] = torque_limit
            self._required_clamps[f"gains.{joint_name}.u_clamp_min"] = -torque_limit
        self._client = node.create_client(GetParameters, f"{controller_name}/get_parameters")
        self._futures: list[Any] = []
        self._request_time = 0.0
        self._error: str | None = f"the controller {controller_name} has not reported its gains"

    def poll_error(self) -> str | None:
        """Return the mismatch in the latest response, or None, and send the next request if one is due."""
        now = time.monotonic()
        if self._futures and all(future.done() for future in self._futures):
            gains, clamps = map(_read_parameter_values, self._futures)
            self._error = self._find_gain_error(gains) or self._find_clamp_error(clamps)
            self._send_requests(now)
        elif not self._futures or now - self._request_time >= _RESPONSE_TIMEOUT_S:
            self._send_requests(now)
        return self._error

    def _send_requests(self, now: float) -> None:
        for future in self._futures:
            self._client.remove_pending_request(future)
        self._request_time = now
        self._futures = []
        if self._client.service_is_ready():
            # rclcpp returns no values if one name is undeclared, and older controllers declare no clamps.
            for names in (self._expected_parameters, self._required_clamps):
                self._futures.append(self._client.call_async(GetParameters.Request(names=list(names))))

    def _find_gain_error(self, values: list[Any]) -> str | None:
        if len(values) != len(self._expected_parameters):
            return f"{self._controller_name} is not a joint_trajectory_controller for these joints"
        for (name, expected), actual in zip(self._expected_parameters.items(), values, strict=True):
            if isinstance(expected, list):
                is_equal = isinstance(actual, list) and sorted(actual) == sorted(expected)
            else:
                is_equal = isinstance(actual, float) and bool(np.isclose(actual, expected))
            if not is_equal:
                return (
                    f"{self._controller_name} has {name} = {actual}, and the policy needs {expected}; "
                    "see `jointloop controllers`"
                )
        return None

    def _find_clamp_error(self, clamps: list[Any]) -> str | None:
        for (name, limit), clamp in zip(self._required_clamps.items(), clamps, strict=False):
            if isinstance(clamp, float) and clamp / limit < 1 - 1e-6:
                return f"{self._controller_name} has {name} = {clamp:g}, and the policy needs torques to {limit:g}"
        return None


def _read_parameter_values(future: Any) -> list[Any]:
    return [parameter_value_to_python(value) for value in future.result().values]
