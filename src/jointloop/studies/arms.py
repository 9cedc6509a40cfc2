"""The arms that the transfer study treats as the real one: a surrogate in Gazebo, or an arm behind a driver."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.rollout import run_rollout
from jointloop.envs.runtime import TaskRuntime
from jointloop.envs.task import Task
from jointloop.errors import JointloopError
from jointloop.model.robot import Robot
from jointloop.policy.file import Policy
from jointloop.recording.demonstration import Demonstration, write_demonstration_bag
from jointloop.sim.interface import FINE_FIDELITY
from jointloop.sysid import excitation
from jointloop.sysid.compare import compare_deployments, compute_trajectory_error
from jointloop.sysid.oscillation import find_oscillating_joints
from jointloop.sysid.plan import RecordingPlan
from jointloop.tasks.manipulation.reach import JOINT_SENSOR_NOISE
from jointloop.utils import files
from jointloop.utils.arrays import Array, to_vector

ROLLOUT_DURATION_S = 3.0
_RECORDING_DURATION_S = 6.0
_RECORDING_RATE_HZ = 250
_EXCITATION_AMPLITUDE_RAD = 0.15


@dataclass(frozen=True)
class SurrogateArm:
    """An arm in Gazebo, with the robot's loop delay, noisy sensors, and perturbed parameters that a fit must find."""

    robot: Robot
    task: Task
    seed: int

    def record_excitation(self, law: JointControlLaw, bag_path: Path) -> None:
        """Record the response to a multisine excitation under `law`."""
        offsets = excitation.generate_excitation(
            "multisine", len(law.q0), _EXCITATION_AMPLITUDE_RAD, _RECORDING_DURATION_S
        )
        offsets = np.repeat(offsets, _RECORDING_RATE_HZ // excitation.RATE_HZ, axis=0)
        positions = []
        velocities = []
        with contextlib.closing(self._make_runtime(law, 1, _RECORDING_RATE_HZ, 2 * _RECORDING_DURATION_S)) as runtime:
            for offset in offsets:
                positions.append(runtime.inputs["joint_pos"][0])
                velocities.append(runtime.inputs["joint_vel"][0])
                runtime.step(offset[None] / law.action_scale)
        recording = Demonstration(
            _RECORDING_RATE_HZ, np.array(positions, float), np.array(velocities, float), target=law.q0 + offsets
        )
        write_demonstration_bag(bag_path, recording, self.robot.joints, np.array([law.kp, law.kd]))

    def compare_with_simulation(self, policy: Policy, goals: Array, output_directory: Path) -> dict[str, Any]:
        """Run `policy` to each of `goals` on this arm and in its own model, and return the trajectory errors."""
        arm_runtime = self._make_runtime(policy.law, len(goals), policy.meta.rate_hz, ROLLOUT_DURATION_S)
        nominal_task = replace(arm_runtime.task, fidelity=FINE_FIDELITY, randomisation=Randomisation())
        arm_trajectories = _collect_trajectories(policy, arm_runtime, goals)
        model_runtime = TaskRuntime(nominal_task, policy.robot, policy.law, len(goals), 0)
        model_trajectories = _collect_trajectories(policy, model_runtime, goals)

        velocities_by_goal = arm_trajectories[:, 1].swapaxes(0, 1)
        oscillates = any(
            find_oscillating_joints(self.robot, nominal_task.rate_hz, velocities, np.zeros_like(velocities))
            for velocities in velocities_by_goal
        )
        position_mse, velocity_mse = np.square(arm_trajectories - model_trajectories).mean((0, 2))
        return compute_trajectory_error(position_mse, velocity_mse) | {"oscillation": oscillates}

    def _make_runtime(self, law: JointControlLaw, num_envs: int, rate_hz: float, episode_s: float) -> TaskRuntime:
        """Return a simulation of this arm. Its parameters depend only on `seed`."""
        rng = np.random.default_rng(self.seed)
        robot = self.robot
        joint_count = len(robot.joints)
        perturbed_robot = robot.changed(
            armature=robot.armature * rng.uniform(0.8, 1.3, joint_count),
            friction=robot.friction * rng.uniform(0.6, 1.3, joint_count),
            damping=robot.damping * rng.uniform(1.0, 3.0, joint_count),
            calibration={
                "strength": rng.uniform(0.92, 1.05, joint_count),
                "damping": 0.0,
                "delay_s": rng.uniform(0.002, 0.008),
            },
        )
        task = replace(
            self.task.adapt_to_robot(robot),
            rate_hz=rate_hz,
            episode_s=episode_s,
            fidelity=FINE_FIDELITY.changed(loop_delay=True, all_collisions=False),
            randomisation=Randomisation(noise=JOINT_SENSOR_NOISE),
        )
        return TaskRuntime(task, perturbed_robot, law, num_envs, self.seed, sim="gazebo")


def _collect_trajectories(policy: Policy, runtime: TaskRuntime, goals: Array) -> Array:
    """Return the joint positions and velocities of one episode as [step, 2, env, joint], and close `runtime`."""
    with contextlib.closing(runtime):
        steps = run_rollout(policy, runtime, lambda _time_s: goals)
        return np.array([(runtime.state.q, runtime.state.dq) for _ in steps], float)


@dataclass(frozen=True)
class DriverArm:
    """An arm behind a driver. Every motion goes through the bridge, as with `record` and `deploy`."""

    robot: str
    driver: str
    address: str

    def make_recording_plan(self, law: JointControlLaw, bag_path: Path) -> RecordingPlan:
        """Return the options of `jointloop record` for the gains of `law`."""
        options = {
            "robot": self.robot,
            "driver": self.driver,
            "address": self.address,
            "kp": [to_vector(law.kp)],
            "kd": [to_vector(law.kd)],
            "seconds": _RECORDING_DURATION_S,
            "out": str(bag_path),
            "arm": True,
        }
        return RecordingPlan.parse(options, "study transfer")

    def record_excitation(self, law: JointControlLaw, bag_path: Path) -> None:
        """Record the response to the default excitation under `law`."""
        # Imported here because the surrogate needs no ROS.
        from jointloop.nodes import excitation_recorder, ros

        plan = self.make_recording_plan(law, bag_path)
        with ros.open_node("recorder", None, ros.DEFAULT_ROS_ARGUMENTS) as node:
            if not excitation_recorder.record_plan(plan, plan.build_runs(), node, lambda _: None):
                raise JointloopError("the recording was stopped")

    def compare_with_simulation(self, policy: Policy, goals: Array, output_directory: Path) -> dict[str, Any]:
        """Deploy `policy` once for each of `goals`, and return the trajectory errors against its own model."""
        from jointloop.bringup.deployment import DeploymentConfig
        from jointloop.bringup.subprocess_launcher import run_deployment

        policy_path = output_directory / "deployed.onnx"
        files.write_bytes(policy_path, policy.model)
        bag_paths = [output_directory / f"rollout_{index:02}" for index in range(len(goals))]
        for goal, bag_path in zip(goals, bag_paths, strict=True):
            options = {
                "policy": str(policy_path),
                "driver": self.driver,
                "address": self.address,
                "goal": to_vector(goal),
                "bag": str(bag_path),
                "seconds": ROLLOUT_DURATION_S,
                "arm": True,
            }
            summary = run_deployment(DeploymentConfig.parse(options, "deploy"))
            if summary["seconds"] < 0.9 * ROLLOUT_DURATION_S:  # the robot was stopped, so it must not start again
                raise JointloopError(f"a rollout was stopped: {summary['cause']}")
        return compare_deployments(policy, bag_paths, output_directory / "compared")
