"""`fr3-push`: rotate a cardboard box on the table to a heading. The box is too wide for the gripper to grasp."""

import numpy as np

from jointloop.envs.step import Step
from jointloop.envs.term_names import named_term
from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import Feature, ObservationTerm, Tensor
from jointloop.sim.scene import SceneConfig, SceneObject, Shape
from jointloop.symbolic.ops import norm
from jointloop.tasks.manipulation import hand, hand_rewards
from jointloop.tasks.manipulation.goals import ObjectCommands
from jointloop.tasks.manipulation.hand_observations import (
    UP,
    compute_axis_error,
    compute_joint_velocities,
    compute_ramp,
    compute_yaw_difference,
    get_tool_pose,
)
from jointloop.utils.arrays import Array

_BOX_HALF_SIZE_M = (0.07, 0.09, 0.03)
_BOX_CENTRE_HEIGHT_M = _BOX_HALF_SIZE_M[2]
_FINGERTIP_OFFSET_M = 0.006  # from the tool point to the fingertips, minus their indentation of the lid
_MAX_BOX_TILT_RAD = 0.5
_HEADING_TOLERANCE_RAD = np.radians(15)


def _compute_tool_position_error(context: ObservationContext) -> Tensor:
    """Return the vector from the tool point to where the fingertips press on the middle of the lid."""
    contact_position = context.get("object_position") + UP * (_BOX_HALF_SIZE_M[2] + _FINGERTIP_OFFSET_M)
    return contact_position - get_tool_pose(context).position


def _compute_tool_orientation_error(context: ObservationContext) -> Tensor:
    return compute_axis_error(context, "z", -UP)


def _compute_object_goal_error(context: ObservationContext) -> Tensor:
    """Return the sine and the cosine of the heading error."""
    goal_yaw = context.get("goal")
    goal_heading = np.concatenate([np.cos(goal_yaw), np.sin(goal_yaw), goal_yaw * 0.0], axis=1)
    return np.concatenate(compute_yaw_difference(context.get("object_heading"), goal_heading), axis=1)


def _compute_grasp_indicator(context: ObservationContext) -> Tensor:
    """Return 1 where the fingertips are on the lid. The vertical error counts four times."""
    return compute_ramp(norm(context.get("tool_position_error") * (1, 1, 4)), 0.04, 0.02)


def _compute_rotate_joint_vel(context: ObservationContext) -> Tensor:
    """Return the joint velocities that rotate the tool about the vertical, while it is on the lid."""
    zero_velocity = context.get("tool_position_error") * 0.0
    rotation_error = context.get("object_goal_error") @ np.outer((2, 0), UP)
    return compute_joint_velocities(context, zero_velocity, rotation_error) * context.get("grasp_indicator")


@named_term("heading_error")
def heading_error(step: Step) -> Array:
    """Return the absolute error of the box's heading, in rad."""
    sine, cosine = step.get("object_goal_error").T
    return np.abs(np.arctan2(sine, cosine), dtype=np.float32)


@named_term("toward_heading")
def toward_heading(step: Step) -> Array:
    """Return a value that falls linearly from 1 at the goal to 0 at a right angle to it."""
    return 1 - heading_error(step) / np.float32(np.pi / 2)


@named_term("at_heading")
def at_heading(step: Step) -> Array:
    """Return a narrow tanh kernel of `heading_error`, from 0 to 1."""
    return 1 - np.tanh(heading_error(step) / 0.2)


@named_term("box_tilt_exceeded")
def box_tilt_exceeded(step: Step) -> Array:
    """Return whether the box is tilted by more than 0.5 rad."""
    _, x, y, _ = step.now.object_pose_w[:, 0, 3:].T
    return x * x + y * y > np.sin(_MAX_BOX_TILT_RAD / 2) ** 2


@named_term("heading_reached")
def heading_reached(step: Step) -> Array:
    """Return whether `heading_error` is below 15 degrees."""
    return heading_error(step) < _HEADING_TOLERANCE_RAD


_BOX = SceneObject("box", (0.5, 0, _BOX_CENTRE_HEIGHT_M), (Shape(_BOX_HALF_SIZE_M),), mass_kg=0.3, is_soft=True)

TASK = hand.make_hand_task(
    "fr3-push",
    robot_changes={"default_pose": hand.POSE_ABOVE_TABLE},
    episode_s=5,
    scene=SceneConfig(
        objects=(hand.TABLE, _BOX),
        contact_links=hand.FINGER_LINKS,
        sample_initial_states=hand.make_pose_sampler(
            "box", low=(0.42, -0.15, _BOX_CENTRE_HEIGHT_M, -0.3), high=(0.58, 0.15, _BOX_CENTRE_HEIGHT_M, 0.3)
        ),
    ),
    observation_terms=(
        ObservationTerm("tool_position_error", _compute_tool_position_error, size=3),
        ObservationTerm("tool_orientation_error", _compute_tool_orientation_error, size=3),
        ObservationTerm("object_goal_error", _compute_object_goal_error, size=2),
        ObservationTerm("grasp_indicator", _compute_grasp_indicator, size=1),
        ObservationTerm("rotate_joint_vel", _compute_rotate_joint_vel),
    ),
    observations=(
        Feature("tool_orientation_error", 5.0),
        Feature("object_goal_error", 2.0),
        Feature("grasp_indicator", 1.0),
        Feature("rotate_joint_vel", 1.0),
    ),
    rewards={toward_heading: 10.0, at_heading: 5.0},
    shaping={
        hand_rewards.hand_proximity: 8.0,
        hand_rewards.hand_alignment: 2.0,
        hand_rewards.holding: 2.0,
        toward_heading: 10.0,
    },
    terminations=(hand_rewards.object_dropped, box_tilt_exceeded),
    commands=ObjectCommands(
        ranges={"yaw": (-1.3, 1.3)}, hold_s=5.0, object_ranges={"x": (0.3, 0.7), "y": (-0.3, 0.3), "z": (0.01, 0.06)}
    ),
    figures=(hand_rewards.hand_error, heading_error),
    success=heading_reached,
    training_steps=1_300_000,
)
