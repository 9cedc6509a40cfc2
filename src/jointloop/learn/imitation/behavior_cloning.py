"""Behaviour cloning, with a history of observations and chunks of actions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from jointloop.control.law import JointControlLaw
from jointloop.envs.algorithm_config import BehaviorCloningConfig
from jointloop.envs.setup import make_position_action_space
from jointloop.envs.task import Task
from jointloop.errors import InputError, JointloopError
from jointloop.learn.imitation.teacher_data import compute_cosine_learning_rate
from jointloop.learn.models.heads import HEADS, PolicyHead
from jointloop.learn.models.torch_utils import use_torch_threads
from jointloop.model.robot import Robot
from jointloop.policy.actions import GRIPPER_ACTION, make_chunk_action
from jointloop.policy.exporter import export_policy
from jointloop.policy.file import Policy
from jointloop.policy.observations import Feature
from jointloop.policy.pipeline import PolicyPipeline
from jointloop.policy.session import OnnxSession
from jointloop.recording.demonstration import Demonstration
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils.arrays import Array, to_vector
from jointloop.utils.scheduling import get_cpu_count

MAX_OBSERVATION_VALUES = 500_000_000
_BATCH_SIZE = 256
_PEAK_LEARNING_RATE = 2e-3
_MIN_OBSERVATION_STD = 0.1
"""The lower bound on the normaliser's divisor, so that a nearly constant observation does not magnify sensor noise."""
_OUTPUT_MARGIN = 0.1
"""How far an output may leave its demonstrated range, as a fraction of that range."""
_OBSERVATION_NOISE_STD = 0.03
"""The standard deviation of the noise that training adds to the standardised observations."""
_NOISE_BATCH_COUNT = 16
"""That noise is sampled once, for this many batches. Each update takes a random slice."""
_TRAINING_LOSS_EPISODE_COUNT = 50


@dataclass(frozen=True)
class CloningResult:
    """The outcome of `clone_behavior`."""

    policy: Policy
    metrics: dict[str, float | None]
    """`training_loss` and `validation_loss`, the mean squared errors of the arm's predicted targets, in rad²."""


class _Episode(NamedTuple):
    """The stacked observations [step, observation] and the action chunks [step, output] of one demonstration."""

    observations: Array
    outputs: Array


