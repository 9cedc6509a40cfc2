"""Load the demonstrations that a user names, together with their robot, task and PD gains."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

from jointloop import __version__
from jointloop.control.law import JointControlLaw
from jointloop.demonstrations.expert import build_expert_policy
from jointloop.demonstrations.retargeting import (
    GravityConvention,
    build_position_law,
    build_target_demonstration,
    build_torque_demonstration,
    retarget_and_replay,
)
from jointloop.demonstrations.rollouts import get_demonstration_inputs, record_demonstrations
from jointloop.envs.task import Task
from jointloop.errors import InputError, JointloopError, join_names
from jointloop.evaluation.runtime import get_policy_task
from jointloop.model.robot import Robot, load_robot
from jointloop.policy.file import Policy, load_policy
from jointloop.policy.pretrained import PRETRAINED_DIRECTORY, is_policy_source, list_pretrained_policies
from jointloop.recording.bag_schema import GOAL_INPUT
from jointloop.recording.channels import Channels, CommandSignal, Provenance, read_channels
from jointloop.recording.checks import check_signals, unwrap_angles
from jointloop.recording.clocks import TimeSource
from jointloop.recording.demonstration import Demonstration, DemonstrationSet, load_demonstration_set
from jointloop.recording.series import describe_topics, strip_directories
from jointloop.recording.unused_signals import require_ignored
from jointloop.tasks.registry import TASKS, TaskSource, find_task, parse_task_argument
from jointloop.tasks.setup_factory import make_setup, resolve_task_and_robot
from jointloop.utils.arrays import Vector, to_vector

_EXPERT_SOURCE = "expert"
_DEFAULT_RATE_HZ = 50.0


@dataclass(frozen=True)
class Dataset:
    demonstrations: list[Demonstration]
    robot: Robot
    law: JointControlLaw
    """The position control law under which the targets apply, or to which the torques are to be retargeted."""
    task: Task | None


@dataclass(frozen=True)
class DatasetOptions:
    """The options of `retarget` and `clone` that describe the recordings."""

    task: str | None = None
    """A task's name, `FILE.py[:NAME]` or `module:NAME`."""
    robot: str | None = None
    kp: Vector | None = None
    kd: Vector | None = None
    topics: tuple[str | None, str | None] = (None, None)
    """The state topic and the target topic."""
    time_source: TimeSource | None = None
    ignore: tuple[str, ...] = ()
    """The name patterns of the cameras, grippers and other joints that the result may lack."""

    @cached_property
    def task_source(self) -> str | TaskSource | None:
        """The name in `task`, or the object to which it refers. A user's file runs only once."""
        return parse_task_argument(self.task) if self.task else None

    def create_empty_dataset(self) -> Dataset:
        """Return a dataset with the robot, law and task of these options."""
        task = None
        if self.task_source:
            robot = make_setup(self.task_source, self.robot).robot
            task, _ = resolve_task_and_robot(self.task_source, robot)
        elif self.robot:
            robot = load_robot(self.robot)
        else:
            raise InputError("the robot of the recordings is unknown; give --task or --robot")
        return Dataset([], robot, build_position_law(robot, self.kp, self.kd), task)


def load_demonstrator(task: Task) -> Policy:
    """Return the scripted expert of `task`, or else its pretrained policy."""
    if task.expert is None and task.name in list_pretrained_policies():
        return load_policy(PRETRAINED_DIRECTORY / f"{task.name}.onnx")
    return build_expert_policy(task)


def collect_successful_demonstrations(policy: Policy, task: Task, episodes: int, seed: int) -> list[Demonstration]:
    """Simulate `episodes` episodes of `policy`, and return those that succeed, with their torques."""
    demonstrations, has_succeeded = record_demonstrations(policy, task, episodes, seed)
    if not has_succeeded.any():
        raise JointloopError(f"the demonstrator succeeds in none of {episodes} episodes of {task.name}")
    return list(compress(demonstrations, has_succeeded))


