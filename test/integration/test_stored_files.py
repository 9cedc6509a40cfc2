"""Compatibility with the files that users have stored in format 1. `test/data/README.md` describes the fixtures."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from jointloop.model.fit import load_fit
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy
from jointloop.sysid.compare import compare_deployments

from support.helpers import FORMAT1_DIRECTORY, run_cli, run_json

_tested_commands = []


def parametrize_check(command):
    """Pass a `check:` command of the fixtures' README.txt to a test as `arguments`, and register it as tested."""
    _tested_commands.append(command)
    return pytest.mark.parametrize("arguments", [command.split()], ids=[command.split()[0]])


def compute_checksums(directory):
    """Return the SHA-256 of each file under `directory`, by relative path."""
    paths = [path for path in Path(directory).rglob("*") if path.is_file()]
    return {str(path.relative_to(directory)): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def get_file_versions(directory):
    """Return the content and modification time of each file, which also reveals a rewrite with equal content."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def _copy_fixtures(tmp_path):
    """Copy the fixtures into the test's working directory, because some commands write next to their input."""
    shutil.copytree(FORMAT1_DIRECTORY, tmp_path, dirs_exist_ok=True)


def test_fixtures_match_their_checksums():
    lines = FORMAT1_DIRECTORY.with_suffix(".sha256").read_text().splitlines()
    expected = {name: checksum for checksum, name in map(str.split, lines)}
    assert compute_checksums(FORMAT1_DIRECTORY) == expected


def test_every_check_command_of_the_readme_is_tested():
    expected = re.findall(r"^ +check: jointloop (.*)$", Path("README.txt").read_text(), re.MULTILINE)
    assert sorted(_tested_commands) == sorted(expected)


@parametrize_check("inspect go1-run")
def test_run_directory_is_described(arguments):
    summary = run_json(*arguments)
    assert (summary["robot"], summary["task"], summary["made"]["steps"]) == ("go1", "go1-walk", 43_008)
    assert "RL_calf_joint" in run_cli(*arguments).stdout


@parametrize_check("train go1-walk --resume --steps 44000 --out go1-run")
def test_resumed_run_keeps_its_reward_override(arguments):
    expected_rewards = yaml.safe_load(Path("go1-run/config.yaml").read_text())["rewards"]

    assert run_json(*arguments)["steps"] == 46_080

    assert load_policy("go1-run").meta.made["steps"] == 46_080
    rewards = yaml.safe_load(Path("go1-run/config.yaml").read_text())["rewards"]
    assert rewards["swing_height"] == -45
    # Reward terms may be renamed by a migration, but each keeps its weight.
    assert sorted(rewards.values()) == sorted(expected_rewards.values())


@parametrize_check("study dyret cartpole --algos ppo,cmaes --seeds 1 --steps 8000 --workers 1 --out study-finished")
def test_finished_study_trains_nothing(arguments):
    expected_runs = get_file_versions("study-finished/runs")
    expected_results = Path("study-finished/results.csv").read_bytes()

    summary = run_json(*arguments)

    assert (summary["runs"], summary["finished"], summary["failed"]) == (2, 2, {})
    assert get_file_versions("study-finished/runs") == expected_runs
    assert Path("study-finished/results.csv").read_bytes() == expected_results


@parametrize_check("study dyret cartpole --algos cmaes --seeds 2 --steps 4000 --workers 1 --out study-unfinished")
def test_unfinished_study_trains_only_the_missing_run(arguments):
    runs_directory = Path("study-unfinished/runs")
    expected_files = get_file_versions(runs_directory / "cmaes-seed0")

    summary = run_json(*arguments)

    assert (summary["runs"], summary["finished"], summary["failed"]) == (2, 2, {})
    assert sorted(path.name for path in runs_directory.iterdir()) == ["cmaes-seed0", "cmaes-seed1"]
    assert get_file_versions(runs_directory / "cmaes-seed0") == expected_files
    assert load_policy(runs_directory / "cmaes-seed1").meta.made["seed"] == 1


@parametrize_check("fit arm.yaml arm-bag --out new-fit")
def test_recording_gives_the_stored_fit(arguments):
    run_cli(*arguments)

    actual = load_fit("new-fit")
    expected = load_fit("arm-fit")
    assert actual.joints == expected.joints
    assert actual.parameters.kp == pytest.approx(expected.parameters.kp, rel=0.02)
    assert actual.parameters.delay_s == pytest.approx(expected.parameters.delay_s, abs=5e-4)
    assert actual.error["check"].position_rms < 1e-3


@parametrize_check("train joint-reach --robot arm.yaml --fit arm-fit --steps 2000 --out new-run")
def test_training_uses_the_stored_robot_and_fit(arguments):
    assert run_json(*arguments)["steps"] >= 2000

    robot = load_policy("new-run").robot
    assert robot.joints == load_robot("arm.yaml").joints
    assert robot.friction == pytest.approx(load_fit("arm-fit").parameters.friction)


@parametrize_check("inspect demonstrations")
def test_demonstrations_are_described(arguments):
    summary = run_json(*arguments)
    assert summary["regime"] == "compliant, overdamped"
    assert summary["joints"] == list(load_robot("fr3").joints)


@parametrize_check("clone demonstrations --updates 5 --history 2 --chunk 2 --out new-clone")
def test_demonstrations_are_cloned(arguments):
    assert run_json(*arguments)["demonstrations"] == 2

    policy = load_policy("new-clone")
    index = json.loads(Path("demonstrations/demonstrations.json").read_text())
    assert (policy.meta.task, policy.meta.rate_hz) == ("fr3-lift", index["rate_hz"])
    assert policy.law.kp == pytest.approx(index["kp"])


@parametrize_check("eval cloned --episodes 2")
def test_cloned_policy_is_evaluated(arguments):
    metrics = run_json(*arguments)
    assert metrics["success"] == 0  # it was trained for only 30 updates


@parametrize_check("compare joint-reach.onnx deploy-bag --out new-compare")
def test_deployment_bag_matches_its_simulation(arguments):
    assert run_json(*arguments)["error"] < 1e-3
    assert Path("new-compare/report.html").exists()


def test_fit_calibrates_its_robot():
    robot = load_robot(FORMAT1_DIRECTORY / "robot.yaml")  # its URDF path is relative to the repository
    fit = load_fit(FORMAT1_DIRECTORY)
    calibrated = fit.calibrate_robot(robot, np.array(robot.kp), np.array(robot.kd))
    assert calibrated.friction == fit.parameters.friction
    assert calibrated.calibration.strength == pytest.approx(np.divide(fit.parameters.kp, robot.kp))


def test_policy_reproduces_its_bag():
    assert compare_deployments(load_policy(FORMAT1_DIRECTORY), [FORMAT1_DIRECTORY / "bag"], "out")["error"] < 1e-3


def test_checkpoint_resumes():
    shutil.copytree(FORMAT1_DIRECTORY, "run")
    assert run_json("train", "joint-reach", "--out", "run", "--resume", "--steps", 8192)["steps"] == 8192
