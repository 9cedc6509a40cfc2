"""Tasks as Gymnasium environments. An observation is the network's input, and an action is its output."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jointloop.envs.runtime import TaskRuntime
from jointloop.envs.setup import Setup
from jointloop.errors import InputError, join_names
from jointloop.policy.session import OnnxSession
from jointloop.sim.registry import find_simulator
from jointloop.utils.arrays import Array

Info = dict[str, Any]
Transition = tuple[Array, Array, Array, Array, Info]
RESET_OPTIONS = ("reset_mask", "stagger")
_CURRICULUM_KEY_PREFIX = "curriculum/"


def _validate_reset_options(options: Info) -> None:
    for name in options:
        if name not in RESET_OPTIONS:
            raise InputError(f"unknown reset option {name!r}; choose from {join_names(RESET_OPTIONS)}")


class BaseVectorEnv(gymnasium.vector.VectorEnv[Array, Array, Array], ABC):
    """A task in many environments, in this process or behind a ROS node."""

    blown_up = 0
    """The number of episodes that ended because the simulation diverged."""

    def __init__(self, setup: Setup, worlds: int) -> None:
        if worlds < 1:
            raise InputError(f"worlds must be at least 1, not {worlds}")
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.setup = setup
        self.num_envs = worlds
        pipeline = setup.pipeline
        self.single_observation_space = Box(-np.inf, np.inf, (pipeline.observation_size,))
        self.single_action_space = Box(-pipeline.action_limit, pipeline.action_limit, (pipeline.output_size,))
        self.observation_space = batch_space(self.single_observation_space, worlds)
        self.action_space = batch_space(self.single_action_space, worlds)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """Start new episodes. A seed also resamples the domain parameters, and restarts the curriculum."""
        options = options or {}
        _validate_reset_options(options)
        super().reset(seed=seed, options=options)
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs)), bool)
        if mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask must have the shape ({self.num_envs},), not {mask.shape}")
        if seed is not None and not mask.all():
            raise InputError("a seed resets every environment, and cannot be combined with a partial reset_mask")
        return self._reset(seed, mask, bool(options.get("stagger")))

    def step(self, actions: Array) -> Transition:
        """Advance every environment by one step. One whose episode has ended is reset instead."""
        if np.shape(actions) != self.action_space.shape:
            raise InputError(f"expected actions of shape {self.action_space.shape}, but got {np.shape(actions)}")
        return self._step(actions)

    def state_dict(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint keeps of the environment: the levels of its curriculum."""
        return {}

    def load_state_dict(self, arrays: Mapping[str, Array]) -> None:
        """Restore what `state_dict` returned, for the episodes that start from now on. Other keys are ignored."""

    @abstractmethod
    def _reset(self, seed: int | None, mask: Array, stagger: bool) -> tuple[Array, Info]: ...

    @abstractmethod
    def _step(self, actions: Array) -> Transition: ...


