"""Section V-B of Tune to Learn: reinforcement learning at each gain setting, before and after a search."""

from collections.abc import Sequence
from typing import Any

from jointloop.report.study import ReportSection
from jointloop.studies.gains import GainGridStudy, plot_gain_maps
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Metrics
from jointloop.studies.search import SearchStudy, find_best_trial
from jointloop.studies.study import SeedCount

_SUCCESS_COLUMNS = ("success_before", "success_after")


class ShapingStudy(GainGridStudy, SearchStudy):
    NAME = "shaping"
    COLUMNS = (*_SUCCESS_COLUMNS, "beyond_limits_before", "beyond_limits_after")
    DEFAULT_KP = (16.0, 512.0)
    DEFAULT_KD = (1.0, 24.0)

    task: str = "joint-reach"
    seeds: SeedCount = 1

    def make_table_groups(self, groups: list[RunGroup]) -> list[RunGroup]:
        """Return a row for each cell, which compares its first trial with its best one."""
        trials_by_cell: dict[tuple[float, float], list[RunGroup]] = {}
        for group in groups:
            trials_by_cell.setdefault((group.labels["kp"], group.labels["kd"]), []).append(group)
        rows = []
        for (kp, kd), trials in sorted(trials_by_cell.items()):
            best_trial = find_best_trial(trials)
            metric_pairs = zip(trials[0].metrics, best_trial.metrics, strict=False)
            metrics = [_merge_metrics(before, after) for before, after in metric_pairs]
            rows.append(RunGroup({"kp": kp, "kd": kd, "trial": best_trial.labels["trial"]}, metrics))
        return rows

    def make_findings(self, groups: Sequence[RunGroup]) -> dict[str, Any]:
        return {f"least_{name}": min(group.compute_mean(name) or 0.0 for group in groups) for name in _SUCCESS_COLUMNS}

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        text = "The success rate of the unchanged task and of the best trial, on episodes that the search did not see."
        return [ReportSection("Success", text, plot_gain_maps(groups, *_SUCCESS_COLUMNS))]


def _merge_metrics(before: Metrics, after: Metrics) -> Metrics:
    return {
        "success_before": before.get("success"),
        "success_after": after.get("success"),
        "beyond_limits_before": before.get("beyond_limits"),
        "beyond_limits_after": after.get("beyond_limits"),
    }
