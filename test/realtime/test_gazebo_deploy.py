"""The gazebo driver, and the Gazebo side of the topics that ros_gz carries for a stock `gz sim`."""

import os
import subprocess
import sys

import pytest

from jointloop.bridge.preflight import make_loop_config
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy

from support.deployment import DeployProcess
from support.helpers import ROOT, require_dependency, require_gazebo, run_cli, run_json


@pytest.fixture(autouse=True)
def _require_gazebo():
    require_gazebo()


def test_go1_stands_up_and_tracks_its_command():
    with DeployProcess("go1-walk", "--driver", "gazebo", "--command", "0.5,0,0", "--seconds", 2.5) as deployment:
        summary = deployment.wait_for_exit(0)
    assert summary["state"] == "passive"
    assert summary["velocity"] == pytest.approx([0.5, 0, 0], abs=0.12)


def test_fit_of_a_gazebo_recording_recovers_the_robot_description():
    require_dependency("rclpy")
    run_cli("record", "dyret", "--driver", "gazebo", "--seconds", 3, "--out", "bag")
    fit = run_json("fit", "dyret", "bag", "--out", "fit")
    assert fit["error"]["unfitted_check"]["position_rms"] < 1e-3
    assert fit["parameters"]["armature"] == pytest.approx(load_robot("dyret").armature, rel=0.2)


def test_gz_sim_has_every_bridged_topic_and_follows_targets():
    require_dependency("gz.transport14")
    run_cli("world", "go1-walk", "--out", "world")
    _, available_inputs = make_loop_config(load_policy("go1-walk"), "topics", "world/topics.yaml")
    assert "lin_vel" in available_inputs
    python_path = os.pathsep.join(filter(None, [str(ROOT / "test"), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "support.gz_sim_client"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": python_path}, check=True, timeout=200)
