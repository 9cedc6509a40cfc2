"""Demonstrations in a simulated task: record a policy's torques, and replay position targets."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.demonstrations.expert import EXPERT_RATE_HZ
from jointloop.envs.runtime import TaskRuntime
from jointloop.envs.task import Task
from jointloop.errors import InputError, join_names
from jointloop.model.robot import Robot
from jointloop.policy.file import Policy
from jointloop.recording.bag_schema import GOAL_INPUT, POSE_AXES
from jointloop.recording.demonstration import Demonstration
from jointloop.sim.interface import make_fine_fidelity
from jointloop.tasks import terms
from jointloop.utils.arrays import Array

_UNLIMITED_EPISODE_S = 1e6


def get_demonstration_inputs(task: Task | None, robot: Robot) -> dict[str, Sequence[str]]:
    """Return the axis names of each policy input that a demonstration of `task` stores besides the joint states."""
    if robot.base != "fixed":
        raise InputError(f"demonstrations are for robots with a fixed base, and that of {robot.name} is floating")
    if task is None:
        return {}
    if not task.success or task.commands.input_name != GOAL_INPUT:
        raise InputError(
            f"{task.name} takes no demonstrations; a task needs a `success` term and goal commands, as fr3-reach and "
            "fr3-lift have"
        )
    if other_inputs := [spec.name for spec in task.inputs if not spec.is_pose]:
        raise InputError(
            f"{task.name} has the inputs {join_names(other_inputs)}, and demonstrations store only goals and poses"
        )
    input_axes: dict[str, Sequence[str]] = {spec.name: POSE_AXES for spec in task.inputs}
    if goal_axes := tuple(task.adapt_to_robot(robot).commands.ranges):
        input_axes[GOAL_INPUT] = goal_axes
    return input_axes


def record_demonstrations(
    policy: Policy, task: Task, episode_count: int, seed: int
) -> tuple[list[Demonstration], Array]:
    """Return the torques and states of `policy` in each episode, and a mask of the episodes that succeed.

    The sample rate is the smallest multiple of the policy's rate that is at least `EXPERT_RATE_HZ`.
    """
    law = policy.law
    robot = policy.robot
    decimation = math.ceil(EXPERT_RATE_HZ / policy.meta.rate_hz)
    rate_hz = decimation * policy.meta.rate_hz
    evaluator = task.get_evaluator()
    input_names = list(get_demonstration_inputs(task, robot))
    trace = _InputTrace(input_names)
    torques = []
    with contextlib.closing(_create_runtime(task, robot, law, episode_count, seed, rate_hz)) as runtime:
        runtime.command_override = evaluator.sample_commands(runtime, episode_count, seed)
        runtime.reset()
        memory = policy.memory(episode_count)
        integrator = law.start(runtime.state.q, runtime.state.dq)
        zero_action = np.zeros_like(integrator)
        is_running = np.ones(episode_count, bool)
        for step in range(round(evaluator.get_episode_s(task, robot) * rate_hz)):
            if step % decimation == 0:
                action, memory = policy(runtime.inputs, memory)
                feedforward = law.drive(runtime.state.q, runtime.state.dq, action, integrator)
                integrator = law.advance(integrator, action)
            trace.append(runtime)
            # The runtime steps faster than the policy, so its own feedforward is replaced by the held one.
            result = runtime.step(zero_action, feedforward - runtime.compute_feedforward(zero_action))
            is_running &= ~result.terminated
            torques.append(runtime.commanded_torque)
        has_succeeded = is_running & runtime.compute_success()

    torque_by_env = np.stack(torques, axis=1).astype(float)
    demonstrations = [
        replace(demonstration, torque=torque)
        for demonstration, torque in zip(trace.build_demonstrations(rate_hz), torque_by_env, strict=True)
    ]
    return demonstrations, has_succeeded


def replay_demonstrations(
    task: Task,
    robot: Robot,
    law: JointControlLaw,
    demonstrations: Sequence[Demonstration],
    noise_std: float = 0.0,
    seed: int = 0,
) -> tuple[list[Demonstration], Array]:
    """Replay each demonstration's targets in open loop from its initial state; return the replays and a success mask.

    Each target of a PD-controlled joint gets independent Gaussian noise of `noise_std` rad.
    """
    num_envs = len(demonstrations)
    lengths = np.array([len(demonstration.q) for demonstration in demonstrations])
    rate_hz = demonstrations[0].rate_hz
    input_names = list(demonstrations[0].inputs)
    targets = [demonstration.target for demonstration in demonstrations if demonstration.target is not None]
    goals = [demonstration.inputs[GOAL_INPUT] for demonstration in demonstrations if GOAL_INPUT in input_names]
    trace = _InputTrace(input_names)
    is_running = np.ones(num_envs, bool)
    has_succeeded = np.zeros(num_envs, bool)
    with contextlib.closing(_create_runtime(task, robot, law, num_envs, seed, rate_hz)) as runtime:
        runtime.command_override = _gather_step(goals, 0) if goals else None
        _reset_to_initial_states(runtime, demonstrations)
        for step in range(lengths.max()):
            trace.append(runtime)
            noise = noise_std * robot.pd_joint_mask * runtime.rng.standard_normal(runtime.state.q.shape)
            target = _gather_step(targets, step) + noise
            runtime.command_override = _gather_step(goals, step + 1) if goals else None
            is_running &= ~runtime.step((target - law.q0) / law.action_scale).terminated
            is_last_step = lengths == step + 1
            if is_last_step.any():
                has_succeeded |= is_last_step & is_running & runtime.compute_success()

    replays = [
        replace(original, q=replay.q, dq=replay.dq, inputs=replay.inputs)
        for original, replay in zip(demonstrations, trace.build_demonstrations(rate_hz, lengths), strict=True)
    ]
    return replays, has_succeeded


class _InputTrace:
    """Collects the joint states and the inputs `input_names` of all environments, step by step."""

    def __init__(self, input_names: Sequence[str]) -> None:
        self._samples: dict[str, list[Array]] = {name: [] for name in ("joint_pos", "joint_vel", *input_names)}

    def append(self, runtime: TaskRuntime) -> None:
        for name, samples in self._samples.items():
            samples.append(runtime.inputs[name])

    def build_demonstrations(self, rate_hz: float, lengths: Array | None = None) -> list[Demonstration]:
        """Return one demonstration for each environment, truncated to its entry of `lengths`."""
        arrays = {name: np.stack(samples, axis=1).astype(float) for name, samples in self._samples.items()}
        demonstrations = []
        for env_id in range(len(arrays["joint_pos"])):
            length = None if lengths is None else lengths[env_id]
            inputs = {name: values[env_id, :length] for name, values in arrays.items()}
            q = inputs.pop("joint_pos")
            dq = inputs.pop("joint_vel")
            demonstrations.append(Demonstration(rate_hz, q, dq, inputs=inputs))
        return demonstrations


def _gather_step(signals: Sequence[Array], step: int) -> Array:
    """Return row `step` of each episode's signal. A shorter episode repeats its last row."""
    return np.array([signal[min(step, len(signal) - 1)] for signal in signals])


