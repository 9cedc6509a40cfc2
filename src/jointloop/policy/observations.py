"""Observation terms, and the features that select and scale them for the network."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jointloop.policy.mirror import Mirror
from jointloop.utils.arrays import Vector

if TYPE_CHECKING:
    from jointloop.policy.context import ObservationContext

type Tensor = Any
"""A [batch, width] value: a numpy array in a simulation, and a `Symbol` while a policy's graph is built."""


@dataclass(frozen=True, eq=False)
class ObservationTerm:
    """A named value that is computed from the policy's inputs, other terms and its own state.

    `function` is written once, with numpy's syntax. It runs on symbols to become part of the policy file, and on
    arrays of the true state when a reward or the critic reads the term.
    """

    name: str
    function: "Callable[[ObservationContext], Tensor]"
    size: int | None = None
    """The number of columns. If it is given, the function's result is checked against it."""
    mirror: Mirror | None = None
    """The left-right mirror image, which only symmetric training needs."""


@dataclass(frozen=True)
class Feature:
    """One scaled block of the network's input. The source `joint_pos` is taken relative to the law's `q0`."""

    source: str | ObservationTerm
    """An observation term, or the name of one or of an input."""
    scale: float | Vector = 1.0
    columns: tuple[int, ...] | None = None
    """The columns of the source to use. The default is all."""

    @property
    def name(self) -> str:
        """The name of the source."""
        return self.source if isinstance(self.source, str) else self.source.name


def apply_low_pass_filter(previous: Tensor, target: Tensor, rate_hz: float, time_constant_s: float) -> Tensor:
    """Return the next output of a first-order low-pass filter. A time constant of zero passes `target` through."""
    if not time_constant_s:
        return target
    return target - (target - previous) * math.exp(-1 / (rate_hz * time_constant_s))


def _compute_has_started(context: "ObservationContext") -> Tensor:
    has_started = context.get_state("has_started", 1)
    context.set_state("has_started", has_started * 0.0 + 1.0)
    return has_started


def _compute_pitch(context: "ObservationContext") -> Tensor:
    return np.arcsin(context.get("gravity")[:, :1].clip(-1.0, 1.0))


COMMON_OBSERVATIONS = (
    ObservationTerm("has_started", _compute_has_started, size=1, mirror=(1,)),
    ObservationTerm("pitch", _compute_pitch, size=1, mirror=(1,)),
)
"""The terms that every task has. `has_started` is 0 at an episode's first step and 1 afterwards; `pitch` is in rad."""
