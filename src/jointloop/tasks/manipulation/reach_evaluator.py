"""The evaluator of reaching."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jointloop.envs.evaluator import EpisodeStatistics, Evaluator, MetricAccumulator, Metrics
from jointloop.envs.runtime import TaskRuntime
from jointloop.envs.task import Task
from jointloop.model.robot import Robot
from jointloop.policy.metadata import get_range_bounds
from jointloop.tasks.manipulation.goals import Goals, compute_joint_goal_ranges, get_goal_sampler
from jointloop.tasks.manipulation.reach_prior import CRUISE_SPEED_FRACTION, compute_tracked_values
from jointloop.tasks.manipulation.rewards import goal_error
from jointloop.utils.arrays import Array

_SETTLING_S = 1.5
_DWELL_S = 1.0  # for which a successful episode stays at its goal, up to its end


class _ReachAccumulator(MetricAccumulator):
    """Measures `collisions`, `success` and the median `goal_error` at the end of each environment's first episode."""

    def __init__(self, runtime: TaskRuntime) -> None:
        self._tolerance = runtime.task.get_parameters(Goals).tolerance
        self._final_errors = np.zeros(runtime.num_envs)
        self._steps_at_goal = np.zeros(runtime.num_envs, int)
        self._has_collided = np.zeros(runtime.num_envs, bool)

    def update(self, statistics: EpisodeStatistics) -> None:
        runtime, was_running = statistics.runtime, statistics.was_running
        self._final_errors[was_running] = goal_error(runtime.last_step)[was_running]
        self._has_collided |= runtime.collided & was_running
        self._steps_at_goal = np.where(self._final_errors <= self._tolerance, self._steps_at_goal + 1, 0)

    def compute_metrics(self, statistics: EpisodeStatistics) -> Metrics:
        dwell_steps = round(_DWELL_S * statistics.runtime.task.rate_hz)
        has_succeeded = (self._steps_at_goal >= dwell_steps) & statistics.is_running
        return {
            "collisions": float(self._has_collided.mean()),
            "success": float(has_succeeded.mean()),
            "goal_error": float(np.median(self._final_errors)),
        }


@dataclass(frozen=True)
class ReachEvaluator(Evaluator):
    """Gives each episode one goal that can be reached from the default pose without a collision."""

    tracks_commands: ClassVar[bool] = True

    def get_episode_s(self, task: Task, robot: Robot) -> float:
        """Return the time to reach the farthest joint goal at cruise speed, to settle, and to dwell there."""
        goal_bounds = np.array(get_range_bounds(compute_joint_goal_ranges(robot)))
        max_distances = np.abs(goal_bounds - robot.default_pose).max(0)
        travel_s = (max_distances / (CRUISE_SPEED_FRACTION * robot.limit("velocity"))).max()
        return float(np.ceil(travel_s + _SETTLING_S + _DWELL_S))

    def sample_commands(self, runtime: TaskRuntime, count: int, seed: int) -> Array:
        rng = np.random.default_rng(seed)
        low, high = get_range_bounds(runtime.task.commands.ranges)

        def sample_candidates(candidate_count: int) -> Array:
            return rng.uniform(low, high, (candidate_count, len(low)))

        start_pose = np.array(runtime.robot.default_pose)
        return get_goal_sampler(runtime).sample_goals(sample_candidates, count, start_pose)

    def get_tracked_values(self, runtime: TaskRuntime) -> Array:
        return compute_tracked_values(runtime.context)

    def make_accumulators(self, runtime: TaskRuntime, commands: Array) -> list[MetricAccumulator]:
        return [*super().make_accumulators(runtime, commands), _ReachAccumulator(runtime)]
