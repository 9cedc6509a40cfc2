"""The relay's standby process: ends the last torque or velocity command if the relay dies or hangs.

Its publishers are matched before the robot is armed, because discovery would take too long after the failure.
The relay copies each command that it publishes to a pipe. The standby publishes nothing while those copies arrive.
"""

import contextlib
import gc
import time

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState

from jointloop.bridge.timing import compute_state_timeout_s
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.ros_topics.config import TopicsConfig
from jointloop.errors import InputError
from jointloop.nodes import messages, ros
from jointloop.nodes.relay_commands import TargetPublisher
from jointloop.nodes.relay_stamps import StampFilter
from jointloop.nodes.relay_stop import POLL_PERIOD_S, StopSequence
from jointloop.nodes.wait_set import BlockingSubscription
from jointloop.utils.arrays import Array
from jointloop.utils.ipc import MessageReader, MessageType, MessageWriter
from jointloop.utils.processes import connect_to_parent
from jointloop.utils.scheduling import set_realtime_priority

RELAY_PRIORITY = 70
_IDLE_PERIOD_S = 0.005
_ORPHAN_GRACE_S = 0.5
"""Time for which the standby outlives the loop, during which the relay may still publish a queued command."""


class StandbyLink:
    """The relay's end of the pipe to the standby."""

    def __init__(self, descriptor: int) -> None:
        self._writer = MessageWriter(descriptor)

    def report_command(self, position_targets: Array, use_damping: bool) -> None:
        """Call before publishing a command. `use_damping` says whether it may be ended by damping."""
        self._writer.write(MessageType.ACTION, bytes([use_damping]) + position_targets.tobytes())

    def report_end(self) -> None:
        """Call after the final zero command."""
        self._writer.write(MessageType.REQUEST)


class StandbyNode:
    """Follows the copies of the relay's commands, and runs the stop sequence if they stop."""

    def __init__(
        self, node: Node, loop_config: ControlLoopConfig, config: TopicsConfig, relay_reader: MessageReader
    ) -> None:
        self._relay_reader = relay_reader
        self._joint_names = tuple(config.map_joint_names(loop_config.robot.joints))
        self._publisher = TargetPublisher(node, loop_config, config)
        self._stop_sequence = StopSequence(loop_config, config)
        # The middleware keeps the newest message. It is taken only during a stop sequence.
        self._joint_states = BlockingSubscription(node, JointState, config.joint_states.topic, ros.LATEST_ONLY_QOS)
        self._stamp_filter = StampFilter(config.rate_hz)
        self._header_stamp_ns = 0
        self._state: tuple[int, Array] | None = None
        # A live relay starts its own stop sequence after the state timeout, up to one period late.
        self._relay_timeout_s = compute_state_timeout_s(config.rate_hz) + 1 / config.rate_hz + _IDLE_PERIOD_S
        self._position_targets: Array | None = None
        """The position targets of the relay's last command, or None if no command is in force."""
        self._command_time = 0.0
        self._use_damping = True

    def run(self, parent_reader: MessageReader, parent_writer: MessageWriter) -> None:
        """Return when no command is in force, and the relay or the loop has exited."""
        is_ready = False
        parent_alive_time = time.monotonic()
        while True:
            time.sleep(POLL_PERIOD_S if self._stop_sequence.is_running else _IDLE_PERIOD_S)
            now = time.monotonic()
            self._poll_relay(now)
            parent_reader.read()
            if not parent_reader.closed:
                parent_alive_time = now
            if self._position_targets is not None:
                self._end_expired_command(self._position_targets, now)
            elif self._relay_reader.closed or now - parent_alive_time > _ORPHAN_GRACE_S:
                return
            elif not is_ready and self._publisher.is_matched():
                is_ready = parent_writer.write_event(ready=True)

    def _poll_relay(self, now: float) -> None:
        for message_type, payload in self._relay_reader.read():
            self._stop_sequence.cancel()  # the relay runs, or runs again
            self._command_time = now
            self._position_targets = None
            if message_type == MessageType.ACTION:
                self._use_damping = bool(payload[0])
                self._position_targets = np.frombuffer(payload[1:])

    def _end_expired_command(self, position_targets: Array, now: float) -> None:
        stop_sequence = self._stop_sequence
        if not stop_sequence.is_running:
            if not self._relay_reader.closed and now - self._command_time < self._relay_timeout_s:
                return
            self._state = None
            stop_sequence.start(position_targets, now)
        self._take_joint_state()
        command = stop_sequence.poll_command(self._state, now, self._use_damping)
        if command is not None:
            self._publisher.publish_targets(self._header_stamp_ns, command)
        if not stop_sequence.is_running:
            self._position_targets = None

    def _take_joint_state(self) -> None:
        for _, message in self._joint_states.take_messages(0):
            with contextlib.suppress(InputError):  # another device may share the topic
                positions = messages.read_joint_values(message, self._joint_names, "position")
                header_stamp_ns = max(0, messages.read_stamp_ns(message))
                if stamp := self._stamp_filter.convert_stamp(header_stamp_ns, time.monotonic_ns()):
                    self._header_stamp_ns = header_stamp_ns
                    self._state = stamp, positions


def main() -> None:
    settings, parent_reader, parent_writer = connect_to_parent()
    loop_config = ControlLoopConfig.parse(settings["job"], "the loop configuration")
    config = TopicsConfig.parse(settings["config"], "the topics file")
    with ros.open_node(
        "relay_standby", loop_config.namespace or None, ros.DEFAULT_ROS_ARGUMENTS, is_realtime=True
    ) as node:
        standby = StandbyNode(node, loop_config, config, MessageReader(settings["standby_pipe"]))
        gc.freeze()
        set_realtime_priority(RELAY_PRIORITY)
        standby.run(parent_reader, parent_writer)


if __name__ == "__main__":
    main()
