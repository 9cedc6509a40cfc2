"""The pretrained policy `go1-walk`, and the list of pretrained policies."""

from collections import deque

import numpy as np
import pytest

from jointloop import api
from jointloop.envs.rollout import run_rollout
from jointloop.evaluation.runtime import make_eval_runtime
from jointloop.sim.mujoco.kinematics import compute_stance
from jointloop.tasks.locomotion.gait import Gait
from jointloop.tasks.locomotion.go1_walk import THOROUGH_TASK
from jointloop.tasks.locomotion.odometry import LegOdometry

from support.helpers import ROOT, require_shared_file, run_json

COMMANDS = [(0, 0, 0), (1, 0, 0), (-1, 0, 0), (0, 0.5, 0), (0, 0, 1), (1, 0.5, 1), (-1, -0.5, 1), (0.5, 0, -1)]


class ActuatorNetwork:
    """An actuator model that was learned from a real Go1. It runs at 200 Hz, on three samples of each joint."""

    def __init__(self):
        self._weights = dict(np.load(require_shared_file("go1_actuator_net_weights.npz")))
        self._history = np.zeros((2, 3, 12))  # [position error or velocity, age, joint]

    def compute_torque(self, position_error, dq):
        self._history = np.concatenate([[[position_error], [dq]], self._history[:, :2]], axis=1)
        values = self._history.reshape(6, 12).T
        for layer in "12":
            values = values @ self._weights[f"W{layer}"].T + self._weights[f"b{layer}"]
            values /= 1 + np.abs(values)
        return (values @ self._weights["W3"].T + self._weights["b3"])[:, 0]


def test_policy_meets_the_gait_criteria():
    metrics = run_json("eval", "go1-walk", "--episodes", 50)
    assert metrics["speed_error"] <= 0.15
    assert metrics["yaw_error"] <= 0.20
    assert metrics["falls"] == 0
    assert metrics["foot_lift"] >= 0.025
    assert metrics["trunk_height"] >= 0.22
    assert metrics["drift"] <= 0.05


@pytest.mark.parametrize("command", COMMANDS, ids=str)
def test_policy_walks_on_a_learned_actuator_model_with_30_ms_of_delay(command):
    """It uses only the policy file's contract, and nothing of the training environment."""
    actuators = ActuatorNetwork()
    policy = api.load_policy("go1-walk")
    law = policy.law
    assert set(law.kp) == {20}
    assert set(law.kd) == {0.5}

    plant = api.MujocoPlant(policy.robot, law.q0, 200)
    plant.data.qpos[:] = [0, 0, 0.31, 1, 0, 0, 0, *law.q0]
    plant.data.qvel[:] = 0
    sensors = api.CycleData(12)
    memory = policy.memory()
    pending_targets = deque([law.q0] * 6)
    planar_velocities = []
    for cycle_index in range(2000):
        plant.read_sensors(sensors)
        gravity = api.compute_projected_gravity(*sensors.quaternion)
        if cycle_index % 4 == 0:
            inputs = {
                "joint_pos": sensors.q,
                "joint_vel": sensors.dq,
                "gravity": gravity,
                "ang_vel": sensors.gyro,
                "command": command,
            }
            action, memory = policy({name: np.array([values]) for name, values in inputs.items()}, memory)
        pending_targets.append(law.q0 + law.c3 / law.kp * action[0])
        plant.step(actuators.compute_torque(sensors.q - pending_targets.popleft(), sensors.dq))
        planar_velocities.append(sensors.lin_vel[:2].copy())
        assert gravity[2] < -0.9
        assert plant.data.qpos[2] > 0.2
    assert np.linalg.norm(np.mean(planar_velocities[400:], 0) - command[:2]) < 0.3


def test_policy_survives_sudden_reversals_and_stops_from_full_speed():
    policy = api.load_policy("go1-walk")
    rng = np.random.default_rng(0)
    initial_commands = rng.choice([-1, 0, 1], (48, 3)) * [1, 0.5, 1]
    reversal_times_s = rng.uniform(1.5, 2, (48, 1))

    def get_commands(time_s):
        reversed_commands = -initial_commands * (time_s < reversal_times_s + 1.3)
        return np.where(time_s < reversal_times_s, initial_commands, reversed_commands)

    runtime = make_eval_runtime(policy, 48, 5, seed=0)
    for result in run_rollout(policy, runtime, get_commands):
        assert not result.terminated.any()
        assert (runtime.state.peak_dq < policy.robot.velocity_limits).all()


def test_policy_recovers_from_a_push_without_a_velocity_sensor():
    assert "lin_vel" not in api.load_policy("go1-walk").inputs
    metrics = run_json("eval", "go1-walk", "--episodes", 50, "--shove", 1)
    assert metrics["falls"] == 0
    assert metrics["top_speed_share"] < 1


def test_policy_tracks_commands_with_delay_payload_and_low_friction():
    metrics = run_json("eval", "go1-walk", "--episodes", 50, "--delay", 0.025, "--payload", 3, "--friction", 0.4)
    assert metrics["falls"] == 0
    assert metrics["top_speed_share"] < 1
    assert metrics["speed_error"] <= 0.126
    assert metrics["yaw_error"] <= 0.204


def test_leg_odometry_estimates_the_true_velocity():
    policy = api.load_policy("go1-walk")
    gait = THOROUGH_TASK.get_parameters(Gait)
    odometry = LegOdometry(policy.robot, gait.offsets, compute_stance(policy.robot).foot_radius_ratio)
    runtime = make_eval_runtime(policy, 1, 3, seed=0)
    estimates, confidences, true_velocities = [], [], []
    for _ in run_rollout(policy, runtime, lambda _time_s: np.array([0.6, -0.3, 0.4])):
        step = runtime.last_step
        if step.episode_steps[0] <= 51:  # the command's filter is still settling
            continue
        estimate, confidence = odometry.estimate_velocity(
            odometry.compute_foot_positions(step.now.q),
            odometry.compute_foot_positions(step.before.q),
            step.dt,
            step.now.ang_vel_b,
            phase=step.episode_steps[:, None] * gait.frequency_hz * step.dt,
        )
        estimates.append(estimate[0])
        confidences.append(confidence.item())
        true_velocities.append(step.now.lin_vel_b[0, :2])
    assert np.average(estimates, 0, confidences) == pytest.approx(np.mean(true_velocities, 0), abs=0.08)


def test_every_listed_task_has_a_policy_and_every_robot_file_is_listed():
    listing = run_json("list")
    assert sorted(listing["tasks"]) == listing["policies"]
    assert [api.load_policy(name).meta.task for name in listing["policies"]] == listing["policies"]
    assert sorted(listing["robots"]) == sorted(path.stem for path in ROOT.glob("config/robots/*.yaml"))
