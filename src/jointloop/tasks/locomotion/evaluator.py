"""The evaluator of a gait: velocity tracking, foot clearance and base height."""

from dataclasses import dataclass

import numpy as np

from jointloop.envs.evaluator import Criterion, EpisodeStatistics, MetricAccumulator, Metrics
from jointloop.envs.runtime import TaskRuntime
from jointloop.envs.velocity_evaluator import VelocityEvaluator, get_settling_steps
from jointloop.tasks.locomotion.rewards import compute_commanded_activity
from jointloop.utils.arrays import Array


def make_gait_criteria(
    max_speed_error_m_s: float = 0.15,
    max_yaw_error_rad_s: float = 0.20,
    min_foot_lift_m: float = 0.025,
    min_trunk_height_m: float = 0.22,
) -> tuple[Criterion, ...]:
    """Return the criteria of the verdict `walks`. The defaults suit a robot of the Go1's size."""
    return (
        Criterion("speed_error", at_most=max_speed_error_m_s),
        Criterion("yaw_error", at_most=max_yaw_error_rad_s),
        Criterion("foot_lift", at_least=min_foot_lift_m),
        Criterion("trunk_height", at_least=min_trunk_height_m),
        Criterion("falls", at_most=0.02),
        Criterion("standing_falls", at_most=0.02),
        Criterion("drift", at_most=0.05),
        Criterion("top_speed_share", at_most=1.0),
    )


class _GaitAccumulator(MetricAccumulator):
    """Measures `trunk_height`, the lowest base height, and `foot_lift`, the lowest peak of any foot in any second."""

    def __init__(self, runtime: TaskRuntime, commands: Array) -> None:
        self._is_stepping = compute_commanded_activity(commands) == 1
        self._settling_steps = get_settling_steps(runtime.task)
        self._window_steps = round(runtime.task.rate_hz)
        self._min_trunk_height = np.inf
        self._window_peaks = np.zeros((runtime.num_envs, len(runtime.robot.feet)))
        self._min_peaks = np.full(runtime.num_envs, np.inf)

    def update(self, statistics: EpisodeStatistics) -> None:
        state = statistics.runtime.state
        trunk_heights = state.position_w[statistics.was_running, 2]
        self._min_trunk_height = min(self._min_trunk_height, trunk_heights.min(initial=np.inf))

        settled_steps = statistics.step_count - self._settling_steps
        if settled_steps <= 0:
            return
        self._window_peaks = np.maximum(self._window_peaks, state.foot_height)
        if settled_steps % self._window_steps == 0:
            self._min_peaks = np.minimum(self._min_peaks, self._window_peaks.min(axis=1, initial=np.inf))
            self._window_peaks = np.zeros_like(self._window_peaks)

    def compute_metrics(self, statistics: EpisodeStatistics) -> Metrics:
        is_counted = statistics.is_running & self._is_stepping
        return {
            "foot_lift": float(self._min_peaks[is_counted].min()) if is_counted.any() else None,
            "trunk_height": float(self._min_trunk_height),
        }


@dataclass(frozen=True)
class GaitEvaluator(VelocityEvaluator):
    """Adds the metrics `foot_lift` and `trunk_height`, and the verdict `walks`."""

    criteria: tuple[Criterion, ...] = make_gait_criteria()
    verdict_name: str = "walks"

    def make_accumulators(self, runtime: TaskRuntime, commands: Array) -> list[MetricAccumulator]:
        return [*super().make_accumulators(runtime, commands), _GaitAccumulator(runtime, commands)]
