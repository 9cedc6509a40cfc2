"""Answers each of the bridge's samples with an action. The node has no timer: the robot's samples trigger it."""

import time
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState
from std_srvs.srv import Trigger

from jointloop.bridge.state_machine import ACTION_REQUIRED_MODES, POLICY_CONTROLLED_MODES
from jointloop.bringup.node_parameters import PolicyParameters
from jointloop.control.cycle_data import Mode
from jointloop.errors import InputError
from jointloop.nodes import messages, ros
from jointloop.nodes.policy_inputs import ExternalInputs
from jointloop.policy.file import load_policy
from jointloop.policy.goal_check import GoalChecker
from jointloop.policy.metadata import VELOCITY_COMMAND
from jointloop.symbolic.rotations import compute_projected_gravity
from jointloop.utils.arrays import Array
from jointloop.utils.processes import is_process_dead
from jointloop.utils.scheduling import set_realtime_priority
from jointloop.utils.signals import StopSignals

_MAX_STORED_STAMPS = 32
_SHUTDOWN_GRACE_S = 3.0
"""The longest time for which the node still answers after it was told to end."""
_STOP_REQUEST_DELAY_S = 0.1
"""The delay before the node asks the bridge to stop. The bridge may stop with a more specific cause in that time."""
_IDLE_EXIT_S = 0.2
_LABEL_KEY = "/label"
"""The key of the bridge's mode and parent stamp among a sample's inputs. No input can have this name."""


