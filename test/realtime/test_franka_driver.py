"""The franka driver through pylibfranka, against franka-sim with its communication and motion checks."""

import os
import signal

import numpy as np
import pytest

from support.deployment import DeployProcess
from support.franka_rig import run_franka_sim
from support.helpers import get_stamps_ns, make_wave_policy, read_bag, run_expecting_error, save_policy

DRIVER_ARGUMENTS = ("--driver", "franka", "--address", "127.0.0.1", "--arm")


@pytest.fixture
def policy_path(tmp_path):
    return save_policy(make_wave_policy("fr3", 0.1, 0.5), tmp_path)


def read_tracking(summary):
    """Return the joint positions while the policy ran, and the target that was in force at each of them."""
    bag = read_bag(summary["bag"])
    state_stamps = get_stamps_ns(bag["/joint_states"])
    action_stamps = get_stamps_ns(bag["/actions"])
    is_policy_running = (state_stamps > action_stamps[50]) & (state_stamps < action_stamps[-1])
    target_stamps = get_stamps_ns(bag["/joint_targets"])
    target_indices = np.searchsorted(target_stamps, state_stamps[is_policy_running], "right") - 1
    positions = np.array([message.position for message in bag["/joint_states"]])
    targets = np.array([message.position for message in bag["/joint_targets"]])
    return positions[is_policy_running], targets[target_indices]


def test_arm_tracks_a_sine_without_a_reflex(tmp_path, long):
    duration_s = 30 if long else 6
    policy_path = save_policy(make_wave_policy("fr3", 0.15, 0.25), tmp_path)
    with run_franka_sim(), DeployProcess(policy_path, *DRIVER_ARGUMENTS, "--seconds", duration_s) as deployment:
        summary = deployment.wait_for_exit(0, timeout_s=120)
    positions, targets = read_tracking(summary)
    assert summary["seconds"] >= duration_s
    assert np.ptp(positions, axis=0).min() > 0.25
    assert np.abs(positions - targets).max() < 0.06


def test_target_steps_cause_no_reflex(tmp_path):
    policy_path = save_policy(make_wave_policy("fr3", 0.3, 0.3, square=True), tmp_path)
    with run_franka_sim(), DeployProcess(policy_path, *DRIVER_ARGUMENTS, "--seconds", 5) as deployment:
        positions, _ = read_tracking(deployment.wait_for_exit(0))
    assert np.ptp(positions, axis=0).min() > 0.5


def test_arming_recovers_from_the_reflex_of_a_stalled_loop(policy_path):
    with run_franka_sim():
        with DeployProcess(policy_path, *DRIVER_ARGUMENTS) as deployment:
            deployment.wait_for_log("policy")
            os.kill(deployment.get_pid("loop_process"), signal.SIGSTOP)
            assert "the loop has hung" in deployment.wait_for_exit(1)["cause"]
        with DeployProcess(policy_path, *DRIVER_ARGUMENTS, "--seconds", 1) as deployment:
            assert deployment.wait_for_exit(0)["seconds"] >= 1


def test_lost_connection_is_a_fault(policy_path):
    with run_franka_sim() as server, DeployProcess(policy_path, *DRIVER_ARGUMENTS) as deployment:
        deployment.wait_for_log("policy")
        server.kill()
        assert "the FR3 stopped" in deployment.wait_for_exit(1)["cause"]


def test_absent_robot_gives_one_error(policy_path):
    assert "cannot connect to an FR3" in run_expecting_error("deploy", policy_path, *DRIVER_ARGUMENTS)
