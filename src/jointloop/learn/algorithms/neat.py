"""NEAT, from neat-python. Its networks are converted to matrices, so that a generation runs as one batch."""

import configparser
import itertools
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import neat
import numpy as np

from jointloop.envs.algorithm_config import EvolutionConfig
from jointloop.envs.vector_env import BaseVectorEnv
from jointloop.learn.algorithm import Actor, never_stop
from jointloop.learn.algorithms.population import PopulationAlgorithm
from jointloop.symbolic.graph import Symbol
from jointloop.utils.arrays import Array


class _GenerationInterrupted(Exception):
    """Raised from the fitness function, which has no other way to leave neat-python's loop."""


class BatchedNetworks:
    """The feed-forward networks of several genomes as dense matrices, with linear outputs and tanh hidden nodes.

    The output nodes come first. After `depth` applications of all connections, every node has its final value.
    """

    def __init__(self, genomes: Sequence[Any], neat_config: Any) -> None:
        input_keys = neat_config.genome_config.input_keys
        output_keys = neat_config.genome_config.output_keys
        networks = [neat.nn.FeedForwardNetwork.create(genome, neat_config) for genome in genomes]
        node_keys_by_network = [
            list(dict.fromkeys([*output_keys, *(key for key, *_ in network.node_evals)])) for network in networks
        ]
        input_count = len(input_keys)
        node_count = max(map(len, node_keys_by_network))
        weights = np.zeros((len(genomes), input_count + node_count, node_count), np.float32)
        self._biases = np.zeros((len(genomes), 1, node_count), np.float32)
        self.depth = 1
        for genome_index, (network, node_keys) in enumerate(zip(networks, node_keys_by_network, strict=True)):
            rows = {key: row for row, key in enumerate([*input_keys, *node_keys])}
            node_depths: dict[int, int] = {}
            for key, _, _, bias, _, connections in network.node_evals:
                column = rows[key] - input_count
                self._biases[genome_index, 0, column] = bias
                for source, weight in connections:
                    weights[genome_index, rows[source], column] = weight
                node_depths[key] = 1 + max((node_depths.get(source, 0) for source, _ in connections), default=0)
                self.depth = max(self.depth, node_depths[key])
        self._input_weights = weights[:, :input_count]
        self._node_weights = weights[:, input_count:]
        self._output_count = len(output_keys)
        self._hidden_mask = (np.arange(node_count) >= self._output_count).astype(np.float32)

    def __call__(self, observations: Array) -> Array:
        """Map `observations` [genome, sample, input] to outputs [genome, sample, output]."""
        input_sums = observations @ self._input_weights + self._biases
        return self._propagate(input_sums, self._node_weights, np.tanh)[..., : self._output_count]

    def build_graph(self, observations: Symbol) -> Symbol:
        """Return the outputs of the first genome's network."""
        input_sums = observations @ self._input_weights[0] + self._biases[0, 0]
        node_sums = self._propagate(input_sums, self._node_weights[0], lambda values: values.apply_operator("Tanh"))
        return node_sums[:, : self._output_count]

    def _propagate(self, input_sums: Any, node_weights: Array, tanh: Callable[[Any], Any]) -> Any:
        """Return the pre-activation of every node, given the contribution of the inputs and the biases."""
        node_sums = input_sums
        for _ in range(self.depth - 1):
            activations = node_sums + (tanh(node_sums) - node_sums) * self._hidden_mask
            node_sums = input_sums + activations @ node_weights
        return node_sums


