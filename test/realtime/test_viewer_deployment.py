"""The viewer's frame sources for a running deployment and for its bag."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

from jointloop.model.robot import load_robot
from jointloop.viewer.bag_source import BagSource

from support.deployment import DeployProcess
from support.helpers import require_dependency, run_expecting_error, wait_until

GOAL = [0.4, -0.5, 0.2, -2.0, 0.2, 1.8, 0.5]


def test_deployment_is_followed_and_its_bag_replays():
    require_dependency("rclpy")
    from jointloop.nodes.viewer_subscriber import ViewerSubscriber

    robot = load_robot("fr3")
    options = ["--driver", "mujoco", "--namespace", "watched", "--bag", "bag", "--goal", ",".join(map(str, GOAL))]
    with contextlib.closing(ViewerSubscriber(robot, "watched")) as subscriber:
        assert subscriber.read_frame().status == "waiting for /watched/joint_states"
        with DeployProcess("joint-reach", *options) as deployment:
            wait_until(lambda: np.allclose(subscriber.read_frame().state[0], GOAL, atol=0.04))
            assert np.allclose(subscriber.read_frame().targets[0], GOAL, atol=0.1)
            deployment.process.terminate()
            deployment.wait_for_exit(0)

    source = BagSource(robot, Path("bag"))
    assert source.read_frame().state[0] == pytest.approx(robot.default_pose, abs=0.01)
    source.slider_values["time, s"] = source.duration_s
    assert source.read_frame().state[0] == pytest.approx(GOAL, abs=0.05)
    assert "FR_hip_joint" in run_expecting_error("play", "go1", "--bag", "bag")
