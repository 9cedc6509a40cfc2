"""Reaching and manipulation policies, deployed through the ROS graph."""

import signal
from pathlib import Path

import numpy as np
import pytest

from jointloop import api
from jointloop.bridge.trajectory import BLEND_DURATION_S
from jointloop.demonstrations.datasets import DatasetOptions, read_target_dataset
from jointloop.kinematics.chain import KinematicChain

from support.deployment import DeployProcess
from support.franka_rig import run_franka_sim
from support.helpers import read_bag, run_json, wait_until
from support.ros_graph import open_spinning_node, record_messages

FINGER_INDEX = 7


def test_arm_holds_still_before_its_first_goal_and_after_the_goal_expires():
    robot = api.load_robot("fr3")
    chain = KinematicChain(robot, "fr3_link8")
    goal_position = (0.5, 0.25, 0.3)
    with DeployProcess("fr3-reach", "--driver", "mujoco", "--bag", "bag") as deployment, open_spinning_node() as node:
        from geometry_msgs.msg import PoseStamped
        from sensor_msgs.msg import JointState

        joint_positions = record_messages(node, JointState, "joint_states", lambda message: message.position)
        deployment.wait_for_log("wait: no goal")
        wait_until(lambda: len(joint_positions) > 60)
        assert np.abs(np.array(joint_positions) - robot.default_pose).max() < 1e-3

        def compute_recent_goal_error():
            flange_positions = chain.compute_tip_position(np.array(joint_positions[-50:]))
            return np.linalg.norm(flange_positions - goal_position, axis=1).max()

        goal = PoseStamped()
        goal.pose.position.x, goal.pose.position.y, goal.pose.position.z = goal_position
        publisher = node.create_publisher(PoseStamped, "goal", 10)
        timer = node.create_timer(0.1, lambda: publisher.publish(goal))
        wait_until(lambda: compute_recent_goal_error() < 0.02)
        deployment.wait_for_log("the goal's orientation is ignored")

        timer.cancel()
        deployment.wait_for_log("wait: no goal", count=2)
        goal.header.frame_id = "camera"
        publisher.publish(goal)
        deployment.wait_for_log("a goal is refused: it is in the frame 'camera'")
        deployment.process.send_signal(signal.SIGINT)
        deployment.wait_for_exit(0)
    assert read_bag("bag")["/goal_in_use"][-1].position.tolist() == list(goal_position)
    # The mujoco driver runs the same model as `compare`, so the replay must match almost exactly.
    assert run_json("compare", "fr3-reach", "bag")["error"] < 1e-4


def test_deployed_policy_lifts_the_cube_and_its_bag_is_a_demonstration():
    options = ("--driver", "mujoco", "--goal", "0.5,0.1,0.4", "--seconds", 4, "--bag", "bag")
    with DeployProcess("fr3-lift", *options) as deployment:
        deployment.wait_for_exit(0)
    position = read_bag("bag")["/cube_pose"][-1].pose.position
    assert np.linalg.norm(np.subtract((position.x, position.y, position.z), (0.5, 0.1, 0.4))) < 0.05

    law = api.load_policy("fr3-lift").meta.law
    dataset = read_target_dataset([Path("bag")], DatasetOptions("fr3-lift", kp=law["kp"], kd=law["kd"]), None)
    (demonstration,) = dataset.demonstrations
    assert len(demonstration.q) == pytest.approx(50 * (4 - BLEND_DURATION_S), abs=5)
    assert demonstration.target[[0, -1], FINGER_INDEX].tolist() == [0.04, 0]


def test_franka_waits_for_a_valid_cube_pose_and_then_closes_its_gripper():
    options = ("--driver", "franka", "--address", "127.0.0.1", "--arm", "--goal", "0.5,0,0.4", "--bag", "bag")
    with run_franka_sim(hand=True), DeployProcess("fr3-lift", *options) as deployment, open_spinning_node() as node:
        from geometry_msgs.msg import PoseStamped
        from sensor_msgs.msg import JointState

        finger_positions = record_messages(
            node, JointState, "joint_states", lambda message: message.position[FINGER_INDEX]
        )
        deployment.wait_for_log("wait: no goal, or no cube_pose")

        cube_pose = PoseStamped()
        publisher = node.create_publisher(PoseStamped, "cube_pose", 10)
        timer = node.create_timer(0.05, lambda: publisher.publish(cube_pose))
        deployment.wait_for_log("cube_pose is refused: x is 0, outside")
        assert min(finger_positions) > 0.039

        cube_pose.pose.position.x = 0.5
        cube_pose.pose.position.z = 0.02
        wait_until(lambda: abs(finger_positions[-1] - 0.02) < 1e-3)
        timer.cancel()
        deployment.wait_for_log("wait: no goal, or no cube_pose", count=2)
        deployment.process.send_signal(signal.SIGINT)
        deployment.wait_for_exit(0)
    assert read_bag("bag")["/cube_pose"][-1].pose.position.x == 0.5
