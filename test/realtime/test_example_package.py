"""The example package is installed by pip, and its task trains, exports, evaluates and deploys through its driver."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jointloop import api
from jointloop.utils.files import read_yaml

from support.deployment import DeployProcess
from support.helpers import ROOT, read_bag, run_expecting_error, run_json

PACKAGE_DIRECTORY = ROOT / "examples/getup_package"
TRAINING_STEPS = 24_576


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    """The directory into which pip has installed a copy of the package. The copy itself is deleted."""
    directory = tmp_path_factory.mktemp("getup")
    source_directory = shutil.copytree(PACKAGE_DIRECTORY, directory / "source")
    options = ("--no-index", "--no-deps", "--no-build-isolation", "--target", directory / "site")
    command = [sys.executable, "-m", "pip", "install", *options, source_directory]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    shutil.rmtree(source_directory)
    return directory / "site"


@pytest.fixture
def installed_package(site_directory, monkeypatch):
    """Make the package importable in this process and in its children."""
    monkeypatch.syspath_prepend(site_directory)
    monkeypatch.setenv("PYTHONPATH", str(site_directory), prepend=os.pathsep)


def test_package_imports_only_the_public_interface():
    imported_names = set()
    for path in PACKAGE_DIRECTORY.glob("jointloop_getup/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported_names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported_names.update(f"{node.module}.{alias.name}" for alias in node.names)
    assert {name for name in imported_names if name.split(".")[0] == "jointloop"} == {"jointloop.api"}


@pytest.mark.usefixtures("installed_package")
def test_curriculum_level_sets_the_initial_roll():
    env = api.VectorEnv(api.make_setup("go1-getup"), 3, seed=0)
    env.load_state_dict({"curriculum/roll": np.array([0.0, 0.5, 1.0])})
    env.reset()
    state = env.runtime.state
    assert np.degrees(np.arccos(-state.gravity_b[:, 2])) == pytest.approx([0, 45, 90], abs=0.1)
    assert state.object_pose_w[:, 0, 0] == pytest.approx([0.6] * 3, abs=0.1)


@pytest.mark.usefixtures("installed_package")
def test_stateful_observation_counts_only_while_the_base_is_upright():
    setup = api.make_setup("go1-getup")
    upright_time_column = 31  # after the joints, the IMU and the height
    weights = np.zeros((setup.pipeline.observation_size, 12))
    weights[upright_time_column, 0] = 1
    policy = setup.export_policy(lambda features: features @ weights, lambda features: features @ weights, {})

    inputs = {name: np.zeros((1, size)) for name, size in policy.inputs.items()}
    level, on_side = (0, 0, -1), (0, 1, 0)
    memory = policy.memory()
    upright_times_s = []
    for gravity in (level, level, level, on_side, level):
        action, memory = policy(inputs | {"gravity": np.array([gravity])}, memory)
        upright_times_s.append(action[0, 0])
    assert upright_times_s == pytest.approx([0.02, 0.04, 0.06, 0, 0.02])


@pytest.mark.usefixtures("installed_package")
def test_driver_refuses_a_fixed_base():
    assert "needs a floating base" in run_expecting_error("deploy", "fr3-hold", "--driver", "fallen-robot")


@pytest.mark.usefixtures("installed_package")
def test_task_trains_exports_evaluates_and_deploys_through_the_driver():
    listing = run_json("list")
    assert "go1-getup" in listing["tasks"]
    assert "fallen-robot" in listing["drivers"]

    assert run_json("train", "go1-getup", "--out", "run", "--steps", TRAINING_STEPS)["steps"] == TRAINING_STEPS
    config = read_yaml(Path("run/config.yaml"))
    assert "upright_time" in config["observations"]
    assert config["events"] == {"roll_base": "reset"}
    with np.load("run/checkpoint.npz") as checkpoint:
        assert checkpoint["curriculum/roll"].mean() > 0.05

    policy = api.load_policy("run")
    assert policy.inputs == {"joint_pos": 12, "joint_vel": 12, "gravity": 3, "ang_vel": 3, "command": 4}
    assert policy.meta.command_ranges["height"] == (0.22, 0.30)

    metrics = run_json("eval", "run", "--episodes", 2, "--seconds", 2)
    assert metrics["roll_level"] == 1
    assert metrics["upright"] < 0.9  # it starts on its side, where the value is 0.25

    options = ("--driver", "fallen-robot", "--command", "0,0,0,0.25", "--seconds", 1, "--bag", "bag")
    with DeployProcess("run", *options) as deployment:
        deployment.wait_for_log("policy")
        deployment.wait_for_exit(0)
    messages = read_bag("bag")
    orientation = messages["/imu"][0].orientation
    gravity_b = api.compute_projected_gravity(orientation.w, orientation.x, orientation.y, orientation.z)
    assert abs(gravity_b[1]) > 0.8
    assert any(np.allclose(message.position, [0, 0, 0, 0.25]) for message in messages["/command_in_use"])
    assert len(messages["/actions"]) > 25
