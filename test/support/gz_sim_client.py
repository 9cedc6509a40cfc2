"""Commands the Go1 of ./world in `gz sim`, and asserts that it follows.

It runs as a process of its own, because its gz-msgs aborts beside the version that gz.sim loads.
"""

import os
import signal
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gz.msgs11 import double_pb2, imu_pb2, model_pb2, odometry_pb2
from gz.transport14 import Node
from ruamel.yaml import YAML

from jointloop.model.robot import load_robot
from jointloop.sim.gazebo.bindings import get_private_transport_environment

from support.helpers import wait_until

MESSAGE_TYPES = {
    message_type.DESCRIPTOR.full_name: message_type
    for message_type in (double_pb2.Double, imu_pb2.IMU, model_pb2.Model, odometry_pb2.Odometry)
}
CROUCH_POSE = [0.0, 1.2, -2.3] * 4


class GazeboClient:
    """Takes the place of ros_gz's bridge on the Gazebo side of each topic in its configuration."""

    def __init__(self):
        self.robot = load_robot("go1")
        self.node = Node()
        self.latest_messages = {}
        self.publishers = []
        for entry in YAML(typ="safe").load(Path("world/ros_gz_bridge.yaml")):
            topic = entry["topic_name"]
            message_type = MESSAGE_TYPES[entry["gz_type_name"]]
            if entry["direction"] == "GZ_TO_ROS":
                self.node.subscribe(message_type, topic, partial(self.latest_messages.__setitem__, topic))
            else:
                self.publishers.append(self.node.advertise(topic, message_type))

    @property
    def base_height(self):
        return self.latest_messages["/gazebo/odometry"].pose.position.z

    def is_connected(self):
        return len(self.latest_messages) == 3 and all(publisher.has_connections() for publisher in self.publishers)

    def is_at_rest(self, pose):
        axes = {joint.name: joint.axis1 for joint in self.latest_messages["/gazebo/joint_states"].joint}
        q, dq = np.array([(axes[name].position, axes[name].velocity) for name in self.robot.joints]).T
        return np.abs(q - pose).mean() < 0.2 and np.abs(dq).max() < 0.2

    def publish_targets(self, pose):
        for publisher, target in zip(self.publishers, pose, strict=True):
            publisher.publish(double_pb2.Double(data=target))

    def close(self):
        for topic in self.latest_messages:
            self.node.unsubscribe(topic)


def main():
    os.environ |= get_private_transport_environment()
    client = GazeboClient()
    with subprocess.Popen(["gz", "sim", "-s", "-r", "world/world.sdf"], start_new_session=True) as server:
        try:
            wait_until(client.is_connected)
            wait_until(lambda: client.is_at_rest(client.robot.default_pose))
            standing_height = client.base_height
            assert client.latest_messages["/gazebo/imu"].linear_acceleration.z == pytest.approx(9.8, abs=1.0)
            client.publish_targets(CROUCH_POSE)
            wait_until(lambda: client.is_at_rest(CROUCH_POSE) and client.base_height < standing_height - 0.06)
        finally:
            client.close()
            os.killpg(server.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
