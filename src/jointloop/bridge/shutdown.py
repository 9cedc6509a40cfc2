"""Decides when the control loop may exit."""

from jointloop.bridge.controller import BridgeController
from jointloop.bridge.fault_lowering import FaultLowering
from jointloop.bridge.faults import Fault, FaultCode
from jointloop.bridge.state_machine import IDLE_MODES
from jointloop.control.cycle_data import Mode

RELEASE_REST_TIME_S = 1.0
"""How long a balanced robot must stand still before it may be released."""
_MIN_GRACE_PERIOD_S = 0.1
_MAX_GRACE_PERIOD_S = 3.0
_PARENT_DIED = Fault(FaultCode.BRIDGE_NODE_DIED, "the bridge node has died")


class ShutdownSequence:
    """Waits until the robot no longer depends on the loop's torques, and then for a grace period to let it settle."""

    def __init__(self, controller: BridgeController, lowering: FaultLowering, is_hardware: bool) -> None:
        self._controller = controller
        self._lowering = lowering
        self._is_hardware = is_hardware
        self.is_requested = False
        self.interruption: Fault | None = None
        """The fault for a signal that the loop's process has received."""
        self._grace_start_s: float | None = None

    def is_complete(self, now_s: float) -> bool:
        if self._grace_start_s is None:
            return False
        elapsed_s = now_s - self._grace_start_s
        if elapsed_s > _MAX_GRACE_PERIOD_S:
            return True
        return elapsed_s > _MIN_GRACE_PERIOD_S and (self._controller.is_state_invalid or self._controller.is_settled)

    def advance_sequence(self, now_s: float, mode: Mode, has_parent_died: bool) -> bool:
        """Advance the sequence, given the `mode` before this cycle's checks.

        Return whether the sequence acted, in which case the nodes' watchdogs are skipped in this cycle.
        """
        is_orphaned = has_parent_died or self.interruption is not None
        if not (self.is_requested or is_orphaned):
            return False
        controller = self._controller
        if self.is_requested:
            if not self._is_hardware and controller.time_at_rest_s > RELEASE_REST_TIME_S:
                controller.stop_balancing()  # A simulated robot has no operator to release it.
            if self._lowering.would_drop:
                self._lowering.prepare_to_exit(is_orphaned)
                return True
        if self._grace_start_s is not None:
            return False
        if self.is_requested and mode in IDLE_MODES and not controller.is_balancing:
            self._grace_start_s = now_s
            return True
        if is_orphaned:
            self.is_requested = True
            fault = self.interruption or _PARENT_DIED
            controller.latch_fault(fault.cause, fault.code)
        return is_orphaned
