"""Batched detection of an arm's collisions with itself and with its table."""

from typing import TYPE_CHECKING

import numpy as np

from jointloop.kinematics.collision.model import CollisionModel, build_collision_model
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

if TYPE_CHECKING:
    from jointloop.envs.task import Task


def build_task_collision_model(task: "Task", robot: Robot) -> CollisionModel | None:
    """Return the collision model of `robot` for the scene of `task`, or None if the robot has none."""
    return build_collision_model(robot, handles_objects=bool(task.scene.movable_object_names))


class CollisionDetector:
    """Finds the environments in which the bounding shapes of an arm touch each other or the table."""

    def __init__(self, model: CollisionModel, num_envs: int) -> None:
        self._model = model
        self._contact_distances = model.stop_margins - model.margin_m
        self._checked_poses = np.zeros((num_envs, len(model.lever_arms)))
        self._clearances = np.full(num_envs, -np.inf)

    def detect_collisions(self, q: Array) -> Array:
        """Return a collision flag for each row of the joint positions `q`.

        An environment is checked again only once its links can have moved as far as its last clearance.
        """
        max_travel = np.abs(q - self._checked_poses) @ self._model.lever_arms
        env_ids = np.flatnonzero(max_travel >= self._clearances)
        if env_ids.size:
            self._checked_poses[env_ids] = q[env_ids]
            self._clearances[env_ids] = self._model.compute_clearances(q[env_ids], self._contact_distances)
        return self._clearances < 0
