"""Forward kinematics, Jacobians, mass matrices and gravity torques against MuJoCo."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop import api
from jointloop.errors import InputError
from jointloop.kinematics.chain import KinematicChain
from jointloop.kinematics.dynamics import compute_mass_matrix
from jointloop.kinematics.gravity import compute_gravity_torque
from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.kinematics.tree import compute_link_poses, get_leaf_joint_mask, get_prismatic_joint_mask, read_links
from jointloop.model.robot import load_robot
from jointloop.sim.mujoco.model import build_robot_spec, get_joint_addresses

from support.arm_models import make_arm
from support.vendor_urdfs import write_package

FR3 = load_robot("fr3")
PRISMATIC_FR3 = FR3.changed(urdf=FR3.urdf.replace('"fr3_joint3" type="revolute"', '"fr3_joint3" type="prismatic"'))
LOADED_FR3 = PRISMATIC_FR3.changed(
    payload={"link": "fr3_link8", "mass_kg": 1.0, "centre_m": (0.02, 0, 0.1), "inertia": (0.01, 0.02, 0.02)}
)
FIXED_GO1 = load_robot("go1").with_fixed_base()
SEEDS = st.integers(0, 2**32)


def simulate_random_pose(robot, seed):
    """Return the joint positions, and MuJoCo's model and data at them."""
    model = build_robot_spec(robot).compile()
    data = mujoco.MjData(model)
    q = np.random.default_rng(seed).uniform(robot.limit("lower"), robot.limit("upper"))
    data.qpos[get_joint_addresses(model, robot)[0]] = q
    mujoco.mj_forward(model, data)
    return q, model, data


def get_mujoco_mass_matrix(model, data):
    mass_matrix = np.zeros((model.nv, model.nv))
    mujoco.mj_fullM(model, data, mass_matrix)
    return mass_matrix


@pytest.mark.parametrize("robot", [FR3, LOADED_FR3, FIXED_GO1], ids=["fr3", "loaded", "go1"])
@given(SEEDS)
def test_mass_matrix_matches_mujoco(robot, seed):
    q, model, data = simulate_random_pose(robot, seed)
    assert compute_mass_matrix(robot, q) == pytest.approx(get_mujoco_mass_matrix(model, data), abs=1e-5)


@pytest.mark.parametrize("robot", [FR3.changed(cancels_gravity=False), make_arm()], ids=["fr3", "arm"])
@pytest.mark.parametrize("seed", range(5))
def test_rigid_body_transforms_and_dynamics_match_mujoco(robot, seed):
    q, model, data = simulate_random_pose(robot, seed)
    bodies = RigidBodies(robot)
    transforms = bodies.compute_transforms(q[None])[:, 0]
    for name, (body, link_transform) in bodies.link_frames.items():
        assert (transforms[body] @ link_transform)[:3, 3] == pytest.approx(data.body(name).xpos, abs=1e-9)
    mass_matrix, gravity_torque = bodies.compute_dynamics(q)
    assert mass_matrix == pytest.approx(get_mujoco_mass_matrix(model, data), abs=1e-5)
    assert gravity_torque == pytest.approx(data.qfrc_bias, abs=1e-6)


def test_link_poses_match_mujoco():
    q, _, data = simulate_random_pose(PRISMATIC_FR3, seed=0)
    links = read_links(PRISMATIC_FR3)
    positions = {name: q[link.joint_index] for name, link in links.items() if link.joint_index is not None}
    for name, pose in compute_link_poses(PRISMATIC_FR3.structure.root, links, positions).items():
        assert pose.position == pytest.approx(data.body(name).xpos, abs=1e-9)
        assert pose.rotation.ravel() == pytest.approx(data.body(name).xmat, abs=1e-9)


def test_gravity_torque_matches_mujoco():
    robot = api.propose(write_package("arm")).robot
    model = mujoco.MjModel.from_xml_string(robot.locked_urdf)
    data = mujoco.MjData(model)
    poses = np.random.default_rng(0).uniform(-2, 2, (5, 4))
    for pose, torque in zip(poses, compute_gravity_torque(robot, poses), strict=True):
        data.qpos = pose
        mujoco.mj_forward(model, data)
        assert torque == pytest.approx(data.qfrc_bias, abs=1e-5)


@given(SEEDS)
def test_chain_tip_and_jacobians_match_mujoco(seed):
    q, model, data = simulate_random_pose(FR3, seed)
    flange = data.body("fr3_link8")
    linear_jacobian, angular_jacobian = np.zeros((2, 3, 7))
    mujoco.mj_jacBody(model, data, linear_jacobian, angular_jacobian, flange.id)
    chain = KinematicChain(FR3, "fr3_link8")
    tip = chain.compute_forward_kinematics(q[None])
    assert chain.compute_tip_position(q[None])[0] == pytest.approx(flange.xpos)

    goal = np.array([0.3, -0.2, 0.5])
    assert tip.apply_jacobian_transpose(goal)[0] == pytest.approx(linear_jacobian.T @ (goal - flange.xpos), abs=1e-9)

    translation, rotation_vector = np.random.default_rng(seed).normal(0, 0.01, (2, 3))
    jacobian = np.vstack([linear_jacobian, 0.25 * angular_jacobian])
    twist = np.concatenate([translation, 0.25 * rotation_vector])
    expected = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + 0.05**2 * np.eye(6), twist)
    assert tip.solve_differential_ik(translation[None], rotation_vector[None])[0] == pytest.approx(expected, abs=1e-9)


def test_chain_with_prismatic_joint_raises_input_error():
    with pytest.raises(InputError, match="joint 'fr3_joint3' in the chain to 'fr3_link8' is prismatic"):
        KinematicChain(PRISMATIC_FR3, "fr3_link8")


def test_joint_masks_mark_leaf_and_prismatic_joints():
    assert get_leaf_joint_mask(FIXED_GO1).tolist() == [False, False, True] * 4
    assert np.flatnonzero(get_prismatic_joint_mask(PRISMATIC_FR3)).tolist() == [2]
