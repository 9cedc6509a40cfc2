"""Deployments without a fault, through real rclpy."""

import json
import os
import pty
import signal
from pathlib import Path

import numpy as np
import pytest

from jointloop.drivers.unitree_go1 import protocol
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy

from support.deployment import TRAJECTORY_PERIOD_MS, DeployProcess, InstrumentedGo1, start_go1_deployment
from support.helpers import count_recorded_messages, get_stamps_ns, read_bag, wait_until
from support.ros_graph import call_trigger_service, open_spinning_node, record_messages


def test_go1_stands_up_tracks_its_command_and_is_lowered(long):
    duration_s = 60 if long else 6
    options = ("--arm", "--command", "0.5,0,0", "--seconds", duration_s + 2)
    with InstrumentedGo1(heading=2.8) as robot, start_go1_deployment(robot, *options) as deployment:
        assert robot.frame.q[2] < -2.721  # the calf is folded beyond the SDK's range
        summary = deployment.wait_for_exit(0, timeout_s=120)

    times_ms, heights, speeds = np.array(robot.trajectory).T
    walk_start_ms = times_ms[np.argmax(speeds > 0.4)]
    assert walk_start_ms < 8000
    samples_per_second = 1000 // TRAJECTORY_PERIOD_MS
    steady_speeds = speeds[times_ms >= walk_start_ms + 1000][: duration_s * samples_per_second]
    assert steady_speeds.reshape(duration_s, samples_per_second).mean(1) == pytest.approx(0.5, abs=0.07)
    assert max(heights[0], heights[-1]) < 0.15
    assert robot.is_damped

    bag = read_bag(summary["bag"])
    assert len(bag["/joint_states"]) == len(bag["/imu"]) == summary["samples"]
    assert len(bag["/actions"]) >= summary["actions"] > 50 * duration_s
    assert set(np.diff(get_stamps_ns(bag["/joint_states"])) % 10**6) == {0}
    assert json.loads(bag["/policy"][0].data)["sha256"] == load_policy("go1-walk").digest
    assert any((gains.position == 20).all() and (gains.velocity == 0.5).all() for gains in bag["/joint_gains"])
    states = [message.status[0].values[0].value for message in bag["/diagnostics"]]
    assert states == ["passive", "ramp", "hold", "policy", "halt", "lower", "passive"]
    assert summary["fault_code"] is None


def test_hardware_stays_passive_until_the_remote_arms_commands_and_stops_it():
    def set_remote(*buttons, forward=0.0):
        robot.state["remote"] = list(protocol.REMOTE.pack(protocol.make_button_mask(*buttons), 0, 0, 0, 0, forward))

    with InstrumentedGo1() as robot, start_go1_deployment(robot) as deployment:
        wait_until(lambda: len(robot.damping_flags) > 2500)
        assert all(robot.damping_flags)
        set_remote("R1", "start")
        deployment.wait_for_log("policy")
        set_remote(forward=1.0)
        wait_until(lambda: robot.frame.lin_vel[0] > 0.8)
        set_remote("R1", "select")
        assert "remote" in deployment.wait_for_log("passive: stop")
        deployment.process.terminate()
        deployment.wait_for_exit(0)


def test_wrong_quaternion_order_prevents_arming():
    def encode_scalar_last(_):
        state = robot.state.copy()
        state["quaternion"] = np.roll(state["quaternion"], -1)
        return protocol.encode_packet(state)

    # At this heading the error looks like a small tilt, not like a fall.
    with (
        open_spinning_node() as node,
        InstrumentedGo1(heading=0.5) as robot,
        start_go1_deployment(robot) as deployment,
    ):
        robot.packet_filter = encode_scalar_last
        deployment.wait_for_log("passive")
        wait_until(lambda: len(robot.damping_flags) > 1500)
        assert "disagree about gravity" in call_trigger_service(node, "arm").message
        assert all(robot.damping_flags)


