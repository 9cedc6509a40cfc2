"""Runs the safety and plausibility monitors on each state, and latches their faults."""

from jointloop.bridge.controller import BridgeController
from jointloop.bridge.plausibility.fault import Signal, SignalFault
from jointloop.bridge.plausibility.monitor import PlausibilityMonitor
from jointloop.bridge.robot_link import RobotLink
from jointloop.bridge.safety_monitor import SafetyMonitor
from jointloop.bridge.state_machine import POLICY_CONTROLLED_MODES
from jointloop.control.cycle_data import CycleData, Mode
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.registry import check_driver_config


class StateChecker:
    def __init__(
        self, config: ControlLoopConfig, cycle_data: CycleData, controller: BridgeController, link: RobotLink
    ) -> None:
        self._cycle_data = cycle_data
        self._controller = controller
        self._link = link
        driver = link.driver
        has_imu = "gravity" in check_driver_config(config)
        self.safety = SafetyMonitor(config.robot, cycle_data, has_imu)
        self.plausibility = PlausibilityMonitor(
            config.robot,
            controller.rigid_bodies,
            cycle_data,
            driver.rate_hz,
            has_imu=has_imu,
            checks_response=not driver.confirms_commands,
        )

    def check_new_state(self) -> None:
        """Check a new state of an armed or faulted robot, before a command uses it."""
        controller = self._controller
        signal_fault = self.plausibility.add_sample()
        limit_fault = self.safety.check_limits()
        if limit_fault and signal_fault is None:  # A failed signal is a more specific cause than the limit it broke.
            signal_fault = self.plausibility.diagnose_violation()
        if signal_fault:
            self._reject_signal(signal_fault)
            limit_fault = self.safety.check_limits()
        if limit_fault:
            is_state_invalid = not self._cycle_data.has_finite_measurements()
            controller.latch_fault(limit_fault.cause, limit_fault.code, is_state_invalid)
            controller.stop_balancing()  # The robot has fallen, or its wheels spin freely.
        elif self._link.is_hardware and controller.mode in POLICY_CONTROLLED_MODES:
            frozen_fault = self.safety.check_repeated_packets()
            if frozen_fault:
                controller.latch_fault(frozen_fault.cause, frozen_fault.code, is_state_invalid=True)

    def run_scheduled_check(self, is_shutting_down: bool) -> None:
        """Run the next plausibility check over a window of states, if one is due."""
        if self._controller.mode is not Mode.PASSIVE:
            fault = self.plausibility.run_next_check(self._link.is_active)
        elif is_shutting_down:
            return
        else:
            fault = self.plausibility.run_next_passive_check()
        if fault:
            self._reject_signal(fault)

    def _reject_signal(self, fault: SignalFault) -> None:
        """Enter the safe state, which from now on does not use the failed signal."""
        driver = self._link.driver
        self.plausibility.reject_signal(fault.signal)
        if fault.signal is Signal.MOTOR_DIRECTION:
            driver.motor_direction_valid = False
        # An estimated position cannot be the target of a servo that measures its own position.
        has_no_target = fault.signal is Signal.POSITION and driver.has_fixed_gains
        is_state_invalid = has_no_target or not self.plausibility.has_joint_feedback
        self._controller.latch_fault(fault.cause, fault.code, is_state_invalid)
        if not self.plausibility.has_imu_feedback:
            self._controller.stop_balancing()
