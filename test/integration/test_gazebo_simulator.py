"""The Gazebo simulator, against MuJoCo and closed forms."""

import contextlib
import os
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from jointloop.control.action_space import ActionSpace
from jointloop.envs.vector_env import VectorEnv
from jointloop.errors import InputError, WorkerLostError
from jointloop.evaluation.sine_response import compute_sine_mismatch
from jointloop.model.registry import ROBOTS
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy
from jointloop.sim.gazebo import sdf
from jointloop.sim.gazebo.batch import GazeboBatch
from jointloop.sim.gazebo.simulator import GazeboSimulator
from jointloop.sim.interface import FINE_FIDELITY, BaseState, DomainParameters
from jointloop.sim.mujoco.kinematics import compute_stance
from jointloop.sim.mujoco.simulator import MujocoSimulator
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils.processes import get_descendant_pids, is_process_dead

from support.helpers import JOINTLOOP_COMMAND, require_gazebo, run_cli, run_json, wait_until

FIRST_ENV = np.arange(1)


@pytest.fixture(autouse=True)
def _require_gazebo():
    require_gazebo()


def make_standing_simulator(simulator_class, robot_name, domain_parameters):
    """Return a simulator with a policy rate of 100 Hz, whose robots are in their default pose."""
    robot = load_robot(robot_name)
    simulator = simulator_class(robot, ActionSpace().build_law(robot), FINE_FIDELITY, domain_parameters, 100, 1000)
    reset_to_default_pose(simulator, np.arange(simulator.num_envs))
    return simulator


def reset_to_default_pose(simulator, env_ids, base=None):
    q = np.tile(simulator.law.q0, (len(env_ids), 1))
    simulator.reset(env_ids, q, np.zeros_like(q), simulator.law.kp * q, None, base)


def hold_default_pose(simulator, step_count):
    """Run `step_count` steps with the default pose as the target, and return the final state."""
    u = np.tile(simulator.law.kp * simulator.law.q0, (simulator.num_envs, 1))
    for _ in range(step_count):
        simulator.step(u)
    return simulator.get_state()


