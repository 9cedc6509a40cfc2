"""A user's task through the Python interface: names of terms, invalid fields and reset options."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jointloop import api
from jointloop.utils import files

CARTPOLE = api.find_task("cartpole")
WALK = api.find_task("go1-walk")


def fill_constant(step, value):
    return np.full(len(step.command), value)


class ConstantTerm:
    def __call__(self, step):
        return fill_constant(step, 8.0)


def get_reward_per_second(task, weights=None):
    env = api.Env(api.make_setup(task, weights=weights))
    env.reset(seed=0)
    return env.step(np.zeros(1, np.float32))[1] * task.rate_hz


UNNAMED_REWARDS = {
    (lambda step: fill_constant(step, 1.0)): 1.0,
    (lambda step: fill_constant(step, 2.0)): 1.0,
    functools.partial(fill_constant, value=4.0): 1.0,
    ConstantTerm(): 1.0,
    functools.partial(fill_constant, value=16.0): 1.0,
}
EXPECTED_VALUES = {"<lambda>_1": 1, "<lambda>": 2, "fill_constant_1": 4, "ConstantTerm": 8, "fill_constant": 16}
UNNAMED_TASK = replace(CARTPOLE, rewards=UNNAMED_REWARDS, shaping={}, figures=tuple(UNNAMED_REWARDS))


@pytest.mark.parametrize(("name", "value"), EXPECTED_VALUES.items())
def test_each_lambda_partial_and_callable_object_has_its_own_weight(name, value):
    assert get_reward_per_second(UNNAMED_TASK, {name: 0.0}) == pytest.approx(31 - value)


def test_unnamed_terms_are_stored_evaluated_and_resumed():
    setup = api.make_setup(UNNAMED_TASK, weights={"<lambda>": 3.0})
    first = api.train(setup, "run", steps=1, report=False)
    resumed = api.train(setup, "run", steps=first.steps + 1, resume=True, report=False)
    expected_weights = dict.fromkeys(EXPECTED_VALUES, 1.0) | {"<lambda>": 3.0}
    assert files.read_yaml(Path("run/config.yaml"))["rewards"] == expected_weights
    metrics = api.evaluate(resumed.policy, episodes=2, seconds=2, task=UNNAMED_TASK)
    assert {name: metrics[name] for name in EXPECTED_VALUES} == pytest.approx(EXPECTED_VALUES)


def test_a_tasks_metric_does_not_overwrite_a_builtin_metric():
    def success(step):
        return fill_constant(step, 7.0)

    metrics = api.evaluate(api.load_policy("cartpole"), 2, 2, task=replace(CARTPOLE, figures=(success,)))
    assert (metrics["success"], metrics["success_1"]) == (1, 7)


def replace_ranges(ranges):
    return replace(WALK, commands=WALK.commands.changed(ranges=ranges))


@pytest.mark.parametrize(
    ("task", "expected_message"),
    [
        (replace(WALK, observations=(api.Feature("joint_torque"),)), "source 'joint_torque'; choose from joint_pos"),
        (replace(WALK, observations=(api.Feature("goal_error"),)), "source 'goal_error'"),
        (replace(WALK, observations=("joint_pos",)), "not of the type Feature"),
        (replace(WALK, observations=()), "observations is empty"),
        (replace(WALK, observations=(api.Feature("gravity", (1.0, 2.0)),)), "gravity takes one value or 3, not 2"),
        (replace(WALK, observations=(api.Feature("gravity", columns=(3,)),)), "columns of gravity"),
        (replace(CARTPOLE, observations=(api.Feature("command"),)), "commands has no ranges"),
        (replace_ranges({"height": (0.2, 0.3)} | WALK.commands.ranges), "has height, vx, vy, yaw_rate"),
        (replace_ranges({"vx": (0, 1), "yaw_rate": (-1, 1)}), "unused axis"),
        (replace_ranges({"vx": (0, 1), "yaw_rate": (-1, 1), "vy": (0, 0)}), "in this order"),
        (replace_ranges(WALK.commands.ranges | {"vx": (1, -1)}), "low to high"),
        (replace(WALK, rewards={}), "rewards is empty"),
        (replace(WALK, rewards={"alive": 1.0}), "contains 'alive'"),
        (replace(WALK, rewards={api.terms.alive: float("nan")}), "weight of alive"),
        (replace(WALK, privileged={"terrain": 1.0}), "privileged observation 'terrain'"),
        (replace(WALK, trial=api.Randomisation(noise={"gyro": 0.1})), "unknown input 'gyro'"),
        (replace(WALK, rewards=[api.terms.alive]), "rewards must have the type Mapping, not list"),
        (replace(WALK, terminations=api.terms.alive), "terminations must have the type Collection, not function"),
        (replace(WALK, action="velocity"), "action must have the type ActionSpace, not str"),
        (replace(WALK, history=0), "history"),
        (replace(WALK, episode_s=0), "episode_s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_field_is_named(task, expected_message):
    with pytest.raises(api.InputError, match=expected_message):
        api.VectorEnv(api.make_setup(task), 1)


def test_an_environment_without_worlds_is_refused():
    with pytest.raises(api.InputError, match="worlds must be at least 1, not 0"):
        api.VectorEnv(api.make_setup(CARTPOLE), 0)


def test_an_unknown_reset_option_is_refused_by_every_environment():
    setup = api.make_setup("cartpole")
    for env in (api.Env(setup), api.VectorEnv(setup, 2)):
        with pytest.raises(api.InputError, match="unknown reset option 'qpos'"):
            env.reset(options={"qpos": np.zeros(2)})
        for options in (None, {}, {"stagger": True}):
            assert env.reset(options=options)[0] in env.observation_space
