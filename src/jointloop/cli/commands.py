"""The table of commands, and the function that dispatches to one of them."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from jointloop import __version__
from jointloop.cli import bench, demo, deploy, imitation, play, policies, registries, robots, study, sysid, train
from jointloop.errors import InputError, convert_os_errors

_MODULES_BY_EXTRA = {
    "train": ("torch",),
    "learners": ("stable_baselines3", "sb3_contrib", "neat"),
    "ray": ("ray",),
    "tune": ("optuna",),
    "sim": ("mujoco", "onnx", "gymnasium", "matplotlib", "jinja2", "markupsafe", "cma", "scipy", "trimesh", "xacro"),
    "play": ("viser", "av"),
    "ros": ("rclpy", "geometry_msgs", "sensor_msgs", "std_msgs"),
    "bench": ("rsl_rl", "tensordict"),
}
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "list": registries.list_names,
    "new-robot": robots.import_robot,
    "train": train.train_policy,
    "distill": imitation.distill_policy,
    "retarget": imitation.retarget_demonstrations,
    "clone": imitation.clone_demonstrations,
    "tune": study.tune_task,
    "env": train.serve_env,
    "eval": policies.evaluate_policy,
    "play": play.play_policy,
    "record": sysid.record_excitation,
    "fit": sysid.fit_parameters,
    "compare": sysid.compare_with_simulation,
    "inspect": policies.inspect_file,
    "import": policies.import_network,
    "deploy": deploy.deploy_policy,
    "emulate": deploy.emulate_robot,
    "controllers": deploy.write_controller_config,
    "world": deploy.write_gazebo_world,
    "study": study.run_study,
    "bench": bench.run_benchmark,
}

app = typer.Typer(
    help="Train a robot's control policy on the CPU, and deploy it at 1 kHz through ROS 2.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command_name, command_function in _COMMANDS.items():
    # Errors are converted inside the command, because typer exits on a `BrokenPipeError` without a message.
    app.command(command_name)(convert_os_errors()(command_function))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"jointloop {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def run_command() -> None:
    """Run the command that `sys.argv` names."""
    # The matrices are small, and a BLAS thread pool would spin against MuJoCo's threads and the bridge's loop.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Garbage collections over torch's imported objects cost a second, most of it at exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if sys.argv[1:] == ["list"]:  # typer would import pydantic to parse no option, which takes 50 % longer
        registries.list_names()
        return
    try:
        app(prog_name="jointloop")
    except ModuleNotFoundError as error:
        advice = _get_installation_advice(error.name or "")
        if advice is None:
            raise
        raise InputError(f"this command needs {error.name}: {advice}") from error


def _get_installation_advice(module_name: str) -> str | None:
    """Return how to install a missing module, or None if it is not an optional dependency."""
    if module_name.startswith("gz"):
        return "install Gazebo 10 as docs/install.md describes"
    for extra, module_names in _MODULES_BY_EXTRA.items():
        if module_name in module_names:
            advice = f"install jointloop with its `{extra}` extra"
            return f"source ROS 2 Jazzy, or {advice}" if extra == "ros" else advice
    return None
