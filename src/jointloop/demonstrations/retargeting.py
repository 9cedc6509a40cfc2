"""Convert a demonstration's torques to position targets for any PD gains and rate (equation 1 of Tune to Learn)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Literal

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.control.law import JointControlLaw
from jointloop.demonstrations.rollouts import replay_demonstrations
from jointloop.envs.task import Task
from jointloop.errors import InputError
from jointloop.kinematics.gravity import compute_gravity_torque
from jointloop.model.robot import Robot
from jointloop.recording.channels import Channels
from jointloop.recording.demonstration import Demonstration
from jointloop.recording.series import Series
from jointloop.utils.arrays import Array, Vector

GravityConvention = Literal["included", "excluded"]
"""Whether recorded torques contain the part that holds the robot against gravity."""

_GRIPPER_EFFORT_FRACTION = 0.02
"""The fraction of its effort limit above which a gripper counts as commanded."""


@dataclass(frozen=True)
class RetargetingResult:
    demonstrations: list[Demonstration]
    """The demonstrations with targets. With a task, they are the replays that succeed."""
    metrics: dict[str, Any]
    """`demonstrations` and `kept`, and with a task `success` and `joint_mse`. A set's index stores these keys."""


def build_position_law(robot: Robot, kp: Vector | None, kd: Vector | None) -> JointControlLaw:
    """Return position control with a unit action scale. A gain that is None is the robot's default."""
    return ActionSpace.parse({"kp": kp, "kd": kd, "scale": (1.0,)}, "the gains").build_law(robot)


def retarget_demonstration(
    demonstration: Demonstration, robot: Robot, law: JointControlLaw, rate_hz: float
) -> Demonstration:
    """Return `demonstration` at `rate_hz`, with the targets that reproduce its torques under `law`.

    Each target is the mean of `q + (torque + kd dq) / kp` over its step. The value at the step's start would lag by
    half a step.
    """
    assert demonstration.torque is not None
    sample_count = len(demonstration.q)
    sample_edges_s = np.arange(sample_count + 1) / demonstration.rate_hz
    step_count = int(sample_count * rate_hz / demonstration.rate_hz + 1e-6)
    step_edges_s = np.arange(step_count + 1) / rate_hz

    mean_q = _compute_interval_means(demonstration.q)
    mean_dq = _compute_interval_means(demonstration.dq)
    exact_targets = mean_q + (demonstration.torque + law.kd * mean_dq) / law.kp
    integrals = np.cumsum(np.vstack([np.zeros_like(exact_targets[0]), exact_targets]), axis=0) / demonstration.rate_hz
    target = np.diff(Series(sample_edges_s, integrals).interpolate_linear(step_edges_s), axis=0) * rate_hz

    sample_times_s = sample_edges_s[:-1]
    step_times_s = step_edges_s[:-1]
    q = Series(sample_times_s, demonstration.q).interpolate_linear(step_times_s)
    dq = Series(sample_times_s, demonstration.dq).interpolate_linear(step_times_s)
    inputs = {
        name: Series(sample_times_s, values).interpolate_hold(step_times_s + 1e-9)
        for name, values in demonstration.inputs.items()
    }
    return Demonstration(rate_hz, q, dq, target=_binarize_gripper_targets(target, q, dq, robot), inputs=inputs)


def retarget_and_replay(
    demonstrations: Sequence[Demonstration], robot: Robot, law: JointControlLaw, rate_hz: float, task: Task | None
) -> RetargetingResult:
    """Retarget all `demonstrations`. With a `task`, replay them in simulation, and keep the replays that succeed."""
    retargeted = [retarget_demonstration(demonstration, robot, law, rate_hz) for demonstration in demonstrations]
    if task is None:
        return RetargetingResult(retargeted, {"demonstrations": len(demonstrations), "kept": len(retargeted)})
    replays, has_succeeded = replay_demonstrations(task, robot, law, retargeted)
    successful_replays = list(compress(replays, has_succeeded))
    metrics = {
        "demonstrations": len(demonstrations),
        "kept": len(successful_replays),
        "success": float(has_succeeded.mean()),
        "joint_mse": compute_joint_mse(retargeted, replays, robot),
    }
    return RetargetingResult(successful_replays, metrics)


