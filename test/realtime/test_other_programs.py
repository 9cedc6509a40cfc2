"""No other program can stop a deployed robot by accident, and any program can stop it on purpose."""

import os
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.deployment import DeployProcess
from support.helpers import ROOT, read_bag, require_dependency, run_expecting_error, wait_until
from support.ros_graph import StockPeer, open_spinning_node

NOBODY_UID = 65534
WALK_ARGUMENTS = ("go1-walk", "--driver", "mujoco", "--command", "0.4,0,0")
REACH_ARGUMENTS = ("joint-reach", "--driver", "mujoco", "--seconds", 0.2)
REACH_PARAMETERS = ("-p", "policy:=joint-reach", "-p", "driver:=mujoco")
NAMESPACE_ERROR = "a bridge already runs in this ROS namespace"


def assert_still_walking(deployment):
    assert [line for line in deployment.log_lines if line.startswith(("policy", "halt", "fault"))] == ["policy"]


def start_node(name, *arguments):
    """Start the executable that `ros2 run jointloop NAME` would."""
    command = [sys.executable, ROOT / "scripts/nodes" / name, "--ros-args", "--disable-external-lib-logs", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def get_other_uid():
    """Return another user's ID, or None if this process cannot switch to one."""
    has_all_uids = "4294967295" in Path("/proc/self/uid_map").read_text()
    return NOBODY_UID if os.geteuid() == 0 and has_all_uids else None


def test_subscribers_and_floods_do_not_disturb_a_go1_and_any_user_can_stop_it():
    with (
        StockPeer() as peer,
        StockPeer(uid=get_other_uid()) as other_user,
        DeployProcess(*WALK_ARGUMENTS, "--bag", "bag") as deployment,
    ):
        peer.call("add_participants", 8)
        other_user.call("create_stop_publisher", "button", False)
        deployment.wait_for_log("policy")  # the participants have now existed for several seconds
        assert len(peer.call("subscribe_participants")) == 8
        assert_still_walking(deployment)

        floods = (
            ["cmd_vel"],
            ["emergency_stop"],
            ["joy", "command", "command_axes", "goal_in_use", "arm", "reset", "release"],
        )
        for names in floods:
            peer.call("send_flood", names, 50_000, 1.5)
            assert_still_walking(deployment)

        other_user.call("wait_for_subscriber", "button")
        peer.send_request("send_flood", ["emergency_stop"], 10_000, 1.0)
        time.sleep(0.5)
        other_user.call("publish_stop", "button", True)  # once, among the false messages
        assert deployment.wait_for_exit(1)["cause"] == "emergency stop by topic"
    assert len(read_bag("bag")["/joint_states"]) > 1000  # a run that has armed keeps its bag's name


def test_second_deployment_is_refused_and_the_first_continues():
    with DeployProcess(*WALK_ARGUMENTS, "--bag", "bag") as deployment:
        deployment.wait_for_log("ramp")
        assert NAMESPACE_ERROR in run_expecting_error("deploy", *WALK_ARGUMENTS)
        deployment.wait_for_log("policy")
        assert "bag" in run_expecting_error("deploy", *WALK_ARGUMENTS, "--namespace", "other", "--bag", "bag")
        with start_node("policy_node", "-p", "policy:=go1-walk") as second_policy_node:
            time.sleep(2.0)
            second_policy_node.terminate()
        assert_still_walking(deployment)
        deployment.process.terminate()
        summary = deployment.wait_for_exit(0)
    assert len(read_bag("bag")["/joint_states"]) == summary["samples"]


def test_bridge_that_no_lock_covers_is_detected_by_its_samples():
    with open_spinning_node() as node:
        from sensor_msgs.msg import JointState

        from jointloop.nodes import messages

        publisher = node.create_publisher(JointState, "joint_states", 10)
        sample = messages.make_joint_state(["joint"], 1, messages.make_label("policy", 0))
        node.create_timer(0.02, lambda: publisher.publish(sample))
        assert NAMESPACE_ERROR in run_expecting_error("deploy", *REACH_ARGUMENTS)


def test_steps_of_the_system_clock_do_not_disturb_a_go1():
    require_dependency("a C compiler", shutil.which("cc"))
    library_path = Path("clock_step.so").absolute()
    offset_path = Path("offset").absolute()
    subprocess.run(["cc", "-O", "-shared", "-fPIC", "-o", library_path, ROOT / "test/support/clock_step.c"], check=True)
    offset_path.write_bytes(bytes(8))
    environment = os.environ | {"LD_PRELOAD": str(library_path), "CLOCK_OFFSET_FILE": str(offset_path)}

    with DeployProcess(*WALK_ARGUMENTS, env=environment) as deployment:
        deployment.wait_for_log("policy")
        for offset_s in (3600, -3600, 10**8, 0):
            with offset_path.open("r+b") as offset_file:  # in place, since the processes have it mapped
                offset_file.write(struct.pack("q", offset_s))
            date = subprocess.run(["date", "+%s"], env=environment, capture_output=True, check=True)
            assert int(date.stdout) - time.time() == pytest.approx(offset_s, abs=60)
            time.sleep(0.7)
        assert_still_walking(deployment)
        with StockPeer() as peer:  # discovery still works
            is_accepted, _ = peer.call("call_service", "emergency_stop")
            assert is_accepted
        assert deployment.wait_for_exit(1)["cause"] == "emergency stop by service"


def test_latched_emergency_stop_prevents_arming_and_the_same_command_works_once_it_is_cleared():
    with StockPeer() as peer:
        peer.call("create_stop_publisher", "button", True, True, 10)
        peer.call("publish_stop", "button", True)
        with DeployProcess(*REACH_ARGUMENTS, "--bag", "bag") as deployment:
            summary = deployment.wait_for_exit(1)
        assert summary["cause"] == "emergency stop by topic"
        assert summary["fault_code"] == "emergency_stop"
        assert Path(summary["bag"]).name == "bag.failed-1"
        states = {message.status[0].values[0].value for message in read_bag("bag.failed-1")["/diagnostics"]}
        assert states - {"passive"} == {"fault"}

        peer.call("publish_stop", "button", False)  # the publisher's history still holds the true
        with DeployProcess(*REACH_ARGUMENTS, "--bag", "bag") as deployment:
            deployment.wait_for_exit(0)
        assert "ramp" in deployment.log_lines


def test_reset_is_refused_until_the_latched_emergency_stop_is_cleared():
    with StockPeer() as peer:
        peer.call("create_stop_publisher", "button", True)
        peer.call("publish_stop", "button", True)
        with start_node("bridge_node", *REACH_PARAMETERS) as bridge:
            try:
                for service_name in ("reset", "arm"):
                    is_accepted, message = peer.call("call_service", service_name)
                    assert not is_accepted
                    assert "holds emergency_stop true" in message
                peer.call("publish_stop", "button", False)
                wait_until(lambda: peer.call("call_service", "reset")[0])
            finally:
                bridge.terminate()
        assert bridge.returncode == 0


def test_ctrl_c_during_the_imports_of_a_node_gives_no_traceback():
    require_dependency("rclpy")
    with start_node("bridge_node", *REACH_PARAMETERS) as bridge:
        wait_until(lambda: "numpy" in Path(f"/proc/{bridge.pid}/maps").read_text())
        bridge.send_signal(signal.SIGINT)
        _, stderr = bridge.communicate(timeout=40)
    assert "Traceback" not in stderr
    assert bridge.returncode in (-signal.SIGINT, 0)
