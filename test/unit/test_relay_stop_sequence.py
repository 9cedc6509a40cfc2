"""The relay's stop sequence, on a simulated clock."""

import numpy as np
import pytest

from jointloop.bridge.preflight import make_loop_config
from jointloop.kinematics.dynamics import compute_mass_matrix
from jointloop.model.robot import load_robot
from jointloop.nodes.relay_stop import StopSequence

from support.helpers import make_wave_policy
from support.topics_files import TORQUE_COMMANDS, make_topics_config

NS_PER_MS = 1_000_000


def simulate_stop(robot_name, rate_hz, measure=lambda q: q, motor_sign=1, use_damping=True, initial_speed=2.0):
    """Run a stop sequence on the robot's mass matrix, with one period of delay. Return the velocities and torques."""
    robot = load_robot(robot_name)
    loop_config, _ = make_loop_config(make_wave_policy(robot, 0.1, 1), "mujoco")
    sequence = StopSequence(loop_config, make_topics_config(robot, rate_hz))
    q = np.array(robot.default_pose)
    inverse_mass = np.linalg.inv(compute_mass_matrix(robot, q))
    dq = initial_speed * np.random.default_rng(0).choice([-1.0, 1.0], len(q))
    velocities = [dq]
    torques = [np.zeros_like(q)]
    sequence.start(np.zeros_like(q), 0.0)
    while sequence.is_running:
        now = len(torques) / rate_hz
        command = sequence.poll_command((round(now * 1e9), measure(q)), now, use_damping)
        next_dq = dq + motor_sign * inverse_mass @ torques[-1] / rate_hz
        q = q + (dq + next_dq) / 2 / rate_hz
        dq = next_dq
        velocities.append(dq)
        torques.append(command[2])
    return np.array(velocities), np.array(torques)


@pytest.mark.parametrize(("robot_name", "rate_hz"), [("go1", 250), ("go1", 1000), ("fr3", 200), ("fr3", 1000)])
def test_stop_sequence_damps_to_rest_and_ends_with_zero_torque(robot_name, rate_hz):
    velocities, torques = simulate_stop(robot_name, rate_hz)
    assert np.abs(velocities[-1]).max() < 0.05
    assert not torques[-rate_hz // 20 :].any()
    assert 1.0 < len(torques) / rate_hz < 3.2


@pytest.mark.parametrize(
    "options", [{"measure": lambda q: np.ones(7)}, {"measure": lambda q: q * np.nan}, {"use_damping": False}]
)
def test_frozen_or_invalid_positions_and_a_known_reversed_motor_get_no_torque(options):
    assert not simulate_stop("fr3", 250, **options)[1].any()


def test_damping_is_cut_off_where_it_accelerates_a_joint():
    velocities, torques = simulate_stop("go1", 1000, motor_sign=-1)
    assert np.abs(velocities).max() < 1.5 * load_robot("go1").limit("velocity").max()
    assert torques[:50].any()
    assert not torques[200:].any()


def test_wheel_whose_position_wraps_is_damped_like_any_other():
    expected = simulate_stop("evobot", 250, initial_speed=20.0)[1]
    wrapped = simulate_stop("evobot", 250, lambda q: (q + 0.05) % (2 * np.pi), initial_speed=20.0)[1]
    assert wrapped == pytest.approx(expected, abs=1e-6)


def test_stop_sequence_keeps_position_targets_and_zeroes_velocity_targets():
    commands = TORQUE_COMMANDS | {"send": "targets", "gains": {"kp": 0, "kd": 1}}
    loop_config, _ = make_loop_config(make_wave_policy("fr3", 0.1, 1, space="velocity"), "mujoco")
    sequence = StopSequence(loop_config, make_topics_config(loop_config.robot, commands=commands))
    sequence.start(np.arange(7.0), 0.0)
    for index in range(3):
        command = sequence.poll_command((4 * NS_PER_MS * index, np.full(7, 0.01 * index)), 0.004 * index)
        assert command.tolist() == [list(range(7)), [0] * 7, [0] * 7]
