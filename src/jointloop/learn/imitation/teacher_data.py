"""Supervised data with which a network in one action space reproduces the torques of a policy in another."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import mse_loss

from jointloop.control.law import JointControlLaw
from jointloop.envs.runtime import TaskRuntime
from jointloop.envs.setup import Setup
from jointloop.errors import InputError, JointloopError
from jointloop.learn.models.mlp import Mlp
from jointloop.policy.file import Policy
from jointloop.policy.session import OnnxSession
from jointloop.utils.arrays import Array

TEACHER_ENV_COUNT = 256
_BATCH_SIZE = 512
_PEAK_LEARNING_RATE = 4e-3
_PROBE_OUTPUT = 0.25
"""The magnitude of the two network outputs from which the slope of the student's action terms is measured."""


@dataclass(frozen=True)
class DistillationDataset:
    """The student's observations [sample, observation] and its target outputs [sample, joint]."""

    observations: Array
    outputs: Array
    torque_per_output: Array
    """The torque of a unit output of the student, for each joint, in N m."""


@dataclass(frozen=True)
class _TeacherRollout:
    """The teacher's trajectories. Arrays are [step, env, ...], and `is_first_step` and `q` have one more step."""

    inputs: list[dict[str, Array]]
    is_first_step: Array
    """Whether the sample is the first of its episode."""
    q: Array
    feedforward: Array
    """The teacher's torque without the terms that are recomputed from the state in each control cycle."""
    disturbance_torques: Array
    delay_steps: Array
    """The actuation delay [env], in policy steps."""


