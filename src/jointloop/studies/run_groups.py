"""The aggregation of a study's results over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jointloop.studies.runner.results import Metrics, Result
from jointloop.utils.arrays import Array


@dataclass(frozen=True)
class RunGroup:
    """The runs that differ only in their seed. A group is one row of the study's table."""

    labels: dict[str, Any]
    metrics: list[Metrics]
    """The metrics of each successful run."""
    failed_count: int = 0

    def get_values(self, name: str) -> Array:
        """Return the metric `name` of each run that has it."""
        return np.array([metrics[name] for metrics in self.metrics if metrics.get(name) is not None])

    def compute_mean(self, name: str) -> float | None:
        """Return the mean of the metric `name`, or None if no run has it."""
        values = self.get_values(name)
        return float(values.mean()) if len(values) else None

    def compute_standard_error(self, name: str) -> float | None:
        """Return the standard error of that mean, or None if fewer than two runs have the metric."""
        values = self.get_values(name)
        return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None


def group_results(results: Sequence[Result]) -> list[RunGroup]:
    """Return one group for each set of labels, in the order of their first occurrence."""
    results_by_labels: dict[tuple[Any, ...], list[Result]] = {}
    for result in results:
        results_by_labels.setdefault(tuple(result.run.labels.items()), []).append(result)
    return [
        RunGroup(
            labels=dict(labels),
            metrics=[result.metrics for result in members if result.metrics],
            failed_count=sum(bool(result.error) for result in members),
        )
        for labels, members in results_by_labels.items()
    ]
