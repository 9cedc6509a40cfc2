"""What a deployment checks before any node starts, and how its processes start and end."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from jointloop.bringup.deployment import reserve_namespace
from jointloop.errors import InputError
from jointloop.utils.locks import acquire_named_lock
from jointloop.utils.outputs import reserve_directory
from jointloop.utils.processes import is_process_dead, make_python_command

from support.helpers import ROOT, require_dependency, run_expecting_error, wait_until


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["--driver", "go1"], "no default address"),
        (["--driver", "franka"], "no default address"),
        (["--driver", "go1", "--address", "robot"], "IPv4"),
        (["--driver", "mujoco", "--address", "127.0.0.1"], "takes no address"),
        (["--driver", "mujoco", "--command", "3,0,0"], "trained for vx from -1 to 1"),
        (["--driver", "mujoco", "--command", "0.5"], "not 1 numbers"),
        (["--driver", "mujoco", "--bag", ROOT / "config"], "never overwritten"),
        (["--driver", "topics", "--address", "franka_ros2"], "is not the fr3"),
    ],
)
def test_invalid_option_is_refused_before_anything_is_written(arguments, expected_error):
    assert expected_error in run_expecting_error("deploy", "go1-walk", *arguments)
    assert not list(Path().iterdir())


def test_bag_that_is_reserved_or_cannot_be_created_is_refused_with_one_message():
    command = ("deploy", "joint-reach", "--driver", "mujoco", "--seconds", 0.2, "--bag")
    with reserve_directory(Path("bag")):
        assert "another command is working in bag" in run_expecting_error(*command, "bag")
        assert Path("bag").is_dir()
    assert "cannot write /proc/bag" in run_expecting_error(*command, "/proc/bag")


def test_namespace_is_reserved_for_one_deployment_before_its_bridge_starts():
    with reserve_namespace("/dog"), reserve_namespace("/"), pytest.raises(InputError, match="already runs"):
        reserve_namespace("/dog")
    reserve_namespace("/dog").close()


def test_deployment_modules_import_neither_torch_nor_a_simulator():
    require_dependency("rclpy")
    module_names = (
        "nodes.bridge_node",
        "nodes.policy_node",
        "bridge.loop_process",
        "bridge.recorder_process",
        "drivers.unitree_go1.driver",
        "cli.commands",
    )
    code = "".join(f"import jointloop.{name};" for name in module_names) + "import sys; print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"torch", "mujoco", "onnx", "gymnasium", "matplotlib"} & set(result.stdout.split())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_robot_processes_of_a_launch_end_after_the_bridge_and_leave_no_orphan(signal_number):
    """The outer shell stands for the launch. SIGKILL goes to that shell alone, and the other signals to its group."""
    lock_name = f"bridge {os.getpid()}"
    simulator_command = ["sh", "-c", "sleep 100 & echo $!; wait"]  # like `gz sim`, it forwards no signal
    wrapper_command = [*make_python_command("jointloop.bringup.deferred_stop"), lock_name, *simulator_command]
    with acquire_named_lock(lock_name, "the lock is held") as bridge_lock:
        launch = subprocess.Popen(
            ["sh", "-c", '"$@"; exit', "sh", *wrapper_command], stdout=subprocess.PIPE, start_new_session=True
        )
        simulator_pid = int(launch.stdout.readline())
        send_signal = os.kill if signal_number == signal.SIGKILL else os.killpg
        send_signal(launch.pid, signal_number)
        time.sleep(0.3)
        assert not is_process_dead(simulator_pid)
        bridge_lock.close()
        launch.communicate(timeout=20)
    wait_until(lambda: is_process_dead(simulator_pid))
