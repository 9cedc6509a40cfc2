"""`jointloop bench`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from jointloop.cli.options import JsonOption
from jointloop.cli.terminal import print_result, print_status, print_table
from jointloop.errors import InputError
from jointloop.report.formatting import format_table


def run_benchmark(
    benchmark: Annotated[
        Literal["walk", "features", "learner", "bridge", "fit", "gazebo"],
        Argument(help="The benchmark to run. docs/benchmarks.md describes each."),
    ] = "walk",
    seed_count: Annotated[
        int, Option("--seeds", min=1, max=100, help="walk: the number of runs, each with a new random seed.")
    ] = 1,
    feature_names: Annotated[
        list[str] | None, Option("--only", metavar="FEATURE", help="features: measure only this one. Repeatable.")
    ] = None,
    duration_s: Annotated[
        float, Option("--seconds", min=2, max=3600, help="bridge: the duration of each deployment.")
    ] = 60.0,
    recording: Annotated[Path | None, Option(help="fit: the recording to fit. It must contain its PD gains.")] = None,
    held_out_recordings: Annotated[
        list[Path] | None, Option("--check", help="fit: a held-out recording to measure the error on. Repeatable.")
    ] = None,
    robot: Annotated[str, Option(help="fit: the recorded robot.")] = "fr3",
    as_json: JsonOption = False,
) -> None:
    """Measure performance against a baseline in the same run. Keep the machine idle meanwhile."""
    match benchmark:
        case "features":
            from jointloop.bench.features import run_feature_benchmarks

            rows = run_feature_benchmarks(feature_names or (), print_status)
            if not as_json:
                print_table(format_table(rows))
                return
            result = {"rows": rows}
        case "walk":
            from jointloop.bench.walk import run_walk_benchmark

            result = run_walk_benchmark(seed_count, print_status)
        case "learner":
            from jointloop.bench.learner import run_learner_benchmark

            result = run_learner_benchmark(print_status)
        case "gazebo":
            from jointloop.bench.gazebo import run_gazebo_benchmark

            result = run_gazebo_benchmark(print_status)
        case "fit":
            from jointloop.bench.fit import run_fit_benchmark

            if recording is None:
                raise InputError(
                    "`bench fit` needs --recording; `jointloop record fr3 --driver mujoco --signal sine` makes one"
                )
            result = run_fit_benchmark(robot, recording, held_out_recordings or (), print_status)
        case "bridge":
            from jointloop.bench.bridge import run_bridge_benchmark

            result = run_bridge_benchmark(duration_s, print_status)
    print_result(result, as_json)
