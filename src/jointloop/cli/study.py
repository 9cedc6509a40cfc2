"""The commands `jointloop study` and `jointloop tune`."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from jointloop.cli.options import JsonOption, SimulatorOption
from jointloop.cli.terminal import (
    print_result,
    print_status,
    print_table,
    show_progress_bar,
)
from jointloop.cli.train import FIT_HELP, TASK_HELP, ActionOption, GainOption, RobotOption, TaskArgument
from jointloop.errors import INTERRUPTED_EXIT_STATUS, InputError, JointloopError, join_names
from jointloop.report.formatting import format_table
from jointloop.utils.scheduling import get_cpu_count
from jointloop.utils.signals import StopSignals

if TYPE_CHECKING:
    from jointloop.studies.runner.scheduler import Pool, Progress
    from jointloop.studies.study import Study

_LIST_OPTIONS = {"algos", "spaces", "rates", "c1", "c2", "c3", "c4", "kp", "kd", "sigmas"}
"""The options whose text is a comma-separated list."""

_CoefficientGridOption = Annotated[str | None, Option(help="sweep: this coefficient's values, separated by commas.")]
_GainGridOption = Annotated[str | None, Option(help="The gain studies: this gain's values, separated by commas.")]
_OutputDirectoryOption = Annotated[
    Path | None, Option("--out", help="The output directory, by default runs/NAME-TASK. The same command resumes.")
]
_FirstSeedOption = Annotated[int | None, Option(help="The first random seed; 0 by default.")]
_TrialsOption = Annotated[int | None, Option(help="The trials of the search at each gain setting; 16 by default.")]
_RayAddressOption = Annotated[str | None, Option(help="Run on this existing Ray cluster: HOST:PORT, or auto.")]
_WorkersOption = Annotated[
    int | None, Option("--workers", min=1, max=1024, help="The number of parallel runs; by default one per core.")
]
_DryRunOption = Annotated[bool, Option("--dry-run", help="Only print the number of runs and the expected time.")]


def run_study(
    name: Annotated[str, Argument(help="A study from `jointloop list`.")],
    task: Annotated[str | None, Argument(help=f"{TASK_HELP} dyret and the gain studies have a default.")] = None,
    output_directory: _OutputDirectoryOption = None,
    seeds: Annotated[
        int | None, Option(help="The runs of each setting; 3 by default, or 1 for shaping and transfer.")
    ] = None,
    first_seed: _FirstSeedOption = None,
    steps: Annotated[int | None, Option(help="The environment steps of each training.")] = None,
    algos: Annotated[str | None, Option(help="dyret: the algorithms, separated by commas.")] = None,
    preset: Annotated[Literal["thesis"] | None, Option(help="dyret: use the hyperparameters of the thesis.")] = None,
    full: Annotated[bool, Option("--full", help="Use the paper's grid, networks and step count.")] = False,
    spaces: Annotated[str | None, Option(help="explore, init, capacity, timing, advise: the action spaces.")] = None,
    c1: _CoefficientGridOption = None,
    c2: _CoefficientGridOption = None,
    c3: _CoefficientGridOption = None,
    c4: _CoefficientGridOption = None,
    rates: Annotated[str | None, Option(help="timing: the policy rates in Hz, separated by commas.")] = None,
    seconds: Annotated[float | None, Option(help="advise: the time budget; 300 by default.")] = None,
    kp: _GainGridOption = None,
    kd: _GainGridOption = None,
    episodes: Annotated[
        int | None, Option(help="cloning, noise: the number of demonstrations. transfer: that of rollouts.")
    ] = None,
    head: Annotated[str | None, Option(help="cloning: the model, which is regression, vae or diffusion.")] = None,
    relative: Annotated[
        bool, Option("--relative", help="cloning: predict targets relative to the measured joint positions.")
    ] = False,
    sigmas: Annotated[
        str | None, Option(help="noise: the standard deviations in radians, separated by commas.")
    ] = None,
    trials: _TrialsOption = None,
    driver: Annotated[str | None, Option(help="transfer: use the arm behind this driver, not one in Gazebo.")] = None,
    address: Annotated[str | None, Option(help="transfer: the driver's address.")] = None,
    arm: Annotated[bool, Option("--arm", help="transfer: move a real arm, once the checks pass.")] = False,
    robot: RobotOption = None,
    sim: SimulatorOption = None,
    ray_address: _RayAddressOption = None,
    worker_count: _WorkersOption = None,
    dry_run: _DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run one of the papers' experiments in parallel, and write a table and a report."""
    arguments = dict(locals())
    from jointloop.studies.registry import STUDIES

    _execute_study(STUDIES.load(arguments.pop("name")), **arguments)


