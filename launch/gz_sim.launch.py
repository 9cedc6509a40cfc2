"""Run a policy in an ordinary gz sim through ros_gz: ros2 launch jointloop gz_sim.launch.py policy:=go1-walk"""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from jointloop.bringup.launch import build_deployment_description
from jointloop.bringup.launch_gazebo import bring_up_gz_sim


def generate_launch_description():
    window = DeclareLaunchArgument(
        "window", default_value="true", choices=["true", "false"], description="Show the Gazebo window"
    )
    return LaunchDescription([window, *build_deployment_description(bring_up_gz_sim, driver="topics").entities])
