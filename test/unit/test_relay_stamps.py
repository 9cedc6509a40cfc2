"""The relay's continuous stamps, and the loop rate that is derived from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop.bridge.statistics import LoopStatistics
from jointloop.control.cycle_data import CycleData
from jointloop.nodes.relay_stamps import StampFilter

NS_PER_MS = 1_000_000
EPOCH_NS = 1_800_000_000_000 * NS_PER_MS


def convert_stamps(stamps_ms, arrivals_ms=None, rate_hz=250):
    """Return the continuous stamps in ms, with None for each rejected message."""
    stamp_filter = StampFilter(rate_hz)
    arrivals_ms = arrivals_ms or [1000 * index / rate_hz for index in range(len(stamps_ms))]
    converted = [
        stamp_filter.convert_stamp(EPOCH_NS + round(stamp * NS_PER_MS), round(arrival * NS_PER_MS))
        for stamp, arrival in zip(stamps_ms, arrivals_ms, strict=True)
    ]
    return [None if stamp is None else (stamp - EPOCH_NS) / NS_PER_MS for stamp in converted]


@given(
    st.sampled_from([50, 250, 1000]),
    st.sampled_from([-1, 1]),
    st.sampled_from([128, 2000, 3_600_000]) | st.integers(100, 10**10),
    st.integers(0, 2**32),
)
def test_clock_step_leaves_the_true_sampling_times(rate_hz, direction, step_ms, seed):
    period_ms = 1000 / rate_hz
    true_times = period_ms * np.arange(100)
    arrivals = true_times + np.random.default_rng(seed).uniform(0, 0.4 * period_ms, 100)
    stamps = true_times + direction * step_ms * (np.arange(100) >= 50)
    converted = convert_stamps(stamps.tolist(), arrivals.tolist(), rate_hz)
    accepted = [index for index, stamp in enumerate(converted) if stamp is not None]
    assert [converted[index] for index in accepted] == true_times[accepted].tolist()
    assert np.diff(accepted).max() * period_ms <= max(12, 2 * period_ms)
    assert accepted[-1] == 99


def test_repeated_and_reordered_stamps_are_not_new():
    assert convert_stamps([0, 4, 4, 4, 4, 4, 24]) == [0, 4, None, None, None, None, 24]
    assert convert_stamps([0, 12, 4, 8, 16], [0, 12, 13, 14, 16]) == [0, 12, None, None, 16]
    assert convert_stamps([100, 96, 92, 88, 84]) == [100, None, None, None, None]


def test_replayed_buffer_is_not_mistaken_for_clock_steps():
    converted = convert_stamps([4 * (index % 10) for index in range(400)])
    assert set(converted[50:]) == {None}


def test_delays_drops_and_slow_or_fast_simulators_keep_their_stamps():
    assert convert_stamps([0, 4, 8, 36, 40], [0, 4, 36, 36.1, 40]) == [0, 4, 8, 36, 40]
    stamps = list(range(0, 2000, 4))
    for real_time_factor in (0.3, 3):
        assert convert_stamps(stamps, [stamp / real_time_factor for stamp in stamps]) == stamps


def test_message_without_a_stamp_gets_its_arrival_time():
    stamp_filter = StampFilter(250)
    assert [stamp_filter.convert_stamp(0, arrival * NS_PER_MS) for arrival in (5, 9, 14)] == [
        5 * NS_PER_MS,
        9 * NS_PER_MS,
        14 * NS_PER_MS,
    ]


def test_loop_rate_excludes_the_wait_for_the_first_state():
    statistics = LoopStatistics(1000, has_base_velocity=False)
    record = CycleData(1).record[0]
    for _ in range(50):
        statistics.add_report(record, np.array([[0.01, 1e-5]] * 3))
    for sample_count in range(1, 5000, 50):
        statistics.sample_count = sample_count
        statistics.add_report(record, np.array([[0.01 if sample_count == 1 else 0.001, 1e-5]] * 50))
    assert statistics.get_timing_metrics()["loop_hz"] == pytest.approx(1000)
    assert statistics.get_timing_metrics()["period_error_p99_us"] == 1
