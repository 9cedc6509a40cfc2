"""Build the runtime in which a policy file is evaluated: its task, on a finer model than training used."""

from dataclasses import replace

from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.runtime import TaskRuntime
from jointloop.envs.task import Task
from jointloop.errors import InputError, join_names
from jointloop.policy.file import Policy
from jointloop.policy.inputs import SENSOR_INPUTS
from jointloop.sim.interface import FINE_FIDELITY, Fidelity, make_fine_fidelity
from jointloop.sim.registry import DEFAULT_SIMULATOR
from jointloop.tasks.registry import TASKS, TaskSource, parse_task_argument
from jointloop.tasks.setup_factory import resolve_task_and_robot


def get_policy_task(policy: Policy, task: str | TaskSource | None = None) -> Task:
    """Return the task that `policy` names, or the user's `task`: a name, `FILE.py[:NAME]`, `module:NAME` or an object.

    The name in a policy file can select only an installed task, so that opening a policy never runs its author's code.
    """
    if not task:
        name = policy.meta.task
        if name not in TASKS:
            raise InputError(
                f"{policy.source} has the task {name!r}, which is not installed; give its file with --task"
            )
        return resolve_task_and_robot(name, policy.robot)[0]
    source = parse_task_argument(task) if isinstance(task, str) else task
    return resolve_task_and_robot(source, policy.robot)[0]


def make_eval_runtime(
    policy: Policy,
    num_envs: int,
    seconds: float,
    seed: int,
    conditions: Randomisation | None = None,
    task: Task | None = None,
    sim: str = DEFAULT_SIMULATOR,
) -> TaskRuntime:
    """Return the policy's task on the fine model, with the robot, the law and the rates of the policy file.

    `conditions` defaults to the task's `trial`. A curriculum stays at its evaluation level.
    """
    task = (task or get_policy_task(policy)).adapt_to_robot(policy.robot)
    _check_policy_inputs(policy, task)
    fidelity, control_hz = get_fine_rates(policy)
    task = replace(
        task,
        rate_hz=policy.meta.rate_hz,
        episode_s=seconds,
        fidelity=fidelity,
        randomisation=conditions or task.trial,
        curriculum=tuple(term.freeze_at_eval_level() for term in task.curriculum),
    )
    return TaskRuntime(task, policy.robot, policy.law, num_envs, seed, control_hz, sim)


def get_fine_rates(policy: Policy) -> tuple[Fidelity, float]:
    """Return the fine model's settings, and the control rate on it.

    The physics rate is the lowest from 1 kHz up at which policy steps and control cycles are whole physics steps.
    """
    meta = policy.meta
    if meta.control_hz < FINE_FIDELITY.physics_hz:
        return make_fine_fidelity(meta.control_hz), meta.control_hz
    fidelity = make_fine_fidelity(meta.rate_hz)
    return fidelity, fidelity.physics_hz


def _check_policy_inputs(policy: Policy, task: Task) -> None:
    joint_count = len(policy.robot.joints)
    specs = (*SENSOR_INPUTS.values(), *task.policy_inputs)
    supplied_sizes = {spec.name: spec.get_size(joint_count) for spec in specs}
    missing_names = [name for name, size in policy.inputs.items() if supplied_sizes.get(name) != size]
    if missing_names:
        raise InputError(
            f"{policy.source} has the inputs {join_names(missing_names)}, which the task {task.name} does not supply "
            "with that size; give the policy's own task with --task"
        )