def get_middleware_priorities(pid):
    """Return the real-time priorities of the Fast DDS threads of a process."""
    name_files = Path(f"/proc/{pid}/task").glob("*/comm")
    thread_ids = [int(path.parent.name) for path in name_files if path.read_text().startswith("dds.")]
    return [os.sched_getparam(thread_id).sched_priority for thread_id in thread_ids]


def test_cmd_vel_joy_services_and_diagnostics_work_in_a_namespace():
    with (
        DeployProcess("go1-walk", "--driver", "mujoco", "--namespace", "dog") as deployment,
        open_spinning_node("/dog") as node,
    ):
        from diagnostic_msgs.msg import DiagnosticArray
        from geometry_msgs.msg import Twist, TwistStamped, Vector3
        from sensor_msgs.msg import Joy

        speeds = record_messages(node, TwistStamped, "base_velocity", lambda message: message.twist.linear.x)
        statuses = record_messages(node, DiagnosticArray, "/diagnostics", lambda message: message.status[0])

        def wait_for_speed(expected_speed):
            speeds.clear()
            wait_until(lambda: len(speeds) > 25 and abs(np.mean(speeds[-25:]) - expected_speed) < 0.12)

        def assert_tracked_until_expiry(topic, message, expected_speed):
            publisher = node.create_publisher(type(message), topic, 10)
            timer = node.create_timer(0.05, lambda: publisher.publish(message))
            wait_for_speed(expected_speed)
            timer.cancel()
            wait_for_speed(0.0)

        deployment.wait_for_log("policy")
        assert_tracked_until_expiry("cmd_vel", Twist(linear=Vector3(x=5.0)), 1.0)
        assert_tracked_until_expiry("joy", Joy(axes=[0.0, -1.0, 0.0, 0.0], buttons=[0, 0, 0, 0, 1]), -1.0)

        values = {entry.key: entry.value for entry in statuses[-1].values}
        assert statuses[-1].name == "/dog/bridge_node"
        assert (values["state"], values["fault_code"]) == ("policy", "")
        assert float(values["loop_hz"]) > 0
        for module_name in ("policy_node", "bridge_node"):
            priorities = get_middleware_priorities(deployment.get_pid(module_name))
            assert {priority > 0 for priority in priorities} == {values["real_time"] == "True"}

        assert "not passive" in call_trigger_service(node, "arm").message
        assert call_trigger_service(node, "stop").success
        deployment.wait_for_log("passive: stop")
        assert call_trigger_service(node, "arm").success
        deployment.wait_for_log("policy", count=2)
        deployment.process.send_signal(signal.SIGINT)
        assert deployment.wait_for_exit(0)["state"] == "passive"


def test_keyboard_sets_the_command_and_triggers_the_emergency_stop():
    keyboard, terminal = pty.openpty()
    with DeployProcess("go1-walk", "--driver", "mujoco", "--keyboard", "--bag", "bag", stdin=terminal) as deployment:
        deployment.wait_for_log("policy")
        os.write(keyboard, b"wwwq")
        deployment.wait_for_log("vx 0.3 m/s, vy 0.0 m/s, yaw 0.1")
        action_count = count_recorded_messages("bag", "/actions")
        wait_until(lambda: count_recorded_messages("bag", "/actions") > action_count + 25)
        os.write(keyboard, b"x")
        assert "emergency stop" in deployment.wait_for_exit(1)["cause"]
    assert any(message.twist.angular.z > 0 for message in read_bag("bag")["/command"])
    os.close(keyboard)
    os.close(terminal)


def test_walking_policy_runs_on_a_go1_with_a_fixed_base():
    with (
        InstrumentedGo1(robot=load_robot("go1").with_fixed_base()) as robot,
        start_go1_deployment(robot, "--arm", "--seconds", 1) as deployment,
    ):
        assert deployment.wait_for_exit(0)["state"] == "passive"
