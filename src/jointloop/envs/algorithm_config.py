"""The hyperparameters of the learning algorithms. This module needs no torch, so that a task can hold them.

Field names are keys of `checkpoint.npz`, `config.yaml` and a study's `result.json`.
"""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from jointloop.utils.config import FrozenConfig

Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveFraction = Annotated[float, Field(gt=0, le=1)]
Discount = Annotated[float, Field(gt=0, lt=1)]
Activation = Literal["relu", "elu", "tanh"]


class AlgorithmConfig(FrozenConfig):
    """The hyperparameters that every algorithm has. A subclass adds those of one algorithm as fields."""

    worlds: Annotated[int, Field(ge=1, le=65_536)]
    """The number of parallel environments."""
    steps: PositiveInt
    """The environment steps of a run that is given no budget, summed over the environments."""
    algo: str
    """The name under which the algorithm is registered."""

    @classmethod
    def make_default(cls, algo: str, ppo: "Ppo") -> "AlgorithmConfig":
        """Return the configuration that `--algo` selects for a task whose PPO hyperparameters are `ppo`.

        This implementation takes `worlds` and `steps` from `ppo`, and needs a default value for every added field.
        """
        return cls.parse({"algo": algo, "worlds": ppo.worlds, "steps": ppo.steps}, f"the algorithm {algo}")


class Ppo(AlgorithmConfig):
    """The hyperparameters of PPO. Every task has them, and the other algorithms derive their defaults from them."""

    algo: Literal["ppo"] = Field(default="ppo", exclude=True, repr=False)
    """Stored PPO configurations have no such key."""
    horizon: Annotated[int, Field(ge=2)]
    """The steps of each environment in one rollout."""
    epochs: PositiveInt
    """The passes over each rollout."""
    minibatches: PositiveInt
    """The gradient steps in each epoch."""
    gamma: Discount
    gae_lambda: Fraction
    kl_target: PositiveFloat | None
    """The KL divergence per update to which the actor's learning rate adapts. With None the rate is constant."""
    hidden: tuple[PositiveInt, ...]
    """The sizes of the hidden layers of the actor and of the critic."""
    activation: Activation
    initial_std: PositiveFloat
    """The initial standard deviation of the exploration noise, in units of the network's output."""
    entropy: NonNegativeFloat
    """The weight of the entropy bonus."""
    learning_rate: PositiveFloat = 1e-3
    """The critic's learning rate, and the actor's initial one."""
    clip: PositiveFloat = 0.2
    """The clipping range of the probability ratio."""
    anneal: PositiveFraction = 1.0
    """The fraction of `kl_target` that remains at the end of the run. The decay is linear."""
    symmetric: bool = False
    """Whether the networks are equivariant to the robot's left-right reflection."""
    estimator: tuple[PositiveInt, ...] = ()
    """The hidden layer sizes of a state estimator, which predicts the privileged observations for the actor."""
    input_gain: tuple[PositiveFloat, ...] = ()
    """Fixed factors on the first observations. They replace a running normaliser where a task has published scales."""
    reward_scale: PositiveFloat = 1.0
    """A factor that brings the reward per second near 1. The critics of all algorithms use it."""

    @classmethod
    def make_default(cls, algo: str, ppo: "Ppo") -> "Ppo":
        return ppo


class TrpoConfig(AlgorithmConfig):
    """The hyperparameters of TRPO. Fields that `Ppo` also has mean the same."""

    algo: Literal["trpo"] = "trpo"
    horizon: Annotated[int, Field(ge=2)]
    critic_batch: Annotated[int, Field(ge=2)]
    """The largest minibatch size of the critic."""
    gamma: Discount
    gae_lambda: Fraction
    kl_target: PositiveFloat
    """The size of the trust region."""
    hidden: tuple[PositiveInt, ...]
    activation: Activation
    initial_std: PositiveFloat

    @classmethod
    def make_default(cls, algo: str, ppo: Ppo) -> Self:
        return cls(
            worlds=128,
            steps=ppo.steps,
            horizon=32,
            critic_batch=1024,
            gamma=ppo.gamma,
            gae_lambda=ppo.gae_lambda,
            kl_target=0.03,
            hidden=(64, 64),
            activation="tanh",
            initial_std=ppo.initial_std,
        )


