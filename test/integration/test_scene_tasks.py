"""The pretrained policies and the commands of tasks with passive joints or scene objects."""

import pytest

from jointloop.evaluation.evaluate import evaluate
from jointloop.policy.file import load_policy
from jointloop.tasks.migrations import migrate_reward_names
from jointloop.tasks.registry import find_task

from support.helpers import run_expecting_error


@pytest.mark.parametrize(
    ("name", "episode_count", "min_success_rate"),
    [
        ("cartpole", 100, 0.99),
        ("ball-balance", 100, 0.9),
        ("fr3-cabinet", 12, 0.9),
        ("fr3-lift", 12, 0.8),
        ("fr3-push", 12, 0.8),
    ],
)
def test_pretrained_policy_succeeds_and_was_trained_on_the_current_rewards(name, episode_count, min_success_rate):
    policy = load_policy(name)
    task = find_task(name)
    assert evaluate(policy, episode_count)["success"] >= min_success_rate
    stored_weights = migrate_reward_names(policy.meta.made["config"]["rewards"], task)
    assert stored_weights.keys() == {term.name for term in task.all_reward_terms if not term.is_shaping}


def test_record_rejects_a_robot_with_passive_joints():
    error = run_expecting_error("record", "cartpole", "--driver", "mujoco", "--out", "bag")
    assert "cannot model passive joints" in error
