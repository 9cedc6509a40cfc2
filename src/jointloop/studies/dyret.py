"""The comparison of six learning algorithms from the DyRET thesis, with enough generations for evolution."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from jointloop.learn.presets import make_algorithm_config
from jointloop.learn.registry import ALGORITHMS
from jointloop.report import plots
from jointloop.report.study import ReportSection
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Job, Metrics, Run
from jointloop.studies.training import TrainingStudy, get_return_curves, train_and_evaluate

_FINAL_FRACTION = 0.05
"""The fraction of a learning curve, at its end, whose mean is the metric `last`."""


class DyretStudy(TrainingStudy):
    NAME = "dyret"
    COLUMNS = ("return", "first", "first_best", "last", "iterations", "seconds")

    task: str = "dyret-forward"
    algos: tuple[str, ...] = tuple(ALGORITHMS.builtin_entries)
    preset: Literal["thesis"] | None = None

    def make_runs(self) -> list[Run]:
        runs = []
        for algo in self.algos:
            config = make_algorithm_config(algo, self.setup.task, self.preset)
            config = config.changed(steps=self.steps or config.steps)
            runs += self.make_training_runs({"learner": algo}, config, self.setup, _LEARNING_CURVE_JOB)
        return runs

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        panels = {
            "million steps": {group.labels["learner"]: get_return_curves(group, "steps", 1e6) for group in groups},
            "seconds on one core": {
                group.labels["learner"]: get_return_curves(group, "seconds", 1) for group in groups
            },
        }
        text = (
            "The return during training, as the mean and the range over seeds. For evolution it is a generation's "
            "mean. In the table, “first” and “last” are the ends of these curves, “first best” is the best candidate "
            "of the first generation, and “return” is the final policy's, without exploration and on the fine model."
        )
        return [ReportSection("Learning curves", text, plots.plot_curve_bands(panels, "return"))]


def train_and_summarize_curve(run: Run, output_directory: Path) -> Metrics:
    """Return the metrics of `train_and_evaluate`, with the two ends of the learning curve."""
    metrics = train_and_evaluate(run, output_directory)
    returns = metrics["curves"]["return"]
    best_returns = metrics["curves"].get("best_return")
    final_point_count = max(1, round(_FINAL_FRACTION * len(returns)))
    return metrics | {
        "first": returns[0],
        "first_best": best_returns[0] if best_returns else None,
        "last": float(np.mean(returns[-final_point_count:])),
        "iterations": len(returns),
    }


_LEARNING_CURVE_JOB = Job("jointloop.studies.dyret:learn", train_and_summarize_curve)
