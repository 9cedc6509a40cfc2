"""The policy node's subscriptions to the inputs that are not part of a sample: command, goal and "topic" inputs."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, Twist
from rclpy.node import Node
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import Float64MultiArray

from jointloop.bringup.node_parameters import PolicyParameters
from jointloop.errors import InputError
from jointloop.nodes import messages, ros
from jointloop.policy.command_sources import CommandBuffer, InputBuffer, convert_sticks, make_input_buffers
from jointloop.policy.file import Policy
from jointloop.policy.metadata import POSITION_AXES
from jointloop.utils.arrays import Array

_ERROR_LOG_PERIOD_S = 2


class ExternalInputs:
    """Validates the messages of operators and other programs, and stores them in `commands` and `buffers`."""

    def __init__(self, node: Node, policy: Policy, parameters: PolicyParameters) -> None:
        self._node = node
        self._policy = policy
        self._parameters = parameters
        self._is_joy_button_held = False
        self.commands = CommandBuffer(policy, parameters.command)
        self.buffers = make_input_buffers(policy, parameters.goal)
        """The buffers of the goal and of the "topic" inputs, by input name."""

        if "command" in policy.inputs:
            # The queue is deeper than one message, since several programs may each set their own axes.
            node.create_subscription(JointState, "command_axes", self._on_command_axes, ros.BEST_EFFORT_QOS)
            if policy.has_velocity_command:
                node.create_subscription(Twist, "cmd_vel", self._on_cmd_vel, ros.LATEST_ONLY_QOS)
                node.create_subscription(Joy, "joy", self._on_joy, ros.LATEST_ONLY_QOS)
        for name, buffer in self.buffers.items():
            message_type, read_message = self._get_reader(buffer)
            callback = partial(self._on_input, buffer, read_message)
            node.create_subscription(message_type, name, callback, ros.LATEST_ONLY_QOS)

    def reject_value(self, buffer: InputBuffer, error: InputError) -> None:
        """Clear `buffer`, so that the bridge waits, and log the reason."""
        buffer.clear()
        subject = "a goal" if buffer.spec.name == "goal" else buffer.spec.name
        self._node.get_logger().error(f"{subject} is refused: {error}", throttle_duration_sec=_ERROR_LOG_PERIOD_S)

    def _get_reader(self, buffer: InputBuffer) -> tuple[Any, Callable[[Any], Array]]:
        """Return the message type of an input's topic, and the function that converts such a message."""
        if buffer.spec.name == "goal":
            if tuple(self._policy.meta.goal_ranges) == POSITION_AXES:
                return PoseStamped, self._read_position_goal
            return JointState, self._read_named_goal
        if buffer.spec.is_pose:
            return PoseStamped, self._read_pose
        return Float64MultiArray, lambda message: np.array(message.data)

    def _on_input(self, buffer: InputBuffer, read_message: Callable[[Any], Array], message: Any) -> None:
        try:
            buffer.set_value(read_message(message), time.monotonic())
        except InputError as error:
            self.reject_value(buffer, error)

    def _read_pose(self, message: PoseStamped) -> Array:
        base_frame = self._policy.robot.structure.root
        if message.header.frame_id not in ("", base_frame):
            raise InputError(f"it is in the frame {message.header.frame_id!r}, not in {base_frame}")
        return messages.read_pose(message)

    def _read_position_goal(self, message: PoseStamped) -> Array:
        position = self._read_pose(message)[: len(POSITION_AXES)]
        notice = f"the goal's orientation is ignored: {self._policy.source} takes only a position"
        self._node.get_logger().warning(notice, once=True)
        return position

    def _read_named_goal(self, message: JointState) -> Array:
        return messages.read_joint_values(message, tuple(self._policy.meta.goal_ranges), "position")

    def _on_command_axes(self, message: JointState) -> None:
        try:
            if len(message.position) != len(message.name):
                raise InputError(f"it has {len(message.position)} values of position for {len(message.name)} names")
            self.commands.set_named_axes(dict(zip(message.name, message.position, strict=True)), time.monotonic())
        except InputError as error:
            self._node.get_logger().error(
                f"command_axes is refused: {error}", throttle_duration_sec=_ERROR_LOG_PERIOD_S
            )

    def _on_cmd_vel(self, message: Twist) -> None:
        self.commands.set_command(messages.read_twist(message), time.monotonic())

    def _on_joy(self, message: Joy) -> None:
        """The sticks apply while the dead man's button is held. Releasing it zeroes the velocity immediately."""
        axis_indices = self._parameters.joy_axes
        button_index = self._parameters.joy_button
        has_controls = max(axis_indices) < len(message.axes) and button_index < len(message.buttons)
        is_held = has_controls and bool(message.buttons[button_index])
        if is_held or self._is_joy_button_held:
            sticks = np.array([message.axes[index] if is_held else 0.0 for index in axis_indices])
            self.commands.set_command(convert_sticks(self._policy, sticks), time.monotonic())
        self._is_joy_button_held = is_held
