"""The FR3 with its hand: differential inverse kinematics, the gripper's law, and the mounting of the hand."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop.control.action_space import ActionSpace
from jointloop.envs.vector_env import VectorEnv
from jointloop.errors import InputError
from jointloop.kinematics.chain import KinematicChain
from jointloop.kinematics.dynamics import compute_mass_matrix
from jointloop.model.fit import load_fit
from jointloop.model.robot import load_robot
from jointloop.policy.session import OnnxSession
from jointloop.sim.mujoco.model import build_robot_spec
from jointloop.symbolic.graph import Graph
from jointloop.tasks.setup_factory import make_setup

from support.helpers import FORMAT1_DIRECTORY, ROOT

ROBOT = load_robot("fr3-hand")
TOOL_LINK = "fr3_hand_tcp"
FINGER_INDEX = 7
MODEL = build_robot_spec(ROBOT).compile()
CHAIN = KinematicChain(ROBOT, TOOL_LINK)


@given(st.integers(0, 2**32))
def test_differential_ik_is_damped_least_squares_on_the_mujoco_jacobian(seed):
    rng = np.random.default_rng(seed)
    q = rng.uniform(ROBOT.limit("lower"), ROBOT.limit("upper"))
    desired_twist = rng.normal(size=6)
    data = mujoco.MjData(MODEL)
    data.qpos[:8] = q
    mujoco.mj_forward(MODEL, data)
    jacobian = np.zeros((6, MODEL.nv))
    mujoco.mj_jacBody(MODEL, data, jacobian[:3], jacobian[3:], MODEL.body(TOOL_LINK).id)
    weights = np.repeat([1, 0.25], 3)
    weighted_jacobian = weights[:, None] * jacobian[:, :8]
    normal_matrix = weighted_jacobian.T @ weighted_jacobian + 0.05**2 * np.eye(8)
    expected_step = np.linalg.solve(normal_matrix, weighted_jacobian.T @ (weights * desired_twist))

    tip = CHAIN.compute_forward_kinematics(q[None])
    assert tip.rotation[0] == pytest.approx(data.body(TOOL_LINK).xmat)
    actual_step = tip.solve_differential_ik(desired_twist[None, :3], desired_twist[None, 3:])
    assert actual_step[0] == pytest.approx(expected_step, abs=1e-8)


def test_differential_ik_is_the_same_in_an_onnx_graph():
    def compute_step(q, displacement):
        return CHAIN.compute_forward_kinematics(q).solve_differential_ik(displacement, displacement)

    rng = np.random.default_rng(0)
    inputs = {"q": rng.normal(ROBOT.default_pose, 0.3, (20, 8)), "displacement": rng.normal(0, 0.1, (20, 3))}
    graph = Graph()
    model = graph.build_model({"step": compute_step(graph.add_input("q", 8), graph.add_input("displacement", 3))})
    (actual_step,) = OnnxSession(model.SerializeToString())(inputs, "step")
    assert actual_step == pytest.approx(compute_step(**inputs), abs=1e-4)


@pytest.mark.parametrize("action_space", ["torque", "velocity", "-10,-1,5,0"])
def test_gripper_keeps_its_position_law_in_every_action_space(action_space):
    law = ActionSpace(name=action_space, kd=(3.0,), hold_torque=True).build_law(ROBOT)
    assert law.c1[FINGER_INDEX] == -ROBOT.kp[FINGER_INDEX]
    assert law.kp[FINGER_INDEX] == ROBOT.kp[FINGER_INDEX]
    assert law.kp[:FINGER_INDEX].max() == 0


def test_arm_gains_leave_the_gripper_gain_unchanged():
    law = ActionSpace(kp=tuple(range(1, 8))).build_law(ROBOT)
    assert law.kp.tolist() == [*range(1, 8), ROBOT.kp[FINGER_INDEX]]


def test_gripper_closes_or_opens_fully_and_leaves_the_object_at_rest():
    env = VectorEnv(make_setup("fr3-lift"), 2, seed=0)
    env.reset()
    initial_object_poses = env.runtime.state.object_pose_w.copy()
    actions = np.zeros((2, 8))
    actions[:, FINGER_INDEX] = -1e-3, 1e-3
    for _ in range(50):
        env.step(actions)
    state = env.runtime.state
    assert state.q[:, FINGER_INDEX] == pytest.approx([0, 0.04], abs=1e-3)
    assert state.passive_q[:, 0] == pytest.approx(state.q[:, FINGER_INDEX], abs=1e-4)
    assert state.object_pose_w == pytest.approx(initial_object_poses, abs=1e-3)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("mounted_on: fr3", "mounted_on: hand.yaml", "leads back"),
        ("kp: 4000.0\n", "", "kp: no value for fr3_finger_joint1"),
        ("passive: [fr3_finger_joint2]", "", "missing from `joints`: fr3_finger_joint2"),
        ("gripper: fr3_finger_joint1", "gripper: thumb", "must be one of `joints`"),
    ],
)
def test_invalid_mounted_part_is_rejected(old_text, new_text, expected_message):
    text = (ROOT / "config/robots/fr3-hand.yaml").read_text().replace("../../urdf", str(ROOT / "urdf"))
    Path("hand.yaml").write_text(text.replace(old_text, new_text, 1))
    with pytest.raises(InputError, match=expected_message):
        load_robot("hand.yaml")


def test_fit_treats_the_hand_as_a_payload_and_keeps_its_parameters():
    arm = ROBOT.get_identification_model()
    expected_inertia = compute_mass_matrix(ROBOT, np.array(ROBOT.default_pose))[0, 0]
    assert compute_mass_matrix(arm, np.array(arm.default_pose))[0, 0] == pytest.approx(expected_inertia, rel=1e-3)
    fit = load_fit(FORMAT1_DIRECTORY).changed(robot=ROBOT.name, joints=arm.joints)
    fitted_robot = make_setup("fr3-lift", fit=fit).robot
    assert fitted_robot.friction == (*fit.parameters.friction, 0)
    assert fitted_robot.damping[FINGER_INDEX] == ROBOT.damping[FINGER_INDEX]
    assert fitted_robot.calibration.strength[FINGER_INDEX] == 1