def compute_joint_mse(originals: Sequence[Demonstration], replays: Sequence[Demonstration], robot: Robot) -> float:
    """Return the mean squared position difference of the PD-controlled joints in rad², averaged over episodes."""
    episode_errors = [
        np.square(original.q - replay.q)[:, robot.pd_joint_mask].mean()
        for original, replay in zip(originals, replays, strict=True)
    ]
    return float(np.mean(episode_errors))


def build_torque_demonstration(
    channels: Channels, robot: Robot, gravity: GravityConvention | None
) -> tuple[Demonstration, GravityConvention]:
    """Return a demonstration with the torques that `robot` must be commanded, and the recorded torques' convention.

    If `gravity` is None, the convention is inferred from the torques.
    """
    assert channels.effort is not None
    rate_hz = float(1 / np.median(np.diff(channels.states.time)))
    time = channels.compute_sample_times(rate_hz)
    q, dq = channels.interpolate_states(time)
    torque = channels.effort.interpolate_hold(time + 0.25 / rate_hz)
    gravity_torque = compute_gravity_torque(robot, q) * robot.pd_joint_mask
    if gravity is None:
        gravity = _infer_gravity_convention(channels.source, torque, gravity_torque, robot)
    if gravity == "included" and robot.cancels_gravity:
        torque = torque - gravity_torque
    elif gravity == "excluded" and not robot.cancels_gravity:
        torque = torque + gravity_torque
    return Demonstration(rate_hz, q, dq, torque, inputs=channels.interpolate_inputs(time)), gravity


def build_target_demonstration(channels: Channels, robot: Robot, rate_hz: float) -> Demonstration:
    """Resample a recording under position control at `rate_hz`.

    Each step gets the target that holds at its midpoint, since a target is recorded shortly after its sample.
    """
    assert channels.targets is not None
    time = channels.compute_sample_times(rate_hz)
    q, dq = channels.interpolate_states(time)
    target = channels.targets.interpolate_hold(time + 0.5 / rate_hz)
    target = _binarize_gripper_targets(target, q, np.zeros_like(dq), robot)
    return Demonstration(rate_hz, q, dq, target=target, inputs=channels.interpolate_inputs(time))


def _compute_interval_means(values: Array) -> Array:
    """Return the mean of each sample and the next one. The last sample is kept."""
    return (values + np.vstack([values[1:], values[-1:]])) / 2


def _infer_gravity_convention(source: str, torque: Array, gravity_torque: Array, robot: Robot) -> GravityConvention:
    """Gravity is included if subtracting it makes the torques clearly smaller, and excluded if clearly larger."""
    recorded_norm = np.linalg.norm(torque[:, robot.pd_joint_mask])
    compensated_norm = np.linalg.norm((torque - gravity_torque)[:, robot.pd_joint_mask])
    is_ambiguous = max(recorded_norm, compensated_norm) < 1.5 * min(recorded_norm, compensated_norm)
    if is_ambiguous and np.linalg.norm(gravity_torque) > 0.01 * recorded_norm:
        raise InputError(
            f"cannot infer whether the torques in {source} include gravity; give --gravity included or excluded"
        )
    return "included" if compensated_norm < recorded_norm else "excluded"


def _binarize_gripper_targets(target: Array, q: Array, dq: Array, robot: Robot) -> Array:
    """Set a gripper's targets to open or closed, by the direction in which it last pushed or moved."""
    target = target.copy()
    for joint in np.flatnonzero(~robot.pd_joint_mask):
        closed_position = robot.limit("lower")[joint]
        open_position = robot.limit("upper")[joint]
        force = robot.kp[joint] * (target[:, joint] - q[:, joint]) + robot.damping[joint] * dq[:, joint]
        is_commanded = np.abs(force) > _GRIPPER_EFFORT_FRACTION * robot.limit("effort")[joint]
        last_commanded_rows = np.maximum.accumulate(np.where(is_commanded, np.arange(len(force)), -1))
        starts_open = q[0, joint] > (closed_position + open_position) / 2
        is_open = np.where(last_commanded_rows < 0, starts_open, force[last_commanded_rows] > 0)
        target[:, joint] = np.where(is_open, open_position, closed_position)
    return target
