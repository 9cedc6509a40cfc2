"""Publishes the preview's command sequence on `cmd_vel`, and measures how well a deployed robot tracks it."""

from collections.abc import Callable

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState

from jointloop.control.cycle_data import Mode
from jointloop.evaluation.preview import COMMAND_SEQUENCE, get_sequence_command
from jointloop.nodes import messages, ros
from jointloop.policy.file import Policy
from jointloop.report.rollout_data import TrackingTrace
from jointloop.utils.arrays import Array

COMMAND_DURATION_S = 3.0
_SETTLING_TIME_S = 1.0


class _CommandPublisher:
    """Answers each of the bridge's velocity samples with the command for that time on the robot's clock."""

    def __init__(self, node: Node, policy: Policy) -> None:
        self._policy = policy
        self._start_stamp_ns: int | None = None
        self._times_s: list[float] = []
        self._commands: list[Array] = []
        self._velocities: list[Array] = []
        self._cmd_vel_publisher = node.create_publisher(Twist, "cmd_vel", 10)
        node.create_subscription(JointState, "joint_states", self._on_joint_state, ros.BEST_EFFORT_QOS)
        node.create_subscription(TwistStamped, "base_velocity", self._on_base_velocity, ros.BEST_EFFORT_QOS)

    @property
    def is_finished(self) -> bool:
        return bool(self._times_s) and self._times_s[-1] >= COMMAND_DURATION_S * len(COMMAND_SEQUENCE)

    def get_trace(self) -> TrackingTrace:
        commands = np.reshape(self._commands, (-1, 3))
        velocities = np.reshape(self._velocities, (-1, 3))
        return TrackingTrace(np.array(self._times_s), commands, velocities)

    def _on_joint_state(self, message: JointState) -> None:
        if self._start_stamp_ns is None and messages.read_mode(message) == Mode.POLICY:
            self._start_stamp_ns = messages.read_stamp_ns(message)

    def _on_base_velocity(self, message: TwistStamped) -> None:
        if self._start_stamp_ns is None:
            return
        time_s = max(0, messages.read_stamp_ns(message) - self._start_stamp_ns) * 1e-9
        command = get_sequence_command(self._policy, time_s / COMMAND_DURATION_S)[:3]
        self._cmd_vel_publisher.publish(messages.make_twist(command))
        self._times_s.append(time_s)
        self._commands.append(command)
        self._velocities.append(messages.read_twist(message.twist))


def run_command_sequence(policy: Policy, namespace: str, should_stop: Callable[[], bool]) -> TrackingTrace:
    """Command the deployment in the ROS `namespace` until the sequence is over or `should_stop()`."""
    with ros.open_node("pilot", namespace, ros.DEFAULT_ROS_ARGUMENTS) as node:
        publisher = _CommandPublisher(node, policy)
        ros.spin(node, lambda: should_stop() or publisher.is_finished)
    return publisher.get_trace()


def compute_tracking_errors(trace: TrackingTrace) -> dict[str, float]:
    """Return the mean errors as `eval` defines them, without the first `_SETTLING_TIME_S` of each command."""
    is_settled = trace.time_s % COMMAND_DURATION_S >= _SETTLING_TIME_S
    errors = (trace.achieved - trace.commanded)[is_settled]
    return {
        "speed_error": float(np.hypot(errors[:, 0], errors[:, 1]).mean()),
        "yaw_error": float(np.abs(errors[:, 2]).mean()),
    }
