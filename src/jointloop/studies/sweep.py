"""Figure 3 of Eßer and others: a grid over the free coefficients of the joint law."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from jointloop.control.action_space import ActionSpace
from jointloop.report import plots
from jointloop.report.study import ReportSection
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Run
from jointloop.studies.study import check_run_count
from jointloop.studies.training import ActionSpaceStudy
from jointloop.utils import files
from jointloop.utils.arrays import Array, Vector

_FULL_GRID = {"c1": (-40, -30, -20, -10, 0), "c2": (-3, -2, -1, -0.5, 0), "c3": (10, 15, 20, 30), "c4": (0,)}
_DEFAULT_GRID = {"c1": (-40, -20, 0), "c2": (-3, -1, 0), "c3": (10, 30), "c4": (0,)}

type ReturnsByCell = dict[tuple[float, ...], float]
"""Normalised returns by (c1, c2, c3, c4)."""


class SweepStudy(ActionSpaceStudy):
    NAME = "sweep"

    c1: Vector = ()
    c2: Vector = ()
    c3: Vector = ()
    c4: Vector = ()

    def make_runs(self) -> list[Run]:
        default_grid = _FULL_GRID if self.full else _DEFAULT_GRID
        grid = {name: getattr(self, name) or default_values for name, default_values in default_grid.items()}
        check_run_count(math.prod(len(values) for values in grid.values()) * self.seeds)
        runs = []
        for cell in product(*grid.values()):
            labels = {name: float(value) + 0.0 for name, value in zip(grid, cell, strict=True)}  # -0.0 becomes 0.0
            setup = self.make_action_setup(ActionSpace(name=",".join(map(str, cell))))
            runs += self.make_training_runs(labels, self.ppo, setup)
        return runs

    def make_findings(self, groups: Sequence[RunGroup]) -> dict[str, Any]:
        measured = _get_returns_by_cell(groups)
        published = load_published_returns(self.task_name)
        best_cell = max(measured, key=lambda cell: measured[cell])
        findings: dict[str, Any] = {"best": ",".join(f"{coefficient:g}" for coefficient in best_cell)}
        pairs = np.array([(measured[cell], published[cell]) for cell in measured if cell in published]).reshape(-1, 2)
        if len(pairs) > 2 and np.ptp(pairs, axis=0).all():
            findings["rank_correlation"] = float(spearmanr(*pairs.T).statistic)
            findings["cells_compared"] = len(pairs)
        return findings

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        measured = _get_returns_by_cell(groups)
        published = load_published_returns(self.task_name)
        rows = sorted({cell[:2] for cell in measured}, reverse=True)
        columns = sorted({cell[2:] for cell in measured})

        def to_matrix(returns: ReturnsByCell) -> Array:
            return np.array([[returns.get(row + column, np.nan) for column in columns] for row in rows])

        matrices = {"measured": to_matrix(measured)}
        if measured.keys() & published.keys():
            matrices["published"] = to_matrix(published)
        column_axis = ("c3, c4", [f"{c3:g}, {c4:g}" for c3, c4 in columns])
        row_axis = ("c1, c2", [f"{c1:g}, {c2:g}" for c1, c2 in rows])
        text = "The mean return of each action space, as a fraction of the best."
        return [ReportSection("Normalised return", text, plots.plot_heat_maps(matrices, column_axis, row_axis))]


def load_published_returns(task_name: str) -> ReturnsByCell:
    """Return the paper's results, which are empty for a task that is not one of its two."""
    table = files.read_yaml(files.PACKAGE_DIRECTORY / "config" / "published" / "action_space_sweep.yaml")
    return {
        (c1, c2, c3, 0): value
        for c1, c2, *values in table.get(task_name, ())
        for c3, value in zip(table["c3"], values, strict=True)
    }


def _get_returns_by_cell(groups: Sequence[RunGroup]) -> ReturnsByCell:
    return {tuple(group.labels.values()): float(group.get_values("normalised").mean()) for group in groups}
