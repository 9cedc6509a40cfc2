"""An arm's table in `record`, in both simulators, and in the goals of training and evaluation."""

from dataclasses import replace

import numpy as np
import pytest

from jointloop.control.cycle_data import CycleData
from jointloop.envs.vector_env import VectorEnv
from jointloop.errors import InputError
from jointloop.evaluation.evaluate import evaluate
from jointloop.evaluation.runtime import get_policy_task
from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.policy.file import load_policy
from jointloop.sim.gazebo.plant import GazeboPlant
from jointloop.sim.mujoco.plant import MujocoPlant
from jointloop.sysid.plan import RecordingPlan
from jointloop.tasks.manipulation.goals import Goals
from jointloop.tasks.manipulation.reach_evaluator import ReachEvaluator
from jointloop.tasks.setup_factory import make_setup

from support.arm_models import ReferenceContactDetector, make_arm, mount_arm
from support.helpers import require_gazebo

BELOW_THE_TABLE = np.array([0.0, 1.2, 1.7, 0.0])


def test_record_refuses_a_motion_below_a_raised_table_unless_keep_out_lowers_it(tmp_path):
    robot = mount_arm("0 0 0.75")
    (tmp_path / "arm.urdf").write_text(robot.urdf)
    (tmp_path / "arm.yaml").write_text(robot.model_copy(update={"urdf": "arm.urdf"}).model_dump_json())
    options = {"robot": str(tmp_path / "arm.yaml"), "driver": "mujoco", "out": "bag", "amplitude": 0.1, "seconds": 2}
    options["pose"] = tuple(BELOW_THE_TABLE)
    with pytest.raises(InputError, match=r"together \w+ and the table"):
        RecordingPlan.parse(options, "record").build_runs()
    with pytest.raises(InputError, match="hand and the table"):  # 1.4 cm above it, within the margin of 2 cm
        RecordingPlan.parse(options | {"pose": (0.0, 1.2, 1.26, 0.0), "amplitude": 0.001}, "record").build_runs()
    assert len(RecordingPlan.parse(options | {"keep_out": 0.3}, "record").build_runs()) == 1


def press_on_table(plant, robot):
    """Return the height of the last link's end after a second of driving it below the table."""
    cycle = CycleData(len(robot.joints))
    for step in range(1200):
        plant.read_sensors(cycle)
        target = BELOW_THE_TABLE * min(1, step / 700)
        plant.step(np.array(robot.kp) * (target - cycle.q).clip(-0.1, 0.1) - np.array(robot.kd) * cycle.dq)
    return (RigidBodies(robot).compute_transforms(cycle.q[None])[-1, 0] @ (0, 0, 0.1, 1))[2]


def test_table_stops_an_arm_in_mujoco():
    robot = mount_arm("0 0 0.75")
    assert press_on_table(MujocoPlant(robot, np.zeros(4), 1000), robot) == pytest.approx(0.76, abs=0.025)


def test_table_stops_an_arm_in_gazebo_whose_names_have_markup():
    require_gazebo()
    robot = mount_arm("0 0 0.75")
    urdf = robot.urdf.replace('"arm"', '"a&amp;b"').replace('"forearm"', '"&lt;fore::arm&gt;"')
    urdf = urdf.replace('"elbow"', '"el&quot;bow"')
    robot = robot.changed(urdf=urdf, joints=[name.replace("elbow", 'el"bow') for name in robot.joints])
    assert press_on_table(GazeboPlant(robot, np.zeros(4), 1000), robot) == pytest.approx(0.76, abs=0.025)


def test_goals_for_training_and_eval_are_reachable():
    robot = make_arm()
    setup = make_setup("joint-reach", robot)
    reference = ReferenceContactDetector(robot)
    lower, upper = np.array(list(setup.task.commands.ranges.values())).T
    assert reference.find_contacts(np.random.default_rng(0).uniform(lower, upper, (200, 4)))
    runtime = VectorEnv(setup, 200, seed=0).runtime
    assert not reference.find_contacts(runtime.command)
    for goal in setup.task.get_evaluator().sample_commands(runtime, 40, seed=0):
        assert not reference.find_contacts(np.linspace(robot.default_pose, goal, 50))


def test_collision_on_the_path_is_a_failure_in_eval(monkeypatch):
    """The first goal is below the table. The tolerance is so wide that only the collision can fail its episode."""
    goals = np.array([[0.0, 1.2, 0.0, -1.9, 0.0, 3.0, 0.8], [0.3, -0.5, 0.2, -2.1, -0.3, 1.8, 0.6]])
    monkeypatch.setattr(ReachEvaluator, "sample_commands", lambda *_, **__: goals)
    policy = load_policy("joint-reach")
    task = get_policy_task(policy)
    wide_goals = task.get_parameters(Goals).changed(tolerance=1.0)
    metrics = evaluate(policy, episodes=2, task=replace(task, parameters={**task.parameters, "goals": wide_goals}))
    assert (metrics["collisions"], metrics["falls"], metrics["success"]) == (0.5, 0.5, 0.5)
