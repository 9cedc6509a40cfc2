"""Check that the header stamps of a bag's topics come from one clock, by comparing them with the receive times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from jointloop.errors import InputError
from jointloop.utils.arrays import Array

TimeSource = Literal["header", "receive"]
"""Which times of a bag are used: the messages' header stamps, or the times at which they were received."""

MAX_OFFSET_S = 0.0035
"""The largest difference between two topics' latencies that is attributed to transport, not to their clocks."""
_MAX_STATE_TRANSPORT_S = 0.012
"""The largest additional latency of states that is attributed to their transport over the robot's bus and network."""
_MIN_STEP_S = 0.005
_NOTABLE_OFFSET_S = 0.001
_BLOCK_S = 1.0
_MIN_BLOCK_MESSAGE_COUNT = 8
_STEP_MESSAGE_COUNT = 50
_CLOCK_HINT = (
    "synchronise the clocks and record again, or give --time-source receive if the bag's receive times are right, "
    "or --time-source header if its stamps are"
)


class MessageTimes(Protocol):
    """The two times of each message on one topic."""

    @property
    def stamps_ns(self) -> Sequence[int]: ...

    @property
    def receive_times_ns(self) -> Sequence[int]: ...


@dataclass(frozen=True)
class _Latencies:
    """The latencies of one topic's messages, in the order of their reception."""

    receive_times_s: Array
    latencies_s: Array
    """The receive time minus the header stamp: the transport delay, plus the offset of the publisher's clock."""


def select_time_source(
    times_by_topic: Mapping[str, MessageTimes],
    state_topic: str,
    requested: TimeSource | None,
    tolerances_s: Mapping[str, float],
    notes: list[str],
) -> TimeSource:
    """Return the time source to use, or raise `InputError` if the header stamps come from different clocks.

    Unless a source is `requested`, each topic of `tolerances_s` is compared with `state_topic`.
    """
    unstamped_topics = [
        topic for topic, times in times_by_topic.items() if times.stamps_ns and not any(times.stamps_ns)
    ]
    if requested == "header" and unstamped_topics:
        raise InputError(f"--time-source is header, but {unstamped_topics[0]} has no header stamps")
    if requested:
        notes.append(f"the {requested} times are used, as --time-source asks")
        return requested
    if unstamped_topics:
        notes.append("header stamps are missing, so the receive times are used, with their jitter")
        return "receive"

    state_latencies = _read_latencies(times_by_topic[state_topic])
    _check_backward_step(state_topic, state_latencies)
    for topic, tolerance_s in tolerances_s.items():
        latencies = _read_latencies(times_by_topic[topic])
        offsets_s = _measure_offsets(state_latencies, latencies)
        if not len(offsets_s):
            continue
        # A topic that is received as it is stamped has the recorder's clock, so its lead may be the states' transport.
        has_recorder_clock = -_NOTABLE_OFFSET_S < np.median(latencies.latencies_s) < MAX_OFFSET_S
        max_lead_s = max(tolerance_s, _MAX_STATE_TRANSPORT_S) if has_recorder_clock else tolerance_s
        _check_offsets(topic, state_topic, offsets_s, tolerance_s, max_lead_s)
        offset_s = float(np.median(offsets_s))
        if _NOTABLE_OFFSET_S < abs(offset_s) <= _MAX_STATE_TRANSPORT_S:
            notes.append(
                f"the latencies of {topic} and {state_topic} differ by {1000 * abs(offset_s):.1f} ms; if that is an "
                "offset between two clocks, it is part of the measured delay"
            )
    return "header"


def _read_latencies(times: MessageTimes) -> _Latencies:
    receive_times_ns = np.array(times.receive_times_ns)
    stamps_ns = np.array(times.stamps_ns)
    order = np.argsort(receive_times_ns, kind="stable")
    return _Latencies(receive_times_ns[order] * 1e-9, (receive_times_ns - stamps_ns)[order] * 1e-9)


