"""The evolution strategies CMA-ES and NES, which search the weights of a network with a fixed topology."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from jointloop.envs.algorithm_config import EvolutionConfig
from jointloop.envs.vector_env import BaseVectorEnv
from jointloop.learn.algorithm import Actor, never_stop
from jointloop.learn.algorithms.population import PopulationAlgorithm
from jointloop.learn.models.dense_graph import build_dense_graph
from jointloop.utils.arrays import Array

_MIN_STD_FRACTION = 0.9
"""The lower bound on CMA-ES's step size, as a fraction of `sigma`. Noisy returns would otherwise make it collapse."""


class _EvolutionStrategy(PopulationAlgorithm):
    """A search with a Gaussian distribution over flat weight vectors. The policy is the distribution's mean."""

    def __init__(
        self,
        env: BaseVectorEnv,
        config: EvolutionConfig,
        seed: int,
        device: str = "cpu",
        should_stop: Callable[[], bool] = never_stop,
    ) -> None:
        super().__init__(env, config, seed, device, should_stop)
        layer_sizes = (self.observation_size, *config.hidden, self.output_size)
        # Each layer is a matrix whose last row is the bias.
        self._layer_shapes = [(input_size + 1, output_size) for input_size, output_size in pairwise(layer_sizes)]
        *hidden_shapes, output_shape = self._layer_shapes
        hidden_weights = [self.rng.normal(0, rows**-0.5, rows * columns) for rows, columns in hidden_shapes]
        self.mean_weights = np.concatenate([*hidden_weights, np.zeros(np.prod(output_shape))])

    def get_best_network(self) -> Actor:
        candidates = self.mean_weights[None]
        layers = [(matrix[0, :-1].T, matrix[0, -1]) for matrix in self._unpack_layers(candidates)]
        networks = self._make_networks(candidates)
        return Actor(
            lambda observations: build_dense_graph(observations, layers, "tanh"),
            lambda observations: networks(observations[None])[0],
        )

    def state_dict(self) -> dict[str, Array]:
        return {"mean": self.mean_weights}

    def load_state_dict(self, arrays: dict[str, Array]) -> None:
        self.mean_weights = arrays["mean"].reshape(self.mean_weights.shape)

    def _evaluate_candidates(self, candidates: Array) -> Array | None:
        """Return the fitness of each row of `candidates` [candidate, weight], or None if stopped."""
        return self.evaluate_population(self._make_networks(candidates), len(candidates))

    def _unpack_layers(self, candidates: Array) -> list[Array]:
        """Return each layer as [candidate, input + 1, output]."""
        layer_ends = np.cumsum(np.prod(self._layer_shapes, 1))
        blocks = np.split(candidates.astype(np.float32), layer_ends[:-1], axis=1)
        return [block.reshape(-1, *shape) for block, shape in zip(blocks, self._layer_shapes, strict=True)]

    def _make_networks(self, candidates: Array) -> Callable[[Array], Array]:
        """Return the batched forward pass of `candidates`."""
        layers = self._unpack_layers(candidates)

        def compute_outputs(values: Array) -> Array:
            for index, matrix in enumerate(layers):
                if index > 0:
                    values = np.tanh(values)
                values = values @ matrix[:, :-1] + matrix[:, -1:]
            return values

        return compute_outputs


class NesAlgorithm(_EvolutionStrategy):
    """The evolution strategy of Salimans and others (2017), with antithetic sampling and rank-based fitness shaping."""

    def run_iteration(self, progress: float) -> dict[str, float] | None:
        config = self.config
        noise = self.rng.standard_normal((config.population_size // 2, len(self.mean_weights)))
        noise = np.concatenate([noise, -noise])
        fitness = self._evaluate_candidates(self.mean_weights + config.sigma * noise)
        if fitness is None:
            return None
        worse_fraction = (fitness[:, None] > fitness).mean(1)
        better_fraction = (fitness[:, None] < fitness).mean(1)
        centered_ranks = (worse_fraction - better_fraction) / 2  # tied candidates get the same rank
        update = config.learning_rate / config.sigma * centered_ranks @ noise / len(noise)
        self.mean_weights = self.mean_weights + update
        return self.collect_metrics()


class CmaesAlgorithm(_EvolutionStrategy):
    """CMA-ES with a diagonal covariance. A run has too few generations to learn a full one of hundreds of weights."""

    def __init__(
        self,
        env: BaseVectorEnv,
        config: EvolutionConfig,
        seed: int,
        device: str = "cpu",
        should_stop: Callable[[], bool] = never_stop,
    ) -> None:
        super().__init__(env, config, seed, device, should_stop)
        self._strategy = self._make_strategy(np.full(len(self.mean_weights), config.sigma))

    def run_iteration(self, progress: float) -> dict[str, float] | None:
        candidates = self._strategy.ask()
        fitness = self._evaluate_candidates(np.array(candidates))
        if fitness is None:
            return None
        self._strategy.tell(candidates, (-fitness).tolist())
        self.mean_weights = np.array(self._strategy.mean)
        return self.collect_metrics() | {"std": float(self._strategy.stds.mean())}

    def state_dict(self) -> dict[str, Array]:
        return super().state_dict() | {"stds": np.array(self._strategy.stds)}

    def load_state_dict(self, arrays: dict[str, Array]) -> None:
        super().load_state_dict(arrays)
        self._strategy = self._make_strategy(arrays["stds"].reshape(self.mean_weights.shape))

    def _make_strategy(self, stds: Array) -> Any:
        import cma  # imported here because it takes a second, and NES does not need it

        options = {
            "popsize": self.config.population_size,
            "CMA_diagonal": True,
            "CMA_stds": stds,
            "minstd": _MIN_STD_FRACTION * self.config.sigma,
            "verbose": -9,
            # With these two, the library samples from `rng` and leaves numpy's global generator alone.
            "seed": np.nan,
            "randn": lambda *shape: self.rng.standard_normal(shape),
        }
        return cma.CMAEvolutionStrategy(self.mean_weights, 1.0, options)
