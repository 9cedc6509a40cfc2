"""Train DyRET in Gazebo through the environment node: ros2 launch jointloop train_gazebo.launch.py out:=DIR"""

from jointloop.bringup.launch_gazebo import build_training_description


def generate_launch_description():
    return build_training_description()
