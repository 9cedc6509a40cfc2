"""From a vendor's package through `new-robot` to a trained policy, with no file edited."""

import contextlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jointloop import api
from jointloop.control.cycle_data import CycleData
from jointloop.kinematics.wheels import find_wheels
from jointloop.sim.gazebo.batch import GazeboBatch
from jointloop.sim.interface import DomainParameters, Fidelity
from jointloop.sim.mujoco.kinematics import compute_stance
from jointloop.sim.mujoco.plant import MujocoPlant
from jointloop.sim.mujoco.simulator import MujocoSimulator
from jointloop.sysid.plan import RecordingPlan
from jointloop.tasks.locomotion.gait import Gait
from jointloop.tasks.locomotion.walk import make_walk_task

from support.helpers import ROOT, require_gazebo, run_expecting_error, run_json
from support.plants import write_csv
from support.vendor_urdfs import ARM, LINKAGE, write_package

PENDULUM_URDF = (ROOT / "examples/pendulum.urdf").read_text()


def run_new_robot(name, *options):
    """Return the robot, its task's name and the printed assumptions. The vendor's package is deleted first."""
    result = run_json("new-robot", write_package(name), "--out", f"{name}.yaml", *options)
    shutil.rmtree(f"{name}_description")
    assert RecordingPlan.parse({"robot": f"{name}.yaml", "driver": "mujoco", "out": "bag"}, "record").build_runs()
    return api.load_robot(f"{name}.yaml"), result["task"], "\n".join(result["guesses"])


def train_and_evaluate(task_name, robot_name, steps):
    """Return the metrics of `eval`. The robot's files are deleted first, since the policy file must be enough."""
    api.train(api.make_setup(task_name, f"{robot_name}.yaml"), "run", steps=steps, report=False)
    Path(f"{robot_name}.yaml").unlink()
    Path(f"{robot_name}.plain.urdf").unlink()
    return run_json("eval", "run/policy.onnx", "--episodes", 20)


def compute_peak_joint_speed(robot, task):
    """Return the peak joint speed of a foot that lifts and sweeps sinusoidally, at the top forward command."""
    gait = task.get_parameters(Gait)
    lift_speed = 2 * np.pi * gait.frequency_hz * gait.swing_height_m
    sweep_speed = np.pi / 2 * task.commands.ranges["vx"][1]
    phases = np.linspace(0, np.pi, 30)
    foot_velocities = np.array([sweep_speed * np.sin(phases), np.zeros(30), lift_speed * np.cos(phases)])
    return np.abs(np.linalg.pinv(compute_stance(robot).jacobians) @ foot_velocities).max()


def test_quadruped_gets_feet_and_stable_stance_and_symmetry(long):
    robot, task_name, assumptions = run_new_robot("dog")
    assert (task_name, robot.base, robot.structure.root) == ("walk", "floating", "trunk")
    assert all(foot in assumptions for foot in robot.feet)
    stance = compute_stance(robot)
    assert np.ptp(stance.feet, axis=0) == pytest.approx([0.48, 0.3, 0], abs=0.002)
    assert stance.feet[0, 2] == pytest.approx(-0.29, abs=0.02)
    assert stance.weight_n / 9.81 == pytest.approx(15.2)
    mirror_indices, mirror_signs = robot.get_mirror_map()
    assert mirror_indices[:3].tolist() == [6, 7, 8]
    assert mirror_signs[:3].tolist() == [-1, -1, 1]

    metrics = train_and_evaluate("walk", "dog", None if long else 3072)
    # The short training is too brief for a gait. It shows that the proposed pose and gains hold the robot up and still.
    assert metrics["standing_falls"] == 0
    assert metrics["drift"] < 0.05
    if long:
        assert metrics["walks"]


def test_walk_task_keeps_gait_within_velocity_limits():
    robot, _, _ = run_new_robot("dog")
    fast_task = make_walk_task(robot.changed(safety=robot.safety.changed(speed=(40.0,) * 12)))
    slow_task = make_walk_task(robot.changed(safety=robot.safety.changed(speed=(5.0,) * 12)))
    assert slow_task.ppo.initial_std < fast_task.ppo.initial_std
    assert 2.5 < compute_peak_joint_speed(robot, slow_task) < 0.8 * 5.0 < compute_peak_joint_speed(robot, fast_task)


