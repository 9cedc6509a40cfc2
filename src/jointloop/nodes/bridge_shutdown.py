"""Decides when a bridge node ends, and what each further stop signal requests from the control loop."""

import signal

from jointloop.bridge.position_control import needs_gravity_compensation
from jointloop.bridge.protocol import Request
from jointloop.bridge.supervisor import Supervisor
from jointloop.bringup.node_parameters import BridgeParameters
from jointloop.control.cycle_data import Mode
from jointloop.model.robot import Robot
from jointloop.utils.processes import is_process_dead, is_process_suspended
from jointloop.utils.signals import StopSignals

_SIGNAL_DEBOUNCE_S = 0.5
"""One Ctrl-C may arrive twice, from the terminal and from the parent process."""


class ShutdownMonitor:
    """The first stop signal ends the run gently, and a second Ctrl-C is an emergency stop.

    While the safe state supports a real robot, a further signal releases it instead.
    """

    def __init__(
        self, parameters: BridgeParameters, stop_signals: StopSignals, robot: Robot, is_hardware: bool
    ) -> None:
        self._parameters = parameters
        self._stop_signals = stop_signals
        self.balances_until_released = is_hardware and robot.safe_state == "balance"
        self.holds_until_released = is_hardware and needs_gravity_compensation(robot) and bool(robot.safety.rest_pose)
        """Whether the bridge holds the arm after a fault, until a release lowers it to its rest pose."""
        self.end_reason: str | None = None
        self.idle_start_time: float | None = None
        """Since when the bridge has been passive or faulted. None while it is about to arm by itself."""
        self._end_time = 0.0
        self._emergency_stop_time = 0.0
        self._handled_signal_count = 0

    def send_due_requests(self, supervisor: Supervisor, now: float) -> None:
        """Send the requests that are due at the monotonic time `now`."""
        signals = list(self._stop_signals.received)
        new_signals = signals[self._handled_signal_count :]
        new_repeated_signals = signals[max(1, self._handled_signal_count) :]
        self._handled_signal_count = len(signals)
        is_debounced = now - self._end_time > _SIGNAL_DEBOUNCE_S

        if self.holds_until_released and supervisor.mode == Mode.FAULT and new_signals:
            if now - self._emergency_stop_time > _SIGNAL_DEBOUNCE_S:
                supervisor.send_request(Request.RELEASE, f"released by {new_signals[-1].name}")
        elif self.end_reason is None:
            self.end_reason = self._find_end_reason(supervisor, now)
            self._end_time = now
        elif self.balances_until_released and supervisor.mode in (Mode.LOWER, Mode.FAULT):
            if signal.SIGINT in new_signals and is_debounced:
                supervisor.send_request(Request.RELEASE, "released by Ctrl-C")
        elif signal.SIGINT in new_repeated_signals and is_debounced:
            supervisor.send_request(Request.EMERGENCY_STOP, "emergency stop by a second Ctrl-C")
            self._emergency_stop_time = now

        if self.end_reason is not None:
            supervisor.send_request(Request.END, self.end_reason)

    def _find_end_reason(self, supervisor: Supervisor, now: float) -> str | None:
        parameters = self._parameters
        if self._stop_signals():
            return f"stopped by {self._stop_signals.received[0].name}"
        if is_process_dead(parameters.owner_pid):
            return "the program that started the bridge has died"
        if is_process_suspended(parameters.owner_pid):
            return "the program that started the bridge is suspended"
        if supervisor.mode == Mode.FAULT and parameters.exit_on_fault:
            return supervisor.cause

        if supervisor.mode not in (Mode.PASSIVE, Mode.FAULT):
            self.idle_start_time = now
        idle_s = 0.0 if self.idle_start_time is None else now - self.idle_start_time
        if parameters.seconds and max(supervisor.statistics.policy_time_s, idle_s) >= parameters.seconds:
            return f"{parameters.seconds:g} s have passed"
        return None
