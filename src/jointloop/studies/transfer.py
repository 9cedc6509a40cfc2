"""Figures 7 and 8 of Tune to Learn: at each gain setting record, fit, train, deploy and compare."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from jointloop.control.stability import compute_stability_mask
from jointloop.drivers.registry import find_driver
from jointloop.envs.setup import Setup
from jointloop.errors import InputError, join_names
from jointloop.learn.algorithm import never_stop
from jointloop.report.study import ReportSection
from jointloop.sim.gazebo import bindings
from jointloop.studies.arms import ROLLOUT_DURATION_S, DriverArm, SurrogateArm
from jointloop.studies.gains import GainGridStudy, format_extreme_cells, plot_gain_maps
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.local_pool import LocalPool
from jointloop.studies.runner.results import Job, Metrics, Run
from jointloop.studies.runner.scheduler import Pool, Progress
from jointloop.studies.study import SeedCount
from jointloop.studies.training import load_run_setup, train_run
from jointloop.sysid.fit import fit_gain_settings, read_gain_settings
from jointloop.tasks.registry import parse_task_argument
from jointloop.tasks.setup_factory import load_setup, make_setup
from jointloop.utils.arrays import Array

_MAX_GOAL_OFFSET_RAD = 0.4
"""The largest distance of a joint's goal from the default pose."""
_TRAINING_VARIANTS = {"plain": False, "randomised": True}
"""Whether each variant randomises the fitted parameters."""

# For the expected duration of a run: the recording and the fit, and a rollout's time for each simulated second.
_IDENTIFICATION_S = 20
_DRIVER_TIME_FACTOR = 2.5
_SURROGATE_TIME_FACTOR = 0.15


