"""What a resumed or repeated training keeps from the earlier command."""

from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from jointloop.envs.mdp.curriculum import CurriculumTerm
from jointloop.errors import InputError
from jointloop.learn.checkpoint import load_checkpoint, save_checkpoint
from jointloop.learn.train import train
from jointloop.policy.file import load_policy
from jointloop.tasks.registry import find_task
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils import files

from support.helpers import run_cli, run_expecting_error, run_json

TASK_NAME = "joint-reach"
ITERATION_STEPS = 32
RUN_DIRECTORY = Path("run")


def train_briefly(setup=None, **options):
    """Train with iterations of `ITERATION_STEPS` steps."""
    setup = setup or make_setup(TASK_NAME)
    defaults = {"algo": setup.task.ppo.changed(worlds=4, horizon=8), "report": False}
    return train(setup, RUN_DIRECTORY, **defaults | options)


def interrupt_training(setup=None, **options):
    """Stop the training after its first iteration, as Ctrl-C does."""
    progress_reports = []
    return train_briefly(
        setup,
        on_progress=lambda *progress: progress_reports.append(progress),
        should_stop=lambda: bool(progress_reports),
        **options,
    )


def get_reward_names():
    return list(make_setup(TASK_NAME).describe()["rewards"])


def read_config():
    return files.read_yaml(RUN_DIRECTORY / "config.yaml")


def test_resume_keeps_every_option_and_adds_reward_weights():
    first_name, second_name = get_reward_names()[:2]
    options = ["--kp", 7, "--kd", 0.5, "--action", "position", "--action-scale", 0.3, "--rate-hz", 25, "--seed", 3]
    options += ["--worlds", 4, "--randomise", "--physics-hz", 200, "--control-hz", 500]
    command = ["train", TASK_NAME, "--out", RUN_DIRECTORY]
    steps = run_json(*command, "--steps", 1, "--reward", f"{first_name}=0.25", *options)["steps"]
    expected = read_config()
    run_cli(*command, "--resume", "--steps", steps + 1, "--reward", f"{second_name}=-3")
    expected["steps"] = steps + 1
    expected["weights"] = {first_name: 0.25, second_name: -3}
    expected["rewards"] |= expected["weights"]
    assert read_config() == expected
    assert load_policy(RUN_DIRECTORY).meta.made["config"]["rewards"] == expected["rewards"]


def test_python_interface_keeps_stored_weights_and_replaces_a_repeated_one():
    first_name, second_name = get_reward_names()[:2]
    train_briefly(make_setup(TASK_NAME, weights={first_name: 0.25, second_name: -3}), steps=ITERATION_STEPS)
    train_briefly(make_setup(TASK_NAME, weights={second_name: -5}), steps=2 * ITERATION_STEPS, resume=True)
    train_briefly(steps=3 * ITERATION_STEPS, resume=True)
    assert read_config()["rewards"].items() >= {first_name: 0.25, second_name: -5}.items()


def test_resume_converts_a_stored_weight_with_an_old_reward_name():
    train_briefly(steps=ITERATION_STEPS)
    checkpoint, arrays = load_checkpoint(RUN_DIRECTORY)
    old_checkpoint = checkpoint.changed(recipe=checkpoint.recipe.changed(weights={"restless": -7.0}))
    save_checkpoint(RUN_DIRECTORY, old_checkpoint, arrays)
    run_cli("train", TASK_NAME, "--out", RUN_DIRECTORY, "--resume", "--steps", 2 * ITERATION_STEPS)
    assert read_config()["weights"] == {"joint_vel_near_goal": -7}


def test_resume_continues_from_the_stored_curriculum_levels():
    curriculum = CurriculumTerm("episodes", lambda step, levels: levels + 1, max_level=100)
    setup = make_setup(replace(find_task("cartpole"), episode_s=0.05, curriculum=(curriculum,)))
    train_briefly(setup, steps=4 * ITERATION_STEPS)
    levels = load_checkpoint(RUN_DIRECTORY)[1]["curriculum/episodes"]
    assert levels.shape == (4,)
    assert levels.min() >= 5

    result = train_briefly(setup, steps=5 * ITERATION_STEPS, resume=True)
    assert result.curves[-1]["episodes_level"] >= levels.mean()
    assert np.all(load_checkpoint(RUN_DIRECTORY)[1]["curriculum/episodes"] > levels)


