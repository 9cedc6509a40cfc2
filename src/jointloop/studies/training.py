"""The base classes and the job of the studies whose runs train a policy.

A run's `arguments` have these stored keys: `choices` for the `EnvOptions`, `learner` for the `AlgorithmConfig`, `seed`,
and optionally `init_like` and `delayed`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.envs.algorithm_config import AlgorithmConfig, Ppo
from jointloop.envs.setup import EnvOptions, Setup, get_action_space
from jointloop.evaluation.evaluate import evaluate
from jointloop.learn.registry import parse_algorithm_config
from jointloop.report.plots import Curve
from jointloop.sim.registry import DEFAULT_SIMULATOR
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.cost import CostModel
from jointloop.studies.runner.results import Job, Metrics, Result, Run
from jointloop.studies.study import Study
from jointloop.tasks.migrations import migrate_reward_names
from jointloop.tasks.registry import TASKS, parse_task_argument
from jointloop.tasks.setup_factory import load_setup, make_setup

if TYPE_CHECKING:
    from jointloop.learn.train import TrainingResult

EVAL_EPISODE_COUNT = 16
_ACTION_FLAGS = {"kp": "--kp", "kd": "--kd", "scale": "--action-scale"}


def round_significant(values: Iterable[float]) -> list[float]:
    """Round to three significant digits, so that a printed command reproduces the run exactly."""
    return [float(f"{value:.3g}") for value in values]


def format_action_option(field_name: str, values: Sequence[float]) -> str:
    """Return the option of `jointloop train` that sets the field `kp`, `kd` or `scale` of the action space."""
    if len(set(values)) == 1:
        values = values[:1]
    return f"{_ACTION_FLAGS[field_name]} {','.join(f'{value:.12g}' for value in values)}"


def get_return_curves(group: RunGroup, axis_name: str, axis_unit: float) -> list[Curve]:
    """Return each run's return during training, against the curve `axis_name` in multiples of `axis_unit`."""
    curves_by_run = [metrics["curves"] for metrics in group.metrics]
    return [(np.array(curves[axis_name]) / axis_unit, curves["return"]) for curves in curves_by_run]


def load_run_setup(run: Run) -> Setup:
    """Return the setup of `run`, in a worker."""
    assert run.task_argument is not None
    options = EnvOptions.parse(run.arguments["choices"], f"the run {run.name}")
    setup = load_setup(options, parse_task_argument(run.task_argument))
    if run.arguments.get("delayed", True):
        return setup
    task = replace(
        setup.task,
        randomisation=setup.task.randomisation.changed(delay_s=(0, 0)),
        trial=setup.task.trial.changed(delay_s=(0, 0)),
    )
    return replace(setup, task=task)


def train_run(run: Run, setup: Setup, output_directory: Path) -> "TrainingResult":
    """Train `setup` with the algorithm and the seed of `run`."""
    from jointloop.learn.train import train  # imported here because only workers need torch

    return train(
        setup,
        output_directory,
        algo=parse_algorithm_config(run.arguments["learner"]),
        init_like=run.arguments.get("init_like"),
        seed=run.arguments["seed"],
        report=False,
    )


def train_and_evaluate(run: Run, output_directory: Path) -> Metrics:
    """Return the metrics of `jointloop eval` in MuJoCo for the trained policy, and the learning curves."""
    setup = load_run_setup(run)
    result = train_run(run, setup, output_directory)
    curves = {name: [point[name] for point in result.curves] for name in result.curves[0]}
    training_metrics = {"steps": result.steps, "seconds": result.seconds, "curves": curves}
    return evaluate(result.policy, EVAL_EPISODE_COUNT, task=setup.task) | training_metrics


TRAINING_JOB = Job("jointloop.studies.training:train_and_score", train_and_evaluate)