def _check_backward_step(topic: str, messages: _Latencies) -> None:
    """Refuse stamps that step back permanently. Reordered messages cause only a transient step."""
    steps_s = np.diff(messages.receive_times_s - messages.latencies_s)
    step_s = -steps_s.min(initial=0.0)
    if step_s < _MIN_STEP_S:
        return
    index = int(steps_s.argmin()) + 1
    before = messages.latencies_s[max(0, index - _STEP_MESSAGE_COUNT) : index]
    after = messages.latencies_s[index : index + _STEP_MESSAGE_COUNT]
    if min(len(before), len(after)) >= _MIN_BLOCK_MESSAGE_COUNT and after.min() - before.min() > step_s / 2:
        time_s = messages.receive_times_s[index] - messages.receive_times_s[0]
        raise InputError(
            f"the clock that stamps {topic} jumps back by {after.min() - before.min():.3g} s at {time_s:.1f} s; split "
            "the recording there, or give --time-source receive if the bag's receive times are right"
        )


def _measure_offsets(reference: _Latencies, other: _Latencies) -> Array:
    """Return how far the stamps of `other` lag those of `reference`, for consecutive blocks of time.

    Two estimates must agree. The difference of the smallest latencies ignores jitter in transport. The median
    difference at equal receive times ignores a simulated clock, which runs at another rate for all topics alike.
    """
    if min(len(reference.latencies_s), len(other.latencies_s)) < _MIN_BLOCK_MESSAGE_COUNT:
        return np.zeros(0)
    reference_times_s = reference.receive_times_s
    first, last = np.searchsorted(other.receive_times_s, reference_times_s[[0, -1]])
    times_s = other.receive_times_s[first:last]
    latencies_s = other.latencies_s[first:last]
    if len(times_s) < _MIN_BLOCK_MESSAGE_COUNT:
        return np.zeros(0)
    block_count = min(int((times_s[-1] - times_s[0]) / _BLOCK_S), len(times_s) // _MIN_BLOCK_MESSAGE_COUNT)
    offsets_s = []
    for indices in np.array_split(np.arange(len(times_s)), max(1, block_count)):
        start, end = np.searchsorted(reference_times_s, times_s[indices[[0, -1]]])
        rows = slice(max(0, start - 1), end + 1)
        paired_latencies_s = np.interp(times_s[indices], reference_times_s[rows], reference.latencies_s[rows])
        median_offset_s = np.median(latencies_s[indices] - paired_latencies_s)
        # The smallest of n jittered latencies exceeds the true minimum by about 1 / n of their spread.
        jitter_s = np.abs(np.diff(latencies_s[indices])).mean() / len(indices)
        jitter_s += np.abs(np.diff(reference.latencies_s[rows])).mean() / (end - start + 1)
        envelope_offset_s = latencies_s[indices].min() - reference.latencies_s[rows].min()
        envelope_offset_s -= np.clip(envelope_offset_s, -10 * jitter_s, 10 * jitter_s)
        offsets_s.append(np.median([0.0, median_offset_s, envelope_offset_s]))  # the smaller, or 0 if signs differ
    return np.array(offsets_s)


def _check_offsets(topic: str, state_topic: str, offsets_s: Array, tolerance_s: float, max_lead_s: float) -> None:
    """Refuse offsets that drift or lag by over `tolerance_s`, or that lead by over `max_lead_s`."""
    if len(offsets_s) >= 3:  # one block alone may be a stall of the recorder, or its backlog at the start
        offsets_s = np.median(np.lib.stride_tricks.sliding_window_view(offsets_s, 3), axis=1)
    is_drifting = np.ptp(offsets_s) > tolerance_s
    if not is_drifting and -max_lead_s <= offsets_s.min() and offsets_s.max() <= tolerance_s:
        return
    if is_drifting:
        difference = f"drift or step by {1000 * np.ptp(offsets_s):.0f} ms against"
    else:
        offset_s = np.median(offsets_s)
        difference = f"are {1000 * abs(offset_s):,.0f} ms {'behind' if offset_s > 0 else 'ahead of'}"
    raise InputError(
        f"by the bag's receive times, the header stamps of {topic} {difference} those of {state_topic}, as if they "
        f"came from two clocks; {_CLOCK_HINT}"
    )
