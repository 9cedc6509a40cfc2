"""The reaching and manipulation tasks, without training or a deployment."""

from dataclasses import replace

import numpy as np
import pytest

from jointloop import api
from jointloop.bridge.controller import BridgeController
from jointloop.bridge.preflight import make_loop_config
from jointloop.control.cycle_data import Mode
from jointloop.control.registry import ACTION_SPACES

FINGER_INDEX = 7
SECOND_NS = 10**9


@pytest.mark.parametrize("action_space", ACTION_SPACES)
def test_positive_action_accelerates_the_arm_in_every_action_space(action_space):
    base_joint_speeds = []
    for action_value in (-1, 1):
        env = api.VectorEnv(api.make_setup("fr3-reach", action=action_space), 2, seed=0)
        env.reset()
        observations, *_ = env.step(np.full((2, 7), action_value, np.float32))
        assert np.isfinite(observations).all()
        base_joint_speeds.append(env.runtime.state.dq[:, 0])
    assert (base_joint_speeds[1] >= base_joint_speeds[0]).all()
    assert (base_joint_speeds[1] > base_joint_speeds[0]).any()


def test_randomise_varies_the_identified_parameters_by_ten_percent():
    parameters = api.VectorEnv(api.make_setup("joint-reach", randomise=True), 200, seed=0).runtime.domain_parameters
    for factors in (parameters.motor_strength, parameters.damper, parameters.armature, parameters.joint_friction):
        assert (factors.min(), factors.max()) == pytest.approx((0.9, 1.1), abs=0.01)


def test_reaching_rejects_a_floating_base():
    with pytest.raises(api.InputError, match="fixed base"):
        api.make_setup(replace(api.find_task("joint-reach"), robot="go1"))


def test_adapting_joint_reach_twice_changes_nothing():
    setup = api.make_setup("joint-reach")
    assert tuple(setup.task.commands.ranges) == setup.robot.joints
    assert setup.task.adapt_to_robot(setup.robot) == setup.task


def test_hand_task_rejects_an_arm_without_the_hand():
    with pytest.raises(api.InputError, match="needs the joints and links of fr3-hand"):
        api.make_setup("fr3-lift", "fr3")


def test_only_the_policy_moves_the_gripper_and_a_fault_keeps_the_grasp():
    config, _ = make_loop_config(api.load_policy("fr3-lift"), "mujoco")
    cycle_data = api.CycleData(8)
    cycle_data.q[:] = config.law.q0
    cycle_data.q[FINGER_INDEX] = 0.02
    cycle_data.stamp = SECOND_NS
    controller = BridgeController(config, cycle_data, 1000)
    controller.hold_start_pose()
    assert not cycle_data.servo_command[:, FINGER_INDEX].any()

    controller.store_sample()
    close_gripper_action = -np.eye(8)[FINGER_INDEX]
    controller.submit_action(cycle_data.stamp, 0, close_gripper_action)
    controller.latch_fault("a test")
    for stamp in range(SECOND_NS, 2 * SECOND_NS, 10**6):
        cycle_data.stamp = stamp
        controller.step()
    assert controller.mode == Mode.FAULT
    assert cycle_data.commanded[FINGER_INDEX] < -60
