"""The single-file examples, and the ways in which a user's task is found."""

import ast
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from jointloop import api
from jointloop.utils.files import read_yaml

from support.helpers import ROOT, run_expecting_error, run_json

EXAMPLES_DIRECTORY = ROOT / "examples"
REWARD_EXAMPLE = EXAMPLES_DIRECTORY / "own_reward.py"


@pytest.fixture
def run_example(monkeypatch, capsys):
    """A function that runs an example as a script with one argument, and returns its standard output."""

    def run_script(file_name, argument):
        monkeypatch.setattr(sys, "argv", [file_name, argument])
        runpy.run_path(str(EXAMPLES_DIRECTORY / file_name), run_name="__main__")
        return capsys.readouterr().out

    return run_script


def test_own_task_is_learned_and_its_policy_balances_in_an_own_loop(run_example):
    metrics = ast.literal_eval(run_example("own_task.py", "out"))
    assert metrics["success"] >= 0.9

    final_angle_rad = float(run_example("own_loop.py", "out/run").split()[0])
    assert final_angle_rad == pytest.approx(3.14, abs=0.3)

    assert "--task" in run_expecting_error("eval", "out/run")
    task_argument = f"{EXAMPLES_DIRECTORY}/own_task.py:swing_up"
    run_json("play", "out/run", "--task", task_argument, "--video", "clip.gif", "--seconds", 0.2)
    assert Path("clip.gif").read_bytes().startswith(b"GIF8")


def test_own_reward_lowers_the_return_and_keeps_its_weight_on_resume():
    run_json("train", REWARD_EXAMPLE, "--out", "run", "--steps", 3072, "--reward", "heat=-0.02")
    assert run_json("train", REWARD_EXAMPLE, "--out", "run", "--steps", 6144, "--resume")["steps"] == 6144
    assert read_yaml(Path("run/config.yaml"))["rewards"]["heat"] == -0.02

    eval_arguments = ("eval", "run", "--episodes", 2, "--seconds", 2, "--task")
    assert run_json(*eval_arguments, REWARD_EXAMPLE)["return"] < run_json(*eval_arguments, "go1-walk")["return"]


def test_entry_point_registers_a_task_by_name(monkeypatch):
    metadata_directory = Path("frugal-1.dist-info")
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: frugal\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[jointloop.tasks]\ngo1-frugal = frugal_tasks:TASK\n")
    shutil.copy(REWARD_EXAMPLE, "frugal_tasks.py")
    monkeypatch.syspath_prepend(Path.cwd())
    assert "go1-frugal" in run_json("list")["tasks"]
    assert "heat" in [term.name for term in api.make_setup("go1-frugal").task.all_reward_terms]


@pytest.mark.parametrize(
    ("original_text", "faulty_text", "expected_message"),
    [
        ("find_task(", "find_tusk(", "faulty.py, line 17: NameError"),
        ("TASK =", "JOB =", "defines no TASK"),
        (".sum(axis=1)", "", "heat gives the shape (384, 12)"),
        (".sum(axis=1)", ".sum(axis=1) * float('nan')", "heat gives values that are not finite"),
        ("step.now.torque", "step.now.current", "heat fails: AttributeError"),
    ],
)
def test_error_in_a_task_file_names_its_location(original_text, faulty_text, expected_message):
    Path("faulty.py").write_text(REWARD_EXAMPLE.read_text().replace(original_text, faulty_text))
    assert expected_message in run_expecting_error("train", "faulty.py", "--out", "run")
    assert not Path("run").exists()


def test_every_public_name_exists_and_is_documented():
    documented_names = set(re.findall(r"`(\w+)", (ROOT / "docs/reference/api.md").read_text()))
    assert [name for name in api.__all__ if not hasattr(api, name)] == []
    assert [name for name in api.__all__ if name not in documented_names] == []
