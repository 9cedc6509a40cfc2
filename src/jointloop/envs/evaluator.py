"""Evaluators, which turn rollouts into metrics and check them against pass criteria."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from jointloop.envs.rollout import run_rollout
from jointloop.errors import InputError, join_names
from jointloop.model.robot import Robot
from jointloop.policy.context import call_term
from jointloop.policy.file import Policy
from jointloop.utils.arrays import Array

if TYPE_CHECKING:
    from jointloop.envs.runtime import StepResult, TaskRuntime
    from jointloop.envs.task import Task

type Metrics = dict[str, float | None]
"""Metrics by name. A value is None if no episode lasted long enough to measure it."""


@dataclass(frozen=True)
class Criterion:
    """A bound on one metric. The bounds are inclusive."""

    metric: str
    at_least: float = -np.inf
    at_most: float = np.inf

    def is_met(self, metrics: Mapping[str, float | None]) -> bool:
        """Return whether the metric was measured, and is within its bounds."""
        if self.metric not in metrics:
            raise InputError(f"a criterion has the unknown metric {self.metric!r}; choose from {join_names(metrics)}")
        value = metrics[self.metric]
        return value is not None and bool(self.at_least <= value <= self.at_most)


class EpisodeStatistics:
    """The metrics that every evaluation has. Each environment counts until its first episode ends."""

    def __init__(self, runtime: "TaskRuntime", episode_count: int) -> None:
        self.runtime = runtime
        self.step_count = 0
        self.is_scored = np.arange(runtime.num_envs) < episode_count
        """Which environments run a scored episode. An evaluator can use further ones for its own metrics."""
        self.is_running = np.ones(runtime.num_envs, bool)
        """Which environments have not terminated."""
        self.was_running = self.is_running
        """Which environments had not terminated before the last step."""
        self._returns = np.zeros(runtime.num_envs)
        self._peak_speeds = np.zeros(len(runtime.robot.joints))
        self._peak_values = {name: np.zeros(runtime.num_envs) for name in runtime.task.peak_metric_terms}
        self._has_settled = np.zeros(runtime.num_envs, bool)

    def update(self, result: "StepResult") -> None:
        """Add the runtime's last step."""
        runtime, task = self.runtime, self.runtime.task
        self.step_count += 1
        self._returns += result.score * self.is_running
        self.was_running = self.is_running
        self.is_running = self.is_running & ~result.terminated
        peak_speeds = runtime.state.peak_dq[self.is_running].max(axis=0, initial=0)
        self._peak_speeds = np.maximum(self._peak_speeds, peak_speeds)
        if self.step_count > task.settle_s * task.rate_hz:
            self._has_settled |= self.is_running
            for name, term in task.peak_metric_terms.items():
                self._peak_values[name] = np.maximum(self._peak_values[name], term(runtime.last_step) * self.is_running)

    def compute_metrics(self) -> Metrics:
        """Return the metrics of the scored episodes. `top_speed_share` is a worst case over all environments."""
        runtime, robot = self.runtime, self.runtime.robot
        speed_fractions = self._peak_speeds / robot.velocity_limits
        metrics: Metrics = {
            "return": float(self._returns[self.is_scored].mean()),
            "falls": float(np.mean(~self.is_running[self.is_scored])),
            "top_speed_share": float(speed_fractions[robot.pd_joint_mask].max()),
        }
        for name, peak_values in self._peak_values.items():
            settled_values = peak_values[self.is_scored & self._has_settled]
            metrics[f"peak_{name}"] = float(settled_values.mean()) if settled_values.size else None
        if runtime.task.success:
            has_succeeded = self.is_running & runtime.compute_success()
            metrics["success"] = float(has_succeeded[self.is_scored].mean())
        return metrics


class MetricAccumulator(ABC):
    """Collects further metrics during an evaluation's rollout."""

    @abstractmethod
    def update(self, statistics: EpisodeStatistics) -> None:
        """Add the step `statistics.runtime.last_step`."""

    @abstractmethod
    def compute_metrics(self, statistics: EpisodeStatistics) -> Metrics:
        """Return the metrics. They replace those of the same name in `statistics`."""


