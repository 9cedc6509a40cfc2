"""The ROS side of the bridge. The control loop runs in a child process, which never waits for this one."""

import contextlib
import json
import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, Twist
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.preflight import make_loop_config
from jointloop.bridge.protocol import OPERATOR_REQUESTS, Request
from jointloop.bridge.supervisor import NAMESPACE_IN_USE_MESSAGE, Supervisor
from jointloop.bringup.node_parameters import BridgeParameters
from jointloop.control.cycle_data import Mode
from jointloop.drivers.registry import find_driver
from jointloop.errors import InputError, JointloopError
from jointloop.nodes import messages, ros
from jointloop.nodes.bridge_publishers import BridgePublishers
from jointloop.nodes.bridge_shutdown import ShutdownMonitor
from jointloop.nodes.emergency_stop import EmergencyStopTopic
from jointloop.policy.describe import describe_policy
from jointloop.policy.file import load_policy
from jointloop.policy.metadata import VELOCITY_COMMAND
from jointloop.utils.arrays import Array
from jointloop.utils.ipc import MessageType
from jointloop.utils.scheduling import set_realtime_priority
from jointloop.utils.signals import StopSignals

_HEARTBEAT_PERIOD_S = 0.02
_POLL_PERIOD_S = 0.01
"""The longest interval between two polls of the `emergency_stop` topic."""
_DIAGNOSTICS_PERIOD_S = 0.5
_GIL_SWITCH_INTERVAL_S = 0.0005
"""It is short because samples are published from a second thread."""
_EMERGENCY_STOP_CAUSE = "emergency stop by topic"


