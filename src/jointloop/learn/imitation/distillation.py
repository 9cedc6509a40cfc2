"""Policy distillation, which moves a trained policy to another action space or other gains by supervised learning."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.envs.setup import Setup, get_action_space
from jointloop.envs.task import Task
from jointloop.errors import InputError
from jointloop.evaluation.runtime import get_policy_task
from jointloop.learn.imitation.teacher_data import TEACHER_ENV_COUNT, collect_distillation_dataset, fit_network
from jointloop.learn.models.mlp import Mlp
from jointloop.learn.models.torch_utils import use_torch_threads
from jointloop.policy.file import Policy
from jointloop.policy.observations import Feature
from jointloop.tasks.setup_factory import make_setup

DEFAULT_SAMPLE_COUNT = 150_000
_SAMPLES_PER_UPDATE = 25
_HIDDEN_SIZES = (128, 128)
_MAX_DISTURBANCE_STD = 0.25
"""The largest standard deviation of the disturbance torques, as a fraction of the torque of a unit teacher action."""
_STUDENT_ACTION_LIMIT = 1e6
"""In effect no limit, because a position target must follow a turning wheel. The torque limit still applies."""


def resolve_student_action(teacher: Policy, task: Task, name: str | None, gains: dict[str, Any]) -> ActionSpace:
    """Return the action space `name`, by default the teacher's, with `gains`.

    Gains that are not given are the teacher's in its own action space, and the task's or the robot's in another.
    """
    provenance = teacher.meta.made
    stored_action = provenance.get("config", provenance).get("action")
    if stored_action is not None:
        teacher_action = ActionSpace.parse(stored_action, teacher.source)
        if name in (None, teacher_action.name):
            return teacher_action.changed(**gains)
    if name is None:
        raise InputError(f"{teacher.source} does not name its action space; give one with --action")
    return get_action_space(task, name).changed(**gains)


def make_student_setup(teacher: Policy, action: ActionSpace, task: Task | None = None) -> Setup:
    """Return the student's setup. It observes what only its law needs, followed by the task's observations."""
    task = task or get_policy_task(teacher)
    law = action.build_law(teacher.robot)
    is_position_controlled_wheel = (law.c1 != 0) & np.isinf(teacher.robot.limit("upper"))
    if (is_position_controlled_wheel & (law.c4 != 0)).any():
        raise InputError(
            f"the action space {action.name} would accumulate its actions without bound on a wheel; choose another one"
        )

    fully_observed_names = {feature.name for feature in task.observations if feature.columns is None}
    is_required = {"joint_pos": (law.c1 != teacher.law.c1).any(), "joint_vel": (law.c2 != teacher.law.c2).any()}
    added_features = [Feature(name) for name in is_required if is_required[name] and name not in fully_observed_names]
    task_features = task.observations
    if is_position_controlled_wheel.any():
        # The action then grows with the wheel's angle, beyond the range of the training data.
        task_features = tuple(feature for feature in task_features if feature.name != "last_action")
    student_task = replace(
        task,
        observations=(*added_features, *task_features),
        commands=task.commands.changed(ranges=teacher.meta.command_ranges or task.commands.ranges),
        action_limit=_STUDENT_ACTION_LIMIT,
    )
    return make_setup(
        student_task, teacher.robot, action, rate_hz=teacher.meta.rate_hz, control_hz=teacher.meta.control_hz
    )


def distill_policy(
    teacher: Policy, action: ActionSpace, seed: int = 0, samples: int = DEFAULT_SAMPLE_COUNT, task: Task | None = None
) -> Policy:
    """Return a student that applies the torques of `teacher` in the action space `action`.

    The student is a linear map, which accounts for the change of law, plus a network for the residual.
    """
    setup = make_student_setup(teacher, action, task)
    rng = np.random.default_rng(seed)
    disturbance_std = np.outer(np.linspace(0, 1, TEACHER_ENV_COUNT), _MAX_DISTURBANCE_STD * np.abs(teacher.law.c3))
    dataset = collect_distillation_dataset(teacher, setup, disturbance_std, samples, rng)

    observation_mean = dataset.observations.mean(0)
    output_mean = dataset.outputs.mean(0)
    centered_observations = (dataset.observations - observation_mean).astype(float)
    centered_outputs = dataset.outputs - output_mean
    observation_std = centered_observations.std(0)
    observation_size = len(observation_mean)
    output_size = len(output_mean)

    linear_weights = np.zeros((observation_size, output_size))
    is_fitted = observation_std > 1e-6
    if "joint_pos" not in teacher.inputs and setup.pipeline.features[0] == Feature("joint_pos"):
        # These weights are computed, because a wheel's angle is unbounded and would magnify any error of a fit.
        linear_weights[:output_size] = np.diag((teacher.law.c1 - setup.law.c1) / dataset.torque_per_output)
        is_fitted[:output_size] = False
    residuals = centered_outputs - centered_observations @ linear_weights
    linear_weights[is_fitted] = np.linalg.lstsq(centered_observations[:, is_fitted], residuals, rcond=1e-7)[0]

    residuals = centered_outputs - centered_observations @ linear_weights
    residual_std = residuals.std(0) + 1e-9
    input_scale = np.divide(1, observation_std, out=np.zeros_like(observation_std), where=is_fitted)
    network = Mlp((observation_size, *_HIDDEN_SIZES, output_size), "elu", output_gain=0.1, rng=rng)
    update_count = samples // _SAMPLES_PER_UPDATE
    with use_torch_threads(1):
        fit_network(network, centered_observations * input_scale, residuals / residual_std, update_count, rng)

    def add_linear_map(residual_network: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def compute_outputs(observations: Any) -> Any:
            centered = observations - observation_mean
            linear_outputs = centered @ linear_weights + output_mean
            return linear_outputs + residual_network(centered * input_scale.astype(np.float32)) * residual_std

        return compute_outputs

    actor = network.make_actor()
    provenance = {
        "distilled_from": teacher.digest,
        "seed": seed,
        "samples": samples,
        "action": action.model_dump(mode="json"),
    }
    return setup.export_policy(add_linear_map(actor.build_graph), add_linear_map(actor.predict), provenance)
