"""The goals of reaching and of manipulation: their ranges, their sampling and their deployment metadata."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat

from jointloop.envs.collisions import build_task_collision_model
from jointloop.envs.mdp.commands import Commands
from jointloop.envs.mdp.events import Event
from jointloop.envs.runtime import TaskRuntime
from jointloop.envs.task import Task
from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.policy.metadata import get_range_bounds
from jointloop.utils.arrays import Array
from jointloop.utils.config import FrozenConfig

_JOINT_RANGE_FRACTION = 0.8
_MAX_SAMPLING_ROUNDS = 2000
_MAX_PATH_POSES = 40


class Goals(FrozenConfig):
    """The settings of a reaching task, which it holds in `parameters["goals"]`."""

    tolerance: PositiveFloat
    """The largest error of a goal that is reached: in m for a point, and in rad for each joint."""
    tip: str | None = None
    """The link whose position is the goal. Without one, the goal is a position for each joint."""


def compute_joint_goal_ranges(robot: Robot) -> dict[str, tuple[float, float]]:
    """Return the middle 80 % of each joint's range, at most one turn, and extended to include the default pose."""
    default_pose = np.array(robot.default_pose)
    lower = robot.limit("lower")
    upper = robot.limit("upper")

    is_multi_turn = (upper - lower) * _JOINT_RANGE_FRACTION > 2 * np.pi
    turn_centre = default_pose.clip(lower + np.pi / _JOINT_RANGE_FRACTION, upper - np.pi / _JOINT_RANGE_FRACTION)
    lower = np.where(is_multi_turn, turn_centre - np.pi, lower)
    upper = np.where(is_multi_turn, turn_centre + np.pi, upper)

    margin = np.where(is_multi_turn, 0.0, (upper - lower) * (1 - _JOINT_RANGE_FRACTION) / 2)
    low = np.minimum(lower + margin, default_pose)
    high = np.maximum(upper - margin, default_pose)
    return dict(zip(robot.joints, _to_ranges(low, high), strict=True))


def _to_ranges(low: Array, high: Array) -> list[tuple[float, float]]:
    return list(zip(low.tolist(), high.tolist(), strict=True))


def _compute_start_ranges(task: Task, robot: Robot, lower: Array, upper: Array) -> list[tuple[float, float]]:
    """Return the joint ranges in which training starts its episodes, within `lower` and `upper`."""
    min_offset, max_offset = task.randomisation.start_pose
    low = np.add(robot.default_pose, min_offset).clip(lower, upper)
    high = np.add(robot.default_pose, max_offset).clip(lower, upper)
    return _to_ranges(low, high)


class GoalSampler:
    """Rejection sampling of the goals that an arm can reach without a collision."""

    def __init__(self, task: Task, robot: Robot) -> None:
        self._task = task
        self._robot = robot
        self._is_point_goal = task.get_parameters(Goals).tip is not None
        self._collision_model = build_task_collision_model(task, robot)

    def sample_goals(
        self, sample_candidates: Callable[[int], Array], count: int, start_pose: Array | None = None
    ) -> Array:
        """Return `count` collision-free goals. `sample_candidates` takes a number, and returns that many candidates.

        With `start_pose`, the straight path from those joint positions to a joint goal is collision-free too.
        """
        goals = sample_candidates(count)
        pending_indices = np.arange(count)
        for _ in range(_MAX_SAMPLING_ROUNDS):
            pending_indices = pending_indices[~self._compute_reachable_mask(goals[pending_indices], start_pose)]
            if not pending_indices.size:
                return goals
            goals[pending_indices] = sample_candidates(pending_indices.size)
        raise InputError(
            f"{self._robot.name} collides at or on the path to nearly every goal of {self._task.name}; "
            "check its collision shapes, its default_pose and safety.floor_m"
        )

    def _compute_reachable_mask(self, goals: Array, start_pose: Array | None) -> Array:
        model = self._collision_model
        if model is None:
            return np.ones(len(goals), bool)
        if self._is_point_goal:
            return np.array([model.find_point_collision(goal) is None for goal in goals], bool)
        is_reachable = model.compute_clearances(goals, model.planning_margins) >= 0
        if start_pose is not None:
            for index in np.flatnonzero(is_reachable):
                is_reachable[index] = model.find_path_collision(start_pose, goals[index], _MAX_PATH_POSES) is None
        return is_reachable


def get_goal_sampler(runtime: TaskRuntime) -> GoalSampler:
    """Return the goal sampler of `runtime`, which is built on first use."""
    return runtime.get_cached(_build_goal_sampler)


def _build_goal_sampler(runtime: TaskRuntime) -> GoalSampler:
    return GoalSampler(runtime.task, runtime.robot)


class ReachCommands(Commands):
    """Collision-free goals for the joints, or for the position of a link."""

    input_name: ClassVar[Literal["command", "goal"]] = "goal"

    def sample(self, event: Event) -> Array:
        sample_candidates = partial(self.sample_uniform, event.rng)
        return get_goal_sampler(event.runtime).sample_goals(sample_candidates, len(event.env_ids))

    def get_metadata(self, task: Task, robot: Robot) -> dict[str, Any]:
        low, high = get_range_bounds(compute_joint_goal_ranges(robot))
        if task.get_parameters(Goals).tip:
            start_ranges = _compute_start_ranges(task, robot, low, high)
        else:
            start_ranges = _to_ranges(low, high)  # training starts from every previous goal
        return super().get_metadata(task, robot) | {"start_ranges": start_ranges}


class ObjectCommands(Commands):
    """Goals for an object. `ranges` is empty in a task whose goal is fixed."""

    input_name: ClassVar[Literal["command", "goal"]] = "goal"

    object_ranges: dict[str, tuple[float, float]]
    """The ranges of the object's x, y and z, in m. A deployed policy holds still while the object is outside them."""

    def get_metadata(self, task: Task, robot: Robot) -> dict[str, Any]:
        start_ranges = _compute_start_ranges(task, robot, robot.limit("lower"), robot.limit("upper"))
        return super().get_metadata(task, robot) | {"object_ranges": self.object_ranges, "start_ranges": start_ranges}

    def describe(self) -> dict[str, Any]:
        """Return the settings for `config.yaml`, without `object_ranges`, which only a deployment uses."""
        return {key: value for key, value in super().describe().items() if key != "object_ranges"}
