"""`fr3-lift`: pick up a cube and hold it at a goal. The ranges and the rewards are those of Isaac Lab's Lift-Cube."""

import numpy as np

from jointloop.envs.step import Step
from jointloop.envs.term_names import named_term
from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import Feature, ObservationTerm, Tensor
from jointloop.sim.scene import SceneConfig, SceneObject, Shape
from jointloop.symbolic.ops import norm, soft_normalize
from jointloop.tasks.manipulation import hand, hand_rewards
from jointloop.tasks.manipulation.goals import ObjectCommands
from jointloop.tasks.manipulation.hand_observations import (
    UP,
    compute_axis_error,
    compute_error_to_object,
    compute_expert_approach,
    compute_expert_gripper_action,
    compute_joint_velocities,
    compute_ramp,
    compute_yaw_difference,
    get_tool_pose,
)
from jointloop.utils.arrays import Array

_CUBE_HALF_SIZE_M = 0.02
_LIFTED_HEIGHT_M = 0.04
_GOAL_TOLERANCE_M = 0.05


def _compute_tool_orientation_error(context: ObservationContext) -> Tensor:
    """Return the rotation that points the tool down, and aligns it with the nearest of the cube's four sides."""
    sine, cosine = compute_yaw_difference(get_tool_pose(context).get_axis("x"), context.get("object_heading"))
    yaw_error = sine * cosine * (cosine * cosine - sine * sine)  # sin(4 yaw) / 4
    return compute_axis_error(context, "z", -UP) + yaw_error @ UP[None]


def _compute_object_goal_error(context: ObservationContext) -> Tensor:
    return context.get("goal") - context.get("object_position")


def _compute_grasp_indicator(context: ObservationContext) -> Tensor:
    """Return 1 where the tool is at the cube, and the fingers are about a cube's width apart."""
    opening = context.get("gripper_opening")
    is_at_cube = compute_ramp(norm(context.get("tool_position_error")), 0.03, 0.02)
    return is_at_cube * compute_ramp(opening, 0.65, 0.55) * compute_ramp(opening, 0.3, 0.4)


def _compute_transport_joint_vel(context: ObservationContext) -> Tensor:
    """Return the joint velocities that carry a grasped cube to the goal."""
    relative_velocity = soft_normalize(context.get("object_goal_error"), 0.08)
    joint_velocities = compute_joint_velocities(context, relative_velocity, compute_axis_error(context, "z", -UP))
    return joint_velocities * context.get("grasp_indicator")


def _compute_expert_action(context: ObservationContext) -> Tensor:
    approach = compute_expert_approach(context, -UP, standoff_m=0.1) * (1.0 - context.get("grasp_indicator"))
    return approach + context.get("transport_joint_vel") + compute_expert_gripper_action(context)


@named_term("goal_error")
def goal_error(step: Step) -> Array:
    """Return the distance of the cube from the goal, in m."""
    return hand_rewards.compute_observation_norm(step, "object_goal_error")


@named_term("at_cube")
def at_cube(step: Step) -> Array:
    """Return a tanh kernel of the tool's distance from the cube, from 0 to 1."""
    return 1 - np.tanh(hand_rewards.hand_error(step) / 0.1)


@named_term("lifted")
def lifted(step: Step) -> Array:
    """Return 1 where the cube's centre is more than 4 cm above the table, and 0 elsewhere."""
    return np.asarray(step.now.object_pose_w[:, 0, 2] > _LIFTED_HEIGHT_M, np.float32)


@named_term("toward_goal")
def toward_goal(step: Step) -> Array:
    """Return a wide tanh kernel of `goal_error` for a lifted cube."""
    return lifted(step) * (1 - np.tanh(goal_error(step) / 0.3))


@named_term("at_goal")
def at_goal(step: Step) -> Array:
    """Return a narrow tanh kernel of `goal_error` for a lifted cube."""
    return lifted(step) * (1 - np.tanh(goal_error(step) / 0.05))


@named_term("grasp_closure")
def grasp_closure(step: Step) -> Array:
    """Return the gripper's closure at the cube, up to the cube's width.

    It rises from the first millimetre, because the fingers take fifteen steps to reach the cube.
    """
    is_at_cube = compute_ramp(hand_rewards.hand_error(step), 0.035, 0.02)
    return np.minimum(hand_rewards.compute_gripper_closure(step), 0.5) * is_at_cube


@named_term("cube_at_goal")
def cube_at_goal(step: Step) -> Array:
    """Return whether the cube is within 5 cm of the goal."""
    return goal_error(step) < _GOAL_TOLERANCE_M


_CUBE = SceneObject("cube", (0.5, 0, _CUBE_HALF_SIZE_M), (Shape((_CUBE_HALF_SIZE_M,) * 3),), mass_kg=0.1)

TASK = hand.make_hand_task(
    "fr3-lift",
    robot_changes={"default_pose": hand.POSE_ABOVE_TABLE},
    episode_s=5,
    scene=SceneConfig(
        objects=(hand.TABLE, _CUBE),
        contact_links=hand.FINGER_LINKS,
        sample_initial_states=hand.make_pose_sampler(
            "cube", low=(0.4, -0.25, _CUBE_HALF_SIZE_M, -0.5), high=(0.6, 0.25, _CUBE_HALF_SIZE_M, 0.5)
        ),
    ),
    observation_terms=(
        ObservationTerm("tool_position_error", compute_error_to_object, size=3),
        ObservationTerm("tool_orientation_error", _compute_tool_orientation_error, size=3),
        ObservationTerm("object_goal_error", _compute_object_goal_error, size=3),
        ObservationTerm("grasp_indicator", _compute_grasp_indicator, size=1),
        ObservationTerm("transport_joint_vel", _compute_transport_joint_vel),
        ObservationTerm("expert_action", _compute_expert_action),
    ),
    observations=(
        Feature("tool_orientation_error", 2.0),
        Feature("object_goal_error", 3.0),
        Feature("grasp_indicator", 1.0),
        Feature("transport_joint_vel", 1.0),
    ),
    rewards={at_cube: 1.0, lifted: 15.0, toward_goal: 16.0, at_goal: 5.0},
    shaping={
        hand_rewards.hand_proximity: 8.0,
        hand_rewards.hand_alignment: 2.0,
        hand_rewards.holding: 4.0,
        grasp_closure: 24.0,
        hand_rewards.empty_grasp: -3.0,
        goal_error: -30.0,
    },
    terminations=(hand_rewards.object_dropped,),
    commands=ObjectCommands(
        ranges={"x": (0.4, 0.6), "y": (-0.25, 0.25), "z": (0.25, 0.5)},
        hold_s=10.0,
        object_ranges={"x": (0.33, 0.67), "y": (-0.32, 0.32), "z": (0.0, 0.57)},
    ),
    figures=(hand_rewards.hand_error, goal_error),
    success=cube_at_goal,
    expert=hand.SCRIPTED_EXPERT,
    training_steps=1_500_000,
)
