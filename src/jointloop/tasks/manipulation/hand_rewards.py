"""The reward, metric and termination terms that the tasks of the FR3's hand share."""

import numpy as np

from jointloop.envs.step import Step, sum_squares
from jointloop.envs.term_names import named_term
from jointloop.symbolic.ops import norm
from jointloop.tasks.manipulation.hand_observations import FINGER_INDEX
from jointloop.tasks.manipulation.rewards import compute_joint_limit_proximity
from jointloop.utils.arrays import Array

GRASP_RANGE_M = 0.03
"""The largest `hand_error` at which closing the gripper can grasp the object."""


def compute_observation_norm(step: Step, name: str) -> Array:
    """Return the [env] norm of the observation term `name`."""
    return np.asarray(norm(step.get(name))[:, 0], np.float32)


def compute_gripper_closure(step: Step) -> Array:
    """Return a value from 0, for an open gripper, to 1, for a closed one."""
    return np.asarray(1 - step.get("gripper_opening")[:, 0], np.float32)


@named_term("hand_error")
def hand_error(step: Step) -> Array:
    """Return the distance of the tool point from where it should make contact, in m."""
    return compute_observation_norm(step, "tool_position_error")


@named_term("hand_proximity")
def hand_proximity(step: Step) -> Array:
    """Return the mean of a wide and a narrow tanh kernel of `hand_error`, from 0 to 1."""
    distance = hand_error(step)
    return 1 - (np.tanh(distance / 0.3) + np.tanh(distance / 0.04)) / 2


@named_term("hand_alignment")
def hand_alignment(step: Step) -> Array:
    """Return a tanh kernel of the tool's orientation error, from 0 to 1."""
    return 1 - np.tanh(compute_observation_norm(step, "tool_orientation_error") / 0.4)


@named_term("holding")
def holding(step: Step) -> Array:
    """Return the observation `grasp_indicator`, from 0 to 1."""
    return np.asarray(step.get("grasp_indicator")[:, 0], np.float32)


@named_term("empty_grasp")
def empty_grasp(step: Step) -> Array:
    """Return the gripper's closure where the object is out of its range, and 0 elsewhere."""
    return compute_gripper_closure(step) * (hand_error(step) > GRASP_RANGE_M)


@named_term("object_dropped")
def object_dropped(step: Step) -> Array:
    """Return whether the object is more than 5 cm below the table's surface."""
    return step.now.object_pose_w[:, 0, 2] < -0.05


@named_term("arm_speed")
def arm_speed(step: Step) -> Array:
    """Return the sum of the squared velocities of the arm's joints."""
    return sum_squares(step.now.dq[:, :FINGER_INDEX])


@named_term("arm_effort")
def arm_effort(step: Step) -> Array:
    """Return the sum of the arm's squared torques, each as a fraction of its effort limit.

    The torques exclude gravity, so they mostly measure contact. The FR3 stops itself at about half its limits.
    """
    effort_limits = step.limits["effort"][:FINGER_INDEX].astype(np.float32)
    return sum_squares(step.now.torque[:, :FINGER_INDEX] / effort_limits)


@named_term("near_end_stop")
def near_end_stop(step: Step) -> Array:
    """Return the summed proximity of the arm's joints to their position limits."""
    return compute_joint_limit_proximity(step)[:, :FINGER_INDEX].sum(1)
