"""The workflow of `jointloop record`: validate a plan, then excite the robot and record it from a ROS node."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jointloop.errors import InputError
from jointloop.nodes import excitation_recorder, ros
from jointloop.sysid.plan import RecordingPlan
from jointloop.sysid.record_output import open_grid, reserve_recording
from jointloop.utils.signals import StopSignals


class RecordingOutcome(NamedTuple):
    setting_count: int
    """The number of gain settings in the plan."""
    is_finished: bool
    """False if a stop signal ended the recording early."""


def run_recording_session(plan: RecordingPlan, on_status: Callable[[str], None]) -> RecordingOutcome:
    """Record `plan` to `plan.out`. On hardware, a plan without `arm` is validated and then raises an `InputError`."""
    with reserve_recording(Path(plan.out), on_status):
        runs = plan.build_runs()
        open_grid(plan, runs)
        if plan.is_hardware and not plan.arm:
            duration_s = sum(run.duration_s for run in runs)
            raise InputError(f"the motion passes its checks; add --arm to move the robot for {duration_s:g} s")
        with (
            StopSignals() as should_stop,
            ros.open_node("recorder", plan.namespace or None, ros.DEFAULT_ROS_ARGUMENTS) as node,
        ):
            is_finished = excitation_recorder.record_plan(plan, runs, node, on_status, should_stop)
    return RecordingOutcome(len(runs), is_finished)
