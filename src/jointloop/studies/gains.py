"""The grid of PD gains that the studies of Tune to Learn share, and its heat maps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar

import numpy as np
from markupsafe import Markup

from jointloop.envs.setup import Setup
from jointloop.errors import InputError
from jointloop.report import plots
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.study import check_run_count
from jointloop.studies.training import TrainingStudy
from jointloop.utils.arrays import Array, NonNegativeVector, PositiveVector, Vector, to_vector

_FULL_KP = (16.0, 32.0, 64.0, 128.0, 160.0, 256.0, 512.0)
_FULL_KD = (1.0, 2.0, 4.0, 8.0, 12.0, 16.0, 24.0)


class GainGridStudy(TrainingStudy):
    """A study over a grid of kp and kd.

    A cell's gains are those of the robot's stiffest joints. The other joints keep their ratio to those, which is 0.6
    for an FR3's wrist.
    """

    DEFAULT_KP: ClassVar[Vector] = (16.0, 128.0, 512.0)
    DEFAULT_KD: ClassVar[Vector] = (1.0, 8.0, 24.0)

    kp: PositiveVector = ()
    kd: NonNegativeVector = ()
    full: bool = False

    def iterate_cells(self) -> Iterator[tuple[dict[str, Any], Setup]]:
        """Yield each cell's labels and the task in its own action space at those gains, in ascending order."""
        if not self.setup.law.kp.all():
            raise InputError(f"{self.task} is not under position control, so it has no kp to choose")
        kp_values = self.kp or (_FULL_KP if self.full else self.DEFAULT_KP)
        kd_values = self.kd or (_FULL_KD if self.full else self.DEFAULT_KD)
        check_run_count(len(kp_values) * len(kd_values) * self.seeds)
        robot = self.setup.robot
        kp_ratios = np.array(robot.kp) / np.array(robot.kp)[robot.pd_joint_mask].max()
        kd_ratios = np.array(robot.kd) / np.array(robot.kd)[robot.pd_joint_mask].max()
        for kp, kd in product(sorted(kp_values), sorted(kd_values)):
            action = self.setup.action.changed(
                kp=to_vector((kp * kp_ratios).round(6)), kd=to_vector((kd * kd_ratios).round(6))
            )
            yield {"kp": kp, "kd": kd}, replace(self.setup, action=action)


def plot_gain_maps(groups: Sequence[RunGroup], *metric_names: str, split_label: str | None = None) -> Markup:
    """Return a heat map over kp and kd for each metric, or with `split_label` for each value of that label."""
    kp_values = sorted({group.labels["kp"] for group in groups})
    kd_values = sorted({group.labels["kd"] for group in groups})
    matrices: dict[str, Array] = {}
    for group, metric_name in product(groups, metric_names):
        title = f"{split_label} {group.labels[split_label]}" if split_label else metric_name.replace("_", " ")
        matrix = matrices.setdefault(title, np.full((len(kd_values), len(kp_values)), np.nan))
        row = kd_values.index(group.labels["kd"])
        column = kp_values.index(group.labels["kp"])
        matrix[row, column] = group.compute_mean(metric_name)
    kp_axis = ("kp", [f"{kp:g}" for kp in kp_values])
    kd_axis = ("kd", [f"{kd:g}" for kd in kd_values])
    return plots.plot_heat_maps(matrices, kp_axis, kd_axis)


def format_extreme_cells(groups: Sequence[RunGroup], metric_name: str, select: Callable[[list[float]], float]) -> str:
    """Return the gains of the cells whose mean of `metric_name` is the one that `select`, `max` or `min`, returns."""
    means = [group.compute_mean(metric_name) or 0.0 for group in groups]
    extreme_mean = select(means)
    extreme_groups = [group for group, mean in zip(groups, means, strict=True) if mean == extreme_mean]
    return "; ".join(dict.fromkeys("kp {kp:g}, kd {kd:g}".format_map(group.labels) for group in extreme_groups))
