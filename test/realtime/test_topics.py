"""The topics driver, against robots on real rclpy whose joints come in a new order in every message."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jointloop.model.robot import load_robot

from support.deployment import DeployProcess
from support.helpers import (
    ROOT,
    count_recorded_messages,
    get_stamps_ns,
    make_wave_policy,
    read_bag,
    run_cli,
    save_policy,
    wait_until,
)
from support.ros_graph import call_trigger_service, open_spinning_node, record_messages
from support.topics_files import ARM_TOPICS, BALANCER_TOPICS, QUADRUPED_TOPICS

DRIVER_OPTIONS = ("--driver", "topics", "--address", "topics.yaml")


@contextlib.contextmanager
def run_robot(*arguments):
    """Run `support/topics_robot.py` with `arguments`, and yield its process."""
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    process = subprocess.Popen([sys.executable, ROOT / "test/support/topics_robot.py", *arguments], env=environment)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def arm_policy(tmp_path):
    """The path of a sine policy for the FR3. Its topics file and `controllers.yaml` are in the working directory."""
    Path("topics.yaml").write_text(ARM_TOPICS)
    policy_path = save_policy(make_wave_policy("fr3", 0.15, 0.5), tmp_path)
    run_cli("controllers", policy_path, "--out", "controllers.yaml")
    return policy_path


def test_arm_follows_targets_through_a_controller_and_its_silence_is_a_fault(arm_policy):
    with (
        run_robot("controllers.yaml") as robot,
        DeployProcess(arm_policy, *DRIVER_OPTIONS, "--arm", "--bag", "bag") as deployment,
    ):
        deployment.wait_for_log("policy")
        wait_until(lambda: count_recorded_messages("bag", "/actions") > 125)
        robot.send_signal(signal.SIGSTOP)
        assert "the robot is silent" in deployment.wait_for_exit(1)["cause"]
    q = np.array([message.position for message in read_bag("bag")["/joint_states"]])[-500:]
    assert np.ptp(q, axis=0) == pytest.approx(0.3, abs=0.08)
    assert q.mean(0) == pytest.approx(load_robot("fr3").default_pose, abs=0.03)


def test_run_continues_across_a_clock_step_and_reports_its_true_rate(arm_policy):
    options = ("--arm", "--seconds", 1.5, "--bag", "bag")
    with DeployProcess(arm_policy, *DRIVER_OPTIONS, *options) as deployment, run_robot("controllers.yaml") as robot:
        deployment.wait_for_log("policy")
        robot.send_signal(signal.SIGUSR2)
        summary = deployment.wait_for_exit(0)
    assert summary["state"] == "passive"
    assert summary["seconds"] == pytest.approx(1.5, abs=0.2)
    times_s = 1e-9 * get_stamps_ns(read_bag("bag")["/joint_states"])
    assert np.diff(times_s).max() < 0.05
    assert summary["loop_hz"] == pytest.approx((len(times_s) - 1) / np.ptp(times_s), rel=0.05)


def test_only_an_active_controller_is_armed_and_its_deactivation_is_a_fault(arm_policy):
    with run_robot("controllers.yaml", "inactive") as robot, DeployProcess(arm_policy, *DRIVER_OPTIONS) as deployment:
        with open_spinning_node() as node:
            wait_until(lambda: "/jointloop_controller is inactive" in call_trigger_service(node, "arm").message)
            assert "ramp" not in deployment.log_lines
            robot.send_signal(signal.SIGUSR1)
            wait_until(lambda: call_trigger_service(node, "arm").success)
        deployment.wait_for_log("policy")
        robot.send_signal(signal.SIGUSR1)
        assert "/jointloop_controller is" in deployment.wait_for_exit(1)["cause"]


def test_neither_a_silent_robot_nor_a_controller_with_other_gains_is_armed(arm_policy):
    Path("other").mkdir()
    other_policy = save_policy(make_wave_policy(load_robot("fr3").changed(kp=90), 0.1, 0.5), Path("other"))
    run_cli("controllers", other_policy, "--out", "other_controllers.yaml")
    with DeployProcess(arm_policy, *DRIVER_OPTIONS) as deployment, open_spinning_node() as node:
        wait_until(lambda: "silent on /robot/joints" in call_trigger_service(node, "arm").message)
        with run_robot("other_controllers.yaml"):
            expected_error = "gains.fr3_joint1.p = 90.0, and the policy needs 120.0"
            wait_until(lambda: expected_error in call_trigger_service(node, "arm").message)
        assert "ramp" not in deployment.log_lines


def test_torque_commands_end_at_zero_when_the_loop_dies(tmp_path):
    Path("topics.yaml").write_text(QUADRUPED_TOPICS)
    go1 = load_robot("go1")
    robot = go1.changed(control_hz=250, safety=go1.safety.changed(safe_kd=[1.0] * 12))
    policy_path = save_policy(make_wave_policy(robot, 0.05, 1), tmp_path)
    with (
        run_robot("go1"),
        DeployProcess(policy_path, *DRIVER_OPTIONS, "--arm") as deployment,
        open_spinning_node() as node,
    ):
        from sensor_msgs.msg import JointState

        deployment.wait_for_log("policy")
        torques = record_messages(node, JointState, "/robot/commands", lambda message: np.abs(message.effort).max())
        wait_until(lambda: torques and torques[-1] > 2)
        os.kill(deployment.get_pid("loop_process"), signal.SIGKILL)
        assert "SIGKILL" in deployment.wait_for_exit(1)["cause"]
        assert torques[-1] == 0


def test_balancing_robot_stops_without_its_policy_node_and_stays_upright_until_released():
    def read_speed(joint_state):
        wheel_radius_m = 0.1
        return wheel_radius_m * np.mean(joint_state.velocity)

    def read_tilt(imu):
        return 2 * np.arcsin(np.hypot(imu.orientation.x, imu.orientation.y))

    Path("topics.yaml").write_text(BALANCER_TOPICS)
    with (
        run_robot("evobot"),
        DeployProcess("evobot-drive", *DRIVER_OPTIONS, "--arm", "--command", "1.2,0,0.5") as deployment,
        open_spinning_node() as node,
    ):
        from sensor_msgs.msg import Imu, JointState

        speeds = record_messages(node, JointState, "/joint_states", read_speed)
        tilts = record_messages(node, Imu, "/imu", read_tilt)
        wait_until(lambda: speeds and speeds[-1] > 1.0)
        assert not call_trigger_service(node, "release").success
        os.kill(deployment.get_pid("policy_node"), signal.SIGKILL)
        deployment.wait_for_log("while it can, the bridge goes on balancing")
        wait_until(lambda: np.abs(speeds[-100:]).max() < 0.1)
        assert deployment.process.poll() is None
        assert max(tilts) < 0.45
        wait_until(lambda: call_trigger_service(node, "release").success)
        assert deployment.wait_for_exit(1)["state"] == "fault"
