"""The commands that take `--task` accept a user's own task, as a file or as a module."""

from pathlib import Path

import pytest

from jointloop.policy.file import load_policy

from support.helpers import run_expecting_error, run_json

TASK_SOURCE = """
from dataclasses import replace

from jointloop import api

TASK = OWN_REACH = replace(api.make_setup("joint-reach").task, name="own-reach")
"""


@pytest.fixture(scope="module")
def task_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("task")
    (directory / "own_reach_task.py").write_text(TASK_SOURCE)
    return directory


@pytest.fixture
def task_path(task_directory):
    return task_directory / "own_reach_task.py"


@pytest.fixture
def own_policy():
    """Return the path of the pretrained `joint-reach` policy, relabelled as a policy for `own-reach`."""
    import onnx

    model = onnx.load_from_string(load_policy("joint-reach").model)
    (metadata,) = model.metadata_props
    metadata.value = metadata.value.replace('"joint-reach"', '"own-reach"')
    onnx.save(model, "own.onnx")
    return Path("own.onnx")


@pytest.mark.parametrize("argument", ["{path}", "{path}:OWN_REACH", "own_reach_task:OWN_REACH"])
def test_eval_takes_each_form_of_a_task(argument, own_policy, task_path, monkeypatch):
    monkeypatch.syspath_prepend(task_path.parent)
    expected = run_json("eval", "joint-reach", "--episodes", 2)
    assert run_json("eval", own_policy, "--episodes", 2, "--task", argument.format(path=task_path)) == expected


@pytest.mark.parametrize("arguments", ["eval", "play --video own.gif", "distill --out student"])
def test_policy_of_an_unknown_task_asks_for_its_file(arguments, own_policy):
    assert "--task" in run_expecting_error(*arguments.split(), own_policy)


def test_play_takes_a_task_file(own_policy, task_path):
    assert run_json("play", own_policy, "--task", task_path, "--video", "own.gif", "--seconds", 0.2)["frames"] == 5


def test_distill_takes_a_task_file(own_policy, task_path):
    run_json("distill", own_policy, "--task", task_path, "--kp", 100, "--samples", 10_000, "--out", "student")
    assert load_policy("student").meta.task == "own-reach"


def test_retarget_and_clone_take_a_task_file(own_policy, task_path):
    assert run_json("retarget", own_policy, "--task", task_path, "--episodes", 2, "--out", "dataset")["kept"] == 2

    options = ["--task", task_path, "--updates", 2, "--history", 2, "--chunk", 2]
    result = run_json("clone", "dataset", *options, "--out", "cloned")

    assert load_policy("cloned").meta.task == "own-reach"
    assert result["demonstrations"] == 2
    assert "goal_error" in result  # the clone is evaluated in the user's task
