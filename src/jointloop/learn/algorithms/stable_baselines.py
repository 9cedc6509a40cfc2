"""TRPO from sb3-contrib, and DDPG from Stable-Baselines3."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from sb3_contrib import TRPO
from stable_baselines3 import DDPG
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import ActionNoise, VectorizedActionNoise

from jointloop.envs.algorithm_config import DdpgConfig, TrpoConfig
from jointloop.envs.vector_env import BaseVectorEnv, Transition
from jointloop.learn.algorithm import Actor, Algorithm, never_stop
from jointloop.learn.models.torch_utils import make_dense_actor
from jointloop.learn.sb3_env import Sb3Env
from jointloop.utils.arrays import Array

_ACTIVATION_CLASSES = {"relu": torch.nn.ReLU, "elu": torch.nn.ELU, "tanh": torch.nn.Tanh}
_DDPG_MAX_ACTION = 2.0
"""The largest scale of DDPG's tanh output. At a task's usual action limit of 10, its first actions would be violent."""
_DDPG_MAX_ITERATION_STEPS = 4096


class _Sb3Algorithm[ConfigT: (TrpoConfig, DdpgConfig)](Algorithm[ConfigT]):
    """An algorithm of Stable-Baselines3. Its checkpoint has the networks, but no optimiser state or replay buffer."""

    supports_cuda = True

    model: BaseAlgorithm

    def state_dict(self) -> dict[str, Array]:
        """Return the parameters of the policy, under the keys that the library gives them."""
        return {key: tensor.cpu().numpy() for key, tensor in self.model.policy.state_dict().items()}

    def load_state_dict(self, arrays: dict[str, Array]) -> None:
        self.model.policy.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})

    def _make_sb3_env(self) -> Sb3Env:
        return Sb3Env(self.env, self._step_with_scaled_reward, stagger=True)

    def _get_network_options(self) -> dict[str, Any]:
        return {"net_arch": list(self.config.hidden), "activation_fn": _ACTIVATION_CLASSES[self.config.activation]}

    def _step_with_scaled_reward(self, actions: Array) -> Transition:
        observations, reward, terminated, truncated, info = self.step(actions)
        return observations, self.scale_reward(reward, self.config.gamma), terminated, truncated, info

    def _train_model(self, step_count: int) -> dict[str, float] | None:
        self.model.set_logger(Logger(None, []))  # the default logger creates a directory in each call
        self.model.learn(
            step_count, callback=lambda *_: not self.should_stop(), log_interval=2**31, reset_num_timesteps=False
        )
        return None if self.should_stop() else self.collect_metrics()

    def _make_actor(self, *modules: torch.nn.Module) -> Actor:
        """Return an actor whose graph has the linear layers of `modules`, with the activation between them."""
        network = torch.nn.Sequential(*modules)
        layers = [(module.weight, module.bias) for module in network.modules() if isinstance(module, torch.nn.Linear)]
        return make_dense_actor(layers, self.config.activation, network)


class TrpoAlgorithm(_Sb3Algorithm[TrpoConfig]):
    """Trust-region policy optimisation. An iteration is one rollout and one update."""

    config_class = TrpoConfig

    model: TRPO

    def __init__(
        self,
        env: BaseVectorEnv,
        config: TrpoConfig,
        seed: int,
        device: str = "cpu",
        should_stop: Callable[[], bool] = never_stop,
    ) -> None:
        super().__init__(env, config, seed, device, should_stop)
        self._rollout_size = config.horizon * env.num_envs
        self.model = TRPO(
            "MlpPolicy",
            self._make_sb3_env(),
            n_steps=config.horizon,
            batch_size=math.gcd(config.critic_batch, self._rollout_size),
            gamma=config.gamma,
            gae_lambda=config.gae_lambda,
            target_kl=config.kl_target,
            policy_kwargs=self._get_network_options() | {"log_std_init": math.log(config.initial_std)},
            seed=seed,
            device=device,
        )

    def run_iteration(self, progress: float) -> dict[str, float] | None:
        return self._train_model(self._rollout_size)

    def get_actor(self) -> Actor:
        return self._make_actor(self.model.policy.mlp_extractor.policy_net, self.model.policy.action_net)


class _BatchedGaussianNoise(VectorizedActionNoise):
    """Exploration noise for all environments in one call. The base class samples each environment separately."""

    def __init__(self, shape: tuple[int, ...], std: float, rng: np.random.Generator) -> None:
        ActionNoise.__init__(self)
        self._shape = shape
        self._std = std
        self._rng = rng

    def __call__(self) -> Array:
        return self._rng.normal(0, self._std, self._shape)

    def reset(self, indices: Any = None) -> None:
        """Do nothing, because the noise has no state."""


class _DdpgWithSeparateLearningRates(DDPG):
    def _update_learning_rate(self, optimizers: Any) -> None:
        """Do nothing. The base class would give the actor and the critic the same learning rate."""


class DdpgAlgorithm(_Sb3Algorithm[DdpgConfig]):
    """Deep deterministic policy gradient, with n-step returns."""

    config_class = DdpgConfig

    model: DDPG

    def __init__(
        self,
        env: BaseVectorEnv,
        config: DdpgConfig,
        seed: int,
        device: str = "cpu",
        should_stop: Callable[[], bool] = never_stop,
    ) -> None:
        super().__init__(env, config, seed, device, should_stop)
        pipeline = env.setup.pipeline
        self._max_action = min(pipeline.action_limit, _DDPG_MAX_ACTION)
        sb3_env = self._make_sb3_env()
        sb3_env.action_space = Box(-self._max_action, self._max_action, (pipeline.output_size,))
        self.model = _DdpgWithSeparateLearningRates(
            "MlpPolicy",
            sb3_env,
            buffer_size=500_000,
            batch_size=config.batch,
            n_steps=config.lookahead,
            tau=0.02,
            gamma=config.gamma,
            gradient_steps=config.updates,
            action_noise=_BatchedGaussianNoise((env.num_envs, pipeline.output_size), config.noise, self.rng),
            policy_kwargs=self._get_network_options() | {"optimizer_kwargs": {"fused": True}},
            seed=seed,
            device=device,
        )
        self.model.actor.optimizer.param_groups[0]["lr"] = config.actor_rate
        self.model.critic.optimizer.param_groups[0]["lr"] = config.critic_rate

    def run_iteration(self, progress: float) -> dict[str, float] | None:
        return self._train_model(min(_DDPG_MAX_ITERATION_STEPS, 64 * self.env.num_envs))

    def get_actor(self) -> Actor:
        actor = self._make_actor(self.model.actor.mu)  # its prediction ends in a tanh, which its graph lacks
        return Actor(
            lambda observations: actor.build_graph(observations).apply_operator("Tanh") * self._max_action,
            lambda observations: actor.predict(observations) * self._max_action,
        )