def read_torque_dataset(
    sources: Sequence[str],
    options: DatasetOptions,
    gravity: GravityConvention | None,
    episodes: int,
    seed: int,
    on_status: Callable[[str], None],
) -> Dataset:
    """Return demonstrations with torques, from bags and CSV files, or from `episodes` of one policy or `expert`."""
    if any(source == _EXPERT_SOURCE or is_policy_source(source) for source in sources):
        if len(sources) > 1 or options.robot:
            raise InputError("a policy or the expert must be the only source, and has its own robot; omit --robot")
        dataset = _simulate_dataset(sources[0], options, episodes, seed)
        on_status(f"the demonstrator succeeds in {len(dataset.demonstrations)} of {episodes} episodes")
        return dataset

    dataset = options.create_empty_dataset()
    robot = dataset.robot
    source_by_convention = {}
    for channels in _read_checked_channels([Path(source) for source in sources], dataset, "effort", options, on_status):
        demonstration, convention = build_torque_demonstration(channels, robot, gravity)
        source_by_convention[convention] = channels.source
        dataset.demonstrations.append(demonstration)
    if len(source_by_convention) > 1:
        raise InputError(
            f"gravity seems included in {source_by_convention['included']} and not in "
            f"{source_by_convention['excluded']}; give --gravity"
        )
    compensation = "adds it" if robot.cancels_gravity else "does not add it"
    on_status(f"gravity is {convention} in the recorded torques, and {robot.name} {compensation}")
    return dataset


def write_retargeted_dataset(
    dataset: Dataset, rate_hz: float, output_directory: Path, sources: Sequence[str]
) -> dict[str, Any]:
    """Retarget `dataset`, write it as a set into the reserved `output_directory`, and return the metrics."""
    result = retarget_and_replay(dataset.demonstrations, dataset.robot, dataset.law, rate_hz, dataset.task)
    if not result.demonstrations:
        raise JointloopError(
            f"none of the {len(dataset.demonstrations)} demonstrations succeeds in replay at these gains and "
            f"{rate_hz:g} Hz"
        )
    source_names = [strip_directories(source) for source in sources]
    index = DemonstrationSet(
        task=dataset.task.name if dataset.task else None,
        robot=dataset.robot,
        kp=to_vector(dataset.law.kp),
        kd=to_vector(dataset.law.kd),
        rate_hz=rate_hz,
        bags=tuple(f"episode_{number:04}" for number in range(len(result.demonstrations))),
        made={"jointloop": __version__, "sources": source_names, **result.metrics},
    )
    goal_axes = get_demonstration_inputs(dataset.task, dataset.robot).get(GOAL_INPUT, ())
    index.write(output_directory, result.demonstrations, goal_axes)
    return result.metrics


def read_target_dataset(
    sources: Sequence[Path], options: DatasetOptions, rate_hz: float | None, on_status: Callable[[str], None] = print
) -> Dataset:
    """Return demonstrations with position targets, from sets that `retarget` wrote or from other recordings.

    A set stores its robot, task, gains and rate. For other recordings they come from `options` and `rate_hz`.
    """
    for source in sources:
        if not source.exists():
            raise InputError(f"there is no recording at {source}")
    indices = [index for source in sources if (index := load_demonstration_set(source))]
    if indices:
        dataset = _create_dataset_from_sets(sources, indices, options, rate_hz)
        rate_hz = indices[0].rate_hz
        paths = [source / Path(bag).name for source, index in zip(sources, indices, strict=True) for bag in index.bags]
    elif options.kp is None or options.kd is None:
        raise InputError("give --kp and --kd as they were commanded: the policy will run with them")
    else:
        dataset = options.create_empty_dataset()
        paths = list(sources)
    for channels in _read_checked_channels(paths, dataset, "target", options, on_status, is_set=bool(indices)):
        dataset.demonstrations.append(build_target_demonstration(channels, dataset.robot, rate_hz or _DEFAULT_RATE_HZ))
    return dataset


