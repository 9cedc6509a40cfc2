"""Continuous stamps for the robot's joint states, across steps of the robot's clock."""

from collections import deque

from jointloop.bridge.timing import compute_state_timeout_s

_OFFSET_WINDOW = 64
"""Number of recent messages over which the lowest transport latency is tracked."""
_JITTER_NS = 5_000_000
_MAX_BACKWARD_STEPS = 3
_BACKWARD_STEP_WINDOW_NS = 2_000_000_000
"""More than `_MAX_BACKWARD_STEPS` backward steps in this time are replayed messages, not clock corrections."""


class StampFilter:
    """Maps header stamps to a strictly increasing timeline, and rejects repeated and out-of-order messages.

    A forward step is a stamp that is ahead of its arrival time, compared with all recent messages. A backward step is
    a run of increasing stamps that are all older than the last accepted one. Across a step, the timeline advances by
    the time between the two arrivals, rounded to whole periods.
    """

    def __init__(self, rate_hz: float) -> None:
        self._period_ns = round(1e9 / rate_hz)
        # The messages that are rejected until a backward step is confirmed must fit well within the state timeout.
        self._confirmation_count = 3 if compute_state_timeout_s(rate_hz) * rate_hz >= 6 else 2
        self._last_stamp: int | None = None
        self._last_arrival_ns = 0
        self._correction_ns = 0
        self._arrival_offsets: deque[int] = deque(maxlen=_OFFSET_WINDOW)
        self._older_messages: deque[tuple[int, int]] = deque(maxlen=self._confirmation_count)
        """(stamp, arrival time) of the current run of increasing stamps that are older than `_last_stamp`."""
        self._backward_step_times: deque[int] = deque(maxlen=_MAX_BACKWARD_STEPS)

    def convert_stamp(self, stamp: int, arrival_ns: int) -> int | None:
        """Return the continuous stamp in nanoseconds, or None if the message is not new.

        `arrival_ns` is on a monotonic clock. It replaces a stamp that is not set.
        """
        if stamp <= 0:
            stamp = arrival_ns
        if self._last_stamp is not None:
            if stamp <= self._last_stamp:
                if not self._confirm_backward_step(stamp, arrival_ns, self._last_stamp):
                    return None
                self._compensate_step(*self._older_messages[0], self._last_stamp)
            elif self._is_forward_step(stamp, arrival_ns, self._last_stamp):
                self._compensate_step(stamp, arrival_ns, self._last_stamp)
        self._older_messages.clear()
        self._arrival_offsets.append(arrival_ns - stamp)
        self._last_stamp = stamp
        self._last_arrival_ns = arrival_ns
        return stamp + self._correction_ns

    def _is_forward_step(self, stamp: int, arrival_ns: int, last_stamp: int) -> bool:
        tolerance_ns = 2 * self._period_ns + _JITTER_NS
        if stamp - last_stamp <= tolerance_ns:
            return False
        return arrival_ns - stamp < min(self._arrival_offsets) - tolerance_ns

    def _confirm_backward_step(self, stamp: int, arrival_ns: int, last_stamp: int) -> bool:
        older_messages = self._older_messages
        if stamp == last_stamp:
            return False
        if older_messages and stamp == older_messages[-1][0]:
            return False
        if older_messages and stamp < older_messages[-1][0]:
            older_messages.clear()
        older_messages.append((stamp, arrival_ns))
        if len(older_messages) < self._confirmation_count:
            return False
        step_times = self._backward_step_times
        if len(step_times) == _MAX_BACKWARD_STEPS and arrival_ns - step_times[0] < _BACKWARD_STEP_WINDOW_NS:
            return False
        step_times.append(arrival_ns)
        return True

    def _compensate_step(self, first_stamp: int, first_arrival_ns: int, last_stamp: int) -> None:
        """Update the correction, given the first message after a step and the last stamp before it."""
        period_count = max(1, round((first_arrival_ns - self._last_arrival_ns) / self._period_ns))
        self._correction_ns += last_stamp + period_count * self._period_ns - first_stamp
        self._arrival_offsets.clear()
