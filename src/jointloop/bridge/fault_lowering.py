"""Lowers a robot that only the bridge's torques hold up, before those torques end after a fault."""

from jointloop.bridge.controller import BridgeController
from jointloop.bridge.robot_link import RobotLink

_HOLD_BEFORE_LOWERING_S = 1.0


class FaultLowering:
    """Moves the robot to its rest pose before the bridge exits, since it would otherwise drop.

    After an emergency stop, or if no path to the rest pose is clear, the robot is held until the operator releases it.
    """

    def __init__(self, controller: BridgeController, link: RobotLink) -> None:
        self._controller = controller
        self._link = link
        self._is_torque_driven = link.is_hardware and not link.driver.has_fixed_gains
        self.reset()

    @property
    def would_drop(self) -> bool:
        """Whether the safe state holds the robot away from its rest pose, and the operator has not taken its weight."""
        if not (self._is_torque_driven and self._link.is_active and self._controller.is_carrying_weight):
            return False
        if self._is_supported_by_operator:
            return False
        return not self._has_started or self._controller.is_lowering_after_fault

    def reset(self) -> None:
        """Discard the progress of an earlier lowering, on arming."""
        self._has_started = False
        self._is_blocked = False
        self._awaits_release = False
        self._is_supported_by_operator = False

    def stop_for_emergency(self) -> None:
        if self.would_drop:
            self._awaits_release = True
            self._has_started = False
            self._controller.stop_lowering()

    def handle_release(self) -> str | None:
        """Lower the robot, or return why not. A release after that refusal allows the torques to end where it is."""
        self._awaits_release = False
        if self._is_blocked:
            self._is_supported_by_operator = True
        elif not self._start_lowering():
            self._awaits_release = True  # Otherwise `prepare_to_exit` would retry, and forget this refusal.
            return "no path to the rest pose is clear: support the arm and release it again, which ends its torques"
        return None

    def prepare_to_exit(self, is_orphaned: bool) -> None:
        """Call it in each cycle of the shutdown. An orphaned loop can receive no release, so it releases itself."""
        if self._controller.elapsed_s < _HOLD_BEFORE_LOWERING_S:
            return
        if is_orphaned:
            self.handle_release()
        elif not self._awaits_release and not self._start_lowering():
            self._awaits_release = True
            self._is_blocked = False  # The operator's first release must report the blocked path.

    def _start_lowering(self) -> bool:
        if not self._has_started:
            self._has_started = self._controller.lower_after_fault()
        self._is_blocked = not self._has_started
        return self._has_started
