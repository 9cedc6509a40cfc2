"""Wrap a third-party ONNX network as a policy, from a description of its observations and actions."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import onnx
from pydantic import Field, NonNegativeFloat, PositiveFloat

from jointloop.control.action_space import ActionSpace
from jointloop.errors import InputError, join_names
from jointloop.model.joint_values import broadcast_to_joints
from jointloop.model.robot import Robot, load_robot
from jointloop.policy.clock import compute_clock, compute_command_activity, make_phase_term
from jointloop.policy.context import ObservationContext
from jointloop.policy.exporter import export_policy
from jointloop.policy.file import Policy
from jointloop.policy.inputs import SENSOR_INPUTS, make_command_input
from jointloop.policy.metadata import VELOCITY_COMMAND, Rate
from jointloop.policy.network_file import get_opset, load_network
from jointloop.policy.observations import Feature, ObservationTerm, Tensor
from jointloop.policy.pipeline import PolicyPipeline
from jointloop.symbolic.graph import Symbol
from jointloop.utils import files
from jointloop.utils.arrays import Array
from jointloop.utils.config import FrozenConfig

_OBSERVATION_SOURCES = (*SENSOR_INPUTS, "command", "last_action", "h", "clock", "phase")
_HISTORY_KEYS = {
    "history_order": "newest_first or oldest_first",
    "history_layout": "by_frame or by_term",
    "history_fill": "zeros or first_observation",
}
PerJoint = float | list[float] | dict[str, float]


class ObservationDescription(FrozenConfig):
    """One block of the network's input."""

    source: str
    scale: float | tuple[float, ...] = 1.0


class ActionDescription(FrozenConfig):
    """The action space, the PD gains and the action scale with which the network was trained."""

    space: str = "position"
    kp: PerJoint | None = None
    kd: PerJoint | None = None
    scale: PerJoint
    limit: PositiveFloat = 100.0


class NetworkDescription(FrozenConfig):
    """The description file, which `docs/import.md` explains. A key has no default if a wrong one would go unnoticed."""

    robot: str
    task: str = "imported"
    rate_hz: Rate
    joints: tuple[str, ...]
    default_pose: PerJoint
    observations: Annotated[tuple[ObservationDescription, ...], Field(min_length=1)]
    history: Annotated[int, Field(ge=1, le=1000)] = 1
    history_order: Literal["newest_first", "oldest_first"] | None = None
    history_layout: Literal["by_frame", "by_term"] | None = None
    history_fill: Literal["zeros", "first_observation"] | None = None
    clock_hz: NonNegativeFloat = 0.0
    action: ActionDescription
    command_ranges: dict[Literal["vx", "vy", "yaw_rate"], tuple[float, float]] = Field(default_factory=dict)


def import_policy(network: str | Path, description: str | Path) -> Policy:
    """Return the policy for the ONNX file `network` and the YAML file `description`."""
    network_path = Path(network)
    description_path = Path(description)
    config = NetworkDescription.parse(files.read_yaml(description_path), description_path)
    robot = load_robot(config.robot, description_path.parent)
    try:
        robot = robot.with_joint_order(config.joints).changed(default_pose=config.default_pose)
        action_space = _make_action_space(config.action, robot)
        pipeline = _make_pipeline(config, action_space, robot)
    except InputError as error:
        raise InputError(f"{description_path}: {error}") from error

    model, session = load_network(network_path)
    ((input_name, input_size),) = session.inputs.items()
    ((output_name, output_size),) = session.outputs.items()
    if (input_size, output_size) != (pipeline.observation_size, pipeline.output_size):
        raise InputError(
            f"{network_path} maps {input_size} inputs to {output_size} actions, "
            f"but {description_path} describes {pipeline.observation_size} and {pipeline.output_size}"
        )
    columns = _get_history_columns(config, pipeline)

    def insert_network(features: Symbol) -> Symbol:
        return _insert_model(model, features.take(columns), output_size)

    def run_network(features: Array) -> Array:
        return session({input_name: features[:, columns]}, output_name)[0]

    policy = export_policy(
        pipeline,
        insert_network,
        run_network,
        task=config.task,
        control_hz=robot.control_hz,
        command_ranges={axis: config.command_ranges[axis] for axis in VELOCITY_COMMAND if config.command_ranges},
        provenance={
            "imported": network_path.name,
            "description": config.model_dump(mode="json"),
            "notes": action_space.describe_adjustments(robot),
        },
    )
    _check_batch_support(policy, network_path)
    return policy


