"""The `topics` driver's child process, which forwards states and commands between ROS topics and the loop's pipes.

If the loop stops commanding or dies, the relay ends the last command. If the relay does, its standby takes over.
"""

import select
import sys
import threading
import time

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState

from jointloop.bridge.timing import compute_state_timeout_s
from jointloop.control.cycle_data import CycleData
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.ros_topics.config import MAX_DAMPING_S, TopicsConfig
from jointloop.drivers.ros_topics.driver import COMMAND_HEADER
from jointloop.drivers.ros_topics.relay_status import RelayError, Severity
from jointloop.errors import InputError
from jointloop.nodes import messages, ros
from jointloop.nodes.relay_commands import TargetPublisher, make_qos
from jointloop.nodes.relay_lifecycle import LifecycleMonitor
from jointloop.nodes.relay_sensors import BaseSensors
from jointloop.nodes.relay_stamps import StampFilter
from jointloop.nodes.relay_standby import RELAY_PRIORITY, StandbyLink
from jointloop.nodes.relay_stop import POLL_PERIOD_S, StopSequence
from jointloop.nodes.wait_set import spin_at_high_rate
from jointloop.utils.arrays import Array
from jointloop.utils.ipc import MessageReader, MessageType, MessageWriter
from jointloop.utils.processes import connect_to_parent
from jointloop.utils.scheduling import set_realtime_priority

_GRAPH_POLL_PERIOD_S = 0.2
_MIN_IDLE_PERIOD_S = 0.002
_GIL_SWITCH_INTERVAL_S = 0.0002


