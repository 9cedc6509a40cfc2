"""`bench learner`: jointloop's PPO against rsl_rl's, on the same environment with the same hyperparameters."""

import contextlib
import io
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from jointloop.bench.timing import measure_duration
from jointloop.envs.setup import Setup
from jointloop.envs.vector_env import VectorEnv
from jointloop.learn.algorithms.ppo import PpoAlgorithm
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils.arrays import Array

_ITERATION_COUNT = 100

type _TrainingLoop = Callable[[], None]


class _TrainingDurations(NamedTuple):
    total_s: float
    outside_environment_s: float


class _TimedVectorEnv(VectorEnv):
    """An environment that sums the time that its steps take."""

    total_step_time_s = 0.0

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        start_time = time.perf_counter()
        result = super().step(actions)
        self.total_step_time_s += time.perf_counter() - start_time
        return result


class _RslRlEnvAdapter:
    """Exposes a `VectorEnv` through rsl_rl's `VecEnv` interface."""

    def __init__(self, env: VectorEnv) -> None:
        self._env = env
        self.num_envs = env.num_envs
        self.num_actions = len(env.setup.robot.joints)
        self.device = "cpu"
        self.cfg = None
        self._observations = self._convert_observations(*env.reset())

    def get_observations(self) -> Any:
        return self._observations

    def step(self, actions: torch.Tensor) -> tuple[Any, torch.Tensor, torch.Tensor, dict[str, torch.Tensor]]:
        observations, reward, terminated, truncated, info = self._env.step(actions.numpy())
        self._observations = self._convert_observations(observations, info)
        done = torch.from_numpy(terminated | truncated)
        extras = {"time_outs": torch.from_numpy(truncated)}
        return self._observations, torch.from_numpy(reward), done, extras

    def _convert_observations(self, observations: Array, info: dict[str, Any]) -> Any:
        groups = {"policy": torch.from_numpy(observations), "privileged": torch.from_numpy(info["privileged"])}
        return TensorDict(groups, batch_size=[self.num_envs])


def run_learner_benchmark(on_status: Callable[[str], None]) -> dict[str, Any]:
    """Return the throughput of both implementations, and their time outside the environment."""
    setup = make_setup("go1-walk")
    on_status("jointloop, torch thread count 1")
    jointloop_durations = _measure_training(setup, _make_jointloop_loop, thread_count=1)
    rsl_rl_candidates = []
    for thread_count in (1, 2):  # rsl_rl is credited with the faster setting
        on_status(f"rsl_rl, torch thread count {thread_count}")
        rsl_rl_candidates.append(_measure_training(setup, _make_rsl_rl_loop, thread_count))
    rsl_rl_durations = min(rsl_rl_candidates)

    step_count = _ITERATION_COUNT * setup.task.ppo.worlds * setup.task.ppo.horizon
    return {
        "steps_per_s": step_count / jointloop_durations.total_s,
        "rsl_rl_steps_per_s": step_count / rsl_rl_durations.total_s,
        "outside_the_environment_s": jointloop_durations.outside_environment_s,
        "rsl_rl_outside_the_environment_s": rsl_rl_durations.outside_environment_s,
        "learner_times_faster": rsl_rl_durations.outside_environment_s / jointloop_durations.outside_environment_s,
    }


def _measure_training(
    setup: Setup, make_loop: Callable[[Setup, VectorEnv], _TrainingLoop], thread_count: int
) -> _TrainingDurations:
    torch.set_num_threads(thread_count)
    env = _TimedVectorEnv(setup, setup.task.ppo.worlds, seed=0)
    total_s = measure_duration(make_loop(setup, env))
    return _TrainingDurations(total_s, total_s - env.total_step_time_s)


def _make_jointloop_loop(setup: Setup, env: VectorEnv) -> _TrainingLoop:
    algorithm = PpoAlgorithm(env, setup.task.ppo, seed=0)

    def run_iterations() -> None:
        for iteration in range(_ITERATION_COUNT):
            algorithm.run_iteration(iteration / _ITERATION_COUNT)
        algorithm.close()

    return run_iterations


def _make_rsl_rl_loop(setup: Setup, env: VectorEnv) -> _TrainingLoop:
    ppo = setup.task.ppo
    network = {"class_name": "MLPModel", "hidden_dims": list(ppo.hidden), "activation": ppo.activation}
    config = {
        "num_steps_per_env": ppo.horizon,
        "check_for_nan": False,
        "obs_groups": {"actor": ["policy"], "critic": ["policy", "privileged"]},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution", "init_std": ppo.initial_std}},
        "critic": network,
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": ppo.epochs,
            "num_mini_batches": ppo.minibatches,
            "gamma": ppo.gamma,
            "lam": ppo.gae_lambda,
            "entropy_coef": ppo.entropy,
            "learning_rate": ppo.learning_rate,
            "desired_kl": ppo.kl_target,
        },
    }
    adapter: Any = _RslRlEnvAdapter(env)
    with contextlib.redirect_stdout(io.StringIO()):
        runner = OnPolicyRunner(adapter, config)
    return lambda: runner.learn(_ITERATION_COUNT)
