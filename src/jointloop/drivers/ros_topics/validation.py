"""Checks that a `TopicsConfig` can run a policy."""

import numpy as np

from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.ros_topics.config import TopicsConfig
from jointloop.errors import InputError, join_names
from jointloop.kinematics.mounting import find_mounting
from jointloop.model.joint_values import broadcast_to_joints

_BRIDGE_TOPICS = ("joint_states", "imu", "joint_targets", "actions")


def check_topics_config(config: ControlLoopConfig, topics: TopicsConfig) -> None:
    """Raise an `InputError` unless the robot that `topics` describes can run `config`."""
    if topics.hardware is None and topics.robot != config.robot.name:
        raise InputError(f"the policy is for {config.robot.name}, but {config.address} is for {topics.robot}")
    _check_joint_names(config, topics)
    _check_topic_conflicts(config, topics)
    _check_sensor_frames(config, topics)
    _check_command_interfaces(config, topics)
    _check_servo_gains(config, topics)


def _check_joint_names(config: ControlLoopConfig, topics: TopicsConfig) -> None:
    robot = config.robot
    ros_names = topics.map_joint_names(robot.joints)
    if len(set(ros_names)) != len(ros_names) or not set(topics.names) <= set(robot.joints):
        raise InputError(f"{config.address}: names must map joints of {robot.name} to different names")
    if topics.commands.order and sorted(topics.commands.order) != sorted(ros_names):
        raise InputError(f"{config.address}: commands.order must name each of {join_names(ros_names)} once")


def _check_topic_conflicts(config: ControlLoopConfig, topics: TopicsConfig) -> None:
    bridge_topics = {f"{config.namespace}/{name}" for name in _BRIDGE_TOPICS}
    for robot_topic in (topics.joint_states, topics.imu, topics.commands):
        if robot_topic and robot_topic.topic in bridge_topics:
            raise InputError(
                f"the robot and the bridge would both use {robot_topic.topic}; give the bridge a namespace"
            )


def _check_sensor_frames(config: ControlLoopConfig, topics: TopicsConfig) -> None:
    for key, sensor in (("imu", topics.imu), ("odometry", topics.odometry)):
        if sensor is None or sensor.frame is None:
            continue
        try:
            mounting = find_mounting(config.robot, sensor.frame)
        except InputError as error:
            raise InputError(f"{config.address}: {key}: {error}") from error
        if mounting is None:
            raise InputError(
                f"{config.address}: {key}.frame {sensor.frame!r} is not a link in the URDF of {config.robot.name}"
            )


def _check_command_interfaces(config: ControlLoopConfig, topics: TopicsConfig) -> None:
    """Check that the message and the robot take the law's commands, and that states arrive fast enough for them."""
    robot, law, commands = config.robot, config.law, topics.commands
    interfaces = set(commands.get_interfaces(law))
    message_interfaces = {"position"} if commands.message == "JointTrajectory" else interfaces
    if unsupported_interfaces := interfaces - message_interfaces.intersection(robot.accepts):
        raise InputError(
            f"this law needs {join_names(sorted(unsupported_interfaces))} commands, "
            f"which {config.address} cannot give {robot.name}"
        )
    bridge_runs_pd_loop = commands.send == "torques" and (law.kp.any() or law.kd.any())
    if topics.rate_hz < config.rate_hz or (bridge_runs_pd_loop and topics.rate_hz != config.control_hz):
        required_hz = config.control_hz if bridge_runs_pd_loop else config.rate_hz
        raise InputError(
            f"this policy needs joint states at {required_hz:g} Hz, but {config.address} gives {topics.rate_hz:g} Hz"
        )
    is_safe_without_torque = robot.safe_state != "hold" or robot.cancels_gravity or robot.safety.rest_pose
    if "torque" in interfaces and not is_safe_without_torque:
        raise InputError(f"{robot.name} would drop when its torques end: give it a safety.rest_pose, or send targets")


def _check_servo_gains(config: ControlLoopConfig, topics: TopicsConfig) -> None:
    gains = topics.commands.gains
    if gains is None:
        return
    ros_names = tuple(topics.map_joint_names(config.robot.joints))
    for name, declared_gain, policy_gains in (("kp", gains.kp, config.law.kp), ("kd", gains.kd, config.law.kd)):
        try:
            servo_gains = broadcast_to_joints(declared_gain, ros_names)
        except ValueError as error:
            raise InputError(f"{config.address}: commands.gains.{name}: {error}") from error
        if not np.allclose(servo_gains, policy_gains):
            raise InputError(f"the servos' {name} in {config.address} is not the policy's, {policy_gains.tolist()}")
