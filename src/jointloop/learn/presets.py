"""The selection of hyperparameters by `--algo` and `--preset`."""

from collections.abc import Callable
from typing import Any

from jointloop.envs.algorithm_config import AlgorithmConfig, DdpgConfig, EvolutionConfig, Ppo, TrpoConfig
from jointloop.envs.task import Task
from jointloop.errors import InputError, join_names, lookup_name
from jointloop.learn.registry import ALGORITHMS, get_config_class


def make_algorithm_config(algo: str, task: Task, preset: str | None = None) -> AlgorithmConfig:
    """Return the hyperparameters of the algorithm `algo` for `task`: its defaults, or those of `preset`."""
    config_class = get_config_class(algo)
    if preset is None:
        return config_class.make_default(algo, task.ppo)
    return lookup_name("preset", preset, _PRESETS)(algo, task)


def _make_quick_config(algo: str, task: Task) -> AlgorithmConfig:
    """Return the defaults that follow from the task's reduced PPO configuration, if it has one."""
    return get_config_class(algo).make_default(algo, task.quick_ppo or task.ppo)


def _make_thesis_config(algo: str, task: Task) -> AlgorithmConfig:
    """Return the hyperparameters of Tables 5.1 to 5.3 of the DyRET thesis.

    Its 1024 steps between updates come from 8 environments.
    """
    if algo not in ALGORITHMS.builtin_entries:
        raise InputError(f"the preset 'thesis' covers {join_names(ALGORITHMS.builtin_entries)}, but algo is {algo!r}")
    common: dict[str, Any] = {"steps": 2_000_000, "hidden": (64, 64)}
    gradient_based: dict[str, Any] = common | {"worlds": 8, "gamma": 0.99, "activation": "tanh"}
    on_policy: dict[str, Any] = gradient_based | {"horizon": 128, "gae_lambda": 0.95, "initial_std": 1.0}
    if algo == "ppo":
        ppo: Ppo = task.ppo.changed(kl_target=None, entropy=0.0, symmetric=False, **on_policy)
        return ppo.changed(epochs=10, minibatches=16, learning_rate=3e-4)
    if algo == "trpo":
        return TrpoConfig(critic_batch=64, kl_target=0.01, **on_policy)
    if algo == "ddpg":
        return DdpgConfig(updates=8, batch=64, actor_rate=1e-3, critic_rate=1e-2, noise=0.3, **gradient_based)
    search = {"worlds": 640, "evaluations": 10, "episode_share": 1.0, "sigma": 0.1, "learning_rate": 0.1}
    return EvolutionConfig.parse(common | search | {"algo": algo}, algo)


_PRESETS: dict[str, Callable[[str, Task], AlgorithmConfig]] = {
    "thesis": _make_thesis_config,
    "quick": _make_quick_config,
}
