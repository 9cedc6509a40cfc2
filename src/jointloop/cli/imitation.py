"""The commands of imitation learning: `jointloop distill`, `retarget` and `clone`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from jointloop.cli.options import (
    TASK_FORMS_HELP,
    JsonOption,
    PolicyArgument,
    SeedOption,
    StateTopicOption,
    TargetTopicOption,
    TaskOption,
    TimeSourceOption,
    parse_numbers,
)
from jointloop.cli.terminal import print_columns, print_result, print_status, show_progress_bar
from jointloop.cli.train import ActionOption, GainOption, RobotOption, parse_gains, print_setup_notes, warn_if_unstable
from jointloop.utils import files, outputs

if TYPE_CHECKING:
    from jointloop.demonstrations.datasets import DatasetOptions
    from jointloop.recording.clocks import TimeSource

_PolicyOutputOption = Annotated[Path, Option("--out", help="A new .onnx file, or a new directory for policy.onnx.")]
_DemonstratedTaskOption = Annotated[
    str | None,
    Option(
        "--task",
        metavar="TASK",
        help=f"The demonstrated task: {TASK_FORMS_HELP}. Without a task, only the joint data is used.",
    ),
]
_IgnoreOption = Annotated[
    list[str] | None,
    Option("--ignore", help="A camera, gripper or joint of the recordings to exclude. Repeatable; * is a wildcard."),
]


def distill_policy(
    teacher_source: PolicyArgument,
    output_path: _PolicyOutputOption,
    action: ActionOption = None,
    kp: GainOption = None,
    kd: GainOption = None,
    action_scale: GainOption = None,
    task_argument: TaskOption = None,
    seed: SeedOption = 0,
    sample_count: Annotated[
        int, Option("--samples", min=10_000, max=5_000_000, help="The number of samples from the teacher.")
    ] = 150_000,
    as_json: JsonOption = False,
) -> None:
    """Distil a policy into a student with another action space or other PD gains, and evaluate both."""
    from jointloop.evaluation.runtime import get_policy_task
    from jointloop.learn.imitation import distillation
    from jointloop.learn.imitation.evaluation import MAX_RETURN_LOSS_FRACTION, compare_student_with_teacher
    from jointloop.policy.file import load_policy

    with _reserve_policy_path(output_path) as policy_path:
        teacher = load_policy(teacher_source)
        task = get_policy_task(teacher, task_argument)
        action_space = distillation.resolve_student_action(teacher, task, action, parse_gains(kp, kd, action_scale))
        print_setup_notes(distillation.make_student_setup(teacher, action_space, task))
        student = distillation.distill_policy(teacher, action_space, seed, sample_count, task)
        files.write_bytes(policy_path, student.model)

    comparison = compare_student_with_teacher(student, teacher, task)
    if comparison.is_student_worse:
        print_status(
            f"note: the student loses over {100 * MAX_RETURN_LOSS_FRACTION:g} % of the return; "
            "its action space may not suit the task at this rate and delay"
        )
    metrics_by_role = {"student": comparison.student_metrics, "teacher": comparison.teacher_metrics}
    if as_json:
        print_result({**metrics_by_role, "kept": comparison.return_ratio, "policy": str(policy_path)}, as_json)
        return
    print_columns(metrics_by_role)
    print(f"\n{policy_path}")


def retarget_demonstrations(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Bags or CSV files, a policy, or `expert`.")],
    output_directory: Annotated[Path, Option("--out", help="The new directory for the dataset.")],
    task_argument: _DemonstratedTaskOption = None,
    robot: RobotOption = None,
    kp: GainOption = None,
    kd: GainOption = None,
    rate_hz: Annotated[float, Option(min=1, max=1000, help="The rate of the position targets.")] = 50.0,
    episode_count: Annotated[
        int, Option("--episodes", min=1, max=2000, help="The number of episodes from a policy or the expert.")
    ] = 100,
    gravity: Annotated[
        Literal["included", "excluded"] | None,
        Option(help="Whether the recorded torques include gravity compensation. Default: inferred from them."),
    ] = None,
    state_topic: StateTopicOption = None,
    target_topic: Annotated[
        str | None, Option(help="The bag's topic with the commanded torques. Default: the measured efforts.")
    ] = None,
    time_source: TimeSourceOption = None,
    ignored_names: _IgnoreOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Convert torque demonstrations into position targets for given PD gains and a given rate."""
    from jointloop.demonstrations import datasets

    topics = (state_topic, target_topic)
    options = _parse_dataset_options(task_argument, robot, kp, kd, topics, time_source, ignored_names)
    with outputs.stage_directory(output_directory) as staging_directory:
        dataset = datasets.read_torque_dataset(sources, options, gravity, episode_count, seed, print_status)
        warn_if_unstable(dataset.robot, dataset.law, dataset.robot.control_hz)
        metrics = datasets.write_retargeted_dataset(dataset, rate_hz, staging_directory, sources)
    print_result(metrics | {"bags": str(output_directory)}, as_json)


