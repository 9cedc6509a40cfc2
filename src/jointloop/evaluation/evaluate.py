"""Measure a policy file on a finer model than training used."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from jointloop.envs.evaluator import Metrics
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.step import Step
from jointloop.envs.task import Task
from jointloop.errors import InputError
from jointloop.evaluation.runtime import get_policy_task, make_eval_runtime
from jointloop.model.robot import Robot
from jointloop.policy.file import Policy, load_policy
from jointloop.sim.registry import DEFAULT_SIMULATOR
from jointloop.tasks.registry import TaskSource

MAX_EPISODE_COUNT = 10_000
MAX_EPISODE_S = 3600


def evaluate(
    policy: Policy | str | Path,
    episodes: int = 100,
    seconds: float | None = None,
    seed: int = 0,
    conditions: Randomisation | None = None,
    task: str | TaskSource | None = None,
    sim: str = DEFAULT_SIMULATOR,
    on_step: Callable[[Step], None] | None = None,
) -> Metrics:
    """Return the metrics of `episodes` episodes of `seconds` each, with one random command or goal for each.

    `conditions` defaults to the task's `trial`, and `task` to the one that the policy names. `on_step` is called
    after every step.
    """
    if not isinstance(policy, Policy):
        policy = load_policy(policy)
    task = get_policy_task(policy, task)
    evaluator = task.get_evaluator()
    default_seconds = evaluator.get_episode_s(task, policy.robot)
    if seconds is None:
        seconds = default_seconds
    min_seconds = min(task.settle_s + 1, default_seconds)
    if not (1 <= episodes <= MAX_EPISODE_COUNT and min_seconds <= seconds <= MAX_EPISODE_S):
        raise InputError(
            f"evaluation takes 1 to {MAX_EPISODE_COUNT} episodes of {min_seconds:g} to {MAX_EPISODE_S} s, "
            f"not {episodes} of {seconds:g} s"
        )
    runtime = make_eval_runtime(policy, evaluator.get_num_envs(episodes), seconds, seed, conditions, task, sim)
    with contextlib.closing(runtime):
        runtime.on_step = on_step
        runtime.enable_collision_termination()
        return evaluator.evaluate(policy, runtime, episodes, seed)


def make_eval_randomization(
    task: Task,
    shove_m_s: float = 0.0,
    delay_s: float | None = None,
    payload_kg: float | None = None,
    ground_friction: float | None = None,
) -> Randomisation:
    """Return the task's `trial`, with each given parameter fixed at its value."""
    values = {"delay_s": delay_s, "payload_kg": payload_kg, "ground_friction": ground_friction}
    ranges = {name: (value, value) for name, value in values.items() if value is not None}
    return task.trial.changed(shove_m_s=shove_m_s, **ranges)


def get_eval_episode_s(task: Task, robot: Robot) -> float:
    """Return the default length of an evaluation's episode."""
    return task.get_evaluator().get_episode_s(task, robot)
