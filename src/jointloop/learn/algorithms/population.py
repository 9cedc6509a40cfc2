"""The base of the evolutionary algorithms, which evaluate a generation as one batch of environments."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from jointloop.envs.algorithm_config import EvolutionConfig
from jointloop.envs.setup import Setup
from jointloop.envs.symmetry import build_mirror_maps
from jointloop.envs.vector_env import BaseVectorEnv
from jointloop.learn.algorithm import Actor, Algorithm, never_stop
from jointloop.policy.mirror import MirrorMap
from jointloop.utils.arrays import Array

_STIFFNESS_FRACTION = 0.4
"""The PD prior's stiffness, as a fraction of the robot's kp."""
_CANCELLED_DAMPING_FRACTION = 0.85
"""The fraction of the joints' passive damping that the PD prior cancels."""


def build_pd_prior(setup: Setup) -> Array:
    """Return the linear policy [observation, output] that holds torque-controlled legs softly in the default pose.

    It is zero for every other joint, and for a network whose outputs are not one per joint.
    """
    pipeline = setup.pipeline
    law = setup.law
    robot = setup.robot
    joint_count = len(robot.joints)
    prior = np.zeros((pipeline.observation_size, pipeline.output_size), np.float32)
    is_torque_controlled = (law.c1 == 0) & (law.c2 == 0) & (law.c4 == 0)
    joint_mask = is_torque_controlled & np.isfinite(robot.limit("upper"))
    if not robot.feet or not joint_mask.any() or pipeline.output_size != joint_count:
        return prior

    gains = {
        "joint_pos": -_STIFFNESS_FRACTION * np.array(robot.kp),
        "joint_vel": _CANCELLED_DAMPING_FRACTION * np.array(robot.damping),
    }
    row = 0
    for feature in pipeline.features:
        if feature.name in gains and not feature.columns:
            prior[row : row + joint_count] = np.diag(joint_mask * gains[feature.name] / (law.c3 * feature.scale))
        row += pipeline.get_feature_size(feature)
    return prior


def _to_reflection_matrix(mirror_map: MirrorMap) -> Array:
    """Return the matrix M for which `x @ M` is the mirror image of the row vector x."""
    index, sign = mirror_map
    return (np.eye(len(index))[:, index] * sign).astype(np.float32)


class PopulationAlgorithm(Algorithm[EvolutionConfig]):
    """An algorithm whose iteration is one generation. It adds the symmetry and the PD prior to every candidate."""

    config_class = EvolutionConfig

    def __init__(
        self,
        env: BaseVectorEnv,
        config: EvolutionConfig,
        seed: int,
        device: str = "cpu",
        should_stop: Callable[[], bool] = never_stop,
    ) -> None:
        super().__init__(env, config, seed, device, should_stop)
        observations, _ = env.reset()
        self.observation_size: int = observations.shape[1]
        self.output_size = env.setup.pipeline.output_size
        self._candidate_scores: Array = np.zeros(0)
        self._pd_prior = build_pd_prior(env.setup) * config.springy
        self._reflections: tuple[Array, Array] | None = None
        mirror_maps = build_mirror_maps(env.setup) if config.symmetric else None
        if mirror_maps:
            observation_map, _, output_map = mirror_maps
            self._reflections = _to_reflection_matrix(observation_map), _to_reflection_matrix(output_map)

    @abstractmethod
    def get_best_network(self) -> Actor:
        """Return the result of the search so far, without the symmetry and the PD prior."""

    def get_actor(self) -> Actor:
        network = self.get_best_network()
        return Actor(self._add_priors(network.build_graph), self._add_priors(network.predict))

    def collect_metrics(self) -> dict[str, float]:
        """Add the last generation's mean and best scores. Those that did not terminate are scaled to a full episode."""
        scores = self._candidate_scores
        return super().collect_metrics() | {"return": float(scores.mean()), "best_return": float(scores.max())}

    def evaluate_population(self, networks: Callable[[Array], Array], candidate_count: int) -> Array | None:
        """Return the fitness of each candidate, which is its mean summed reward, or None if stopped.

        `networks` maps observations [candidate, evaluation, observation] to outputs [candidate, evaluation, output].
        """
        num_envs = self.env.num_envs
        task = self.env.setup.task
        episode_steps = round(task.episode_s * task.rate_hz)
        step_count = max(1, round(episode_steps * self.config.episode_share))
        used_env_count = candidate_count * (num_envs // candidate_count)
        policies = self._add_priors(networks)

        observations, _ = self.env.reset()
        actions = np.zeros((num_envs, self.output_size), np.float32)
        is_running = np.ones(num_envs, bool)
        reward_sums = np.zeros(num_envs)
        score_sums = np.zeros(num_envs)
        for _ in range(step_count):
            if self.should_stop():
                return None
            candidate_observations = observations[:used_env_count].reshape(candidate_count, -1, self.observation_size)
            actions[:used_env_count] = policies(candidate_observations).reshape(used_env_count, -1)
            observations, reward, terminated, _, info = self.step(actions)
            reward_sums += reward * is_running
            score_sums += info["score"] * is_running
            is_running &= ~terminated
            if not is_running.any():
                break
        score_sums[is_running] *= episode_steps / step_count
        self._candidate_scores = score_sums[:used_env_count].reshape(candidate_count, -1).mean(1)
        return reward_sums[:used_env_count].reshape(candidate_count, -1).mean(1)

    def _add_priors(self, network: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Return `network` averaged with its mirror image, plus the PD prior. It works on arrays and on symbols."""

        def compute_outputs(observations: Any) -> Any:
            outputs = network(observations)
            if self._reflections:
                observation_reflection, output_reflection = self._reflections
                outputs = (outputs + network(observations @ observation_reflection) @ output_reflection) * 0.5
            return outputs + observations @ self._pd_prior

        return compute_outputs
