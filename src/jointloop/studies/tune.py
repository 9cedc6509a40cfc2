"""The search of `jointloop tune`, which shapes a task for one gain setting and ends with a `train` command."""

import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from jointloop.envs.setup import Setup
from jointloop.model.fit import load_fit
from jointloop.report import plots
from jointloop.report.study import ReportSection
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.search import SearchStudy, apply_factors, find_best_trial
from jointloop.studies.training import format_action_option
from jointloop.tasks.registry import parse_task_argument
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils.arrays import Vector


class TuneStudy(SearchStudy):
    NAME = "tune"
    COLUMNS = ("objective", "success", "beyond_limits", "return")

    action: str | None = None
    kp: Vector | None = None
    kd: Vector | None = None
    fit: str | None = None

    @cached_property
    def setup(self) -> Setup:
        gains = self.model_dump(include={"kp", "kd"}, exclude_none=True)
        fit = load_fit(self.fit) if self.fit else None
        return make_setup(parse_task_argument(self.task), self.robot, self.action, gains=gains, fit=fit, sim=self.sim)

    def iterate_cells(self) -> Iterator[tuple[dict[str, Any], Setup]]:
        yield {}, self.setup

    def make_findings(self, groups: Sequence[RunGroup]) -> dict[str, Any]:
        best_trial = find_best_trial(groups)
        return {
            "success_before": groups[0].compute_mean("success"),
            "success_after": best_trial.compute_mean("success"),
            "best_run": str(Path("runs", f"trial={best_trial.labels['trial']:g}-seed{self.first_seed}")),
            "command": self._format_train_command(apply_factors(self.setup, best_trial.metrics[0]["factors"])),
        }

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        trials = np.array([group.labels["trial"] for group in groups])
        objectives = np.array([group.compute_mean("objective") for group in groups])
        curves: dict[str, list[plots.Curve]] = {
            "each trial": [(trials, objectives.tolist())],
            "the best so far": [(trials, np.maximum.accumulate(objectives).tolist())],
        }
        text = "The success rate, minus the fraction of steps near the robot's limits. Trial 0 is the unchanged task."
        return [ReportSection("The search", text, plots.plot_curve_bands({"trial": curves}, "objective"))]

    def _format_train_command(self, setup: Setup) -> str:
        words = ["jointloop train", shlex.quote(self.task)]
        for flag, value in (("--robot", self.robot), ("--action", self.action), ("--fit", self.fit)):
            if value:
                words.append(f"{flag} {shlex.quote(value)}")
        for field_name in ("kp", "kd", "scale"):
            if values := getattr(setup.action, field_name):
                words.append(format_action_option(field_name, values))
        words += [f"--reward {shlex.quote(f'{name}={weight:g}')}" for name, weight in setup.weights.items()]
        return " ".join([*words, "--out runs/tuned"])
