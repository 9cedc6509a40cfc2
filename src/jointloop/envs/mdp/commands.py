"""Command terms: what the operator asks of a policy, and how training samples it."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from jointloop.model.robot import Robot
from jointloop.policy.inputs import InputSpec, make_command_input
from jointloop.policy.metadata import VELOCITY_COMMAND, VELOCITY_COMMAND_SIGNS, get_range_bounds, is_velocity_command
from jointloop.utils.arrays import Array
from jointloop.utils.config import FrozenConfig

if TYPE_CHECKING:
    from jointloop.envs.mdp.events import Event
    from jointloop.envs.task import Task

_Probability = Annotated[float, Field(ge=0, le=1)]


class CommandTerm(FrozenConfig):
    """A command with named axes. A subclass defines `sample`."""

    input_name: ClassVar[Literal["command", "goal"]] = "command"
    """The policy's input. An expired "command" returns to its rest values; without a "goal" the robot holds still."""

    ranges: dict[str, tuple[float, float]]
    """The range of each axis, in the order of the input's columns. A deployment accepts no value outside it."""
    hold_s: PositiveFloat
    """The mean time after which a command is resampled."""
    ease_s: NonNegativeFloat = 0.0
    """The time constant of a low-pass filter on the command, inside the policy. A gait that halts at once topples."""
    rest: dict[str, float] = Field(default_factory=dict)
    """The value of an axis when nobody commands it. The default is the value of its range nearest to zero."""
    mirror_signs: dict[str, Literal[1, -1]] = Field(default_factory=dict)
    """The left-right mirror of each axis beyond the planar velocity. Only symmetric training needs it."""

    @abstractmethod
    def sample(self, event: "Event") -> Array:
        """Return a command for each of `event.env_ids`, with the shape [env, axis]."""

    def get_metadata(self, task: "Task", robot: Robot) -> dict[str, Any]:
        """Return the fields of the policy file with which a deployment checks the command and lets it expire."""
        if self.input_name == "goal":
            return {"goal_ranges": self.ranges}
        return {"command_ranges": self.ranges, "command_rest": self.rest}

    @property
    def size(self) -> int:
        """The number of axes."""
        return len(self.ranges)

    @property
    def is_velocity(self) -> bool:
        """Whether the first three axes are the base's planar velocity."""
        return self.input_name == "command" and is_velocity_command(tuple(self.ranges))

    def get_rest_values(self) -> Array:
        """Return the value of each axis in a command at rest. A velocity or a goal at rest is zero."""
        if self.input_name == "goal":
            return np.zeros(self.size)
        values = np.array([self.rest.get(axis, 0.0) for axis in self.ranges]).clip(*get_range_bounds(self.ranges))
        if self.is_velocity:
            values[: len(VELOCITY_COMMAND)] = 0.0
        return values

    def get_input_spec(self) -> InputSpec:
        """Return the policy's input for this command. It has a mirror only if every axis has a sign."""
        signs: dict[str, int] = dict(self.mirror_signs)
        if self.is_velocity:
            signs = dict(zip(self.ranges, VELOCITY_COMMAND_SIGNS, strict=False)) | signs
        has_mirror = all(axis in signs for axis in self.ranges)
        mirror = tuple(signs[axis] for axis in self.ranges) if has_mirror else None
        return make_command_input(self.input_name, self.size, mirror)

    def describe(self) -> dict[str, Any]:
        """Return the command's settings for `config.yaml`, without the mappings that are empty by default."""
        unused_keys = {key for key in ("rest", "mirror_signs") if not getattr(self, key)}
        return self.model_dump(mode="json", exclude=unused_keys)


class Commands(CommandTerm):
    """A command that is uniform within its ranges, with extra probability at rest and at the ranges' limits."""

    rest_share: _Probability = 0.0
    """The probability that the whole command is at rest."""
    axis_rest_share: _Probability = 0.0
    """The probability that a single axis is at rest. Operators mostly use one or two axes at a time."""
    end_share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The probability that an axis is at a limit of its range, where a stick is often held and a gait is hardest."""
    planar_dead_zone: NonNegativeFloat = 0.0
    """The planar speed up to which the first two axes are set to zero."""

    def sample(self, event: "Event") -> Array:
        return self.sample_uniform(event.rng, len(event.env_ids))

    def sample_uniform(self, rng: np.random.Generator, count: int) -> Array:
        """Return `count` commands."""
        low, high = get_range_bounds(self.ranges)
        fractions, axis_rest_draws, rest_draws = rng.random((3, count, self.size))
        fractions = (0.5 + (fractions - 0.5) / (1 - self.end_share)).clip(0, 1)
        is_active = (axis_rest_draws >= self.axis_rest_share) & (rest_draws[:, :1] >= self.rest_share)
        commands = np.where(is_active, low + fractions * (high - low), self.get_rest_values())
        if self.planar_dead_zone:
            is_in_dead_zone = np.hypot(commands[:, 0], commands[:, 1]) <= self.planar_dead_zone
            commands[is_in_dead_zone, :2] = 0
        return commands


NO_COMMANDS = Commands(ranges={}, hold_s=1.0)