def _reset_to_initial_states(runtime: TaskRuntime, demonstrations: Sequence[Demonstration]) -> None:
    """Start each environment at its demonstration's first joint state, with the free objects at rest."""
    q = np.array([demonstration.q[0] for demonstration in demonstrations])
    dq = np.array([demonstration.dq[0] for demonstration in demonstrations])
    scene_states = {}
    for scene_object in runtime.task.scene.objects:
        input_name = f"{scene_object.name}_pose"
        is_free = scene_object.mass_kg and not scene_object.slide_travel
        if is_free and input_name in demonstrations[0].inputs:
            poses = np.array([demonstration.inputs[input_name][0] for demonstration in demonstrations])
            scene_states[scene_object.name] = poses, np.zeros((len(demonstrations), 6))
    runtime.reset_to_state(q, dq, scene_states)


def _create_runtime(
    task: Task, robot: Robot, law: JointControlLaw, num_envs: int, seed: int, rate_hz: float
) -> TaskRuntime:
    """Return a runtime of `task` on the fine model, without sensor errors, delays, rewards or a time limit."""
    fidelity = make_fine_fidelity(rate_hz)
    noiseless_task = replace(
        task.adapt_to_robot(robot),
        rate_hz=rate_hz,
        fidelity=fidelity,
        episode_s=_UNLIMITED_EPISODE_S,
        rewards={terms.alive: 0.0},
        shaping={},
        reward_terms=(),
        randomisation=task.trial.changed(delay_s=(0, 0), noise={}, bias={}),
    )
    return TaskRuntime(noiseless_task, robot, law, num_envs, seed, fidelity.physics_hz)
