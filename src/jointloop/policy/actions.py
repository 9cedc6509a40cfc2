"""Action terms, which turn the network's output into one action for each joint, inside the policy's graph."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.model.robot import Robot
from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import Tensor
from jointloop.symbolic.ops import concatenate
from jointloop.utils.arrays import Array


@dataclass(frozen=True, eq=False)
class ActionTerm:
    """One stage between the network and the joint law.

    The first term gets the network's clipped output, each further term gets its predecessor's result, and the last
    returns one action for each joint. `function` reads observations and keeps state as an observation term does.
    """

    name: str
    function: Callable[[ObservationContext, Tensor], Tensor]
    input_size: int | Callable[[int], int] | None = None
    """The number of columns that the term takes, or a function from the number that it returns to that."""
    is_prior: bool = False
    """Whether the term is a controller that the network corrects. Behaviour cloning leaves priors out."""

    def get_input_size(self, output_size: int) -> int:
        """Return the number of columns that the term takes when it must return `output_size`."""
        if self.input_size is None:
            return output_size
        return self.input_size(output_size) if callable(self.input_size) else self.input_size


def make_residual_action(name: str, compute_prior: Callable[[ObservationContext], Tensor | None]) -> ActionTerm:
    """Return a term that adds a controller's action to the network's, and clips the sum to the action limit.

    `compute_prior` returns None if the controller does not apply, for example in this action space.
    """

    def add_prior(context: ObservationContext, residual: Tensor) -> Tensor:
        prior = compute_prior(context)
        if prior is None:
            return residual
        return (residual + prior).clip(-context.action_limit, context.action_limit)

    return ActionTerm(name, add_prior, is_prior=True)


def get_gripper_actions(robot: Robot, law: JointControlLaw) -> Array | None:
    """Return the [2, joint] actions of the closed and the open gripper, or None if the robot has no gripper.

    Both rows are zero for the other joints.
    """
    if not robot.gripper:
        return None
    offsets = np.array([robot.limit("lower"), robot.limit("upper")]) - law.q0
    return np.divide(offsets, law.action_scale, out=np.zeros_like(offsets), where=~robot.pd_joint_mask)


def _apply_binary_gripper(context: ObservationContext, values: Tensor) -> Tensor:
    gripper_actions = get_gripper_actions(context.robot, context.law)
    if gripper_actions is None:
        return values
    closed_action, open_action = gripper_actions
    is_arm_joint = closed_action == open_action
    is_closing = np.maximum(np.sign(-values), 0.0)
    return values * is_arm_joint + is_closing * (closed_action - open_action) + open_action


GRIPPER_ACTION = ActionTerm("gripper", _apply_binary_gripper)
"""Closes the gripper for a negative value, and opens it otherwise. A real gripper takes no stream of positions."""


def make_chunk_action(chunk_length: int, is_relative: bool = False) -> ActionTerm:
    """Return a term that takes the actions of `chunk_length` steps at once, and then returns them one by one.

    With `is_relative`, they are position targets, as offsets from the arm's position at the chunk's first step.
    """

    def select_action(context: ObservationContext, chunk: Tensor) -> Tensor:
        if is_relative:
            chunk = chunk + _repeat_arm_position(context, chunk_length)
        return chunk if chunk_length == 1 else _dequeue_action(context, chunk, chunk_length)

    return ActionTerm("chunk", select_action, input_size=lambda size: size * chunk_length)


def _repeat_arm_position(context: ObservationContext, count: int) -> Tensor:
    """Return `count` copies of the joint positions relative to `q0`, with zeros for a gripper."""
    gripper_actions = get_gripper_actions(context.robot, context.law)
    if gripper_actions is None:
        arm_selection = np.eye(len(context.law.q0))
    else:
        arm_selection = np.diag(gripper_actions[0] == gripper_actions[1])
    return (context.get("joint_pos") - context.law.q0) @ np.tile(arm_selection, count)


def _dequeue_action(context: ObservationContext, new_chunk: Tensor, chunk_length: int) -> Tensor:
    """Return the next queued action. `new_chunk` fills the queue only when that is empty."""
    size = new_chunk.shape[1] // chunk_length
    step_index = context.get_state("chunk_step", 1)
    queue = context.get_state("chunk_queue", size * (chunk_length - 1))

    has_queue = step_index.clip(0.0, 1.0)
    padded_queue = concatenate(queue, new_chunk[:, :size])
    chunk = new_chunk * (1.0 - has_queue) + padded_queue * has_queue

    has_more_steps = (chunk_length - 1.0 - step_index).clip(0.0, 1.0)
    context.set_state("chunk_step", (step_index + 1.0) * has_more_steps)
    context.set_state("chunk_queue", chunk[:, size:])
    return chunk[:, :size]
