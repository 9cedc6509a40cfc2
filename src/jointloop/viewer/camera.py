"""Camera placement, which the browser viewer and the video renderer share."""

import numpy as np

from jointloop.sim.mujoco.visual_model import VisualModel
from jointloop.utils.arrays import Array

GRID_SPACING_M = 0.25
_BASE_BODY_INDEX = 1
_VIEW_OFFSET = np.array([1.7, -2.7, 1.0])
"""The camera's position relative to its target, in multiples of the robot's size."""


def compute_follow_offset(visual_model: VisualModel, poses: Array) -> Array:
    """Return the position on the ground that the camera follows: below a floating base, or else the origin."""
    if visual_model.robot.base != "floating":
        return np.zeros(3)
    return poses[_BASE_BODY_INDEX, :3] * (1, 1, 0)


def compute_camera_placement(visual_model: VisualModel, poses: Array) -> tuple[Array, Array]:
    """Return a look-at target and a camera position that show the whole scene, relative to the follow offset."""
    points = visual_model.compute_world_points(poses) - compute_follow_offset(visual_model, poses)
    height_m = max(points[:, 2].max(), 0.05)
    size_m = max(height_m, 0.9 * np.abs(points[:, :2]).max())
    distance_scale = 1.0 if visual_model.robot.base == "floating" else 0.85
    target = np.array([0, 0, 0.48 * height_m])
    return target, target + size_m * distance_scale * _VIEW_OFFSET
