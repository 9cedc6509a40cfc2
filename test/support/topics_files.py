"""Topics files for the robots of `topics_robot.py`, and a builder for topics configurations."""

from jointloop.drivers.ros_topics.config import TopicsConfig

from support.helpers import ROOT

TORQUE_COMMANDS = {"topic": "/robot/commands", "message": "JointState", "send": "torques"}
ARM_TOPICS = (
    (ROOT / "config/topics/franka_ros2.yaml")
    .read_text()
    .replace("1000", "250")
    .replace("/franka/joint_states", "/robot/joints")
)
BALANCER_TOPICS = (
    (ROOT / "config/topics/evobot.yaml")
    .read_text()
    .replace("200", "250")
    .replace("/evobot/", "/robot/")
    .replace("/joint_states", "/joints")
    .replace("wheel_commands", "commands")
)
QUADRUPED_TOPICS = """
robot: go1
rate_hz: 250
joint_states: {topic: /robot/joints}
imu: {topic: /robot/imu}
commands: {topic: /robot/commands, message: JointState, send: torques}
"""


def make_topics_config(robot, rate_hz=250, commands=TORQUE_COMMANDS, **sensors):
    joint_states = {"topic": "/robot/joints"}
    return TopicsConfig(robot=robot.name, rate_hz=rate_hz, joint_states=joint_states, commands=commands, **sensors)
