"""The control loop's parent: starts the loop and the recorder, monitors both, and takes over if the loop dies."""

import contextlib
import json
import math
import queue
import select
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.protocol import REFUSABLE_REQUESTS, REPORT_HEADER, Request, RequestMessage, encode_action
from jointloop.bridge.state_machine import IDLE_MODES
from jointloop.bridge.statistics import LoopStatistics
from jointloop.control.cycle_data import Mode, make_cycle_dtype
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.registry import find_driver
from jointloop.errors import InputError, JointloopError
from jointloop.utils.arrays import Array
from jointloop.utils.ipc import MessageType, create_pipe
from jointloop.utils.locks import acquire_named_lock
from jointloop.utils.outputs import rename_failed_output, reserve_directory
from jointloop.utils.processes import ChildProcess, describe_exit_status
from jointloop.utils.ros_environment import get_ros_domain_id
from jointloop.utils.scheduling import set_realtime_priority

NAMESPACE_IN_USE_MESSAGE = "another control client: a bridge already runs in this ROS namespace"

_START_TIMEOUT_S = 30.0
_ABORT_TIMEOUT_S = 3.0
_LOOP_CLOSE_TIMEOUT_S = 5.0
_RECORDER_CLOSE_TIMEOUT_S = 60.0
"""Long enough for the recorder to write the backlog that a stalled disk has left."""
_REPLY_TIMEOUT_S = 0.05
_FIRST_REPORT_GRACE_S = 0.5
_POLL_PERIOD_S = 0.01
_REFUSAL_LOG_PERIOD_S = 1.0
_MONITOR_PRIORITY = 60
_RECORDER_PIPE_SIZE = 2**20
"""In bytes. It holds about one second of records."""


def get_bridge_lock_name(namespace: str) -> str:
    """Return the name of the lock that a bridge in the ROS `namespace` holds for as long as it runs."""
    return f"{get_ros_domain_id()} {namespace.rstrip('/')}"


