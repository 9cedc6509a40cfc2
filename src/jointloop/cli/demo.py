"""`jointloop demo`."""

import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from jointloop.cli.options import JsonOption, SeedOption
from jointloop.cli.terminal import print_result, print_status, show_training_progress
from jointloop.errors import INTERRUPTED_EXIT_STATUS
from jointloop.utils.signals import StopSignals


def run_demo(
    output_directory: Annotated[
        Path | None, Option("--out", help="The run directory. Default: a new one in ./runs.")
    ] = None,
    seed: SeedOption = 0,
    step_count: Annotated[
        int | None, Option("--steps", min=1, help="The number of training steps. Default: the task's.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a Go1, deploy it through the ROS 2 nodes on a simulated robot, and write a report."""
    from jointloop import demo

    output_directory = output_directory or Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    print_status(f"1/3 Training {demo.TASK_NAME} in {output_directory}")
    with StopSignals() as should_stop, show_training_progress() as on_progress:
        training = demo.train_demo_policy(output_directory, seed, step_count, on_progress, should_stop)
    if should_stop():
        raise typer.Exit(INTERRUPTED_EXIT_STATUS)
    result = demo.evaluate_and_deploy(training, output_directory, print_status)

    paths = {"policy": str(result.policy_path), "report": str(result.report_path)}
    if as_json:
        metrics = {"eval": result.evaluation_metrics, "ros": result.deployment_metrics}
        print_result({"steps": training.steps, "seconds": training.seconds, **metrics, **paths}, as_json)
        return
    for title, section in (result.metrics_by_title | {"Files": paths}).items():
        print(f"\n{title}")
        print_result(section, as_json)
