"""A recording whose signals contradict each other is refused with the cause, and a consistent one is accepted."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.recording.checks import check_recording
from jointloop.recording.series import Recording, Series

from support.recording_rig import (
    FRANKA_COMMITS,
    get_arm,
    get_arm_signals,
    load_franka_runs,
)

WITH_AND_WITHOUT_ROBOT = pytest.mark.parametrize("has_robot", [True, False], ids=["robot", "no robot"])


def check_with_optional_robot(recording, robot, kp, has_robot):
    """Without `has_robot`, the checks get only the joint names, as in `inspect`."""
    if has_robot:
        check_recording(recording, robot.joints, robot, kp)
    else:
        check_recording(recording, robot.joints)


def check_arm_signals(signals, has_robot):
    robot = get_arm()
    states = Series(signals.time, signals.position.copy(), signals.velocity)
    recording = Recording("bag", states, Series(signals.target_time, signals.target.copy()))
    check_with_optional_robot(recording, robot, np.array(robot.kp), has_robot)


def freeze_states(signals, start_s, end_s, keep_velocity=False):
    rows = np.arange(len(signals.time))
    start, end = np.searchsorted(signals.time, (start_s, end_s))
    rows[start:end] = start
    velocity = signals.velocity[rows] if keep_velocity else None
    return replace(signals, position=signals.position[rows], velocity=velocity)


def stop_robot(signals, start_s):
    is_active = signals.time[:, None] < start_s
    last_position = signals.position[is_active.sum() - 1]
    noise = np.random.default_rng(0).normal(0, 1e-4, signals.position.shape)
    position = np.where(is_active, signals.position, last_position + noise)
    return replace(signals, position=position, velocity=signals.velocity * is_active)


def scale_signals(**factors):
    def apply_factors(signals):
        return replace(signals, **{name: getattr(signals, name) * factor for name, factor in factors.items()})

    return apply_factors


SIGNAL_FAULTS = {
    "velocities in rev/s": (scale_signals(velocity=1 / (2 * np.pi)), "velocity of waist .* revolutions per second"),
    "velocities in deg/s": (scale_signals(velocity=180 / np.pi), "velocity of waist .* degrees per second"),
    "one inverted velocity": (scale_signals(velocity=[1, -1, 1]), "velocity of shoulder .* sign is inverted"),
    "one zero velocity": (scale_signals(velocity=[1, 1, 0]), "velocity of elbow .* it is zero"),
    "a gear ratio": (scale_signals(velocity=[1, 1, 1.5]), "velocity of elbow .* 1.5 times"),
    "swapped velocities": (
        lambda signals: replace(signals, velocity=signals.velocity[:, [0, 2, 1]]),
        "of shoulder .* another order",
    ),
    "positions in degrees": (scale_signals(position=180 / np.pi), "radians|degrees"),
    "states in degrees": (scale_signals(position=180 / np.pi, velocity=180 / np.pi), "must be in radians"),
    "targets in degrees": (scale_signals(target=180 / np.pi), "targets seem to be in degrees"),
    "targets in revolutions": (scale_signals(target=1 / (2 * np.pi)), "targets seem to be in revolutions"),
    "an inverted target": (scale_signals(target=[1, -1, 1]), "of shoulder have opposite signs"),
    "swapped targets": (
        lambda signals: replace(signals, target=signals.target[:, [1, 0, 2]]),
        "waist, shoulder seem to be in another",
    ),
    "rotated targets": (
        lambda signals: replace(signals, target=signals.target[:, [1, 2, 0]]),
        "waist, shoulder, elbow seem",
    ),
    "a copy of the states": (
        lambda signals: replace(signals, target_time=signals.time[::8], target=signals.position[::8]),
        "a copy of",
    ),
    "stale states": (lambda signals: freeze_states(signals, 2, 2.4, keep_velocity=True), r"frozen from 2.00 to 2.40 s"),
    "stale positions": (lambda signals: freeze_states(signals, 2, 2.4), r"frozen from 2.00 to 2.40 s"),
    "a jump": (
        lambda signals: replace(signals, position=signals.position + np.outer(signals.time > 3, [0, 0.2, 0])),
        "shoulder jumps by 0.2",
    ),
    "a spike": (
        lambda signals: replace(signals, position=signals.position + np.outer(signals.time == 3, [0.1, 0, 0])),
        "waist jumps by 0.",
    ),
    "an inactive controller": (lambda signals: stop_robot(signals, 0.01), "does not follow its targets"),
    "a deactivated controller": (
        lambda signals: stop_robot(signals, 2.5),
        r"does not follow its targets: at [23]\.\d s",
    ),
    "one stuck joint": (
        lambda signals: replace(
            signals, position=np.where([0, 0, 1], 0.7, signals.position), velocity=signals.velocity * [1, 1, 0]
        ),
        "position of elbow stays constant",
    ),
}


@WITH_AND_WITHOUT_ROBOT
@pytest.mark.parametrize("fault", SIGNAL_FAULTS)
def test_contradictory_signals_are_refused_with_their_cause(fault, has_robot):
    alter_signals, expected_error = SIGNAL_FAULTS[fault]
    with pytest.raises(InputError, match=expected_error):
        check_arm_signals(alter_signals(get_arm_signals()), has_robot)


@WITH_AND_WITHOUT_ROBOT
@given(
    amplitude=st.sampled_from([0.0, 0.01, 0.1, 1.0]),
    stride=st.sampled_from([1, 2, 5, 12, 25]),
    position_noise=st.sampled_from([0.0, 1e-4, 2e-3]),
    velocity_noise=st.sampled_from([0.0, 0.01, 0.2]),
    position_quantum=st.sampled_from([1e-9, 2 * np.pi / 4096, 2 * np.pi / 1024]),
    velocity_quantum=st.sampled_from([1e-9, 0.024]),
    filter_time_s=st.sampled_from([1e-6, 0.01, 0.05]),
    jitter_s=st.sampled_from([0.0, 0.0015]),
    is_differentiated=st.booleans(),
)
def test_imperfect_sensors_are_accepted(
    has_robot,
    amplitude,
    stride,
    position_noise,
    velocity_noise,
    position_quantum,
    velocity_quantum,
    filter_time_s,
    jitter_s,
    is_differentiated,
):
    signals = get_arm_signals()
    generator = np.random.default_rng(0)
    home = np.array(get_arm().default_pose)
    position = generator.normal(home + amplitude * (signals.position - home), position_noise)
    position = np.round(position / position_quantum) * position_quantum
    if is_differentiated:
        velocity = np.diff(position, axis=0, prepend=position[:1]) * 250
    else:
        velocity = generator.normal(amplitude * signals.velocity, velocity_noise)
    pole = np.exp(-0.004 / filter_time_s)
    velocity = np.round(lfilter([1 - pole], [1, -pole], velocity, axis=0) / velocity_quantum) * velocity_quantum
    time = signals.time + generator.uniform(0, jitter_s, len(signals.time))
    target = home + amplitude * (signals.target - home)
    states = {"time": time[::stride], "position": position[::stride], "velocity": velocity[::stride]}
    check_arm_signals(replace(signals, **states, target=target), has_robot)


@WITH_AND_WITHOUT_ROBOT
def test_arm_that_presses_on_an_obstacle_is_accepted(has_robot):
    time = np.arange(1500) / 250
    target = np.array([0.3, 0.5, 0.7]) + np.outer(0.08 * time, [0, 1, 1])
    position = np.minimum(target - 0.002, [0.3, 0.7, 0.9])
    velocity = np.gradient(position, time, axis=0)
    signals = replace(get_arm_signals(), time=time, position=position, velocity=velocity)
    check_arm_signals(replace(signals, target_time=time, target=target), has_robot)


@WITH_AND_WITHOUT_ROBOT
@pytest.mark.parametrize("commit", FRANKA_COMMITS)
def test_real_franka_recordings_are_accepted(commit, has_robot):
    robot = load_robot("fr3")
    for run, kp in zip(load_franka_runs(commit), (120, 80, 60, 40), strict=True):
        states = Series(run.time, run.position, run.velocity)
        recording = Recording("run", states, Series(run.time, run.target))
        check_with_optional_robot(recording, robot, np.full(7, kp), has_robot)
        with pytest.raises(InputError, match="revolutions per second"):
            check_recording(replace(recording, states=replace(states, velocity=states.velocity / 6.28)), robot.joints)


def test_continuous_joint_may_wrap():
    time = np.arange(2000) / 200
    angle = np.column_stack([1.5 * time])
    wrapped_position, wrapped_target = ((values + np.pi) % (2 * np.pi) - np.pi for values in (angle, angle + 0.1))
    recording = Recording("bag", Series(time, wrapped_position, 1.5 + 0 * angle), Series(time, wrapped_target))
    check_recording(recording, ["wheel"])
    assert recording.states.position == pytest.approx(angle)
    assert recording.targets.position == pytest.approx(angle + 0.1)
