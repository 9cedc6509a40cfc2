"""Functions for `Task.robot_adapter` that return the task unchanged, or raise an `InputError` for a wrong robot."""

from jointloop.envs.task import Task
from jointloop.errors import InputError
from jointloop.model.robot import Robot, load_robot


def require_feet(task: Task, robot: Robot, foot_count: int) -> Task:
    """Require a floating base and exactly `foot_count` feet."""
    if robot.base != "floating" or len(robot.feet) != foot_count:
        raise InputError(
            f"{task.name} needs a robot with a floating base and {foot_count} feet, "
            f"but {robot.name} has a {robot.base} base and {len(robot.feet)} feet"
        )
    return task


def require_fixed_base(task: Task, robot: Robot) -> Task:
    """Require a fixed base."""
    if robot.base != "fixed":
        raise InputError(f"{task.name} needs a robot with a fixed base, and that of {robot.name} is floating")
    return task


def require_default_structure(task: Task, robot: Robot) -> Task:
    """Require the joints and the links of the task's default robot, to which its scene refers by name."""
    default_robot = load_robot(task.robot)
    has_same_joints = robot.joints == default_robot.joints and robot.passive == default_robot.passive
    has_all_links = set(default_robot.structure.links) <= set(robot.structure.links)
    if not (has_same_joints and has_all_links):
        raise InputError(f"{task.name} needs the joints and links of {task.robot}, and {robot.name} has others")
    return task
