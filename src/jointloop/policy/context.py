"""What observation and action terms can read, for graph symbols and for arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.errors import InputError, JointloopError, join_names
from jointloop.model.robot import Robot
from jointloop.policy.observations import ObservationTerm, Tensor
from jointloop.symbolic.graph import Graph, Symbol
from jointloop.utils.arrays import Array


def call_term[T](description: str, function: Callable[..., T], *arguments: Any) -> T:
    """Call a term's function, and raise an `InputError` that starts with `description` if it fails."""
    try:
        return function(*arguments)
    except (JointloopError, MemoryError):
        raise
    except Exception as error:  # a term is the user's code
        raise InputError(f"{description} fails: {type(error).__name__}: {error}") from error


def index_terms(terms: Iterable[ObservationTerm]) -> dict[str, ObservationTerm]:
    """Return the terms by name. Two different terms with one name raise an `InputError`."""
    terms_by_name: dict[str, ObservationTerm] = {}
    for term in terms:
        if terms_by_name.setdefault(term.name, term) is not term:
            raise InputError(f"two different observation terms are named {term.name!r}; rename one")
    return terms_by_name


@dataclass(frozen=True, eq=False)
class TermScope:
    """The part of a context that is the same at every step."""

    robot: Robot
    law: JointControlLaw
    rate_hz: float
    action_limit: float
    terms: Mapping[str, ObservationTerm]
    parameters: Mapping[str, object]
    constants: dict[Callable[..., Any], Any] = field(default_factory=dict)
    stateful_terms: dict[ObservationTerm, None] = field(default_factory=dict)
    """The terms that have set a state so far, as an ordered set."""


class ObservationContext(ABC):
    """The argument of a term's function. It evaluates each term at most once a step."""

    def __init__(self, scope: TermScope, input_names: Iterable[str]) -> None:
        self.robot = scope.robot
        self.law = scope.law
        self.rate_hz = scope.rate_hz
        self.action_limit = scope.action_limit
        self.next_states: dict[str, Tensor] = {}
        self._scope = scope
        self._input_names = input_names
        self._values: dict[object, Tensor] = {}
        self._active_terms: list[ObservationTerm] = []

    def get(self, source: str | ObservationTerm) -> Tensor:
        """Return the [batch, size] value of an observation term or an input."""
        term = self._scope.terms.get(source) if isinstance(source, str) else source
        if term is None:
            return self.get_input(str(source))
        if term not in self._values:
            self._values[term] = self._evaluate_term(term)
        return self._values[term]

    def get_input(self, name: str) -> Tensor:
        """Return the raw input `name`."""
        if name not in self._input_names:
            valid_names = dict.fromkeys([*self._input_names, *self._scope.terms])
            reader = f" in the term {self._active_terms[-1].name!r}" if self._active_terms else ""
            raise InputError(f"unknown observation {name!r}{reader}; choose from {join_names(valid_names)}")
        return self._read_input(name)

    @abstractmethod
    def get_state(self, name: str, size: int) -> Tensor:
        """Return the value that `set_state` gave `name` at the previous step. It is zero at an episode's first step."""

    def set_state(self, name: str, value: Tensor) -> None:
        """Store the value that `get_state` returns for `name` at the next step."""
        if name in self.next_states:
            raise InputError(f"the state {name!r} is set twice in one step; give each term's state its own name")
        self._check_tensor(f"the state {name!r}", value)
        self.next_states[name] = value
        if self._active_terms:
            self._scope.stateful_terms[self._active_terms[-1]] = None

    def get_cached[T](self, function: "Callable[[ObservationContext], T]") -> T:
        """Return `function(self)`, computed at most once a step. It can hold results that several terms share."""
        if function not in self._values:
            self._values[function] = function(self)
        return self._values[function]

    def get_constant[T](self, function: "Callable[[ObservationContext], T]") -> T:
        """Return `function(self)`, computed once for all steps. It may read the robot, the law and the parameters."""
        constants = self._scope.constants
        if function not in constants:
            constants[function] = function(self)
        return constants[function]

    def get_parameters[T](self, parameter_type: type[T]) -> T:
        """Return the entry of the task's `parameters` that has this type."""
        return find_parameters(self._scope.parameters, parameter_type)

    def _evaluate_term(self, term: ObservationTerm) -> Tensor:
        description = f"the observation term {term.name!r}"
        if term in self._active_terms:
            raise InputError(f"{description} depends on itself; read its previous value with get_state")
        self._active_terms.append(term)
        try:
            value = call_term(description, term.function, self)
        finally:
            self._active_terms.pop()
        self._check_tensor(description, value)
        if term.size is not None and value.shape[1] != term.size:
            raise InputError(f"{description} has size={term.size}, but its function returns {value.shape[1]} columns")
        return value

    def _check_states(self, state_sizes: Mapping[str, int]) -> None:
        """Raise an `InputError` unless every state that was read is set, with the size with which it was read."""
        for name, size in state_sizes.items():
            if name not in self.next_states:
                raise InputError(f"the state {name!r} is read but never set; call set_state({name!r}, value)")
            if (actual_size := self.next_states[name].shape[1]) != size:
                raise InputError(f"the state {name!r} is read with size {size}, but is set to {actual_size} columns")

    @abstractmethod
    def _read_input(self, name: str) -> Tensor: ...

    @abstractmethod
    def _check_tensor(self, description: str, value: object) -> None: ...