def clone_demonstrations(
    sources: Annotated[
        list[Path], Argument(metavar="DEMONSTRATIONS...", help="Datasets from `retarget`, bags or CSV files.")
    ],
    output_path: _PolicyOutputOption,
    head: Annotated[Literal["regression", "vae", "diffusion"], Option(help="The policy's action head.")] = "vae",
    history_length: Annotated[int, Option("--history", help="The number of steps in the observation history.")] = 10,
    chunk_size: Annotated[int, Option("--chunk", help="The number of actions that one inference predicts.")] = 10,
    is_relative: Annotated[
        bool, Option("--relative", help="Predict targets relative to the current joint positions.")
    ] = False,
    update_count: Annotated[int, Option("--updates", help="The number of gradient steps, of 256 samples each.")] = 3000,
    task_argument: _DemonstratedTaskOption = None,
    robot: RobotOption = None,
    kp: GainOption = None,
    kd: GainOption = None,
    rate_hz: Annotated[
        float | None, Option(min=1, max=1000, help="The policy rate, for your own recordings. Default: 50.")
    ] = None,
    state_topic: StateTopicOption = None,
    target_topic: TargetTopicOption = None,
    time_source: TimeSourceOption = None,
    ignored_names: _IgnoreOption = None,
    seed: Annotated[int, Option(help="The random seed.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Train a policy by behaviour cloning on position-control demonstrations, and evaluate it if it has a task."""
    from jointloop.demonstrations import datasets
    from jointloop.envs.algorithm_config import BehaviorCloningConfig
    from jointloop.learn.imitation.evaluation import evaluate_cloned_policy

    hyperparameters = {
        "head": head,
        "history": history_length,
        "chunk": chunk_size,
        "relative": is_relative,
        "updates": update_count,
        "seed": seed,
    }
    config = BehaviorCloningConfig.parse(hyperparameters, "clone")
    topics = (state_topic, target_topic)
    options = _parse_dataset_options(task_argument, robot, kp, kd, topics, time_source, ignored_names)
    with _reserve_policy_path(output_path) as policy_path:
        dataset = datasets.read_target_dataset(sources, options, rate_hz, print_status)
        warn_if_unstable(dataset.robot, dataset.law, dataset.robot.control_hz)
        # This import loads torch, so it follows the checks of the dataset.
        from jointloop.learn.imitation.behavior_cloning import clone_behavior

        with show_progress_bar() as update_bar:
            result = clone_behavior(
                dataset.demonstrations,
                dataset.robot,
                dataset.law,
                dataset.task,
                config,
                lambda fraction: update_bar(fraction, head),
            )
        files.write_bytes(policy_path, result.policy.model)
    metrics = {**result.metrics, **evaluate_cloned_policy(result.policy, dataset.task, seed)}
    print_result({"demonstrations": len(dataset.demonstrations), **metrics, "policy": str(policy_path)}, as_json)


def _parse_dataset_options(
    task_argument: str | None,
    robot: str | None,
    kp: str | None,
    kd: str | None,
    topics: tuple[str | None, str | None],
    time_source: "TimeSource | None",
    ignored_names: list[str] | None,
) -> "DatasetOptions":
    """Return the options of `retarget` and `clone` that describe the recordings."""
    from jointloop.demonstrations.datasets import DatasetOptions

    kp_values = parse_numbers("--kp", kp)
    kd_values = parse_numbers("--kd", kd)
    return DatasetOptions(task_argument, robot, kp_values, kd_values, topics, time_source, tuple(ignored_names or ()))


@contextlib.contextmanager
def _reserve_policy_path(output_path: Path) -> Iterator[Path]:
    """Reserve `output_path`, which is an .onnx file or a directory for policy.onnx, and yield the policy's path."""
    if output_path.suffix == ".onnx":
        with outputs.reserve_file(output_path):
            yield output_path
    else:
        with outputs.reserve_directory(output_path):
            yield output_path / "policy.onnx"
