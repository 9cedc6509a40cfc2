"""The Gymnasium environments on the default simulator: divergence, rewards and truncation."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from jointloop.control.action_space import ActionSpace
from jointloop.envs.vector_env import Env, VectorEnv
from jointloop.tasks.setup_factory import make_setup


def test_diverged_environment_is_counted_and_does_not_affect_the_others():
    reference_env = VectorEnv(make_setup("go1-walk"), 4)
    env = VectorEnv(make_setup("go1-walk"), 4)
    reference_env.reset(seed=3)
    env.reset(seed=3)
    actions = np.zeros((4, 12), np.float32)
    expected_observations, *_ = reference_env.step(actions)
    actions[1] = np.nan
    observations, rewards, terminated, *_ = env.step(actions)
    assert terminated.tolist() == [False, True, False, False]
    assert env.blown_up == 1
    assert np.array_equal(observations[[0, 2, 3]], expected_observations[[0, 2, 3]])
    assert np.isfinite(observations).all()
    assert np.isfinite(rewards).all()
    next_observations, *_ = env.step(np.zeros((4, 12), np.float32))
    assert np.isfinite(next_observations).all()


def test_action_spaces_that_give_equal_torques_give_equal_rewards():
    env = VectorEnv(make_setup("go1-walk-paper", action=ActionSpace(scale=(0.25,))), 3)
    double_scale_env = VectorEnv(make_setup("go1-walk-paper", action=ActionSpace(scale=(0.5,))), 3)
    env.reset(seed=0)
    double_scale_env.reset(seed=0)
    for actions in np.random.default_rng(0).normal(size=(10, 3, 12)).astype(np.float32):
        _, expected_rewards, *_ = env.step(actions)
        _, rewards, *_ = double_scale_env.step(actions / 2)
        assert rewards == pytest.approx(expected_rewards, abs=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("task_name", ["go1-walk", "go1-walk-paper"])
def test_env_passes_the_gymnasium_checker(task_name):
    check_env(Env(make_setup(task_name)), skip_render_check=True)


def test_time_limit_truncates_and_the_next_step_resets():
    setup = make_setup("go1-walk")
    env = VectorEnv(replace(setup, task=replace(setup.task, episode_s=0.06)), 2, seed=0)
    env.reset()
    results = [env.step(np.zeros((2, 12), np.float32)) for _ in range(4)]
    _, rewards, terminated, truncated, _ = zip(*results, strict=True)
    assert np.all(truncated, axis=1).tolist() == [False, False, True, False]
    assert not np.any(terminated)
    assert not rewards[3].any()