def clone_behavior(
    demonstrations: Sequence[Demonstration],
    robot: Robot,
    law: JointControlLaw,
    task: Task | None = None,
    config: BehaviorCloningConfig | None = None,
    on_progress: Callable[[float], object] | None = None,
) -> CloningResult:
    """Train a policy to predict the position targets of `demonstrations`. A tenth of them is held out for validation.

    After each update, `on_progress` gets the completed fraction of the updates.
    """
    config = config or BehaviorCloningConfig()
    rng = np.random.default_rng(config.seed)
    pipeline, command_metadata = _make_pipeline(demonstrations, robot, law, task, config)
    value_count = sum(len(demonstration.q) for demonstration in demonstrations) * pipeline.observation_size
    if value_count > MAX_OBSERVATION_VALUES:
        raise InputError(
            f"these demonstrations make {value_count:,} observation values, and the limit is "
            f"{MAX_OBSERVATION_VALUES:,}; use fewer demonstrations or a shorter --history"
        )
    shuffled_demonstrations = [demonstrations[index] for index in rng.permutation(len(demonstrations))]
    episodes = _make_episodes(shuffled_demonstrations, pipeline, config)
    validation_episodes = episodes[: len(episodes) // 10]
    training_episodes = episodes[len(episodes) // 10 :]

    observations = np.concatenate([episode.observations for episode in training_episodes])
    outputs = np.concatenate([episode.outputs for episode in training_episodes])
    observation_mean = observations.mean(0)
    observation_std = np.maximum(observations.std(0), _MIN_OBSERVATION_STD)
    output_mean = outputs.mean(0)
    output_std = outputs.std(0) + 1e-4
    output_margin = _OUTPUT_MARGIN * np.ptp(outputs, axis=0)
    output_limits = outputs.min(0) - output_margin, outputs.max(0) + output_margin

    head = HEADS[config.head](observations.shape[1], outputs.shape[1], rng)
    standardized_observations = (observations - observation_mean) / observation_std
    _train_head(head, standardized_observations, (outputs - output_mean) / output_std, config.updates, rng, on_progress)

    def compute_outputs(networks: Sequence[Callable[[Any], Any]], observations: Any) -> Any:
        chunk = head.predict(networks, (observations - observation_mean) * (1 / observation_std))
        return (chunk * output_std + output_mean).clip(*output_limits)

    actors = [network.make_actor() for network in head.networks]
    graph_networks = [actor.build_graph for actor in actors]
    array_networks = [_with_float32_input(actor.predict) for actor in actors]

    def predict(observations: Array) -> Array:
        return compute_outputs(array_networks, observations)

    arm_mask = np.tile(robot.pd_joint_mask, config.chunk)
    metrics = {
        "training_loss": _compute_mse(predict, training_episodes[:_TRAINING_LOSS_EPISODE_COUNT], arm_mask),
        "validation_loss": _compute_mse(predict, validation_episodes, arm_mask),
    }
    provenance = {
        "cloned": config.model_dump(),
        "demonstrations": len(demonstrations),
        "action": make_position_action_space(law).model_dump(mode="json"),
        **metrics,
    }
    policy = export_policy(
        pipeline,
        lambda observations: compute_outputs(graph_networks, observations),
        predict,
        task=task.name if task else "cloned",
        control_hz=max(robot.control_hz, pipeline.rate_hz),
        provenance=provenance,
        **command_metadata,
    )
    return CloningResult(policy, metrics)


def _make_pipeline(
    demonstrations: Sequence[Demonstration],
    robot: Robot,
    law: JointControlLaw,
    task: Task | None,
    config: BehaviorCloningConfig,
) -> tuple[PolicyPipeline, dict[str, Any]]:
    """Return the pipeline, which has the task's observations but none of its priors, and the policy's ranges.

    The policy may start only within the range of the demonstrations' initial joint positions.
    """
    rate_hz = demonstrations[0].rate_hz
    if task:
        setup = make_setup(task, robot, make_position_action_space(law), rate_hz=rate_hz)
        pipeline = setup.pipeline
        command_metadata = setup.command_metadata
    else:
        features = (Feature("joint_pos"), Feature("joint_vel"))
        pipeline = PolicyPipeline(features, robot, law, rate_hz, action_terms=(GRIPPER_ACTION,))
        command_metadata = {}
    task_action_terms = [term for term in pipeline.action_terms if not term.is_prior]
    pipeline = replace(
        pipeline,
        features=tuple(feature for feature in pipeline.features if feature.name != "last_action"),
        action_terms=(make_chunk_action(config.chunk, config.relative), *task_action_terms),
        history=config.history,
        action_limit=1e6,
    )
    if pipeline.output_size != config.chunk * len(robot.joints):
        raise InputError(
            f"the task's action terms take {pipeline.output_size // config.chunk} values, "
            f"but behaviour cloning predicts one for each of the {len(robot.joints)} joints"
        )
    initial_positions = np.array([demonstration.q[0] for demonstration in demonstrations])
    start_ranges = list(zip(to_vector(initial_positions.min(0)), to_vector(initial_positions.max(0)), strict=True))
    return pipeline, command_metadata | {"start_ranges": start_ranges}


def _make_episodes(
    demonstrations: Sequence[Demonstration], pipeline: PolicyPipeline, config: BehaviorCloningConfig
) -> list[_Episode]:
    """Return each step's observations, stacked as the graph does, and the outputs that give its next targets."""
    frame_pipeline = replace(pipeline, history=1)
    preprocessor = OnnxSession(frame_pipeline.build_preprocessor().SerializeToString())
    robot = pipeline.robot
    episodes = []
    for demonstration in demonstrations:
        assert demonstration.target is not None
        step_count = len(demonstration.q)
        steps = np.arange(step_count)[:, None]
        inputs = {"joint_pos": demonstration.q, "joint_vel": demonstration.dq, **demonstration.inputs}
        (frames,) = preprocessor(inputs | {"memory": np.zeros((step_count, frame_pipeline.memory_size))}, "features")
        padded_frames = np.vstack([frames, 0 * frames[:1]])  # index -1 is the zero frame before the first step
        histories = padded_frames[np.maximum(steps - np.arange(config.history), -1)]

        targets = demonstration.target[np.minimum(steps + np.arange(config.chunk), step_count - 1)]
        arm_outputs = targets - (demonstration.q[:, None] if config.relative else pipeline.law.q0)
        gripper_outputs = np.where(targets < robot.limit("upper"), -1.0, 1.0)
        outputs = np.where(robot.pd_joint_mask, arm_outputs, gripper_outputs)
        episodes.append(_Episode(histories.reshape(step_count, -1), outputs.reshape(step_count, -1).astype(np.float32)))
    return episodes


def _train_head(
    head: PolicyHead,
    observations: Array,
    outputs: Array,
    update_count: int,
    rng: np.random.Generator,
    on_progress: Callable[[float], object] | None,
) -> None:
    """Fit `head` to standardised `observations` and `outputs`."""
    sample_count, observation_size = observations.shape
    observation_tensor = torch.from_numpy(observations)
    output_tensor = torch.from_numpy(outputs)
    parameters = [network.flat_parameters for network in head.networks]
    noise_shape = (_NOISE_BATCH_COUNT * _BATCH_SIZE, observation_size)
    noise = torch.from_numpy(_OBSERVATION_NOISE_STD * rng.standard_normal(noise_shape, np.float32))
    with use_torch_threads(get_cpu_count()):
        for update in range(update_count):
            indices = torch.from_numpy(rng.integers(sample_count, size=_BATCH_SIZE))
            noise_offset = rng.integers(len(noise) - _BATCH_SIZE)
            batch = observation_tensor.index_select(0, indices) + noise[noise_offset : noise_offset + _BATCH_SIZE]
            loss = head.compute_loss(batch, output_tensor.index_select(0, indices))
            learning_rate = compute_cosine_learning_rate(_PEAK_LEARNING_RATE, update, update_count)
            for network, gradient in zip(head.networks, torch.autograd.grad(loss, parameters), strict=True):
                network.apply_gradient(gradient, learning_rate)
            if on_progress:
                on_progress((update + 1) / update_count)
    if not loss.isfinite():
        raise JointloopError(f"cloning diverged: the loss is {loss.item()} after {update_count} updates")


def _with_float32_input(network: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda values: network(values.astype(np.float32))


def _compute_mse(predict: Callable[[Array], Array], episodes: Sequence[_Episode], column_mask: Array) -> float | None:
    """Return the mean over `episodes` of the mean squared error of the masked outputs, or None if there is none."""
    if not episodes:
        return None
    errors = [np.square(predict(episode.observations) - episode.outputs)[:, column_mask].mean() for episode in episodes]
    return float(np.mean(errors))
