"""Retargeting turns torques into targets, and cloning turns targets into a policy."""

from functools import cache
from pathlib import Path

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop.demonstrations.datasets import (
    DatasetOptions,
    collect_successful_demonstrations,
    load_demonstrator,
    read_target_dataset,
    read_torque_dataset,
    write_retargeted_dataset,
)
from jointloop.demonstrations.retargeting import build_position_law, retarget_and_replay, retarget_demonstration
from jointloop.envs.algorithm_config import BehaviorCloningConfig
from jointloop.errors import InputError
from jointloop.learn.imitation.behavior_cloning import clone_behavior
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy
from jointloop.recording.demonstration import Demonstration
from jointloop.sim.mujoco.model import build_robot_spec
from jointloop.tasks.registry import find_task

from support.helpers import read_bag, run_expecting_error, run_json
from support.plants import write_csv

FR3 = load_robot("fr3")
TIME = np.arange(1500)[:, None] / 500
USER_TASK_SOURCE = """
from dataclasses import replace
from jointloop.tasks.registry import find_task

TASK = replace(find_task("fr3-lift"), name="own-lift")
"""


@cache
def get_lift_demonstrations():
    """Return the robot, the task, and the scripted expert's successful episodes."""
    task = find_task("fr3-lift")
    expert = load_demonstrator(task)
    return expert.robot, task, collect_successful_demonstrations(expert, task, 5, seed=0)


def read_torque_csv(q, effort, robot):
    path = write_csv("a.csv", FR3.joints, TIME, number_format="%.9g", position=q, effort=effort)
    (demonstration,) = read_torque_dataset([path], DatasetOptions(robot=robot), None, 1, 0, print).demonstrations
    return demonstration


def append_csv_columns(path, titles, values):
    lines = path.read_text().splitlines()
    rows = [titles, *values.astype(str)]
    path.write_text("\n".join(",".join([line, *row]) for line, row in zip(lines, rows, strict=True)))


@given(kp=st.floats(1, 1000), kd=st.floats(0, 50), rate_hz=st.sampled_from([20.0, 30.0, 50.0, 500.0]))
def test_target_gives_the_demonstrated_torque_on_average(kp, kd, rate_hz):
    speed = 0.3
    torque = 2.0
    ones = np.ones((len(TIME), 7))
    demonstration = Demonstration(500, speed * TIME * ones, speed * ones, torque * ones)
    retargeted = retarget_demonstration(demonstration, FR3, build_position_law(FR3, (kp,), (kd,)), rate_hz)
    mid_step_q = speed * (np.arange(len(retargeted.q)) + 0.5) / rate_hz
    mean_torques = kp * (retargeted.target[:, 0] - mid_step_q) - kd * speed
    assert mean_torques[:-1] == pytest.approx(torque, abs=1e-5 * kp)


@pytest.mark.parametrize(("kp", "kd"), [(16, 1), (16, 24), (512, 1), (512, 24)])
def test_replays_succeed_at_each_corner_of_the_gain_grid(kp, kd):
    robot, task, demonstrations = get_lift_demonstrations()
    joint_factors = np.array([1, 1, 1, 1, 0.6, 0.6, 0.6])
    law = build_position_law(robot, tuple(kp * joint_factors), tuple(kd * joint_factors))
    metrics = retarget_and_replay(demonstrations, robot, law, 50, task).metrics
    assert metrics["success"] >= 0.9
    assert metrics["joint_mse"] < 1e-3


def test_csv_file_of_a_lift_is_retargeted_to_bags_and_cloned():
    robot, _, (lift, *_) = get_lift_demonstrations()
    signals = {"position": lift.q, "velocity": lift.dq, "effort": lift.torque}
    path = write_csv(Path("lift.csv"), robot.joints, np.arange(len(lift.q)) / 500, number_format="%.9g", **signals)
    command = ("retarget", path, "--task", "fr3-lift", "--out", "set")
    assert "lacks the columns x.cube_pose" in run_expecting_error(*command)
    pose_titles = [f"cube_pose.{axis}" for axis in ("x", "y", "z", "qw", "qx", "qy", "qz")]
    append_csv_columns(path, pose_titles, lift.inputs["cube_pose"])
    append_csv_columns(path, ["goal.x", "goal.y", "goal.z"], lift.inputs["goal"])

    assert run_json(*command, "--kp", 40, "--kd", 4)["kept"] == 1
    bag = read_bag("set/episode_0000")
    assert bag["/joint_gains"][0].position[:7].tolist() == [40] * 7
    assert bag["/cube_pose"][-1].pose.position.z == pytest.approx(bag["/goal_in_use"][0].position[2], abs=0.05)
    assert {message.position[7] for message in bag["/joint_targets"]} == {0, 0.04}

    dataset = read_target_dataset([Path("set")], DatasetOptions(), None)
    stored_targets = [message.position.tolist() for message in bag["/joint_targets"]]
    assert dataset.demonstrations[0].target.tolist() == stored_targets
    config = BehaviorCloningConfig(updates=2)
    policy = clone_behavior(dataset.demonstrations, dataset.robot, dataset.law, dataset.task, config).policy
    assert policy.object_pose_input == "cube_pose"
    assert policy.law.kp[0] == 40
    assert policy.meta.rate_hz == 50
    with pytest.raises(InputError, match="not recorded at these gains"):
        read_target_dataset([Path("set/episode_0000")], DatasetOptions("fr3-lift", kp=(80,), kd=(4,)), None)


