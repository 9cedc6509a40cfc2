"""The commands of system identification: `jointloop record`, `fit` and `compare`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from jointloop.cli.options import (
    AddressOption,
    ArmOption,
    DriverOption,
    JsonOption,
    NamespaceOption,
    PolicyArgument,
    StateTopicOption,
    TargetTopicOption,
    TimeSourceOption,
    parse_numbers,
)
from jointloop.cli.terminal import print_joint_result, print_joint_table, print_result, print_status
from jointloop.errors import INTERRUPTED_EXIT_STATUS
from jointloop.report.formatting import get_fit_metrics

if TYPE_CHECKING:
    from jointloop.model.fit import Fit

_RobotArgument = Annotated[str, Argument(metavar="ROBOT", help="A built-in robot, or a robot's YAML file.")]
_GainGridOption = Annotated[
    list[str] | None,
    Option(help="A PD gain: one value, or one per joint separated by commas. Repeat the option to record a grid."),
]
_CommandedGainOption = Annotated[
    str | None, Option(help="The commanded PD gain, if the recording lacks it: one value, or one per joint.")
]


def record_excitation(
    robot_source: _RobotArgument,
    driver: DriverOption,
    output_path: Annotated[
        str, Option("--out", metavar="BAG", help="The new bag. Repeat the command to resume a gain grid.")
    ],
    address: AddressOption = "",
    kp: _GainGridOption = None,
    kd: _GainGridOption = None,
    signal: Annotated[
        Literal["multisine", "chirp", "sine"],
        Option(help="The excitation signal. A sine identifies neither inertia nor delay."),
    ] = "multisine",
    amplitude: Annotated[
        float | None, Option(help="The peak offset of each joint. Default: 0.15, or less for a short or slow joint.")
    ] = None,
    duration_s: Annotated[
        float | None, Option("--seconds", help="The duration per gain setting. Default: 12, or 4 for the sine.")
    ] = None,
    pose: Annotated[
        str | None, Option(help="The joint positions at the centre of the motion. Default: the default pose.")
    ] = None,
    keep_out: Annotated[
        str | None, Option(help="A keep-out plane: a height in the base frame (0 for an arm), or nx,ny,nz,d.")
    ] = None,
    is_suspended: Annotated[
        bool, Option("--hanging", help="Confirm that a legged robot is suspended, with its base fixed.")
    ] = False,
    arm: ArmOption = False,
    namespace: NamespaceOption = "",
    as_json: JsonOption = False,
) -> None:
    """Excite a robot's joints through the bridge, and record them for system identification."""
    from jointloop.nodes.recording_session import run_recording_session
    from jointloop.sysid.plan import RecordingPlan

    options = {
        "robot": robot_source,
        "driver": driver,
        "out": output_path,
        "address": address,
        "kp": kp,
        "kd": kd,
        "signal": signal,
        "amplitude": amplitude,
        "seconds": duration_s,
        "pose": pose,
        "keep_out": keep_out,
        "hanging": is_suspended,
        "arm": arm,
        "namespace": namespace,
    }
    plan = RecordingPlan.parse({name: value for name, value in options.items() if value is not None}, "record")
    outcome = run_recording_session(plan, print_status)
    print_result({"bag": output_path, "settings": outcome.setting_count, "finished": outcome.is_finished}, as_json)
    if not outcome.is_finished:
        raise typer.Exit(INTERRUPTED_EXIT_STATUS)


def fit_parameters(
    robot_source: _RobotArgument,
    recordings: Annotated[list[Path], Argument(help="Bags, CSV files, or the directory of a gain grid.")],
    output_directory: Annotated[Path, Option("--out", help="The new directory for fit.json and report.html.")],
    kp: _CommandedGainOption = None,
    kd: _CommandedGainOption = None,
    held_out_recordings: Annotated[
        list[Path] | None, Option("--check", help="A held-out recording to measure the error on. Repeatable.")
    ] = None,
    state_topic: StateTopicOption = None,
    target_topic: TargetTopicOption = None,
    time_source: TimeSourceOption = None,
    method: Annotated[Literal["gauss-newton", "cma-es"], Option(help="The optimiser.")] = "gauss-newton",
    as_json: JsonOption = False,
) -> None:
    """Identify PD gains, armature, damping, friction and delay from recordings."""
    from jointloop.model.robot import load_robot
    from jointloop.sysid.fit import fit_recordings

    fit = fit_recordings(
        load_robot(robot_source),
        recordings,
        output_directory,
        kp=parse_numbers("--kp", kp),
        kd=parse_numbers("--kd", kd),
        check=held_out_recordings or (),
        state_topic=state_topic,
        target_topic=target_topic,
        time_source=time_source,
        method=method,
        on_status=print_status,
    )
    print_fit(fit, as_json)
    print_status(f"wrote {output_directory / 'fit.json'} and {output_directory / 'report.html'}")


def compare_with_simulation(
    policy_source: PolicyArgument,
    bags: Annotated[list[Path], Argument(help="Bags that `deploy` recorded with this policy.")],
    output_directory: Annotated[
        Path | None, Option("--out", help="The directory for the report. Default: a new one in ./runs.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the sim-to-real gap: rerun deployments in simulation, and compare the joint trajectories."""
    from jointloop.policy.file import load_policy
    from jointloop.sysid.compare import compare_deployments

    if output_directory is None:
        now = datetime.now()
        output_directory = Path("runs", f"compare-{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}")
    result = compare_deployments(load_policy(policy_source), bags, output_directory)
    if as_json:
        print_result(result, as_json)
    else:
        print_joint_result(result)


def print_fit(fit: "Fit", as_json: bool) -> None:
    """Print the notes of `fit` to standard error, and its errors and parameters to standard output."""
    for note in fit.notes:
        print_status(f"note: {note}")
    if as_json:
        print(fit.model_dump_json())
        return
    print_result(get_fit_metrics(fit), as_json)
    print_joint_table(fit.joints, fit.parameters.model_dump(exclude={"delay_s"}))
