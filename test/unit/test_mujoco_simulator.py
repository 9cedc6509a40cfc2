"""The MuJoCo simulator, against the bridge and against MuJoCo's own functions."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

from jointloop.bridge.controller import BridgeController
from jointloop.control.action_space import ActionSpace
from jointloop.control.cycle_data import CycleData, Mode
from jointloop.control.registry import ACTION_SPACES
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.sim.interface import FINE_FIDELITY, BaseState, DomainParameters
from jointloop.sim.mujoco.simulator import MujocoSimulator
from jointloop.symbolic.rotations import compute_projected_gravity, quat_apply_inverse

FIRST_ENV = np.arange(1)


def make_simulator(robot, law=None, delay_s=0.0, fidelity=FINE_FIDELITY):
    """Return one environment in its default pose, with a policy rate of 1 kHz."""
    law = law or ActionSpace().build_law(robot)
    parameters = replace(DomainParameters.make_nominal(1), delay_s=np.array([delay_s]))
    simulator = MujocoSimulator(robot, law, fidelity, parameters, 1000, 1000)
    q = law.q0[None]
    zeros = np.zeros_like(q)
    simulator.reset(FIRST_ENV, q, zeros, law.drive(q, zeros, zeros, law.start(q, zeros)))
    return simulator


def reset_base(simulator, base):
    q = simulator.law.q0[None]
    simulator.reset(FIRST_ENV, q, np.zeros_like(q), simulator.law.kp * q, None, base)
    return simulator.get_state()


@pytest.mark.parametrize("robot_name", ["go1", "fr3"])
@pytest.mark.parametrize("action_space", ACTION_SPACES)
def test_actuator_force_equals_the_bridge_command_in_every_cycle(robot_name, action_space):
    rng = np.random.default_rng(0)
    robot = load_robot(robot_name)
    joint_count = len(robot.joints)
    law = ActionSpace(name=action_space).build_law(robot)
    simulator = make_simulator(robot, law)
    frame = CycleData(joint_count)
    config = ControlLoopConfig(robot=robot, law_lists=law.to_dict(), rate_hz=50, control_hz=1000, driver="mujoco")
    controller = BridgeController(config, frame, 1000)
    controller.mode = Mode.POLICY
    h = np.zeros(joint_count)
    for cycle in range(200):
        state = simulator.get_state()
        frame.q[:] = state.q[0]
        frame.dq[:] = state.dq[0]
        frame.stamp = (cycle + 1) * 10**6
        if controller.store_sample_if_due():
            action = rng.normal(0, 0.3, (1, joint_count))
            controller.submit_action(frame.stamp, controller.applied_stamp, action[0])
            u = law.drive(state.q, state.dq, action, h)
            h = law.advance(h, action)
        controller.step()
        simulator.step(u)
        assert simulator.get_state().torque[0] == pytest.approx(frame.commanded, abs=1e-3)


def test_previous_feedforward_acts_for_the_duration_of_the_delay():
    robot = load_robot("go1")
    simulator = make_simulator(robot, ActionSpace(name="torque").build_law(robot), delay_s=0.003)
    torques = []
    for _ in range(5):
        simulator.step(np.ones((1, 12)))
        torques.append(simulator.get_state().torque[0, 0])
    assert torques == pytest.approx([0, 0, 0, 1, 1], abs=1e-6)


def test_base_frame_rotations_match_mujoco_in_any_orientation():
    rng = np.random.default_rng(0)
    for quaternion, vector in zip(rng.normal(size=(30, 4)), rng.normal(size=(30, 3)), strict=True):
        quaternion /= np.linalg.norm(quaternion)
        matrix = np.zeros(9)
        mujoco.mju_quat2Mat(matrix, quaternion)
        assert quat_apply_inverse(*quaternion, *vector) == pytest.approx(vector @ matrix.reshape(3, 3))
        assert compute_projected_gravity(*quaternion) == pytest.approx(-matrix[6:])


@pytest.mark.parametrize("robot_name", ["go1", "evobot"])
def test_reset_places_the_lowest_point_on_the_ground_in_any_orientation(robot_name):
    robot = load_robot(robot_name)
    simulator = make_simulator(robot)
    feet_only_simulator = make_simulator(robot, fidelity=FINE_FIDELITY.changed(all_collisions=False))
    model = simulator.model
    data = mujoco.MjData(model)

    def touches_ground(qpos, height_offset_m):
        data.qpos[:] = qpos
        data.qpos[2] += height_offset_m
        mujoco.mj_forward(model, data)
        return (model.geom_bodyid[data.contact.geom1] == 0).any()

    for quaternion in np.random.default_rng(0).normal(size=(20, 1, 4)):
        state = reset_base(simulator, BaseState(quaternion))
        assert state.quaternion == pytest.approx(quaternion / np.linalg.norm(quaternion), abs=1e-6)
        assert touches_ground(state.qpos[0], -1e-4)
        assert not touches_ground(state.qpos[0], 1e-4)
        assert reset_base(feet_only_simulator, BaseState(quaternion)).position_w == pytest.approx(state.position_w)


def test_reset_takes_the_base_position_and_velocity_in_the_world_frame():
    quarter_turn_about_z = np.sqrt([[0.5, 0, 0, 0.5]])
    base = BaseState(quarter_turn_about_z, np.array([[1, 2, 3]]), np.array([[1, 0, 0]]), np.array([[0, 2, 0]]))
    state = reset_base(make_simulator(load_robot("go1")), base)
    assert state.position_w[0] == pytest.approx([1, 2, 3])
    assert state.lin_vel_b[0] == pytest.approx([0, -1, 0], abs=1e-6)
    assert state.ang_vel_b[0] == pytest.approx([2, 0, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("robot_name", "base", "expected_message"),
    [
        ("fr3", BaseState(np.eye(1, 4)), "fr3, whose base is fixed"),
        ("go1", BaseState(np.ones(4)), r"quaternion must have the shape \(1, 4\), not \(4,\)"),
        ("go1", BaseState(np.zeros((1, 4))), "quaternion must not be zero"),
        ("go1", BaseState(np.eye(1, 4), lin_vel_w=np.full((1, 3), np.nan)), "lin_vel_w must be finite"),
    ],
)
def test_invalid_base_state_is_rejected(robot_name, base, expected_message):
    with pytest.raises(InputError, match=expected_message):
        reset_base(make_simulator(load_robot(robot_name)), base)
