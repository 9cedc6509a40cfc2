"""Curriculum terms, which keep a level of difficulty for each environment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from jointloop.envs.step import Step
from jointloop.utils.arrays import Array


@dataclass(frozen=True)
class CurriculumTerm:
    """A level from 0 to `max_level` for each environment. Events, commands and rewards read it by `name`."""

    name: str
    function: Callable[[Step, Array], Array]
    """The function from a step and all levels to new levels. They apply where that step ended an episode."""
    max_level: float = 1.0
    initial_level: float = 0.0
    eval_level: float | None = None
    """The level at which a policy is evaluated. The default is `max_level`."""

    @property
    def metric_name(self) -> str:
        """The name of the mean level in the training curves."""
        return f"{self.name}_level"

    def get_levels(self, step: Step) -> Array:
        """Return the level of each environment."""
        return step.levels[self.name]

    def freeze_at_eval_level(self) -> Self:
        """Return a term that keeps every environment at `eval_level`."""
        level = self.max_level if self.eval_level is None else self.eval_level
        return replace(self, function=_keep_levels, initial_level=level)


def _keep_levels(step: Step, levels: Array) -> Array:
    return levels
