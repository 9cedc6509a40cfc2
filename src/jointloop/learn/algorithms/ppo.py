"""Proximal policy optimisation, with the learning rate adapted to a KL target."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.symmetry import build_mirror_maps
from jointloop.envs.vector_env import BaseVectorEnv
from jointloop.learn.algorithm import Actor, Algorithm, never_stop
from jointloop.learn.models.mlp import Mlp, export_arrays, import_arrays
from jointloop.learn.models.torch_utils import make_dense_actor
from jointloop.policy.mirror import MirrorMap
from jointloop.symbolic.graph import Symbol
from jointloop.symbolic.ops import concatenate
from jointloop.utils.arrays import Array

_MIN_LEARNING_RATE = 1e-5
_MAX_LEARNING_RATE = 1e-2


def adapt_learning_rate(learning_rate: float, kl_divergence: float, kl_target: float) -> float:
    """Return the next learning rate by the rule of Rudin and others, as rsl_rl applies it."""
    if kl_divergence > 2 * kl_target:
        return max(learning_rate / 1.5, _MIN_LEARNING_RATE)
    if 0 < kl_divergence < kl_target / 2:
        return min(learning_rate * 1.5, _MAX_LEARNING_RATE)
    return learning_rate


def compute_gae(
    rewards: Array, values: Array, terminated: Array, truncated: Array, gamma: float, gae_lambda: float
) -> Array:
    """Return the generalised advantage estimates [step, env]. `values` has one more step than the other arrays.

    The observation after an episode's last step still belongs to that episode, so a timeout is bootstrapped from the
    state that it reached.
    """
    advantages = rewards + gamma * values[1:] * ~terminated - values[:-1]  # the TD errors, accumulated in place below
    decay = (gamma * gae_lambda * ~(terminated | truncated)).astype(advantages.dtype)
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += decay[step] * advantages[step + 1]
    return np.asarray(advantages)


@dataclass(frozen=True)
class Rollout:
    """The experience of one iteration. Every field is [step, env, ...]."""

    critic_observations: Array
    """The observations followed by the privileged ones, with one more step than the other fields."""
    actor_observations: Tensor
    action_means: Array
    action_noise: Array
    """Standard normal samples. The action is the mean plus this times the standard deviation."""
    rewards: Array
    terminated: Array
    truncated: Array
    is_valid: Array
    """False for the steps in which an environment was reset."""


class PpoAlgorithm(Algorithm[Ppo]):
    """PPO with an asymmetric actor and critic, and an optional state estimator.

    The critic is updated on its own thread, in parallel with the actor. They share no state, so runs are reproducible.
    """

    config_class = Ppo
    supports_cuda = True

    def __init__(
        self,
        env: BaseVectorEnv,
        config: Ppo,
        seed: int,
        device: str = "cpu",
        should_stop: Callable[[], bool] = never_stop,
    ) -> None:
        super().__init__(env, config, seed, device, should_stop)
        self._torch_device = torch.device(device)
        observations, info = env.reset(options={"stagger": True})
        self._observation_size: int = observations.shape[1]
        self._last_critic_observations = np.concatenate([observations, info["privileged"]], axis=1)
        self._last_done = np.zeros(env.num_envs, bool)

        mirror_maps = build_mirror_maps(env.setup) if config.symmetric else None
        self.actor = self._build_actor(mirror_maps).to(device)
        self.critic = self._build_critic(mirror_maps).to(device)
        self.estimator = self._build_estimator(mirror_maps).to(device) if config.estimator else None
        self.learning_rate = config.learning_rate
        self._critic_executor = ThreadPoolExecutor(
            max_workers=1,
            thread_name_prefix="critic",
            initializer=torch.set_num_threads,
            initargs=(torch.get_num_threads(),),
        )
        self._critic_update: Future[None] | None = None

    def run_iteration(self, progress: float) -> dict[str, float] | None:
        config = self.config
        progress = min(progress, 1.0)
        rollout = self._collect_rollout()
        if rollout is None:
            return None

        critic_observations = self._to_tensor(rollout.critic_observations)
        self._wait_for_critic()
        with torch.no_grad():
            values = self.critic(critic_observations.flatten(0, 1)).view(critic_observations.shape[:2]).cpu().numpy()
        rewards = self.scale_reward(rollout.rewards, config.gamma)
        advantages = compute_gae(
            rewards, values, rollout.terminated, rollout.truncated, config.gamma, config.gae_lambda
        )
        returns = self._to_tensor(advantages + values[:-1])

        valid_indices = np.flatnonzero(rollout.is_valid)
        permutations = [self._to_tensor(self.rng.permutation(valid_indices)) for _ in range(config.epochs)]
        minibatches = [indices for permutation in permutations for indices in permutation.chunk(config.minibatches)]
        critic_observations = critic_observations[:-1].flatten(0, 1)
        self._critic_update = self._critic_executor.submit(
            self._update_critic, critic_observations, returns, minibatches
        )

        valid_advantages = advantages[rollout.is_valid]
        advantages = (advantages - valid_advantages.mean()) / (valid_advantages.std() + 1e-8)
        kl_target = config.kl_target * (1 - (1 - config.anneal) * progress) if config.kl_target else None
        self._update_actor(rollout, self._to_tensor(advantages).flatten(), minibatches, kl_target)
        if self.estimator:
            self._update_estimator(self.estimator, critic_observations, permutations[0], progress)
        return self.collect_metrics() | {"std": float(self.action_std.mean())}

    @property
    def action_std(self) -> Array:
        """The standard deviation of the exploration noise of each output."""
        return self.actor.get_log_std().detach().exp().cpu().numpy()

    def get_actor(self) -> Actor:
        if not self.estimator:
            return self.actor.make_actor()
        estimator = self.estimator.make_actor()
        actor = make_dense_actor(
            self.actor.unpack_parameters()[0],
            self.config.activation,
            lambda observations: self.actor(self.compute_actor_observations(observations)),
        )

        def build_graph(observations: Symbol) -> Symbol:
            return actor.build_graph(concatenate(observations, estimator.build_graph(observations)))

        return Actor(build_graph, actor.predict)

    @torch.no_grad()
    def compute_actor_observations(self, observations: Tensor) -> Tensor:
        """Return `observations`, followed by the estimated privileged observations if there is an estimator."""
        if not self.estimator:
            return observations
        return torch.cat([observations, self.estimator(observations)], 1)

    def state_dict(self) -> dict[str, Array]:
        self._wait_for_critic()
        return export_arrays(self._get_stored_networks())

    def load_state_dict(self, arrays: dict[str, Array]) -> None:
        import_arrays(self._get_stored_networks(), arrays)

    def close(self) -> None:
        self._critic_executor.shutdown()

    def _get_stored_networks(self) -> dict[str, Mlp]:
        """Return the networks by their names in a checkpoint."""
        networks = {"actor": self.actor, "critic": self.critic}
        if self.estimator:
            networks["estimator"] = self.estimator
        return networks

    def _build_actor(self, mirror_maps: tuple[MirrorMap, MirrorMap, MirrorMap] | None) -> Mlp:
        config = self.config
        input_size = self._last_critic_observations.shape[1] if config.estimator else self._observation_size
        actor_maps = None
        if mirror_maps:
            observation_map, critic_map, output_map = mirror_maps
            actor_maps = (critic_map if config.estimator else observation_map, output_map)
        return Mlp(
            (input_size, *config.hidden, self.env.setup.pipeline.output_size),
            config.activation,
            output_gain=0.01,
            rng=self.rng,
            mirror_maps=actor_maps,
            log_std=math.log(config.initial_std),
            input_gain=config.input_gain,
        )

    def _build_critic(self, mirror_maps: tuple[MirrorMap, MirrorMap, MirrorMap] | None) -> Mlp:
        config = self.config
        critic_maps = None
        if mirror_maps:
            _, critic_map, _ = mirror_maps
            invariant_value_map = (np.zeros(1, int), np.ones(1))
            critic_maps = (critic_map, invariant_value_map)
        return Mlp(
            (self._last_critic_observations.shape[1], *config.hidden, 1),
            config.activation,
            output_gain=0.1,
            rng=self.rng,
            mirror_maps=critic_maps,
            input_gain=config.input_gain,
        )

    def _build_estimator(self, mirror_maps: tuple[MirrorMap, MirrorMap, MirrorMap] | None) -> Mlp:
        input_size = self._observation_size
        privileged_size = self._last_critic_observations.shape[1] - input_size
        estimator_maps = None
        if mirror_maps:
            observation_map, (critic_index, critic_sign), _ = mirror_maps
            privileged_map = (critic_index[input_size:] - input_size, critic_sign[input_size:])
            estimator_maps = (observation_map, privileged_map)
        layer_sizes = (input_size, *self.config.estimator, privileged_size)
        return Mlp(layer_sizes, self.config.activation, output_gain=0.1, rng=self.rng, mirror_maps=estimator_maps)

    @torch.no_grad()
    def _collect_rollout(self) -> Rollout | None:
        """Step every environment `horizon` times with exploration noise. Return None if stopped."""
        step_count = self.config.horizon
        num_envs = self.env.num_envs
        observation_size = self._observation_size
        layers, _ = self.actor.unpack_parameters()
        action_std = self.action_std

        critic_observations = np.empty((step_count + 1, *self._last_critic_observations.shape), np.float32)
        critic_observations[0] = self._last_critic_observations
        actor_observations = []
        action_noise = self.rng.standard_normal((step_count, num_envs, len(action_std)), np.float32)
        action_means = np.empty_like(action_noise)
        rewards = np.empty((step_count, num_envs), np.float32)
        terminated = np.empty((step_count, num_envs), bool)
        truncated = np.empty((step_count, num_envs), bool)
        for step in range(step_count):
            if self.should_stop():
                return None
            observations = self._to_tensor(critic_observations[step, :, :observation_size])
            actor_observations.append(self.compute_actor_observations(observations))
            action_means[step] = self.actor(actor_observations[-1], layers).cpu().numpy()
            actions = action_means[step] + action_std * action_noise[step]
            next_observations, rewards[step], terminated[step], truncated[step], info = self.step(actions)
            critic_observations[step + 1, :, :observation_size] = next_observations
            critic_observations[step + 1, :, observation_size:] = info["privileged"]

        done = np.vstack([self._last_done, terminated | truncated])
        self._last_critic_observations = critic_observations[-1]
        self._last_done = done[-1]
        return Rollout(
            critic_observations,
            torch.stack(actor_observations),
            action_means,
            action_noise,
            rewards,
            terminated,
            truncated,
            is_valid=~done[:-1],
        )

    def _update_actor(
        self, rollout: Rollout, advantages: Tensor, minibatches: list[Tensor], kl_target: float | None
    ) -> None:
        """Take one step on the clipped surrogate objective for each minibatch of sample indices."""
        config = self.config
        observations = rollout.actor_observations.flatten(0, 1)
        old_means = self._to_tensor(rollout.action_means).flatten(0, 1)
        noise = self._to_tensor(rollout.action_noise).flatten(0, 1)
        old_log_std = self.actor.get_log_std().detach().clone()
        old_std = old_log_std.exp()
        actions = old_means + old_std * noise
        old_log_probs = -0.5 * noise.square().sum(1) - old_log_std.sum()
        for indices in minibatches:
            if self.should_stop():
                break
            layers, log_std = self.actor.unpack_parameters()
            means = self.actor(observations.index_select(0, indices), layers)
            inverse_std = (-log_std).exp()
            entropy = log_std.sum()  # up to a constant
            log_probs = -0.5 * ((actions.index_select(0, indices) - means) * inverse_std).square().sum(1) - entropy
            ratios = (log_probs - old_log_probs.index_select(0, indices)).clamp(max=20).exp()
            batch_advantages = advantages.index_select(0, indices)
            unclipped_objective = ratios * batch_advantages
            clipped_objective = ratios.clamp(1 - config.clip, 1 + config.clip) * batch_advantages
            surrogate = torch.minimum(unclipped_objective, clipped_objective)
            if kl_target:
                with torch.no_grad():
                    second_moment = (old_means.index_select(0, indices) - means).square().mean(0) + old_std.square()
                    kl_divergence = (log_std - old_log_std + 0.5 * second_moment * inverse_std.square() - 0.5).sum()
                self.learning_rate = adapt_learning_rate(self.learning_rate, kl_divergence.item(), kl_target)
            self.actor.minimize_loss(-surrogate.mean() - config.entropy * entropy, self.learning_rate)

    def _update_critic(self, critic_observations: Tensor, returns: Tensor, minibatches: list[Tensor]) -> None:
        returns = returns.view(-1, 1)
        for indices in minibatches:
            if self.should_stop():
                break
            values = self.critic(critic_observations.index_select(0, indices))
            self.critic.minimize_loss(mse_loss(values, returns.index_select(0, indices)), self.config.learning_rate)

    def _update_estimator(
        self, estimator: Mlp, critic_observations: Tensor, permutation: Tensor, progress: float
    ) -> None:
        """Regress the privileged observations on the others, for one epoch."""
        config = self.config
        learning_rate = config.learning_rate * (2 - (2 - config.anneal) * progress)
        for indices in permutation.chunk(4 * config.minibatches):
            batch = critic_observations.index_select(0, indices)
            observations, privileged_observations = batch.tensor_split([self._observation_size], 1)
            estimator.minimize_loss(mse_loss(estimator(observations), privileged_observations), learning_rate)

    def _wait_for_critic(self) -> None:
        if self._critic_update:
            self._critic_update.result()

    def _to_tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._torch_device)