class PolicyNode:
    """Joins the messages of each sample, adds the external inputs, and runs the policy."""

    def __init__(self, node: Node, parameters: PolicyParameters) -> None:
        self._node = node
        self._policy = policy = load_policy(parameters.policy)
        self._goal_checker = GoalChecker(policy)
        sample_inputs = {name for name, spec in policy.input_specs.items() if spec.source not in ("command", "topic")}
        self._required_keys = {_LABEL_KEY, *sample_inputs}
        self._partial_samples: dict[int, dict[str, Any]] = {}
        """The values received so far, by stamp."""
        self._memories: dict[int, Array] = {}
        """The policy's memory after each recent sample, by stamp."""
        self._has_seen_passive = False
        self._published_command: Array | None = None
        self._published_goal: Array | None = None
        self._last_required_action_time = -np.inf
        self._stop_request_time = np.inf
        self._exit_deadline = np.inf

        self._action_publisher = node.create_publisher(JointState, "actions", 10)
        self._velocity_command_publisher = node.create_publisher(Twist, "command", ros.LATCHED_QOS)
        self._command_publisher = None
        if len(policy.meta.command_ranges) not in (0, len(VELOCITY_COMMAND)):
            self._command_publisher = node.create_publisher(JointState, "command_in_use", ros.LATCHED_QOS)
        self._goal_publisher = node.create_publisher(JointState, "goal_in_use", ros.LATCHED_QOS)
        self._stop_client = node.create_client(Trigger, "stop")
        node.create_subscription(JointState, "joint_states", self._on_joint_state, ros.LATEST_ONLY_QOS)
        if sample_inputs & {"gravity", "ang_vel"}:
            node.create_subscription(Imu, "imu", self._on_imu, ros.LATEST_ONLY_QOS)
        if "lin_vel" in sample_inputs:
            node.create_subscription(TwistStamped, "base_velocity", self._on_base_velocity, ros.LATEST_ONLY_QOS)
        self._external_inputs = ExternalInputs(node, policy, parameters)

    def advance_shutdown(self) -> bool:
        """Ask the bridge to stop, and return whether the node may exit. It answers while the bridge halts the robot."""
        now = time.monotonic()
        if self._exit_deadline == np.inf:
            self._exit_deadline = now + _SHUTDOWN_GRACE_S
            self._stop_request_time = now + _STOP_REQUEST_DELAY_S
        if now > self._stop_request_time:
            self._stop_request_time = np.inf
            self._stop_client.call_async(Trigger.Request())
        is_idle = now - self._last_required_action_time > _IDLE_EXIT_S + 2 / self._policy.meta.rate_hz
        return is_idle or now > self._exit_deadline

    def _on_joint_state(self, message: JointState) -> None:
        mode = messages.read_mode(message)
        if mode is None:
            return
        joints = self._policy.meta.joints
        try:
            q = messages.read_joint_values(message, joints, "position")
            dq = messages.read_joint_values(message, joints, "velocity")
        except InputError as error:
            self._node.get_logger().error(f"joint_states is not for this policy: {error}", throttle_duration_sec=5)
            return
        _, parent_stamp_ns = messages.read_label(message)
        self._add_to_sample(message, {_LABEL_KEY: (mode, parent_stamp_ns), "joint_pos": q, "joint_vel": dq})

    def _on_imu(self, message: Imu) -> None:
        gravity = compute_projected_gravity(*messages.read_quaternion(message.orientation))
        self._add_to_sample(message, {"gravity": gravity, "ang_vel": messages.read_vector(message.angular_velocity)})

    def _on_base_velocity(self, message: TwistStamped) -> None:
        self._add_to_sample(message, {"lin_vel": messages.read_vector(message.twist.linear)})

    def _add_to_sample(self, message: Any, values: dict[str, Any]) -> None:
        """A sample consists of messages with exactly the same stamp. It is answered as soon as it is complete."""
        stamp_ns = messages.read_stamp_ns(message)
        sample = self._partial_samples.setdefault(stamp_ns, {})
        sample |= values
        if self._required_keys <= sample.keys():
            del self._partial_samples[stamp_ns]
            mode, parent_stamp_ns = sample[_LABEL_KEY]
            self._answer_sample(stamp_ns, mode, parent_stamp_ns, sample)
        _discard_oldest(self._partial_samples)

    def _answer_sample(self, stamp_ns: int, mode: Mode, parent_stamp_ns: int, inputs: dict[str, Any]) -> None:
        self._has_seen_passive |= mode == Mode.PASSIVE
        if not self._has_seen_passive:  # this bridge was armed under another policy node
            return
        policy = self._policy
        memory = self._memories.get(parent_stamp_ns) if parent_stamp_ns else policy.memory()
        if memory is None:  # another node has run the policy so far, and this one lacks its memory
            return

        now = time.monotonic()
        inputs |= self._get_external_inputs(mode, inputs["joint_pos"], now)
        label = messages.make_label(policy.digest, parent_stamp_ns)
        if mode in ACTION_REQUIRED_MODES:
            self._last_required_action_time = now
        if policy.can_wait_for_input and any(inputs[name] is None for name in policy.inputs):
            self._action_publisher.publish(messages.make_joint_state((), stamp_ns, label))  # the bridge then waits
            return

        self._publish_goal(inputs.get("goal"), stamp_ns)
        action, self._memories[stamp_ns] = policy({name: np.array([inputs[name]]) for name in policy.inputs}, memory)
        action_message = messages.make_joint_state(policy.meta.joints, stamp_ns, label, position=action[0])
        self._action_publisher.publish(action_message)
        _discard_oldest(self._memories)
        self._publish_command(inputs["command"], stamp_ns)

    def _get_external_inputs(self, mode: Mode, q: Array, now: float) -> dict[str, Array | None]:
        """Return the command, the goal and the "topic" inputs by name, with None for an absent one."""
        buffers = self._external_inputs.buffers
        values = {name: buffer.get_value(now) for name, buffer in buffers.items()}
        goal = values.get("goal")
        if goal is not None and not self._check_goal(goal, mode, q):
            values["goal"] = None
        is_commanded = mode == Mode.POLICY and self._exit_deadline == np.inf
        values["command"] = self._policy.command_rest
        if is_commanded:
            values["command"] = self._external_inputs.commands.get_command(now)
        return values

    def _check_goal(self, goal: Array, mode: Mode, q: Array) -> bool:
        """Return whether the path to `goal` is collision-free. A fixed goal that would collide ends the node."""
        if mode in (Mode.LOWER, Mode.FAULT):
            return True
        start = self._goal_checker.get_ramp_end(q) if mode in (Mode.PASSIVE, Mode.RAMP) else q
        try:
            self._goal_checker.check_path(start, goal, is_moving=mode in POLICY_CONTROLLED_MODES)
        except InputError as error:
            goal_buffer = self._external_inputs.buffers["goal"]
            if goal_buffer.is_fixed:
                raise
            self._external_inputs.reject_value(goal_buffer, error)
            return False
        return True

    def _publish_goal(self, goal: Array | None, stamp_ns: int) -> None:
        """Publish the goal that the policy gets, if it is new."""
        if goal is None or goal is self._published_goal:
            return
        self._published_goal = goal
        axes = tuple(self._policy.meta.goal_ranges)
        self._goal_publisher.publish(messages.make_joint_state(axes, stamp_ns, position=goal))

    def _publish_command(self, command: Array, stamp_ns: int) -> None:
        """Publish the command that the policy gets, if it is new."""
        if command is self._published_command:
            return
        self._published_command = command
        if self._policy.has_velocity_command:
            self._velocity_command_publisher.publish(messages.make_twist(command[: len(VELOCITY_COMMAND)]))
        if self._command_publisher:
            axes = tuple(self._policy.meta.command_ranges)
            self._command_publisher.publish(messages.make_joint_state(axes, stamp_ns, position=command))


def _discard_oldest(values_by_stamp: dict[int, Any]) -> None:
    if len(values_by_stamp) > _MAX_STORED_STAMPS:
        del values_by_stamp[next(iter(values_by_stamp))]


def run_policy_node() -> None:
    with StopSignals() as should_stop, ros.open_node("policy_node", is_realtime=True) as node:
        parameters = PolicyParameters.parse(ros.get_parameters(node), "policy_node")
        policy_node = PolicyNode(node, parameters)

        def is_done() -> bool:
            is_ending = should_stop() or is_process_dead(parameters.owner_pid)
            return is_ending and policy_node.advance_shutdown()

        set_realtime_priority(ros.NODE_PRIORITY)
        ros.spin(node, is_done, control_topics=ros.SAMPLE_TOPICS)


def main() -> None:
    ros.run_main(run_policy_node)


if __name__ == "__main__":
    main()
