"""Reward, metric and success terms of reaching, and the joint limit penalty of all arm tasks."""

import numpy as np

from jointloop.envs.mdp.rewards import compute_overspeed
from jointloop.envs.step import Step, sum_squares
from jointloop.envs.term_names import named_term
from jointloop.tasks.manipulation.goals import Goals
from jointloop.tasks.manipulation.reach_prior import compute_tracked_values
from jointloop.utils.arrays import Array

_JOINT_LIMIT_MARGIN_RAD = 0.15


def compute_joint_limit_proximity(step: Step) -> Array:
    """Return an [env, joint] value that rises from 0, at 0.15 rad from a position limit, to 1 at the limit."""
    distances = np.minimum(step.limits["upper"] - step.now.q, step.now.q - step.limits["lower"])
    return np.maximum(1 - distances / _JOINT_LIMIT_MARGIN_RAD, 0)


def _compute_error_vectors(step: Step) -> Array:
    """Return the goal minus the position of the tip, or minus the joint positions."""
    return step.command - compute_tracked_values(step.context).astype(np.float32)


def _compute_goal_distances(step: Step) -> Array:
    errors = step.get_cached(_compute_error_vectors)
    if step.get_parameters(Goals).tip:
        return np.linalg.norm(errors, axis=1)
    return np.abs(errors).max(1)


@named_term("goal_error")
def goal_error(step: Step) -> Array:
    """Return the distance of the tip from its goal in m, or the largest error of a joint in rad."""
    return step.get_cached(_compute_goal_distances)


@named_term("mean_goal_error")
def mean_goal_error(step: Step) -> Array:
    """Return the mean absolute error over the goal's axes."""
    return np.abs(step.get_cached(_compute_error_vectors)).mean(1)


@named_term("at_goal")
def at_goal(step: Step) -> Array:
    """Return whether `goal_error` is within the tolerance."""
    return goal_error(step) <= step.get_parameters(Goals).tolerance


@named_term("near_goal")
def near_goal(step: Step) -> Array:
    """Return a value that is 1 at the goal and 0.5 at the tolerance."""
    return 1 / (1 + goal_error(step) / step.get_parameters(Goals).tolerance)


@named_term("joint_vel_near_goal")
def joint_vel_near_goal(step: Step) -> Array:
    """Return the mean joint speed as a fraction of its limit, weighted by `near_goal`."""
    return near_goal(step) * np.abs(step.now.dq / step.limits["velocity"]).mean(1)


@named_term("overspeed")
def overspeed(step: Step) -> Array:
    """Return the summed excess of the joint speeds over 50 % of their limits, in units of the limit."""
    return compute_overspeed(step, 0.5)


@named_term("near_end_stop")
def near_end_stop(step: Step) -> Array:
    """Return the summed proximity of the joints to their position limits."""
    return compute_joint_limit_proximity(step).sum(1)


@named_term("off_path_speed")
def off_path_speed(step: Step) -> Array:
    """Return the joint speed across the straight path to a joint goal, which is the path checked for collisions."""
    errors = step.get_cached(_compute_error_vectors)
    tolerance = step.get_parameters(Goals).tolerance
    projection = (step.now.dq * errors).sum(1) / (sum_squares(errors) + tolerance**2)
    return np.sqrt(sum_squares(step.now.dq - projection[:, None] * errors))
