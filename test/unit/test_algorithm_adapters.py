"""The adapters to neat-python and Stable-Baselines3, and the registry of algorithms."""

from dataclasses import replace

import numpy as np
import pytest

from jointloop.envs.vector_env import VectorEnv
from jointloop.learn.presets import make_algorithm_config
from jointloop.learn.registry import ALGORITHMS, get_config_class, parse_algorithm_config
from jointloop.tasks.registry import find_task
from jointloop.tasks.setup_factory import make_setup

from support.helpers import require_dependency


@pytest.mark.parametrize("algo", ALGORITHMS.builtin_entries)
def test_stored_hyperparameters_parse_to_the_config_class_of_their_algorithm(algo):
    config = make_algorithm_config(algo, find_task("cartpole"))
    assert parse_algorithm_config(config.model_dump(mode="json")) == config
    assert type(config) is get_config_class(algo) is ALGORITHMS.load(algo).config_class


def test_batched_neat_networks_equal_the_library_networks():
    require_dependency("neat")
    import neat

    from jointloop.learn.algorithms.neat import BatchedNetworks, make_neat_config, make_reference_network

    config = make_algorithm_config("neat", find_task("dyret-forward")).changed(worlds=12, sigma=1)
    neat_config = make_neat_config(config, input_count=5, output_count=3)
    neat_config.genome_config.node_add_prob = 0.7
    neat_config.genome_config.conn_add_prob = 0.7
    genomes = list(neat.Population(neat_config, seed=0).population.values())
    for genome in genomes * 25:
        genome.mutate(neat_config.genome_config)

    networks = BatchedNetworks(genomes, neat_config)
    observations = np.random.default_rng(0).normal(size=(12, 4, 5))
    expected = [
        [make_reference_network(genome, neat_config)(row) for row in rows]
        for genome, rows in zip(genomes, observations, strict=True)
    ]
    assert networks.depth > 2
    assert networks(observations) == pytest.approx(np.array(expected), abs=1e-3)


def test_sb3_env_returns_the_terminal_observation_and_the_first_of_the_next_episode():
    require_dependency("stable_baselines3")
    from jointloop.learn.sb3_env import Sb3Env

    setup = make_setup(replace(find_task("dyret-forward"), episode_s=0.02))
    reference_env = VectorEnv(setup, 2, seed=0)
    sb3_env = Sb3Env(VectorEnv(setup, 2, seed=0))
    reference_env.reset()
    sb3_env.reset()
    for _ in range(2):
        terminal_observations = reference_env.step(np.ones((2, 12)))[0]
        observations, _, done, infos = sb3_env.step(np.ones((2, 12)))

    joint_velocity_columns = slice(19, 31)
    assert done.all()
    assert infos[1]["TimeLimit.truncated"]
    assert np.array_equal(infos[1]["terminal_observation"], terminal_observations[1])
    assert terminal_observations[:, joint_velocity_columns].all()
    assert not observations[:, joint_velocity_columns].any()
