"""`jointloop train` and the function `train`, with PPO."""

import inspect
import json
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from jointloop.cli.train import train_policy
from jointloop.control.registry import ACTION_SPACES
from jointloop.envs.setup import EnvOptions
from jointloop.errors import InputError
from jointloop.evaluation.evaluate import evaluate
from jointloop.learn.train import train
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy
from jointloop.tasks.registry import find_task
from jointloop.tasks.setup_factory import make_setup

from support.helpers import JOINTLOOP_COMMAND, ROOT, run_cli, run_expecting_error, run_json


def make_small_setup(task_name="go1-walk", **options):
    """Return a setup whose iterations have 128 steps."""
    task = find_task(task_name)
    return make_setup(replace(task, ppo=task.ppo.changed(worlds=16, horizon=8)), **options)


def test_every_environment_option_is_a_parameter_of_the_command_and_of_make_setup():
    assert EnvOptions.model_fields.keys() <= inspect.signature(train_policy).parameters.keys()
    assert EnvOptions.model_fields.keys() <= inspect.signature(make_setup).parameters.keys()


@pytest.mark.parametrize("space", [*ACTION_SPACES, "-20,-0.5,5,1"])
def test_every_action_space_trains_and_exports(space):
    setup = make_small_setup(action=space)
    result = train(setup, "run", steps=256)
    policy = load_policy("run")
    assert result.steps == 256
    assert policy.law.to_dict() == setup.law.to_dict()
    assert set(policy.inputs) == {"joint_pos", "joint_vel", "gravity", "ang_vel", "command"}


def test_policy_of_the_paper_task_stands_and_its_return_is_the_sum_of_the_floored_rewards():
    setup = make_small_setup("go1-walk-paper")
    policy = train(setup, "run", steps=256).policy
    reward_terms = [term for term in setup.task.all_reward_terms if not term.is_shaping]
    step_rewards = []

    def record_reward(step):
        step_rewards.append(sum(term.weight * term(step) for term in reward_terms) * step.dt)

    metrics = evaluate(policy, episodes=2, seconds=2, on_step=record_reward)
    rewards = np.array(step_rewards)[:, :2]  # the third environment has the extra episode at a zero command
    assert rewards.shape == (2 * setup.task.rate_hz, 2)
    assert metrics["falls"] == 0
    assert metrics["trunk_height"] > 0.2
    assert (rewards > 0).mean() > 0.5
    assert metrics["return"] == pytest.approx(np.maximum(rewards, 0).sum(0).mean(), rel=1e-3)


def test_same_seed_and_steps_give_the_same_policy():
    first = train(make_small_setup(), "first", seed=1, steps=512).policy
    same_seed = train(make_small_setup(), "same_seed", seed=1, steps=512).policy
    other_seed = train(make_small_setup(), "other_seed", seed=2, steps=512).policy
    assert first.model == same_seed.model
    assert first.meta.replay != other_seed.meta.replay


def test_ctrl_c_leaves_a_policy_that_resumes_and_is_never_overwritten():
    base_command = ["train", "go1-walk", "--out", "run"]
    command = [*base_command, "--worlds", "32", "--kp", "25"]
    with subprocess.Popen(
        [*JOINTLOOP_COMMAND, *command, "--steps", "200000", "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert "steps" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        steps = json.loads(process.communicate()[0])["steps"]
    assert process.returncode == 130
    interrupted_policy = load_policy("run")
    assert 0 < interrupted_policy.meta.made["steps"] == steps < 200_000

    assert "never overwritten" in run_expecting_error(*command)
    assert "another action" in run_expecting_error(*base_command, "--resume", "--kp", "30")
    assert load_policy("run").digest == interrupted_policy.digest

    assert run_json(*base_command, "--resume", "--steps", steps + 512)["steps"] == steps + 512
    assert load_policy("run").law.kp[0] == 25
    file_names = {path.name for path in Path("run").iterdir()}
    assert file_names == {"policy.onnx", "config.yaml", "report.html", "checkpoint.npz"}


def test_time_limit_ends_a_run_before_its_step_count(monkeypatch):
    """The clock gains 400 s after each iteration, so the limit of 1000 s expires after the third."""
    budget_fractions = []
    real_monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real_monotonic() + 400.0 * len(budget_fractions))
    result = train(
        make_small_setup(),
        "run",
        steps=10**9,
        seconds=1000,
        on_progress=lambda fraction, _metrics: budget_fractions.append(fraction),
    )
    assert budget_fractions == pytest.approx([0, 0.4, 0.8], abs=0.1)
    assert load_policy("run").meta.made["steps"] == result.steps == 3 * 128


def test_checkpoint_is_never_unpickled(tmp_path):
    np.savez("checkpoint.npz", checkpoint=np.array([object()]))
    with pytest.raises(InputError, match="damaged"):
        train(make_small_setup(), tmp_path, resume=True)


def test_report_escapes_the_name_of_the_robot():
    robot = load_robot("go1").changed(name="<script>alert(1)</script>")
    train(make_small_setup(robot=robot), "run", steps=128)
    report = Path("run/report.html").read_text()
    assert "<script>alert" not in report
    assert "&lt;script&gt;alert" in report


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["go2-walk"], "unknown task"),
        (["go1-walk", "--kp", "soft"], "--kp takes numbers"),
        (["go1-walk", "--reward", "alive"], "--reward takes a name and a number"),
        (["go1-walk", "--robot", ROOT / "config/robots/fr3.yaml"], "fr3 has a fixed base"),
        (["go1-walk", "--resume"], "no run to resume"),
        pytest.param(
            ["go1-walk", "--device", "cuda"],
            "no CUDA",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a CUDA device"),
        ),
    ],
)
def test_invalid_options_are_refused_and_write_nothing(arguments, expected_error):
    assert expected_error in run_expecting_error("train", *arguments, "--out", "run")
    assert not Path("run").exists()


def test_robot_without_a_sensor_that_the_task_observes_is_refused():
    robot = load_robot("go1").changed(sensors=("joint_pos", "joint_vel", "gravity"))
    with pytest.raises(InputError, match="ang_vel, which is not among the sensors of go1"):
        train(make_small_setup(robot=robot), "run", steps=128)
    assert not Path("run").exists()


def test_list_names_the_action_spaces():
    assert run_json("list")["action_spaces"] == list(ACTION_SPACES)


def test_inspect_describes_a_shipped_policy_and_a_file_without_a_suffix():
    assert run_json("inspect", "go1-walk")["rate_hz"] == 50
    Path("unnamed").write_bytes(load_policy("go1-walk").model)
    assert run_json("inspect", "unnamed")["rate_hz"] == 50
    assert "RL_calf_joint" in run_cli("inspect", "go1-walk").stdout
