"""Header stamps from two clocks are refused, and those from one are accepted however the messages arrive."""

import numpy as np
import pytest

from jointloop.errors import InputError
from jointloop.recording.loader import read_recordings

from support.recording_rig import (
    build_joint_states,
    build_topics,
    get_arm,
    get_arm_signals,
    write_topics,
)


def write_clock_bag(target_clock, state_clock=np.array, receive_clock=np.array):
    """Write the arm's signals. Each clock maps the true times to header stamps, or to receive times."""
    signals = get_arm_signals()
    joints = get_arm().joints
    topics = {
        topic: build_joint_states(joints, clock(time), position, receive_times_s=receive_clock(time))
        for topic, clock, time, position in (
            ("/joint_states", state_clock, signals.time, signals.position),
            ("/joint_targets", target_clock, signals.target_time, signals.target),
        )
    }
    return write_topics("bag", topics)


@pytest.mark.parametrize(
    ("target_clock", "expected_error"),
    [
        (lambda time: time - 0.05, "/joint_targets are 50 ms behind those of /joint_states"),
        (lambda time: time + 0.008, "are 8 ms ahead of"),
        (lambda time: time + 3600, "are 3,600,000 ms ahead of"),
        (lambda time: time * 1.003, "drift or step"),
        (lambda time: time + 0.015 * (time > 3), "drift or step by 15 ms"),
    ],
)
def test_stamps_from_two_clocks_are_refused_unless_a_time_source_is_chosen(target_clock, expected_error):
    path = write_clock_bag(target_clock)
    signals = get_arm_signals()
    joints = get_arm().joints
    with pytest.raises(InputError, match=expected_error):
        read_recordings(path, joints)
    for time_source, expected in (("receive", signals.target_time), ("header", target_clock(signals.target_time))):
        (recording,) = read_recordings(path, joints, time_source=time_source)
        assert recording.targets.time == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("latency_s", [0.005, 0.01, 0.02])
def test_states_may_arrive_up_to_12_ms_late(latency_s):
    signals = get_arm_signals()
    joints = get_arm().joints
    states = build_joint_states(joints, signals.time, signals.position, receive_times_s=signals.time + latency_s)
    path = write_topics("bag", build_topics(joints, signals) | {"/joint_states": states})
    if latency_s > 0.012:
        with pytest.raises(InputError, match="20 ms ahead of"):
            read_recordings(path, joints)
        return
    (recording,) = read_recordings(path, joints)
    assert recording.targets.time == pytest.approx(signals.target_time, abs=1e-6)
    assert f"differ by {1000 * latency_s:.1f} ms" in recording.notes[0]


def test_shared_clock_that_steps_back_is_refused():
    def step_back(time):
        return time - 0.2 * (time > 3)

    with pytest.raises(InputError, match=r"jumps back by 0.2 s at 3.0 s"):
        read_recordings(write_clock_bag(step_back, step_back), get_arm().joints)


@pytest.mark.parametrize(
    "receive_clock",
    [
        lambda time: time + 12.5,
        lambda time: 3 * time + 0.3 * np.sin(time),
        lambda time: np.ceil(time / 0.04) * 0.04,
        lambda time: time + np.random.default_rng(len(time)).exponential(0.01, len(time)),
        lambda time: np.where(np.abs(time - 3) < 0.3, 3.3, time),
    ],
    ids=["the recorder's own clock", "simulated time", "batches", "jitter", "a stall"],
)
def test_one_clock_is_accepted_however_the_messages_arrive(receive_clock):
    (recording,) = read_recordings(write_clock_bag(np.array, np.array, receive_clock), get_arm().joints)
    assert recording.targets.time == pytest.approx(get_arm_signals().target_time, abs=1e-6)