class TransferStudy(GainGridStudy):
    """The task is joint-reach, or a user's task whose goal is also a position of every joint."""

    NAME = "transfer"
    COLUMNS = ("error", "position_error", "oscillation", "fit_mrad", "deployable")

    task: str = "joint-reach"
    seeds: SeedCount = 1
    episodes: Annotated[int, Field(ge=1, le=200)] = 30
    driver: str = ""
    address: str = ""
    arm: bool = False

    @property
    def robot_description(self) -> str:
        robot = super().robot_description
        if self.driver:
            return f"{robot}, through the {self.driver} driver"
        return f"{robot}. No real arm took part: Gazebo simulated it, with perturbed parameters and loop delay"

    @property
    def is_simulated(self) -> bool:
        return not (self.driver and find_driver(self.driver).is_hardware)

    def make_runs(self) -> list[Run]:
        task = self.setup.task
        joints = self.setup.robot.joints
        if task.commands.input_name != "goal" or tuple(task.commands.ranges) != joints:
            raise InputError(
                f"study transfer needs a task whose goal has the axes {join_names(joints)}, as joint-reach's does; "
                f"{task.name} has {join_names(task.commands.ranges) or 'no commands'}"
            )
        arm_options = {"robot": self.robot or task.robot, "driver": self.driver, "address": self.address}
        if self.driver:
            self._check_motions(_make_driver_arm(arm_options))
        elif self.address:
            raise InputError(f"--address {self.address} needs a --driver")
        else:
            bindings.find_release()  # raises if Gazebo is not installed

        ppo = task.ppo.changed(steps=self.steps or task.ppo.steps // 2)
        time_factor = _DRIVER_TIME_FACTOR if self.driver else _SURROGATE_TIME_FACTOR
        rollouts_s = self.episodes * ROLLOUT_DURATION_S * time_factor
        variant_s = self.cost_model.estimate_training_s(ppo, self.setup) + rollouts_s
        expected_s = _IDENTIFICATION_S + len(_TRAINING_VARIANTS) * variant_s
        arguments = {"learner": ppo.model_dump(mode="json"), "episodes": self.episodes, "arm": arm_options}
        runs = []
        for labels, setup in self.iterate_cells():
            runs += self.make_seeded_runs(labels, setup, _TRANSFER_JOB, arguments, expected_s)
        return runs

    def run(
        self,
        output_directory: str | Path,
        pool: Pool | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        should_stop: Callable[[], bool] = never_stop,
    ) -> dict[str, Any]:
        """Run the study. With a driver the runs are sequential, and the first failure ends the study."""
        if not self.driver:
            return super().run(output_directory, pool, on_progress, should_stop)
        if pool:
            pool.close()
        if not isinstance(pool, LocalPool | None):
            raise InputError("a driver's arm is reached from this machine; leave --ray-address out")
        if not (self.is_simulated or self.arm):
            run_count = len(self.make_runs())
            raise InputError(f"the motions of {run_count} runs pass their checks; add --arm to move the robot")
        errors: list[str] = []

        def record_errors(progress: Progress) -> None:
            errors.extend(result.error for result in progress.new_results if result.error)
            if on_progress:
                on_progress(progress)

        return super().run(output_directory, LocalPool(1), record_errors, lambda: should_stop() or bool(errors))

    def make_table_groups(self, groups: list[RunGroup]) -> list[RunGroup]:
        """Return a row for each training variant and each cell."""
        return [
            RunGroup(
                group.labels | {"training": variant},
                [metrics[variant] for metrics in group.metrics],
                group.failed_count,
            )
            for variant in _TRAINING_VARIANTS
            for group in groups
        ]

    def make_findings(self, groups: Sequence[RunGroup]) -> dict[str, Any]:
        return {
            "largest_error": format_extreme_cells(groups, "error", max),
            "best_fit": format_extreme_cells(groups, "fit_mrad", min),
        }

    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        error_text = (
            f"Equation 3, over {self.episodes} rollouts of {ROLLOUT_DURATION_S:g} s, in rad² and (rad/s)². "
            "Where a row is not `deployable`, its fitted loop is unstable, which may cause the whole error."
        )
        return [
            ReportSection("Trajectory error", error_text, plot_gain_maps(groups, "error", split_label="training")),
            ReportSection("The fit", "Its position error on held-out samples.", plot_gain_maps(groups, "fit_mrad")),
        ]

    def _check_motions(self, arm: DriverArm) -> None:
        """Raise an `InputError` if the bridge would refuse a cell's gains, or if a path to a goal would collide."""
        for _, setup in self.iterate_cells():
            plan = arm.make_recording_plan(setup.law, Path("unused"))
            plan.build_runs()
        default_pose = self.setup.law.q0
        for seed in self.seed_range:
            goals = sample_goals(self.setup, self.episodes, seed)
            paths_between_goals = pairwise([*goals, goals[0]])  # the second variant starts from the last goal
            paths_to_default_pose = [(goal, default_pose) for goal in goals]
            for start, end in (*paths_between_goals, *paths_to_default_pose):
                plan.check_path(start, "the path to a goal", end)


def sample_goals(setup: Setup, goal_count: int, seed: int) -> Array:
    """Return joint goals [goal, joint] near the default pose, within the task's ranges."""
    lower, upper = np.array(list(setup.task.commands.ranges.values())).T
    offsets = np.random.default_rng(seed).uniform(-_MAX_GOAL_OFFSET_RAD, _MAX_GOAL_OFFSET_RAD, (goal_count, len(lower)))
    return (setup.law.q0 + offsets).clip(lower, upper)


def measure_transfer(run: Run, output_directory: Path) -> Metrics:
    """Identify the arm at one gain setting, and return the sim-to-real errors of each training variant."""
    assert run.task_argument is not None
    task_source = parse_task_argument(run.task_argument)
    setup = load_run_setup(run)
    seed = run.arguments["seed"]
    arm_options = run.arguments["arm"]
    has_driver = bool(arm_options["driver"])
    arm = _make_driver_arm(arm_options) if has_driver else SurrogateArm(setup.robot, setup.task, seed)

    bag_path = output_directory / "recording"
    arm.record_excitation(setup.law, bag_path)
    # On the surrogate, the study measures the cost of an implausible fit. A driver's arm never runs a policy from one.
    fit = fit_gain_settings(
        setup.robot,
        read_gain_settings(setup.robot, [bag_path]),
        output_directory / "fit",
        on_status=lambda _: None,
        require_plausible=has_driver,
    )
    goals = sample_goals(setup, run.arguments["episodes"], seed)
    metrics = {}
    for variant, randomise in _TRAINING_VARIANTS.items():
        fitted_options = make_setup(task_source, setup.robot, setup.action, fit=fit, randomise=randomise).options
        policy = train_run(run, load_setup(fitted_options, task_source), output_directory / variant).policy
        comparison = arm.compare_with_simulation(policy, goals, output_directory / variant)
        is_stable = compute_stability_mask(policy.robot, policy.law.kp, policy.law.kd, policy.meta.control_hz).all()
        metrics[variant] = {
            "error": float(comparison["error"]),
            "position_error": float(comparison["position_error"]),
            "oscillation": float(comparison["oscillation"]),
            "fit_mrad": 1000 * fit.error["check"].position_rms,
            "deployable": float(is_stable),
        }
    return metrics


_TRANSFER_JOB = Job("jointloop.studies.transfer:transfer", measure_transfer)


def _make_driver_arm(arm_options: dict[str, str]) -> DriverArm:
    return DriverArm(arm_options["robot"], arm_options["driver"], arm_options["address"])
