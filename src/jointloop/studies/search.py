"""Environment shaping (section IV-B of Tune to Learn), in which Optuna searches action scales and reward weights."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from pydantic import Field

from jointloop.envs.setup import Setup
from jointloop.envs.step import Step
from jointloop.envs.task import Task
from jointloop.errors import InputError
from jointloop.evaluation.evaluate import evaluate
from jointloop.evaluation.runtime import get_policy_task
from jointloop.model.robot import Robot
from jointloop.policy.file import Policy
from jointloop.studies.run_groups import RunGroup, group_results
from jointloop.studies.runner.results import Job, Metrics, Result, Run
from jointloop.studies.study import SeedCount, check_run_count
from jointloop.studies.training import TrainingStudy, load_run_setup, round_significant, train_run
from jointloop.tasks.migrations import migrate_reward_names

_EVAL_EPISODE_COUNT = 32
_SEARCH_SEED = 0
_HELD_OUT_SEED = 1

# The largest factor, and the inverse of the smallest, on the action scales and on each reward weight.
_MAX_COMMON_SCALE_FACTOR = 8.0
_MAX_JOINT_SCALE_FACTOR = 2.0
_MAX_WEIGHT_FACTOR = 3.0

# The fractions of a joint's limits above which a step counts for `beyond_limits`.
_SPEED_LIMIT_FRACTION = 0.8
_TORQUE_LIMIT_FRACTION = 0.95
_SLEW_LIMIT_FRACTION = 0.5

type Factors = dict[str, float]
"""A trial's parameters: `scale` for all action scales, `scale JOINT` for one joint's, and a reward term's name."""


class SearchStudy(TrainingStudy):
    """A search whose trial 0 is the task unchanged. Each batch depends only on finished trials, so it can resume."""

    seeds: SeedCount = 1
    trials: Annotated[int, Field(ge=2, le=1000)] = 16
    batch: Annotated[int, Field(ge=1, le=256)] = 4

    @abstractmethod
    def iterate_cells(self) -> Iterator[tuple[dict[str, Any], Setup]]:
        """Yield the labels and the setup of each independent search."""

    def make_runs(self) -> list[Run]:
        task = self.setup.task
        if not (task.success or task.has_velocity_command):
            raise InputError(f"{self.task} has no measure of success to search for: set its `success` term")
        check_run_count(self.trials * self.seeds * len(list(self.iterate_cells())))
        return self.make_next_runs([])

    def make_next_runs(self, results: Sequence[Result]) -> list[Run]:
        if any(result.error for result in results):  # later trials would change once the failed ones are retried
            return []
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        ppo = self.setup.task.quick_ppo or self.setup.task.ppo
        ppo = ppo.changed(steps=self.steps or ppo.steps // 3)
        runs = []
        for labels, setup in self.iterate_cells():
            cell_results = [result for result in results if labels.items() <= result.run.labels.items()]
            for trial, factors in self._propose_trials(setup, cell_results):
                trial_setup = apply_factors(setup, factors)
                trial_labels = labels | {"trial": trial}
                runs += self.make_training_runs(trial_labels, ppo, trial_setup, _TRIAL_JOB, {"factors": factors})
        return runs

    def migrate_result(self, result: Result) -> Result:
        """Also rename the reward terms in the stored factors."""
        result = super().migrate_result(result)
        arguments = result.run.arguments
        factors = {"factors": migrate_reward_names(arguments.get("factors", {}), self.setup.task)}
        run = result.run.changed(arguments=arguments | factors)
        return result.changed(run=run, metrics=(result.metrics or {}) | factors)

    def _propose_trials(self, setup: Setup, results: Sequence[Result]) -> Iterator[tuple[int, Factors]]:
        """Yield the index and the factors of each trial of the batch that follows `results`."""
        search_space = _make_search_space(setup)
        past_trials = group_results(results)
        past_factors = {result.run.labels["trial"]: result.run.arguments["factors"] for result in results}
        sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=self.first_seed * 1000 + len(past_trials))
        optimizer = optuna.create_study(direction="maximize", sampler=sampler)
        for group in past_trials:
            optimizer.add_trial(
                optuna.trial.create_trial(
                    params=past_factors[group.labels["trial"]],
                    distributions=search_space,
                    value=group.compute_mean("objective") or 0.0,
                )
            )
        for trial in range(len(past_trials), min(len(past_trials) + self.batch, self.trials)):
            if trial == 0:
                yield trial, dict.fromkeys(search_space, 1.0)
            else:
                yield trial, optimizer.ask(search_space).params


