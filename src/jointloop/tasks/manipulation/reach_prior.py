"""The observation terms of reaching, and a prior that moves the joints straight to the goal."""

import numpy as np

from jointloop.kinematics.chain import KinematicChain
from jointloop.kinematics.gravity import compute_gravity_torque
from jointloop.policy.actions import ActionTerm
from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import ObservationTerm, Tensor
from jointloop.tasks.manipulation.goals import Goals
from jointloop.utils.arrays import Array

CRUISE_SPEED_FRACTION = 0.4
"""The speed at which the prior moves a joint, as a fraction of its velocity limit."""
_TIP_GAIN_RAD_M2 = 5.0  # about the inverse of an arm's squared reach
_FINE_ERROR_RANGE_RAD = 0.15


def _build_tip_chain(context: ObservationContext) -> KinematicChain | None:
    tip = context.get_parameters(Goals).tip
    return KinematicChain(context.robot, tip) if tip else None


def compute_tracked_values(context: ObservationContext) -> Tensor:
    """Return the values that the goal refers to: the position of the tip, or the joint positions."""
    chain = context.get_constant(_build_tip_chain)
    q = context.get("joint_pos")
    return chain.compute_tip_position(q) if chain else q


def _compute_goal_error(context: ObservationContext) -> Tensor:
    """Return the error of each joint, in rad. That of a point goal is mapped by the Jacobian transpose."""
    chain = context.get_constant(_build_tip_chain)
    q = context.get("joint_pos")
    goal = context.get("goal")
    if chain is None:
        return goal - q
    return chain.compute_forward_kinematics(q).apply_jacobian_transpose(goal) * _TIP_GAIN_RAD_M2


def _compute_fine_goal_error(context: ObservationContext) -> Tensor:
    return (context.get("goal_error") * (1 / _FINE_ERROR_RANGE_RAD)).clip(-1.0, 1.0)


REACH_OBSERVATIONS = (
    ObservationTerm("goal_error", _compute_goal_error),
    ObservationTerm("goal_error_fine", _compute_fine_goal_error),
)


def _compute_max_target_offsets(context: ObservationContext) -> Array:
    """Return how far each position target must lead its joint to move it at cruise speed, in rad.

    The offset overcomes damping and friction, and allows for a target that changes only once a step.
    """
    robot, law = context.robot, context.law
    cruise_speed = CRUISE_SPEED_FRACTION * robot.limit("velocity")
    resisting_torque = cruise_speed * (law.kd + robot.damping) + robot.friction
    return resisting_torque / law.kp + cruise_speed / context.rate_hz / 2


def _apply_reach_prior(context: ObservationContext, residual: Tensor) -> Tensor:
    robot, law = context.robot, context.law
    if law.is_multi_step or not law.kp.all():
        return residual
    q = context.get("joint_pos")
    max_offsets = context.get_constant(_compute_max_target_offsets)

    # All joints are slowed by one factor, so that they move along a straight line and arrive together.
    relative_errors = context.get("goal_error") * (1 / max_offsets)
    slowdown = np.maximum(np.abs(relative_errors).max(axis=1, keepdims=True), 1.0)
    residual_gain = law.action_scale / robot.action_scale
    relative_offsets = relative_errors / slowdown + residual * residual_gain

    hold_action = (q - law.q0) * (-law.c1 / law.c3)
    action = relative_offsets * (max_offsets * law.kp / law.c3) + hold_action
    if robot.cancels_gravity:
        return action
    return action + compute_gravity_torque(robot, q) / law.c3


REACH_PRIOR = ActionTerm("reach_prior", _apply_reach_prior, is_prior=True)
"""Sets position targets that lead the joints towards the goal, with gravity compensation if the robot has none.

The network's output corrects that lead. It needs `REACH_OBSERVATIONS`, and applies only to a law with a stiffness on
every joint and no integrator.
"""
