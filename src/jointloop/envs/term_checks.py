"""Call each of a task's terms once before training, since numpy would broadcast a wrong shape without an error."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial

import numpy as np

from jointloop.envs.step import Step, Term
from jointloop.envs.task import Task
from jointloop.envs.term_names import get_term_name
from jointloop.errors import InputError
from jointloop.policy.context import call_term
from jointloop.sim.interface import State
from jointloop.utils.arrays import Array

STATE_FIELDS = tuple(field.name for field in fields(State))


def check_inputs(task: Task, state: State, joint_count: int) -> None:
    """Raise an `InputError` that names the first of the task's inputs that cannot be read from `state`."""
    for spec in task.inputs:
        assert spec.read
        values = call_term(f"reading the input {spec.name!r}", spec.read, state)
        expected_shape = (len(state.q), spec.get_size(joint_count))
        if np.shape(values) != expected_shape:
            raise InputError(f"the input {spec.name!r} has the shape {np.shape(values)}, not {expected_shape}")


def check_terms(task: Task, step: Step) -> None:
    """Raise an `InputError` that names the first term that fails on `step`, or returns invalid values."""
    named_terms: list[tuple[str, Term]] = [(term.name, term) for term in task.all_reward_terms]
    named_terms += [*task.metric_terms.items(), *task.peak_metric_terms.items()]
    if task.success:
        named_terms.append((get_term_name(task.success), task.success))
    for name, term in named_terms:
        _check_values(name, term, step)

    for name, term in task.termination_terms.items():
        dtype = _check_values(name, term, step).dtype
        if dtype != np.bool_:
            raise InputError(f"the termination {name} gives {dtype} values, not booleans; compare it with a threshold")

    for curriculum_term in task.curriculum:
        levels = curriculum_term.get_levels(step).copy()
        _check_values(curriculum_term.name, partial(_call_with_levels, curriculum_term.function, levels), step)

    for name in task.privileged:
        values = getattr(step.now, name) if name in STATE_FIELDS else step.get(name)
        if values.ndim != 2:
            raise InputError(f"the privileged observation {name!r} has the shape {values.shape}, not (env, size)")


def _call_with_levels(function: Callable[[Step, Array], Array], levels: Array, step: Step) -> Array:
    return function(step, levels)


def _check_values(name: str, term: Term, step: Step) -> Array:
    values = np.asarray(call_term(f"the term {name}", term, step))
    num_envs = len(step.command)
    if values.shape != (num_envs,):
        raise InputError(
            f"the term {name} gives the shape {values.shape}, not one value for each environment: ({num_envs},)"
        )
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InputError(f"the term {name} gives values that are not finite numbers")
    return values