def find_best_trial(groups: Sequence[RunGroup]) -> RunGroup:
    """Return the group with the highest mean objective."""
    return max(groups, key=lambda group: group.get_values("objective").mean())


def apply_factors(setup: Setup, factors: Factors) -> Setup:
    """Return `setup` with its action scales and reward weights multiplied by `factors`."""
    task = setup.task
    # A term that is in both tables changes only in the score, so that weight must come last.
    terms = sorted(task.all_reward_terms, key=lambda term: not term.is_shaping)
    weights = {
        term.name: round_significant([term.weight * factors[term.name]])[0] for term in terms if term.name in factors
    }
    joint_factors = [factors.get(f"scale {joint}", 1.0) for joint in setup.robot.joints]
    action = setup.action.changed(scale=round_significant(setup.law.action_scale * factors["scale"] * joint_factors))
    return replace(setup, task=task.with_reward_weights(weights), action=action, weights=weights)


def compute_limit_violation_rate(robot: Robot, step: Step) -> float:
    """Return the fraction of environments in which a joint is near its limit of speed, torque or torque slew."""
    torque_limits = np.array(robot.safety.collision_torque or step.limits["effort"])
    torque_change = step.now.torque - step.before.torque
    exceeds_speed = np.abs(step.now.dq) > _SPEED_LIMIT_FRACTION * step.limits["velocity"]
    exceeds_torque = np.abs(step.now.torque) > _TORQUE_LIMIT_FRACTION * torque_limits
    exceeds_slew = np.abs(torque_change) > _SLEW_LIMIT_FRACTION * (robot.torque_slew or np.inf) * step.dt
    return float((exceeds_speed | exceeds_torque | exceeds_slew)[:, robot.pd_joint_mask].any(1).mean())


def run_tuning_trial(run: Run, output_directory: Path) -> Metrics:
    """Train and evaluate one trial.

    The search sees only `objective`. The other metrics come from held-out episodes, so selection does not bias them.
    """
    setup = load_run_setup(run)
    policy = train_run(run, setup, output_directory).policy
    task = get_policy_task(policy, run.task_argument)  # with its own weights, so that all trials are comparable
    held_out_metrics = _evaluate_trial(policy, task, setup.robot, _HELD_OUT_SEED)
    objective = _evaluate_trial(policy, task, setup.robot, _SEARCH_SEED)["objective"]
    return held_out_metrics | {"objective": objective, "factors": run.arguments["factors"]}


_TRIAL_JOB = Job("jointloop.studies.search:train_and_judge", run_tuning_trial)


def _evaluate_trial(policy: Policy, task: Task, robot: Robot, seed: int) -> Metrics:
    """Return the metrics of `evaluate`, with `beyond_limits` and `objective`."""
    violation_rates: list[float] = []
    metrics: Metrics = evaluate(
        policy,
        _EVAL_EPISODE_COUNT,
        seed=seed,
        task=task,
        on_step=lambda step: violation_rates.append(compute_limit_violation_rate(robot, step)),
    )
    errors = [value for name, value in metrics.items() if name.endswith("_error")]
    total_error = sum(1.0 if error is None else error for error in errors)
    if "success" in metrics:
        # The error breaks ties, so that the objective has a gradient even if every trial fails.
        performance = metrics["success"] - 0.1 * np.tanh(total_error)
    else:
        performance = 1 - metrics["falls"] - total_error
    violation_rate = float(np.mean(violation_rates))
    return metrics | {"beyond_limits": violation_rate, "objective": float(performance - violation_rate)}


def _make_search_space(setup: Setup) -> dict[str, BaseDistribution]:
    """Return a log-uniform distribution for each of the `Factors`."""
    robot = setup.robot
    max_factors = {"scale": _MAX_COMMON_SCALE_FACTOR}
    max_factors |= {f"scale {joint}": _MAX_JOINT_SCALE_FACTOR for joint in robot.joints if joint != robot.gripper}
    terms = sorted(setup.task.all_reward_terms, key=lambda term: term.is_shaping)
    max_factors |= {term.name: _MAX_WEIGHT_FACTOR for term in terms if term.weight}
    return {name: FloatDistribution(1 / factor, factor, log=True) for name, factor in max_factors.items()}
