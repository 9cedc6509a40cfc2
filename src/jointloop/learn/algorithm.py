"""The interface between the training loop and a learning algorithm. It can be imported without torch."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jointloop.envs.algorithm_config import AlgorithmConfig
from jointloop.envs.vector_env import BaseVectorEnv, Transition
from jointloop.symbolic.graph import Symbol
from jointloop.utils.arrays import Array


def never_stop() -> bool:
    """Return False. This is the default of every `should_stop` parameter."""
    return False


@dataclass(frozen=True)
class Actor:
    """A deterministic policy network, which maps observations [env, observation] to outputs [env, output].

    A function that uses only operations which symbols support can serve as both fields.
    """

    build_graph: Callable[[Symbol], Symbol]
    """The network on graph symbols. The policy file contains the graph that it builds."""
    predict: Callable[[Array], Array]
    """The network on arrays, as the algorithm computes it. The exported graph is verified against it."""


class Algorithm[ConfigT: AlgorithmConfig](ABC):
    """A learning algorithm. `train` constructs it, calls `run_iteration` until the budget is used, and exports it."""

    config_class: ClassVar[type[AlgorithmConfig]] = AlgorithmConfig
    """The class of `config`. A checkpoint's hyperparameters are parsed with it."""
    supports_cuda: ClassVar[bool] = False
    """Whether `device` may be "cuda"."""

    learning_rate: float = 1.0
    """An adaptive learning rate, which must be positive. The checkpoint stores it, and a resumed run restores it."""

    def __init__(
        self,
        env: BaseVectorEnv,
        config: ConfigT,
        seed: int,
        device: str = "cpu",
        should_stop: Callable[[], bool] = never_stop,
    ) -> None:
        """Store the arguments. The algorithm must reset `env` before its first step, and must not close it.

        `should_stop` returns True after Ctrl-C or the deadline. Poll it often, so that a long iteration ends early.
        """
        self.env = env
        self.config = config
        self.device = device
        self.should_stop = should_stop
        self.rng = np.random.default_rng(seed)
        self._metric_sums: dict[str, float] = defaultdict(float)
        self._step_count = 0

    @abstractmethod
    def run_iteration(self, progress: float) -> dict[str, float] | None:
        """Collect experience with `step`, update the policy, and return `collect_metrics()`, or None if stopped.

        `progress` rises from 0 to 1 over the run. Metrics that the algorithm adds are stored with the learning curves.
        """

    @abstractmethod
    def get_actor(self) -> Actor:
        """Return the current policy network, without exploration noise."""

    @abstractmethod
    def state_dict(self) -> dict[str, Array]:
        """Return the finite numeric arrays that a resumed run needs. Their keys are stored in the checkpoint."""

    @abstractmethod
    def load_state_dict(self, arrays: dict[str, Array]) -> None:
        """Restore what `state_dict` returned. Raise KeyError, ValueError or RuntimeError if `arrays` do not match."""

    def close(self) -> None:
        """Release the algorithm's own threads and files."""

    def step(self, actions: Array) -> Transition:
        """Step the environment with `actions` [env, output], and add the transition to the metrics."""
        transition = self.env.step(actions)
        _, reward, terminated, _, info = transition
        for name, values in (info | {"reward": reward, "terminated": terminated}).items():
            if name != "privileged":
                self._metric_sums[name] += float(values.sum())
        self._step_count += len(reward)
        return transition

    def collect_metrics(self) -> dict[str, float]:
        """Return the metrics of the steps since the last call, and start a new interval.

        `steps` is their number and `reward` their mean per second. `return` is the expected score of an episode whose
        steps all have this interval's mean score and termination probability.
        """
        task = self.env.setup.task
        sums, self._metric_sums = self._metric_sums, defaultdict(float)
        step_count, self._step_count = self._step_count, 0
        if not step_count:
            return {"steps": 0}
        termination_probability = sums["terminated"] / step_count
        episode_steps = task.episode_s * task.rate_hz
        if termination_probability:
            episode_steps = (1 - (1 - termination_probability) ** episode_steps) / termination_probability
        metrics = {
            "steps": step_count,
            "reward": sums["reward"] / step_count * task.rate_hz,
            "return": sums["score"] / step_count * episode_steps,
            **{name: sums[name] / step_count for name in task.metric_terms},
        }
        if task.termination_terms:
            metrics["falls_per_minute"] = termination_probability * task.rate_hz * 60
        return metrics

    def scale_reward(self, reward: Array, gamma: float) -> Array:
        """Scale `reward` so that its discounted sum is a mean reward per second, for any `gamma` and policy rate."""
        task = self.env.setup.task
        return reward * np.float32((1 - gamma) * task.rate_hz * task.ppo.reward_scale)
