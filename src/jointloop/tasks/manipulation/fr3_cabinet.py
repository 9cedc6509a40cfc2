"""`fr3-cabinet`: the FrankaCabinet of OmniIsaacGymEnvs (f8f91bc), with a cabinet of our own.

Its reward per step is the reward per second here. In the original the fingers can never be on both sides of the handle,
because both get the left finger's pose. Here they can.
"""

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
    FINGER_INDEX,
    FINGER_TRAVEL_M,
    UP,
    compute_axis_error,
    compute_error_to_object,
    compute_expert_approach,
    compute_expert_gripper_action,
    compute_joint_velocities,
    compute_ramp,
    get_tool_pose,
)
from jointloop.utils.arrays import Array

_CLOSED_HANDLE_POSITION_M = (0.65, -0.01, 0.72)
_FORWARD = np.array([1.0, 0.0, 0.0])
_SUCCESS_OPENING_M = 0.39
_TARGET_OPENING_M = 0.41


def _compute_tool_orientation_error(context: ObservationContext) -> Tensor:
    """Return the rotation that points the tool at the drawer, with one finger above the other."""
    return (compute_axis_error(context, "z", _FORWARD) + compute_axis_error(context, "y", UP)) * 0.5


def _compute_opening(context: ObservationContext) -> Tensor:
    return _CLOSED_HANDLE_POSITION_M[0] - context.get("object_position")[:, :1]


def _compute_grasp_indicator(context: ObservationContext) -> Tensor:
    """Return 1 where the tool is at the handle, and the fingers have closed on it."""
    is_at_handle = compute_ramp(norm(context.get("tool_position_error")), 0.03, 0.02)
    return is_at_handle * compute_ramp(context.get("gripper_opening"), 0.5, 0.35)


def _compute_pull_joint_vel(context: ObservationContext) -> Tensor:
    """Return the joint velocities that move the tool along the drawer's travel, until the drawer is open."""
    relative_velocity = soft_normalize(context.get("opening") - _TARGET_OPENING_M, 0.05) @ _FORWARD[None]
    zero_rotation = context.get("tool_orientation_error") * 0.0
    return compute_joint_velocities(context, relative_velocity, zero_rotation)


def _compute_expert_action(context: ObservationContext) -> Tensor:
    approach = compute_expert_approach(context, _FORWARD, standoff_m=0.08)
    pull = context.get("pull_joint_vel") * context.get("grasp_indicator")
    return approach + pull + compute_expert_gripper_action(context)


def _compute_finger_clearances(step: Step) -> Array:
    """Return the [finger, env] heights of the upper finger above the handle, and of the handle above the lower one."""
    half_spread = get_tool_pose(step.context).get_axis("y")[:, 2] * step.now.q[:, FINGER_INDEX]
    handle_height = step.get("tool_position_error")[:, 2]
    return np.array([half_spread - handle_height, half_spread + handle_height], np.float32)


@named_term("opening")
def opening(step: Step) -> Array:
    """Return the drawer's travel, in m."""
    return np.asarray(step.get("opening")[:, 0], np.float32)


@named_term("opened")
def opened(step: Step) -> Array:
    """Return whether the drawer is more than 0.39 m open."""
    return opening(step) > _SUCCESS_OPENING_M


@named_term("handle_proximity")
def handle_proximity(step: Step) -> Array:
    """Return 1 / (1 + d²)² for the tool's distance d from the handle, doubled within 2 cm."""
    distance = hand_rewards.hand_error(step)
    factor = np.where(distance <= 0.02, 2, 1)
    return np.asarray(factor / np.square(1 + np.square(distance)), np.float32)


@named_term("alignment")
def alignment(step: Step) -> Array:
    """Return the mean signed square of the cosines between two tool axes and their desired directions."""
    tool = get_tool_pose(step.context)
    cosines = np.array([tool.get_axis("z") @ _FORWARD, tool.get_axis("y") @ UP], np.float32)
    return (cosines * np.abs(cosines)).mean(0)