def _check_batch_support(policy: Policy, network_path: Path) -> None:
    inputs = {name: np.zeros((2, size)) for name, size in policy.inputs.items()}
    try:
        policy(inputs, policy.memory(2))
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(f"{network_path} runs only on a batch of one; export it with a free batch axis") from error


def _make_action_space(action: ActionDescription, robot: Robot) -> ActionSpace:
    fields: dict[str, Any] = {"name": action.space}
    for key, value in (("kp", action.kp), ("kd", action.kd), ("scale", action.scale)):
        try:
            fields[key] = None if value is None else broadcast_to_joints(value, robot.joints)
        except ValueError as error:
            raise InputError(f"action.{key}: {error}") from error
    action_space = ActionSpace.parse(fields, "action")
    law = action_space.build_law(robot)
    missing_keys = [key for key, gains in (("kp", law.kp), ("kd", law.kd)) if fields[key] is None and gains.any()]
    if missing_keys:
        raise InputError(f"action needs the {join_names(missing_keys)} that the network was trained with")
    return action_space


def _compute_gated_clock(context: ObservationContext) -> Tensor:
    activity = compute_command_activity(context.get("command")).clip(0.0, 1.0)
    return compute_clock(context.get("phase"), activity)


def _make_pipeline(config: NetworkDescription, action_space: ActionSpace, robot: Robot) -> PolicyPipeline:
    law = action_space.build_law(robot)
    _validate_sources(config, law.is_multi_step)
    _validate_history(config)
    pipeline = PolicyPipeline(
        tuple(Feature(observation.source, observation.scale) for observation in config.observations),
        robot,
        law,
        config.rate_hz,
        observation_terms=(make_phase_term(config.clock_hz), ObservationTerm("clock", _compute_gated_clock)),
        inputs=(make_command_input("command", len(VELOCITY_COMMAND)),),
        history=config.history,
        action_limit=config.action.limit,
        repeat_first_frame=config.history_fill == "first_observation",
    )
    pipeline.validate()
    return pipeline


def _validate_sources(config: NetworkDescription, is_multi_step: bool) -> None:
    sources = {observation.source for observation in config.observations}
    for source in sorted(sources):
        if source not in _OBSERVATION_SOURCES or (source == "h" and not is_multi_step):
            raise InputError(
                f"unknown observation {source!r}; choose from {join_names(_OBSERVATION_SOURCES)} (h if multi-step)"
            )
    uses_command = bool(sources & {"command", "clock"})
    if uses_command and len(config.command_ranges) != len(VELOCITY_COMMAND):
        raise InputError("command_ranges needs vx, vy and yaw_rate, as trained")
    if config.command_ranges and not uses_command:
        raise InputError("command_ranges is given, but no observation is the command")
    if sources & {"clock", "phase"} and not config.clock_hz:
        raise InputError("a clock or phase needs clock_hz")


def _validate_history(config: NetworkDescription) -> None:
    """Require every history key. All conventions give the same input size, so no later check could find a wrong one."""
    missing_keys = [f"{key} ({values})" for key, values in _HISTORY_KEYS.items() if getattr(config, key) is None]
    if config.history > 1 and missing_keys:
        raise InputError(
            f"a history of {config.history} needs {join_names(missing_keys)}. For the observation managers of Isaac "
            "Lab and mjlab, write history_order: oldest_first, history_layout: by_term and "
            "history_fill: first_observation"
        )


def _get_history_columns(config: NetworkDescription, pipeline: PolicyPipeline) -> list[int]:
    """Return, for each input of the network, its index in our features, which are stacked by frame, newest first."""
    frames = np.arange(pipeline.observation_size).reshape(config.history, -1)
    if config.history_order == "oldest_first":
        frames = frames[::-1]
    blocks = [frames]
    if config.history_layout == "by_term":
        term_ends = np.cumsum([pipeline.get_feature_size(feature) for feature in pipeline.features])
        blocks = np.split(frames, term_ends[:-1], axis=1)
    return [int(column) for block in blocks for column in block.ravel()]


def _insert_model(model: onnx.ModelProto, features: Symbol, output_size: int) -> Symbol:
    """Copy the nodes of `model` into the graph of `features`, and return their output."""
    graph = features.graph
    network_graph = onnx.compose.add_prefix(model, "network/").graph
    weight_names = {tensor.name for tensor in network_graph.initializer}
    input_name = next(port.name for port in network_graph.input if port.name not in weight_names)
    graph.nodes += [onnx.helper.make_node("Identity", [features.name], [input_name]), *network_graph.node]
    graph.constants += network_graph.initializer
    graph.opset = get_opset(model)
    graph.ir_version = max(graph.ir_version, model.ir_version)
    return Symbol(graph, network_graph.output[0].name, output_size)