def find_parameters[T](parameters: Mapping[str, object], parameter_type: type[T]) -> T:
    """Return the value of `parameters` that has the type `parameter_type`."""
    for value in parameters.values():
        if isinstance(value, parameter_type):
            return value
    raise InputError(f"a term needs a {parameter_type.__name__} in the task's parameters, which have none")


class GraphContext(ObservationContext):
    """A context whose values are symbols of `graph`, and whose states are slices of its input `memory`.

    Without `memory_layout`, each state is an input of its own. One such pass finds the sizes for the layout.
    """

    def __init__(
        self, scope: TermScope, input_sizes: Mapping[str, int], memory_layout: Mapping[str, slice] | None = None
    ) -> None:
        super().__init__(scope, input_sizes)
        self.graph = Graph()
        self.state_sizes: dict[str, int] = {}
        self.used_inputs: set[str] = set()
        self._input_sizes = input_sizes
        self._memory_layout = memory_layout

    def get_state(self, name: str, size: int) -> Symbol:
        if not (isinstance(size, int | np.integer) and size >= 1):
            raise InputError(f"the size of the state {name!r} must be a positive integer, not {size!r}")
        if self.state_sizes.setdefault(name, size) != size:
            raise InputError(f"the state {name!r} is read with the sizes {self.state_sizes[name]} and {size}")
        if self._memory_layout is None:
            return self.graph.add_input(f"state/{name}", size)
        memory_size = max(columns.stop for columns in self._memory_layout.values())
        return self.graph.add_input("memory", memory_size)[:, self._memory_layout[name]]

    def check_states(self) -> None:
        """Raise an `InputError` unless every state that was read is set, with the same size."""
        self._check_states(self.state_sizes)

    def _read_input(self, name: str) -> Symbol:
        self.used_inputs.add(name)
        return self.graph.add_input(name, self._input_sizes[name])

    def _check_tensor(self, description: str, value: object) -> None:
        if not isinstance(value, Symbol):
            raise InputError(
                f"{description} must be computed from the context's values, but is a {type(value).__name__}"
            )


class ArrayContext(ObservationContext):
    """A context whose values are arrays with one row for each environment."""

    def __init__(self, scope: TermScope, inputs: Mapping[str, Array], states: dict[str, Array]) -> None:
        """A state that `states` lacks is added to it as zeros when it is first read."""
        super().__init__(scope, inputs)
        self.states = states
        self._inputs = inputs
        self._num_envs = len(inputs["joint_pos"])

    def get_state(self, name: str, size: int) -> Array:
        if name not in self.states:
            self.states[name] = np.zeros((self._num_envs, size))
        return self.states[name]

    def compute_next_states(self) -> dict[str, Array]:
        """Evaluate every stateful term that any step has read, and return the states of the next step."""
        for term in list(self._scope.stateful_terms):
            self.get(term)
        self._check_states({name: state.shape[1] for name, state in self.states.items()})
        return {name: np.array(state, float) for name, state in self.next_states.items()}

    def _read_input(self, name: str) -> Array:
        return self._inputs[name]

    def _check_tensor(self, description: str, value: object) -> None:
        if not (isinstance(value, np.ndarray) and value.ndim == 2 and len(value) == self._num_envs):
            raise InputError(
                f"{description} must have the shape ({self._num_envs}, size), but has {getattr(value, 'shape', ())}"
            )
