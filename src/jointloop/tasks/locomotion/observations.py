"""The observation terms of a task with a `Gait`: its clock, and velocity errors from leg odometry."""

import numpy as np

from jointloop.envs.mdp.observations import LIN_VEL_ERROR, get_velocity_command
from jointloop.policy.clock import CLOCK_SIGNS, advance_phase, compute_clock, compute_command_activity
from jointloop.policy.context import ObservationContext
from jointloop.policy.metadata import VELOCITY_COMMAND_SIGNS
from jointloop.policy.observations import ObservationTerm, Tensor, apply_low_pass_filter
from jointloop.sim.mujoco.kinematics import Stance, compute_stance
from jointloop.symbolic.ops import norm
from jointloop.tasks.locomotion.gait import REFLEX_SPEED_M_S, Gait
from jointloop.tasks.locomotion.odometry import LegOdometry

_FAST_FILTER_S = 0.02
_SLOW_FILTER_S = 0.4
_SLOW_ERROR_LIMIT = 0.3  # m/s and rad/s; keeps a push from winding up the slow filter
_SLOW_ERROR_REFLEX_GAIN = 4.0
_YAW_RATE_CONFIDENCE = 0.5


def compute_default_stance(context: ObservationContext) -> Stance:
    """Return the leg geometry in the robot's default pose. Call it through `context.get_constant`."""
    return compute_stance(context.robot)


def _compute_phase(context: ObservationContext) -> Tensor:
    return advance_phase(context, context.get_parameters(Gait).frequency_hz)


def _compute_gait_activity(context: ObservationContext) -> Tensor:
    """Return the gait's amplitude: 0 while the robot should stand, and 1 while it should step."""
    gait = context.get_parameters(Gait)
    activity = compute_command_activity(context.get("command"))
    if gait.reflex and gait.has_prior(context.law):
        # The slow error keeps the gait running after a push, until the robot has settled.
        fast_error = norm(context.get("velocity_error_fast")[:, :2])
        slow_error = norm(context.get("velocity_error_slow")[:, :2])
        push_speed = np.maximum(fast_error, slow_error * _SLOW_ERROR_REFLEX_GAIN)
        activity = np.maximum(activity, push_speed * (1 / REFLEX_SPEED_M_S) - 1.0)
    return activity.clip(0.0, 1.0)


def _compute_clock(context: ObservationContext) -> Tensor:
    return compute_clock(context.get("phase"), context.get("gait_activity"))


def _build_leg_odometry(context: ObservationContext) -> LegOdometry:
    stance = context.get_constant(compute_default_stance)
    return LegOdometry(context.robot, context.get_parameters(Gait).offsets, stance.foot_radius_ratio)


def _measure_velocity_error(context: ObservationContext) -> tuple[Tensor, Tensor]:
    """Return the unfiltered error of (vx, vy, yaw_rate), and the confidence in each axis from 0 to 1."""
    odometry = context.get_constant(_build_leg_odometry)
    foot_positions = odometry.compute_foot_positions(context.get("joint_pos"))
    previous_foot_positions = context.get_state("foot_positions", foot_positions.shape[1])
    context.set_state("foot_positions", foot_positions)

    ang_vel = context.get("ang_vel")
    planar_velocity, planar_confidence = odometry.estimate_velocity(
        foot_positions, previous_foot_positions, 1 / context.rate_hz, ang_vel, context.get("phase")
    )
    error = get_velocity_command(context) - np.concatenate([planar_velocity, ang_vel[:, 2:]], axis=1)
    confidence = planar_confidence @ np.array([[1.0, 1.0, 0.0]]) + np.array([0.0, 0.0, _YAW_RATE_CONFIDENCE])
    return error, confidence * context.get("has_started")  # the first step has no previous foot positions


def _make_velocity_error_term(name: str, time_constant_s: float, error_limit: float | None = None) -> ObservationTerm:
    """Return a term that low-pass filters the velocity error, at a rate proportional to the confidence."""

    def filter_velocity_error(context: ObservationContext) -> Tensor:
        error, confidence = context.get_cached(_measure_velocity_error)
        if error_limit is not None:
            error = error.clip(-error_limit, error_limit)
        previous_value = context.get_state(name, 3)
        full_update = apply_low_pass_filter(previous_value, error, context.rate_hz, time_constant_s) - previous_value
        value = previous_value + full_update * confidence
        context.set_state(name, value)
        return value

    return ObservationTerm(name, filter_velocity_error, size=3, mirror=VELOCITY_COMMAND_SIGNS)


GAIT_OBSERVATIONS = (
    ObservationTerm("phase", _compute_phase, size=1),
    ObservationTerm("gait_activity", _compute_gait_activity, size=1, mirror=(1,)),
    ObservationTerm("clock", _compute_clock, size=2, mirror=CLOCK_SIGNS),
    _make_velocity_error_term("velocity_error_fast", _FAST_FILTER_S),
    _make_velocity_error_term("velocity_error_slow", _SLOW_FILTER_S, _SLOW_ERROR_LIMIT),
    LIN_VEL_ERROR,
)
