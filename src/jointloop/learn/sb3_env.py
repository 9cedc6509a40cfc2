"""An adapter to the vector environment of Stable-Baselines3, which resets in the step that ends an episode."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from jointloop.envs.vector_env import BaseVectorEnv, Transition
from jointloop.errors import InputError
from jointloop.utils.arrays import Array


class Sb3Env(VecEnv):
    """A Stable-Baselines3 `VecEnv` around `env`.

    The seed of a Stable-Baselines3 model does not reach `env`, which keeps that of its construction or its last reset.
    `step` replaces `env.step`. With `stagger`, the first episodes have random lengths.
    """

    def __init__(
        self, env: BaseVectorEnv, step: Callable[[Array], Transition] | None = None, stagger: bool = False
    ) -> None:
        self._env = env
        self._step = step or env.step
        self._randomize_episode_lengths = stagger
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Array:
        observations, _ = self._env.reset(options={"stagger": self._randomize_episode_lengths})
        return observations

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        if options:
            raise InputError(f"Sb3Env takes no reset options, but got {options}")

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        observations, reward, terminated, truncated, _ = self._step(self._actions)
        done = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in reward]
        for env_id in np.flatnonzero(done):
            infos[env_id] = {"terminal_observation": observations[env_id], "TimeLimit.truncated": truncated[env_id]}
        if done.any():
            observations, _ = self._env.reset(options={"reset_mask": done})
        return observations, reward.copy(), done, infos

    def close(self) -> None:
        self._env.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._env, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **options: Any) -> list[Any]:
        result = getattr(self._env, method_name)(*arguments, **options)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
