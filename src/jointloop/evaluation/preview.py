"""One scripted rollout on the fine model, for a report."""

import contextlib
from collections.abc import Callable

import numpy as np

from jointloop.envs.rollout import run_rollout
from jointloop.envs.runtime import TaskRuntime
from jointloop.envs.task import Task
from jointloop.envs.velocity_evaluator import VelocityEvaluator
from jointloop.evaluation.runtime import get_policy_task, make_eval_runtime
from jointloop.policy.file import Policy
from jointloop.report.rollout_data import VELOCITY_LABELS, RolloutPreview, TrackingTrace
from jointloop.sim.mujoco.visual_model import build_animation
from jointloop.utils.arrays import Array

COMMAND_SEQUENCE = np.array([(0, 0, 0), (0.5, 0, 0), (1, 0, 0), (0.5, 0, 0.8), (0, 0.4, 0), (-0.5, 0, 0)])
"""The (vx, vy, yaw_rate) of each segment of a demonstration run."""
_SEGMENT_S = 1.5
_ANIMATION_FRAME_S = 0.02
_CONTACT_FORCE_N = 1.0


def get_sequence_command(policy: Policy, segment: float) -> Array:
    """Return the command of a segment of `COMMAND_SEQUENCE`, within the trained ranges. Further axes are at rest."""
    velocity = COMMAND_SEQUENCE[min(int(segment), len(COMMAND_SEQUENCE) - 1)]
    command = np.concatenate([velocity, policy.command_rest[len(velocity) :]])
    return command.clip(policy.command_low, policy.command_high)


def record_preview(policy: Policy, task: Task | None = None) -> RolloutPreview:
    """Run one environment, and return its tracking plot, its foot contacts and its animation."""
    task = task or get_policy_task(policy)
    states, commands, plotted_values = [], [], []
    fall_count = 0
    with contextlib.closing(make_eval_runtime(policy, 1, _get_preview_s(policy, task), seed=0, task=task)) as runtime:
        labels, get_plotted_values = _select_plot(runtime)
        for result in run_rollout(policy, runtime, _make_command_source(policy, runtime)):
            states.append(runtime.state)
            commands.append(runtime.command[0, : len(labels)].copy())
            plotted_values.append(get_plotted_values(runtime)[0])
            fall_count += int(result.terminated[0])

    step_s = 1 / policy.meta.rate_hz
    times_s = step_s * np.arange(1, len(states) + 1)
    commanded_values = np.array(commands if task.get_evaluator().tracks_commands else [])
    tracking = TrackingTrace(times_s, commanded_values, np.array(plotted_values), labels)
    contacts = np.array([state.foot_force[0] > _CONTACT_FORCE_N for state in states])
    stride = max(1, round(_ANIMATION_FRAME_S / step_s))
    animation = build_animation(policy.robot, states[::stride], stride * step_s, task.scene)
    return RolloutPreview(tracking, contacts, fall_count, animation)


def _get_preview_s(policy: Policy, task: Task) -> float:
    sequence_s = _SEGMENT_S * (len(COMMAND_SEQUENCE) - 0.5)
    if task.has_velocity_command:
        return sequence_s
    if task.success or task.get_evaluator().tracks_commands:
        return task.get_evaluator().get_episode_s(task, policy.robot)
    return min(sequence_s, task.episode_s)


def _make_command_source(policy: Policy, runtime: TaskRuntime) -> Callable[[float], Array]:
    if runtime.task.has_velocity_command:
        return lambda time_s: get_sequence_command(policy, time_s / _SEGMENT_S + 0.5)
    command = runtime.task.get_evaluator().sample_commands(runtime, 1, seed=0)
    return lambda _time_s: command


def _select_plot(runtime: TaskRuntime) -> tuple[tuple[str, ...], Callable[[TaskRuntime], Array]]:
    """Return the labels of the plot, and the function that returns its [env, label] values at each step."""
    task = runtime.task
    evaluator = task.get_evaluator()
    if evaluator.tracks_commands:
        labels = VELOCITY_LABELS if task.has_velocity_command else tuple(task.commands.ranges)
        return labels[: evaluator.get_tracked_values(runtime).shape[1]], evaluator.get_tracked_values
    if task.metric_terms and (task.success or runtime.robot.base == "fixed"):
        return tuple(name.replace("_", " ") for name in task.metric_terms), _compute_task_metrics
    return VELOCITY_LABELS, VelocityEvaluator().get_tracked_values


def _compute_task_metrics(runtime: TaskRuntime) -> Array:
    return np.column_stack([term(runtime.last_step) for term in runtime.task.metric_terms.values()])
