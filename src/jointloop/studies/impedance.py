"""Figure 4 of Tune to Learn: the closed-loop stiffness of a trained policy at each setting of the PD gains."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jointloop.envs.rollout import run_rollout
from jointloop.envs.task import Task
from jointloop.errors import InputError, join_names
from jointloop.evaluation.runtime import get_policy_task, make_eval_runtime
from jointloop.policy.file import Policy
from jointloop.report.study import ReportSection
from jointloop.studies.gains import GainGridStudy, plot_gain_maps
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Job, Metrics, Run
from jointloop.studies.training import load_run_setup, round_significant, train_run
from jointloop.tasks.manipulation.fr3_hold import COMPLIANT_DEFLECTION_RAD, LOAD_FRACTION

_NO_TIGHT_TRACKING = {"pose_tracking_fine": 0.0, "pose_error": 0.0}
_REWARD_VARIANTS = {
    "stiff": {},
    "smooth": _NO_TIGHT_TRACKING | {"pose_tracking_coarse": 1.0, "action_change": -0.5},
    "yielding": _NO_TIGHT_TRACKING | {"compliance_error": -3.0},
}
"""The weights that each variant changes."""
_LOAD_DURATION_S = 3.0
_MIN_DEFLECTION_RAD = 1e-3
"""The lower bound on a measured deflection, which keeps the stiffness finite."""


class ImpedanceStudy(GainGridStudy):
    """The task is fr3-hold, or a user's task that has its reward terms and no command."""

    NAME = "impedance"
    COLUMNS = ("stiffness", "times_kp")

    task: str = "fr3-hold"

    def make_runs(self) -> list[Run]:
        task = self.setup.task
        _validate_task(task)
        ppo = task.ppo.changed(steps=self.steps or task.ppo.steps // 2)
        runs = []
        for labels, setup in self.iterate_cells():
            for variant, weights in _REWARD_VARIANTS.items():
                # A unit action moves the target as far as the load deflects the joint. A yielding policy needs at
                # least a quarter of the deflection that it is rewarded for.
                scale = LOAD_FRACTION * setup.robot.limit("effort") / setup.law.kp
                if variant == "yielding":
                    scale = np.maximum(scale, COMPLIANT_DEFLECTION_RAD / 4)
                action = setup.action.changed(scale=round_significant(scale))
                variant_setup = replace(setup, action=action, weights=weights)
                runs += self.make_training_runs({"reward": variant} | labels, ppo, variant_setup, _IMPEDANCE_JOB)
        return runs

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        text = (
            "A constant load over the deflection that it causes, in N m/rad: the median over the strongest joints. "
            "`stiff` and `smooth` are the paper's two rewards. `yielding` rewards the deflection of a soft spring."
        )
        return [
            ReportSection("Measured stiffness", text, plot_gain_maps(groups, "stiffness", split_label="reward")),
            ReportSection("As a multiple of kp", "", plot_gain_maps(groups, "times_kp", split_label="reward")),
        ]


def _validate_task(task: Task) -> None:
    required_names = {name for weights in _REWARD_VARIANTS.values() for name in weights}
    if missing_names := sorted(required_names - {term.name for term in task.all_reward_terms}):
        raise InputError(
            f"study impedance sets the rewards {join_names(missing_names)}, which the task {task.name} lacks; "
            "use fr3-hold or a task derived from it"
        )
    if task.commands.ranges:
        raise InputError(f"study impedance holds one pose, but the task {task.name} has commands; use one without")


def measure_stiffness(policy: Policy, task: Task) -> float:
    """Return the median stiffness of the strongest joints, in N m/rad.

    Each is loaded in each direction in a separate environment, and its position is averaged over the last second.
    """
    effort_limits = policy.robot.limit("effort")
    strongest_joints = np.eye(len(effort_limits))[effort_limits == effort_limits.max()]
    loads = LOAD_FRACTION * np.vstack([strongest_joints, -strongest_joints])
    env_ids = np.arange(len(loads))
    conditions = task.trial.changed(load=(0, 0))
    loaded_positions = []
    with contextlib.closing(make_eval_runtime(policy, len(loads), _LOAD_DURATION_S, 0, conditions, task)) as runtime:
        for _ in run_rollout(policy, runtime, lambda _time_s: np.zeros(0)):
            runtime.set_joint_loads(env_ids, loads)
            loaded_positions.append(runtime.state.q[loads != 0])
    last_second = loaded_positions[-round(runtime.task.rate_hz) :]
    positive_positions, negative_positions = np.mean(last_second, axis=0).reshape(2, -1)
    deflections = np.maximum(np.abs(positive_positions - negative_positions) / 2, _MIN_DEFLECTION_RAD)
    return float(np.median(LOAD_FRACTION * effort_limits.max() / deflections))


def measure_impedance(run: Run, output_directory: Path) -> Metrics:
    """Train a policy, and return its stiffness, also as a multiple of its largest kp."""
    policy = train_run(run, load_run_setup(run), output_directory).policy
    stiffness = measure_stiffness(policy, get_policy_task(policy, run.task_argument))
    return {"stiffness": stiffness, "times_kp": stiffness / float(policy.law.kp.max())}


_IMPEDANCE_JOB = Job("jointloop.studies.impedance:train_and_push", measure_impedance)