class DdpgConfig(AlgorithmConfig):
    """The hyperparameters of DDPG. Fields that `Ppo` also has mean the same."""

    algo: Literal["ddpg"] = "ddpg"
    updates: PositiveInt
    """The gradient steps after each step of the vector environment."""
    lookahead: PositiveInt = 1
    """The n of the critic's n-step return."""
    batch: PositiveInt
    """The transitions in each gradient step."""
    gamma: Discount
    actor_rate: PositiveFloat
    """The actor's learning rate."""
    critic_rate: PositiveFloat
    """The critic's learning rate."""
    noise: PositiveFloat
    """The standard deviation of the Gaussian exploration noise."""
    hidden: tuple[PositiveInt, ...]
    activation: Activation

    @classmethod
    def make_default(cls, algo: str, ppo: Ppo) -> Self:
        return cls(
            worlds=64,
            steps=ppo.steps,
            updates=1,
            lookahead=8,
            batch=256,
            gamma=ppo.gamma,
            actor_rate=2e-4,
            critic_rate=2e-3,
            noise=0.3,
            hidden=(64, 64),
            activation="relu",
        )


class EvolutionConfig(AlgorithmConfig):
    """The hyperparameters of CMA-ES, NES and NEAT."""

    DEFAULT_SIGMAS: ClassVar = {"cmaes": 0.17, "nes": 0.12, "neat": 0.1}

    algo: Literal["cmaes", "nes", "neat"]
    evaluations: PositiveInt
    """The number of environments in which each candidate of a generation runs."""
    episode_share: PositiveFraction
    """The fraction of an episode over which a candidate's fitness is measured."""
    sigma: PositiveFloat
    """The standard deviation of the perturbations of the weights."""
    hidden: tuple[PositiveInt, ...]
    """The sizes of the hidden tanh layers. NEAT ignores them, because it evolves its topology."""
    learning_rate: PositiveFloat
    """The learning rate of NES. The other two ignore it."""
    symmetric: bool = False
    """Whether each network's output is averaged with that of its left-right reflection."""
    springy: bool = False
    """Whether torque-controlled legs get a soft PD prior. Without it, random feedback holds them at their limits."""

    @model_validator(mode="after")
    def _check_population_size(self) -> Self:
        envs_per_pair = 2 * self.evaluations
        if self.worlds % envs_per_pair or self.population_size < 4:
            raise ValueError(
                f"worlds is {self.worlds}, but {self.algo} needs a multiple of {envs_per_pair} "
                f"that is at least {2 * envs_per_pair}"
            )
        return self

    @property
    def population_size(self) -> int:
        return self.worlds // self.evaluations

    @classmethod
    def make_default(cls, algo: str, ppo: Ppo) -> Self:
        """Return a search over linear policies, each evaluated once on part of an episode.

        The same steps then give 44 times as many generations as the preset `thesis`.
        """
        fields = {
            "worlds": 48,
            "steps": ppo.steps,
            "algo": algo,
            "evaluations": 1,
            "episode_share": 0.3,
            "sigma": cls.DEFAULT_SIGMAS[algo],
            "hidden": (),
            "learning_rate": 0.06,
            "symmetric": ppo.symmetric,
            "springy": True,
        }
        return cls.parse(fields, algo)


class BehaviorCloningConfig(FrozenConfig):
    """The options of `jointloop clone`."""

    head: Literal["regression", "vae", "diffusion"] = "vae"
    history: Annotated[int, Field(ge=1, le=100)] = 10
    """The number of consecutive observations that the policy takes."""
    chunk: Annotated[int, Field(ge=1, le=100)] = 10
    """The number of consecutive actions that the policy predicts at once."""
    relative: bool = False
    """Whether predicted targets are offsets from the measured joint positions, not from the default pose."""
    updates: Annotated[int, Field(ge=1, le=10_000_000)] = 3000
    """The number of gradient steps."""
    seed: Annotated[int, Field(ge=0)] = 0
