"""The gait prior: a gait computed from the leg geometry, to which the network adds a residual."""

from dataclasses import dataclass

import numpy as np

from jointloop.envs.mdp.observations import get_velocity_command
from jointloop.policy.actions import make_residual_action
from jointloop.policy.clock import compute_sine_waves
from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import Tensor
from jointloop.tasks.locomotion.gait import Gait
from jointloop.tasks.locomotion.observations import compute_default_stance
from jointloop.utils.arrays import Array


@dataclass(frozen=True, eq=False)
class _GaitActions:
    """The components of the gait prior, in units of action.

    The feet form two groups. Those with a phase offset below 0.5 swing in the second half of the period.
    """

    stand: Array
    """[joint]: the action that carries the robot's weight on all feet."""
    lift: Array
    """[group, joint]: the action that is added at the top of each group's swing."""
    sweep: Array
    """[command axis, joint]: the amplitude of the stride for a unit command."""


def _compute_gait_actions(context: ObservationContext) -> _GaitActions:
    gait = context.get_parameters(Gait)
    stance = context.get_constant(compute_default_stance)
    law = context.law
    # A foot in stance travels back for half a period, so its amplitude is the velocity times a quarter period.
    quarter_period_s = 0.25 / gait.frequency_hz

    joint_count = len(law.q0)
    stand_torque = np.zeros(joint_count)
    lift_torque = np.zeros((2, joint_count))
    sweep_torque = np.zeros((3, joint_count))
    for joint_speeds, jacobian, offset in zip(stance.joint_speeds, stance.jacobians, gait.offsets, strict=True):
        group = int(offset >= 0.5)
        torque_per_metre = -law.c1[:, None] * np.linalg.pinv(jacobian)
        # A foot carries its part of the weight: none during its own swing, and twice that during the other group's.
        support_torque = -jacobian[2] * stance.weight_n / len(stance.feet)
        stand_torque += support_torque
        lift_torque[group] += torque_per_metre[:, 2] * gait.swing_height_m - support_torque
        lift_torque[1 - group] += support_torque
        sweep_s = quarter_period_s if group else -quarter_period_s
        sweep_torque += sweep_s * law.c1 * joint_speeds.T
    return _GaitActions(stand_torque / law.c3, lift_torque / law.c3, sweep_torque / law.c3)


def _compute_gait_prior(context: ObservationContext) -> Tensor | None:
    gait = context.get_parameters(Gait)
    if not gait.has_prior(context.law):
        return None
    assert gait.prior_lead_s is not None
    actions = context.get_constant(_compute_gait_actions)
    activity = context.get("gait_activity")

    lead_periods = gait.prior_lead_s * gait.frequency_hz
    waves = compute_sine_waves(context.get("phase"), (lead_periods + 0.5, lead_periods, lead_periods + 0.25))
    swing = np.maximum(waves[:, :2], 0.0)
    if gait.soft:
        swing = swing * swing

    velocity = get_velocity_command(context)
    if gait.feedback:
        velocity = velocity + context.get("velocity_error_slow") * activity * gait.feedback

    coefficients = np.concatenate([swing * activity, velocity * waves[:, 2:]], axis=1)
    return coefficients @ np.vstack([actions.lift, actions.sweep]) + actions.stand


GAIT_PRIOR = make_residual_action("gait_prior", _compute_gait_prior)
"""Adds the gait to the network's output. It needs `GAIT_OBSERVATIONS`, and applies if `Gait.has_prior` holds."""
