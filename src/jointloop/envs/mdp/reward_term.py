"""The long form of a reward term."""

from collections.abc import Callable
from dataclasses import dataclass

from jointloop.envs.step import Step
from jointloop.utils.arrays import Array


@dataclass(frozen=True)
class RewardTerm:
    """A weighted reward with an explicit name."""

    name: str
    function: Callable[..., Array]
    """The function from a `Step`, and from `parameters` if they are given, to one value for each environment."""
    weight: float
    """The reward per second for a value of 1."""
    parameters: object | None = None
    """The function's second argument, usually a frozen dataclass."""
    is_shaping: bool = False
    """Whether only the algorithm gets this reward, and the reported return leaves it out."""

    def __call__(self, step: Step) -> Array:
        """Return the term's unweighted values."""
        return self.function(step) if self.parameters is None else self.function(step, self.parameters)
