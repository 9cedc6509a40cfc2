"""A hardware driver identifies its robot by the description's kinematics, and enforces that robot's own limits."""

import re

import numpy as np
import pytest

from jointloop.bridge.controller import BridgeController
from jointloop.bridge.preflight import make_loop_config
from jointloop.bridge.safety_monitor import SafetyMonitor
from jointloop.control.cycle_data import CycleData
from jointloop.errors import InputError
from jointloop.model.robot import load_robot

from support.helpers import make_wave_policy

PAYLOAD = {"link": "trunk", "mass_kg": 2.0, "centre_m": (0, 0, 0.08), "inertia": (0.01, 0.01, 0.01)}


def make_hardware_config(robot, driver):
    return make_loop_config(make_wave_policy(robot, 0.1, 1), driver, "127.0.0.1")[0]


def replace_in_urdf(robot, old, new):
    assert old in robot.urdf
    return robot.changed(urdf=robot.urdf.replace(old, new))


@pytest.mark.parametrize(
    ("robot_name", "driver", "old", "new", "expected_error"),
    [
        ("go1", "go1", "0.1881", "0.1934", r"R[RL]_\w+ is 11 mm from"),  # the hips of a Go2
        ("go1", "go1", "-0.213", "-0.35", r"calf_joint is 137 mm from"),  # the legs of a B2
        ("go1", "go1", '<axis xyz="1 0 0"', '<axis xyz="-1 0 0"', "hip_joint has another axis"),
        ("fr3", "franka", "0.384", "0.42", "fr3_joint[567] is 36 mm from"),
    ],
)
def test_another_robot_with_the_same_names_is_refused(robot_name, driver, old, new, expected_error):
    with pytest.raises(InputError, match=expected_error):
        make_hardware_config(replace_in_urdf(load_robot(robot_name), old, new), driver)


def test_renamed_and_reordered_copy_with_a_payload_is_accepted():
    go1 = load_robot("go1")
    robot = go1.changed(name="lab_dog", payload=PAYLOAD).with_joint_order(go1.joints[::-1])
    loop_config = make_hardware_config(robot, "go1")
    assert loop_config.robot.safety.upper == robot.safety.upper
    assert loop_config.law.torque_limit.tolist() == robot.limit("effort").tolist()


def test_arm_on_a_mount_is_accepted():
    mount = (
        '<link name="world"/><joint name="mount" type="fixed"><parent link="world"/><child link="fr3_link0"/>'
        '<origin xyz="1 2 0.75" rpy="0 0 1"/></joint></robot>'
    )
    assert make_hardware_config(replace_in_urdf(load_robot("fr3"), "</robot>", mount), "franka").driver == "franka"


def test_limits_that_a_description_widens_stay_those_of_the_go1():
    go1 = load_robot("go1")
    urdf = re.sub(r'(effort|velocity)="[\d.]+"', r'\1="200"', go1.urdf)
    safety = go1.safety.changed(lower=(-9,) * 12, upper=(9,) * 12, position_margin=0.5, power_w=1e5)
    loop_config = make_hardware_config(go1.changed(urdf=urdf, safety=safety), "go1")
    assert loop_config.robot.safety.power_w == 900

    cycle_data = CycleData(12)
    cycle_data.q[:] = go1.default_pose
    monitor = SafetyMonitor(loop_config.robot, cycle_data, has_imu=False)
    controller = BridgeController(loop_config, cycle_data, 1000)
    controller.hold_start_pose()
    cycle_data.q += 2
    for _ in range(5):
        controller.step()
    assert cycle_data.commanded == pytest.approx(-np.tile([23.7, 23.7, 35.55], 4))

    cycle_data.q[:] = go1.default_pose
    cycle_data.dq[2] = 20.1
    assert "the speed of FR_calf_joint" in monitor.find_violation()
    cycle_data.dq[2] = 0
    cycle_data.q[1] = 2.966 + 0.149  # just within the margin above the thigh's upper limit
    assert monitor.find_violation() is None
    cycle_data.q[1] += 0.002
    assert "the position of FR_thigh_joint" in monitor.find_violation()
