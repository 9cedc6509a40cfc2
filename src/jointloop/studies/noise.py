"""Figure 6b of Tune to Learn: retargeted demonstrations, replayed in open loop with noise on their targets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from jointloop.demonstrations.retargeting import compute_joint_mse, retarget_demonstration
from jointloop.demonstrations.rollouts import replay_demonstrations
from jointloop.report.study import ReportSection
from jointloop.studies.cloning import TARGET_RATE_HZ, DemonstrationCount, DemonstrationStudy, load_run_dataset
from jointloop.studies.gains import format_extreme_cells, plot_gain_maps
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Job, Metrics, Run
from jointloop.utils.arrays import NonNegativeVector


class NoiseStudy(DemonstrationStudy):
    NAME = "noise"
    COLUMNS = ("success", "joint_mse")

    episodes: DemonstrationCount = 20
    sigmas: Annotated[NonNegativeVector, Field(min_length=1, max_length=20)] = (0.02, 0.1)

    def make_runs(self) -> list[Run]:
        return self.make_replay_runs(_NOISY_REPLAY_JOB, {"sigmas": self.sigmas}, replay_count=len(self.sigmas))

    def make_table_groups(self, groups: list[RunGroup]) -> list[RunGroup]:
        """Return a row for each noise level and each cell."""
        return [
            RunGroup(
                group.labels | {"sigma": sigma},
                [metrics["levels"][index] for metrics in group.metrics],
                group.failed_count,
            )
            for index, sigma in enumerate(self.sigmas)
            for group in groups
        ]

    def make_findings(self, groups: Sequence[RunGroup]) -> dict[str, Any]:
        noisiest_groups = [group for group in groups if group.labels["sigma"] == max(self.sigmas)]
        return {
            "least_moved": format_extreme_cells(noisiest_groups, "joint_mse", min),
            "most_moved": format_extreme_cells(noisiest_groups, "joint_mse", max),
        }

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        return [
            ReportSection(
                "Success",
                "Each target of the arm gets independent Gaussian noise with the standard deviation sigma, in radians.",
                plot_gain_maps(groups, "success", split_label="sigma"),
            ),
            ReportSection(
                "Distance from the original",
                "The mean squared error of the joint positions, in rad².",
                plot_gain_maps(groups, "joint_mse", split_label="sigma"),
            ),
        ]


def replay_with_noise(run: Run, output_directory: Path) -> Metrics:
    """Return the success rate and the tracking error at each noise level, under the key `levels`."""
    dataset = load_run_dataset(run)
    assert dataset.task is not None
    robot = dataset.robot
    retargeted = [
        retarget_demonstration(demonstration, robot, dataset.law, TARGET_RATE_HZ)
        for demonstration in dataset.demonstrations
    ]
    levels = []
    for sigma in run.arguments["sigmas"]:
        replays, successes = replay_demonstrations(
            dataset.task, robot, dataset.law, retargeted, sigma, run.arguments["seed"]
        )
        levels.append(
            {"success": float(np.mean(successes)), "joint_mse": compute_joint_mse(retargeted, replays, robot)}
        )
    return {"levels": levels}


_NOISY_REPLAY_JOB = Job("jointloop.studies.noise:replay_noisily", replay_with_noise)
