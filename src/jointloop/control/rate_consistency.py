"""Whether a reported rate agrees with the signal that it differentiates, such as joint velocities with positions."""

import math
from dataclasses import dataclass

import numpy as np

from jointloop.utils.arrays import Array

MAX_RATE_LAG_S = 0.06
"""The longest delay of a reported rate behind its signal, as from a driver's low-pass filter."""

_FILTER_TAIL_FRACTION = 0.1
"""The fraction of the signal's recent range that a filter may still report after `MAX_RATE_LAG_S`."""
_NOISE_SIGMA_COUNT = 6.0
MAX_TRAVEL_RATIO = 4.0
"""No lag or filter lets a rate report this many times the distance that its signal covers."""
_MAX_UNIT_RATIO = 2000.0
_KNOWN_RATIOS = {
    1 / (2 * math.pi): "revolutions per second",
    60 / (2 * math.pi): "revolutions per minute",
    180 / math.pi: "degrees per second",
}


@dataclass(frozen=True)
class RateTolerance:
    """How far the integral of a correct rate may differ from the change of its signal."""

    offset: Array | float
    """The allowance for the signal's noise and quantisation, in the signal's unit."""
    bias: Array | float
    """The allowed bias of the rate, in the signal's unit per second."""
    ratio: float
    """The largest factor between the two, as from jitter in the stamps."""


@dataclass(frozen=True)
class RateMismatch:
    """A column whose rate disagrees with its signal over one window."""

    column: int
    signal_change: float
    rate_integral: float
    duration_s: float
    latest_ratio: float
    """The rate divided by the signal's derivative at the end of the window, since the defect may begin within it."""
    frozen_count: int
    """If the signal has stopped changing and that explains the mismatch, its number of equal samples. Otherwise 0."""
    jump: float
    """If one isolated step of the signal explains the mismatch, its size. Otherwise 0."""


def find_rate_mismatch(
    times_s: Array, signals: Array, rates: Array, window_count: int, lag_count: int, tolerance: RateTolerance
) -> RateMismatch | None:
    """Compare the integral of `rates` over the last `window_count` intervals with the change of `signals`.

    The arrays are [sample] and [sample, column], oldest first, with more than `window_count + lag_count` samples.
    A filter with a positive kernel of up to `lag_count` samples reports a weighted mean of delayed rates. Its integral
    therefore lies between the smallest and the largest change of the signal over the delayed windows.
    """
    window_times_s, window_rates = times_s[-window_count - 1 :], rates[-window_count - 1 :]
    duration_s = float(window_times_s[-1] - window_times_s[0])
    integral = (window_times_s[1:] - window_times_s[:-1]) @ (window_rates[1:] + window_rates[:-1]) / 2

    changes = signals[-lag_count - 1 :] - signals[-window_count - lag_count - 1 : -window_count]
    smallest, largest = changes.min(axis=0), changes.max(axis=0)
    lower_bound = np.minimum(smallest / tolerance.ratio, smallest * tolerance.ratio)
    upper_bound = np.maximum(largest / tolerance.ratio, largest * tolerance.ratio)
    excess = np.maximum(lower_bound - integral, integral - upper_bound)
    excess -= tolerance.offset + tolerance.bias * duration_s
    if excess.max() <= 0:  # the usual case, which needs none of the costlier allowances below
        return None

    # For white noise, the median difference of neighbouring samples is 0.95 standard deviations.
    rate_noise = np.median(np.abs(np.diff(window_rates, axis=0)), axis=0)
    excess -= _NOISE_SIGMA_COUNT * rate_noise * duration_s / math.sqrt(window_count)
    excess -= _FILTER_TAIL_FRACTION * np.ptp(signals, axis=0)
    column = int(excess.argmax())
    if excess[column] <= 0:
        return None
    span = slice(-window_count - lag_count - 1, None)
    signal_change, rate_integral = float(changes[-1, column]), float(integral[column])
    error = abs(signal_change - rate_integral)
    times_s, signal, rate = times_s[span], signals[span, column], rates[span, column]
    return RateMismatch(
        column,
        signal_change,
        rate_integral,
        duration_s,
        latest_ratio=_compute_latest_ratio(times_s, signal, rate, max(3, window_count // 3)),
        frozen_count=_count_frozen_samples(times_s, signal, rate, error),
        jump=_find_jump(times_s, signal, error),
    )


def compute_travels(times_s: Array, signal: Array, rate: Array) -> tuple[float, float]:
    """Return the distance covered in both directions, according to `rate` and according to `signal`."""
    speed = np.abs(rate)
    return float(np.diff(times_s) @ (speed[1:] + speed[:-1]) / 2), float(np.abs(np.diff(signal)).sum())


def _compute_latest_ratio(times_s: Array, signal: Array, rate: Array, interval_count: int) -> float:
    first = -interval_count - 1
    # A rate that is far too large makes its feedback loop oscillate, and the signed sums below then cancel.
    rate_travel, signal_travel = compute_travels(times_s[first:], signal[first:], rate[first:])
    if rate_travel > MAX_TRAVEL_RATIO * signal_travel:
        return rate_travel / (signal_travel or math.ulp(1.0))
    rate_integral = float(rate[first:].mean() * (times_s[-1] - times_s[first]))
    return rate_integral / (float(signal[-1] - signal[first]) or math.ulp(1.0))


def _count_frozen_samples(times_s: Array, signal: Array, rate: Array, error: float) -> int:
    """A quantised signal also repeats when it is slow or at rest, so the rate must claim the missing motion."""
    changed_indices = np.flatnonzero(signal != signal[-1])
    first = changed_indices[-1] + 1 if changed_indices.size else 0
    missing_motion = abs(rate[first:].mean()) * (times_s[-1] - times_s[first])
    return int(len(signal) - first) if missing_motion > error / 2 else 0


def _find_jump(times_s: Array, signal: Array, error: float) -> float:
    steps, intervals_s = np.abs(np.diff(signal)), np.diff(times_s)
    second_largest_step, largest_step = np.sort(steps)[-2:].tolist()
    period_count = max(1.0, float(intervals_s[steps.argmax()] / np.median(intervals_s)))  # over 1 after lost samples
    is_isolated = largest_step > 4 * period_count * second_largest_step
    return largest_step if is_isolated and largest_step > 0.7 * error else 0.0


def describe_rate_ratio(ratio: float) -> str:
    """Return the likely cause of a reported rate that is `ratio` times the derivative of its signal."""
    if abs(ratio) < 0.02:
        return "it is zero"
    if abs(ratio) > _MAX_UNIT_RATIO:
        return "it may belong to another joint or axis"
    if ratio < 0:
        return "its sign is inverted"
    for known_ratio, unit in _KNOWN_RATIOS.items():
        if 0.75 < ratio / known_ratio < 1.33:
            return f"it may be in {unit}"
    return f"it is {ratio:.2g} times what it should be"
