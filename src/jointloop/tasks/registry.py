"""The tasks, by name. A task is imported only when it is used, because that needs a simulator."""

import runpy
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from jointloop.errors import InputError
from jointloop.utils.registry import Registry, RegistryEntry

if TYPE_CHECKING:
    from jointloop.envs.task import Task, TaskFactory
    from jointloop.model.robot import Robot

type TaskSource = Task | TaskFactory

TASKS = Registry(
    "task",
    {
        "walk": RegistryEntry(
            "jointloop.tasks.locomotion.walk:TASK", "follow a velocity command, on any robot with legs"
        ),
        "drive": RegistryEntry(
            "jointloop.tasks.wheeled.drive:TASK",
            "follow a velocity command, on any robot that stands or balances on wheels",
        ),
        "go1-walk": RegistryEntry(
            "jointloop.tasks.locomotion.go1_walk:TASK", "follow a velocity command, using only what a real Go1 senses"
        ),
        "go1-walk-paper": RegistryEntry(
            "jointloop.tasks.locomotion.go1_walk_paper:TASK", "the Go1 task of the action-space paper, as published"
        ),
        "evobot-drive": RegistryEntry(
            "jointloop.tasks.wheeled.evobot_drive:TASK",
            "balance and follow a velocity command, on a stand-in for evoBOT",
        ),
        "evobot-drive-paper": RegistryEntry(
            "jointloop.tasks.wheeled.evobot_drive_paper:TASK",
            "the evoBOT task of the action-space paper, on that stand-in",
        ),
        "dyret-forward": RegistryEntry(
            "jointloop.tasks.locomotion.dyret_forward:TASK", "the DyRET thesis: move forward in any way, with torques"
        ),
        "dyret-balance": RegistryEntry(
            "jointloop.tasks.locomotion.dyret_balance:TASK", "the DyRET thesis: stand level"
        ),
        "dyret-upright": RegistryEntry(
            "jointloop.tasks.locomotion.dyret_upright:TASK", "the DyRET thesis: run without falling"
        ),
        "dyret-walk": RegistryEntry(
            "jointloop.tasks.locomotion.dyret_walk:TASK",
            "follow a velocity command gently, with position targets and the real robot's sensors",
        ),
        "joint-reach": RegistryEntry(
            "jointloop.tasks.manipulation.joint_reach:TASK", "bring the joints of any robot with a fixed base to a goal"
        ),
        "fr3-reach": RegistryEntry("jointloop.tasks.manipulation.fr3_reach:TASK", "bring an FR3's flange to a point"),
        "fr3-cabinet": RegistryEntry("jointloop.tasks.manipulation.fr3_cabinet:TASK", "open a drawer"),
        "fr3-lift": RegistryEntry(
            "jointloop.tasks.manipulation.fr3_lift:TASK", "pick a cube up, and hold it at a point"
        ),
        "fr3-push": RegistryEntry(
            "jointloop.tasks.manipulation.fr3_push:TASK", "turn a box to a heading, without grasping it"
        ),
        "fr3-hold": RegistryEntry("jointloop.tasks.manipulation.fr3_hold:TASK", "hold a pose under disturbances"),
        "cartpole": RegistryEntry("jointloop.tasks.classic.cartpole:TASK", "balance a pole on a cart"),
        "ball-balance": RegistryEntry(
            "jointloop.tasks.classic.ball_balance:TASK", "catch a ball on a three-legged tray"
        ),
    },
    entry_point_group="jointloop.tasks",
)
_DEFAULT_ROBOTS = {"walk": "go1", "drive": "evobot"}
"""The robot that each built-in task factory gets when the user names none."""
MISSING_ROBOT_MESSAGE = "this task is made for the robot that it is given; give --robot"


def get_default_robot(name: str) -> str | None:
    """Return the robot for which the task factory `name` builds its task by default, if it has one."""
    return _DEFAULT_ROBOTS.get(name)


def find_task(name: str, robot: "Robot | None" = None) -> "Task":
    """Return the built-in or installed task `name`. A name may come from a stored file, and never leads to a path."""
    from jointloop.model.robot import load_robot

    source = TASKS.load(name)
    default_robot = get_default_robot(name)
    if robot is None and default_robot:
        robot = load_robot(default_robot)
    return instantiate_task(source, robot)


def instantiate_task(source: TaskSource, robot: "Robot | None") -> "Task":
    """Return the validated task of `source`, which is a task or a function from `robot` to one."""
    from jointloop.envs.task import Task
    from jointloop.envs.validation import validate_task
    from jointloop.policy.context import call_term

    task = source
    if callable(source):
        if robot is None:
            raise InputError(MISSING_ROBOT_MESSAGE)
        task = call_term("the function that builds the task", source, robot)
    if not isinstance(task, Task):
        raise InputError(f"expected a Task, or a function from a Robot to one, but got a {type(task).__name__}")
    validate_task(task)
    return task


def parse_task_argument(text: str) -> "str | TaskSource":
    """Load what a user gave as `FILE.py[:NAME]` or `module:NAME`. A task's name is returned unchanged."""
    is_location = ":" in text or text.endswith(".py")
    return _load_task_source(text) if is_location else text


def _load_task_source(text: str) -> TaskSource:
    """Run the user's file or import their module, and return the named object."""
    location, _, attribute = text.rpartition(":") if ":" in text else (text, "", "TASK")
    try:
        if location.endswith(".py"):
            sys.path.append(str(Path(location).resolve().parent))  # so that it can import the files beside it
            namespace = runpy.run_path(location)
        else:
            namespace = vars(import_module(location))
    except Exception as error:  # this runs the user's code
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == location]
        position = f"{location}, line {frames[-1].lineno}" if frames else location
        raise InputError(f"cannot load {position}: {type(error).__name__}: {error}") from error
    if attribute not in namespace:
        raise InputError(f"{location} defines no {attribute}")
    source: TaskSource = namespace[attribute]
    return source
