"""Rerun a deployment in the policy's own model, and measure the sim-to-real error (equation 3 of Tune to Learn)."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jointloop.bridge.controller import BridgeController
from jointloop.control.cycle_data import CycleData
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.simulated.mujoco_driver import MujocoDriver
from jointloop.errors import InputError, join_names
from jointloop.policy.file import Policy
from jointloop.recording.checks import check_signals
from jointloop.recording.deployment_reader import Rollout, read_rollouts
from jointloop.recording.series import strip_directories
from jointloop.report.fit import TrajectoryOverlay, write_comparison_report
from jointloop.symbolic.rotations import compute_projected_gravity
from jointloop.sysid.oscillation import find_oscillating_joints
from jointloop.utils import outputs
from jointloop.utils.arrays import Array

_REPORT_FILE_NAME = "report.html"
_MIN_MOTION_RAD = 0.02
_REPRODUCIBLE_INPUTS = ("joint_pos", "joint_vel", "ang_vel", "lin_vel", "gravity", "command", "goal")


def compare_deployments(policy: Policy, bags: Sequence[str | Path], output_directory: str | Path) -> dict[str, Any]:
    """Rerun each rollout of `policy` in `bags`, write a report into `output_directory`, and return the metrics.

    The errors are squares, in rad² and (rad/s)², averaged over time and then over rollouts.
    """
    if policy.object_pose_input:
        raise InputError(f"{policy.source} handles an object, and `compare` reruns only the robot")
    if other_inputs := [name for name in policy.inputs if name not in _REPRODUCIBLE_INPUTS]:
        raise InputError(
            f"{policy.source} has the inputs {join_names(other_inputs)}, and `compare` can rerun only "
            f"{join_names(_REPRODUCIBLE_INPUTS)}"
        )
    with outputs.stage_directory(Path(output_directory)) as staging_directory:
        metrics, overlays = _compare_rollouts(policy, bags, Path(output_directory, _REPORT_FILE_NAME))
        write_comparison_report(staging_directory / _REPORT_FILE_NAME, policy.meta.task, metrics, overlays)
    return metrics


def compute_trajectory_error(position_mse: Array, velocity_mse: Array) -> dict[str, float]:
    """Return the sums of the per-joint mean squared errors of position and velocity, and their total."""
    position_error = float(position_mse.sum())
    velocity_error = float(velocity_mse.sum())
    return {
        "error": position_error + velocity_error,
        "position_error": position_error,
        "velocity_error": velocity_error,
    }


def _compare_rollouts(
    policy: Policy, bags: Sequence[str | Path], report_path: Path
) -> tuple[dict[str, Any], dict[str, tuple[TrajectoryOverlay, TrajectoryOverlay]]]:
    """Return the metrics, and the position and velocity plots of each rollout by title."""
    robot = policy.robot
    rollouts = [rollout for bag in bags for rollout in read_rollouts(Path(bag), policy.digest, robot.joints)]
    mean_squared_errors = []
    overlays = {}
    oscillating_joints = set()
    for number, rollout in enumerate(rollouts, 1):
        _check_rollout(rollout, policy)
        states = rollout.states
        recorded_q = states.position
        recorded_dq = np.zeros_like(recorded_q) if states.velocity is None else states.velocity
        q, dq = _simulate_rollout(policy, rollout, recorded_dq[0])
        mean_squared_errors.append([np.square(q - recorded_q).mean(axis=0), np.square(dq - recorded_dq).mean(axis=0)])
        rate_hz = 1 / np.median(np.diff(states.time))
        oscillating_joints.update(find_oscillating_joints(robot, rate_hz, recorded_dq, np.zeros_like(recorded_dq)))
        time = states.time - states.time[0]
        overlays[f"{number}: {strip_directories(rollout.source)}"] = (
            TrajectoryOverlay(time, recorded_q, {"simulated": q}),
            TrajectoryOverlay(time, recorded_dq, {"simulated": dq}),
        )

    position_mse, velocity_mse = np.mean(mean_squared_errors, axis=0)
    has_fixed_base = robot.base == "fixed"  # a gait's foot impacts would flag every joint as oscillating
    metrics: dict[str, Any] = {
        **compute_trajectory_error(position_mse, velocity_mse),
        "rollouts": len(rollouts),
        "calibrated": robot.calibration is not None,
        "oscillation": bool(oscillating_joints) if has_fixed_base else None,
        "oscillating": [joint for joint in robot.joints if has_fixed_base and joint in oscillating_joints],
        "report": str(report_path),
        "joints": robot.joints,
        "per_joint": {
            "error": (position_mse + velocity_mse).tolist(),
            "position": position_mse.tolist(),
            "velocity": velocity_mse.tolist(),
        },
    }
    return metrics, overlays


def _check_rollout(rollout: Rollout, policy: Policy) -> None:
    robot = policy.robot
    states = rollout.states
    has_position_targets = robot.base == "fixed" and (policy.law.kp[robot.pd_joint_mask] > 0).all()
    targets = rollout.targets if has_position_targets else None
    check_signals(rollout.source, robot.joints, states, targets, robot, policy.law.kp, is_from_bridge=True)
    if states.velocity is None and np.ptp(states.position, axis=0).max() > _MIN_MOTION_RAD:
        raise InputError(f"{rollout.source}: the joints move, but their velocities are zero or not finite")


def _simulate_rollout(policy: Policy, rollout: Rollout, initial_dq: Array) -> tuple[Array, Array]:
    """Return the simulated q and dq at the times of `rollout.states`.

    The policy runs through the bridge's controller, and each action is sampled and applied at its recorded time.
    """
    meta = policy.meta
    config = ControlLoopConfig(
        robot=policy.robot,
        law_lists=meta.law,
        rate_hz=meta.rate_hz,
        control_hz=meta.control_hz,
        driver="mujoco",
        start_ranges=meta.start_ranges,
    )
    cycle_data = CycleData(len(meta.joints))
    driver = MujocoDriver(config, cycle_data)
    controller = BridgeController(config, cycle_data, meta.control_hz)
    driver.plant.set_joint_state(rollout.states.position[0], initial_dq)
    driver.activate()

    def convert_to_cycles(times_s: Array) -> Array:
        return np.rint((times_s - rollout.states.time[0]) * meta.control_hz).astype(int)

    sample_cycles = deque(convert_to_cycles(rollout.sample_times_s))
    apply_cycles = deque(convert_to_cycles(rollout.apply_times_s))
    commands = iter(rollout.commands)
    pending_actions: deque[tuple[int, Array]] = deque()
    memory = policy.memory()
    states = np.zeros((apply_cycles[-1] + 2, 2, len(meta.joints)))
    for cycle in range(len(states)):
        driver.read()
        states[cycle] = cycle_data.q, cycle_data.dq
        if cycle == 0:
            controller.hold_start_pose()
        if sample_cycles and sample_cycles[0] <= cycle:
            sample_cycles.popleft()
            action, memory = policy(_read_policy_inputs(policy, cycle_data, next(commands)), memory)
            controller.store_sample()
            pending_actions.append((cycle_data.stamp, action[0].astype(float)))
        if pending_actions and apply_cycles[0] <= cycle:
            apply_cycles.popleft()
            sample_stamp, action = pending_actions.popleft()
            controller.submit_action(sample_stamp, controller.applied_stamp, action)
        controller.step()
        driver.write()
        controller.check_collisions()
    recorded_cycles = convert_to_cycles(rollout.states.time)
    return states[recorded_cycles, 0], states[recorded_cycles, 1]


def _read_policy_inputs(policy: Policy, cycle_data: CycleData, command: Array) -> dict[str, Array]:
    """Return a batch of one sample. The input that is not a sensor is the recorded command or goal."""
    sensors = {
        "joint_pos": cycle_data.q,
        "joint_vel": cycle_data.dq,
        "ang_vel": cycle_data.gyro,
        "lin_vel": cycle_data.lin_vel,
        "gravity": np.array(compute_projected_gravity(*cycle_data.quaternion)),
    }
    return {name: sensors.get(name, command)[None] for name in policy.inputs}
