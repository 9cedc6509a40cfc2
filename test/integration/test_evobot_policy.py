"""The pretrained policy `evobot-drive`."""

from jointloop import api
from jointloop.evaluation.sim2sim import run_sim2sim_check

from support.helpers import require_gazebo, run_cli


def test_inspect_calls_the_model_a_stand_in():
    assert "stand-in" in run_cli("inspect", "evobot-drive").stdout


def test_policy_drives_for_a_long_time_without_wheel_angles_or_drift(long):
    policy = api.load_policy("evobot-drive")
    assert set(policy.inputs) == {"joint_vel", "gravity", "ang_vel", "command"}
    metrics = api.evaluate(policy, episodes=8, seconds=600 if long else 30)
    assert metrics["falls"] == 0
    assert metrics["speed_error"] <= 0.10
    assert metrics["drift"] <= 0.01


def test_policy_passes_the_sim2sim_check():
    require_gazebo()
    assert run_sim2sim_check(api.load_policy("evobot-drive"), episodes=3)["passed"]
