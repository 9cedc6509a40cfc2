"""Checks of a task's definition that need no simulator. `term_checks` later calls each term once."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, get_args

from jointloop.control.action_space import ActionSpace
from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.evaluator import Evaluator
from jointloop.envs.mdp.commands import CommandTerm
from jointloop.envs.mdp.curriculum import CurriculumTerm
from jointloop.envs.mdp.events import EventMode, EventTerm
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.mdp.reward_term import RewardTerm
from jointloop.envs.task import Task
from jointloop.envs.term_checks import STATE_FIELDS
from jointloop.errors import InputError, join_names
from jointloop.policy.actions import ActionTerm
from jointloop.policy.context import index_terms
from jointloop.policy.inputs import COMMAND_TIMEOUTS_S, SENSOR_INPUTS, InputSpec
from jointloop.policy.metadata import VELOCITY_COMMAND
from jointloop.policy.observations import COMMON_OBSERVATIONS, Feature, ObservationTerm
from jointloop.policy.pipeline import RESERVED_PORT_NAMES
from jointloop.sim.interface import Fidelity
from jointloop.sim.scene import SceneConfig
from jointloop.utils.config import FrozenConfig

_FIELD_TYPES: dict[str, type] = {
    "rewards": Mapping,
    "shaping": Mapping,
    "privileged": Mapping,
    "parameters": Mapping,
    "action": ActionSpace,
    "commands": CommandTerm,
    "fidelity": Fidelity,
    "scene": SceneConfig,
    "randomisation": Randomisation,
    "trial": Randomisation,
    "ppo": Ppo,
}
_ELEMENT_TYPES: dict[str, Any] = {
    "observations": Feature,
    "observation_terms": ObservationTerm,
    "inputs": InputSpec,
    "action_terms": ActionTerm,
    "rewards": Callable,
    "shaping": Callable,
    "reward_terms": RewardTerm,
    "terminations": Callable,
    "events": EventTerm,
    "curriculum": CurriculumTerm,
    "figures": Callable,
    "peak_metrics": Callable,
}
_PIPELINE_TERM_NAMES = ("last_action", "h")
_RUN_CONFIG_KEYS = frozenset({
    "action", "algo", "commands", "control_hz", "curriculum", "device", "episode_s", "events", "history", "init_like",
    "learner", "observations", "physics_hz", "ppo", "privileged", "randomisation", "randomise", "rate_hz", "rewards",
    "robot", "seconds", "seed", "shaping", "sim", "steps", "task", "terminations", "thorough", "weights",
})  # fmt: skip


def validate_task(task: Task) -> None:
    """Raise an `InputError` that names the first invalid field of the task, or of its `thorough` variant."""
    try:
        _validate_field_types(task)  # all other checks rely on these types
        _validate_timing(task)
        _validate_rewards(task)
        _validate_commands(task.commands)
        _validate_inputs(task)
        _validate_observations(task)
        _validate_sensor_errors(task)
        _validate_events(task)
        _validate_curriculum(task)
        _validate_parameters(task)
    except InputError as error:
        raise InputError(f"task {task.name!r}: {error}") from error
    if task.thorough:
        validate_task(task.thorough)


def _require_type(name: str, value: object, expected_type: type) -> None:
    if not isinstance(value, expected_type):
        raise InputError(f"{name} must have the type {expected_type.__name__}, not {type(value).__name__}")


def _require_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a positive number, not {value!r}")


def _require_unique_names(field_name: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{field_name} has {count} entries named {name!r}; rename all but one")


def _validate_field_types(task: Task) -> None:
    for name, expected_type in _FIELD_TYPES.items():
        _require_type(name, getattr(task, name), expected_type)
    if task.evaluator is not None:
        _require_type("evaluator", task.evaluator, Evaluator)
    if task.success is not None and not callable(task.success):
        raise InputError(f"success is {task.success!r}; a term is a function of a Step")
    for name, element_type in _ELEMENT_TYPES.items():
        _require_type(name, getattr(task, name), Collection)
        for element in getattr(task, name):
            if isinstance(element, element_type):
                continue
            if element_type is Callable:
                raise InputError(f"{name} contains {element!r}; a term is a function of a Step")
            raise InputError(f"{name} contains {element!r}, which is not of the type {element_type.__name__}")
    for feature in task.observations:
        if not isinstance(feature.source, str | ObservationTerm):
            raise InputError(f"a Feature's source is {feature.source!r}; give a name or an ObservationTerm")


def _validate_timing(task: Task) -> None:
    _require_positive("rate_hz", task.rate_hz)
    _require_positive("episode_s", task.episode_s)
    if not (isinstance(task.history, Integral) and task.history >= 1):
        raise InputError(f"history must be an integer of at least 1, not {task.history!r}")


def _validate_rewards(task: Task) -> None:
    _require_unique_names("reward_terms", (term.name for term in task.reward_terms))
    if all(term.is_shaping for term in task.all_reward_terms):
        raise InputError("rewards is empty; give at least one term with its weight")
    for term in task.all_reward_terms:
        if not (isinstance(term.weight, Real) and math.isfinite(term.weight)):
            raise InputError(f"the weight of {term.name} must be a finite number, not {term.weight!r}")


def _validate_commands(commands: CommandTerm) -> None:
    axes = tuple(commands.ranges)
    # Terms, the policy's graph and `cmd_vel` all index a velocity command by position.
    has_velocity_axis = commands.input_name == "command" and not set(VELOCITY_COMMAND).isdisjoint(axes)
    is_misplaced = any(axis in VELOCITY_COMMAND and VELOCITY_COMMAND.index(axis) != i for i, axis in enumerate(axes))
    if has_velocity_axis and (is_misplaced or not commands.is_velocity):
        raise InputError(
            f"commands.ranges has {join_names(axes)}, but a velocity command starts with "
            f"{join_names(VELOCITY_COMMAND)}, in this order; give an unused axis the range (0, 0)"
        )
    for axis, (low, high) in commands.ranges.items():
        if low > high:
            raise InputError(f"commands.ranges[{axis!r}] is ({low:g}, {high:g}); a range runs from low to high")
    for field_name, values in (("rest", commands.rest), ("mirror_signs", commands.mirror_signs)):
        for axis in values:
            if axis not in axes:
                raise InputError(f"commands.{field_name} has the unknown axis {axis!r}; choose from {join_names(axes)}")
    for axis, value in commands.rest.items():
        low, high = commands.ranges[axis]
        if commands.is_velocity and axes.index(axis) < len(VELOCITY_COMMAND):
            raise InputError(f"commands.rest has {axis!r}, but a velocity always rests at zero; remove it")
        if not low <= value <= high:
            raise InputError(f"commands.rest[{axis!r}] is {value:g}, outside its range of {low:g} to {high:g}")


def _validate_inputs(task: Task) -> None:
    _require_unique_names("inputs", (spec.name for spec in task.inputs))
    for spec in task.inputs:
        if spec.name in (*SENSOR_INPUTS, *COMMAND_TIMEOUTS_S, *RESERVED_PORT_NAMES):
            raise InputError(f"inputs has the reserved name {spec.name!r}; rename it")
        if spec.size is not None and not (isinstance(spec.size, Integral) and spec.size >= 1):
            raise InputError(f"the size of the input {spec.name!r} must be a positive integer, not {spec.size!r}")
        if not callable(spec.read):
            raise InputError(f"the input {spec.name!r} needs `read`, a function from a State to its values")
        if spec.source not in ("topic", "simulation"):
            raise InputError(f"the input {spec.name!r} has the source {spec.source!r}; choose topic or simulation")
        if spec.source == "topic":
            _require_positive(f"the timeout_s of the input {spec.name!r}", spec.timeout_s)


def _validate_observations(task: Task) -> None:
    if not task.observations:
        raise InputError("observations is empty; give at least one Feature")
    input_names = [*SENSOR_INPUTS, *(spec.name for spec in task.policy_inputs)]
    term_names = list(index_terms([*COMMON_OBSERVATIONS, *task.all_observation_terms]))
    for name in term_names:
        if name in (*input_names, *_PIPELINE_TERM_NAMES):
            raise InputError(f"the observation term {name!r} has the name of a built-in term or an input; rename it")

    sources = [*input_names, "last_action", *term_names]
    for feature in task.observations:
        if feature.name == "command" and feature.name not in sources:
            raise InputError("observations has the source 'command', but commands has no ranges")
        if feature.name not in sources:
            raise InputError(f"unknown Feature source {feature.name!r}; choose from {join_names(sources)}")
    privileged_names = dict.fromkeys([*STATE_FIELDS, *input_names, *term_names])
    for name in task.privileged:
        if name not in privileged_names:
            raise InputError(f"unknown privileged observation {name!r}; choose from {join_names(privileged_names)}")


def _validate_sensor_errors(task: Task) -> None:
    input_names = [*SENSOR_INPUTS, *(spec.name for spec in task.inputs)]
    for field_name, randomization in (("randomisation", task.randomisation), ("trial", task.trial)):
        for name in (*randomization.noise, *randomization.bias):
            if name not in input_names:
                raise InputError(
                    f"{field_name} has noise or bias on the unknown input {name!r}; "
                    f"choose from {join_names(input_names)}"
                )


def _validate_events(task: Task) -> None:
    _require_unique_names("events", (term.name for term in task.events))
    modes = get_args(EventMode)
    for term in task.events:
        if term.mode not in modes:
            raise InputError(
                f"the event term {term.name!r} has the mode {term.mode!r}; choose from {join_names(modes)}"
            )
        if term.mode == "interval":
            _require_positive(f"the interval_s of the event term {term.name!r}", term.interval_s)
        elif term.interval_s is not None:
            raise InputError(f"the event term {term.name!r} has interval_s, which needs the mode 'interval'")


def _validate_curriculum(task: Task) -> None:
    _require_unique_names("curriculum", (term.name for term in task.curriculum))
    for term in task.curriculum:
        _require_positive(f"the max_level of the curriculum term {term.name!r}", term.max_level)
        for field_name, level in (("initial_level", term.initial_level), ("eval_level", term.eval_level or 0.0)):
            if not (isinstance(level, Real) and 0 <= level <= term.max_level):
                raise InputError(
                    f"the {field_name} of the curriculum term {term.name!r} must be from 0 to {term.max_level:g}, "
                    f"not {level!r}"
                )


def _validate_parameters(task: Task) -> None:
    for key, config in task.parameters.items():
        _require_type(f"parameters[{key!r}]", config, FrozenConfig)
        if key in _RUN_CONFIG_KEYS:
            raise InputError(f"parameters has the key {key!r}, which config.yaml already uses; rename it")
