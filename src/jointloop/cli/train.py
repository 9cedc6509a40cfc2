"""The commands `jointloop train` and `jointloop env`."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from jointloop.cli.options import (
    TASK_FORMS_HELP,
    JsonOption,
    NamespaceOption,
    SeedOption,
    SimulatorOption,
    describe_registry_choices,
    parse_numbers,
)
from jointloop.cli.terminal import (
    get_process_start_time,
    print_result,
    print_status,
    show_training_progress,
)
from jointloop.errors import INTERRUPTED_EXIT_STATUS, InputError
from jointloop.learn.registry import ALGORITHMS
from jointloop.utils.signals import StopSignals

if TYPE_CHECKING:
    from jointloop.control.law import JointControlLaw
    from jointloop.envs.setup import Setup
    from jointloop.learn.train import TrainingResult
    from jointloop.model.robot import Robot

TASK_HELP = f"The task: {TASK_FORMS_HELP}."
FIT_HELP = "Train in the model that `jointloop fit` identified, at its PD gains."
TaskArgument = Annotated[str, Argument(help=TASK_HELP)]
RobotOption = Annotated[str | None, Option(help="A shipped robot, or a robot's YAML file.")]
ActionOption = Annotated[str | None, Option(help="An action space, one per joint, or the coefficients c1,c2,c3,c4.")]
GainOption = Annotated[str | None, Option(help="One value, or one per joint, separated by commas.")]
_WORLDS_HELP = "The number of parallel environments."


def train_policy(
    task: TaskArgument,
    output_directory: Annotated[Path, Option("--out", help="The run's directory. It is never overwritten.")],
    robot: RobotOption = None,
    locked: Annotated[
        list[str] | None,
        Option("--lock", metavar="JOINTS=POSITION", help="Fix the joints that match a pattern at a position."),
    ] = None,
    action: ActionOption = None,
    kp: GainOption = None,
    kd: GainOption = None,
    action_scale: GainOption = None,
    fit: Annotated[Path | None, Option(help=FIT_HELP)] = None,
    randomise: Annotated[
        bool, Option("--randomise", "--randomize", help="Randomise the parameters that a fit identifies by 10 %.")
    ] = False,
    rate_hz: Annotated[float | None, Option(help="The policy rate.")] = None,
    control_hz: Annotated[
        float | None, Option(help="The rate of the joint law. At the policy rate, the torque is held for each step.")
    ] = None,
    physics_hz: Annotated[float | None, Option(help="The physics rate of the training model.")] = None,
    num_envs: Annotated[int | None, Option("--worlds", help=_WORLDS_HELP)] = None,
    weights: Annotated[
        list[str] | None,
        Option("--reward", metavar="TERM=WEIGHT", help="The weight of a reward term, by its name in config.yaml."),
    ] = None,
    thorough: Annotated[
        bool, Option("--thorough", help="Use the task's long training configuration: over 20 CPU minutes.")
    ] = False,
    algo: Annotated[
        str | None, Option(help=f"The algorithm: {describe_registry_choices(ALGORITHMS)}. Default: ppo.")
    ] = None,
    preset: Annotated[
        Literal["thesis", "quick"] | None,
        Option(help="The hyperparameters of the DyRET thesis, or reduced ones for a paper's task."),
    ] = None,
    init_like: Annotated[
        str | None, Option(metavar="SPACE", help="Initialise the actor by imitating that space's untrained policy.")
    ] = None,
    sim: SimulatorOption = None,
    env_node: Annotated[
        str | None, Option(metavar="NODE", help="Train through this env_node, with its options.")
    ] = None,
    device: Annotated[
        Literal["cpu", "cuda"] | None, Option(help="The networks' device; cpu by default. Physics runs on the CPU.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="The random seed; 0 by default.")] = None,
    steps: Annotated[
        int | None, Option(min=1, help="The total environment steps, including those of a resumed run.")
    ] = None,
    seconds: Annotated[
        float | None, Option(help="The time limit of the whole command, including start-up and export.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out, with its options.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Train a policy. Ctrl-C ends the run early and keeps it."""
    arguments = dict(locals())
    start_time = get_process_start_time()
    with StopSignals() as should_stop, contextlib.ExitStack() as stack:
        from jointloop.learn.checkpoint import load_checkpoint
        from jointloop.learn.resume import resolve_algorithm_config, resolve_setup

        overrides = _parse_setup_overrides(arguments)
        stored_config = load_checkpoint(output_directory)[0].recipe if resume else None
        remote_env = None
        if env_node:
            from jointloop.nodes.env_client import RosVectorEnv

            print_status(f"waiting for {env_node}")
            remote_env = RosVectorEnv(env_node, should_stop=should_stop, owns_process=True, task=task)
            stack.callback(remote_env.close)
            if num_envs not in (None, remote_env.num_envs):
                raise InputError(f"--worlds is {num_envs}, but {env_node} has {remote_env.num_envs} worlds; omit it")

        setup = resolve_setup(task, overrides, stored_config or (remote_env.setup.options if remote_env else None))
        algorithm_config = resolve_algorithm_config(setup.task, algo, preset, stored_config)
        if num_envs is not None:
            algorithm_config = algorithm_config.changed(worlds=num_envs)
        if stored_config:
            init_like = init_like or stored_config.init_like
            seed = stored_config.seed if seed is None else seed
        print_setup_notes(setup)

        from jointloop.learn.train import train

        with show_training_progress() as on_progress:
            result = train(
                setup,
                output_directory,
                algo=algorithm_config,
                init_like=init_like,
                seed=seed or 0,
                steps=steps,
                seconds=seconds,
                resume=resume,
                device=device,
                env=remote_env,
                start_time=start_time,
                should_stop=should_stop,
                on_progress=on_progress,
            )
    _print_training_result(result, output_directory, as_json)
    if should_stop():
        print_status("stopped early; add --resume to continue")
        raise typer.Exit(INTERRUPTED_EXIT_STATUS)


