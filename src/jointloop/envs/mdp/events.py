"""Event terms, which change environments at start-up, at a reset or during an episode."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal

import numpy as np

from jointloop.errors import InputError, lookup_name
from jointloop.sim.interface import BaseState
from jointloop.sim.scene import InitialStates
from jointloop.utils.arrays import Array

if TYPE_CHECKING:
    from jointloop.envs.runtime import TaskRuntime
    from jointloop.envs.task import Task

EventMode = Literal["startup", "reset", "interval", "step"]
_MIDPOINT_PUSH_SPREAD_S = 0.2


@dataclass(slots=True)
class InitialState:
    """The state in which new episodes start, with one row for each environment that is being reset."""

    q: Array
    dq: Array
    scene: InitialStates = field(default_factory=dict)
    """The positions and velocities of scene objects and passive joints, by name."""
    base: BaseState | None = None
    """The state of a floating base. By default it is upright on the ground, at rest."""

    def validate(self, shape: tuple[int, int]) -> None:
        """Raise an `InputError` unless all values are finite, and fit `shape`, which is (environments, joints)."""
        expected_shapes = {"q": (self.q, shape), "dq": (self.dq, shape)}
        for base_field in fields(self.base) if self.base else ():
            value = getattr(self.base, base_field.name)
            if value is not None:
                size = 4 if base_field.name == "quaternion" else 3
                expected_shapes[f"base.{base_field.name}"] = (value, (shape[0], size))
        for name, (value, expected_shape) in expected_shapes.items():
            if np.shape(value) != expected_shape:
                raise InputError(f"initial_state.{name} has the shape {np.shape(value)}, not {expected_shape}")
            if not np.isfinite(value).all():
                raise InputError(f"initial_state.{name} has values that are not finite")


class Event:
    """The argument of an event term and of a command term's sampler."""

    def __init__(self, runtime: "TaskRuntime", env_ids: Array, initial_state: InitialState | None = None) -> None:
        self.runtime = runtime
        self.env_ids = env_ids
        """The indices of the environments to change."""
        self.rng = runtime.rng
        """The only source of randomness that keeps a seeded run repeatable."""
        self._initial_state = initial_state

    @property
    def initial_state(self) -> InitialState:
        """The state in which the new episodes will start. A reset event changes it in place."""
        if self._initial_state is None:
            raise InputError("initial_state exists only in an event whose mode is 'reset'")
        return self._initial_state

    def get_levels(self, name: str) -> Array:
        """Return the level that each of `env_ids` has in the curriculum term `name`."""
        return lookup_name("curriculum term", name, self.runtime.levels)[self.env_ids]


@dataclass(frozen=True)
class EventTerm:
    """A function that changes some environments, and the occasion on which it is called."""

    name: str
    function: Callable[[Event], None]
    mode: EventMode = "reset"
    """When the function is called.

    "startup" is once, before the simulator is built, when it can change `event.runtime.domain_parameters` in place.
    "reset" is before each episode. "interval" is at random times, so that a policy cannot learn when. "step" is after
    every step, for all environments.
    """
    interval_s: float | None = None
    """The mean time between two calls for one environment, in the mode "interval"."""


def build_event_terms(task: "Task") -> tuple[EventTerm, ...]:
    """Return the events that the task's `randomisation`, `scene` and `commands` stand for, and then its own."""
    randomization = task.randomisation
    terms = [
        EventTerm("reset_joints", _reset_joints),
        EventTerm("reset_scene", _reset_scene),
        EventTerm("reset_command", _resample_commands),
        EventTerm("reset_joint_loads", _resample_joint_loads),
        EventTerm("push", _push_robot, "interval", randomization.push_every_s),
    ]
    if randomization.shove_m_s:
        terms.append(EventTerm("midpoint_push", _push_at_midpoint, "step"))
    terms.append(EventTerm("resample_command", _resample_commands, "interval", task.commands.hold_s))
    return (*terms, *task.events)


def _reset_joints(event: Event) -> None:
    runtime, state = event.runtime, event.initial_state
    randomization = runtime.task.randomisation
    q = state.q + event.rng.uniform(*randomization.start_pose, state.q.shape)
    state.q = q.clip(runtime.joint_limits["lower"], runtime.joint_limits["upper"])
    state.dq = event.rng.uniform(*randomization.start_speed, state.dq.shape)


def _reset_scene(event: Event) -> None:
    sample_initial_states = event.runtime.task.scene.sample_initial_states
    if sample_initial_states:
        event.initial_state.scene = sample_initial_states(event.rng, len(event.env_ids))


def _resample_commands(event: Event) -> None:
    commands = event.runtime.task.commands
    values = commands.sample(event)
    expected_shape = (len(event.env_ids), commands.size)
    if np.shape(values) != expected_shape:
        raise InputError(
            f"{type(commands).__name__}.sample returns the shape {np.shape(values)}, not {expected_shape}: "
            "one row for each environment and one column for each range"
        )
    event.runtime.command[event.env_ids] = values


def _resample_joint_loads(event: Event) -> None:
    runtime = event.runtime
    load_range = runtime.task.randomisation.load
    if any(load_range):
        fractions = event.rng.uniform(*load_range, (len(event.env_ids), len(runtime.robot.joints)))
        runtime.set_joint_loads(event.env_ids, fractions)


def _push_robot(event: Event) -> None:
    velocity_w = event.rng.uniform(*event.runtime.task.randomisation.push_m_s, (len(event.env_ids), 3))
    event.runtime.sim.add_base_velocity(event.env_ids, velocity_w * (1, 1, 0))
    _resample_joint_loads(event)


def _push_at_midpoint(event: Event) -> None:
    runtime = event.runtime
    offsets_s = np.linspace(-_MIDPOINT_PUSH_SPREAD_S, _MIDPOINT_PUSH_SPREAD_S, runtime.num_envs)
    push_steps = runtime.max_episode_steps // 2 + np.rint(offsets_s * runtime.task.rate_hz)
    env_ids = np.flatnonzero(runtime.episode_steps == push_steps)
    headings = event.rng.uniform(0, 2 * np.pi, env_ids.size)
    directions = np.column_stack([np.cos(headings), np.sin(headings), np.zeros(env_ids.size)])
    runtime.sim.add_base_velocity(env_ids, runtime.task.randomisation.shove_m_s * directions)
