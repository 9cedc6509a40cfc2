"""The baseline of `bench bridge`: the same loop, checks and recorder, run by an rclpy timer in the bridge's node."""

from typing import Any

from rclpy.node import Node

from jointloop.bridge.loop import ControlLoop
from jointloop.bridge.loop_process import LOOP_PRIORITY
from jointloop.bridge.supervisor import Supervisor
from jointloop.bringup.node_parameters import BridgeParameters
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.nodes import bridge_node, ros
from jointloop.utils.ipc import MessageReader, MessageWriter, create_pipe
from jointloop.utils.signals import StopSignals


class _InProcessLoop:
    """A control loop in this process, with the pipes that the supervisor expects of the loop's `ChildProcess`."""

    def __init__(self, config: ControlLoopConfig, recorder_fd: int | None) -> None:
        request_read_fd, request_write_fd = create_pipe()
        report_read_fd, report_write_fd = create_pipe()
        self.reader = MessageReader(report_read_fd)
        self.writer = MessageWriter(request_write_fd)
        self._record_writer = MessageWriter(recorder_fd) if recorder_fd else None
        report_writer = MessageWriter(report_write_fd)
        self.loop = ControlLoop(config, MessageReader(request_read_fd), report_writer, self._record_writer)
        report_writer.write_event(ready=True, real_time=False, rate_hz=config.control_hz)

    def close(self, timeout_s: float) -> None:
        self.loop.close()
        if self._record_writer:
            self._record_writer.close()


class _TimerSupervisor(Supervisor):
    """A supervisor whose loop runs one cycle on each call of `run_cycle`."""

    def start_loop(self, config: ControlLoopConfig, recorder_fd: int | None) -> Any:
        in_process_loop = _InProcessLoop(config, recorder_fd)
        self._control_loop = in_process_loop.loop
        return in_process_loop

    def run_cycle(self) -> None:
        self._control_loop.prepare_cycle()
        self._control_loop.finish_cycle()
        self._read_loop_reports()
        self.is_loop_alive = not self._control_loop.is_finished

    def _monitor_children(self) -> None:
        """Do nothing, because `run_cycle` reads the loop's reports."""


class _TimerBridgeNode(bridge_node.BridgeNode):
    supervisor_class = _TimerSupervisor
    priority = LOOP_PRIORITY

    def __init__(self, node: Node, parameters: BridgeParameters, stop_signals: StopSignals) -> None:
        super().__init__(node, parameters, stop_signals)
        assert isinstance(self.supervisor, _TimerSupervisor)
        node.create_timer(1 / self._policy.meta.control_hz, self.supervisor.run_cycle)


if __name__ == "__main__":
    ros.run_main(lambda: bridge_node.run_bridge_node(_TimerBridgeNode))
