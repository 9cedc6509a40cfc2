"""Measures whether the robot's states arrive regularly enough to arm."""

from collections import deque

import numpy as np

_MEASUREMENT_DURATION_S = 0.5
_PRIORITY_HINT = "; the loop has no real-time priority: allow it with `rtprio 99` in /etc/security/limits.conf"


def compute_state_timeout_s(rate_hz: float) -> float:
    """Return the longest gap between two states that is not a fault: 40 ms or three periods."""
    return max(0.04, 3 / rate_hz)


class ArrivalTiming:
    """The intervals between the latest states that arrived while the bridge was passive."""

    def __init__(self, rate_hz: float, robot_sets_rate: bool, is_hardware: bool) -> None:
        self._rate_hz = rate_hz
        self._is_hardware = is_hardware
        # A robot that only replies to our packets may report at half the rate at which we send.
        self._required_hz = rate_hz * (0.8 if robot_sets_rate else 0.45)
        arrival_count = max(3, round(_MEASUREMENT_DURATION_S * rate_hz))
        self._intervals_s: deque[float] = deque(maxlen=arrival_count - 1)
        self._last_arrival_s: float | None = None
        self.has_realtime_priority = True

    @property
    def has_arrivals(self) -> bool:
        return self._last_arrival_s is not None or bool(self._intervals_s)

    @property
    def priority_hint(self) -> str:
        """The suffix for a message about poor timing, if the lack of real-time priority may be its cause."""
        return "" if self.has_realtime_priority else _PRIORITY_HINT

    def add_arrival(self, time_s: float) -> None:
        if self._last_arrival_s is not None:
            self._intervals_s.append(time_s - self._last_arrival_s)
        self._last_arrival_s = time_s

    def pause(self) -> None:
        """Exclude the interval until the next arrival, during which the robot is armed."""
        self._last_arrival_s = None

    def clear(self) -> None:
        self._intervals_s.clear()
        self.pause()

    def get_arming_error(self) -> str | None:
        if len(self._intervals_s) != self._intervals_s.maxlen:
            return "the loop's timing is still being measured"
        rate_hz = 1 / np.mean(self._intervals_s)
        max_interval_s = max(self._intervals_s)
        has_gap = max_interval_s > compute_state_timeout_s(self._rate_hz) / 2
        if self._is_hardware and (rate_hz < self._required_hz or has_gap):
            measurement = f"{rate_hz:.0f} of {self._rate_hz:g} states a second, gaps of {1000 * max_interval_s:.0f} ms"
            return f"the timing is too poor: {measurement}{self.priority_hint}"
        return None
