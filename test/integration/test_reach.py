"""The pretrained reaching policies, and training on another arm."""

import numpy as np
import pytest

from jointloop import api

from support.helpers import run_expecting_error, run_json


@pytest.mark.parametrize("policy_name", ["joint-reach", "fr3-reach"])
def test_pretrained_policy_reaches_its_goals_within_the_velocity_limits(policy_name):
    metrics = run_json("eval", policy_name, "--episodes", 30)
    assert metrics["success"] >= 0.9
    assert metrics["top_speed_share"] < 0.7


def test_arm_with_gravity_and_a_continuous_joint_learns_to_reach():
    fr3 = api.load_robot("fr3")
    urdf = fr3.urdf.replace('"fr3_joint7" type="revolute"', '"fr3_joint7" type="continuous"')
    robot = fr3.changed(name="other", urdf=urdf, cancels_gravity=False, governor=None, torque_slew=None, kp=1500, kd=60)
    policy = api.train(api.make_setup("joint-reach", robot), "run", steps=100_000).policy
    assert np.ptp(policy.meta.goal_ranges["fr3_joint7"]) == pytest.approx(2 * np.pi)
    assert api.evaluate(policy, episodes=20)["success"] >= 0.9


def test_deploy_rejects_a_goal_outside_the_trained_range():
    error = run_expecting_error("deploy", "fr3-reach", "--driver", "mujoco", "--goal", "0.4,0,-0.2")
    assert "trained for z from" in error
