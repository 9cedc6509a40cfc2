"""The safe-state controllers, which command the robot whenever the policy does not."""

from abc import ABC, abstractmethod

import numpy as np

from jointloop.bridge.position_control import PositionController
from jointloop.control.balance import WheelBalanceController
from jointloop.control.cycle_data import CycleData, Mode
from jointloop.model.robot import Robot
from jointloop.symbolic.rotations import compute_projected_gravity
from jointloop.utils.arrays import Array

HALT_DURATION_S = 1.3


class SafeStateController(ABC):
    """The behaviour of one value of `robot.safe_state`: in a fault, after a stop and before the policy starts."""

    def __init__(self, damping_command: Array) -> None:
        self.damping_command = damping_command
        """Pure damping, which needs no measurement in the control loop if the robot's servos apply it."""
        self.uses_position_control = True
        self.allows_blending = True
        self.brakes_to_standstill = False
        """Whether a stop or a fault first brakes the joints, and then holds them."""
        self.halt_duration_s = HALT_DURATION_S
        """How long the policy runs at a zero command after a stop."""
        self.is_balancing = False
        """Whether the robot falls as soon as this controller stops."""

    @property
    def time_at_rest_s(self) -> float:
        """How long the balanced robot has stood still since the last mode change."""
        return 0.0

    @abstractmethod
    def compute_command(self, mode: Mode, is_state_invalid: bool) -> Array:
        """Return the rows u, kp and kd, in any `mode` in which the policy does not control the robot."""

    def on_arm(self) -> None:
        """React to arming."""

    def on_mode_entered(self, mode: Mode) -> None:
        """React to the start of `mode`, or of a ramp segment within it."""


class DampController(SafeStateController):
    """In a fault, damps the joints so that the robot sinks to the ground."""

    def __init__(self, damping_command: Array, position_controller: PositionController) -> None:
        super().__init__(damping_command)
        self._position_controller = position_controller

    def compute_command(self, mode: Mode, is_state_invalid: bool) -> Array:
        if mode is Mode.PASSIVE or mode is Mode.FAULT:
            return self.damping_command
        return self._position_controller.compute_command()


class HoldController(SafeStateController):
    """In a fault, brakes the joints and holds them where they stop. Without a valid state it can only damp."""

    def __init__(self, damping_command: Array, position_controller: PositionController, robot: Robot) -> None:
        super().__init__(damping_command)
        self._position_controller = position_controller
        self.brakes_to_standstill = True
        if robot.base == "fixed":  # A floating base first needs the policy to regain its support.
            self.halt_duration_s = 0.0

    def compute_command(self, mode: Mode, is_state_invalid: bool) -> Array:
        if mode is Mode.PASSIVE or is_state_invalid:
            return self.damping_command
        return self._position_controller.compute_command()


class BalanceController(SafeStateController):
    """Balances a robot on one axle in every mode, from arming until `is_balancing` is cleared. Otherwise it damps."""

    def __init__(self, damping_command: Array, robot: Robot, cycle_data: CycleData, cycle_hz: float) -> None:
        super().__init__(damping_command)
        self._cycle_data = cycle_data
        self._balance_law = WheelBalanceController(robot, cycle_hz)
        self.uses_position_control = False
        # A blend starts from a constant command, under which the robot would begin to fall.
        self.allows_blending = False

    @property
    def time_at_rest_s(self) -> float:
        return self._balance_law.time_at_rest_s

    def compute_command(self, mode: Mode, is_state_invalid: bool) -> Array:
        if not self.is_balancing:
            return self.damping_command
        data = self._cycle_data
        gravity_x = compute_projected_gravity(*data.quaternion.tolist())[0]
        torque = self._balance_law.compute_torque(gravity_x, data.gyro, data.dq)
        zero_gains = 0 * torque
        return np.array([torque, zero_gains, zero_gains])

    def on_arm(self) -> None:
        self.is_balancing = True

    def on_mode_entered(self, mode: Mode) -> None:
        if mode is not Mode.HOLD:  # The integrator carries over from the ramp.
            self._balance_law.reset()


def make_safe_state_controller(
    robot: Robot, cycle_data: CycleData, cycle_hz: float, position_controller: PositionController, kd: Array
) -> SafeStateController:
    """Return the controller for `robot.safe_state`. `kd` is the gain of pure damping."""
    zeros = np.zeros(len(robot.joints))
    damping_command = np.array([zeros, zeros, kd])
    match robot.safe_state:
        case "damp":
            return DampController(damping_command, position_controller)
        case "hold":
            return HoldController(damping_command, position_controller, robot)
        case "balance":
            return BalanceController(damping_command, robot, cycle_data, cycle_hz)
