"""The relay's transforms of IMU and odometry data into the base frame, against MuJoCo's sensors."""

import time
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop.bridge.preflight import make_loop_config
from jointloop.control.cycle_data import CycleData
from jointloop.errors import InputError
from jointloop.kinematics.mounting import find_imu_mounting, find_mounting
from jointloop.model.robot import load_robot
from jointloop.model.urdf import merge_urdfs

from support.helpers import make_wave_policy, require_dependency
from support.topics_files import make_topics_config

ANGLES = st.sampled_from([0, np.pi, np.pi / 2]) | st.floats(-np.pi, np.pi)


def add_link(robot, name, rpy=(0, 0, 0), xyz=(0, 0, 0), parent=None):
    origin = f'<origin rpy="{" ".join(map(str, rpy))}" xyz="{" ".join(map(str, xyz))}"/>'
    joint = f'<parent link="{parent or robot.structure.root}"/><child link="{name}"/>{origin}'
    part = f'<robot><link name="{name}"/><joint name="{name}_joint" type="fixed">{joint}</joint></robot>'
    return robot.changed(urdf=merge_urdfs(robot.urdf, part))


@pytest.fixture(scope="module")
def evobot():
    return load_robot("evobot")


@pytest.fixture(scope="module")
def node():
    require_dependency("rclpy")
    from jointloop.nodes import ros

    with ros.open_node("relay_signals", arguments=ros.DEFAULT_ROS_ARGUMENTS, owns_process=False) as node:
        yield node


def simulate_sensors(rpy, xyz, qpos, qvel):
    """Return MuJoCo's quaternion, gyro, accelerometer and velocimeter, at the base and at a mounted site."""
    sensors = "".join(
        f'<framequat objtype="site" objname="{site}"/><gyro site="{site}"/>'
        f'<accelerometer site="{site}"/><velocimeter site="{site}"/>'
        for site in ("base", "mounted")
    )
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco><compiler angle="radian" eulerseq="XYZ"/><worldbody><body gravcomp="1">
        <freejoint/><geom size="0.1"/><site name="base"/>
        <site name="mounted" euler="{rpy[0]:.12f} {rpy[1]:.12f} {rpy[2]:.12f}" pos="{xyz[0]} {xyz[1]} {xyz[2]}"/>
        </body></worldbody><sensor>{sensors}</sensor></mujoco>""")
    data = mujoco.MjData(model)
    data.qpos[3:] = qpos / np.linalg.norm(qpos)
    data.qvel[:] = qvel
    mujoco.mj_forward(model, data)
    return [np.split(values, [4, 7, 10]) for values in data.sensordata.copy().reshape(2, 13)]


def make_vector(values):
    from geometry_msgs.msg import Vector3

    return Vector3(x=values[0], y=values[1], z=values[2])


@given(st.tuples(ANGLES, ANGLES, ANGLES), st.integers(0, 2**32))
def test_imu_and_odometry_are_transformed_into_the_base_frame(evobot, node, rpy, seed):
    from geometry_msgs.msg import Quaternion
    from nav_msgs.msg import Odometry
    from sensor_msgs.msg import Imu

    from jointloop.nodes.relay_sensors import BaseSensors

    rng = np.random.default_rng(seed)
    qpos = rng.normal(size=4)
    qvel = rng.normal(size=6)
    offset = rng.uniform(-0.3, 0.3, 3)
    robot = add_link(add_link(evobot, "xsens", rpy), "camera", rpy, offset)
    cycle_data = CycleData(2)
    sensors = BaseSensors(
        node, robot, make_topics_config(robot, imu={"topic": "/i"}, odometry={"topic": "/o"}), cycle_data
    )

    expected, (quaternion, gyro, accel, _) = simulate_sensors(rpy, (0, 0, 0), qpos, qvel)
    imu = Imu(orientation=Quaternion(**dict(zip("wxyz", quaternion, strict=True))))
    imu.header.frame_id = "robot1/xsens"
    imu.angular_velocity = make_vector(gyro)
    imu.linear_acceleration = make_vector(accel)
    sensors.handle_imu(imu)
    _, (_, gyro, _, velocity) = simulate_sensors(rpy, offset, qpos, qvel)
    odometry = Odometry(child_frame_id="camera")
    odometry.twist.twist.linear = make_vector(velocity)
    odometry.twist.twist.angular = make_vector(gyro)
    sensors.handle_odometry(odometry)

    assert abs(cycle_data.quaternion @ expected[0]) == pytest.approx(1)
    assert np.array([cycle_data.gyro, cycle_data.accel, cycle_data.lin_vel]) == pytest.approx(
        np.array(expected[1:]), abs=1e-8
    )


@pytest.mark.parametrize("frame_id", ["", "imu", "robot/base/imu_sensor"])
def test_unknown_imu_frame_is_the_base_unless_the_urdf_has_a_rotated_imu(evobot, frame_id):
    aligned_robot = add_link(add_link(evobot, "imu_link", xyz=(0, 0, 0.1)), "optimus_camera", (0, 1, 0))
    assert find_imu_mounting(aligned_robot, frame_id).rotation == pytest.approx(np.eye(3))
    with pytest.raises(InputError, match=r"IMU link .*imu_link.* is not aligned"):
        find_imu_mounting(add_link(evobot, "imu_link", (0, 0, np.pi)), frame_id)


def test_sensor_frame_that_a_driven_or_passive_joint_moves_is_refused(evobot):
    with pytest.raises(InputError, match="moves with the joint 'left_wheel_joint'"):
        find_mounting(add_link(evobot, "sensor", parent="left_wheel"), "sensor")
    cartpole = load_robot("cartpole")
    pole = ElementTree.fromstring(cartpole.urdf).find(f"joint[@name='{cartpole.passive[0]}']/child").get("link")
    with pytest.raises(InputError, match=f"moves with the joint '{cartpole.passive[0]}'"):
        find_mounting(cartpole, pole)


def test_topics_file_can_name_the_imu_frame(evobot, node):
    from sensor_msgs.msg import Imu

    from jointloop.nodes.relay_sensors import BaseSensors

    robot = add_link(evobot, "imu_link", (0, 0, np.pi))
    cycle_data = CycleData(2)
    message = Imu(angular_velocity=make_vector([1.0, 2.0, 3.0]))
    sensors = BaseSensors(node, robot, make_topics_config(robot, imu={"topic": "/i"}), cycle_data)
    sensors.handle_imu(message)
    assert "the IMU on /i cannot be used" in sensors.get_error(0)
    sensors = BaseSensors(node, robot, make_topics_config(robot, imu={"topic": "/i", "frame": "imu_link"}), cycle_data)
    sensors.handle_imu(message)
    assert sensors.get_error(0) is None
    assert cycle_data.gyro == pytest.approx([-1, -2, 3])
    assert sensors.get_error(time.monotonic() + 1) == "the robot is silent on /i"

    go1 = load_robot("go1")
    Path("topics.yaml").write_text(make_topics_config(go1, 1000, imu={"topic": "/i", "frame": "imu"}).model_dump_json())
    with pytest.raises(InputError, match=r"imu\.frame 'imu' is not a link"):
        make_loop_config(make_wave_policy(go1, 0.1, 1), "topics", "topics.yaml")
