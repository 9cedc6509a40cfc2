"""The argument of reward, termination, metric and curriculum terms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jointloop.policy.context import ArrayContext
from jointloop.policy.observations import ObservationTerm
from jointloop.sim.interface import State
from jointloop.sim.mujoco.kinematics import Stance
from jointloop.utils.arrays import Array


@dataclass(frozen=True)
class Step:
    """One policy step of all environments. Arrays have one row for each environment, and are free of sensor noise."""

    now: State
    """The state after the step."""
    before: State
    """The state before the step."""
    command: Array
    """The command or goal during the step, after the command's low-pass filter."""
    dt: float
    q0: Array
    limits: Mapping[str, Array]
    """The joints' `lower`, `upper`, `effort` and `velocity` limits."""
    stance: Stance
    """The geometry of the default pose. Its arrays are empty for a robot without feet."""
    load: Array
    """The external torque on each joint, as a fraction of its effort limit."""
    action_change: Array
    """The action minus the previous one. A reward that reads it depends on the action space."""
    episode_steps: Array
    """The number of steps that each episode has run."""
    levels: Mapping[str, Array]
    """The level of each environment, by the name of the curriculum term."""
    context: ArrayContext
    _cache: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def get(self, source: str | ObservationTerm) -> Array:
        """Return the [env, size] value of an observation term or an input, computed from the true state."""
        return self.context.get(source)

    def get_parameters[T](self, parameter_type: type[T]) -> T:
        """Return the entry of the task's `parameters` that has this type."""
        return self.context.get_parameters(parameter_type)

    def get_cached[T](self, function: "Callable[[Step], T]") -> T:
        """Return `function(self)`, computed at most once. It can hold results that several terms share."""
        if function not in self._cache:
            self._cache[function] = function(self)
        return self._cache[function]


Term = Callable[[Step], Array]
"""A function that returns one value for each environment."""


def sum_squares(values: Array) -> Array:
    """Return the sum of squares along the last axis."""
    return np.asarray(np.einsum("...i,...i->...", values, values))
