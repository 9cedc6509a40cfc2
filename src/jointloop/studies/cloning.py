"""Figures 5 and 6a of Tune to Learn: one set of demonstrations, retargeted to each gain setting and cloned."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from jointloop.demonstrations.datasets import Dataset, collect_successful_demonstrations, load_demonstrator
from jointloop.demonstrations.retargeting import build_position_law, retarget_and_replay
from jointloop.demonstrations.rollouts import get_demonstration_inputs
from jointloop.envs.algorithm_config import BehaviorCloningConfig
from jointloop.errors import InputError
from jointloop.evaluation.evaluate import evaluate
from jointloop.evaluation.runtime import get_policy_task
from jointloop.recording.demonstration import Demonstration
from jointloop.report.study import ReportSection
from jointloop.sim.registry import DEFAULT_SIMULATOR
from jointloop.studies.gains import GainGridStudy, format_extreme_cells, plot_gain_maps
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Job, Metrics, Run
from jointloop.studies.training import load_run_setup
from jointloop.tasks.registry import parse_task_argument
from jointloop.tasks.setup_factory import resolve_task_and_robot
from jointloop.utils import files

TARGET_RATE_HZ = 50.0
"""The rate of the position targets to which the demonstrations are retargeted."""
_EVAL_EPISODE_COUNT = 30
_UPDATE_S = 0.006
"""The expected time of one gradient step."""

DemonstrationCount = Annotated[int, Field(ge=1, le=2000)]


class DemonstrationStudy(GainGridStudy):
    """A study of demonstrations, which come from the task's scripted expert, or else from its shipped policy."""

    task: str = "fr3-lift"
    episodes: DemonstrationCount = 60

    def make_replay_runs(
        self, job: Job, arguments: Mapping[str, Any], replay_count: int, extra_s: float = 0.0
    ) -> list[Run]:
        """Return the runs of `job`, which takes `replay_count` simulations of every demonstration and `extra_s`."""
        task = self.setup.task
        robot = self.setup.robot
        get_demonstration_inputs(task, robot)  # raises if a demonstration cannot record the task's inputs
        if load_demonstrator(task).robot.urdf != robot.urdf or self.sim != DEFAULT_SIMULATOR:
            raise InputError(
                f"the demonstrations of {self.task} are of {task.robot} in MuJoCo, not of {robot.name} in {self.sim}"
            )
        expected_s = self.cost_model.estimate_evaluation_s(self.episodes * replay_count, self.eval_episode_s) + extra_s
        runs = []
        for labels, setup in self.iterate_cells():
            runs += self.make_seeded_runs(labels, setup, job, {"episodes": self.episodes, **arguments}, expected_s)
        return runs


class CloningStudy(DemonstrationStudy):
    """`steps` is the number of gradient steps."""

    NAME = "cloning"
    COLUMNS = ("success", "validation_loss", "replay_success", "replay_mse")

    head: str = "vae"
    relative: bool = False

    def make_runs(self) -> list[Run]:
        fields: dict[str, Any] = {"head": self.head, "relative": self.relative}
        if self.steps:
            fields["updates"] = self.steps
        config = BehaviorCloningConfig.parse(fields, "study cloning")
        arguments = {"cloner": config.model_dump()}
        return self.make_replay_runs(_CLONING_JOB, arguments, replay_count=2, extra_s=_UPDATE_S * config.updates)

    def make_findings(self, groups: Sequence[RunGroup]) -> dict[str, Any]:
        return {
            "most_success": format_extreme_cells(groups, "success", max),
            "highest_loss": format_extreme_cells(groups, "validation_loss", max),
        }

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        return [
            ReportSection(
                "The cloned policies",
                f"The success rate over {_EVAL_EPISODE_COUNT} new episodes, and the mean squared error of the "
                "predicted targets, in rad².",
                plot_gain_maps(groups, "success", "validation_loss"),
            ),
            ReportSection(
                "Their demonstrations",
                "The retargeted demonstrations, replayed in open loop. Only those that succeed are cloned.",
                plot_gain_maps(groups, "replay_success", "replay_mse"),
            ),
        ]


def load_run_dataset(run: Run) -> Dataset:
    """Return the torque demonstrations of `run`, with the position law to which they are to be retargeted."""
    assert run.task_argument is not None
    setup = load_run_setup(run)
    law = build_position_law(setup.robot, setup.action.kp, setup.action.kd)
    demonstrations = _collect_demonstrations(run.task_argument, run.arguments["episodes"], run.arguments["seed"])
    return Dataset(demonstrations, setup.robot, law, setup.task)


@lru_cache(maxsize=4)
def _collect_demonstrations(task_argument: str, episode_count: int, seed: int) -> list[Demonstration]:
    """Return successful demonstrations. A worker reuses them, because all cells of a seed have the same ones."""
    task, _ = resolve_task_and_robot(parse_task_argument(task_argument))
    return collect_successful_demonstrations(load_demonstrator(task), task, episode_count, seed)


def clone_and_evaluate(run: Run, output_directory: Path) -> Metrics:
    """Retarget the demonstrations, clone those whose replay succeeds, and evaluate the policy."""
    # Imported here because only workers need torch.
    from jointloop.learn.imitation.behavior_cloning import clone_behavior

    dataset = load_run_dataset(run)
    seed = run.arguments["seed"]
    retargeted = retarget_and_replay(dataset.demonstrations, dataset.robot, dataset.law, TARGET_RATE_HZ, dataset.task)
    metrics = {"replay_success": retargeted.metrics["success"], "replay_mse": retargeted.metrics["joint_mse"]}
    if not retargeted.demonstrations:
        return metrics | {"success": 0.0}
    config = BehaviorCloningConfig.parse(run.arguments["cloner"] | {"seed": seed}, f"the run {run.name}")
    result = clone_behavior(retargeted.demonstrations, dataset.robot, dataset.law, dataset.task, config)
    files.write_bytes(output_directory / "policy.onnx", result.policy.model)
    task = get_policy_task(result.policy, run.task_argument)
    return metrics | result.metrics | evaluate(result.policy, _EVAL_EPISODE_COUNT, seed=seed + 1000, task=task)


_CLONING_JOB = Job("jointloop.studies.cloning:clone_and_score", clone_and_evaluate)