def _simulate_dataset(source: str, options: DatasetOptions, episodes: int, seed: int) -> Dataset:
    if source != _EXPERT_SOURCE:
        policy = load_policy(source)
    elif options.task_source:
        policy = load_demonstrator(resolve_task_and_robot(options.task_source)[0])
    else:
        raise InputError("`expert` needs the task whose expert it is; give --task")
    task = get_policy_task(policy, options.task_source)
    if task.name != policy.meta.task:
        raise InputError(f"{source} is a policy for {policy.meta.task}, not for {task.name}")
    law = build_position_law(policy.robot, options.kp, options.kd)
    return Dataset(collect_successful_demonstrations(policy, task, episodes, seed), policy.robot, law, task)


def _create_dataset_from_sets(
    sources: Sequence[Path], indices: Sequence[DemonstrationSet], options: DatasetOptions, rate_hz: float | None
) -> Dataset:
    """Return an empty dataset with the settings that `indices` share. Every one of `sources` must be a set."""
    first = indices[0]
    have_equal_settings = all(index.changed(bags=first.bags, made=first.made) == first for index in indices)
    if len(indices) < len(sources) or not have_equal_settings:
        raise InputError(
            f"{join_names(map(str, sources))} do not all have one robot, task, rate and gains; `retarget` them with "
            "the same options"
        )
    if rate_hz or replace(options, task=None, ignore=()) != DatasetOptions():
        raise InputError(f"{sources[0]} stores its robot, task, gains and rate; omit those options")

    task = None
    if options.task_source:
        task, _ = resolve_task_and_robot(options.task_source, first.robot)
        if task.name != first.task:
            raise InputError(f"--task is {task.name}, but {sources[0]} stores the task {first.task or 'none'}")
    elif first.task:  # a stored name selects only an installed task, and never runs a file
        if first.task not in TASKS:
            raise InputError(
                f"{sources[0]} has the task {first.task!r}, which is not installed; give its file with --task"
            )
        task = find_task(first.task, first.robot)
    return Dataset([], first.robot, build_position_law(first.robot, first.kp, first.kd), task)


def _read_checked_channels(
    paths: Sequence[Path],
    dataset: Dataset,
    command_signal: CommandSignal,
    options: DatasetOptions,
    on_status: Callable[[str], None],
    is_set: bool = False,
) -> Iterator[Channels]:
    """Yield each recording after its consistency checks, and report once what was read and what was not.

    The targets of a set were computed from torques, so they are not checked against its positions.
    """
    robot = dataset.robot
    law = dataset.law
    input_axes = get_demonstration_inputs(dataset.task, robot)
    reported_lines = set()
    for path in paths:
        channels = read_channels(path, robot, command_signal, input_axes, options.topics, options.time_source)
        provenance = channels.provenance
        require_ignored(channels.source, provenance.unused_signals, options.ignore)
        unwrap_angles(channels.states, channels.targets, robot)
        origin_s = channels.states.time[0]
        channels = channels.select_gains(law.kp, law.kd)
        targets = None if is_set else channels.targets
        check_signals(
            channels.source, robot.joints, channels.states, targets, robot, law.kp, provenance.is_from_bridge, origin_s
        )
        for line in _describe_provenance(provenance, include_topics=not is_set):
            if line not in reported_lines:
                reported_lines.add(line)
                on_status(line)
        yield channels


def _describe_provenance(provenance: Provenance, include_topics: bool) -> list[str]:
    lines = [f"note: {note}" for note in provenance.notes]
    if provenance.topics and include_topics:
        lines.append(describe_topics(provenance.topics))
    if unused_names := dict.fromkeys([*provenance.unused_signals, *provenance.unread_names]):
        lines.append(f"not used: {join_names(unused_names)}")
    return lines
