"""The controller that keeps a two-wheeled robot upright and brings it to rest."""

import math
from typing import Any, NamedTuple

import numpy as np

from jointloop.errors import InputError
from jointloop.kinematics.gravity import GRAVITY_M_S2
from jointloop.kinematics.tree import compute_zero_pose_inertias
from jointloop.kinematics.wheels import Axle, find_axle
from jointloop.model.robot import Robot
from jointloop.symbolic.ops import concatenate
from jointloop.utils.arrays import Array

_RELATIVE_POLES = np.array([-1.2, -1.0, -0.25, -0.12])
"""The closed-loop poles, as multiples of the unstable open-loop pole."""
_MAX_SPEED_ERROR_M_S = 0.6
"""The speed error saturates here, so that the robot brakes at a constant pitch angle."""
_YAW_TIME_CONSTANT_S = 0.1
_REST_THRESHOLD = 0.1  # m/s for the speed, and rad/s for the yaw rate


class WheelBalanceController:
    """State feedback on the linearised wheeled inverted pendulum of the robot description.

    The feedback on the integral of the speed compensates for an error in the centre of mass.
    """

    def __init__(self, robot: Robot, control_hz: float) -> None:
        self._axle = axle = find_axle(robot)
        self._dt = 1 / control_hz
        model = _compute_pendulum_model(robot, axle)
        balance_gains = np.outer(_compute_balance_gains(model, axle.radius), (-0.5, -0.5))
        offsets = axle.wheel_offsets
        yaw_gains = offsets * axle.radius / (offsets @ offsets) * model.yaw_inertia / _YAW_TIME_CONSTANT_S
        self._gains = np.vstack([balance_gains, yaw_gains]) * axle.signs
        """[5, wheel]: the torques per unit of each argument of `compute_feedback_torque`."""
        self.reset()

    def reset(self) -> None:
        self._speed_integral_m = 0.0
        self.time_at_rest_s = 0.0

    def compute_feedback_torque(
        self, pitch: Any, pitch_rate: Any, speed_error: Any, position_error: Any, yaw_rate_error: Any
    ) -> Any:
        """Return the [batch, wheel] torques for [batch, 1] arrays or symbols. An error is measured minus desired."""
        speed_error = speed_error.clip(-_MAX_SPEED_ERROR_M_S, _MAX_SPEED_ERROR_M_S)
        return concatenate(pitch, pitch_rate, speed_error, position_error, yaw_rate_error) @ self._gains

    def compute_torque(self, gravity_x: float, ang_vel: Array, dq: Array) -> Array:
        """Advance by one control cycle, and return the wheel torques that bring the robot to rest.

        `gravity_x` is the x component of the projected gravity, and `ang_vel` is in the base frame.
        """
        _, pitch_rate, yaw_rate = ang_vel.tolist()
        pitch = math.asin(min(max(gravity_x, -1), 1))
        speed = self._axle.compute_speed(dq, pitch_rate)
        # The integrand is clipped against windup during braking. Conditional integration is not used: with a large
        # offset of the centre of mass, the robot could then keep rolling.
        self._speed_integral_m += min(max(speed, -_MAX_SPEED_ERROR_M_S / 2), _MAX_SPEED_ERROR_M_S / 2) * self._dt
        is_at_rest = max(abs(speed), abs(yaw_rate)) < _REST_THRESHOLD
        self.time_at_rest_s = self.time_at_rest_s + self._dt if is_at_rest else 0.0
        state = np.reshape((pitch, pitch_rate, speed, self._speed_integral_m, yaw_rate), (5, 1, 1))
        return np.asarray(self.compute_feedback_torque(*state)[0])


class _PendulumModel(NamedTuple):
    """The lumped parameters of a wheeled inverted pendulum, about its axle."""

    translational_mass: float
    """The total mass, plus the wheels' inertia divided by their squared radius."""
    body_moment: float
    """The body's mass times the height of its centre of mass above the axle."""
    pitch_inertia: float
    yaw_inertia: float


def _compute_pendulum_model(robot: Robot, axle: Axle) -> _PendulumModel:
    translational_mass = body_moment = pitch_inertia = yaw_inertia = 0.0
    for mass, centre_of_mass, inertia, is_wheel in compute_zero_pose_inertias(robot):
        x, y, z = centre_of_mass - axle.centre
        if is_wheel:
            effective_mass = mass + inertia[1, 1] / axle.radius**2
        else:
            effective_mass = mass
            body_moment += mass * z
            pitch_inertia = pitch_inertia + inertia[1, 1] + mass * (x**2 + z**2)
        translational_mass += effective_mass
        yaw_inertia = yaw_inertia + inertia[2, 2] + mass * x**2 + effective_mass * y**2
    if body_moment <= 0:
        raise InputError(f"the centre of mass of {robot.name} is not above its axle, so it needs no balancing")
    return _PendulumModel(translational_mass, body_moment, pitch_inertia, yaw_inertia)


def _compute_balance_gains(model: _PendulumModel, wheel_radius: float) -> Array:
    """Return the gains from (pitch, pitch rate, speed, position) to the total wheel torque, by Ackermann's formula."""
    mass_matrix = [[model.pitch_inertia, model.body_moment], [model.body_moment, model.translational_mass]]
    generalised_forces = [[GRAVITY_M_S2 * model.body_moment, -1], [0, 1 / wheel_radius]]
    # Each has the pitch acceleration and the forward acceleration.
    acceleration_per_pitch, acceleration_per_torque = np.linalg.solve(mass_matrix, generalised_forces).T
    state_matrix = np.array(
        [
            [0, 1, 0, 0],
            [acceleration_per_pitch[0], 0, 0, 0],
            [acceleration_per_pitch[1], 0, 0, 0],
            [0, 0, 1, 0],
        ]
    )
    input_vector = (0, *acceleration_per_torque, 0)
    powers = [np.linalg.matrix_power(state_matrix, exponent) for exponent in range(5)]
    controllability_matrix = np.column_stack([power @ input_vector for power in powers[:4]])
    poles = _RELATIVE_POLES * math.sqrt(acceleration_per_pitch[0])
    characteristic_polynomial = np.tensordot(np.poly(poles)[::-1], powers, 1)
    return np.linalg.solve(controllability_matrix, characteristic_polynomial)[-1]
