"""Table 2 of Eßer and others: distillation of one teacher into other action spaces.

As in the paper, the torque is held for each policy step, so that feedback between steps has no effect.
"""

from collections.abc import Sequence
from pathlib import Path

from jointloop.envs.setup import get_action_space
from jointloop.evaluation.evaluate import evaluate
from jointloop.report.study import ReportSection
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Job, Metrics, Run
from jointloop.studies.training import EVAL_EPISODE_COUNT, ActionSpaceStudy, load_run_setup, train_run
from jointloop.utils import files

_DISTILLATION_S = 25.0
"""The expected time for each student."""
_MIN_SAMPLE_COUNT = 10_000


class CapacityStudy(ActionSpaceStudy):
    NAME = "capacity"

    spaces: tuple[str, ...] = ("position", "velocity", "torque")

    def make_runs(self) -> list[Run]:
        task = self.setup.task
        for space in self.spaces:
            get_action_space(task, space).build_law(self.setup.robot)  # an invalid one must fail before the training
        return self.make_training_runs(
            {"policy": "teacher"},
            self.ppo,
            self.make_action_setup(task.action.changed(hold_torque=True)),
            _DISTILLATION_JOB,
            arguments={"delayed": False, "spaces": self.spaces},
            extra_s=_DISTILLATION_S * len(self.spaces),
        )

    def make_table_groups(self, groups: list[RunGroup]) -> list[RunGroup]:
        """Add a row for each student, whose return is normalised by that of its own teacher."""
        (teachers,) = groups
        students = [
            RunGroup(
                {"policy": f"{space} student"},
                [metrics["students"][space] for metrics in teachers.metrics],
                teachers.failed_count,
            )
            for space in self.spaces
        ]
        return [teachers, *students]

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        return []


def run_distillation(run: Run, output_directory: Path) -> Metrics:
    """Train a teacher, and return its evaluation with those of its students under the key `students`."""
    # Imported here because only workers need torch.
    from jointloop.learn.imitation.distillation import DEFAULT_SAMPLE_COUNT, distill_policy

    setup = load_run_setup(run)
    teacher = train_run(run, setup, output_directory)
    teacher_metrics: Metrics = evaluate(teacher.policy, 2 * EVAL_EPISODE_COUNT, task=setup.task)
    sample_count = min(DEFAULT_SAMPLE_COUNT, max(teacher.steps, _MIN_SAMPLE_COUNT))
    student_metrics = {}
    for space in run.arguments["spaces"]:
        action = get_action_space(setup.task, space).changed(hold_torque=True)
        student = distill_policy(teacher.policy, action, run.arguments["seed"], sample_count, task=setup.task)
        files.write_bytes(output_directory / f"{space}.onnx", student.model)
        student_metrics[space] = evaluate(student, 2 * EVAL_EPISODE_COUNT, task=setup.task)

    teacher_return = teacher_metrics["return"]
    for metrics in (teacher_metrics, *student_metrics.values()):
        metrics["normalised"] = (metrics["return"] or 0.0) / teacher_return if teacher_return else None
    return teacher_metrics | {"students": student_metrics}


_DISTILLATION_JOB = Job("jointloop.studies.capacity:teach", run_distillation)
