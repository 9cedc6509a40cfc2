"""The timeouts of the control loop: on its own cycle, the robot's state, the bridge node and the policy node."""

from jointloop.bridge.controller import BridgeController
from jointloop.bridge.faults import FaultCode
from jointloop.bridge.robot_link import RobotLink
from jointloop.bridge.state_machine import ACTION_REQUIRED_MODES
from jointloop.bridge.timing import ArrivalTiming, compute_state_timeout_s
from jointloop.control.cycle_data import Mode

HEARTBEAT_TIMEOUT_S = 0.25
_BALANCING_STATE_TIMEOUT_S = 0.25
"""The state timeout after which balancing stops. It exceeds the normal one because stopping drops the robot."""
_LATE_HEARTBEAT_S = 0.06
"""An action timeout also names the bridge node, which forwards the actions, if its heartbeat is this old."""


class Watchdogs:
    """Each check latches a fault unless the bridge is passive. Times are in seconds on the loop's monotonic clock."""

    def __init__(self, controller: BridgeController, link: RobotLink, timing: ArrivalTiming) -> None:
        self._controller = controller
        self._link = link
        self._timing = timing
        self._state_timeout_s = compute_state_timeout_s(link.driver.rate_hz)
        self.last_cycle_time_s = 0.0
        self.last_heartbeat_time_s = 0.0
        """The time of the last message of any type from the bridge node."""
        self.last_state_time_s = 0.0

    def restart_timeouts(self, now_s: float) -> None:
        """Restart all timeouts, at the start or after a call to the driver that may have blocked."""
        self.last_cycle_time_s = self.last_heartbeat_time_s = self.last_state_time_s = now_s

    def check_cycle_deadline(self, now_s: float) -> None:
        """Check the time since the last cycle. A late cycle only slows a simulator, so call it only on hardware."""
        delay_s = now_s - self.last_cycle_time_s
        if delay_s > self._state_timeout_s and self._controller.mode is not Mode.PASSIVE:
            cause = f"the loop missed its deadline by {1000 * delay_s:.0f} ms{self._timing.priority_hint}"
            self._controller.latch_fault(cause, FaultCode.DEADLINE_MISSED)

    def check_state_timeout(self, now_s: float) -> bool:
        """Check the age of the state in a cycle without a new one. Return whether it timed out, even if passive."""
        age_s = now_s - self.last_state_time_s
        if self._link.first_state_time_s is None or age_s <= self._state_timeout_s:
            return False
        controller = self._controller
        if controller.mode is not Mode.PASSIVE:
            cause = f"{self._link.driver.get_stale_reason()}: no new state for {1000 * self._state_timeout_s:.0f} ms"
            keeps_balancing = controller.is_balancing and age_s <= _BALANCING_STATE_TIMEOUT_S
            controller.latch_fault(cause, FaultCode.STATE_TIMEOUT, is_state_invalid=not keeps_balancing)
        return True

    def check_nodes(self, now_s: float) -> None:
        """Check the bridge node's heartbeat and the policy node's actions."""
        controller = self._controller
        heartbeat_age_s = now_s - self.last_heartbeat_time_s
        if heartbeat_age_s > HEARTBEAT_TIMEOUT_S and controller.mode is not Mode.PASSIVE:
            controller.latch_fault("the bridge node is silent", FaultCode.HEARTBEAT_TIMEOUT)
        elif controller.mode in ACTION_REQUIRED_MODES and controller.has_action_timed_out:
            cause = f"the policy node's actions have expired: none for {controller.actions.timeout_ns // 10**6} ms"
            if heartbeat_age_s > _LATE_HEARTBEAT_S:
                cause += ", and the bridge node is silent"
            controller.latch_fault(cause, FaultCode.ACTION_TIMEOUT)
