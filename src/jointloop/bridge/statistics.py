"""Timing and tracking metrics of a running bridge, in constant memory."""

import numpy as np

from jointloop.control.cycle_data import VELOCITY_COMMAND_SIZE, Mode
from jointloop.utils.arrays import Array

_HISTOGRAM_RANGE_US = 20_000
_SETTLING_TIME_NS = 10**9
"""Velocity tracking is measured from this time after the policy starts."""


class _DurationHistogram:
    """Counts durations in bins of one microsecond. The last bin also holds all longer ones."""

    def __init__(self) -> None:
        self._counts = np.zeros(_HISTOGRAM_RANGE_US, np.int64)

    def add_durations(self, durations_s: Array) -> None:
        np.add.at(self._counts, np.minimum(durations_s * 1e6, _HISTOGRAM_RANGE_US - 1).astype(int), 1)

    def get_quantile_us(self, fraction: float) -> int | None:
        """Return the upper edge of the bin that holds the quantile, or None if the histogram is empty."""
        cumulative_counts = self._counts.cumsum()
        total_count = cumulative_counts[-1]
        return int(np.searchsorted(cumulative_counts, fraction * total_count)) + 1 if total_count else None


class LoopStatistics:
    def __init__(self, rate_hz: float, has_base_velocity: bool) -> None:
        self._period_s = 1 / rate_hz
        self._has_base_velocity = has_base_velocity
        self._period_errors = _DurationHistogram()
        self._work_durations = _DurationHistogram()
        self._cycle_count = 0
        self._total_time_s = 0.0
        self._has_state = False
        self._policy_start_stamp: int | None = None
        self._applied_stamp = 0
        self._tracking_count = 0
        self._tracking_sums = np.zeros(5)
        """The sums of vx, vy, the yaw rate, the linear velocity error and the yaw rate error."""
        self.sample_count = 0
        self.action_count = 0
        self.dropped_action_count = 0
        self.policy_time_s = 0.0
        """How long the bridge has been in the modes `policy` and `wait` without interruption."""

    def add_report(self, record: np.void, timings: Array) -> None:
        """Add a cycle's `record`, and `timings` of shape [cycle, (period, work)] in seconds since the last report."""
        if self._has_state:  # Until the first state, a cycle's period is only the timeout of the driver's read.
            self._add_timings(timings)
        self._has_state = self.sample_count > 0
        if record["mode"] not in (Mode.POLICY, Mode.WAIT):
            self._policy_start_stamp = None
            return
        if record["applied"] not in (0, self._applied_stamp):
            self.action_count += 1
        self._applied_stamp = record["applied"]
        stamp = int(record["stamp"])
        self._policy_start_stamp = self._policy_start_stamp or stamp
        policy_time_ns = stamp - self._policy_start_stamp
        self.policy_time_s = policy_time_ns * 1e-9
        if self._has_base_velocity and policy_time_ns > _SETTLING_TIME_NS:
            self._add_tracking_error(record)

    def get_timing_metrics(self) -> dict[str, object]:
        return {
            "loop_hz": self._cycle_count / self._total_time_s if self._total_time_s else None,
            "period_error_p99_us": self._period_errors.get_quantile_us(0.99),
            "work_median_us": self._work_durations.get_quantile_us(0.5),
            "samples": self.sample_count,
            "actions": self.action_count,
            "actions_dropped": self.dropped_action_count,
        }

    def get_summary(self) -> dict[str, object]:
        """Return the policy's run time, the timing metrics and, if measured, the mean velocity and tracking errors."""
        metrics = {"seconds": self.policy_time_s} | self.get_timing_metrics()
        if self._tracking_count:
            *velocity, speed_error, yaw_error = (self._tracking_sums / self._tracking_count).tolist()
            metrics |= {"velocity": velocity, "speed_error": speed_error, "yaw_error": yaw_error}
        return metrics

    def _add_timings(self, timings: Array) -> None:
        periods_s, work_durations_s = timings.T
        self._period_errors.add_durations(np.abs(periods_s - self._period_s))
        self._work_durations.add_durations(work_durations_s)
        self._cycle_count += len(timings)
        self._total_time_s += float(periods_s.sum())

    def _add_tracking_error(self, record: np.void) -> None:
        velocity = np.array([*record["lin_vel"][:2], record["gyro"][2]])
        error = velocity - record["command"][:VELOCITY_COMMAND_SIZE]
        self._tracking_sums += (*velocity, np.hypot(*error[:2]), abs(error[2]))
        self._tracking_count += 1
