"""DyRET's model is checked against its published values, and the thesis's tasks against its equations."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from jointloop import api
from jointloop.bridge.preflight import make_loop_config
from jointloop.sim.mujoco.kinematics import compute_stance
from jointloop.sim.mujoco.model import build_robot_spec, compile_spec

DYRET = api.load_robot("dyret")


def compute_flange_pose(robot, q):
    """Return the position and the rotation matrix of an FR3's flange, from MuJoCo."""
    model = compile_spec(build_robot_spec(robot), robot)
    data = mujoco.MjData(model)
    data.qpos = q
    mujoco.mj_kinematics(model, data)
    flange = data.body("fr3_link8")
    return [*flange.xpos, *flange.xmat]


def test_model_has_the_published_mass_and_height():
    stance = compute_stance(DYRET)
    assert stance.weight_n / 9.81 == pytest.approx(5.186, abs=1e-3)
    assert stance.height == pytest.approx(0.461, abs=1e-3)


def test_leg_extensions_raise_the_base_by_their_vertical_projection():
    extended_robot = api.make_setup("dyret-walk", locked={"*_ext0": -0.02, "*_ext1": -0.08}).robot
    expected_gain_m = np.cos(0.18) * (0.02 * np.cos(0.71) + 0.08 * np.cos(0.71 - 1.2))
    assert compute_stance(extended_robot).height - compute_stance(DYRET).height == pytest.approx(expected_gain_m)


def test_leg_extension_outside_its_range_is_rejected():
    with pytest.raises(api.InputError, match=r"fl_ext1 is outside -0\.1 to 0"):
        api.make_setup("dyret-walk", locked={"*_ext1": 0.05})


@given(st.integers(1, 6), st.floats(0, 1))
def test_locked_joint_gives_the_same_kinematics_as_the_actuated_joint(joint_index, range_fraction):
    arm = api.load_robot("fr3")
    lower = arm.limit("lower")[joint_index]
    upper = arm.limit("upper")[joint_index]
    q = np.array(arm.default_pose)
    q[joint_index] = lower + 0.99 * range_fraction * (upper - lower)
    is_actuated = np.arange(7) != joint_index
    locked_arm = arm.changed(
        locked={arm.joints[joint_index]: q[joint_index]},
        joints=np.array(arm.joints)[is_actuated].tolist(),
        default_pose=q[is_actuated],
        governor=None,
        safety={},
        **dict.fromkeys(("kp", "kd", "action_scale", "armature", "damping", "friction"), 1.0),
    )
    assert compute_flange_pose(locked_arm, q[is_actuated]) == pytest.approx(compute_flange_pose(arm, q), abs=1e-6)


@pytest.mark.parametrize(("joint_index", "no_load_speed"), [(0, 6.60), (2, 4.71)])
def test_servo_at_full_voltage_reaches_its_no_load_speed(joint_index, no_load_speed):
    robot = DYRET.with_fixed_base().changed(cancels_gravity=True)
    plant = api.MujocoPlant(robot, np.array(robot.default_pose), 1000)
    plant.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_LIMIT | mujoco.mjtDisableBit.mjDSBL_CONTACT
    for _ in range(600):
        plant.step(100 * np.eye(12)[joint_index])
    assert plant.data.qvel[joint_index] == pytest.approx(no_load_speed, rel=0.05)


@pytest.mark.parametrize("task_name", ["dyret-forward", "dyret-balance", "dyret-upright"])
def test_observations_and_rewards_follow_the_thesis(task_name):
    env = api.VectorEnv(api.make_setup(task_name), 1, seed=0)
    observations, _ = env.reset()
    runtime = env.runtime
    assert observations.shape == (1, 35)
    assert runtime.max_episode_steps == 1024
    assert runtime.task.rate_hz == 100

    for action in np.random.default_rng(0).normal(0, 0.8, (8, 12)):
        *_, info = env.step(action[None])
        forward_speed, sideways_speed, _ = runtime.sim.batch.qvel[0, :3]
        angles = Rotation.from_quat(runtime.sim.batch.qpos[0, 3:7], scalar_first=True).as_euler("xyz")
        assert runtime.inputs["attitude"][0] == pytest.approx(angles, abs=1e-5)

        velocity_reward = forward_speed - 0.5 * abs(sideways_speed)
        expected_rewards = {
            "dyret-forward": velocity_reward,
            "dyret-balance": 0.5 - 0.5 * np.abs(angles[:2]).sum(),
            "dyret-upright": velocity_reward - 5e-4 * runtime.state.foot_force.sum(),
        }
        u = action.clip(-1, 1)
        assert info["score"][0] == pytest.approx(expected_rewards[task_name] - 0.005 * u @ u, abs=1e-5)


@pytest.mark.parametrize(
    ("policy_name", "min_return"), [("dyret-forward", 700), ("dyret-balance", 500), ("dyret-upright", 1200)]
)
def test_pretrained_thesis_policy_reaches_its_return(policy_name, min_return):
    assert api.evaluate(policy_name, episodes=4)["return"] >= min_return


def test_pretrained_walk_meets_the_gait_criteria_with_soft_landings():
    metrics = api.evaluate("dyret-walk", episodes=8)
    assert api.find_task("dyret-walk").get_evaluator().get_verdict(metrics) == {"walks": True}
    assert metrics["peak_landing_speed"] < 0.5


def test_only_the_walking_policy_can_be_deployed():
    config, _ = make_loop_config(api.load_policy("dyret-walk"), "mujoco")
    assert config.law.get_target_types() == ["position"] * 12
    with pytest.raises(api.InputError, match="needs attitude"):
        make_loop_config(api.load_policy("dyret-upright"), "mujoco")


def test_the_walk_task_explores_on_servos_without_a_derivative_gain():
    setup = api.make_setup("walk", "dyret")
    assert not any(setup.robot.kd)
    assert 0 < setup.task.ppo.initial_std <= api.find_task("go1-walk").ppo.initial_std
