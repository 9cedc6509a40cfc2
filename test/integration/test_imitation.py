"""Initialisation from another action space, and distillation into one."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jointloop.envs.vector_env import VectorEnv
from jointloop.evaluation.evaluate import evaluate
from jointloop.learn.algorithms.ppo import PpoAlgorithm
from jointloop.learn.imitation.initialization import imitate_action_space
from jointloop.learn.models.torch_utils import use_torch_threads
from jointloop.policy.file import load_policy
from jointloop.tasks.registry import find_task
from jointloop.tasks.setup_factory import make_setup

from support.helpers import run_expecting_error, run_json


def test_torque_actor_that_imitates_position_control_has_its_stiffness_and_noise():
    task = find_task("dyret-balance")
    env = VectorEnv(make_setup(replace(task, action_limit=10.0)), 16, seed=0)
    with use_torch_threads(1), contextlib.closing(PpoAlgorithm(env, task.ppo, seed=0)) as algorithm:
        imitate_action_space(algorithm, "position")

    observations, _ = env.reset()
    robot = env.setup.robot
    torque_per_output = env.setup.law.c3
    expected_torques = -np.array(robot.kp) * (env.runtime.state.q - robot.default_pose)
    torques = algorithm.get_actor().predict(observations) * torque_per_output
    assert np.abs(torques - expected_torques).mean() < 0.25 * np.abs(expected_torques).mean()
    expected_noise_std = task.ppo.initial_std * np.multiply(robot.kp, robot.action_scale)
    assert algorithm.action_std * torque_per_output == pytest.approx(expected_noise_std)


@pytest.mark.parametrize("space", ["position", "delta-velocity"])
def test_distilled_student_keeps_the_return_of_its_teacher(space):
    summary = run_json("distill", "evobot-drive", "--action", space, "--kd", 0.5, "--samples", 40_000, "--out", "run")
    assert summary["kept"] >= 0.95
    student = load_policy("run")
    assert student.law.kd.tolist() == [0.5, 0.5]
    assert student.meta.made["distilled_from"] == load_policy("evobot-drive").digest
    assert evaluate(student, episodes=4, seconds=60)["speed_error"] < 0.1
    assert "never overwritten" in run_expecting_error("distill", "evobot-drive", "--out", "run")


def test_init_like_is_refused_for_an_algorithm_other_than_ppo():
    error = run_expecting_error("train", "evobot-drive", "--algo", "nes", "--init-like", "position", "--out", "run")
    assert "only ppo" in error
    assert not Path("run").exists()
