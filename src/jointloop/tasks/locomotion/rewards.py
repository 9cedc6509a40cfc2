"""Reward and termination terms for a task with a `Gait`."""

import numpy as np

from jointloop.envs.mdp.rewards import bad_orientation
from jointloop.envs.step import Step, sum_squares
from jointloop.envs.term_names import named_term
from jointloop.policy.clock import FULL_ACTIVITY_COMMAND
from jointloop.tasks.locomotion.gait import REFLEX_SPEED_M_S, Gait
from jointloop.utils.arrays import Array


def get_desired_trunk_height_m(step: Step) -> float:
    """Return the gait's `trunk_height_m`, or else the height of the robot's default pose."""
    return step.get_parameters(Gait).trunk_height_m or step.stance.height


def compute_foot_phases(step: Step) -> Array:
    """Return the [env, foot] phases from 0 to 1. A foot is scheduled to be in stance below 0.5."""
    offsets = np.array(step.get_parameters(Gait).offsets, np.float32)
    phases = offsets[:, None] + step.get("phase")[:, 0].astype(np.float32)
    return (phases - np.floor(phases)).T  # column-major, like the simulator's foot arrays


def compute_commanded_activity(command: Array) -> Array:
    """Return the [env] amplitude of the gait that `command` asks for: 0 at a zero velocity, and at most 1."""
    return np.minimum(np.sqrt(sum_squares(command[:, :3])) * (1 / FULL_ACTIVITY_COMMAND), 1)


def _compute_swing_profile(step: Step) -> Array:
    """Return the desired [env, foot] height as a fraction of the swing height. It is 0 in stance and at rest."""
    gait = step.get_parameters(Gait)
    profile = np.maximum(np.sin(step.get_cached(compute_foot_phases) * (-2 * np.pi)), 0)
    if gait.soft:
        profile = profile * profile
    activity = compute_commanded_activity(step.command)
    if gait.reflex:  # from the true velocity, which the policy's `gait_activity` can only estimate
        push_activity = np.sqrt(sum_squares(step.now.lin_vel_b[:, :2])) / REFLEX_SPEED_M_S - 1
        activity = np.maximum(activity, push_activity.clip(0, 1), dtype=np.float32)
    return profile * activity[:, None]


@named_term("swing_height")
def swing_height(step: Step) -> Array:
    """Return the summed distance of the soles from their desired heights: an arc in swing, the ground in stance."""
    desired_heights = step.get_parameters(Gait).swing_height_m * _compute_swing_profile(step)
    return np.abs(step.now.foot_height - desired_heights).sum(1)


@named_term("trunk_height")
def trunk_height(step: Step) -> Array:
    """Return the squared error of the base height."""
    return np.square(step.now.position_w[:, 2] - get_desired_trunk_height_m(step))


@named_term("has_fallen")
def has_fallen(step: Step) -> Array:
    """Return whether `bad_orientation` holds, or the base is below half its desired height, where a knee touches."""
    is_too_low = step.now.position_w[:, 2] < 0.5 * get_desired_trunk_height_m(step)
    return bad_orientation(step) | is_too_low
