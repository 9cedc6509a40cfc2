"""Estimates of how long training and evaluation take on one core of this machine, from a short measurement."""

import contextlib
import time
from functools import cached_property
from itertools import pairwise

import numpy as np

from jointloop.envs.algorithm_config import AlgorithmConfig, Ppo
from jointloop.envs.setup import Setup
from jointloop.envs.vector_env import VectorEnv
from jointloop.sim.interface import FINE_FIDELITY
from jointloop.sim.registry import find_simulator
from jointloop.utils.scheduling import get_cpu_count

_MEASUREMENT_S = 0.3
_STARTUP_S = 3.0
_STEP_TIME_FACTORS = {"trpo": 2.7, "ddpg": 2.6, "cmaes": 1.0, "nes": 1.0, "neat": 1.4}
"""The time of a training step over that of an environment step, as measured on dyret-forward."""
_PLUGIN_STEP_TIME_FACTOR = 2.0
"""The same for an installed algorithm. This is an assumption, which the first finished runs correct."""
_PPO_SAMPLE_S = 1e-6
"""The fixed time for each sample in each epoch of PPO."""
_PPO_WEIGHT_S = 2e-10
"""The further time for each weight of the network."""


class CostModel:
    """The time estimates for one setup, and for those that differ from it only in their law or their rates."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def estimate_training_s(self, config: AlgorithmConfig, setup: Setup) -> float:
        """Return the duration of a training of `setup` for `config.steps`."""
        substep_ratio = _get_substep_count(setup) / _get_substep_count(self._setup)
        step_s = self.estimate_training_step_s(config) + self.env_step_s * (substep_ratio - 1)
        return _STARTUP_S + config.steps * step_s

    def estimate_training_step_s(self, config: AlgorithmConfig) -> float:
        """Return the time of one step of one environment, including its part of the algorithm's updates."""
        if not isinstance(config, Ppo):
            return self.env_step_s * _STEP_TIME_FACTORS.get(config.algo, _PLUGIN_STEP_TIME_FACTOR)
        layer_sizes = (self._setup.pipeline.frame_size, *config.hidden)
        weight_count = sum(input_size * output_size for input_size, output_size in pairwise(layer_sizes))
        return self.env_step_s + config.epochs * (_PPO_SAMPLE_S + _PPO_WEIGHT_S * weight_count)

    def estimate_evaluation_s(self, episode_count: int, episode_s: float) -> float:
        """Return the duration of an evaluation, which uses a higher physics rate than training."""
        task = self._setup.task
        step_count = episode_count * episode_s * task.rate_hz
        return step_count * self.env_step_s * FINE_FIDELITY.physics_hz / task.fidelity.physics_hz

    @cached_property
    def env_step_s(self) -> float:
        """The measured processor time of one step of one environment."""
        num_envs = (64 if find_simulator(self._setup.sim).starts_quickly else 8) * get_cpu_count()
        rng = np.random.default_rng(0)
        step_count = 0
        elapsed_s = 0.0
        with contextlib.closing(VectorEnv(self._setup, num_envs, seed=0)) as env:
            env.reset()
            start_time = time.perf_counter()
            while elapsed_s < _MEASUREMENT_S:
                env.step(rng.normal(0, 0.5, (num_envs, self._setup.pipeline.output_size)))
                step_count += num_envs
                elapsed_s = time.perf_counter() - start_time
        return elapsed_s * get_cpu_count() / step_count


def _get_substep_count(setup: Setup) -> float:
    """Return the number of physics steps in each policy step."""
    return setup.task.fidelity.physics_hz / setup.task.rate_hz
