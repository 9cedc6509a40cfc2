"""Leg odometry: the planar velocity of the base, estimated from the joint positions and the gyroscope."""

import numpy as np

from jointloop.kinematics.chain import KinematicChain
from jointloop.model.robot import Robot
from jointloop.policy.clock import compute_sine_waves
from jointloop.policy.observations import Tensor
from jointloop.symbolic.ops import cross, select_columns
from jointloop.utils.arrays import Vector, to_vector

_TOUCHDOWN_DELAY_PERIODS = 0.08  # a foot still slides briefly after touchdown


class LegOdometry:
    """Assumes that a foot in the middle of its scheduled stance is stationary. It works on arrays and on symbols."""

    def __init__(self, robot: Robot, phase_offsets: Vector, foot_radius_ratio: float) -> None:
        """A spherical foot rolls by `foot_radius_ratio`, its radius over the base height, of its leg's sweep."""
        self._chains = [KinematicChain(robot, foot) for foot in robot.feet]
        self._phase_offsets = to_vector(np.array(phase_offsets) - _TOUCHDOWN_DELAY_PERIODS)
        self._rolling_gain = 1 + foot_radius_ratio

    def compute_foot_positions(self, q: Tensor) -> Tensor:
        """Return the x, y and z of each foot in the base frame, as [batch, 3 * feet]."""
        return np.concatenate([chain.compute_tip_position(q) for chain in self._chains], axis=1)

    def estimate_velocity(
        self, foot_positions: Tensor, previous_foot_positions: Tensor, step_s: float, ang_vel: Tensor, phase: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the base's (vx, vy), and the estimate's confidence from 0 to 1.

        It differentiates foot positions, which is far less noisy than using a robot's joint velocities.
        """
        foot_count = len(self._chains)
        stance_wave = compute_sine_waves(phase, self._phase_offsets).clip(0.01, 1.0)
        stance_weights = stance_wave * stance_wave * stance_wave * stance_wave

        sweep_velocities = (foot_positions - previous_foot_positions) * (self._rolling_gain / step_s)
        mean_positions = (foot_positions + previous_foot_positions) * 0.5
        rotation_velocities = cross(select_columns(ang_vel, [range(3)] * foot_count), mean_positions)
        foot_velocities = sweep_velocities + rotation_velocities

        weighted_velocities = foot_velocities * select_columns(stance_weights, np.repeat(range(foot_count), 3))
        negated_planar_sum = weighted_velocities @ np.tile(-np.eye(3, 2), (foot_count, 1))
        total_weight = stance_weights @ np.ones((foot_count, 1))
        return negated_planar_sum / total_weight, total_weight * (2 / foot_count)
