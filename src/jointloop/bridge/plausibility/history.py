"""The most recent states of the robot, as contiguous arrays for the checks to read."""

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.control.rate_consistency import MAX_RATE_LAG_S
from jointloop.utils.arrays import Array

_DURATION_S = 0.5
_MIN_SAMPLE_COUNT = 16
_SHORT_WINDOW_S = 0.05
"""A rate is compared with its signal over this window, to find a gross error quickly."""
_LONG_WINDOW_S = 0.4
"""A rate is also compared with its signal over this window, to find a small error."""


class StateHistory:
    """A ring buffer of records. Each is stored twice, one capacity apart, so that the newest ones are one slice."""

    def __init__(self, cycle_data: CycleData, rate_hz: float) -> None:
        self._cycle_data = cycle_data
        self._rate_hz = rate_hz
        self.capacity = max(_MIN_SAMPLE_COUNT, round(_DURATION_S * rate_hz))
        self.short_window_count = self.count_samples(_SHORT_WINDOW_S, minimum=3)
        self.long_window_count = self.count_samples(_LONG_WINDOW_S, minimum=8)
        self.lag_count = self.count_samples(MAX_RATE_LAG_S, minimum=2)
        self._record_values = cycle_data.record.view(np.float64)
        self._rows = np.zeros((2 * self.capacity, len(self._record_values)))
        records = self._rows.view(cycle_data.record.dtype)[:, 0]
        self._fields = {name: records[name] for name in cycle_data.record.dtype.names or ()}
        self._times_s = np.zeros(2 * self.capacity)
        self._index = 0
        self.sample_count = 0

    def count_samples(self, duration_s: float, minimum: int = 1) -> int:
        """Return the number of samples that span `duration_s` at the nominal rate."""
        return max(minimum, round(duration_s * self._rate_hz))

    def clear(self) -> None:
        self.sample_count = 0

    def append(self) -> None:
        """Store the current record."""
        self._index = index = (self._index + 1) % self.capacity
        self._times_s[index] = self._times_s[index + self.capacity] = self._cycle_data.stamp * 1e-9
        self.overwrite_newest()
        if self.sample_count < self.capacity:
            self.sample_count += 1

    def overwrite_newest(self) -> None:
        """Store the current record in place of the newest sample."""
        self._rows[self._index] = self._rows[self._index + self.capacity] = self._record_values

    def get_values(self, field: str, count: int | None = None) -> Array:
        """Return [sample, column] of a record's `field` for the last `count` samples, or for all, oldest first."""
        return self._fields[field][self._get_slice(count)]

    def get_times(self, count: int | None = None) -> Array:
        """Return the stamps of the last `count` samples, or of all, in seconds."""
        return self._times_s[self._get_slice(count)]

    def _get_slice(self, count: int | None) -> slice:
        end = self._index + self.capacity + 1
        return slice(end - min(count or self.capacity, self.sample_count), end)
