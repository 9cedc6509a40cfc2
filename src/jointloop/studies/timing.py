"""Figure 6 of Eßer and others: policy rates, with the torque held or recomputed in each physics step."""

import math
from collections.abc import Sequence
from itertools import product

from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.setup import get_action_space
from jointloop.report import plots
from jointloop.report.study import ReportSection
from jointloop.sim.actuator_delay import compute_rate_ratio
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Run
from jointloop.studies.training import ActionSpaceStudy
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils.arrays import PositiveVector


class TimingStudy(ActionSpaceStudy):
    NAME = "timing"

    spaces: tuple[str, ...] = ("position", "torque")
    rates: PositiveVector = (25.0, 50.0, 100.0, 200.0)

    def make_runs(self) -> list[Run]:
        """Return runs without the task's actuation delay, which would also delay the PD terms of a held torque."""
        task = self.setup.task
        max_rate_hz = max(self.rates)
        physics_hz = max_rate_hz * math.ceil(task.fidelity.physics_hz / max_rate_hz)
        runs = []
        for space, torque_mode, rate_hz in product(self.spaces, ("recomputed", "held"), self.rates):
            action = get_action_space(task, space)
            law = action.build_law(self.setup.robot)
            if torque_mode == "recomputed" and not (law.kp.any() or law.kd.any()):
                continue  # without feedback, recomputing equals holding
            action = action.changed(hold_torque=torque_mode == "held")
            setup = make_setup(task, self.robot, action, rate_hz=rate_hz, physics_hz=physics_hz, sim=self.sim)
            compute_rate_ratio(physics_hz, rate_hz, "physics", "policy")  # raises unless the ratio is an integer
            labels = {"action": space, "torque": torque_mode, "rate_hz": rate_hz}
            ppo = rescale_ppo(self.ppo, rate_hz / task.rate_hz)
            runs += self.make_training_runs(labels, ppo, setup, arguments={"delayed": False})
        return runs

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        points_by_setting: dict[str, list[tuple[float, float, float]]] = {}
        for group in groups:
            point = (
                group.labels["rate_hz"],
                group.get_values("normalised").mean(),
                group.compute_standard_error("normalised") or 0.0,
            )
            points_by_setting.setdefault("{action}, {torque}".format_map(group.labels), []).append(point)
        text = "Every rate trains for the same simulated time, with the same discount and rollout length in seconds."
        figure = plots.plot_error_bars(points_by_setting, "policy rate, Hz", "normalised return")
        return [ReportSection("Normalised return", text, figure)]


def rescale_ppo(ppo: Ppo, rate_ratio: float) -> Ppo:
    """Return `ppo` with the same horizons in seconds at `rate_ratio` times the policy rate (section 3.2)."""
    return ppo.changed(
        horizon=max(2, round(ppo.horizon * rate_ratio)),
        steps=round(ppo.steps * rate_ratio),
        gamma=ppo.gamma ** (1 / rate_ratio),
        gae_lambda=ppo.gae_lambda ** (1 / rate_ratio),
    )
