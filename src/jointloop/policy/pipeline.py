"""Everything in a policy except its network: observation terms, history, action terms and memory.

The pipeline is built as ONNX. Training runs these nodes, and export puts the network between them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.policy.actions import ActionTerm
from jointloop.policy.context import GraphContext, ObservationContext, TermScope, call_term, index_terms
from jointloop.policy.inputs import SENSOR_INPUTS, InputSpec
from jointloop.policy.mirror import mirror_joints
from jointloop.policy.observations import (
    COMMON_OBSERVATIONS,
    Feature,
    ObservationTerm,
    Tensor,
    apply_low_pass_filter,
)
from jointloop.symbolic.graph import Symbol
from jointloop.symbolic.ops import concatenate
from jointloop.utils.arrays import Vector

if TYPE_CHECKING:
    from onnx import ModelProto

RESERVED_PORT_NAMES = ("memory", "next_memory", "features", "output", "action")
"""The names that the pipeline's graphs use, and that no input may have."""


@dataclass(frozen=True, eq=False)
class PolicyPipeline:
    """The preprocessor and the postprocessor around a policy's network."""

    features: tuple[Feature, ...]
    robot: Robot
    law: JointControlLaw
    rate_hz: float
    observation_terms: tuple[ObservationTerm, ...] = ()
    """The terms that features and other terms can name."""
    action_terms: tuple[ActionTerm, ...] = ()
    inputs: tuple[InputSpec, ...] = ()
    """The inputs beyond the robot's sensors, including the command."""
    parameters: Mapping[str, object] = field(default_factory=dict)
    history: int = 1
    """The number of frames that the network gets, newest first."""
    action_limit: float = 10.0
    command_filter_s: float = 0.0
    """The time constant of the low-pass filter on the input `command`."""
    command_rest: Vector = ()
    """The value from which that filter starts. The default is zero."""
    repeat_first_frame: bool = False
    """Whether the first step fills the whole history with its frame. Otherwise the older frames start at zero."""

    @cached_property
    def input_specs(self) -> dict[str, InputSpec]:
        """Every input that a term can read."""
        return SENSOR_INPUTS | {spec.name: spec for spec in self.inputs}

    @cached_property
    def input_sizes(self) -> dict[str, int]:
        """The number of columns of each of `input_specs`."""
        return {name: spec.get_size(len(self.law.q0)) for name, spec in self.input_specs.items()}

    @cached_property
    def terms(self) -> dict[str, ObservationTerm]:
        """Every observation term that can be read by name."""
        terms = [*COMMON_OBSERVATIONS, ObservationTerm("last_action", self._get_last_output, mirror=mirror_joints)]
        if self.law.is_multi_step:
            terms.append(ObservationTerm("h", _compute_integrator, mirror=mirror_joints))
        if self.command_filter_s and "command" in self.input_specs:
            terms.append(ObservationTerm("command", self._filter_command, mirror=self.input_specs["command"].mirror))
        feature_terms = [feature.source for feature in self.features if isinstance(feature.source, ObservationTerm)]
        return index_terms([*terms, *self.observation_terms, *feature_terms])

    @property
    def used_inputs(self) -> set[str]:
        """The names of the inputs that the terms read."""
        return self._sizing_context.used_inputs

    def get_source_size(self, source: str | ObservationTerm) -> int:
        """Return the number of columns of an observation term or an input that a feature uses."""
        return int(self._sizing_context.get(source).width)

    def get_feature_size(self, feature: Feature) -> int:
        """Return the number of columns that one of `features` has in each frame."""
        return len(feature.columns) if feature.columns else self.get_source_size(feature.source)

    @cached_property
    def frame_size(self) -> int:
        """The number of columns of all features at one step."""
        return sum(map(self.get_feature_size, self.features))

    @property
    def observation_size(self) -> int:
        """The number of the network's inputs."""
        return self.frame_size * self.history

    @property
    def output_size(self) -> int:
        """The number of the network's outputs."""
        return self._action_sizes[0]

    @property
    def memory_size(self) -> int:
        """The number of columns of the ports `memory` and `next_memory`."""
        return max(columns.stop for columns in self._memory_layout.values())

    def validate(self) -> None:
        """Evaluate every term once on symbols, and raise an `InputError` that names the first invalid one."""
        self._sizing_context.check_states()

    def build_preprocessor(self) -> "ModelProto":
        """Return the model from the inputs and `memory` to `features`."""
        context = self._make_context(self._memory_layout)
        return context.graph.build_model({"features": self._compute_features(context)})

    def build_postprocessor(self) -> "ModelProto":
        """Return the model from the inputs, `memory`, `features` and `output` to `action` and `next_memory`."""
        context = self._make_context(self._memory_layout)
        self._compute_features(context)  # the features' terms set their states
        features = context.graph.add_input("features", self.observation_size)
        output = context.graph.add_input("output", self.output_size)
        return self._build_model(context, self._compute_action(context, features, output))

    def build_policy_model(self, network: Callable[[Symbol], Symbol]) -> "ModelProto":
        """Return the whole policy, with `network` between the preprocessor and the postprocessor."""
        context = self._make_context(self._memory_layout)
        features = self._compute_features(context)
        return self._build_model(context, self._compute_action(context, features, network(features)))

    @cached_property
    def _scope(self) -> TermScope:
        return TermScope(self.robot, self.law, self.rate_hz, self.action_limit, self.terms, self.parameters)

    def _make_context(self, memory_layout: Mapping[str, slice] | None) -> GraphContext:
        return GraphContext(self._scope, self.input_sizes, memory_layout)

    @cached_property
    def _sizing_context(self) -> GraphContext:
        """A context in which the whole pipeline has been evaluated, and which thus knows every size."""
        context = self._make_context(None)
        features = self._compute_features(context)
        self._compute_action(context, features, context.graph.add_input("output", self.output_size))
        return context

    @cached_property
    def _memory_layout(self) -> dict[str, slice]:
        self.validate()
        layout = {}
        start = 0
        for name, size in self._sizing_context.state_sizes.items():
            layout[name] = slice(start, start + size)
            start += size
        return layout

    @cached_property
    def _action_sizes(self) -> list[int]:
        """The input size of each action term, followed by the joint count."""
        sizes = [len(self.law.q0)]
        for term in reversed(self.action_terms):
            size = call_term(f"the input_size of the action term {term.name!r}", term.get_input_size, sizes[0])
            if not (isinstance(size, int | np.integer) and size >= 1):
                raise InputError(f"the input_size of the action term {term.name!r} must be positive, not {size!r}")
            sizes.insert(0, int(size))
        return sizes

    def _build_model(self, context: GraphContext, action: Symbol) -> "ModelProto":
        next_memory = concatenate(*(context.next_states[name] for name in self._memory_layout))
        return context.graph.build_model({"action": action, "next_memory": next_memory})

    def _compute_features(self, context: GraphContext) -> Symbol:
        blocks, offsets, scales = [], [], []
        for feature in self.features:
            block = context.get(feature.source)
            _validate_feature(feature, block.width)
            offset = self.law.q0 if feature.name == "joint_pos" else np.zeros(block.width)
            if feature.columns:
                block = block.take(feature.columns)
                offset = offset[list(feature.columns)]
            blocks.append(block)
            offsets.append(offset)
            scales.append(np.broadcast_to(feature.scale, block.width))
        frame: Symbol = (concatenate(*blocks) - np.concatenate(offsets)) * np.concatenate(scales)
        if self.history == 1:
            return frame
        older_frames = context.get_state("history", frame.width * (self.history - 1))
        if self.repeat_first_frame:
            # The history is zero at the first step, so adding the frame fills it.
            repeated_frame = frame.take(list(range(frame.width)) * (self.history - 1))
            older_frames = older_frames + repeated_frame * (1.0 - context.get("has_started"))
        return concatenate(frame, older_frames)

    def _compute_action(self, context: GraphContext, features: Symbol, output: Symbol) -> Symbol:
        """Return the action, and set the states that depend on the features, the output or the action."""
        output = output.clip(-self.action_limit, self.action_limit)
        action = output
        for term, expected_size in zip(self.action_terms, self._action_sizes[1:], strict=True):
            description = f"the action term {term.name!r}"
            action = call_term(description, term.function, context, action)
            if not isinstance(action, Symbol) or action.width != expected_size:
                actual = action.width if isinstance(action, Symbol) else f"a {type(action).__name__}"
                raise InputError(f"{description} must return {expected_size} columns, but returns {actual}")
        if self.law.is_multi_step:
            context.set_state("h", self.law.advance(context.get("h"), action))
        if "last_action" in context.state_sizes:
            context.set_state("last_action", output)
        if self.history > 1:
            context.set_state("history", features[:, : -(features.width // self.history)])
        if not context.state_sizes:
            context.get("has_started")  # the file format requires a memory of at least one column
        return action

    def _get_last_output(self, context: ObservationContext) -> Tensor:
        return context.get_state("last_action", self.output_size)

    def _filter_command(self, context: ObservationContext) -> Tensor:
        target = context.get_input("command")
        rest = np.array(self.command_rest)
        if rest.any():
            target = target - rest
        previous = context.get_state("command", target.width)
        filtered = apply_low_pass_filter(previous, target, self.rate_hz, self.command_filter_s)
        # Adding and subtracting 1 rounds the filter's tail to zero before it becomes a slow denormal number.
        context.set_state("command", filtered + 1.0 - 1.0)
        return filtered + rest if rest.any() else filtered


def _compute_integrator(context: ObservationContext) -> Tensor:
    """Return the state `h` of a multi-step law. At an episode's first step it is initialised from the joints."""
    initial_value = context.law.start(context.get("joint_pos"), context.get("joint_vel"))
    return context.get_state("h", len(context.law.q0)) + initial_value * (1.0 - context.get("has_started"))


def _validate_feature(feature: Feature, source_size: int) -> None:
    columns = feature.columns or ()
    if not all(isinstance(column, int | np.integer) and -source_size <= column < source_size for column in columns):
        raise InputError(f"the columns of {feature.name} must be from 0 to {source_size - 1}, not {feature.columns}")
    size = len(columns) or source_size
    scale_count = np.size(feature.scale)
    if scale_count not in (1, size):
        raise InputError(f"the scale of {feature.name} takes one value or {size}, not {scale_count}")
    if not np.isfinite(feature.scale).all():
        raise InputError(f"the scale of {feature.name} must be finite, not {feature.scale}")
