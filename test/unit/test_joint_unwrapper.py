"""The unwrapping of continuous joints."""

import numpy as np
import pytest

from jointloop.bridge.joint_unwrapper import JointUnwrapper
from jointloop.control.cycle_data import CycleData
from jointloop.model.robot import load_robot

from support.loop_harness import load_example_arm


def make_continuous(robot, joint_name):
    urdf = robot.urdf.replace(f'"{joint_name}" type="revolute"', f'"{joint_name}" type="continuous"')
    return robot.changed(urdf=urdf)


def test_a_continuous_joint_is_unwrapped_and_keeps_its_true_angle():
    data = CycleData(7)
    unwrapper = JointUnwrapper(make_continuous(load_robot("fr3"), "fr3_joint1"), data)
    unwrapped_angles = []
    for angle in 2.0 + 0.5 * np.arange(40):
        unwrapper.driver_data.q[0] = (angle + np.pi) % (2 * np.pi) - np.pi
        unwrapper.copy_state()
        unwrapped_angles.append(data.q[0])
    assert unwrapped_angles[0] == 2.0
    assert np.diff(unwrapped_angles) == pytest.approx([0.5] * 39)


def test_a_wheel_counts_from_arming_and_its_target_is_converted_back():
    data = CycleData(2)
    unwrapper = JointUnwrapper(load_robot("evobot").with_fixed_base(), data)
    unwrapper.driver_data.q[:] = 100.0, -3.0
    unwrapper.reset_offsets()
    assert data.q.tolist() == [0, 0]
    assert unwrapper.get_arming_error() is None

    data.kp[:] = 2.0
    unwrapper.copy_command()
    assert unwrapper.driver_data.u.tolist() == [200, -6]


def test_an_arm_joint_keeps_its_angle_at_arming_and_is_refused_after_many_turns():
    data = CycleData(3)
    unwrapper = JointUnwrapper(make_continuous(load_example_arm((0.0, 0.6, 0.6)), "waist"), data)
    unwrapper.driver_data.q[0] = 7.0
    unwrapper.reset_offsets()
    assert data.q[0] == 7.0
    assert unwrapper.get_arming_error() is None
    unwrapper.driver_data.q[0] = 100.0
    assert "15.9 turns" in unwrapper.get_arming_error()
