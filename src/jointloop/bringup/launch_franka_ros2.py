"""Launches franka_ros2 beside a deployment, with a trajectory controller that has the policy's gains."""

from typing import Any

from launch.actions import GroupAction, IncludeLaunchDescription
from launch.substitutions import PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare

from jointloop.bringup.deployment import DeploymentConfig
from jointloop.bringup.franka_ros2 import CONTROLLER_NAME, build_controller_config
from jointloop.bringup.launch import LaunchArguments, create_launch_directory
from jointloop.errors import InputError
from jointloop.policy.file import load_policy
from jointloop.utils import files


def bring_up_franka_ros2(deployment: DeploymentConfig, _: LaunchArguments) -> tuple[DeploymentConfig, list[Any]]:
    """A `RobotBringup` for the FR3 at `deployment.address`, which the `topics` driver then commands."""
    if not deployment.address:  # franka_bringup would fall back on a real robot's address
        raise InputError("franka_ros2 has no default address: give address:= the robot's IP address")
    controllers_path = create_launch_directory() / "controllers.yaml"
    files.write_yaml(controllers_path, build_controller_config(load_policy(deployment.policy)))
    arguments = {
        "robot_type": "fr3",
        "robot_ip": deployment.address,
        "namespace": "",
        "controllers_yaml": str(controllers_path),
    }
    launch_file = PathJoinSubstitution([FindPackageShare("franka_bringup"), "launch", "franka.launch.py"])
    actions = [
        GroupAction([IncludeLaunchDescription(launch_file, launch_arguments=arguments.items())]),
        Node(package="controller_manager", executable="spawner", arguments=[CONTROLLER_NAME], output="screen"),
    ]
    # franka_bringup publishes /joint_states, so the bridge needs a namespace of its own.
    namespace = deployment.namespace.strip("/") or "jointloop"
    return deployment.changed(driver="topics", address="franka_ros2", namespace=namespace), actions
