"""Sends the control loop's records and mode changes to the recorder and the supervisor."""

from array import array

from jointloop.bridge.controller import BridgeController
from jointloop.bridge.faults import FaultCode
from jointloop.bridge.protocol import REPORT_HEADER, Request
from jointloop.control.cycle_data import CycleData, Mode
from jointloop.utils.ipc import MAX_PAYLOAD_BYTES, MessageType, MessageWriter

_MAX_CYCLES_PER_REPORT = 50
_MAX_REPORT_INTERVAL_S = 0.03


class CycleReporter:
    """The recorder receives every cycle. The supervisor receives each policy sample, and others as a heartbeat."""

    def __init__(
        self,
        cycle_data: CycleData,
        controller: BridgeController,
        supervisor: MessageWriter,
        recorder: MessageWriter | None,
    ) -> None:
        self._cycle_data = cycle_data
        self._controller = controller
        self._supervisor = supervisor
        self._recorder = recorder
        self.cycle_count = 0
        self._state_count = 0
        self._reported_mode = Mode.PASSIVE
        self._reported_cause = ""
        self._timings = array("f")
        free_bytes = MAX_PAYLOAD_BYTES - REPORT_HEADER.size - cycle_data.record.nbytes
        self._max_timing_count = 2 * min(_MAX_CYCLES_PER_REPORT, free_bytes // (2 * self._timings.itemsize))
        self.last_send_time_s = 0.0
        """The time at which the previous cycle's command was sent to the robot."""
        self._last_report_time_s = 0.0

    def record_cycle(self, has_new_state: bool, has_any_state: bool) -> None:
        """Complete this cycle's record and send it to the recorder. Failing to send it is a fault."""
        controller = self._controller
        self.cycle_count += 1
        self._state_count += has_new_state
        if controller.mode is not self._reported_mode or controller.cause != self._reported_cause:
            self._report_mode()
        data = self._cycle_data
        data.write_counters(self.cycle_count, controller.mode, controller.actions.applied_stamp, has_new_state)
        if self._recorder and has_any_state and not self._recorder.write(MessageType.FRAME, data.record.tobytes()):
            self._recorder.close()
            self._recorder = None
            controller.latch_fault("the recorder has stopped or fallen behind", FaultCode.RECORDER_FAILED)

    def report_cycle(self, is_policy_sample: bool, send_time_s: float, work_s: float) -> None:
        """Add this cycle's timing, and send a report to the supervisor if one is due."""
        self._timings.extend((send_time_s - self.last_send_time_s, work_s))
        self.last_send_time_s = send_time_s
        if (
            is_policy_sample
            or len(self._timings) >= self._max_timing_count
            or send_time_s - self._last_report_time_s > _MAX_REPORT_INTERVAL_S
        ):
            self._send_report(is_policy_sample)
            self._last_report_time_s = send_time_s

    def send_reply(self, request: Request, error_message: str | None) -> None:
        self._supervisor.write_event(request=request, error_message=error_message)

    def report_closing(self) -> None:
        self._send_report(is_policy_sample=False)
        self._supervisor.write_event(closing=True)

    def _report_mode(self) -> None:
        controller = self._controller
        self._reported_mode = controller.mode
        self._reported_cause = controller.cause
        for writer in (self._recorder, self._supervisor):
            if writer:
                writer.write_event(mode=controller.mode, cause=controller.cause, fault_code=controller.fault_code)

    def _send_report(self, is_policy_sample: bool) -> None:
        header = REPORT_HEADER.pack(is_policy_sample, self._controller.actions.dropped_count, self._state_count)
        self._supervisor.write(MessageType.FRAME, header + self._cycle_data.record.tobytes() + self._timings.tobytes())
        del self._timings[:]
