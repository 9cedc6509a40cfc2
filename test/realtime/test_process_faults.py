"""Faults that need real processes: deaths, signals, stalls and ROS traffic, mostly on a walking emulated Go1."""

import contextlib
import importlib
import os
import resource
import signal
import socket
import time
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from jointloop.bridge.faults import FaultCode
from jointloop.drivers.unitree_go1 import protocol
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy
from jointloop.utils.processes import is_process_dead

from support.deployment import TRAJECTORY_PERIOD_MS, DeployProcess, InstrumentedGo1, start_go1_deployment
from support.helpers import get_stamps_ns, make_wave_policy, read_bag, run_expecting_error, save_policy, wait_until
from support.loop_harness import save_fast_ramp_policy
from support.ros_graph import call_trigger_service, open_spinning_node, record_messages

WITH_SHIPPED_RAMP_SPEED = pytest.mark.parametrize("walking_go1", ["go1-walk"], indirect=True)


@pytest.fixture
def node():
    """Request it before `walking_go1`: creating a node holds the GIL for longer than the emulator may be silent."""
    with open_spinning_node() as node:
        importlib.import_module("diagnostic_msgs.msg")
        yield node


@pytest.fixture
def walking_go1(request):
    """The emulator and its deployment. The ramp is faster than the shipped one, unless the test names a policy."""
    policy = getattr(request, "param", None) or save_fast_ramp_policy("go1-walk")
    arguments = ("--arm", "--command", "0.4,0,0", "--bag", "bag")
    with InstrumentedGo1() as robot, start_go1_deployment(robot, *arguments, policy=policy) as deploy:
        deploy.wait_for_log("policy")
        deploy.get_pid("deploy")
        wait_until(lambda: robot.frame.lin_vel[0] > 0.3)
        yield robot, deploy


def assert_faulted(robot, deploy, expected_code, expected_cause):
    """Check the log and the summary, and that the robot got only damping from the fault on. Return the summary."""
    assert expected_cause in deploy.wait_for_log("fault")
    robot.plant.model.dof_damping[6:] = 100  # The bridge waits until the robot is still, and it would sink for 3 s.
    summary = deploy.wait_for_exit(1)
    assert (summary["state"], summary["fault_code"]) == ("fault", expected_code)
    assert expected_cause in summary["cause"]
    assert robot.is_damped
    assert [is_damped for is_damped, _ in groupby(robot.damping_flags)] == [True, False, True]
    return summary


def assert_lowered(robot, deploy, expected_cause):
    assert expected_cause in deploy.wait_for_log("passive:")
    assert robot.base_height < 0.15
    heights_m = np.array(robot.trajectory)[:, 1]
    vertical_speeds_m_s = np.diff(heights_m) / (TRAJECTORY_PERIOD_MS / 1000)
    assert vertical_speeds_m_s.min() > -0.6  # A drop would reach -1.5 m/s.
    wait_until(lambda: robot.is_damped)


def stall_recorder():
    """Block the recorder on a named pipe at the path of its next metadata file, and return that path."""
    fifo_path = Path("bag/.metadata.partial")
    while not fifo_path.is_fifo():
        with contextlib.suppress(FileExistsError):
            os.mkfifo(fifo_path)
    return fifo_path


@pytest.mark.parametrize(
    ("module_name", "signal_number", "expected_code", "expected_cause"),
    [
        ("policy_node", signal.SIGKILL, FaultCode.ACTION_TIMEOUT, "the policy node's actions have expired"),
        ("policy_node", signal.SIGSTOP, FaultCode.ACTION_TIMEOUT, "the policy node's actions have expired"),
        ("loop_process", signal.SIGKILL, FaultCode.LOOP_DIED, "the loop was killed by SIGKILL"),
        ("loop_process", signal.SIGSTOP, FaultCode.LOOP_TIMEOUT, "the loop has hung"),
        ("loop_process", signal.SIGHUP, FaultCode.LOOP_INTERRUPTED, "the loop received SIGHUP"),
        ("recorder_process", signal.SIGKILL, FaultCode.RECORDER_FAILED, "the recorder has stopped"),
        ("recorder_process", signal.SIGSTOP, FaultCode.RECORDER_FAILED, "the recorder has stopped"),
        ("bridge_node", signal.SIGSTOP, FaultCode.ACTION_TIMEOUT, "the bridge node is silent"),
    ],
)
def test_a_process_that_dies_or_hangs_is_a_fault(
    walking_go1, module_name, signal_number, expected_code, expected_cause
):
    robot, deploy = walking_go1
    os.kill(deploy.get_pid(module_name), signal_number)
    assert_faulted(robot, deploy, expected_code, expected_cause)
    assert len(read_bag("bag")["/joint_states"]) > 1000


