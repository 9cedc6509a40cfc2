"""The interface of a single torque-driven robot, which stands in for hardware behind a driver."""

from typing import Protocol

import numpy as np

from jointloop.control.balance import WheelBalanceController
from jointloop.control.cycle_data import CycleData
from jointloop.model.robot import Robot
from jointloop.symbolic.rotations import compute_projected_gravity
from jointloop.utils.arrays import Array


class Plant(Protocol):
    """One simulated robot that takes joint torques and reports the values of a real robot's sensors."""

    def step(self, torque: Array) -> None:
        """Advance by one control period with `torque`, of shape [joint]."""

    def read_sensors(self, frame: CycleData) -> None:
        """Write the current measurements into `frame`."""


def settle_plant(plant: Plant, robot: Robot, control_hz: float, duration_s: float) -> None:
    """Let a floating robot come to rest, damped or, if it stands on one axle, balanced."""
    if robot.base != "floating":
        return
    frame = CycleData(len(robot.joints))
    balance_controller = WheelBalanceController(robot, control_hz) if robot.safe_state == "balance" else None
    kd = np.array(robot.kd)
    for _ in range(round(duration_s * control_hz)):
        plant.read_sensors(frame)
        if balance_controller:
            gravity_b = compute_projected_gravity(*frame.quaternion.tolist())
            plant.step(balance_controller.compute_torque(gravity_b[0], frame.gyro, frame.dq))
        else:
            plant.step(-kd * frame.dq)