class Supervisor:
    """Owns the loop's and the recorder's processes.

    `identity` is the policy's description for the bag. `on_sample` receives each record from which the policy must
    compute an action, and `on_event` each log line. Both are called on the supervisor's own thread.
    """

    def __init__(
        self,
        config: ControlLoopConfig,
        available_inputs: tuple[str, ...],
        identity: dict[str, Any],
        bag_directory: Path | None,
        on_sample: Callable[[np.void], None],
        on_event: Callable[[str], None],
    ) -> None:
        self._config = config
        self._bag_directory = bag_directory
        self._on_sample = on_sample
        self._on_event = on_event
        self._driver_class = find_driver(config.driver)
        self._watchdog_timeout_s = self._driver_class.watchdog_timeout_s
        self._record_dtype = make_cycle_dtype(len(config.robot.joints), config.command_size)
        self._replies: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._refusal_log_times_s: dict[str, float] = {}
        self._recorder: ChildProcess | None = None
        self._is_closing = False

        self.mode = Mode.PASSIVE
        self.cause = ""
        self.fault_code: FaultCode | None = None
        self.is_loop_alive = True
        self.has_armed = False
        self.failed_bag_directory: Path | None = None
        """Where `close` has moved the bag of a run that failed before it armed."""

        with contextlib.ExitStack() as locks:
            locks.enter_context(acquire_named_lock(get_bridge_lock_name(config.namespace), NAMESPACE_IN_USE_MESSAGE))
            if config.address:
                error_message = f"another control client: a bridge already drives {config.address}"
                locks.enter_context(acquire_named_lock(config.address, error_message))
            if bag_directory:
                locks.enter_context(reserve_directory(bag_directory))
            ready_event = self._start_children(available_inputs, identity)
            self._locks = locks.pop_all()
        self.has_realtime_priority: bool = ready_event["real_time"]
        self.statistics = LoopStatistics(ready_event["rate_hz"], "lin_vel" in available_inputs)
        self._thread = threading.Thread(target=self._monitor_children, daemon=True)

    def start_loop(self, config: ControlLoopConfig, recorder_fd: int | None) -> ChildProcess:
        """Start the loop's process, which writes its records to `recorder_fd`."""
        settings = {"config": config.model_dump(), "recorder_fd": recorder_fd}
        inherited_fds = (recorder_fd,) if recorder_fd else ()
        return ChildProcess(
            "jointloop.bridge.loop_process", settings, inherited_fds, self._driver_class.needs_vendor_sdk
        )

    def start(self) -> None:
        """Let the loop run. From now on, `send_heartbeat` must be called about every 20 ms."""
        self.send_heartbeat()
        self._thread.start()

    def send_heartbeat(self) -> None:
        self._loop.writer.write(MessageType.HEARTBEAT)

    def send_action(self, stamp: int, parent_stamp: int, action: Array) -> None:
        """Forward an action to `BridgeController.submit_action`."""
        self._loop.writer.write(MessageType.ACTION, encode_action(stamp, parent_stamp, action))

    def send_recorded_input(self, message_type: MessageType, values: Array) -> None:
        """Forward the policy's command, goal or object pose, which the loop only records."""
        self._loop.writer.write(message_type, values.astype(float).tobytes())

    def send_request(self, request: Request, cause: str, fault_code: FaultCode = FaultCode.REQUESTED) -> None:
        """Send `request` without waiting for a reply. `fault_code` applies only to `Request.FAULT`."""
        self._loop.writer.write(MessageType.REQUEST, RequestMessage(request, cause, fault_code).encode())

    def send_request_and_wait(self, request: Request, cause: str) -> str | None:
        """Send `request`, and return why the loop refuses it, or None. The loop never refuses to stop."""
        while not self._replies.empty():
            self._replies.get()
        self.send_request(request, cause)
        if request not in REFUSABLE_REQUESTS:
            return None
        try:
            return self._replies.get(timeout=_REPLY_TIMEOUT_S)
        except queue.Empty:
            return "the loop did not answer in time; see /diagnostics"

    def close(self) -> None:
        """Block until the loop has left the robot in its safe state, and the bag is complete."""
        self._is_closing = True
        has_started = self._thread.ident is not None
        if has_started:
            self._loop.writer.close()
            self._thread.join()
        else:  # An orderly exit would first command the safe state, perhaps to another bridge's robot.
            self._loop.kill()
        self._loop.close(timeout_s=_LOOP_CLOSE_TIMEOUT_S)
        if self._recorder:
            self._close_recorder(self._recorder)
        has_failed = not self.has_armed and (self.mode is Mode.FAULT or self._config.arm or not has_started)
        with self._locks:
            if self._bag_directory and has_failed:
                self.failed_bag_directory = rename_failed_output(self._bag_directory)

    def _start_children(self, available_inputs: tuple[str, ...], identity: dict[str, Any]) -> dict[str, Any]:
        """Start the recorder and the loop, and return the loop's first event."""
        write_fd = None
        children = []
        if self._bag_directory:
            read_fd, write_fd = create_pipe(_RECORDER_PIPE_SIZE)
            settings = {
                "bag_directory": str(self._bag_directory),
                "records_fd": read_fd,
                "joints": self._config.robot.joints,
                "command_size": self._config.command_size,
                "available_inputs": available_inputs,
                "identity": identity,
            }
            self._recorder = ChildProcess("jointloop.bridge.recorder_process", settings, (read_fd,))
            children.append(self._recorder)
        try:
            self._loop = self.start_loop(self._config, write_fd)
            children.insert(0, self._loop)  # The recorder exits only after the loop has closed their pipe.
            ready_event = _wait_until_ready(self._loop, "loop")
            if self._recorder:
                _wait_until_ready(self._recorder, "recorder")
        except JointloopError:
            for child in children:
                child.close(timeout_s=_ABORT_TIMEOUT_S)
            if self._bag_directory:
                _remove_unused_bag(self._bag_directory)
            raise
        return ready_event

    def _close_recorder(self, recorder: ChildProcess) -> None:
        recorder.process.send_signal(signal.SIGCONT)  # A suspended recorder still has the last records to write.
        recorder.close(timeout_s=_RECORDER_CLOSE_TIMEOUT_S)
        self._read_recorder_errors(recorder)
        if exit_status := recorder.process.returncode:
            cause = f"the bag lacks its end: the recorder {describe_exit_status(exit_status)} before it was written"
            self._report_first_fault(cause, FaultCode.RECORDER_FAILED)

    def _monitor_children(self) -> None:
        """Read the children's reports until the loop exits or times out."""
        set_realtime_priority(_MONITOR_PRIORITY)
        loop_reader = self._loop.reader
        last_report_time_s = time.monotonic() + _FIRST_REPORT_GRACE_S
        while not loop_reader.closed:
            recorder = self._recorder if self._recorder and not self._recorder.reader.closed else None
            readers = [loop_reader, recorder.reader] if recorder else [loop_reader]
            select.select(readers, [], [], _POLL_PERIOD_S)
            if recorder:
                self._read_recorder_errors(recorder)
            # Measured before the read, so that a stall of this thread after it is not attributed to the loop.
            report_age_s = time.monotonic() - last_report_time_s
            if self._read_loop_reports():
                last_report_time_s = time.monotonic()
            elif report_age_s > self._watchdog_timeout_s:
                cause = f"the loop has hung: nothing from it for {1000 * report_age_s:.0f} ms"
                self._enter_failsafe(cause, FaultCode.LOOP_TIMEOUT)
                return
        if exit_status := self._loop.process.wait():
            self._enter_failsafe(f"the loop {describe_exit_status(exit_status)}", FaultCode.LOOP_DIED)
        self.is_loop_alive = False

    def _read_loop_reports(self) -> bool:
        """Handle the loop's pending messages, and return whether there were any."""
        messages = self._loop.reader.read()
        for message_type, payload in messages:
            if message_type == MessageType.FRAME:
                self._handle_cycle_report(payload)
            else:
                self._handle_loop_event(json.loads(payload))
        return bool(messages)

    def _handle_cycle_report(self, payload: bytes) -> None:
        statistics = self.statistics
        is_policy_sample, statistics.dropped_action_count, statistics.sample_count = REPORT_HEADER.unpack_from(payload)
        record = np.frombuffer(payload, self._record_dtype, count=1, offset=REPORT_HEADER.size)[0]
        if is_policy_sample:
            self._on_sample(record)
        timings_offset = REPORT_HEADER.size + self._record_dtype.itemsize
        statistics.add_report(record, np.frombuffer(payload, np.float32, offset=timings_offset).reshape(-1, 2))

    def _handle_loop_event(self, event: dict[str, Any]) -> None:
        if "mode" in event:
            fault_code = FaultCode(event["fault_code"]) if event["fault_code"] else None
            self._set_status(Mode(event["mode"]), event["cause"], fault_code)
        elif "closing" in event:  # The robot is safe, and closing its driver may block.
            self._watchdog_timeout_s = _LOOP_CLOSE_TIMEOUT_S
        elif "request" in event:
            self._replies.put(event["error_message"])
            if event["error_message"]:
                self._log_refusal(event["request"], event["error_message"])

    def _log_refusal(self, request: str, error_message: str) -> None:
        """Log a refusal, throttled so that a flood of requests does not flood the log and the diagnostics."""
        now_s = time.monotonic()
        if now_s - self._refusal_log_times_s.get(request, -math.inf) > _REFUSAL_LOG_PERIOD_S:
            self._refusal_log_times_s[request] = now_s
            self._on_event(f"refused to {request}: {error_message}")

    def _read_recorder_errors(self, recorder: ChildProcess) -> None:
        for _, payload in recorder.reader.read():
            error_message = json.loads(payload)["error"]
            self.send_request(Request.FAULT, error_message, FaultCode.RECORDER_FAILED)
            if self._is_closing:
                self._report_first_fault(error_message, FaultCode.RECORDER_FAILED)

    def _enter_failsafe(self, cause: str, fault_code: FaultCode) -> None:
        """Kill the loop, and send the driver's failsafe command in its place. An earlier fault's cause is kept."""
        self._loop.kill()
        if self.mode is Mode.FAULT:
            self._set_status(Mode.FAULT, self.cause, self.fault_code)
        else:
            self._set_status(Mode.FAULT, cause, fault_code)
        try:
            self._driver_class.send_failsafe_command(self._config)
        finally:
            self.is_loop_alive = False

    def _report_first_fault(self, cause: str, fault_code: FaultCode) -> None:
        if self.mode is not Mode.FAULT:
            self._set_status(Mode.FAULT, cause, fault_code)

    def _set_status(self, mode: Mode, cause: str, fault_code: FaultCode | None) -> None:
        self.cause = cause
        self.fault_code = fault_code
        self.mode = mode  # Last, so that another thread that reads the new mode also finds its cause.
        self.has_armed |= mode not in IDLE_MODES
        self._on_event(f"{mode.name.lower()}: {cause}" if cause else mode.name.lower())


def _wait_until_ready(child: ChildProcess, name: str) -> dict[str, Any]:
    """Return the first event of `child`, or raise the error that it reports."""
    readable, _, _ = select.select([child.reader], [], [], _START_TIMEOUT_S)
    if not readable:
        raise JointloopError(f"the {name} did not start within {_START_TIMEOUT_S:.0f} s")
    messages = child.reader.read()
    if not messages:
        raise JointloopError(f"the {name} {describe_exit_status(child.process.wait())} while starting")
    _, payload = messages[0]
    event: dict[str, Any] = json.loads(payload)
    if "error" in event:
        raise InputError(event["error"])
    return event


def _remove_unused_bag(bag_directory: Path) -> None:
    """Empty a bag directory that no record has reached, so that the same command can be run again."""
    for path in bag_directory.iterdir():
        path.unlink()
