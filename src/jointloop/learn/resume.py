"""The rules by which a training command continues a stored run. This module needs no torch.

An option that the command does not give takes its stored value. One that it gives must equal the stored value, except
for the reward weights, the device and the budget.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jointloop.envs.algorithm_config import AlgorithmConfig
from jointloop.envs.setup import EnvOptions, Setup
from jointloop.envs.task import Task
from jointloop.errors import InputError, join_names
from jointloop.learn import run_directory
from jointloop.learn.checkpoint import Checkpoint, RunConfig
from jointloop.learn.presets import make_algorithm_config
from jointloop.tasks.migrations import migrate_reward_names
from jointloop.tasks.registry import parse_task_argument
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils import files

CONFIG_FILE_NAME = "config.yaml"


def resolve_setup(task_argument: str, overrides: Mapping[str, Any], stored_options: EnvOptions | None) -> Setup:
    """Return the setup of `task_argument` with `overrides`, which are keyword arguments of `make_setup`.

    Other options take their values from `stored_options`, those of a resumed run or of an environment node, or else
    from the task.
    """
    task_source = parse_task_argument(task_argument)
    if stored_options is None:
        return make_setup(task_source, **overrides)

    options = {name: getattr(stored_options, name) for name in EnvOptions.model_fields}
    options |= {"weights": {}, **overrides, "task": task_source}
    if options["action"] == stored_options.action.name:
        options["action"] = stored_options.action  # naming the stored action space keeps its gains
    setup = make_setup(**options)
    if stored_options.task != setup.task.name:
        raise InputError(f"that run or node has the task {stored_options.task}, not {setup.task.name}")
    return restore_reward_weights(setup, stored_options.weights)


def resolve_algorithm_config(
    task: Task, algo: str | None, preset: str | None, stored_config: RunConfig | None
) -> AlgorithmConfig:
    """Return the stored hyperparameters, unless `algo` or `preset` selects others. The default algorithm is PPO."""
    if stored_config is None:
        return make_algorithm_config(algo or "ppo", task, preset)
    stored_algo = stored_config.algorithm_config.algo
    if preset is None and algo in (None, stored_algo):
        return stored_config.algorithm_config
    return make_algorithm_config(algo or stored_algo, task, preset)


def restore_reward_weights(setup: Setup, stored_weights: Mapping[str, float]) -> Setup:
    """Return `setup` with those of the `stored_weights` that it does not set itself."""
    weights = migrate_reward_names(stored_weights, setup.task) | dict(setup.weights)
    return replace(setup, task=setup.task.with_reward_weights(weights), weights=weights)


def resume_checkpoint(directory: Path, checkpoint: Checkpoint, run_config: RunConfig) -> Checkpoint:
    """Return `checkpoint` with the reward weights of `run_config`. Raise an `InputError` for any other difference."""
    stored_config = checkpoint.recipe.changed(weights=run_config.weights)
    if run_config.learner and stored_config.learner:  # `ppo` then only records the task's defaults
        run_config = run_config.changed(ppo=stored_config.ppo)
    if differences := run_config.list_differences(stored_config):
        raise InputError(
            f"the run in {directory} has another {join_names(differences)}; leave those options out to resume it"
        )
    return checkpoint.changed(recipe=stored_config)


def resolve_target_steps(
    directory: Path, checkpoint: Checkpoint, steps: int | None, seconds: float | None
) -> int | None:
    """Return the step count at which the run ends, or None if only `seconds` ends it."""
    if steps is None and seconds is not None:
        has_unreached_target = checkpoint.target_steps is not None and checkpoint.steps < checkpoint.target_steps
        return checkpoint.target_steps if has_unreached_target else None
    steps = steps or checkpoint.target_steps or checkpoint.recipe.algorithm_config.steps
    # An attempt can be killed after its last checkpoint, and before it has written the policy and the report.
    needs_export = steps == checkpoint.target_steps and run_directory.is_unfinished(directory)
    if steps <= checkpoint.steps and not needs_export:
        raise InputError(
            f"the run in {directory} already has {checkpoint.steps} steps; give more with --steps, or give --seconds"
        )
    return steps


def repeats_unfinished_run(directory: Path, run_config: RunConfig, description: dict[str, Any]) -> bool:
    """Return whether `directory` has an unfinished run to continue.

    Raise an `InputError` if that run has another `run_config`, or if its config.yaml differs from `description`.
    """
    checkpoint = run_directory.load_unfinished_checkpoint(directory)
    if checkpoint is None:
        return False
    if run_config.list_differences(checkpoint.recipe) or files.read_yaml(directory / CONFIG_FILE_NAME) != description:
        raise InputError(
            f"{directory} holds {checkpoint.steps} steps of a run with other options and is never overwritten; "
            f"{run_directory.IN_USE_HINT}"
        )
    return True
