"""The names of the built-in terms, their migration from earlier releases, and their use in derived tasks."""

import re
from dataclasses import replace

import numpy as np
import pytest

from jointloop import api
from jointloop.tasks.migrations import RENAMED_REWARDS, migrate_reward_names
from jointloop.tasks.registry import TASKS
from jointloop.tasks.setup_factory import load_setup

from support.helpers import ROOT


@pytest.fixture(scope="module")
def builtin_tasks():
    tasks = [api.find_task(name) for name in TASKS.builtin_entries]
    return [*tasks, *(task.thorough for task in tasks if task.thorough)]


def list_term_functions(task):
    functions = [term.function for term in task.all_reward_terms]
    functions += [*task.terminations, *task.figures, *task.peak_metrics]
    return [*functions, task.success] if task.success else functions


def test_every_builtin_term_declares_its_stored_name(builtin_tasks):
    functions = [function for task in builtin_tasks for function in list_term_functions(task)]
    assert [function for function in functions if not hasattr(function, "term_name")] == []


def test_reference_lists_every_builtin_term_and_task(builtin_tasks):
    names = set(api.terms.__all__)
    for task in builtin_tasks:
        names.update(function.term_name for function in list_term_functions(task))
        names.update(term.name for term in (*task.observation_terms, *task.action_terms, *task.inputs))
    assert names - set(re.findall(r"`(\w+)", (ROOT / "docs/reference/terms.md").read_text())) == set()
    task_reference = (ROOT / "docs/reference/tasks.md").read_text()
    assert [name for name in TASKS.builtin_entries if f"`{name}`" not in task_reference] == []


def test_every_renamed_reward_has_a_builtin_successor(builtin_tasks):
    current_names = {function.term_name for task in builtin_tasks for function in list_term_functions(task)}
    assert {name for successors in RENAMED_REWARDS.values() for name in successors} <= current_names
    assert current_names.isdisjoint(RENAMED_REWARDS)


@pytest.mark.parametrize(
    ("task_name", "thorough", "old_name", "expected_name"),
    [
        ("go1-walk", True, "haste", "joint_vel_limits"),
        ("go1-walk", True, "fell", "has_fallen"),
        ("go1-walk", False, "swing_height", "swing_height"),
        ("joint-reach", False, "restless", "joint_vel_near_goal"),
        ("dyret-balance", False, "restless", "base_speed"),
        ("fr3-hold", False, "held_tightly", "pose_tracking_fine"),
    ],
)
def test_stored_weight_applies_to_the_renamed_term(task_name, thorough, old_name, expected_name):
    stored_options = api.make_setup(task_name, thorough=thorough).options.changed(weights={old_name: -7.0})
    setup = load_setup(stored_options)
    assert setup.weights == {expected_name: -7.0}
    assert [term.name for term in setup.task.all_reward_terms if term.weight == -7.0] == [expected_name]


def test_migration_keeps_a_users_term_that_has_an_old_name():
    user_term = api.RewardTerm("haste", api.terms.alive, 1.0)
    task = replace(api.find_task("go1-walk").thorough, reward_terms=(user_term,))
    assert migrate_reward_names({"haste": 2.0, "unknown": 3.0}, task) == {"haste": 2.0, "unknown": 3.0}


@pytest.mark.parametrize(
    ("task_name", "thorough"), [("go1-walk", True), ("go1-walk-paper", False), ("evobot-drive", False)]
)
def test_fourth_command_axis_changes_neither_observations_nor_rewards(task_name, thorough):
    task = api.make_setup(task_name, thorough=thorough).task
    observations = tuple(
        replace(feature, columns=feature.columns or (0, 1, 2)) if feature.name == "command" else feature
        for feature in task.observations
    )
    # Without noise and resets, the random numbers that the further axis consumes have no effect.
    task = replace(task, observations=observations, randomisation=api.Randomisation(), thorough=None)
    four_axis_commands = task.commands.changed(ranges=task.commands.ranges | {"height": (0.0, 1.0)})

    rollouts = []
    for commands in (task.commands, four_axis_commands):
        env = api.VectorEnv(api.make_setup(replace(task, commands=commands)), 2, seed=0)
        env.runtime.command_override = np.array([(0.4, 0, 0.2, 0.9), (0, 0, 0, 0.9)])[:, : commands.size]
        env.reset()
        transitions = [env.step(np.zeros(env.action_space.shape, np.float32)) for _ in range(10)]
        rollouts.append([np.column_stack([observation, reward]) for observation, reward, *_ in transitions])
    np.testing.assert_array_equal(*rollouts)


def test_rewards_and_the_policy_share_one_gait_clock():
    setup = api.make_setup("go1-walk-paper")  # its last observation is the phase of a 3 Hz clock
    env = api.VectorEnv(setup, 2, seed=0)
    env.reset()
    actions = np.zeros(env.action_space.shape, np.float32)
    for _ in range(7):
        env.step(actions)
    env.reset(options={"reset_mask": [True, False]})
    observations, *_ = env.step(actions)
    expected_phases = [3 / 50, 8 * 3 / 50]
    assert observations[:, -1] == pytest.approx(expected_phases, abs=1e-6)
    assert env.runtime.last_step.get("phase")[:, 0] == pytest.approx(expected_phases)


@pytest.mark.parametrize("task_name", ["go1-walk", "dyret-balance"])
def test_quadruped_task_rejects_a_robot_without_four_feet(task_name):
    with pytest.raises(api.InputError, match="floating base and 4 feet, but evobot has a floating base and 2 feet"):
        api.make_setup(task_name, "evobot")
