"""Figure 5 of Eßer and others: each action space from scratch, and after imitating another's untrained policy."""

from collections.abc import Iterable, Sequence
from itertools import product

from jointloop.envs.algorithm_config import Ppo
from jointloop.report import plots
from jointloop.report.study import ReportSection
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Job, Run
from jointloop.studies.training import TRAINING_JOB, ActionSpaceStudy, get_return_curves

_IMITATION_S = 5.0
"""The expected time for imitating another action space."""


class InitStudy(ActionSpaceStudy):
    NAME = "init"

    spaces: tuple[str, ...] = ("position", "torque")

    def make_runs(self) -> list[Run]:
        return make_imitation_runs(self, product(self.spaces, self.spaces), self.ppo, TRAINING_JOB)

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        curves = {format_imitation_label(group): get_return_curves(group, "steps", 1e6) for group in groups}
        text = "The return during training, as the mean and its standard error over seeds."
        figure = plots.plot_curve_bands({"million steps": curves}, "return", use_standard_error=True)
        return [ReportSection("Learning curves", text, figure)]


def make_imitation_runs(
    study: ActionSpaceStudy, space_pairs: Iterable[tuple[str, str]], ppo: Ppo, job: Job
) -> list[Run]:
    """Return the runs of each pair of an action space and the one that it imitates. Equal ones mean no imitation."""
    runs = []
    for space, imitated_space in space_pairs:
        imitates = imitated_space != space
        runs += study.make_training_runs(
            {"action": space, "starts_like": imitated_space},
            ppo,
            study.make_action_setup(space),
            job,
            arguments={"init_like": imitated_space if imitates else None},
            extra_s=_IMITATION_S if imitates else 0.0,
        )
    return runs


def format_imitation_label(group: RunGroup) -> str:
    """Return a label such as "torque" or "torque like position"."""
    space: str = group.labels["action"]
    imitated_space = group.labels["starts_like"]
    return space if imitated_space == space else f"{space} like {imitated_space}"
