"""Walk a Go1: ros2 launch jointloop go1.launch.py address:=IP"""

from jointloop.bringup.launch import build_deployment_description


def generate_launch_description():
    return build_deployment_description(policy="go1-walk", driver="go1")