def tune_task(
    task: TaskArgument,
    output_directory: _OutputDirectoryOption = None,
    robot: RobotOption = None,
    action: ActionOption = None,
    kp: GainOption = None,
    kd: GainOption = None,
    fit: Annotated[str | None, Option(help=FIT_HELP)] = None,
    trials: _TrialsOption = None,
    batch: Annotated[int | None, Option(help="The number of trials that are proposed at once; 4 by default.")] = None,
    steps: Annotated[
        int | None, Option(help="The environment steps of each training; by default a third of the task's.")
    ] = None,
    seeds: Annotated[int | None, Option(help="The trainings of each trial; 1 by default.")] = None,
    first_seed: _FirstSeedOption = None,
    ray_address: _RayAddressOption = None,
    worker_count: _WorkersOption = None,
    dry_run: _DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Search action scales and reward weights for given PD gains, and print the best as a `train` command."""
    arguments = dict(locals())
    from jointloop.studies.tune import TuneStudy

    _execute_study(TuneStudy, **arguments)


def _execute_study(
    study_class: "type[Study]",
    output_directory: Path | None,
    worker_count: int | None,
    ray_address: str | None,
    dry_run: bool,
    as_json: bool,
    **study_options: Any,
) -> None:
    study = _parse_study(study_class, study_options)
    output_directory = output_directory or Path("runs", f"{study.NAME}-{study.task_name}")
    if dry_run:
        print_result(study.preview(output_directory, worker_count), as_json)
        return

    pool = _make_pool(ray_address, worker_count)  # before `StopSignals`, because Ray installs its own signal handler
    with (
        contextlib.redirect_stdout(sys.stderr),  # Ray prints status messages
        StopSignals() as should_stop,
        _show_study_progress() as on_progress,
    ):
        summary = study.run(output_directory, pool, on_progress, should_stop)
    if as_json:
        print_result(summary, as_json)
    else:
        print_table(format_table(summary["table"]))
        print()
        print_result(summary["findings"] | {"csv": summary["csv"], "report": summary["report"]}, as_json)
    if should_stop():
        print_status("stopped early; the same command continues")
        raise typer.Exit(INTERRUPTED_EXIT_STATUS)
    if failures := summary["failed"]:
        raise JointloopError(f"{len(failures)} of {summary['runs']} runs failed; the same command retries them")


def _parse_study(study_class: "type[Study]", options: dict[str, Any]) -> "Study":
    """Return the study with those `options` that the command line sets."""
    fields = {name: value for name, value in options.items() if value is not None and value is not False}
    unsupported_flags = [f"--{name.replace('_', '-')}" for name in fields if name not in study_class.model_fields]
    if unsupported_flags:
        raise InputError(f"the study {study_class.NAME} takes no {join_names(unsupported_flags)}")
    for name in fields.keys() & _LIST_OPTIONS:
        fields[name] = [item.strip() for item in fields[name].split(",")]
    return study_class.parse(fields, f"study {study_class.NAME}")


def _make_pool(ray_address: str | None, worker_count: int | None) -> "Pool":
    if ray_address:
        from jointloop.studies.runner.ray_pool import RayPool

        return RayPool(ray_address, worker_count)
    from jointloop.studies.runner.local_pool import LocalPool

    return LocalPool(worker_count or get_cpu_count())


@contextlib.contextmanager
def _show_study_progress() -> Iterator[Callable[["Progress"], None]]:
    """Yield a callback that updates a progress bar, or prints a line for each run where no bar is shown."""
    with show_progress_bar() as update_bar:

        def on_progress(progress: "Progress") -> None:
            minutes, seconds = divmod(round(progress.remaining_s), 60)
            status = f"{progress.completed_count} of {progress.total_count} runs, about {minutes}:{seconds:02} left"
            is_bar_shown = update_bar(progress.completed_count / progress.total_count, status)
            for result in progress.new_results:
                if result.error:
                    print_status(f"{result.run.name} failed: {result.error}")
                elif not is_bar_shown:
                    print_status(f"{result.run.name} took {result.seconds:.0f} s; {status}")

        yield on_progress
