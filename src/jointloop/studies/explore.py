"""Figure 4 of Eßer and others: the exploration of an untrained policy in each action space."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jointloop.control.registry import ACTION_SPACES
from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.vector_env import VectorEnv
from jointloop.report import plots
from jointloop.report.study import ReportSection
from jointloop.studies.init import format_imitation_label, make_imitation_runs
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Job, Metrics, Run
from jointloop.studies.training import ActionSpaceStudy, load_run_setup

_NUM_ENVS = 64
_DURATION_S = 4.0
_HISTOGRAM_BIN_COUNT = 40


class ExploreStudy(ActionSpaceStudy):
    NAME = "explore"
    COLUMNS = ("position_std", "velocity_std", "torque_std", "falls_per_minute")

    spaces: tuple[str, ...] = tuple(ACTION_SPACES)

    def make_runs(self) -> list[Run]:
        space_pairs = [(space, space) for space in self.spaces]
        if {"position", "torque"} <= set(self.spaces):
            space_pairs += [("torque", "position"), ("position", "torque")]
        ppo = self.ppo.changed(worlds=_NUM_ENVS, steps=round(_NUM_ENVS * _DURATION_S * self.setup.task.rate_hz))
        return make_imitation_runs(self, space_pairs, ppo, _ROLLOUT_JOB)

    def make_table_groups(self, groups: list[RunGroup]) -> list[RunGroup]:
        """Return `groups` unchanged, because they have no return to normalise."""
        return groups

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        text = (
            f"Each joint of one environment over time, and all joints of {_NUM_ENVS} environments as a histogram, "
            "for the first seed."
        )
        return [
            ReportSection(
                format_imitation_label(group),
                text if index == 0 else "",
                plots.plot_rollout_distributions(_DURATION_S, group.metrics[0]["rollouts"]),
            )
            for index, group in enumerate(groups)
        ]


def collect_rollout(run: Run, output_directory: Path) -> Metrics:
    """Run an untrained PPO actor with its exploration noise, and return the distributions of the joint states."""
    # Imported here because only workers need torch.
    from jointloop.learn.algorithms.ppo import PpoAlgorithm
    from jointloop.learn.imitation.initialization import imitate_action_space

    setup = load_run_setup(run)
    ppo = Ppo.parse(run.arguments["learner"], f"the run {run.name}")
    seed = run.arguments["seed"]
    states = []
    with (
        contextlib.closing(VectorEnv(setup, _NUM_ENVS, seed)) as env,
        contextlib.closing(PpoAlgorithm(env, ppo, seed)) as algorithm,
    ):
        if imitated_space := run.arguments["init_like"]:
            imitate_action_space(algorithm, imitated_space)
        actor = algorithm.get_actor()
        observations, _ = env.reset()
        for _step in range(ppo.steps // _NUM_ENVS):
            actions = algorithm.rng.normal(actor.predict(observations), algorithm.action_std)
            observations = algorithm.step(actions)[0]
            states.append(env.runtime.state)

    signals = {
        "position": np.array([state.q for state in states], float) - setup.law.q0,
        "velocity": np.array([state.dq for state in states], float),
        "torque": np.array([state.torque for state in states], float),
    }
    metrics: Metrics = {"falls_per_minute": algorithm.collect_metrics().get("falls_per_minute"), "rollouts": {}}
    for name, values in signals.items():
        counts, bin_edges = np.histogram(values, _HISTOGRAM_BIN_COUNT)
        metrics["rollouts"][name] = [values[:, 0].round(3).tolist(), counts.tolist(), bin_edges.tolist()]
        metrics[f"{name}_std"] = float(values.std())
    return metrics


_ROLLOUT_JOB = Job("jointloop.studies.explore:roll_out", collect_rollout)