def test_the_loop_damps_the_robot_and_exits_when_the_bridge_node_is_killed(walking_go1):
    robot, deploy = walking_go1
    os.kill(deploy.get_pid("bridge_node"), signal.SIGKILL)
    deploy.wait_for_exit(1)
    assert "the bridge node was killed by SIGKILL" in deploy.wait_for_log("error")
    assert robot.is_damped
    assert read_bag("bag")["/diagnostics"][-1].status[0].message == "the bridge node has died"


@pytest.mark.parametrize(
    ("signal_number", "expected_cause", "expected_status"),
    [
        (signal.SIGINT, "SIGINT", 0),
        (signal.SIGHUP, "SIGHUP", 0),
        (signal.SIGKILL, "has died", -signal.SIGKILL),
        (signal.SIGSTOP, "is suspended", 0),
    ],
)
@WITH_SHIPPED_RAMP_SPEED
def test_a_signal_to_the_deploy_command_lowers_the_robot(walking_go1, signal_number, expected_cause, expected_status):
    robot, deploy = walking_go1
    deploy.process.send_signal(signal_number)
    assert_lowered(robot, deploy, expected_cause)
    deploy.process.send_signal(signal.SIGCONT)
    deploy.wait_for_exit(expected_status)


@WITH_SHIPPED_RAMP_SPEED
def test_a_second_ctrl_c_is_an_emergency_stop(walking_go1):
    robot, deploy = walking_go1
    deploy.process.send_signal(signal.SIGINT)
    deploy.wait_for_log("lower")
    deploy.process.send_signal(signal.SIGINT)
    assert_faulted(robot, deploy, FaultCode.EMERGENCY_STOP, "emergency stop by a second Ctrl-C")