class TrainingStudy(Study):
    """A study whose runs use its task."""

    robot: str | None = None
    sim: str = DEFAULT_SIMULATOR

    @cached_property
    def setup(self) -> Setup:
        """The task with its default options, from which the runs' setups are derived."""
        return make_setup(parse_task_argument(self.task), self.robot, sim=self.sim)

    @cached_property
    def cost_model(self) -> CostModel:
        return CostModel(self.setup)

    @cached_property
    def is_user_task(self) -> bool:
        """Whether `task` is a file or a module, not a registered name."""
        return self.task not in TASKS

    @property
    def task_name(self) -> str:
        return self.setup.task.name if self.is_user_task else self.task

    @property
    def robot_description(self) -> str:
        return self.setup.robot.display_name

    @property
    def eval_episode_s(self) -> float:
        task = self.setup.task
        return task.get_evaluator().get_episode_s(task, self.setup.robot)

    def describe_user_task(self) -> dict[str, Any] | None:
        return self.setup.describe() if self.is_user_task else None

    def migrate_result(self, result: Result) -> Result:
        """Rename the reward terms in the stored weights."""
        arguments = result.run.arguments
        options = arguments.get("choices", {})
        if not options.get("weights"):
            return result
        options = options | {"weights": migrate_reward_names(options["weights"], self.setup.task)}
        return result.changed(run=result.run.changed(arguments=arguments | {"choices": options}))

    def estimate_run_s(self, config: AlgorithmConfig, setup: Setup) -> float:
        """Return the expected duration of `TRAINING_JOB`."""
        evaluation_s = self.cost_model.estimate_evaluation_s(EVAL_EPISODE_COUNT, self.eval_episode_s)
        return self.cost_model.estimate_training_s(config, setup) + evaluation_s

    def make_training_runs(
        self,
        labels: dict[str, Any],
        config: AlgorithmConfig,
        setup: Setup,
        job: Job = TRAINING_JOB,
        arguments: Mapping[str, Any] | None = None,
        extra_s: float = 0.0,
    ) -> list[Run]:
        """Return one training for each seed. `extra_s` is the time that `job` needs beyond `TRAINING_JOB`."""
        expected_s = self.estimate_run_s(config, setup) + extra_s
        arguments = {"learner": config.model_dump(mode="json"), **(arguments or {})}
        return self.make_seeded_runs(labels, setup, job, arguments, expected_s)

    def make_seeded_runs(
        self, labels: dict[str, Any], setup: Setup, job: Job, arguments: Mapping[str, Any], expected_s: float
    ) -> list[Run]:
        """Return one run of `job` for each seed."""
        setup.action.build_law(setup.robot)  # an invalid action space must fail now, not in a worker
        name = "_".join(value if isinstance(value, str) else f"{key}={value:g}" for key, value in labels.items())
        options = setup.options.model_dump(mode="json")
        return [
            Run(
                name=f"{name}-seed{seed}",
                job=job.stored_name,
                arguments={"choices": options, **arguments, "seed": seed},
                labels=labels,
                expected_s=expected_s,
                function=job.function,
                task_argument=_make_absolute(self.task),
            )
            for seed in self.seed_range
        ]


class ActionSpaceStudy(TrainingStudy):
    """An experiment of Eßer and others. The metric `normalised` is a run's return over the best setting's mean."""

    COLUMNS: ClassVar[tuple[str, ...]] = ("normalised", "return", "falls", "success")

    full: bool = False

    @cached_property
    def ppo(self) -> Ppo:
        """The task's PPO configuration with `full`, and otherwise its reduced one."""
        task = self.setup.task
        ppo = task.quick_ppo if task.quick_ppo and not self.full else task.ppo
        return ppo.changed(steps=self.steps or ppo.steps)

    def make_action_setup(self, action: str | ActionSpace) -> Setup:
        """Return the study's setup in another action space."""
        if isinstance(action, str):
            action = get_action_space(self.setup.task, action)
        return replace(self.setup, action=action)

    def make_table_groups(self, groups: list[RunGroup]) -> list[RunGroup]:
        best_return = abs(max(group.get_values("return").mean() for group in groups)) or 1.0
        return [
            replace(
                group, metrics=[metrics | {"normalised": metrics["return"] / best_return} for metrics in group.metrics]
            )
            for group in groups
        ]


def _make_absolute(task_argument: str) -> str:
    """Return `task_argument` with an absolute path if it has a file, since a worker may have another directory."""
    location = task_argument.rpartition(":")[0] or task_argument
    if not location.endswith(".py"):
        return task_argument
    return str(Path(location).absolute()) + task_argument.removeprefix(location)
