"""Stream a policy's targets to franka_ros2: ros2 launch jointloop franka_ros2.launch.py policy:=FILE address:=IP"""

from jointloop.bringup.launch import build_deployment_description
from jointloop.bringup.launch_franka_ros2 import bring_up_franka_ros2


def generate_launch_description():
    return build_deployment_description(bring_up_franka_ros2, driver="topics")
