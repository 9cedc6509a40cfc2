"""Reward, metric and termination terms for any task. Each maps a `Step` to one value per environment."""

import math

import numpy as np

from jointloop.envs.step import Step, sum_squares
from jointloop.envs.term_names import named_term
from jointloop.utils.arrays import Array

CONTACT_FORCE_N = 1.0
"""A foot is in contact above this force."""
_TRACKING_SIGMA = 0.25  # the squared velocity error at which a tracking reward is 1/e
_MAX_TILT_RAD = 1.0


def _compute_squared_lin_vel_error(step: Step) -> Array:
    return sum_squares(step.now.lin_vel_b[:, :2] - step.command[:, :2])


def _compute_squared_yaw_rate_error(step: Step) -> Array:
    return np.square(step.now.ang_vel_b[:, 2] - step.command[:, 2])


def compute_overspeed(step: Step, limit_fraction: float) -> Array:
    """Return the sum over the joints of |dq| / velocity limit in excess of `limit_fraction`."""
    speed_fractions = np.abs(step.now.dq) / step.limits["velocity"]
    return np.maximum(speed_fractions - limit_fraction, 0).sum(1)


@named_term("alive")
def alive(step: Step) -> Array:
    """Return 1 for every environment."""
    return np.ones(len(step.command), np.float32)


@named_term("speed_tracking")
def speed_tracking(step: Step) -> Array:
    """Return the exponential kernel of the planar velocity error, from 0 to 1."""
    return np.exp(_compute_squared_lin_vel_error(step) / -_TRACKING_SIGMA)


@named_term("yaw_tracking")
def yaw_tracking(step: Step) -> Array:
    """Return the exponential kernel of the yaw rate error, from 0 to 1."""
    return np.exp(_compute_squared_yaw_rate_error(step) / -_TRACKING_SIGMA)


@named_term("speed_error")
def speed_error(step: Step) -> Array:
    """Return the norm of the planar velocity error, in m/s.

    Unlike an exponential kernel, its gradient vanishes neither near zero nor far from it.
    """
    return np.sqrt(_compute_squared_lin_vel_error(step))


@named_term("yaw_error")
def yaw_error(step: Step) -> Array:
    """Return the absolute yaw rate error, in rad/s."""
    return np.sqrt(_compute_squared_yaw_rate_error(step))


@named_term("vertical_speed")
def vertical_speed(step: Step) -> Array:
    """Return the squared velocity of the base along its z axis."""
    return np.square(step.now.lin_vel_b[:, 2])


@named_term("roll_pitch_rate")
def roll_pitch_rate(step: Step) -> Array:
    """Return the sum of the squared roll and pitch rates of the base."""
    return sum_squares(step.now.ang_vel_b[:, :2])


@named_term("tilt")
def tilt(step: Step) -> Array:
    """Return the squared sine of the angle between the base's z axis and the vertical."""
    return sum_squares(step.now.gravity_b[:, :2])


@named_term("pose")
def pose(step: Step) -> Array:
    """Return the squared distance of the joint positions from `q0`."""
    return sum_squares(step.now.q - step.q0)


@named_term("joint_travel")
def joint_travel(step: Step) -> Array:
    """Return the sum of the squared changes of the joint positions over one step."""
    return sum_squares(step.now.q - step.before.q)


@named_term("joint_acceleration")
def joint_acceleration(step: Step) -> Array:
    """Return the sum of the squared joint accelerations, by finite difference over one step."""
    return sum_squares(step.now.dq - step.before.dq) / step.dt**2


@named_term("vibration")
def vibration(step: Step) -> Array:
    """Return the root mean square of the joint accelerations."""
    return np.sqrt(joint_acceleration(step) / len(step.q0))


@named_term("torque_change")
def torque_change(step: Step) -> Array:
    """Return the sum of the squared changes of the joint torques over one step."""
    return sum_squares(step.now.torque - step.before.torque)


@named_term("effort_change")
def effort_change(step: Step) -> Array:
    """Return `torque_change` with each torque divided by its effort limit.

    A torque step saturates a robot's slew rate limit and excites vibration.
    """
    return sum_squares((step.now.torque - step.before.torque) / step.limits["effort"])


@named_term("action_change")
def action_change(step: Step) -> Array:
    """Return the sum of the squared changes of the actions over one step. It depends on the action space."""
    return sum_squares(step.action_change)


@named_term("power")
def power(step: Step) -> Array:
    """Return the sum of the squared mechanical powers of the joints."""
    return sum_squares(step.now.torque * step.now.dq)


@named_term("near_speed_limit")
def near_speed_limit(step: Step) -> Array:
    """Return the summed excess of the joint speeds over 80 % of their limits, in units of the limit."""
    return compute_overspeed(step, 0.8)


@named_term("joint_vel_limits")
def joint_vel_limits(step: Step) -> Array:
    """Return the summed excess of the joint speeds over 50 % of their limits, in units of the limit.

    The bridge faults at a joint's velocity limit, and a fast leg peaks far above the speed sampled at the policy rate.
    """
    return compute_overspeed(step, 0.5)


@named_term("foot_slip")
def foot_slip(step: Step) -> Array:
    """Return the sum of the squared velocities of the feet that are in contact."""
    is_in_contact = step.now.foot_force > CONTACT_FORCE_N
    return (sum_squares(step.now.foot_velocity_w) * is_in_contact).sum(1)


@named_term("landing_speed")
def landing_speed(step: Step) -> Array:
    """Return the highest downward speed, one step before touchdown, of the feet that made contact in this step."""
    has_landed = (step.now.foot_force > CONTACT_FORCE_N) & (step.before.foot_force <= CONTACT_FORCE_N)
    downward_speeds = np.maximum(-step.before.foot_velocity_w[:, :, 2], 0)
    return (downward_speeds * has_landed).max(1)


@named_term("foot_load")
def foot_load(step: Step) -> Array:
    """Return the largest contact force on a foot, as a multiple of the robot's weight."""
    return step.now.foot_force.max(1) / np.float32(step.stance.weight_n)


@named_term("bad_orientation")
def bad_orientation(step: Step) -> Array:
    """Return whether the base is tilted by more than 1 rad."""
    return step.now.gravity_b[:, 2] > -math.cos(_MAX_TILT_RAD)