class NeatAlgorithm(PopulationAlgorithm):
    """NEAT. The policy is the best genome of the last generation. neat-python uses Python's global random generator."""

    def __init__(
        self,
        env: BaseVectorEnv,
        config: EvolutionConfig,
        seed: int,
        device: str = "cpu",
        should_stop: Callable[[], bool] = never_stop,
    ) -> None:
        super().__init__(env, config, seed, device, should_stop)
        self._neat_config = make_neat_config(config, self.observation_size, self.output_size)
        self._population = neat.Population(self._neat_config, seed=seed)
        self._best_genome = next(iter(self._population.population.values()))

    def run_iteration(self, progress: float) -> dict[str, float] | None:
        try:
            self._population.run(self._assign_fitness, 1)
        except _GenerationInterrupted:
            return None
        return self.collect_metrics()

    def get_best_network(self) -> Actor:
        reference_network = make_reference_network(self._best_genome, self._neat_config)
        return Actor(
            BatchedNetworks([self._best_genome], self._neat_config).build_graph,
            lambda observations: np.array([reference_network(row) for row in observations]),
        )

    def state_dict(self) -> dict[str, Array]:
        """Return a row for each node and each connection, after the index of its genome. Genome 0 is the best one."""
        genomes = list(enumerate([self._best_genome, *self._population.population.values()]))
        nodes = [(index, key, node.bias) for index, genome in genomes for key, node in genome.nodes.items()]
        connections = [
            (index, source, target, connection.innovation, connection.enabled, connection.weight)
            for index, genome in genomes
            for (source, target), connection in genome.connections.items()
        ]
        return {"nodes": np.array(nodes), "links": np.array(connections).reshape(-1, 6)}

    def load_state_dict(self, arrays: dict[str, Array]) -> None:
        neat_config = self._neat_config
        nodes = arrays["nodes"]
        connections = arrays["links"]
        genomes = {index: neat.DefaultGenome(index) for index in range(int(nodes[:, 0].max()) + 1)}
        for index, key, bias in nodes.tolist():
            node = genomes[index].create_node(neat_config.genome_config, int(key))
            node.bias = bias
            genomes[index].nodes[int(key)] = node
        for index, source, target, innovation, enabled, weight in connections.tolist():
            connection = neat.genes.DefaultConnectionGene((int(source), int(target)), int(innovation))
            connection.enabled = bool(enabled)
            connection.weight = weight
            genomes[index].connections[connection.key] = connection
        self._best_genome = genomes.pop(0)

        species = neat_config.species_set_type(neat_config.species_set_config, neat.reporting.ReporterSet())
        species.speciate(neat_config, genomes, 0)
        self._population = neat.Population(neat_config, (genomes, species, 0))
        self._population.reproduction.innovation_tracker.global_counter = int(connections[:, 3].max(initial=0))
        neat_config.genome_config.node_indexer = itertools.count(int(nodes[:, 1].max()) + 1)

    def _assign_fitness(self, keyed_genomes: list[tuple[int, Any]], neat_config: Any) -> None:
        """Evaluate a generation. Speciation can exceed `population_size`, and the surplus gets the lowest fitness."""
        genomes = [genome for _, genome in keyed_genomes]
        evaluated_genomes = genomes[: self.config.population_size]
        fitness = self.evaluate_population(BatchedNetworks(evaluated_genomes, neat_config), len(evaluated_genomes))
        if fitness is None:
            raise _GenerationInterrupted
        for index, genome in enumerate(genomes):
            genome.fitness = float(fitness[index] if index < len(evaluated_genomes) else fitness.min())
        self._best_genome = evaluated_genomes[fitness.argmax()]


def make_reference_network(genome: Any, neat_config: Any) -> Callable[[Array], list[float]]:
    """Return neat-python's own network for `genome`, with linear outputs and tanh hidden nodes."""
    network = neat.nn.FeedForwardNetwork.create(genome, neat_config)
    network.node_evals = [
        (key, float if key in network.output_nodes else np.tanh, *other_fields)
        for key, _, *other_fields in network.node_evals
    ]
    return lambda observation: network.activate(observation.tolist())


def make_neat_config(config: EvolutionConfig, input_count: int, output_count: int) -> Any:
    """Return neat-python's configuration for a search that starts with every input connected to every output."""
    genome_options: dict[str, object] = {
        "num_inputs": input_count,
        "num_outputs": output_count,
        "num_hidden": 0,
        "feed_forward": True,
        "initial_connection": "full_direct",
        "compatibility_disjoint_coefficient": 1.0,
        "compatibility_weight_coefficient": 0.5,
        "conn_add_prob": 0.3,
        "conn_delete_prob": 0.1,
        "node_add_prob": 0.1,
        "node_delete_prob": 0.05,
        "enabled_default": True,
        "enabled_mutate_rate": 0.0,
    }
    for gene, choice in (("activation", "identity"), ("aggregation", "sum")):
        genome_options |= {f"{gene}_default": choice, f"{gene}_options": choice, f"{gene}_mutate_rate": 0.0}
    for gene, mean, std in (("weight", 0, config.sigma), ("bias", 0, config.sigma), ("response", 1, 0)):
        genome_options |= {
            f"{gene}_init_mean": mean,
            f"{gene}_init_stdev": std,
            f"{gene}_mutate_power": std,
            f"{gene}_mutate_rate": 0.8 if std else 0.0,
            f"{gene}_replace_rate": 0.0,
            f"{gene}_min_value": -30,
            f"{gene}_max_value": 30,
        }
    parser = configparser.ConfigParser()
    parser.read_dict(
        {
            "NEAT": {
                "pop_size": config.population_size,
                "fitness_criterion": "max",
                "fitness_threshold": 0,
                "no_fitness_termination": True,
                "reset_on_extinction": True,
            },
            "DefaultGenome": genome_options,
            "DefaultSpeciesSet": {"compatibility_threshold": 3.0},
            "DefaultStagnation": {"species_fitness_func": "max", "max_stagnation": 20, "species_elitism": 2},
            "DefaultReproduction": {"elitism": 2, "survival_threshold": 0.25},
        }
    )
    with tempfile.NamedTemporaryFile("w") as file:  # the library reads its configuration only from a path
        parser.write(file)
        file.flush()
        return neat.Config(
            neat.DefaultGenome, neat.DefaultReproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation, file.name
        )