@contextlib.contextmanager
def start_training():
    """Yield a running training process and the ids of its workers, and then check that the workers end."""
    arguments = ["train", "dyret-balance", "--sim", "gazebo", "--worlds", "4", "--steps", "1200", "--out", "run"]
    command = [*JOINTLOOP_COMMAND, *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert "steps" in process.stderr.readline()
        worker_pids = get_descendant_pids(process.pid)
        yield process, worker_pids
    wait_until(lambda: all(map(is_process_dead, worker_pids)))


@pytest.mark.parametrize("robot_name", [name for name in ROBOTS if not load_robot(name).passive])
def test_sine_response_matches_mujoco(robot_name):
    robot = load_robot(robot_name)
    assert compute_sine_mismatch(robot, ActionSpace().build_law(robot)).max() < 0.05


def test_sine_response_matches_mujoco_with_a_world_link_a_payload_and_a_fit():
    arm = load_robot("fr3")
    mount = (
        '<link name="world"/><joint name="mount" type="fixed"><parent link="world"/><child link="fr3_link0"/>'
        '<origin xyz="0 0 1" rpy="0.4 0 0"/></joint>'
    )
    robot = arm.changed(
        urdf=arm.urdf.replace("</robot>", f"{mount}</robot>"),
        payload={"link": "fr3_link8", "mass_kg": 2.0, "centre_m": (0.05, 0, 0.1), "inertia": (0.01, 0.01, 0.01)},
        calibration={"strength": 0.8, "damping": 2.0, "delay_s": 0.007},
        cancels_gravity=False,
        friction=0.2,
    )
    assert compute_sine_mismatch(robot, ActionSpace().build_law(robot)).max() < 0.02


def test_armature_sets_the_acceleration_of_a_joint():
    """The flange rotates about its own axis, so a constant torque tau turns it by tau t² / 2 (I + A), with I ≪ A."""
    robot = load_robot("fr3").changed(friction=[50.0] * 6 + [0.0], damping=0.0, governor=None, torque_slew=None)
    law = ActionSpace(name="torque").build_law(robot)
    torque = 0.1
    duration_s = 0.5
    simulator = GazeboBatch(robot, law, FINE_FIDELITY, DomainParameters.make_nominal(1), 1 / duration_s, 1000)
    simulator.reset(FIRST_ENV, law.q0[None], np.zeros((1, 7)), np.zeros((1, 7)))
    simulator.step(torque * np.eye(7)[6:])
    expected_angle = torque * duration_s**2 / 2 / robot.armature[6]
    assert simulator.get_state().q[0, 6] - law.q0[6] == pytest.approx(expected_angle, rel=0.02)


def test_foot_forces_carry_the_weight_and_the_payload_of_each_environment():
    parameters = replace(
        DomainParameters.make_nominal(2),
        payload_kg=np.array([0.0, 2.0]),
        com_shift_m=np.array([[0.0, 0.0, 0.0], [0.03, 0.0, 0.0]]),
    )
    gazebo_forces = hold_default_pose(make_standing_simulator(GazeboBatch, "dyret", parameters), 100).foot_force
    mujoco_forces = hold_default_pose(make_standing_simulator(MujocoSimulator, "dyret", parameters), 100).foot_force
    expected_weights = compute_stance(load_robot("dyret")).weight_n + 9.81 * parameters.payload_kg
    assert gazebo_forces.sum(1) == pytest.approx(expected_weights, rel=0.01)
    assert gazebo_forces == pytest.approx(mujoco_forces, abs=0.5)


def test_reset_after_a_fall_is_complete_and_does_not_affect_other_environments():
    reference = make_standing_simulator(GazeboBatch, "go1", DomainParameters.make_nominal(2))
    expected_after_reset = hold_default_pose(reference, 10)
    expected_without_reset = hold_default_pose(reference, 40)

    simulator = make_standing_simulator(GazeboBatch, "go1", DomainParameters.make_nominal(2))
    simulator.add_base_velocity(FIRST_ENV, np.array([[3.0, 2.0, 0.0]]))
    assert np.linalg.norm(hold_default_pose(simulator, 40).position_w[0, :2]) > 0.5
    reset_to_default_pose(simulator, FIRST_ENV)
    state = hold_default_pose(simulator, 10)
    for name in ("q", "position_w", "lin_vel_b", "ang_vel_b"):
        assert getattr(state, name)[0] == pytest.approx(getattr(expected_after_reset, name)[0], abs=1e-5)
        assert np.array_equal(getattr(state, name)[1], getattr(expected_without_reset, name)[1])


@pytest.mark.parametrize(
    "base",
    [
        BaseState(np.sqrt([[0.5, 0.5, 0, 0]]), lin_vel_w=np.array([[0, 0, 2.0]])),
        BaseState(np.array([[0.5, 0.5, 0.5, 0.5]]), *np.array([[[1, 2, 3]], [[1, -0.5, 0]], [[0, 2, 1]]], float)),
    ],
    ids=["on the ground", "in the air"],
)
def test_reset_to_a_base_state_gives_the_same_flight_as_mujoco(base):
    states = []
    for simulator_class in (GazeboSimulator, MujocoSimulator):
        simulator = make_standing_simulator(simulator_class, "go1", DomainParameters.make_nominal(2))
        with contextlib.closing(simulator):
            hold_default_pose(simulator, 3)
            reset_to_default_pose(simulator, np.array([1]), base)
            states.append(hold_default_pose(simulator, 10))
    gazebo_state, mujoco_state = states
    for name, tolerance in (("position_w", 2e-3), ("quaternion", 2e-3), ("lin_vel_b", 0.02), ("ang_vel_b", 0.03)):
        assert getattr(gazebo_state, name)[1] == pytest.approx(getattr(mujoco_state, name)[1], abs=tolerance)


def test_robot_travels_beyond_its_neighbours_and_the_edge_of_the_ground():
    frictionless_parameters = replace(DomainParameters.make_nominal(2), ground_friction=np.zeros(2))
    simulator = make_standing_simulator(GazeboBatch, "dyret", frictionless_parameters)
    for _ in range(100):
        simulator.add_base_velocity(FIRST_ENV, np.array([[0.0, 5.0, 0.0]]))
        hold_default_pose(simulator, 1)
    state = hold_default_pose(simulator, 230)
    assert abs(state.position_w[0, 1]) > 1100
    assert state.position_w[0, 2] > 0
    assert np.abs(state.position_w[1, :2]).max() < 0.05


def test_same_seed_gives_the_same_episodes_on_any_number_of_cores(monkeypatch):
    setup = make_setup("go1-walk", sim="gazebo")
    setup = replace(setup, task=replace(setup.task, episode_s=0.2))
    actions = np.random.default_rng(0).normal(size=(25, 3, 12))
    actions[7, 1] = np.nan

    def collect_observations(core_count):
        monkeypatch.setenv("JOINTLOOP_CORES", str(core_count))
        with contextlib.closing(VectorEnv(setup, 3)) as env:
            observations = [env.reset(seed=5)[0], *(env.step(step_actions)[0] for step_actions in actions)]
            assert env.blown_up == 1
        return np.array(observations)

    assert np.array_equal(collect_observations(1), collect_observations(2))


def test_pretrained_go1_policy_passes_the_sim2sim_check(long):
    result = run_json("eval", "go1-walk", "--sim", "gazebo", "--episodes", 100 if long else 6)
    assert result["passed"]
    assert result["falls"] == result["reference"]["falls"] == 0
    assert result["speed_error"] <= 0.15
    assert result["speed_error"] != result["reference"]["speed_error"]


def test_training_saves_a_resumable_run_when_a_worker_dies():
    with start_training() as (process, worker_pids):
        os.kill(worker_pids[0], signal.SIGKILL)
        assert "error: a Gazebo worker was killed by SIGKILL; run keeps the run" in process.stderr.read()
    assert process.returncode == 1
    step_count = load_policy("run").meta.made["steps"]
    assert step_count > 0
    run_cli("train", "dyret-balance", "--out", "run", "--resume", "--steps", step_count + 64)
    assert load_policy("run").meta.made["config"]["sim"] == "gazebo"


def test_workers_end_when_their_parent_is_killed():
    with start_training() as (process, worker_pids):
        assert worker_pids
        process.kill()


def test_hung_worker_raises_an_error_and_all_workers_end():
    env = VectorEnv(make_setup("dyret-balance", sim="gazebo"), 2)
    env.reset()
    simulator = env.runtime.sim
    simulator.response_timeout_s = 0.5
    worker_pids = [worker.process.pid for worker in simulator.workers]
    os.kill(worker_pids[0], signal.SIGSTOP)
    with pytest.raises(WorkerLostError, match="has hung"):
        env.step(np.zeros((2, 12)))
    assert all(map(is_process_dead, worker_pids))


def test_too_many_environments_are_rejected():
    with pytest.raises(InputError, match="up to 1024 worlds, not 5000"):
        VectorEnv(make_setup("dyret-balance", sim="gazebo"), 5000).reset()


def test_urdf_that_gazebo_rejects_gives_an_error_with_the_reason(monkeypatch):
    monkeypatch.setattr(sdf, "_prepare_urdf", lambda *_: '<robot name="a"><link name="b"/><link name="c"/></robot>')
    with pytest.raises(InputError, match=r"Gazebo cannot use the URDF of go1: .*Two root links"):
        sdf.build_robot_model(load_robot("go1"), FINE_FIDELITY)
