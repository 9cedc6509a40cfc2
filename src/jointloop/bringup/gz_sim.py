"""Generates the files with which a stock `gz sim` acts as a robot for the `topics` driver, through ros_gz.

Only Gazebo's stock plugins are used, so the armature is added to the inertia of the model's links.
"""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.sim.gazebo import sdf
from jointloop.sim.interface import FINE_FIDELITY, DomainParameters
from jointloop.sim.mujoco.kinematics import compute_spawn_height
from jointloop.utils import files
from jointloop.utils.outputs import stage_directory

WORLD_FILE_NAME = "world.sdf"
BRIDGE_FILE_NAME = "ros_gz_bridge.yaml"
TOPICS_FILE_NAME = "topics.yaml"
_PHYSICS_HZ = 500.0
"""It is also the rate of the joint states, which Gazebo publishes after every step."""
_JOINT_STATES_TOPIC = "/gazebo/joint_states"
_COMMAND_TOPIC = "/gazebo/command/{joint}"
_BASE_SENSOR_TYPES = {
    "imu": ("sensor_msgs/msg/Imu", "gz.msgs.IMU"),
    "odometry": ("nav_msgs/msg/Odometry", "gz.msgs.Odometry"),
}
"""The ROS type and the Gazebo type of each sensor of a floating base."""


def write_world(robot: Robot, law: JointControlLaw, output_directory: Path) -> None:
    """Write the SDF world, the configuration of ros_gz's bridge and the topics file."""
    with stage_directory(output_directory) as staging_directory:
        _write_files(robot, law, staging_directory)


def _write_files(robot: Robot, law: JointControlLaw, directory: Path) -> None:
    for joint in robot.joints:
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", joint):
            raise InputError(f"the joint {joint!r} cannot be part of a topic's name; use letters, digits and _")
    sensor_names = list(_BASE_SENSOR_TYPES) if robot.base == "floating" else []
    files.write_bytes(directory / WORLD_FILE_NAME, sdf.serialize_world(_build_world(robot, law)))
    files.write_yaml(directory / BRIDGE_FILE_NAME, _build_bridge_config(robot, sensor_names))
    files.write_yaml(directory / TOPICS_FILE_NAME, _build_topics_config(robot, law, sensor_names))


def _build_bridge_config(robot: Robot, sensor_names: list[str]) -> list[dict[str, str]]:
    entries = [_make_bridge_entry(_JOINT_STATES_TOPIC, "sensor_msgs/msg/JointState", "gz.msgs.Model", "GZ_TO_ROS")]
    for name in sensor_names:
        entries.append(_make_bridge_entry(f"/gazebo/{name}", *_BASE_SENSOR_TYPES[name], "GZ_TO_ROS"))
    for joint in robot.joints:
        topic = _COMMAND_TOPIC.format(joint=joint)
        entries.append(_make_bridge_entry(topic, "std_msgs/msg/Float64", "gz.msgs.Double", "ROS_TO_GZ"))
    return entries


def _make_bridge_entry(topic: str, ros_type: str, gz_type: str, direction: str) -> dict[str, str]:
    return {"topic_name": topic, "ros_type_name": ros_type, "gz_type_name": gz_type, "direction": direction}


def _build_topics_config(robot: Robot, law: JointControlLaw, sensor_names: list[str]) -> dict[str, Any]:
    gains = {"kp": law.kp.tolist(), "kd": law.kd.tolist()}
    return {
        "robot": robot.name,
        "rate_hz": _PHYSICS_HZ,
        "joint_states": {"topic": _JOINT_STATES_TOPIC},
        # Both sensors are on the base link, whichever frames Gazebo names in their messages.
        **{name: {"topic": f"/gazebo/{name}", "frame": robot.structure.root} for name in sensor_names},
        "commands": {"topic": _COMMAND_TOPIC, "message": "Float64", "send": "targets", "gains": gains},
    }


def _build_world(robot: Robot, law: JointControlLaw) -> Element:
    world = sdf.build_empty_world(robot, _PHYSICS_HZ, real_time=True)
    for system in ("scene-broadcaster", "user-commands", "imu"):
        sdf.add_system(world, system)
    light = {"direction": "-0.4 0.2 -0.9", "diffuse": "0.9 0.9 0.9 1"}
    sdf.add_element(world, "light", light, name="sun", type="directional")

    model = sdf.build_robot_model(robot, FINE_FIDELITY, visual=True)
    model = sdf.apply_domain_parameters(model, robot, DomainParameters.make_nominal(1), 0)
    # Gazebo starts every joint at zero. The joint controllers then move the robot to its default pose.
    spawn_height = compute_spawn_height(robot, np.zeros(len(robot.joints)))
    world.append(sdf.set_name_and_position(model, "robot", (0, 0, spawn_height)))
    # DART integrates a joint's damping implicitly, which keeps kd stable on a light link.
    sdf.set_joint_dynamics(model, robot, robot.damping + law.kd * (law.kp > 0))
    sdf.lump_armature(model, robot)
    _add_joint_controllers(model, robot, law)
    _add_sensors(model, robot)
    return world


def _add_joint_controllers(model: Element, robot: Robot, law: JointControlLaw) -> None:
    for index, (joint, target_type) in enumerate(zip(robot.joints, law.get_target_types(), strict=True)):
        settings = {
            "joint_name": joint,
            "topic": _COMMAND_TOPIC.format(joint=joint),
            "i_gain": 0,
            "d_gain": 0,
            "cmd_min": -law.torque_limit[index],
            "cmd_max": law.torque_limit[index],
        }
        if target_type == "position":
            settings |= {"p_gain": law.kp[index], "initial_position": law.q0[index]}
            sdf.add_system(model, "joint-position-controller", settings)
        elif target_type == "velocity":
            settings |= {"p_gain": law.kd[index], "use_force_commands": True}
            sdf.add_system(model, "joint-controller", settings)
        else:
            raise InputError(f"{joint} takes torques, which need a loop inside the physics: use the gazebo driver")


def _add_sensors(model: Element, robot: Robot) -> None:
    sdf.add_system(model, "joint-state-publisher", {"topic": _JOINT_STATES_TOPIC})
    if robot.base != "floating":
        return
    base_link = sdf.find_link(model, sdf.get_base_name(robot))
    sdf.add_element(base_link, "sensor", {"topic": "/gazebo/imu", "update_rate": _PHYSICS_HZ}, name="imu", type="imu")
    odometry = {"odom_topic": "/gazebo/odometry", "odom_publish_frequency": 100, "dimensions": 3}
    sdf.add_system(model, "odometry-publisher", odometry)
