"""Recording through the bridge, and the workflow from a recording to a calibrated policy."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jointloop.model.robot import load_robot

from support.deployment import InstrumentedGo1
from support.franka_rig import run_franka_sim
from support.helpers import (
    JOINTLOOP_COMMAND,
    read_bag,
    require_dependency,
    run_cli,
    run_expecting_error,
    run_json,
    wait_until,
)
from support.ros_graph import call_trigger_service, open_spinning_node

FRANKA_OPTIONS = ("--driver", "franka", "--address", "127.0.0.1")
RECORD_IN_MUJOCO = ("record", "fr3", "--driver", "mujoco", "--seconds", "2")


def run_patched_cli(patch_source, *arguments):
    """Run the CLI in a subprocess after `patch_source`, which can use the names `np` and `plan`."""
    script = "\n".join(
        [
            "from jointloop.cli.main import main",
            "import numpy as np",
            "from jointloop.sysid import plan",
            patch_source,
            "main()",
        ]
    )
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


def test_calibrated_policy_halves_the_sim_to_real_error_on_franka_sim(long):
    """This is the workflow of docs/identify.md, on an arm whose armature and friction differ from its description."""
    nominal = load_robot("fr3")
    real_robot = nominal.changed(
        armature=2.5 * np.array(nominal.armature), friction=1.8 * np.array(nominal.friction), damping=1.5
    )
    gains = ("--kp", 80, "--kd", 6)
    with run_franka_sim(real_robot):
        run_cli("record", "fr3", *FRANKA_OPTIONS, "--arm", *gains, "--seconds", 6, "--out", "bag")
        fit = run_json("fit", "fr3", "bag", "--out", "fit")
        assert fit["error"]["check"]["position_rms"] < fit["error"]["unfitted_check"]["position_rms"] / 5

    step_options = () if long else ("--steps", 20_000)
    goal_options = ("--goal", "0.5,-0.3,0.3,-1.9,-0.5,2.2,0.2", "--seconds", 2)
    comparisons = {}
    for policy, model_options in (("calibrated", ("--fit", "fit")), ("nominal", gains)):
        run_cli("train", "joint-reach", *model_options, *step_options, "--out", policy)
        with run_franka_sim(real_robot):
            run_cli("deploy", policy, *FRANKA_OPTIONS, "--arm", *goal_options, "--bag", f"{policy}-bag")
        comparisons[policy] = run_json("compare", policy, f"{policy}-bag")
        print(policy, comparisons[policy]["error"])
    assert comparisons["calibrated"]["error"] <= comparisons["nominal"]["error"] / 2
    assert comparisons["calibrated"]["oscillation"] is False
    assert run_json("inspect", "calibrated")["made"]["fit"] == fit
    assert "another policy file" in run_expecting_error("compare", "nominal", "calibrated-bag")
    assert "runs with no other gains" in run_expecting_error("deploy", "calibrated", "--driver", "mujoco", "--kp", 120)


def test_interrupted_grid_resumes_without_losing_data():
    require_dependency("rclpy")
    command = [*RECORD_IN_MUJOCO, "--kp", "100", "--kp", "40", "--kd", "4", "--out", "grid"]
    with subprocess.Popen([*JOINTLOOP_COMMAND, *command], stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: Path("grid/kp100_kd4/metadata.yaml").exists())
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    first_bag_content = Path("grid/kp40_kd4/bag_0.mcap").read_bytes()
    assert "another grid" in run_expecting_error(*command, "--amplitude", 0.1)
    assert "recording 1 of" not in run_cli(*command).stderr
    assert Path("grid/kp40_kd4/bag_0.mcap").read_bytes() == first_bag_content
    assert len(list(Path("grid").glob("interrupted-*/bag_0.mcap"))) == 1
    assert run_json("fit", "fr3", "grid", "--out", "fit")["error"]["check"]["position_rms"] < 2e-4


def test_grid_stops_at_the_setting_that_oscillates():
    """A ripple on the wrist's target simulates a resonance: only stiff gains turn it into an oscillation."""
    require_dependency("rclpy")
    add_ripple = """
generate_smooth_excitation = plan.generate_excitation
ripple = 0.012 * np.outer((-1) ** np.arange(150), np.arange(7) == 6)
plan.generate_excitation = lambda *arguments: generate_smooth_excitation(*arguments) + ripple
"""
    gains = ("--kp", "20", "--kp", "300", "--kp", "400", "--kd", "4")
    result = run_patched_cli(add_ripple, *RECORD_IN_MUJOCO, *gains, "--amplitude", "0.03", "--out", "grid")
    assert result.returncode == 1, result.stderr
    assert "stopped at kp300_kd4: fr3_joint7 oscillated" in result.stderr
    assert json.loads(Path("grid/grid.json").read_text())["done"] == ["kp20_kd4"]
    assert not Path("grid/kp400_kd4").exists()


def test_sysid_node_records_a_hanging_go1_after_start_and_publishes_the_fit():
    with open_spinning_node() as node, InstrumentedGo1(robot=load_robot("go1").with_fixed_base()) as robot:
        from std_msgs.msg import String

        from jointloop.nodes import ros

        def record_strings(topic):
            texts = []
            node.create_subscription(String, topic, lambda message: texts.append(message.data), ros.LATCHED_QOS)
            return texts

        progress = record_strings("/sysid_node/progress")
        results = record_strings("/sysid_node/result")
        parameters = {
            "robot": "go1",
            "driver": "go1",
            "address": robot.address,
            "hanging": "true",
            "seconds": 3,
            "out": "sysid",
        }
        command = [sys.executable, "-m", "jointloop.nodes.sysid_node", *ros.DEFAULT_ROS_ARGUMENTS]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={value}"]
        with subprocess.Popen(command) as process:
            try:
                assert "nothing moves" in wait_until(lambda: progress)[0]
                assert not robot.damping_flags  # it has one entry for each command that arrived
                assert call_trigger_service(node, "/sysid_node/start").success
                wait_until(lambda: results or process.poll() is not None, timeout_s=90)
            finally:
                process.terminate()
    fit = json.loads(results[0])
    assert fit == json.loads(Path("sysid/fit/fit.json").read_text())
    assert fit["parameters"]["kp"] == pytest.approx([20] * 12, rel=0.1)
    assert fit["parameters"]["delay_s"] < 0.004
    assert any("recording 1 of 1" in line for line in progress)
    assert read_bag("sysid/bag")["/diagnostics"][-1].status[0].values[0].value == "passive"


def test_failed_recording_is_kept_and_does_not_block_a_retry():
    """In the first attempt, friction that the robot's description lacks blocks the joints."""
    require_dependency("rclpy")
    add_friction = """
build_policy = plan.build_excitation_policy
plan.build_excitation_policy = lambda robot, *arguments: build_policy(robot.changed(friction=200.0), *arguments)
"""
    command = [*RECORD_IN_MUJOCO, "--out", "bag"]
    result = run_patched_cli(add_friction, *command)
    assert result.returncode == 1, result.stderr
    assert "finished" not in result.stdout
    assert "bag.failed-1" in result.stderr
    assert read_bag("bag.failed-1")["/joint_states"]
    assert run_json(*command)["finished"]
    assert sorted(path.name for path in Path("bag").iterdir()) == ["bag_0.mcap", "metadata.yaml"]
    assert "never overwritten" in run_expecting_error(*command)