class BridgeNode:
    """Publishes the loop's samples, and passes actions, service calls and stop signals on to it."""

    supervisor_class = Supervisor
    priority = ros.NODE_PRIORITY

    def __init__(self, node: Node, parameters: BridgeParameters, stop_signals: StopSignals) -> None:
        self._node = node
        self._stop_signals = stop_signals
        # These two come first, so that discovery runs while the loop starts.
        self._emergency_stop = EmergencyStopTopic(node)
        self._foreign_samples = node.create_subscription(
            JointState, "joint_states", lambda _: None, ros.BEST_EFFORT_QOS
        )
        self._last_poll_time = 0.0
        self._last_heartbeat_time = 0.0
        self._last_diagnostics_time = 0.0

        self._policy = policy = load_policy(parameters.policy)
        self._config, available_inputs = make_loop_config(
            policy, parameters.driver, parameters.address, node.get_namespace(), parameters.arm
        )
        robot = self._config.robot
        is_hardware = find_driver(self._config.driver).is_hardware
        self._bag_directory: Path | None = None
        if parameters.bag:
            self._bag_directory = Path(parameters.bag)
        elif is_hardware:
            self._bag_directory = _make_default_bag_path(robot.name)

        self._shutdown = ShutdownMonitor(parameters, stop_signals, robot, is_hardware)
        self._publishers = BridgePublishers(node, policy, available_inputs, is_simulated=not is_hardware)
        bag_metadata = describe_policy(policy)
        bag_metadata |= {"driver": self._config.driver, "base": robot.base, "pose": policy.object_pose_input}
        self.supervisor = self.supervisor_class(
            self._config,
            available_inputs,
            bag_metadata,
            self._bag_directory,
            self._publishers.publish_sample,
            self._on_event,
        )
        node.create_subscription(JointState, "actions", self._on_action, ros.BEST_EFFORT_QOS)
        self._subscribe_to_recorded_inputs(available_inputs)

    def start(self) -> None:
        """Start the loop, but only after a latched emergency stop or another bridge would have been discovered."""
        node = self._node
        is_stopped = self._wait_for_discovery()
        if is_stopped:
            self.supervisor.send_request(Request.EMERGENCY_STOP, _EMERGENCY_STOP_CAUSE)
        self.supervisor.start()
        if not self._config.arm:
            self._shutdown.idle_start_time = time.monotonic()
        for request in OPERATOR_REQUESTS:
            node.create_service(Trigger, request.value, partial(self._on_service_call, request))

        if self._bag_directory:
            node.get_logger().info(f"recording to {self._bag_directory}")
        if not self._config.arm and not is_stopped:
            service_name = f"{self._config.namespace}/arm"
            node.get_logger().info(f"passive: nothing moves until {service_name} is called, or the remote arms")

    def run_periodic_work(self) -> bool:
        """Do the periodic work, and return whether the loop has ended.

        It is called between callbacks, so a heartbeat shows that actions and emergency stops still get through.
        """
        now = time.monotonic()
        if now - self._last_poll_time > _POLL_PERIOD_S / 2:
            self._poll_emergency_stop()
        if now - self._last_heartbeat_time < _HEARTBEAT_PERIOD_S / 2:
            return False
        self._last_heartbeat_time = now
        self.supervisor.send_heartbeat()
        if now - self._last_diagnostics_time > _DIAGNOSTICS_PERIOD_S:
            self._last_diagnostics_time = now
            self._publishers.publish_diagnostics(self.supervisor)
        self._shutdown.send_due_requests(self.supervisor, now)
        return not self.supervisor.is_loop_alive

    def get_summary(self) -> dict[str, Any]:
        """Return the outcome and the metrics of the run, as `deploy --json` prints them."""
        supervisor = self.supervisor
        return {
            "state": supervisor.mode.name.lower(),
            "cause": supervisor.cause or self._shutdown.end_reason,
            "fault_code": supervisor.fault_code,
            **supervisor.statistics.get_summary(),
            "real_time": supervisor.has_realtime_priority,
            "bag": str(self._bag_directory) if self._bag_directory else None,
        }

    def close(self) -> None:
        """Block until the robot is in its safe state and the bag is complete."""
        self.supervisor.close()
        if renamed_directory := self.supervisor.failed_bag_directory:
            self._node.get_logger().info(f"the bridge never armed, so {self._bag_directory} is now {renamed_directory}")
            self._bag_directory = renamed_directory
        self._publishers.publish_diagnostics(self.supervisor)

    def _subscribe_to_recorded_inputs(self, available_inputs: tuple[str, ...]) -> None:
        """Subscribe to the policy's inputs that the bag records and the driver does not supply."""
        node = self._node
        meta = self._policy.meta
        if len(meta.command_ranges) in (0, len(VELOCITY_COMMAND)):
            node.create_subscription(Twist, "command", self._on_velocity_command, ros.LATCHED_QOS)
        else:
            on_command = partial(self._on_recorded_input, MessageType.COMMAND, len(meta.command_ranges))
            node.create_subscription(JointState, "command_in_use", on_command, ros.LATCHED_QOS)
        on_goal = partial(self._on_recorded_input, MessageType.GOAL, len(meta.goal_ranges))
        node.create_subscription(JointState, "goal_in_use", on_goal, ros.LATCHED_QOS)
        pose_input = self._policy.object_pose_input
        if pose_input and pose_input not in available_inputs:
            node.create_subscription(PoseStamped, pose_input, self._on_pose, ros.LATEST_ONLY_QOS)

    def _on_action(self, message: JointState) -> None:
        digest, parent_stamp_ns = messages.read_label(message)
        try:
            action = self._read_action(message, digest)
        except InputError as error:
            self._node.get_logger().error(f"an action is refused: {error}", throttle_duration_sec=5)
            if self.supervisor.mode != Mode.PASSIVE:
                cause = f"another control client sent an action: {error}"
                self.supervisor.send_request(Request.FAULT, cause, FaultCode.OTHER_CONTROL_CLIENT)
            return
        self.supervisor.send_action(messages.read_stamp_ns(message), parent_stamp_ns, action)

    def _read_action(self, message: JointState, digest: str) -> Array:
        """An empty action means that the policy lacks an input."""
        if digest != self._policy.digest:
            raise InputError("it does not come from the bridge's policy file")
        if not message.name and self._policy.can_wait_for_input:
            return np.zeros(0)
        return messages.read_joint_values(message, self._policy.meta.joints, "position")

    def _on_velocity_command(self, message: Twist) -> None:
        self.supervisor.send_recorded_input(MessageType.COMMAND, messages.read_twist(message))

    def _on_recorded_input(self, message_type: MessageType, expected_size: int, message: JointState) -> None:
        if len(message.position) == expected_size:
            self.supervisor.send_recorded_input(message_type, np.array(message.position))

    def _on_pose(self, message: PoseStamped) -> None:
        self.supervisor.send_recorded_input(MessageType.POSE, messages.read_pose(message))

    def _wait_for_discovery(self) -> bool:
        """Return whether an emergency stop was received. Raise `InputError` if another bridge publishes samples."""
        emergency_stop = self._emergency_stop
        while True:
            is_stopped = emergency_stop.poll_messages()
            is_clear = emergency_stop.is_synchronized and not emergency_stop.is_latched
            if is_stopped or is_clear or self._stop_signals():
                break
            time.sleep(_POLL_PERIOD_S)

        # This loop has not started, so a sample comes from a bridge that the lock does not cover, on another host.
        for _ in range(ros.BEST_EFFORT_QOS.depth):
            message_with_info = self._foreign_samples.handle.take_message(JointState, False)
            if message_with_info and messages.read_mode(message_with_info[0]) is not None:
                raise InputError(NAMESPACE_IN_USE_MESSAGE)
        self._node.destroy_subscription(self._foreign_samples)
        return is_stopped

    def _poll_emergency_stop(self) -> None:
        if self._emergency_stop.poll_messages():
            self.supervisor.send_request(Request.EMERGENCY_STOP, _EMERGENCY_STOP_CAUSE)
        self._last_poll_time = time.monotonic()

    def _on_service_call(self, request: Request, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._poll_emergency_stop()
        error_message: str | None
        if request in (Request.ARM, Request.RESET) and self._emergency_stop.is_latched:
            error_message = "a transient-local publisher still holds emergency_stop true; it must publish false first"
        else:
            error_message = self.supervisor.send_request_and_wait(request, f"{request.replace('_', ' ')} by service")
        response.success = error_message is None
        response.message = error_message or ""
        return response

    def _on_event(self, text: str) -> None:
        """Log a change of state or a refused request, and make the next heartbeat publish diagnostics."""
        self._last_diagnostics_time = 0.0
        logger = self._node.get_logger()
        if text.startswith("fault"):
            logger.error(text)
        else:
            logger.info(text)
        if self._shutdown.balances_until_released and text.startswith(("fault", "lower")):
            logger.info("while it can, the bridge goes on balancing: hold the robot, then release it")
        is_emergency_stop = text.startswith("fault: emergency stop")
        if self._shutdown.holds_until_released and is_emergency_stop and self.supervisor.has_armed:
            logger.info("the bridge holds the arm: `release` or Ctrl-C lowers it to its rest pose")


def _make_default_bag_path(robot_name: str) -> Path:
    safe_name = "".join(character if character.isalnum() else "_" for character in robot_name)
    return Path("bags", f"{safe_name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")


def run_bridge_node(node_class: type[BridgeNode] = BridgeNode) -> None:
    """Run a bridge until its loop ends. With the parameter `summary_fd`, an error goes to that pipe, as JSON."""
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    with StopSignals() as stop_signals, ros.open_node("bridge_node", is_realtime=True) as node:
        parameters = BridgeParameters.parse(ros.get_parameters(node), "bridge_node")
        summary: dict[str, Any] = {}
        try:
            with contextlib.closing(node_class(node, parameters, stop_signals)) as bridge:
                bridge.start()
                set_realtime_priority(node_class.priority)
                ros.spin(node, bridge.run_periodic_work, _POLL_PERIOD_S, ros.CONTROL_TOPICS)
            summary = bridge.get_summary()
            if bridge.supervisor.mode == Mode.FAULT:
                raise JointloopError(bridge.supervisor.cause)
        except JointloopError as error:
            if parameters.summary_fd is None:
                raise
            summary |= {"error": str(error), "status": error.exit_status}
        if parameters.summary_fd is not None:
            with contextlib.suppress(BrokenPipeError):  # the launcher has died
                os.write(parameters.summary_fd, json.dumps(summary).encode())


def main() -> None:
    ros.run_main(run_bridge_node)


if __name__ == "__main__":
    main()
