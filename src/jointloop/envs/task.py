"""The definition of a task: its terms, its scene and its training settings."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from jointloop.control.action_space import ActionSpace
from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.evaluator import Evaluator
from jointloop.envs.mdp.commands import NO_COMMANDS, CommandTerm
from jointloop.envs.mdp.curriculum import CurriculumTerm
from jointloop.envs.mdp.events import EventTerm
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.mdp.reward_term import RewardTerm
from jointloop.envs.step import Term
from jointloop.envs.term_names import RESERVED_METRIC_NAMES, assign_unique_names
from jointloop.envs.velocity_evaluator import VelocityEvaluator
from jointloop.errors import lookup_name
from jointloop.model.robot import Robot
from jointloop.policy.actions import ActionTerm
from jointloop.policy.context import call_term, find_parameters
from jointloop.policy.inputs import InputSpec
from jointloop.policy.observations import Feature, ObservationTerm
from jointloop.sim.interface import Fidelity
from jointloop.sim.scene import EMPTY_SCENE, SceneConfig
from jointloop.utils.config import FrozenConfig


@dataclass(frozen=True)
class ScriptedExpert:
    """A controller that needs no learning, and gives demonstrations."""

    observation: str | ObservationTerm
    """The observation term whose value takes the place of a network's output."""
    action: ActionSpace