def test_arm_reports_assumptions_and_reaches_goals():
    robot, task_name, assumptions = run_new_robot("arm", "--arg", "speed:=2.5")
    assert task_name == "joint-reach"
    assert robot.joints == ("turret_joint", "upper_joint", "cross_joint", "fore_joint")
    assert robot.locked == {"left_finger_joint": 0.02, "right_finger_joint": 0.02}
    assert set(robot.limit("velocity")) == {2.5}
    for phrase, name in (("meshes are missing", "upper"), ("no effort limit", "cross_joint"), ("nor shape", "cross")):
        assert any(phrase in line and name in line for line in assumptions.splitlines())
    assert "# - meshes are missing" in Path("arm.yaml").read_text()
    assert train_and_evaluate("joint-reach", "arm", 40_000)["success"] >= 0.9


def test_rover_gets_wheels_from_meshes_and_drives():
    robot, task_name, assumptions = run_new_robot("rover")
    assert (task_name, robot.feet) == ("drive", ("a", "b", "c", "d"))
    assert "radius 0.1 m" in assumptions
    metrics = train_and_evaluate("drive", "rover", 100_000)
    assert metrics["falls"] == 0
    assert max(metrics["speed_error"], metrics["yaw_error"]) < 0.1
    assert metrics["drift"] < 1e-3


@pytest.mark.parametrize("action_space", ["velocity", "torque"])
def test_wheel_fit_from_position_control_calibrates_other_action_spaces(action_space):
    robot = api.propose(write_package("rover")).robot
    parameters = {"kp": 0.9 * np.array(robot.kp), "kd": robot.kd, "delay_s": 0.0}
    parameters |= dict.fromkeys(("armature", "damping", "friction"), [0.01] * 4)
    fit = api.load_fit(ROOT / "test/data/format1").changed(
        robot=robot.name, joints=robot.joints, gains={"kp": robot.kp, "kd": robot.kd}, parameters=parameters
    )
    calibration = api.make_setup("drive", robot, action_space, fit=fit).robot.calibration
    assert calibration.strength == pytest.approx([0.9] * 4)
    assert calibration.damping == pytest.approx([0.1 * robot.kd[0]] * 4)


@pytest.mark.parametrize(
    ("simulator_class", "payload_y", "physics_hz"),
    [(MujocoSimulator, 0.0, 200), (MujocoSimulator, 0.2, 200), (MujocoSimulator, -0.2, 1000), (GazeboBatch, 0.0, 1000)],
)
def test_simulated_wheel_slip_matches_closed_form(simulator_class, payload_y, physics_hz):
    """Two environments turn on the spot. The third accelerates on ice, where friction limits it to mu g."""
    if simulator_class is GazeboBatch:
        require_gazebo()
    payload = {"link": "body", "mass_kg": 5.0, "centre_m": (0, payload_y, 0), "inertia": [0.1] * 3}
    robot = api.propose(write_package("rover")).robot.changed(payload=payload)
    law = api.make_setup("drive", robot, gains={"kd": 3.0}).law
    fidelity = Fidelity(physics_hz=physics_hz, all_collisions=False)
    parameters = replace(DomainParameters.make_nominal(3), ground_friction=np.array([0.8, 0.8, 0.02]))
    commands = np.array([[0, 0, 1.0], [0, 0, -1.0], [1.0, 0, 0]])
    desired_speeds = commands @ find_wheels(robot).command_to_wheel_speeds
    zeros = np.zeros((3, 4))
    error_integral = np.zeros((3, 4))
    with contextlib.closing(simulator_class(robot, law, fidelity, parameters, 50, physics_hz)) as simulator:
        simulator.reset(np.arange(3), zeros, zeros, zeros)
        for _ in range(100):
            error_integral += 0.2 * (desired_speeds - simulator.get_state().dq)
            simulator.step(law.kd * (desired_speeds + error_integral))
        state = simulator.get_state()
    assert state.ang_vel_b[:2, 2] == pytest.approx([1.0, -1.0], rel=0.03)
    assert state.lin_vel_b[:, 0] == pytest.approx([0, 0, 0.02 * 9.81 * 2], abs=0.02)


