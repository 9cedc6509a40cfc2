"""A deployment serves a command with a fourth axis, and a policy's own topic input."""

import numpy as np
import pytest

from jointloop.policy.inputs import InputSpec

from support.deployment import DeployProcess
from support.helpers import read_bag, save_policy, wait_until
from support.input_policies import FOUR_AXIS_RANGES, FOUR_AXIS_REST, make_passthrough_policy
from support.ros_graph import open_spinning_node, record_messages


def publish_repeatedly(node, topic, message):
    """Return the timer that publishes `message`."""
    publisher = node.create_publisher(type(message), topic, 10)
    return node.create_timer(0.05, lambda: publisher.publish(message))


def test_fourth_command_axis_and_a_topic_input_reach_the_policy_and_expire(tmp_path):
    force_input = InputSpec("force", 2, "topic", timeout_s=0.4)
    policy = make_passthrough_policy("fr3", FOUR_AXIS_RANGES, FOUR_AXIS_REST, [force_input])
    options = ("--driver", "mujoco", "--command", "0.5,0,0,0.25", "--bag", "bag")
    with DeployProcess(save_policy(policy, tmp_path), *options) as deployment, open_spinning_node() as node:
        from geometry_msgs.msg import Twist, Vector3
        from sensor_msgs.msg import JointState
        from std_msgs.msg import Float64MultiArray

        actions = record_messages(node, JointState, "actions", lambda message: list(message.position[:6]))

        def wait_for_inputs(expected_command):
            expected_action = pytest.approx([*expected_command, 0.7, -0.7], abs=1e-6)
            wait_until(lambda: actions and actions[-1] == expected_action)

        deployment.wait_for_log("wait")
        force_timer = publish_repeatedly(node, "force", Float64MultiArray(data=[0.7, -0.7]))
        wait_for_inputs([0.5, 0, 0, 0.25])

        velocity_timer = publish_repeatedly(node, "cmd_vel", Twist(linear=Vector3(y=0.2)))
        wait_for_inputs([0, 0.2, 0, 0.25])
        height_timer = publish_repeatedly(node, "command_axes", JointState(name=["height"], position=[0.35]))
        wait_for_inputs([0, 0.2, 0, 0.35])
        height_timer.cancel()
        wait_for_inputs([0, 0.2, 0, 0.3])
        velocity_timer.cancel()

        publish_repeatedly(node, "command_axes", JointState(name=["hieght"], position=[0.35]))
        deployment.wait_for_log("command_axes is refused: unknown axis 'hieght'")
        force_timer.cancel()
        deployment.wait_for_log("wait", count=2)
        deployment.process.terminate()
        deployment.wait_for_exit(0)

    recorded_commands = read_bag("bag")["/command_in_use"]
    assert recorded_commands[-1].name == list(FOUR_AXIS_RANGES)
    assert any(np.allclose(message.position, [0, 0.2, 0, 0.35]) for message in recorded_commands)