def test_task_in_a_user_file_is_retargeted_and_needs_that_file_again():
    Path("own.py").write_text(USER_TASK_SOURCE)
    assert run_json("retarget", "expert", "--task", "own.py", "--episodes", 1, "--out", "set")["kept"] == 1
    assert read_target_dataset([Path("set")], DatasetOptions("own.py"), None).task.name == "own-lift"
    with pytest.raises(InputError, match="'own-lift', which is not installed; give its file with --task"):
        read_target_dataset([Path("set")], DatasetOptions(), None)
    with pytest.raises(InputError, match="--task is fr3-lift, but set stores the task own-lift"):
        read_target_dataset([Path("set")], DatasetOptions("fr3-lift"), None)


@pytest.mark.parametrize("cancels_gravity", [True, False])
def test_gravity_is_subtracted_or_added_as_the_robot_needs(cancels_gravity):
    q = FR3.default_pose + 0.2 * np.sin(TIME)
    effort = np.cos(3 * TIME) + np.zeros(7)
    model = build_robot_spec(FR3).compile()
    data = mujoco.MjData(model)
    gravity_torque = np.zeros_like(q)
    for row, position in enumerate(q):
        data.qpos = position
        mujoco.mj_forward(model, data)
        gravity_torque[row] = data.qfrc_bias
    Path("arm.yaml").write_text(
        f"{{name: arm, mounted_on: fr3, urdf: none.urdf, joints: [], cancels_gravity: {cancels_gravity}}}"
    )
    Path("none.urdf").write_text("<robot/>")

    expected_torque = effort if cancels_gravity else effort + gravity_torque
    for recorded_torque in (effort, effort + gravity_torque):
        assert read_torque_csv(q, recorded_torque, "arm.yaml").torque == pytest.approx(expected_torque, abs=1e-5)
    with pytest.raises(InputError, match="give --gravity"):
        read_torque_csv(q, gravity_torque / 2, "fr3")


@pytest.mark.parametrize(("head", "relative"), [("regression", False), ("vae", True), ("diffusion", False)])
def test_cloned_policy_plans_once_per_chunk_and_follows_its_demonstrations(head, relative):
    time = np.arange(60)[:, None] / 50
    demonstrations = []
    for phase in np.random.default_rng(0).uniform(0, 7, 11):
        q = FR3.default_pose + 0.3 * np.sin(3 * time + phase)
        dq = np.broadcast_to(0.9 * np.cos(3 * time + phase), q.shape).copy()
        demonstrations.append(Demonstration(50, q, dq, target=q + 0.1 * dq))
    held_out = demonstrations.pop()
    law = build_position_law(FR3, None, None)
    config = BehaviorCloningConfig(head=head, history=3, chunk=4, relative=relative, updates=200)
    policy = clone_behavior(demonstrations, FR3, law, None, config).policy

    def predict_targets(positions):
        memory = policy.memory()
        targets = []
        for q, dq in zip(positions, held_out.dq, strict=True):
            action, memory = policy({"joint_pos": q[None], "joint_vel": dq[None]}, memory)
            targets.append(law.q0 + action[0])
        return np.array(targets)

    targets = predict_targets(held_out.q)
    perturbed_targets = predict_targets(held_out.q + 0.1 * (np.arange(60) == 10)[:, None])
    assert np.abs(targets - held_out.target)[:56].mean() < 0.02
    # Step 10 is in the middle of a chunk, and only the next chunk has it in its history.
    assert np.flatnonzero((targets != perturbed_targets).any(axis=1)).tolist() == [12, 13, 14, 15]


def test_policy_rollouts_are_retargeted_and_cloned_from_the_command_line():
    dataset = read_torque_dataset(["fr3-reach"], DatasetOptions(kp=(40,), kd=(6,)), None, 3, 0, print)
    assert write_retargeted_dataset(dataset, 25, Path("set"), [])["joint_mse"] < 1e-3
    assert "success" in run_json("clone", "set", "--out", "a.onnx", "--updates", 5, "--history", 2)
    assert load_policy("a.onnx").meta.rate_hz == 25
    assert "never overwritten" in run_expecting_error("clone", "set", "--out", "a.onnx")
