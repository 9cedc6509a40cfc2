"""The control loop's side of a driver: activation, joint unwrapping and a monotonic stamp."""

from collections.abc import Callable

import numpy as np

from jointloop.bridge.clock import Clock
from jointloop.bridge.joint_unwrapper import JointUnwrapper
from jointloop.control.cycle_data import CycleData
from jointloop.drivers.interface import ControlLoopConfig, RobotFault
from jointloop.drivers.registry import create_driver

_NO_STAMP = -1
"""Written before a call to the driver, to detect whether that call delivers a state."""


class RobotLink:
    def __init__(self, config: ControlLoopConfig, cycle_data: CycleData, clock: Clock) -> None:
        self._cycle_data = cycle_data
        self._clock = clock
        has_continuous_joints = np.isinf(config.robot.limit("upper")).any()
        self.unwrapper = JointUnwrapper(config.robot, cycle_data) if has_continuous_joints else None
        self._driver_data = self.unwrapper.driver_data if self.unwrapper else cycle_data
        self.driver = create_driver(config, self._driver_data)
        self.is_hardware = self.driver.is_hardware

        self.is_active = False
        """Whether the driver has control of the robot."""
        self.has_new_state = False
        """Whether this cycle has received a state that is newer than all earlier ones."""
        self.first_state_time_s: float | None = None
        """The monotonic time at which the first state arrived."""
        self._stamp = 0
        self._stamp_offset = 0
        self._may_have_restarted = False

    def read_state(self, on_fault: Callable[[RobotFault, bool], None]) -> None:
        """Read the newest state into `cycle_data`.

        If the driver raises a fault, `on_fault` receives it, and whether the driver failed to deliver a state.
        """
        driver = self.driver
        self._driver_data.stamp = _NO_STAMP
        driver_fault = None
        try:
            has_state = driver.read()
        except RobotFault as fault:
            driver_fault = fault
            has_state = self._driver_data.stamp >= 0
            if driver.has_blocking_read:  # A link that is down no longer sets the loop's rate.
                self._clock.sleep(1 / driver.rate_hz)
        self.has_new_state = has_state and self._accept_state()
        self._cycle_data.stamp = self._stamp
        if driver_fault:  # The safe state's timers start from the converted stamp.
            on_fault(driver_fault, not has_state)

    def write_command(self) -> None:
        """Pass the command in `cycle_data` to the driver. May raise `RobotFault`."""
        if self.unwrapper:
            self.unwrapper.copy_command()
        self.driver.write()

    def activate(self) -> None:
        """Take control of the robot, and count wheel angles from here. May raise `RobotFault`."""
        self._driver_data.stamp = _NO_STAMP
        self.is_active = True
        self.driver.activate()
        if self._driver_data.stamp >= 0:  # Activation took time and delivered a newer state.
            self.has_new_state = self._accept_state()
        self._cycle_data.stamp = self._stamp
        if self.unwrapper:
            self._driver_data.stamp = self._stamp
            self.unwrapper.reset_offsets()

    def deactivate(self) -> None:
        self.is_active = False
        self.driver.deactivate()

    def reset(self) -> None:
        """Give up control and clear the robot's errors, when a fault is reset. May raise `RobotFault`."""
        self._may_have_restarted = True
        self.deactivate()
        self.driver.clear_errors()
        self.driver.motor_direction_valid = True

    def close(self) -> None:
        try:
            self.driver.deactivate()
        except RobotFault:
            pass  # The robot has already ended our control.
        finally:
            self.driver.close()

    def _accept_state(self) -> bool:
        """Convert the driver's state and stamp, and return whether that stamp is newer than the last."""
        driver_stamp = self._driver_data.stamp
        if self.unwrapper:
            self.unwrapper.copy_state()
        if self.first_state_time_s is None:
            self.first_state_time_s = self._clock.monotonic()
            if self.is_hardware:  # Hardware counts from power-on, but bags and topics should show the date.
                self._stamp_offset = self._clock.time_ns() - driver_stamp
        if self._may_have_restarted:  # The robot may have restarted its clock.
            self._stamp_offset = max(self._stamp_offset, self._stamp + 1 - driver_stamp)
            self._may_have_restarted = False
        stamp = driver_stamp + self._stamp_offset
        if stamp <= self._stamp:
            return False
        self._stamp = stamp
        return True
