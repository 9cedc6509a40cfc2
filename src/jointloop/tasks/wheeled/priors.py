"""Controllers for wheeled robots, to which the network adds a residual."""

import numpy as np

from jointloop.control.balance import WheelBalanceController
from jointloop.control.law import JointControlLaw
from jointloop.envs.mdp.observations import get_velocity_command
from jointloop.kinematics.wheels import find_wheels
from jointloop.policy.actions import ActionTerm, make_residual_action
from jointloop.policy.clock import compute_command_activity
from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import Tensor
from jointloop.utils.arrays import Array

_YAW_INTEGRAL_GAIN_HZ = 10.0
_YAW_INTEGRAL_LIMIT_RAD_S = 3.0


def _is_torque_law(law: JointControlLaw) -> bool:
    return not np.any([law.c1, law.c2, law.c4])


def _is_velocity_law(law: JointControlLaw) -> bool:
    return bool(law.kd.all()) and not np.any([law.c1, law.c4, law.c2 + law.kd])


def _build_balance_controller(context: ObservationContext) -> WheelBalanceController:
    return WheelBalanceController(context.robot, context.rate_hz)


def _compute_balance_prior(context: ObservationContext) -> Tensor | None:
    if not _is_torque_law(context.law):
        return None
    ang_vel = context.get("ang_vel")
    # The controller takes each state minus its desired value, and the error terms have the opposite sign.
    torque = context.get_constant(_build_balance_controller).compute_feedback_torque(
        context.get("pitch"),
        ang_vel[:, 1:2],
        -context.get("forward_velocity_error"),
        -context.get("velocity_error_integral"),
        ang_vel[:, 2:] - context.get("command")[:, 2:3],
    )
    return torque / context.law.c3


BALANCE_PRIOR = make_residual_action("balance_prior", _compute_balance_prior)
"""Adds the torque of the bridge's balance controller, as it tracks the command.

It needs `AXLE_OBSERVATIONS`, and applies only to torque actions.
"""


def _compute_wheel_actions(context: ObservationContext) -> Array:
    """Return the [command axis, joint] actions that turn the wheels at the speeds of a unit command."""
    return find_wheels(context.robot).command_to_wheel_speeds * context.law.kd / context.law.c3


def _integrate_yaw_rate_error(context: ObservationContext, activity: Tensor) -> Tensor:
    """Return an additional yaw rate command. Skidding takes torque, which a velocity servo gives only for an error."""
    error = context.get("command")[:, 2:3] - context.get("ang_vel")[:, 2:]
    integral = context.get_state("yaw_rate_correction", 1) + error * (_YAW_INTEGRAL_GAIN_HZ / context.rate_hz)
    correction = integral.clip(-_YAW_INTEGRAL_LIMIT_RAD_S, _YAW_INTEGRAL_LIMIT_RAD_S) * activity
    context.set_state("yaw_rate_correction", correction)
    return correction


def _apply_wheel_prior(context: ObservationContext, residual: Tensor) -> Tensor:
    if not _is_velocity_law(context.law):
        return residual
    wheel_actions = context.get_constant(_compute_wheel_actions)
    activity = compute_command_activity(context.get("command")).clip(0.0, 1.0)
    yaw_rate_correction = _integrate_yaw_rate_error(context, activity)
    prior = get_velocity_command(context) @ wheel_actions + yaw_rate_correction @ wheel_actions[2:]
    return (residual * activity + prior).clip(-context.action_limit, context.action_limit)


WHEEL_PRIOR = ActionTerm("wheel_prior", _apply_wheel_prior, is_prior=True)
"""Adds the wheel speeds of the command, and fades the residual out at a zero command, so that the wheels stop.

It applies only to velocity actions.
"""