def test_a_full_disk_is_a_fault_and_leaves_a_readable_bag(walking_go1):
    robot, deploy = walking_go1
    max_file_size = Path("bag/bag_0.mcap").stat().st_size + 100_000
    resource.prlimit(deploy.get_pid("recorder_process"), resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
    assert_faulted(robot, deploy, FaultCode.RECORDER_FAILED, "the recorder cannot write")
    assert (np.diff(get_stamps_ns(read_bag("bag")["/joint_states"])) > 0).all()


def test_a_disk_stall_of_seconds_neither_stops_the_policy_nor_loses_a_sample(walking_go1):
    robot, deploy = walking_go1
    fifo_path = stall_recorder()
    final_command_count = len(robot.damping_flags) + 2500
    wait_until(lambda: len(robot.damping_flags) > final_command_count)
    assert deploy.log_lines[-1] == "policy"
    assert fifo_path.read_text()

    robot.state["remote"] = list(protocol.REMOTE.pack(protocol.make_button_mask("L2", "B"), *[0] * 5))
    summary = assert_faulted(robot, deploy, FaultCode.EMERGENCY_STOP, "emergency stop from the remote")
    messages = read_bag("bag")
    assert summary["samples"] == len(messages["/joint_states"])
    assert messages["/diagnostics"][-1].status[0].message == "emergency stop from the remote"


def test_a_run_fails_if_the_end_of_its_bag_is_never_written():
    with DeployProcess("joint-reach", "--driver", "mujoco", "--seconds", 0.3, "--bag", "bag") as deploy:
        deploy.wait_for_log("ramp")
        loop_pid = deploy.get_pid("loop_process")
        recorder_pid = deploy.get_pid("recorder_process")
        stall_recorder()
        wait_until(lambda: is_process_dead(loop_pid))
        os.kill(recorder_pid, signal.SIGKILL)
        assert "the bag lacks its end" in deploy.wait_for_exit(1)["cause"]


def test_a_second_deployment_is_refused_and_a_foreign_action_is_a_fault(node, walking_go1):
    from sensor_msgs.msg import JointState

    robot, deploy = walking_go1
    options = ("--driver", "go1", "--address", robot.address, "--arm", "--bag", "other", "--namespace", "other")
    assert "another control client" in run_expecting_error("deploy", "go1-walk", *options)
    assert deploy.log_lines[-1] == "policy"

    publisher = node.create_publisher(JointState, "actions", 10)
    node.create_timer(0.02, lambda: publisher.publish(JointState(name=protocol.JOINTS, position=[0.0] * 12)))
    assert_faulted(robot, deploy, FaultCode.OTHER_CONTROL_CLIENT, "another control client")


def test_deployment_is_refused_while_another_program_holds_an_sdk_port():
    with InstrumentedGo1() as robot, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other_client:
        other_client.bind(("127.0.0.1", 8090))
        error_message = run_expecting_error("deploy", "go1-walk", "--driver", "go1", "--address", robot.address)
        assert "another control client" in error_message
        assert not robot.damping_flags


@pytest.mark.parametrize("interface", ["service", "topic"])
def test_an_emergency_stop_over_ros_is_a_fault_whose_code_reaches_diagnostics(node, walking_go1, interface):
    from diagnostic_msgs.msg import DiagnosticArray
    from std_msgs.msg import Bool

    def get_fault_code(message):
        return next(item.value for item in message.status[0].values if item.key == "fault_code")

    robot, deploy = walking_go1
    fault_codes = record_messages(node, DiagnosticArray, "/diagnostics", get_fault_code)
    wait_until(lambda: fault_codes)
    if interface == "service":
        assert call_trigger_service(node, "emergency_stop").success
    else:
        publisher = node.create_publisher(Bool, "emergency_stop", 10)
        node.create_timer(0.02, lambda: publisher.publish(Bool(data=True)))
    assert_faulted(robot, deploy, FaultCode.EMERGENCY_STOP, f"emergency stop by {interface}")
    assert (fault_codes[0], fault_codes[-1]) == ("", "emergency_stop")


def test_a_wrong_or_truncated_policy_never_reaches_the_robot(tmp_path):
    Path("truncated.onnx").write_bytes(load_policy("go1-walk").model[:20_000])
    arm_policy_path = save_policy(make_wave_policy("fr3", 0.1, 1), tmp_path)
    with InstrumentedGo1() as robot:
        options = ("--driver", "go1", "--address", robot.address, "--arm")
        assert "not a whole ONNX file" in run_expecting_error("deploy", "truncated.onnx", *options)
        assert "not a Go1's" in run_expecting_error("deploy", arm_policy_path, *options)
        time.sleep(0.05)
        assert not robot.damping_flags


def test_a_published_goal_that_collides_is_refused_and_the_arm_holds():
    robot = load_robot("fr3")
    with DeployProcess("joint-reach", "--driver", "mujoco") as deploy, open_spinning_node() as node:
        from sensor_msgs.msg import JointState

        goal_below_the_table = JointState(name=robot.joints, position=(0.0, 1.2, 0.0, -1.9, 0.0, 3.0, 0.8))
        poses = record_messages(node, JointState, "joint_states", lambda message: message.position)
        deploy.wait_for_log("wait: no goal")
        publisher = node.create_publisher(JointState, "goal", 10)
        node.create_timer(0.1, lambda: publisher.publish(goal_below_the_table))
        deploy.wait_for_log("a goal is refused: the straight path", count=2)
        deploy.process.send_signal(signal.SIGINT)
        deploy.wait_for_exit(0)
    assert np.abs(np.array(poses) - robot.default_pose).max() < 1e-3
