"""Record and fit: ros2 launch jointloop sysid.launch.py robot:=fr3 driver:=franka address:=IP out:=DIR"""

from jointloop.bringup.launch import build_sysid_description


def generate_launch_description():
    return build_sysid_description()