def serve_env(
    task: TaskArgument,
    sim: SimulatorOption = None,
    worlds: Annotated[int, Option(help=_WORLDS_HELP)] = 1,
    robot: RobotOption = None,
    action: ActionOption = None,
    kp: GainOption = None,
    kd: GainOption = None,
    action_scale: GainOption = None,
    seed: SeedOption = 0,
    namespace: NamespaceOption = "",
) -> None:
    """Serve a task to external training code as the ROS 2 node env_node, until Ctrl-C."""
    arguments = dict(locals())
    from jointloop.bringup.node_parameters import EnvParameters
    from jointloop.nodes import env_node, ros

    overrides = {name: arguments[name] for name in EnvParameters.model_fields if arguments.get(name) is not None}
    parameters = EnvParameters.parse(overrides | parse_gains(kp, kd, action_scale), "env")
    with StopSignals() as should_stop, ros.open_node("env_node", namespace or None, ros.DEFAULT_ROS_ARGUMENTS) as node:
        env_node.serve_environment(node, parameters, should_stop)


def parse_gains(kp: str | None, kd: str | None, action_scale: str | None) -> dict[str, Any]:
    """Return the given ones of `--kp`, `--kd` and `--action-scale` as fields of an `ActionSpace`."""
    gains = {
        "kp": parse_numbers("--kp", kp),
        "kd": parse_numbers("--kd", kd),
        "scale": parse_numbers("--action-scale", action_scale),
    }
    return {name: values for name, values in gains.items() if values is not None}


def print_setup_notes(setup: "Setup") -> None:
    """Print the robot's note, the adjustments to the action space, and a warning for unstable gains."""
    if setup.robot.note:
        print_status(f"note: {setup.robot.display_name}")
    for adjustment in setup.action.describe_adjustments(setup.robot):
        print_status(f"note: {adjustment}")
    warn_if_unstable(setup.robot, setup.law, setup.control_hz)


def warn_if_unstable(robot: "Robot", law: "JointControlLaw", control_hz: float) -> None:
    """Print a note if `deploy` would refuse the PD gains of `law` at `control_hz`."""
    from jointloop.control.stability import check_stability

    try:
        check_stability(robot, law.kp, law.kd, control_hz)
    except InputError as error:
        print_status(f"note: `deploy` will refuse this policy, since {error}")


def _parse_setup_overrides(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments of `make_setup` that the command line sets.

    Every parameter of `train_policy` that is named like a field of `EnvOptions` is forwarded.
    """
    from jointloop.envs.setup import EnvOptions
    from jointloop.model.fit import load_fit

    values = {name: arguments[name] for name in EnvOptions.model_fields if name != "task"}
    values["gains"] = parse_gains(arguments["kp"], arguments["kd"], arguments["action_scale"])
    values["locked"] = _parse_assignments("--lock", arguments["locked"], example="'*_ext1=-0.05'")
    values["weights"] = _parse_assignments("--reward", arguments["weights"], example="alive=2")
    if values["fit"] is not None:
        values["fit"] = load_fit(values["fit"])
    return {name: value for name, value in values.items() if value is not None and value is not False}


def _parse_assignments(option: str, assignments: list[str] | None, example: str) -> dict[str, float] | None:
    """Return the values of a repeated `NAME=NUMBER` option by name, or None if it is not given."""
    if not assignments:
        return None
    values = {}
    for assignment in assignments:
        name, _, number = assignment.rpartition("=")
        try:
            values[name] = float(number)
        except ValueError:
            raise InputError(f"{option} takes a name and a number, such as {example}, not {assignment!r}") from None
    return values


def _print_training_result(result: "TrainingResult", output_directory: Path, as_json: bool) -> None:
    if not result.steps:
        print_status("note: the run ended during start-up, so the policy is untrained")
    summary = {
        "steps": result.steps,
        "seconds": result.seconds,
        "steps_per_s": result.steps / (result.seconds or 1),
        "blown_up": result.blown_up,
        "policy": str(output_directory / "policy.onnx"),
        "report": str(output_directory / "report.html"),
    }
    print_result(summary, as_json)
