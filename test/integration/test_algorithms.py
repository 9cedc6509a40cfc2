"""Training with every built-in algorithm."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from jointloop.envs.algorithm_config import EvolutionConfig
from jointloop.envs.vector_env import VectorEnv
from jointloop.errors import InputError
from jointloop.learn.algorithms.ppo import PpoAlgorithm
from jointloop.learn.checkpoint import load_checkpoint
from jointloop.learn.models.torch_utils import use_torch_threads
from jointloop.learn.presets import make_algorithm_config
from jointloop.learn.registry import ALGORITHMS
from jointloop.learn.train import train
from jointloop.policy.actions import ActionTerm
from jointloop.policy.file import load_policy
from jointloop.tasks.registry import find_task
from jointloop.tasks.setup_factory import make_setup

from support.helpers import run_expecting_error

ALGORITHM_NAMES = list(ALGORITHMS.builtin_entries)


def make_short_setup(task_name, episode_s=0.2):
    return make_setup(replace(find_task(task_name), episode_s=episode_s))


@pytest.mark.parametrize("algo", ALGORITHM_NAMES)
@pytest.mark.parametrize("task_name", ["dyret-upright", "go1-walk"])
def test_algorithm_is_reproducible_exports_and_resumes(task_name, algo):
    """Loading a policy file verifies its graph against the library's own network."""
    setup = make_short_setup(task_name)
    options = {"algo": make_algorithm_config(algo, setup.task).changed(worlds=8), "report": False}
    first = train(setup, "run", steps=200, **options)
    repeated = train(setup, "repeated", steps=200, **options)
    assert first.policy.model == repeated.policy.model
    assert load_policy("run").meta.made["config"]["algo"] == algo

    restored = train(setup, "run", steps=first.steps + 1, resume=True, should_stop=lambda: True, **options)
    assert np.array(restored.policy.meta.replay.actions) == pytest.approx(np.array(first.policy.meta.replay.actions))
    continued = train(setup, "run", steps=first.steps + 200, resume=True, **options)
    assert continued.policy.meta.replay != first.policy.meta.replay
    checkpoint, _ = load_checkpoint(Path("run"))
    assert checkpoint.steps == continued.steps > first.steps
    with pytest.raises(InputError, match="another"):
        train(setup, "run", algo="nes" if algo == "ppo" else "ppo", steps=10**4, resume=True)


@pytest.mark.parametrize("algo", ALGORITHM_NAMES)
def test_thesis_preset_has_the_published_sizes_and_trains(algo):
    setup = make_short_setup("dyret-forward", episode_s=0.05)
    config = make_algorithm_config(algo, setup.task, "thesis")
    assert config.hidden == (64, 64)
    assert config.steps == 2_000_000
    if isinstance(config, EvolutionConfig):
        assert (config.population_size, config.evaluations) == (64, 10)
    assert train(setup, "run", algo=config, steps=1, report=False).steps >= 512


def first_joint_torque(step):
    """Return the first joint's torque as a fraction of its limit of 6 N m."""
    return step.now.torque[:, 0] / 6


@pytest.mark.parametrize("algo", ALGORITHM_NAMES)
def test_algorithm_finds_the_best_action_of_a_trivial_task(algo):
    """An episode has 4 steps, each with a reward of at most 1."""
    task = replace(find_task("dyret-forward"), episode_s=0.04, rewards={first_joint_torque: 100.0}, shaping={})
    setup = make_setup(replace(task, ppo=task.ppo.changed(gamma=0.5, symmetric=False, worlds=32)))
    config = make_algorithm_config(algo, setup.task).changed(worlds=32)
    steps = 1000 if isinstance(config, EvolutionConfig) else 8000
    curves = train(setup, "run", algo=config, steps=steps, report=False).curves
    assert curves[-1]["return"] > 2 > curves[0]["return"]


@pytest.mark.parametrize("algo", ALGORITHM_NAMES)
def test_algorithm_trains_a_network_whose_output_size_is_not_the_joint_count(algo):
    mix_outputs = ActionTerm("mix", lambda context, values: values @ np.ones((3, 1)), input_size=3)
    setup = make_setup(replace(find_task("cartpole"), episode_s=0.2, action_terms=(mix_outputs,)))
    config = make_algorithm_config(algo, setup.task).changed(worlds=8)
    policy = train(setup, "run", algo=config, steps=1, report=False).policy
    assert setup.pipeline.output_size == 3
    assert np.shape(policy.meta.replay.actions)[1] == 1


def test_ppo_estimator_predicts_privileged_observations_and_is_part_of_the_policy():
    setup = make_setup("go1-walk", thorough=True)
    env = VectorEnv(setup, 64, seed=0)
    config = setup.task.ppo.changed(worlds=64)
    with use_torch_threads(1), contextlib.closing(PpoAlgorithm(env, config, seed=0)) as algorithm:
        for _ in range(25):
            algorithm.run_iteration(0)
    observations, *_, info = env.step(np.zeros((64, 12), np.float32))
    estimates = algorithm.compute_actor_observations(torch.from_numpy(observations)).numpy()[:, -6:]
    privileged = info["privileged"]
    assert np.square(estimates - privileged).sum() < 0.7 * np.square(privileged - privileged.mean(0)).sum()

    actor = algorithm.get_actor()
    policy = setup.export_policy(actor.build_graph, actor.predict, {})  # verifies the graph against `predict`
    assert "lin_vel" not in policy.inputs


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [(["--algo", "sac"], "unknown algorithm"), (["--algo", "nes", "--worlds", "7"], "multiple of 2")],
)
def test_invalid_algorithm_options_are_refused(arguments, expected_error):
    assert expected_error in run_expecting_error("train", "dyret-forward", *arguments, "--out", "run")
    assert not Path("run").exists()