def test_yaw_rate_integrator_saturates_when_blocked_and_decays_at_zero_command():
    setup = api.make_setup("drive", api.propose(write_package("rover")).robot)
    weights = np.zeros((setup.pipeline.frame_size, 4), np.float32)

    def constant_network(observations):
        return observations @ weights + 0.3

    policy = setup.export_policy(constant_network, constant_network, {})
    blocked_state = {"joint_pos": np.zeros((1, 4)), "joint_vel": np.zeros((1, 4)), "ang_vel": np.zeros((1, 3))}
    memory = policy.memory()
    action_magnitudes = []
    for yaw_rate in [1.0] * 100 + [0.0] * 200:
        action, memory = policy(blocked_state | {"command": [[0, 0, yaw_rate]]}, memory)
        action_magnitudes.append(np.abs(action).mean())
    assert action_magnitudes[99] == pytest.approx(action_magnitudes[90], rel=0.01)
    assert action_magnitudes[99] > 2 * action_magnitudes[5] > 0
    assert action_magnitudes[-1] < 1e-4


def test_arm_with_mimic_linkage_is_identified():
    """A rod mimics the elbow. The recording comes from an arm with three times the armature."""
    robot = api.propose(write_package("arm", ARM + LINKAGE)).robot
    assert robot.passive == ("rod_joint",)
    true_robot = robot.changed(armature=np.multiply(robot.armature, 3))
    plant = MujocoPlant(true_robot, np.array(robot.default_pose), 1000)
    cycle = CycleData(4)
    times_s = np.arange(4000) / 1000
    targets = robot.default_pose + 0.05 * np.sin(np.outer(times_s**2, [2.0, 2.3, 2.6, 2.9]))
    q, dq = np.zeros((2, *targets.shape))
    for index, target in enumerate(targets):
        plant.read_sensors(cycle)
        q[index], dq[index] = cycle.q, cycle.dq
        plant.step(robot.kp * (target - cycle.q) - robot.kd * cycle.dq)
    recording = write_csv(Path("arm.csv"), robot.joints, times_s, position=q, velocity=dq, target=targets)
    fit = api.fit_recordings(robot, [recording], "fit", kp=robot.kp, kd=robot.kd)
    assert fit.error["check"].position_rms < 0.1 * fit.error["unfitted_check"].position_rms


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (PENDULUM_URDF[:400], "not valid XML"),
        (PENDULUM_URDF + " " * 2**23, "limit of 8 MB"),
        ("<mujoco/>", "not a URDF"),
        (PENDULUM_URDF.replace('"revolute"', '"fixed"'), "no joint that moves"),
        (PENDULUM_URDF.replace('child link="arm"', 'child link="leg"'), "does not define: leg"),
        (PENDULUM_URDF.replace('"0 -0.08 0.7"', '"0 -0,08 0,7"'), "0,08"),
        (PENDULUM_URDF.replace("<axis", '<mimic joint="pivot"/><axis'), "in a cycle"),
    ],
    ids=["truncated", "too large", "mjcf", "all fixed", "undefined link", "decimal comma", "mimic cycle"],
)
def test_invalid_urdf_is_rejected_and_nothing_is_written(text, expected_message):
    Path("bad.urdf").write_text(text)
    assert expected_message in run_expecting_error("new-robot", "bad.urdf", "--out", "bad.yaml")
    assert [path.name for path in Path().iterdir()] == ["bad.urdf"]


def test_missing_xacro_argument_is_named():
    path = write_package("arm", ARM.replace('<xacro:arg name="speed" default="2"/>', ""))
    assert "speed" in run_expecting_error("new-robot", path, "--out", "arm.yaml")


def test_missing_package_is_named():
    path = write_package("dog", '<xacro:include filename="$(find lidar)/lidar.xacro"/><xacro:lidar/>')
    assert "packages lidar" in run_expecting_error("new-robot", path, "--out", "dog.yaml")


def test_existing_robot_file_is_not_overwritten():
    Path("arm.yaml").write_text("existing content")
    message = run_expecting_error("new-robot", write_package("arm"), "--out", "arm.yaml", "--arg", "speed=2")
    assert "never overwritten" in message
    assert Path("arm.yaml").read_text() == "existing content"
