"""The relay's IMU and odometry subscriptions, with their data transformed into the base frame."""

import time
from dataclasses import dataclass

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import Imu

from jointloop.control.cycle_data import CycleData
from jointloop.drivers.ros_topics.config import SensorTopicConfig, TopicsConfig
from jointloop.errors import InputError
from jointloop.kinematics.mounting import BASE_MOUNTING, find_imu_mounting, find_mounting
from jointloop.model.robot import Robot
from jointloop.nodes import messages
from jointloop.nodes.relay_commands import make_qos
from jointloop.symbolic.rotations import make_skew_matrix

_TIMEOUT_S = 0.1
"""The maximum age of IMU and odometry data, which may have a lower rate than the joint states."""


@dataclass
class _SensorStatus:
    config: SensorTopicConfig
    frame_id: str | None = None
    """The frame for which the transform was last looked up."""
    frame_error: str | None = None
    stamp: int = 0
    stamp_change_time: float = 0.0
    arrival_time: float = 0.0

    def record_arrival(self, stamp: int) -> None:
        """A message that repeats its stamp is not new. One without a stamp is."""
        self.arrival_time = time.monotonic()
        if not stamp or stamp != self.stamp:
            self.stamp = stamp
            self.stamp_change_time = self.arrival_time

    def get_error(self, now: float) -> str | None:
        if now - self.stamp_change_time <= _TIMEOUT_S:
            return self.frame_error
        if self.arrival_time - self.stamp_change_time > _TIMEOUT_S / 2:
            return f"the stamps on {self.config.topic} repeat"
        return f"the robot is silent on {self.config.topic}"


class BaseSensors:
    """Writes the base's orientation, angular velocity, acceleration and linear velocity into `cycle_data`."""

    def __init__(self, node: Node, robot: Robot, config: TopicsConfig, cycle_data: CycleData) -> None:
        self._robot = robot
        self._cycle_data = cycle_data
        self._imu_rotation = np.eye(3)
        self._orientation_map = np.eye(4)
        self._odometry_mounting = BASE_MOUNTING
        self._statuses: list[_SensorStatus] = []
        if config.imu:
            self._imu_status = _SensorStatus(config.imu)
            self._statuses.append(self._imu_status)
            node.create_subscription(Imu, config.imu.topic, self.handle_imu, make_qos(config.imu))
        if config.odometry:
            self._odometry_status = _SensorStatus(config.odometry)
            self._statuses.append(self._odometry_status)
            node.create_subscription(Odometry, config.odometry.topic, self.handle_odometry, make_qos(config.odometry))

    def get_error(self, now: float) -> str | None:
        """Return why the data in `cycle_data` cannot be used at the monotonic time `now`, or None."""
        for status in self._statuses:
            if error := status.get_error(now):
                return error
        return None

    def handle_imu(self, message: Imu) -> None:
        status = self._imu_status
        cycle_data = self._cycle_data
        frame_id = status.config.frame or message.header.frame_id
        if frame_id != status.frame_id:
            status.frame_id = frame_id
            status.frame_error = self._update_imu_mounting(frame_id)
        cycle_data.quaternion[:] = self._orientation_map @ messages.read_quaternion(message.orientation)
        cycle_data.gyro[:] = self._imu_rotation @ messages.read_vector(message.angular_velocity)
        cycle_data.accel[:] = self._imu_rotation @ messages.read_vector(message.linear_acceleration)
        if message.orientation_covariance[0] == -1:  # sensor_msgs/Imu's mark for "no orientation"
            cycle_data.quaternion[:] = 0.0
        status.record_arrival(messages.read_stamp_ns(message))

    def handle_odometry(self, message: Odometry) -> None:
        status = self._odometry_status
        frame_id = status.config.frame or message.child_frame_id
        if frame_id != status.frame_id:
            status.frame_id = frame_id
            status.frame_error = self._update_odometry_mounting(frame_id, message.header.frame_id)
        mounting = self._odometry_mounting
        twist = message.twist.twist
        linear_velocity = mounting.rotation @ messages.read_vector(twist.linear)
        if mounting.position.any():
            angular_velocity = mounting.rotation @ messages.read_vector(twist.angular)
            linear_velocity -= make_skew_matrix(angular_velocity) @ mounting.position
        self._cycle_data.lin_vel[:] = linear_velocity
        status.record_arrival(messages.read_stamp_ns(message))

    def _update_imu_mounting(self, frame_id: str) -> str | None:
        """Return why the frame is refused, or None."""
        try:
            mounting = find_imu_mounting(self._robot, frame_id)
        except InputError as error:
            return _describe_frame_error("the IMU", "imu", self._imu_status, str(error))
        self._imu_rotation = mounting.rotation
        self._orientation_map = mounting.compute_orientation_map()
        return None

    def _update_odometry_mounting(self, frame_id: str, world_frame_id: str) -> str | None:
        """Return why the frame is refused, or None. A child frame that is not a URDF link counts as the base frame."""
        try:
            mounting = find_mounting(self._robot, frame_id)
            if mounting is None and frame_id and frame_id == world_frame_id:
                raise InputError(f"its child frame is the world frame {frame_id!r}")
        except InputError as error:
            return _describe_frame_error("the odometry", "odometry", self._odometry_status, str(error))
        self._odometry_mounting = mounting or BASE_MOUNTING
        return None


def _describe_frame_error(sensor_name: str, key: str, status: _SensorStatus, reason: str) -> str:
    return (
        f"{sensor_name} on {status.config.topic} cannot be used: {reason}. "
        f"If its data are in the frame of another link, give that link as {key}.frame in the topics file"
    )
