"""The evaluation that follows distillation and behaviour cloning."""

from dataclasses import dataclass

from jointloop.envs.task import Task
from jointloop.evaluation.evaluate import evaluate
from jointloop.policy.file import Policy

MAX_RETURN_LOSS_FRACTION = 0.05
_EPISODE_COUNT = 50
_EVALUATION_SEED_OFFSET = 1000
"""Added to a cloning seed, so that the evaluation's episodes differ from those of demonstrations with that seed."""


@dataclass(frozen=True)
class StudentComparison:
    """The metrics of a student and of its teacher on the same episodes."""

    student_metrics: dict[str, float | None]
    teacher_metrics: dict[str, float | None]

    @property
    def return_ratio(self) -> float | None:
        """The student's return as a fraction of the teacher's, or None if the teacher's is 0."""
        student_return, teacher_return = self._get_returns()
        return student_return / teacher_return if teacher_return else None

    @property
    def is_student_worse(self) -> bool:
        """Whether the student loses more than `MAX_RETURN_LOSS_FRACTION` of the teacher's return."""
        student_return, teacher_return = self._get_returns()
        return student_return < teacher_return - MAX_RETURN_LOSS_FRACTION * abs(teacher_return)

    def _get_returns(self) -> tuple[float, float]:
        return self.student_metrics["return"] or 0.0, self.teacher_metrics["return"] or 0.0


def compare_student_with_teacher(student: Policy, teacher: Policy, task: Task) -> StudentComparison:
    return StudentComparison(evaluate(student, _EPISODE_COUNT, task=task), evaluate(teacher, _EPISODE_COUNT, task=task))


def evaluate_cloned_policy(policy: Policy, task: Task | None, cloning_seed: int) -> dict[str, float | None]:
    """Return the metrics of `policy` in `task`, or none if the demonstrations have no task."""
    if task is None:
        return {}
    return evaluate(policy, _EPISODE_COUNT, seed=cloning_seed + _EVALUATION_SEED_OFFSET, task=task)
