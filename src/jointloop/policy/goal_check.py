"""Refuses a goal at which, or on the path to which, an arm would collide with its table or with itself."""

import numpy as np

from jointloop.errors import InputError
from jointloop.kinematics.collision.model import build_collision_model
from jointloop.policy.file import Policy
from jointloop.policy.metadata import POSITION_AXES
from jointloop.utils.arrays import Array

_RECHECK_DISTANCE = 0.02  # rad or m, of any joint


class GoalChecker:
    """Checks the goals of one policy. It accepts every goal of a robot that has no collision model.

    The path to a joint goal is taken to be straight. The path to a point is the policy's choice, so only the point
    itself is checked. In both cases the bridge guards the motion that follows.
    """

    def __init__(self, policy: Policy) -> None:
        goal_names = tuple(policy.meta.goal_ranges)
        self._is_joint_goal = goal_names == policy.meta.joints
        self._model = None
        if self._is_joint_goal or goal_names == POSITION_AXES:
            self._model = build_collision_model(policy.robot, handles_objects=bool(policy.object_pose_input))
        self._start_lower = self._start_upper = policy.law.q0
        if policy.meta.start_ranges:
            self._start_lower, self._start_upper = np.array(policy.meta.start_ranges).T
        self._accepted_goal: Array | None = None
        self._accepted_start = policy.law.q0

    def check_goal(self, goal: Array) -> None:
        """Raise `InputError` if the goal itself collides, wherever the arm starts."""
        if self._model is None:
            return
        if self._is_joint_goal and (parts := self._model.find_pose_collision(goal[None])):
            raise InputError(f"the goal {_format_values(goal)} would bring together {parts}")
        if not self._is_joint_goal and (obstacle := self._model.find_point_collision(goal)):
            raise InputError(f"the goal {_format_values(goal)} is inside {obstacle}")

    def check_path(self, start: Array, goal: Array, is_moving: bool = False) -> None:
        """Raise `InputError` unless the arm can go from the joint positions `start` to `goal`.

        The last accepted goal is checked again only if the arm is not moving to it and has another start.
        """
        is_same_goal = self._accepted_goal is not None and np.array_equal(goal, self._accepted_goal)
        if is_same_goal and (is_moving or np.abs(start - self._accepted_start).max() < _RECHECK_DISTANCE):
            return
        self._accepted_goal = None
        if not self._is_joint_goal:
            self.check_goal(goal)
        elif self._model and (parts := self._model.find_path_collision(start, goal)):
            raise InputError(
                f"the straight path from {_format_values(start)} to the goal {_format_values(goal)} "
                f"would bring together {parts}"
            )
        self._accepted_goal = goal
        self._accepted_start = start

    def get_ramp_end(self, q: Array) -> Array:
        """Return the pose to which the bridge ramps an arm from `q`, and from which the policy then starts."""
        return q.clip(self._start_lower, self._start_upper)


def _format_values(values: Array) -> str:
    return ",".join(f"{value:g}" for value in values.round(3) + 0.0)  # adding zero turns -0 into 0