@named_term("fingers_around_handle")
def fingers_around_handle(step: Step) -> Array:
    """Return 0.5 where one finger is above the handle and the other below it, and 0 elsewhere."""
    is_around_handle = (step.get_cached(_compute_finger_clearances) > 0).all(0)
    return np.asarray(0.5 * is_around_handle, np.float32)


@named_term("finger_distance")
def finger_distance(step: Step) -> Array:
    """Return how far both fingers have moved towards the handle, in m, while they are around it."""
    finger_travel = (FINGER_TRAVEL_M - step.get_cached(_compute_finger_clearances)).sum(0)
    return 2 * fingers_around_handle(step) * finger_travel


@named_term("closing")
def closing(step: Step) -> Array:
    """Return how far both fingers have closed, in m, while the tool is at the handle."""
    is_at_handle = hand_rewards.hand_error(step) <= hand_rewards.GRASP_RANGE_M
    return is_at_handle * 2 * (FINGER_TRAVEL_M - step.now.q[:, FINGER_INDEX])


@named_term("drawer_progress")
def drawer_progress(step: Step) -> Array:
    """Return the drawer's travel, times 1.5 while the fingers are around the handle."""
    return opening(step) * (1 + fingers_around_handle(step))


@named_term("opening_bonus")
def opening_bonus(step: Step) -> Array:
    """Return 0.5 from 1 cm of travel. With the fingers around the handle, add 0.5 from 0.2 m and 1 from 0.39 m."""
    travel = opening(step)
    return 0.5 * (travel > 0.01) + fingers_around_handle(step) * ((travel > 0.2) + 2 * opened(step))


_CABINET = SceneObject(
    "cabinet", (0.96, -0.01, 0.32), (Shape((0.25, 0.3, 0.32)), Shape((0.25, 0.3, 0.01), position=(0, 0, 0.48)))
)
_DRAWER = SceneObject(
    "handle",
    _CLOSED_HANDLE_POSITION_M,
    (Shape((0.01, 0.08, 0.01)), Shape((0.24, 0.28, 0.065), position=(0.3, 0, 0))),
    mass_kg=2.0,
    slide_travel=(-0.42, 0, 0),
    damping=10.0,
)

TASK = hand.make_hand_task(
    "fr3-cabinet",
    robot_changes={"default_pose": (1.157, -1.066, -0.155, -2.239, -1.841, 1.003, 0.469, 0.035)},
    episode_s=6,
    scene=SceneConfig(objects=(_CABINET, _DRAWER), contact_links=("fr3_hand", *hand.FINGER_LINKS)),
    observation_terms=(
        ObservationTerm("tool_position_error", compute_error_to_object, size=3),
        ObservationTerm("tool_orientation_error", _compute_tool_orientation_error, size=3),
        ObservationTerm("opening", _compute_opening, size=1),
        ObservationTerm("grasp_indicator", _compute_grasp_indicator, size=1),
        ObservationTerm("pull_joint_vel", _compute_pull_joint_vel),
        ObservationTerm("expert_action", _compute_expert_action),
    ),
    observations=(
        Feature("tool_orientation_error", 2.0),
        Feature("opening", 4.0),
        Feature("grasp_indicator", 1.0),
        Feature("pull_joint_vel", 1.0),
    ),
    rewards={
        handle_proximity: 2.0,
        alignment: 0.5,
        fingers_around_handle: 10.0,
        finger_distance: 100.0,
        closing: 10.0,
        drawer_progress: 7.5,
        opening_bonus: 1.0,
    },
    shaping={
        hand_rewards.hand_proximity: 8.0,
        hand_rewards.hand_alignment: 2.0,
        hand_rewards.holding: 6.0,
        opening: 30.0,
        hand_rewards.empty_grasp: -14.0,
    },
    commands=ObjectCommands(
        ranges={}, hold_s=1.0, object_ranges={"x": (0.2, 0.68), "y": (-0.04, 0.02), "z": (0.69, 0.75)}
    ),
    figures=(hand_rewards.hand_error, opening),
    success=opened,
    expert=hand.SCRIPTED_EXPERT,
    training_steps=1_200_000,
)