class _TaskMetricAccumulator(MetricAccumulator):
    """The mean over time of each of the task's metrics, or the median of its last values."""

    def __init__(self, runtime: "TaskRuntime", final_metrics: tuple[str, ...]) -> None:
        self._terms = runtime.task.metric_terms
        self._final_metrics = final_metrics
        self._sums = {name: np.zeros(runtime.num_envs) for name in self._terms}
        self._last_values = {name: np.zeros(runtime.num_envs) for name in self._terms}
        self._sample_count = 0

    def update(self, statistics: EpisodeStatistics) -> None:
        is_counted = statistics.was_running & statistics.is_scored
        self._sample_count += int(is_counted.sum())
        for name, term in self._terms.items():
            values = term(statistics.runtime.last_step)[is_counted]
            self._sums[name][is_counted] += values
            self._last_values[name][is_counted] = values

    def compute_metrics(self, statistics: EpisodeStatistics) -> Metrics:
        metrics: Metrics = {}
        for name in self._terms:
            if name in self._final_metrics:
                metrics[name] = float(np.median(self._last_values[name][statistics.is_scored]))
            else:
                metrics[name] = float(self._sums[name].sum() / self._sample_count)
        return metrics


@dataclass(frozen=True)
class Evaluator:
    """Holds one command for each episode, and reports the task's metrics. A subclass overrides single steps of that."""

    criteria: tuple[Criterion, ...] = ()
    verdict_name: str = "meets_criteria"
    """The name under which `eval` reports whether all `criteria` are met."""
    final_metrics: tuple[str, ...] = ("goal_error",)
    """The metrics that are taken at the last step. A mean over an approach would measure the initial distance."""

    tracks_commands: ClassVar[bool] = False
    """Whether the task is to follow a command that may change at any time. `get_tracked_values` then measures it."""

    def get_episode_s(self, task: "Task", robot: Robot) -> float:
        """Return the default length of an evaluation's episode."""
        return task.episode_s

    def get_num_envs(self, episode_count: int) -> int:
        """Return the number of environments to simulate. Those beyond `episode_count` are not scored."""
        return episode_count

    def sample_commands(self, runtime: "TaskRuntime", count: int, seed: int) -> Array:
        """Return `count` commands to evaluate. The default is those that `runtime` has sampled with its own seed."""
        return runtime.command[:count].copy()

    def get_tracked_values(self, runtime: "TaskRuntime") -> Array:
        """Return the [env, axis] values that the command's first axes ask for, if `tracks_commands` is set."""
        raise NotImplementedError(f"{type(self).__name__} sets tracks_commands, and must define get_tracked_values")

    def make_commands(self, policy: Policy, statistics: EpisodeStatistics, seed: int) -> Array:
        """Return the command that each environment holds during the evaluation."""
        return self.sample_commands(statistics.runtime, statistics.runtime.num_envs, seed)

    def make_accumulators(self, runtime: "TaskRuntime", commands: Array) -> list[MetricAccumulator]:
        """Return the accumulators of the metrics beyond those of `EpisodeStatistics`."""
        return [_TaskMetricAccumulator(runtime, self.final_metrics)]

    def evaluate(self, policy: Policy, runtime: "TaskRuntime", episode_count: int, seed: int) -> Metrics:
        """Run one episode in every environment of `runtime`, and return the metrics."""
        statistics = EpisodeStatistics(runtime, episode_count)
        commands = self.make_commands(policy, statistics, seed)
        accumulators = self.make_accumulators(runtime, commands)
        for result in run_rollout(policy, runtime, lambda _time_s: commands):
            statistics.update(result)
            for accumulator in accumulators:
                call_term(type(accumulator).__name__, accumulator.update, statistics)
            if not statistics.is_running.any():
                break
        metrics = statistics.compute_metrics()
        for accumulator in accumulators:
            metrics |= call_term(type(accumulator).__name__, accumulator.compute_metrics, statistics)
        return metrics

    def get_verdict(self, metrics: Mapping[str, float | None]) -> dict[str, bool]:
        """Return whether `metrics` meet all criteria, under `verdict_name`. Without criteria the result is empty."""
        results = [criterion.is_met(metrics) for criterion in self.criteria]
        return {self.verdict_name: all(results)} if results else {}