class RelayNode:
    """States are forwarded by the node's callbacks, and commands by `forward_commands` on a second thread."""

    def __init__(
        self,
        node: Node,
        loop_config: ControlLoopConfig,
        topics_config: TopicsConfig,
        state_writer: MessageWriter,
        standby: StandbyLink | None,
    ) -> None:
        """`standby` is None if all commands are position targets, which need not be ended."""
        self._config = topics_config
        self._state_writer = state_writer
        self._standby = standby
        self._joint_names = tuple(topics_config.map_joint_names(loop_config.robot.joints))
        self._timeout_s = compute_state_timeout_s(topics_config.rate_hz)
        self._cycle_data = CycleData(len(self._joint_names))
        self._stamp_filter = StampFilter(topics_config.rate_hz)
        self._stop_sequence = StopSequence(loop_config, topics_config)

        self._header_stamp_ns = 0
        """The stamp of the latest joint state, on the robot's own clock. Commands carry it."""
        self._state: tuple[int, Array] | None = None
        """The continuous stamp and the positions of the latest joint state, replaced together for the other thread."""
        self._last_state_time = 0.0
        self._publisher_error: RelayError | None = None
        self._command_error: RelayError | None = RelayError(Severity.NONE, "the relay is starting")
        """The most severe reason why commands would not be executed."""
        self._last_reported_error: bytes | None = None

        self._publisher = TargetPublisher(node, loop_config, topics_config)
        self._lifecycle_monitor = LifecycleMonitor(
            node, self._publisher.topics, topics_config.commands.controller, self._update_command_error
        )
        self._sensors = BaseSensors(node, loop_config.robot, topics_config, self._cycle_data)
        joint_states = topics_config.joint_states
        node.create_subscription(JointState, joint_states.topic, self._on_joint_state, make_qos(joint_states))
        node.create_timer(_GRAPH_POLL_PERIOD_S, self._poll_graph, clock=ros.STEADY_CLOCK)

    def forward_commands(self, command_reader: MessageReader) -> None:
        """Publish the loop's commands until its pipe is closed and the last command has been ended."""
        set_realtime_priority(RELAY_PRIORITY)
        idle_period_s = max(_MIN_IDLE_PERIOD_S, 1 / self._config.rate_hz)
        active_targets: Array | None = None
        expiry_time = 0.0
        use_damping = True
        while not command_reader.closed or active_targets is not None:
            timeout_s = POLL_PERIOD_S if self._stop_sequence.is_running else idle_period_s
            select.select([] if command_reader.closed else [command_reader], [], [], timeout_s)
            new_targets = None
            for message_type, payload in command_reader.read():
                if message_type == MessageType.ACTION:
                    new_targets = np.frombuffer(payload, offset=COMMAND_HEADER.size).reshape(3, -1)
                    expiry_time = COMMAND_HEADER.unpack_from(payload)[0] + self._timeout_s
                    use_damping = True
                else:  # the driver was deactivated
                    expiry_time = 0.0
                    use_damping = bool(payload[0])

            now = time.monotonic()
            if now - self._last_state_time > self._timeout_s / 2:
                self._state_writer.write(MessageType.HEARTBEAT)  # so that the loop reports the robot, not this process
            # A command that expired in the pipe, while this process was suspended, is never published.
            if new_targets is not None and now < expiry_time:
                self._stop_sequence.cancel()
                active_targets = new_targets
                self._publish_targets(active_targets, use_damping)
            elif active_targets is not None and (command_reader.closed or now >= expiry_time):
                is_stopping = self._advance_stop_sequence(active_targets[0], now, use_damping)
                if not is_stopping:
                    active_targets = None

    def _publish_targets(self, targets: Array, use_damping: bool) -> None:
        if self._standby:
            self._standby.report_command(targets[0], use_damping)
        self._publisher.publish_targets(self._header_stamp_ns, targets)

    def _advance_stop_sequence(self, position_targets: Array, now: float, use_damping: bool) -> bool:
        """Start or continue the stop sequence, and return whether it is still running."""
        if not self._standby:
            return False
        stop_sequence = self._stop_sequence
        if not stop_sequence.is_running:
            stop_sequence.start(position_targets, now)
        targets = stop_sequence.poll_command(self._state, now, use_damping)
        if targets is not None:
            self._publish_targets(targets, use_damping)
        if not stop_sequence.is_running:
            self._standby.report_end()
        return stop_sequence.is_running

    def _poll_graph(self) -> None:
        self._lifecycle_monitor.poll_graph()
        self._publisher_error = self._publisher.poll_error()
        self._update_command_error()

    def _update_command_error(self) -> None:
        errors = filter(None, (self._lifecycle_monitor.get_error(), self._publisher_error))
        self._command_error = max(errors, key=lambda error: error.severity, default=None)

    def _on_joint_state(self, message: JointState) -> None:
        if set(message.name).isdisjoint(self._joint_names):  # a gripper may share the topic
            return
        topic = self._config.joint_states.topic
        arrival_ns = time.monotonic_ns()
        now = arrival_ns * 1e-9
        try:
            positions = messages.read_joint_values(message, self._joint_names, "position")
            self._read_velocities_and_torques(message)
        except InputError as error:
            self._report_error(RelayError(Severity.RELEASE, f"a message on {topic} cannot be used: {error}"))
            return

        header_stamp_ns = max(0, messages.read_stamp_ns(message))
        stamp_ns = self._stamp_filter.convert_stamp(header_stamp_ns, arrival_ns)
        if stamp_ns is None:
            if now - self._last_state_time > self._timeout_s / 2:
                self._report_error(RelayError(Severity.NONE, f"the stamps on {topic} repeat or are out of order"))
            return
        self._header_stamp_ns = header_stamp_ns or stamp_ns
        self._state = stamp_ns, positions
        self._last_state_time = now

        if sensor_error := self._sensors.get_error(now):
            self._report_error(RelayError(Severity.RELEASE, sensor_error))
            return
        self._report_error(self._command_error)
        self._cycle_data.q[:] = positions
        payload = stamp_ns.to_bytes(8, "little") + self._cycle_data.measurements.tobytes()
        self._state_writer.write(MessageType.FRAME, payload)

    def _read_velocities_and_torques(self, message: JointState) -> None:
        """Missing velocities become NaN. Missing efforts, which ros2_control sends as NaN, become exact zeros."""
        cycle_data = self._cycle_data
        if message.velocity:
            cycle_data.dq[:] = messages.read_joint_values(message, self._joint_names, "velocity")
        else:
            cycle_data.dq[:] = np.nan
        if message.effort:
            cycle_data.torque[:] = np.nan_to_num(messages.read_joint_values(message, self._joint_names, "effort"))
        else:
            cycle_data.torque[:] = 0.0

    def _report_error(self, error: RelayError | None) -> None:
        """Send the current error to the driver, if it has changed."""
        payload = error.encode() if error else b""
        if payload != self._last_reported_error and self._state_writer.write(MessageType.EVENT, payload):
            self._last_reported_error = payload


def main() -> None:
    settings, command_reader, state_writer = connect_to_parent()
    loop_config = ControlLoopConfig.parse(settings["job"], "the loop configuration")
    topics_config = TopicsConfig.parse(settings["config"], "the topics file")
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    namespace = loop_config.namespace or None
    with ros.open_node("relay_node", namespace, ros.DEFAULT_ROS_ARGUMENTS, is_realtime=True) as node:
        standby = StandbyLink(settings["standby_pipe"]) if "standby_pipe" in settings else None
        relay = RelayNode(node, loop_config, topics_config, state_writer, standby)
        command_thread = threading.Thread(target=relay.forward_commands, args=(command_reader,), daemon=True)
        command_thread.start()
        set_realtime_priority(RELAY_PRIORITY)
        try:
            spin_at_high_rate(node, lambda: not command_thread.is_alive())
        finally:
            state_writer.close()
            command_thread.join(timeout=MAX_DAMPING_S + 0.5)


if __name__ == "__main__":
    main()
