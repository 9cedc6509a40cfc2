"""The metrics of the built-in evaluators are recomputed from the recorded steps, by their documented definitions."""

from dataclasses import replace

import numpy as np
import pytest

from jointloop import api
from jointloop.evaluation.sim2sim import get_sim2sim_verdict

WALK_POLICY = api.load_policy("go1-walk")
WALK_TASK = api.find_task("go1-walk")


def make_termination(env_ids):
    return lambda step: np.isin(np.arange(len(step.command)), env_ids)


def stack_states(steps, field_name):
    """Return a field of the state as [step, env, ...]."""
    return np.array([getattr(step.now, field_name) for step in steps])


def test_falls_counts_only_the_requested_episodes():
    metrics = api.evaluate(WALK_POLICY, 4, 2, task=replace(WALK_TASK, terminations=(make_termination([0]),)))
    assert metrics["falls"] == 0.25
    assert metrics["standing_falls"] == 0


def test_fall_at_a_zero_command_fails_the_gait_criteria_and_the_sim2sim_check():
    standing_env_id = 4
    task = replace(WALK_TASK, terminations=(make_termination([standing_env_id]),))
    metrics = api.evaluate(WALK_POLICY, 4, 2, task=task)
    assert metrics["falls"] == 0
    assert metrics["standing_falls"] == 1
    assert metrics["drift"] is None
    assert task.get_evaluator().get_verdict(metrics) == {"walks": False}
    _, verdict = get_sim2sim_verdict(metrics, metrics, 0.0)
    assert "standing falls" in verdict


@pytest.mark.parametrize("settle_s", [0.0, 0.9])
def test_gait_metrics_follow_their_definitions(settle_s):
    task = replace(
        WALK_TASK,
        settle_s=settle_s,
        commands=WALK_TASK.commands.changed(ranges={"vx": (0.5, 0.5), "vy": (0, 0), "yaw_rate": (0.3, 0.3)}),
        peak_metrics=(api.terms.vibration,),
        success=api.terms.alive,
    )
    steps = []
    metrics = api.evaluate(WALK_POLICY, 2, settle_s + 2, task=task, on_step=steps.append)

    # Environments 0 and 1 are scored, and environment 2 has a zero command.
    settled_steps = steps[-100:]
    rewards = [sum(weight * term(step) for term, weight in task.rewards.items()).clip(0) for step in steps]
    displacement = steps[-1].now.position_w[2, :2] - settled_steps[0].before.position_w[2, :2]
    expected_metrics = {
        "return": np.sum(rewards, 0)[:2].mean() / 50,
        "falls": 0,
        "standing_falls": 0,
        "success": 1,
        "speed_error": np.linalg.norm(stack_states(settled_steps, "lin_vel_b")[:, :2, :2] - (0.5, 0), axis=2).mean(),
        "yaw_error": np.abs(stack_states(settled_steps, "ang_vel_b")[:, :2, 2] - 0.3).mean(),
        "foot_lift": stack_states(settled_steps, "foot_height")[:, :2].reshape(2, 50, -1).max(1).min(),
        "trunk_height": stack_states(steps, "position_w")[:, :, 2].min(),
        "drift": np.linalg.norm(displacement) / 2,
        "top_speed_share": (stack_states(steps, "peak_dq") / WALK_POLICY.robot.velocity_limits).max(),
        "peak_vibration": np.max([api.terms.vibration(step)[:2] for step in settled_steps], 0).mean(),
    }
    assert metrics == pytest.approx(expected_metrics, rel=1e-4)


def test_peak_metric_excludes_episodes_that_end_before_settling():
    task = replace(WALK_TASK, peak_metrics=(api.terms.alive,), terminations=(make_termination([0]),))
    assert api.evaluate(WALK_POLICY, 2, 2, task=task)["peak_alive"] == 1


def test_goal_error_of_a_lift_is_the_median_final_distance():
    steps = []
    metrics = api.evaluate("fr3-lift", 5, on_step=steps.append)
    distances = np.linalg.norm(steps[-1].now.object_pose_w[:, 0, :3] - steps[-1].command, axis=1)
    assert metrics["goal_error"] == pytest.approx(np.median(distances), abs=1e-5)
    assert metrics["success"] == np.mean(distances < 0.05) > 0.5


def test_return_of_a_reach_excludes_shaping():
    task = replace(api.find_task("joint-reach"), rewards={api.terms.alive: 1.0}, shaping={api.terms.pose: 100.0})
    assert api.evaluate("joint-reach", 2, 2, task=task)["return"] == pytest.approx(2, rel=1e-4)


def test_task_that_lacks_an_input_of_the_policy_is_rejected():
    with pytest.raises(api.InputError, match="cube_pose"):
        api.evaluate("fr3-lift", 1, task=api.find_task("fr3-cabinet"))
