"""The evaluator of any task whose command starts with the base's planar velocity."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from jointloop.envs.evaluator import EpisodeStatistics, Evaluator, MetricAccumulator, Metrics
from jointloop.envs.mdp import rewards
from jointloop.model.robot import Robot
from jointloop.policy.file import Policy
from jointloop.policy.metadata import get_range_bounds
from jointloop.utils.arrays import Array

if TYPE_CHECKING:
    from jointloop.envs.runtime import TaskRuntime
    from jointloop.envs.task import Task

_MEASURED_S = 4.0
_EPISODES_PER_STANDING_ENV = 25


def get_settling_steps(task: "Task") -> int:
    """Return the number of steps at an episode's start during which tracking errors are not counted."""
    return round(task.settle_s * task.rate_hz)


class _TrackingAccumulator(MetricAccumulator):
    """The tracking errors of the scored environments, and the drift and falls of those with a command at rest."""

    def __init__(self, runtime: "TaskRuntime", commands: Array) -> None:
        self._commands = commands
        self._settling_steps = get_settling_steps(runtime.task)
        self._sample_counts = np.zeros(runtime.num_envs)
        self._speed_errors = np.zeros(runtime.num_envs)
        self._yaw_errors = np.zeros(runtime.num_envs)
        self._settled_positions = runtime.state.position_w[:, :2]

    def update(self, statistics: EpisodeStatistics) -> None:
        if statistics.step_count <= self._settling_steps:
            return
        step = replace(statistics.runtime.last_step, command=self._commands)  # the command before its filter
        if statistics.step_count == self._settling_steps + 1:
            self._settled_positions = step.before.position_w[:, :2]
        self._sample_counts += statistics.is_running
        self._speed_errors += rewards.speed_error(step) * statistics.is_running
        self._yaw_errors += rewards.yaw_error(step) * statistics.is_running

    def compute_metrics(self, statistics: EpisodeStatistics) -> Metrics:
        runtime, is_scored = statistics.runtime, statistics.is_scored
        sample_count = self._sample_counts[is_scored].sum()
        is_standing = statistics.is_running & ~is_scored
        measured_s = (runtime.max_episode_steps - self._settling_steps) / runtime.task.rate_hz
        distances = np.linalg.norm(runtime.state.position_w[:, :2] - self._settled_positions, axis=1)
        return {
            "speed_error": float(self._speed_errors[is_scored].sum() / sample_count) if sample_count else None,
            "yaw_error": float(self._yaw_errors[is_scored].sum() / sample_count) if sample_count else None,
            "drift": float(distances[is_standing].max() / measured_s) if is_standing.any() else None,
            "standing_falls": float(np.mean(~statistics.is_running[~is_scored])),
        }


@dataclass(frozen=True)
class VelocityEvaluator(Evaluator):
    """Measures velocity tracking under uniform commands, and standing still in a few further environments."""

    tracks_commands: ClassVar[bool] = True

    def get_episode_s(self, task: "Task", robot: Robot) -> float:
        return task.settle_s + _MEASURED_S

    def get_num_envs(self, episode_count: int) -> int:
        return episode_count + max(1, episode_count // _EPISODES_PER_STANDING_ENV)

    def sample_commands(self, runtime: "TaskRuntime", count: int, seed: int) -> Array:
        low, high = get_range_bounds(runtime.task.commands.ranges)
        return np.random.default_rng(seed).uniform(low, high, (count, len(low)))

    def get_tracked_values(self, runtime: "TaskRuntime") -> Array:
        return np.column_stack([runtime.state.lin_vel_b[:, :2], runtime.state.ang_vel_b[:, 2]])

    def make_commands(self, policy: Policy, statistics: EpisodeStatistics, seed: int) -> Array:
        commands = super().make_commands(policy, statistics, seed)
        if len(policy.command_low) == commands.shape[1]:
            commands = commands.clip(policy.command_low, policy.command_high)
        commands[~statistics.is_scored] = statistics.runtime.task.commands.get_rest_values()
        return commands

    def make_accumulators(self, runtime: "TaskRuntime", commands: Array) -> list[MetricAccumulator]:
        # The tracking errors come last, and replace the task's metrics of the same name.
        return [*super().make_accumulators(runtime, commands), _TrackingAccumulator(runtime, commands)]