class VectorEnv(BaseVectorEnv):
    """A task in `worlds` environments of this process. The simulator starts on first use."""

    def __init__(self, setup: Setup, worlds: int, seed: int | None = None) -> None:
        super().__init__(setup, worlds)
        self._preprocessor = OnnxSession(setup.pipeline.build_preprocessor().SerializeToString())
        self._postprocessor = OnnxSession(setup.pipeline.build_postprocessor().SerializeToString())
        self._seed = seed
        self._runtime: TaskRuntime | None = None
        self._port_values: dict[str, Array] = {"memory": np.zeros((worlds, setup.pipeline.memory_size), np.float32)}

    @property
    def runtime(self) -> TaskRuntime:
        """The task's runtime, with the simulator and the true state."""
        if self._runtime is None:
            setup = self.setup
            self._runtime = TaskRuntime(
                setup.task, setup.robot, setup.law, self.num_envs, self._seed, setup.control_hz, setup.sim
            )
        return self._runtime

    def close_extras(self, **_options: Any) -> None:
        if self._runtime is not None:
            self._runtime.close()
            self._runtime = None

    def state_dict(self) -> dict[str, Array]:
        if not self.setup.task.curriculum:
            return {}
        return {_CURRICULUM_KEY_PREFIX + name: levels for name, levels in self.runtime.levels.items()}

    def load_state_dict(self, arrays: Mapping[str, Array]) -> None:
        keys = [key for key in arrays if key.startswith(_CURRICULUM_KEY_PREFIX)]
        if keys:
            self.runtime.load_levels({key.removeprefix(_CURRICULUM_KEY_PREFIX): arrays[key] for key in keys})

    def _reset(self, seed: int | None, mask: Array, stagger: bool) -> tuple[Array, Info]:
        if seed is not None:
            self.close_extras()
            self._seed = seed
        self.runtime.reset(np.flatnonzero(mask))
        if stagger:
            self.runtime.randomize_episode_lengths()
        return self._compute_observations(np.where(mask[:, None], np.float32(0), self._port_values["memory"]))

    def _step(self, actions: Array) -> Transition:
        if "features" not in self._port_values:
            raise InputError("reset the environment before its first step")
        action, memory = self._postprocessor(self._port_values | {"output": actions}, "action", "next_memory")
        runtime = self.runtime
        result = runtime.step(action)
        memory[result.reset_env_ids] = 0
        if result.terminated.any():
            np.nan_to_num(memory, copy=False)  # a NaN action ends its episode, and must not be observed
            self.blown_up = runtime.diverged_count
        observations, info = self._compute_observations(memory)
        info["score"] = result.score
        for name, term in self.setup.task.metric_terms.items():
            info[name] = term(runtime.last_step)
        return observations, result.reward, result.terminated, result.truncated, info

    def _compute_observations(self, memory: Array) -> tuple[Array, Info]:
        runtime = self.runtime
        self._port_values = runtime.inputs | {"memory": memory}
        (observations,) = self._preprocessor(self._port_values, "features")
        self._port_values["features"] = observations
        blocks = [observations[:, :0]]  # so that a task without privileged observations gets zero columns
        for name, scale in self.setup.task.privileged.items():
            blocks.append(runtime.get_privileged_observation(name) * scale)
        return observations, {"privileged": np.concatenate(blocks, axis=1, dtype=np.float32)}


class Env(gymnasium.Env[Array, Array]):
    """A single environment.

    Its domain parameters are resampled for each episode, or only for each seed if the simulator is slow to start.
    """

    def __init__(self, source: Setup | BaseVectorEnv) -> None:
        self._vector_env = VectorEnv(source, 1) if isinstance(source, Setup) else source
        if self._vector_env.num_envs != 1:
            self._vector_env.close()
            raise InputError(
                f"the source has {self._vector_env.num_envs} environments, not one: use the vector environment"
            )
        self.observation_space = self._vector_env.single_observation_space
        self.action_space = self._vector_env.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """Start a new episode. Without a seed, the curriculum keeps its levels."""
        _validate_reset_options(options or {})
        super().reset(seed=seed)
        env = self._vector_env
        if seed is not None or find_simulator(env.setup.sim).starts_quickly:
            curriculum_state = env.state_dict() if seed is None else {}
            observations, info = env.reset(seed=int(self.np_random.integers(2**31)), options=options)
            if curriculum_state:
                env.load_state_dict(curriculum_state)
                observations, info = env.reset(options=options)
        else:
            observations, info = env.reset(options=options)
        return observations[0], _get_first_rows(info)

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        """Advance by one step."""
        observations, reward, terminated, truncated, info = self._vector_env.step(np.asarray(action)[None])
        return observations[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), _get_first_rows(info)

    def close(self) -> None:
        """End the simulator."""
        self._vector_env.close()


def _get_first_rows(info: Info) -> Info:
    return {key: values[0] for key, values in info.items()}
