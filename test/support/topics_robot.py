"""A simulated robot on ROS topics, as a process. Each of its joint states has the joints in a new order.

    topics_robot.py CONTROLLERS.yaml [inactive]    an FR3 behind a trajectory controller with the gains in that file
    topics_robot.py ROBOT                          a shipped robot with an IMU that takes torques

SIGUSR1 deactivates or activates the controller. SIGUSR2 steps the robot's clock back by an hour.
"""

import gc
import signal
import sys
from pathlib import Path

import numpy as np
import rclpy
from controller_manager import ControllerManager  # this script's directory is on the path
from geometry_msgs.msg import Quaternion, Vector3
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from ruamel.yaml import YAML
from sensor_msgs.msg import Imu, JointState
from trajectory_msgs.msg import JointTrajectory

from jointloop.control.cycle_data import CycleData
from jointloop.model.robot import load_robot
from jointloop.sim.mujoco.plant import MujocoPlant
from jointloop.utils.scheduling import get_thread_ids, set_realtime_priority

RATE_HZ = 250
PHYSICS_HZ = 1000
PRIORITY = 70


class TopicsRobot:
    """Steps the physics under a PD law with feedforward torque, and publishes the joint states."""

    def __init__(self, node, robot):
        self.node = node
        self.joints = list(robot.joints)
        self.position_targets = np.array(robot.default_pose)
        self.torque, self.kp, self.kd = np.zeros((3, len(self.joints)))
        self.is_held = robot.safe_state == "balance"
        """Whether the physics is paused, which keeps a balancing robot upright until its first command."""
        self.state = CycleData(len(self.joints))
        self._plant = MujocoPlant(
            robot, np.array(robot.safety.rest_pose or robot.default_pose), PHYSICS_HZ, heading=-2.0
        )
        self._rng = np.random.default_rng(0)
        self._clock_offset_s = 7200.0
        self._pending_signals = []
        for signal_number in (signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(signal_number, lambda received, _: self._pending_signals.append(received))
        self._joint_state_publisher = node.create_publisher(JointState, "/robot/joints", 1)
        node.create_timer(1 / RATE_HZ, self._step)

    def get_indices(self, joint_names):
        return [self.joints.index(name) for name in joint_names]

    def toggle_controller(self):
        pass

    def publish_sensors(self, header):
        pass

    def _step(self):
        while self._pending_signals:
            if self._pending_signals.pop() == signal.SIGUSR2:
                self._clock_offset_s -= 3600
            else:
                self.toggle_controller()

        state = self.state
        for _ in range(PHYSICS_HZ // RATE_HZ):
            if self.is_held:
                self._plant.data.time += 1 / PHYSICS_HZ
            else:
                self._plant.step(self.torque + self.kp * (self.position_targets - state.q) - self.kd * state.dq)
            self._plant.read_sensors(state)

        order = self._rng.permutation(len(self.joints))
        message = JointState()
        message.header.stamp = rclpy.time.Time(seconds=self._plant.data.time + self._clock_offset_s).to_msg()
        self.publish_sensors(message.header)
        message.name = [*(self.joints[index] for index in order), "gripper"]
        message.position = [*state.q[order], 0.0]
        message.velocity = [*state.dq[order], 0.0]
        self._joint_state_publisher.publish(message)


class TrajectoryControlledArm(TopicsRobot):
    def __init__(self, executor, controllers_path, is_active):
        manager = ControllerManager()
        super().__init__(manager.node, load_robot("fr3"))
        parameters = YAML(typ="safe").load(controllers_path)["/**"]["jointloop_controller"]["ros__parameters"]
        self.kp[:] = [parameters[f"gains.{joint}.p"] for joint in self.joints]
        self.kd[:] = [parameters[f"gains.{joint}.d"] for joint in self.joints]
        overrides = [Parameter(name, value=value) for name, value in parameters.items()]
        self._controller = manager.load_controller("jointloop_controller", parameter_overrides=overrides)
        self._controller.configure(JointTrajectory, "~/joint_trajectory", self._on_trajectory)
        if is_active:
            self._controller.trigger_activate()
        executor.add_node(self._controller)

    def toggle_controller(self):
        if self._controller.state == "active":
            self._controller.trigger_deactivate()
        else:
            self._controller.trigger_activate()

    def _on_trajectory(self, message):
        if self._controller.state == "active":
            self.position_targets[self.get_indices(message.joint_names)] = message.points[0].positions


class TorqueControlledRobot(TopicsRobot):
    def __init__(self, robot_name):
        super().__init__(rclpy.create_node("robot"), load_robot(robot_name))
        self._imu_publisher = self.node.create_publisher(Imu, "/robot/imu", 1)
        self.node.create_subscription(JointState, "/robot/commands", self._on_torques, 1)

    def publish_sensors(self, header):
        w, x, y, z = self.state.quaternion
        imu = Imu(
            header=header,
            orientation=Quaternion(x=x, y=y, z=z, w=w),
            angular_velocity=make_vector(self.state.gyro),
            linear_acceleration=make_vector(self.state.accel),
        )
        self._imu_publisher.publish(imu)

    def _on_torques(self, message):
        self.is_held = False
        self.torque[self.get_indices(message.name)] = message.effort


def make_vector(values):
    x, y, z = values
    return Vector3(x=x, y=y, z=z)


def main():
    rclpy.init(args=["--ros-args", "--disable-external-lib-logs"])
    executor = SingleThreadedExecutor()
    if sys.argv[1].endswith(".yaml"):
        robot = TrajectoryControlledArm(executor, Path(sys.argv[1]), is_active="inactive" not in sys.argv)
    else:
        robot = TorqueControlledRobot(sys.argv[1])
    gc.freeze()
    for thread_id in get_thread_ids():
        set_realtime_priority(PRIORITY, thread_id)
    executor.add_node(robot.node)
    executor.spin()


if __name__ == "__main__":
    main()