@dataclass(frozen=True, kw_only=True)
class Task:
    """Everything that defines a learning problem. `dataclasses.replace` derives one task from another."""

    name: str
    robot: str
    """The name or file of the default robot."""
    rate_hz: float
    episode_s: float
    fidelity: Fidelity
    """The simulation settings of training."""
    scene: SceneConfig = EMPTY_SCENE

    observations: tuple[Feature, ...]
    """The actor's observations, in the order of the network's input."""
    history: int = 1
    """The number of frames of `observations` that the network gets."""
    privileged: Mapping[str, float] = field(default_factory=dict)
    """The scales of the critic's further observations. Each key names a field of `State` or an observation term."""
    observation_terms: tuple[ObservationTerm, ...] = ()
    """The terms that features, `privileged` and other terms can read by name."""
    inputs: tuple[InputSpec, ...] = ()
    """The policy's inputs beyond the robot's sensors and the command."""

    action: ActionSpace = field(default_factory=ActionSpace)
    action_terms: tuple[ActionTerm, ...] = ()
    action_limit: float = 10.0
    """The bound on the network's output."""

    rewards: Mapping[Term, float] = field(default_factory=dict)
    """The weight of each reward, per second."""
    shaping: Mapping[Term, float] = field(default_factory=dict)
    """The weights of further rewards, which the algorithm gets and the reported return leaves out."""
    reward_terms: tuple[RewardTerm, ...] = ()
    """Further rewards in the long form, with explicit names and parameters."""
    floored: bool = True
    """Whether the sum of the rewards, without shaping, is at least zero, so that ending an episode never pays."""
    terminations: tuple[Term, ...] = ()

    commands: CommandTerm = NO_COMMANDS
    randomisation: Randomisation = field(default_factory=Randomisation)
    events: tuple[EventTerm, ...] = ()
    """Events in addition to those of `randomisation`, which run first."""
    curriculum: tuple[CurriculumTerm, ...] = ()

    trial: Randomisation = field(default_factory=Randomisation)
    """The domain randomisation of evaluation."""
    evaluator: Evaluator | None = None
    """The default is a `VelocityEvaluator` for a velocity command, and an `Evaluator` otherwise."""
    figures: tuple[Term, ...] = ()
    """The metrics that training shows and plots."""
    peak_metrics: tuple[Term, ...] = ()
    """The metrics of which evaluation reports each episode's maximum after `settle_s`."""
    success: Term | None = None
    """An episode succeeds if it does not terminate early, and this term is positive at its last step."""
    settle_s: float = 1.0
    """The time after a new command from which evaluation counts errors."""

    ppo: Ppo
    quick_ppo: Ppo | None = None
    """The settings that studies use where `ppo` is a paper's and takes hours."""
    thorough: "Task | None" = None
    """The same task with a much longer training, which reaches a better policy."""
    expert: ScriptedExpert | None = None

    parameters: Mapping[str, FrozenConfig] = field(default_factory=dict)
    """Settings that several terms share. Terms find one by its type, and `config.yaml` lists it under its key."""
    robot_changes: Mapping[str, object] = field(default_factory=dict)
    """The keys of the default robot's description that this task overrides."""
    robot_adapter: "Callable[[Task, Robot], Task] | None" = None
    """An idempotent function that fits the task to a robot, or raises an `InputError` if the robot is unsuitable."""

    @cached_property
    def all_reward_terms(self) -> tuple[RewardTerm, ...]:
        """The terms of `rewards`, `shaping` and `reward_terms`. A function in both tables has one name."""
        names = self._reward_names
        terms = [RewardTerm(names[id(function)], function, weight) for function, weight in self.rewards.items()]
        for function, weight in self.shaping.items():
            terms.append(RewardTerm(names[id(function)], function, weight, is_shaping=True))
        return (*terms, *self.reward_terms)

    @cached_property
    def termination_terms(self) -> dict[str, Term]:
        """The terms of `terminations`, by name."""
        return _index_by_name(self.terminations)

    @cached_property
    def metric_terms(self) -> dict[str, Term]:
        """The terms of `figures` and the curriculum's levels, by name."""
        levels: dict[str, Term] = {term.metric_name: term.get_levels for term in self.curriculum}
        return _index_by_name(self.figures, {*RESERVED_METRIC_NAMES, *levels}) | levels

    @cached_property
    def peak_metric_terms(self) -> dict[str, Term]:
        """The terms of `peak_metrics`, by name."""
        return _index_by_name(self.peak_metrics)

    @property
    def has_velocity_command(self) -> bool:
        """Whether the command starts with the base's planar velocity."""
        return self.commands.is_velocity

    @property
    def policy_inputs(self) -> tuple[InputSpec, ...]:
        """The task's `inputs`, and the command if it has an axis."""
        return (*self.inputs, self.commands.get_input_spec()) if self.commands.size else tuple(self.inputs)

    @property
    def all_observation_terms(self) -> tuple[ObservationTerm, ...]:
        """The `observation_terms`, and the terms that `observations` holds directly."""
        sources = [feature.source for feature in self.observations]
        return (*self.observation_terms, *(source for source in sources if isinstance(source, ObservationTerm)))

    def get_evaluator(self) -> Evaluator:
        """Return `evaluator`, or the default for this task's command."""
        if self.evaluator:
            return self.evaluator
        return VelocityEvaluator() if self.has_velocity_command else Evaluator()

    def get_parameters[T](self, parameter_type: type[T]) -> T:
        """Return the entry of `parameters` that has this type."""
        return find_parameters(self.parameters, parameter_type)

    def adapt_to_robot(self, robot: Robot) -> "Task":
        """Return the task as `robot_adapter` fits it to `robot`."""
        if self.robot_adapter is None:
            return self
        return call_term(f"the robot_adapter of {self.name}", self.robot_adapter, self, robot)

    def with_reward_weights(self, weights: Mapping[str, float]) -> Self:
        """Return the task with other weights, by term name. A term in both tables changes only in `rewards`."""
        terms_by_name = {term.name: term for term in self.all_reward_terms}
        for name in weights:
            lookup_name("reward", name, terms_by_name)
        remaining_weights = dict(weights)

        def update_table(table: Mapping[Term, float]) -> dict[Term, float]:
            return {term: remaining_weights.pop(self._reward_names[id(term)], weight) for term, weight in table.items()}

        rewards = update_table(self.rewards)
        shaping = update_table(self.shaping)
        reward_terms = tuple(replace(term, weight=weights.get(term.name, term.weight)) for term in self.reward_terms)
        return replace(self, rewards=rewards, shaping=shaping, reward_terms=reward_terms)

    def describe(self) -> dict[str, Any]:
        """Return the task's part of a run's `config.yaml`."""
        description: dict[str, Any] = {
            "episode_s": float(self.episode_s),
            "history": self.history,
            "privileged": {name: float(scale) for name, scale in self.privileged.items()},
            "rewards": {term.name: float(term.weight) for term in self.all_reward_terms if not term.is_shaping},
            "shaping": {term.name: float(term.weight) for term in self.all_reward_terms if term.is_shaping},
            "terminations": list(self.termination_terms),
            "commands": self.commands.describe(),
            **{key: config.model_dump(mode="json") for key, config in self.parameters.items()},
            "randomisation": self.randomisation.model_dump(mode="json"),
        }
        if self.events:
            description["events"] = {term.name: term.mode for term in self.events}
        if self.curriculum:
            description["curriculum"] = [term.name for term in self.curriculum]
        return description

    @cached_property
    def _reward_names(self) -> dict[int, str]:
        """The name of each function in `rewards` and `shaping`, by the function's id."""
        functions = [*self.shaping, *self.rewards]
        names = assign_unique_names(functions, {term.name for term in self.reward_terms})
        return {id(function): name for function, name in zip(functions, names, strict=True)}


TaskFactory = Callable[[Robot], Task]
"""A function that builds a task for a robot."""


def _index_by_name(terms: Iterable[Term], reserved_names: Iterable[str] = ()) -> dict[str, Term]:
    terms = list(terms)
    return dict(zip(assign_unique_names(terms, set(reserved_names)), terms, strict=True))
