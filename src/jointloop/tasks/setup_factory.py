"""Build a `Setup` from the names and options that a user gives."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jointloop.control.action_space import ActionSpace
from jointloop.envs.setup import EnvOptions, Setup, check_sensors, get_action_space
from jointloop.envs.task import Task
from jointloop.errors import InputError
from jointloop.model.fit import Fit
from jointloop.model.robot import Robot, load_robot
from jointloop.sim.registry import DEFAULT_SIMULATOR, find_simulator
from jointloop.tasks.migrations import migrate_reward_names
from jointloop.tasks.registry import MISSING_ROBOT_MESSAGE, TASKS, TaskSource, get_default_robot, instantiate_task

_IDENTIFIED_PARAMETERS = ("motor_strength", "damper", "armature", "joint_friction")
_MIN_FACTOR_RANGE = (0.9, 1.1)


def make_setup(
    task: str | TaskSource,
    robot: str | Path | Robot | None = None,
    action: str | ActionSpace | None = None,
    *,
    gains: Mapping[str, Any] | None = None,
    rate_hz: float | None = None,
    control_hz: float | None = None,
    physics_hz: float | None = None,
    fit: Fit | None = None,
    randomise: bool = False,
    sim: str = DEFAULT_SIMULATOR,
    locked: dict[str, float] | None = None,
    weights: Mapping[str, float] | None = None,
    thorough: bool = False,
) -> Setup:
    """Resolve names and defaults into a `Setup`.

    `gains` overrides the action space's `kp`, `kd` and `scale`. A `control_hz` equal to `rate_hz` holds the torque
    between policy steps. A `fit` calibrates the robot, and supplies the PD gains. `randomise` varies the parameters
    that a fit identifies by at least 10 %. `locked` fixes joints at positions, and `weights` overrides reward weights.
    """
    task, robot = resolve_task_and_robot(task, robot, locked, thorough)
    weights = dict(weights or {})
    for name, weight in weights.items():
        if not math.isfinite(weight):
            raise InputError(f"the weight of {name} must be a finite number, not {weight}")
    for name, rate in (("policy", rate_hz), ("control", control_hz), ("physics", physics_hz)):
        if rate is not None and not 1 <= rate <= 10_000:
            raise InputError(f"the {name} rate must be from 1 to 10000 Hz, not {rate:g}")
    task = task.with_reward_weights(weights).adapt_to_robot(robot)
    check_sensors(task, robot, [feature.name for feature in task.observations])

    rate_hz = rate_hz or task.rate_hz
    min_physics_hz = max(task.fidelity.physics_hz, find_simulator(sim).min_physics_hz)
    physics_hz = physics_hz or rate_hz * math.ceil(min_physics_hz / rate_hz)
    task = replace(task, rate_hz=rate_hz, fidelity=task.fidelity.changed(physics_hz=physics_hz))
    if randomise:
        task = _widen_randomization(task)

    action_space = action if isinstance(action, ActionSpace) else get_action_space(task, action)
    action_space = action_space.changed(**gains or {})
    if control_hz == rate_hz:
        action_space = action_space.changed(hold_torque=True)
        control_hz = None
    control_hz = control_hz or robot.control_hz
    if control_hz < rate_hz:
        raise InputError(f"the control rate ({control_hz:g} Hz) must not be below the policy rate ({rate_hz:g} Hz)")
    if fit:
        robot, action_space = _apply_fit(fit, robot, action_space)
    return Setup(task, robot, action_space, control_hz, fit, randomise, sim, weights, thorough)


def load_setup(options: EnvOptions, task: str | TaskSource | None = None) -> Setup:
    """Rebuild a `Setup` from stored options. `task` replaces the stored name, for a task that is not installed."""
    arguments = {key: getattr(options, key) for key in EnvOptions.model_fields}
    arguments["task"] = task or options.task
    resolved_task, _ = resolve_task_and_robot(arguments["task"], options.robot, thorough=options.thorough)
    arguments["weights"] = migrate_reward_names(options.weights, resolved_task)
    return make_setup(**arguments)


def resolve_task_and_robot(
    task: str | TaskSource,
    robot: str | Path | Robot | None = None,
    locked: dict[str, float] | None = None,
    thorough: bool = False,
) -> tuple[Task, Robot]:
    """Return a task and its robot. A task names its default robot, and a task factory depends on the robot."""
    source = TASKS.load(task) if isinstance(task, str) else task
    if isinstance(source, Task):
        default_robot: str | None = source.robot
    else:
        default_robot = get_default_robot(task) if isinstance(task, str) else None
    robot = robot or default_robot
    if not robot:
        raise InputError(MISSING_ROBOT_MESSAGE)
    if not isinstance(robot, Robot):
        changes = source.robot_changes if isinstance(source, Task) and robot == default_robot else {}
        robot = load_robot(robot).changed(**changes)
    if locked:
        other_locked_joints = {joint: position for joint, position in robot.locked.items() if joint not in locked}
        robot = robot.changed(locked=other_locked_joints | locked)

    resolved_task = instantiate_task(source, robot)
    if not thorough:
        return resolved_task, robot
    if resolved_task.thorough is None:
        raise InputError(f"{resolved_task.name} has one recipe; leave --thorough out, and give --steps")
    return resolved_task.thorough, robot


def _apply_fit(fit: Fit, robot: Robot, action_space: ActionSpace) -> tuple[Robot, ActionSpace]:
    """Return the calibrated robot, and the action space with the fit's PD gains where it has none of its own."""
    kp, kd = fit.get_commanded_gains(robot)
    action_space = action_space.changed(kp=action_space.kp or kp, kd=action_space.kd or kd)
    law = action_space.build_law(robot)
    return fit.calibrate_robot(robot, law.kp, law.kd), action_space


def _widen_randomization(task: Task) -> Task:
    ranges = {}
    for name in _IDENTIFIED_PARAMETERS:
        low, high = getattr(task.randomisation, name)
        ranges[name] = (min(low, _MIN_FACTOR_RANGE[0]), max(high, _MIN_FACTOR_RANGE[1]))
    return replace(task, randomisation=task.randomisation.changed(**ranges))
