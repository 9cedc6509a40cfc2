"""Run a policy on any robot: ros2 launch jointloop deploy.launch.py policy:=go1-walk driver:=mujoco"""

from jointloop.bringup.launch import build_deployment_description


def generate_launch_description():
    return build_deployment_description()