@pytest.mark.parametrize(
    "option",
    [
        ["--seed", 1],
        ["--worlds", 8],
        ["--rate-hz", 25],
        ["--physics-hz", 2000],
        ["--control-hz", 500],
        ["--action-scale", 0.3],
        ["--action", "velocity"],
        ["--randomise"],
        ["--algo", "nes"],
        ["--preset", "thesis"],
        ["--init-like", "position"],
    ],
    ids=lambda option: option[0],
)
def test_resume_refuses_an_option_that_it_cannot_apply(option):
    digest = train_briefly(steps=ITERATION_STEPS).policy.digest
    error = run_expecting_error("train", TASK_NAME, "--out", RUN_DIRECTORY, "--resume", "--steps", 1000, *option)
    assert "has another" in error
    assert load_policy(RUN_DIRECTORY).digest == digest


def test_resume_keeps_the_device():
    train_briefly(steps=ITERATION_STEPS)
    checkpoint, arrays = load_checkpoint(RUN_DIRECTORY)
    save_checkpoint(RUN_DIRECTORY, checkpoint.changed(device="cuda"), arrays)
    with mock.patch("torch.cuda.is_available", return_value=False), pytest.raises(InputError, match="--device cpu"):
        train_briefly(steps=2 * ITERATION_STEPS, resume=True)
    assert train_briefly(steps=2 * ITERATION_STEPS, resume=True, device="cpu").steps == 2 * ITERATION_STEPS


def test_resume_with_seconds_keeps_an_unreached_step_count():
    interrupt_training(steps=3 * ITERATION_STEPS)
    assert train_briefly(seconds=600, resume=True).steps == 3 * ITERATION_STEPS


def test_same_call_continues_an_unfinished_run_and_never_a_finished_one(capsys):
    assert interrupt_training(steps=3 * ITERATION_STEPS).steps == ITERATION_STEPS
    result = train_briefly(steps=3 * ITERATION_STEPS)
    assert f"continuing the unfinished run in run from {ITERATION_STEPS} steps" in capsys.readouterr().err
    assert [point["steps"] for point in result.curves] == [ITERATION_STEPS, 2 * ITERATION_STEPS, 3 * ITERATION_STEPS]
    with pytest.raises(InputError, match="never overwritten"):
        train_briefly(steps=3 * ITERATION_STEPS)
    assert sorted(path.name for path in RUN_DIRECTORY.iterdir()) == ["checkpoint.npz", "config.yaml", "policy.onnx"]


def test_unfinished_run_with_other_options_is_replaced_only_if_it_is_untrained():
    options = {"steps": 3 * ITERATION_STEPS, "seed": 2}
    assert train_briefly(**options | {"seed": 1}, should_stop=lambda: True).steps == 0
    digest = interrupt_training(**options).policy.digest
    reweighted_setup = make_setup(TASK_NAME, weights={get_reward_names()[0]: 0.25})
    for changes in ({"seed": 3}, {"steps": 4 * ITERATION_STEPS}, {"setup": reweighted_setup}):
        with pytest.raises(InputError, match="other options and is never overwritten"):
            train_briefly(**options | changes)
    assert load_policy(RUN_DIRECTORY).digest == digest


@pytest.mark.parametrize("resume", [False, True])
def test_run_that_failed_after_its_last_checkpoint_still_gets_its_report(resume):
    with mock.patch("jointloop.learn.train.record_preview", side_effect=MemoryError), pytest.raises(MemoryError):
        train_briefly(steps=ITERATION_STEPS, report=True)
    assert train_briefly(steps=ITERATION_STEPS, report=True, resume=resume).steps == ITERATION_STEPS
    assert (RUN_DIRECTORY / "report.html").exists()
