"""Run a policy on an FR3 through pylibfranka: ros2 launch jointloop fr3.launch.py policy:=FILE address:=IP"""

from jointloop.bringup.launch import build_deployment_description


def generate_launch_description():
    return build_deployment_description(driver="franka")
