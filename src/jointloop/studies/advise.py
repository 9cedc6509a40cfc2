"""Successive halving over action spaces and PD gains, which ends with a `train` command for the best candidate."""

import math
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from jointloop.control.action_space import ActionSpace
from jointloop.control.law import JointControlLaw
from jointloop.control.stability import compute_stability_mask
from jointloop.envs.setup import get_action_space
from jointloop.errors import InputError, join_names
from jointloop.learn.algorithm import never_stop
from jointloop.report import plots
from jointloop.report.study import ReportSection
from jointloop.studies.run_groups import RunGroup, group_results
from jointloop.studies.runner.results import Result, Run
from jointloop.studies.runner.scheduler import Pool, Progress
from jointloop.studies.study import SeedCount
from jointloop.studies.training import ActionSpaceStudy, format_action_option, round_significant

_ROUND_COUNT = 3
_REDUCTION_FACTOR = 3
"""Each round divides the number of candidates by this, and multiplies their training steps by it."""
_GAIN_FACTORS = (1.0, 0.5, 2.0)
_PLANNED_BUDGET_FRACTION = 0.8


class AdviseStudy(ActionSpaceStudy):
    """`steps` are those of the last round, which is the only one with several seeds."""

    NAME = "advise"
    COLUMNS = ("return", "falls", "steps")

    seeds: SeedCount = 2
    seconds: Annotated[float, Field(ge=10, le=1e6)] = 300.0
    spaces: tuple[str, ...] = ("position", "delta-position", "delta-position-one-step", "velocity", "torque")

    def make_candidates(self) -> dict[str, ActionSpace]:
        """Return the action spaces that the robot accepts and at which it is stable, by their options for `train`."""
        robot = self.setup.robot
        candidates = {}
        for space in self.spaces:
            default_action = get_action_space(self.setup.task, space)
            for factor in _GAIN_FACTORS:
                changes = _scale_gains(default_action.build_law(robot), factor)
                action = default_action.changed(**changes)
                law = action.build_law(robot)
                is_accepted = set(law.get_target_types()) <= set(robot.accepts)
                if is_accepted and compute_stability_mask(robot, law.kp, law.kd, robot.control_hz).all():
                    gain_options = [format_action_option(name, values) for name, values in changes.items()]
                    candidates[" ".join([f"--action {space}", *gain_options])] = action
        if len(candidates) < 2:
            raise InputError(
                f"{robot.name} accepts {len(candidates)} of the candidates from --spaces {join_names(self.spaces)}, "
                "but a comparison needs at least two"
            )
        return candidates

    def resolve_steps(self, worker_count: int) -> Self:
        if self.steps:
            return self
        run_counts = [len(self.make_candidates())]
        while len(run_counts) < _ROUND_COUNT:
            run_counts.append(_count_survivors(run_counts[-1]))
        run_counts[-1] *= self.seeds
        sequential_run_counts = np.ceil(np.array(run_counts) / worker_count)
        step_fractions = float(_REDUCTION_FACTOR) ** np.arange(1 - _ROUND_COUNT, 1)  # of the last round's steps

        overhead_s = self.estimate_run_s(self.ppo.changed(steps=1), self.setup) * sequential_run_counts.sum()
        time_per_step_s = self.cost_model.estimate_training_step_s(self.ppo) * sequential_run_counts @ step_fractions
        steps = (_PLANNED_BUDGET_FRACTION * self.seconds - overhead_s) / time_per_step_s
        if steps * step_fractions[0] < 2 * self.ppo.worlds * self.ppo.horizon:
            raise InputError(
                f"{self.seconds:g} s are too few to compare {run_counts[0]} candidates; give more --seconds"
            )
        return self.changed(steps=int(min(steps, self.ppo.steps)))

    def make_runs(self) -> list[Run]:
        return self._make_round(1, list(self.make_candidates()))

    def make_next_runs(self, results: Sequence[Result]) -> list[Run]:
        """Return the next round. In a preview the results have no metrics, and the candidates keep their order."""
        last_round = int(max(result.run.labels["round"] for result in results))
        groups = [
            group for group in group_results(results) if group.labels["round"] == last_round and not group.failed_count
        ]
        if last_round == _ROUND_COUNT or not groups:
            return []
        groups.sort(key=lambda group: -(group.compute_mean("return") or 0.0))
        survivors = groups[: _count_survivors(len(groups))]
        return self._make_round(last_round + 1, [group.labels["options"] for group in survivors])

    def run(
        self,
        output_directory: str | Path,
        pool: Pool | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        should_stop: Callable[[], bool] = never_stop,
    ) -> dict[str, Any]:
        deadline = time.monotonic() + self.seconds
        return super().run(output_directory, pool, on_progress, lambda: should_stop() or time.monotonic() > deadline)

    def make_table_groups(self, groups: list[RunGroup]) -> list[RunGroup]:
        """Return `groups` without normalised returns, because the rounds have different lengths."""
        return groups

    def make_findings(self, groups: Sequence[RunGroup]) -> dict[str, Any]:
        """Compare the best two candidates of the last round in which at least two finished."""
        for round_number in range(_ROUND_COUNT, 0, -1):
            finalists = [group for group in groups if group.labels["round"] == round_number]
            if len(finalists) > 1:
                break
        else:
            return {}
        best, second, *_ = sorted(finalists, key=lambda group: -group.get_values("return").mean())
        best_return = best.get_values("return").mean()
        second_return = second.get_values("return").mean()
        best_error = best.compute_standard_error("return")
        second_error = second.compute_standard_error("return")
        significance = "that lead may be chance"
        has_errors = best_error is not None and second_error is not None
        if has_errors and best_return - second_return > 2 * math.hypot(best_error or 0.0, second_error or 0.0):
            significance = "that lead is over two standard errors"
        evidence = (
            f"in round {round_number} of {_ROUND_COUNT} it returned {best_return:.3g}, "
            f"against {second_return:.3g} for {second.labels['options']}; {significance}"
        )
        robot_options = [f"--robot {shlex.quote(self.robot)}"] if self.robot else []
        options = " ".join([*robot_options, best.labels["options"]])
        return {
            "command": f"jointloop train {shlex.quote(self.task)} {options} --out runs/advised",
            "evidence": evidence,
        }

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        points_by_candidate: dict[str, list[tuple[float, float, float]]] = {}
        for group in groups:
            candidate = group.labels["options"].replace("--", "").removeprefix("action ")
            point = (
                group.get_values("steps").mean() / 1e3,
                group.get_values("return").mean(),
                group.compute_standard_error("return") or 0.0,
            )
            points_by_candidate.setdefault(candidate, []).append(point)
        text = "Each round trains its candidates from scratch. One that learns slowly but ends best can be eliminated."
        figure = plots.plot_error_bars(points_by_candidate, "thousand steps", "return")
        return [ReportSection("Successive halving", text, figure)]

    def _make_round(self, round_number: int, candidate_options: list[str]) -> list[Run]:
        """Return the runs of round `round_number`, which counts from 1."""
        candidates = self.make_candidates()
        ppo = self.ppo.changed(steps=max(1, self.ppo.steps // _REDUCTION_FACTOR ** (_ROUND_COUNT - round_number)))
        seed_count = self.seeds if round_number == _ROUND_COUNT else 1
        runs = []
        for options in candidate_options:
            labels = {"round": round_number, "options": options}
            candidate_index = list(candidates).index(options)
            for run in self.make_training_runs(labels, ppo, self.make_action_setup(candidates[options]))[:seed_count]:
                name = f"round{round_number}_candidate{candidate_index}_seed{run.arguments['seed']}"
                runs.append(run.changed(name=name))
        return runs


def _scale_gains(law: JointControlLaw, factor: float) -> dict[str, list[float]]:
    """Return the changes to an action space that scale the gains of its `law` at a constant damping ratio.

    A law without gains gets a scaled action instead.
    """
    if factor == 1:
        return {}
    kd_factor = factor**0.5 if law.kp.any() else factor
    gains = {"kp": law.kp * factor, "kd": law.kd * kd_factor}
    changes = {name: round_significant(values) for name, values in gains.items() if values.any()}
    return changes or {"scale": round_significant(law.action_scale * factor)}


def _count_survivors(candidate_count: int) -> int:
    return max(2, math.ceil(candidate_count / _REDUCTION_FACTOR))
