"""The observation terms that the tasks of the FR3's hand share, and helpers for each task's own terms.

Each task defines `tool_position_error`, from the tool point to where it should make contact, `tool_orientation_error`,
the small rotation that would align the tool, and `grasp_indicator`, from 0 to 1. All vectors are in the base frame.
"""

import numpy as np

from jointloop.kinematics.chain import KinematicChain, TipPose
from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import ObservationTerm, Tensor
from jointloop.symbolic.ops import cross, dot, norm, soft_normalize
from jointloop.utils.arrays import Array

UP = np.array([0.0, 0.0, 1.0])
FINGER_INDEX = 7
"""The index of the gripper's joint, which follows the arm's seven."""
FINGER_TRAVEL_M = 0.04
_TOOL_LINK = "fr3_hand_tcp"
_FINE_ERROR_RANGE_M = 0.03
_APPROACH_SLOWDOWN_M = 0.06
_MAX_TOOL_SPEED_M_S = 0.35
_ORIENTATION_GAIN_HZ = 2.5
_ORIENTATION_SATURATION_RAD = 0.5


def _build_tool_chain(context: ObservationContext) -> KinematicChain:
    return KinematicChain(context.robot, _TOOL_LINK)


def _compute_tool_pose(context: ObservationContext) -> TipPose:
    return context.get_constant(_build_tool_chain).compute_forward_kinematics(context.get("joint_pos"))


def get_tool_pose(context: ObservationContext) -> TipPose:
    """Return the pose of the tool point between the fingertips."""
    return context.get_cached(_compute_tool_pose)


def compute_joint_velocities(context: ObservationContext, relative_velocity: Tensor, rotation_error: Tensor) -> Tensor:
    """Return the joint velocities that move the tool and reduce `rotation_error`, by differential inverse kinematics.

    `relative_velocity` is the tool's velocity as a fraction of its working speed, with a norm of at most 1.
    """
    linear_velocity = relative_velocity * _MAX_TOOL_SPEED_M_S
    max_angular_speed = _ORIENTATION_GAIN_HZ * _ORIENTATION_SATURATION_RAD
    angular_velocity = soft_normalize(rotation_error, _ORIENTATION_SATURATION_RAD) * max_angular_speed
    return get_tool_pose(context).solve_differential_ik(linear_velocity, angular_velocity)


def compute_axis_error(context: ObservationContext, axis_name: str, direction: Array) -> Tensor:
    """Return the small rotation that aligns the tool's axis "x", "y" or "z" with the unit vector `direction`."""
    tool_axis = get_tool_pose(context).get_axis(axis_name)
    batched_direction = tool_axis * 0.0 + direction
    return cross(tool_axis, batched_direction)


def compute_yaw_difference(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sine and the cosine of the angle about the vertical between two horizontal unit vectors."""
    return cross(start, end)[:, 2:], dot(start, end)


def compute_ramp(value: Tensor, zero_at: float, one_at: float) -> Tensor:
    """Return a value that changes linearly from 0 to 1 between two values of `value`, and is constant beyond them."""
    return ((value - zero_at) * (1 / (one_at - zero_at))).clip(0.0, 1.0)


def compute_expert_approach(context: ObservationContext, approach_direction: Array, standoff_m: float) -> Tensor:
    """Return the joint velocities with which a scripted expert approaches a grasp along `approach_direction`.

    While the tool is off that line or misaligned, its target is up to `standoff_m` short of the object.
    """
    position_error = context.get("tool_position_error")
    orientation_error = context.get("tool_orientation_error")
    lateral_error = position_error * (1 - np.abs(approach_direction))
    misalignment = norm(lateral_error) + 0.1 * norm(orientation_error)
    standoff = compute_ramp(misalignment, 0.015, 0.08) @ (standoff_m * approach_direction[None])
    relative_velocity = soft_normalize(position_error - standoff, _APPROACH_SLOWDOWN_M)
    return compute_joint_velocities(context, relative_velocity, orientation_error)


def compute_expert_gripper_action(context: ObservationContext) -> Tensor:
    """Return an action for every joint that is zero for the arm, and closes the gripper within 15 mm of the grasp.

    Once the fingers have started to close, the threshold is 30 mm, so that they do not reopen at a small slip.
    """
    hysteresis_m = 0.015 * compute_ramp(context.get("gripper_opening"), 0.9, 0.8)
    closure = compute_ramp(norm(context.get("tool_position_error")) - hysteresis_m, 0.018, 0.012)
    return (1.0 - closure * 2.0) @ np.eye(FINGER_INDEX + 1)[[FINGER_INDEX]]


def compute_error_to_object(context: ObservationContext) -> Tensor:
    """Return the vector from the tool point to the object's origin."""
    return context.get("object_position") - get_tool_pose(context).position


def _compute_gripper_opening(context: ObservationContext) -> Tensor:
    return context.get("joint_pos")[:, FINGER_INDEX : FINGER_INDEX + 1] * (1 / FINGER_TRAVEL_M)


def _compute_fine_position_error(context: ObservationContext) -> Tensor:
    return soft_normalize(context.get("tool_position_error"), _FINE_ERROR_RANGE_M)


def _compute_approach_joint_vel(context: ObservationContext) -> Tensor:
    relative_velocity = soft_normalize(context.get("tool_position_error"), _APPROACH_SLOWDOWN_M)
    return compute_joint_velocities(context, relative_velocity, context.get("tool_orientation_error"))


def make_hand_observations(pose_input: str) -> tuple[ObservationTerm, ...]:
    """Return the terms of every task of the hand. `pose_input` names the input with the object's pose."""

    def get_object_position(context: ObservationContext) -> Tensor:
        return context.get(pose_input)[:, :3]

    def compute_object_heading(context: ObservationContext) -> Tensor:
        """Return the object's x axis, projected onto the horizontal plane."""
        pose = context.get(pose_input)
        w, x, y, z = (pose[:, column : column + 1] for column in range(3, 7))
        return np.concatenate([1.0 - (y * y + z * z) * 2.0, (x * y + w * z) * 2.0, w * 0.0], axis=1)

    return (
        ObservationTerm("object_position", get_object_position, size=3),
        ObservationTerm("object_heading", compute_object_heading, size=3),
        ObservationTerm("gripper_opening", _compute_gripper_opening, size=1),
        ObservationTerm("tool_position_error_fine", _compute_fine_position_error, size=3),
        ObservationTerm("approach_joint_vel", _compute_approach_joint_vel),
    )
