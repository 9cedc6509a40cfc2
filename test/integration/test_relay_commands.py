"""The messages that the relay publishes to the robot."""

from types import SimpleNamespace

import numpy as np

from jointloop.bridge.preflight import make_loop_config

from support.helpers import make_wave_policy, wait_until
from support.ros_graph import open_spinning_node, record_messages
from support.topics_files import make_topics_config


def test_float64_targets_are_published_on_change_and_repeated_in_between(monkeypatch):
    with open_spinning_node() as node:
        from std_msgs.msg import Float64

        from jointloop.nodes import relay_commands

        loop_config, _ = make_loop_config(make_wave_policy("fr3", 0.1, 1), "mujoco")
        commands = {"topic": "/robot/{joint}", "message": "Float64", "send": "targets", "gains": {"kp": 1, "kd": 1}}
        topics_config = make_topics_config(loop_config.robot, 500, commands)
        publisher = relay_commands.TargetPublisher(node, loop_config, topics_config)
        received_targets = record_messages(node, Float64, "/robot/fr3_joint7", lambda message: message.data)
        wait_until(lambda: node.count_subscribers("/robot/fr3_joint7"))

        def publish_at(now, target, expected_count):
            monkeypatch.setattr(relay_commands, "time", SimpleNamespace(monotonic=lambda: now))
            publisher.publish_targets(0, np.outer([target, 0, 0], np.ones(7)))
            wait_until(lambda: len(received_targets) >= expected_count)

        publish_at(0.000, target=1, expected_count=1)
        publish_at(0.002, target=1, expected_count=1)
        publish_at(0.004, target=2, expected_count=2)
        publish_at(0.020, target=2, expected_count=2)
        publish_at(0.030, target=2, expected_count=3)
        publish_at(0.031, target=3, expected_count=4)
        assert received_targets == [1, 2, 2, 3]
