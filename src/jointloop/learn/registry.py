"""The learning algorithms by name, with those of installed packages. Each is imported only when it is used."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from jointloop.errors import InputError
from jointloop.utils.registry import Registry, RegistryEntry

if TYPE_CHECKING:
    from jointloop.envs.algorithm_config import AlgorithmConfig
    from jointloop.envs.vector_env import BaseVectorEnv
    from jointloop.learn.algorithm import Algorithm

ALGORITHMS = Registry(
    "algorithm",
    {
        "ppo": RegistryEntry(
            "jointloop.learn.algorithms.ppo:PpoAlgorithm",
            "proximal policy optimisation; the tasks are tuned for it",
        ),
        "trpo": RegistryEntry(
            "jointloop.learn.algorithms.stable_baselines:TrpoAlgorithm",
            "trust-region policy optimisation, from sb3-contrib",
        ),
        "ddpg": RegistryEntry(
            "jointloop.learn.algorithms.stable_baselines:DdpgAlgorithm",
            "deep deterministic policy gradient, from Stable-Baselines3",
        ),
        "cmaes": RegistryEntry(
            "jointloop.learn.algorithms.evolution:CmaesAlgorithm",
            "covariance matrix adaptation, from cma",
        ),
        "nes": RegistryEntry(
            "jointloop.learn.algorithms.evolution:NesAlgorithm",
            "a natural evolution strategy",
        ),
        "neat": RegistryEntry(
            "jointloop.learn.algorithms.neat:NeatAlgorithm",
            "evolution of weights and topology, from neat-python",
        ),
    },
    "jointloop.algorithms",
)


def load_algorithm_class(algo: str) -> "type[Algorithm[Any]]":
    """Import the algorithm that is registered as `algo`, and check that it implements the interface."""
    from jointloop.envs.algorithm_config import AlgorithmConfig
    from jointloop.learn.algorithm import Algorithm

    algorithm_class = ALGORITHMS.load(algo)
    description = f"the algorithm {algo!r} ({ALGORITHMS.get_target(algo)})"
    if not (isinstance(algorithm_class, type) and issubclass(algorithm_class, Algorithm)):
        raise InputError(f"{description} must be a subclass of jointloop.api.Algorithm")
    if missing_methods := sorted(algorithm_class.__abstractmethods__):
        raise InputError(f"{description} does not implement {', '.join(missing_methods)}")
    config_class: object = algorithm_class.config_class
    if not (isinstance(config_class, type) and issubclass(config_class, AlgorithmConfig)):
        raise InputError(
            f"{description} has the config_class {config_class!r}; expected a subclass of jointloop.api.AlgorithmConfig"
        )
    return algorithm_class


def get_config_class(algo: str) -> "type[AlgorithmConfig]":
    """Return the class of the hyperparameters of `algo`. A built-in algorithm, and so torch, is not imported for it."""
    from jointloop.envs.algorithm_config import DdpgConfig, EvolutionConfig, Ppo, TrpoConfig

    builtin_classes: dict[str, type[AlgorithmConfig]] = {"ppo": Ppo, "trpo": TrpoConfig, "ddpg": DdpgConfig}
    builtin_classes |= dict.fromkeys(("cmaes", "nes", "neat"), EvolutionConfig)
    return builtin_classes.get(algo) or load_algorithm_class(algo).config_class


def parse_algorithm_config(fields: Mapping[str, Any]) -> "AlgorithmConfig":
    """Return the stored hyperparameters `fields` as the class that their key `algo` selects, by default PPO's."""
    return get_config_class(str(fields.get("algo", "ppo"))).model_validate(fields)


def make_algorithm(
    env: "BaseVectorEnv", config: "AlgorithmConfig", seed: int, device: str, should_stop: Callable[[], bool]
) -> "Algorithm[Any]":
    """Construct the algorithm that `config.algo` names."""
    algorithm_class = load_algorithm_class(config.algo)
    if not isinstance(config, algorithm_class.config_class):
        raise InputError(
            f"the algorithm {config.algo!r} takes a {algorithm_class.config_class.__name__}, "
            f"but got a {type(config).__name__}"
        )
    if device != "cpu" and not algorithm_class.supports_cuda:
        raise InputError(f"device is {device!r}, but {config.algo} runs on the CPU only; use --device cpu")
    return algorithm_class(env, config, seed, device, should_stop)