def collect_distillation_dataset(
    teacher: Policy, student: Setup, disturbance_std: Array, sample_count: int, rng: np.random.Generator
) -> DistillationDataset:
    """Return the student's observations, and the outputs with which it applies the teacher's mean torque in each step.

    The teacher controls `TEACHER_ENV_COUNT` environments under Gaussian disturbance torques with the standard
    deviations `disturbance_std` [env, joint], so that the data also covers recovery.
    """
    law = student.law
    pipeline = student.pipeline
    if pipeline.output_size != len(law.q0):
        raise InputError(
            f"the network of the task {student.task.name} has {pipeline.output_size} outputs, "
            f"but imitating another action space needs one for each of the {len(law.q0)} joints"
        )
    rollout = _collect_teacher_rollout(teacher, student, disturbance_std, sample_count // TEACHER_ENV_COUNT, rng)
    feedforwards, is_usable = _retarget_feedforward(rollout, teacher.law, law, student.task.rate_hz)
    if is_usable.sum() < is_usable.size / 4:
        raise JointloopError(
            f"the teacher's episodes end too soon to learn from: {is_usable.mean():.0%} of the samples are usable, "
            "and 25% are required"
        )

    preprocessor = OnnxSession(pipeline.build_preprocessor().SerializeToString())
    postprocessor = OnnxSession(pipeline.build_postprocessor().SerializeToString())
    memory = np.zeros((TEACHER_ENV_COUNT, pipeline.memory_size), np.float32)
    zeros = np.zeros(feedforwards.shape[1:])
    h = zeros
    observations = []
    outputs = []
    for step, feedforward in enumerate(feedforwards):
        q = rollout.inputs[step]["joint_pos"]
        dq = rollout.inputs[step]["joint_vel"]
        is_first_step = rollout.is_first_step[step]
        memory[is_first_step] = 0
        h = np.where(is_first_step[:, None], law.start(q, dq), h)
        ports = rollout.inputs[step] | {"memory": memory}
        (ports["features"],) = preprocessor(ports, "features")

        # The task may add a prior to the network's output, so the action is an affine function of the output.
        (lower_action,) = postprocessor(ports | {"output": zeros - _PROBE_OUTPUT}, "action")
        (upper_action,) = postprocessor(ports | {"output": zeros + _PROBE_OUTPUT}, "action")
        prior_action = (lower_action + upper_action) / 2
        torque_per_output = law.c3 * np.median(upper_action - lower_action, axis=0) / (2 * _PROBE_OUTPUT)
        output = (feedforward - law.drive(q, dq, prior_action, h)) / torque_per_output
        observations.append(ports["features"])
        outputs.append(output)

        disturbed_output = output + rollout.disturbance_torques[step] / torque_per_output
        action, memory = postprocessor(ports | {"output": disturbed_output}, "action", "next_memory")
        h = law.advance(h, action)
    target_outputs = np.array(outputs, np.float32)[is_usable].clip(-pipeline.action_limit, pipeline.action_limit)
    return DistillationDataset(np.array(observations)[is_usable], target_outputs, torque_per_output)


def fit_network(network: Mlp, inputs: Array, targets: Array, update_count: int, rng: np.random.Generator) -> None:
    """Regress `targets` on `inputs` with a cosine learning-rate schedule, and then reset the optimiser."""
    device = network.flat_parameters.device
    input_tensor = torch.from_numpy(inputs.astype(np.float32)).to(device)
    target_tensor = torch.from_numpy(targets.astype(np.float32)).to(device)
    for update in range(update_count):
        indices = torch.from_numpy(rng.integers(len(inputs), size=_BATCH_SIZE)).to(device)
        loss = mse_loss(network(input_tensor.index_select(0, indices)), target_tensor.index_select(0, indices))
        network.minimize_loss(loss, compute_cosine_learning_rate(_PEAK_LEARNING_RATE, update, update_count))
    network.reset_optimizer()


def compute_cosine_learning_rate(peak_learning_rate: float, update: int, update_count: int) -> float:
    """Return a learning rate that decays from its peak to zero along half a cosine period."""
    return peak_learning_rate / 2 * (1 + math.cos(math.pi * update / update_count))


def _collect_teacher_rollout(
    teacher: Policy, student: Setup, disturbance_std: Array, step_count: int, rng: np.random.Generator
) -> _TeacherRollout:
    """Run `teacher` with its own law in the student's task."""
    runtime_seed = int(rng.integers(2**31))
    runtime = TaskRuntime(
        student.task, student.robot, teacher.law, TEACHER_ENV_COUNT, runtime_seed, teacher.meta.control_hz
    )
    disturbance_torques = disturbance_std * rng.standard_normal((step_count, *disturbance_std.shape))
    memory = teacher.memory(TEACHER_ENV_COUNT)
    inputs = []
    is_first_step = [np.ones(TEACHER_ENV_COUNT, bool)]
    q = [runtime.state.q]
    feedforward = []
    with contextlib.closing(runtime):
        runtime.randomize_episode_lengths()
        for disturbance in disturbance_torques:
            inputs.append(runtime.inputs)
            action, memory = teacher(runtime.inputs, memory)
            feedforward.append(runtime.compute_feedforward(action))
            reset_env_ids = runtime.step(action, disturbance).reset_env_ids
            memory[reset_env_ids] = 0
            is_first_step.append(np.isin(np.arange(TEACHER_ENV_COUNT), reset_env_ids))
            q.append(runtime.state.q)
    delay_steps = (runtime.domain_parameters.delay_s + student.robot.target_delay_s) * student.task.rate_hz
    return _TeacherRollout(
        inputs, np.array(is_first_step), np.array(q, float), np.array(feedforward), disturbance_torques, delay_steps
    )


def _retarget_feedforward(
    rollout: _TeacherRollout, teacher_law: JointControlLaw, student_law: JointControlLaw, rate_hz: float
) -> tuple[Array, Array]:
    """Return the student's feedforward torques [step, env, joint], and whether each sample [step, env] is usable.

    Each gives the teacher's mean torque over the interval in which it acts, after the delay. A sample is unusable if
    a reset falls into that interval.
    """
    lookahead_steps = math.floor(rollout.delay_steps.max()) + 2
    step_count = len(rollout.q) - lookahead_steps
    delay_fraction, whole_delay_steps = np.modf(rollout.delay_steps)
    delayed_steps = np.arange(step_count)[:, None] + whole_delay_steps.astype(int)
    env_ids = np.arange(TEACHER_ENV_COUNT)

    def interpolate_positions(steps: Array) -> Array:
        previous_q = rollout.q[steps, env_ids]
        next_q = rollout.q[steps + 1, env_ids]
        return previous_q + delay_fraction[:, None] * (next_q - previous_q)

    start_q = interpolate_positions(delayed_steps)
    end_q = interpolate_positions(delayed_steps + 1)
    stiffness_correction = (student_law.kp - teacher_law.kp) * (start_q + end_q) / 2
    damping_correction = (student_law.kd - teacher_law.kd) * (end_q - start_q) * rate_hz
    later_resets = [rollout.is_first_step[offset : offset + step_count] for offset in range(1, lookahead_steps + 1)]
    is_usable = ~np.any(later_resets, axis=0)
    correction = (stiffness_correction + damping_correction) * is_usable[:, :, None]
    return rollout.feedforward[:step_count] + correction, is_usable
