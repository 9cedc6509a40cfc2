"""Finds the contacts of a fixed-base robot with itself and with a keep-out plane."""

import mujoco
import numpy as np

from jointloop.model.robot import Robot
from jointloop.sim.mujoco.model import add_plane, build_robot_spec, compile_spec, get_joint_addresses
from jointloop.utils.arrays import Array, Vector

MARGIN_M = 0.02
"""The distance from the keep-out plane within which a shape counts as touching it."""
_PLANE_NAME = "the keep-out plane"


class ContactChecker:
    """Checks joint positions for contacts between the robot's collision shapes."""

    def __init__(self, robot: Robot, plane: Vector | None = None) -> None:
        """With a `plane` (nx, ny, nz, d), the robot must stay where `nx x + ny y + nz z >= d` in its base frame."""
        spec = build_robot_spec(robot)
        if plane:
            normal = np.array(plane[:3])
            geom = add_plane(spec, normal, normal * plane[3] / (normal @ normal))
            geom.name = _PLANE_NAME
            geom.margin = MARGIN_M
        self._model = compile_spec(spec, robot)
        self._data = mujoco.MjData(self._model)
        self._q_indices, _ = get_joint_addresses(self._model, robot)

    def find_link_contacts(self, poses: Array) -> set[tuple[str, str]]:
        """Return the pairs of link names, or of a link and the plane, that touch in any of `poses`."""
        return {(self._get_name(second), self._get_name(first)) for first, second in self._find_geom_contacts(poses)}

    def find_shape_contacts(self, poses: Array) -> list[list[tuple[str, int]]]:
        """Return the pairs of shapes that touch in any of `poses`, for a checker without a plane.

        A shape is given by its link's name and its index among that link's collision elements.
        """
        geom_pairs = sorted(self._find_geom_contacts(poses))
        return [
            [(self._get_name(geom_id), self._get_index_in_link(geom_id)) for geom_id in pair] for pair in geom_pairs
        ]

    def _find_geom_contacts(self, poses: Array) -> set[tuple[int, int]]:
        model, data = self._model, self._data
        geom_pairs: set[tuple[int, int]] = set()
        for pose in np.atleast_2d(poses):
            data.qpos[self._q_indices] = pose
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            geom_pairs.update(zip(data.contact.geom1.tolist(), data.contact.geom2.tolist(), strict=True))
        return geom_pairs

    def _get_name(self, geom_id: int) -> str:
        if self._model.geom(geom_id).name == _PLANE_NAME:
            return _PLANE_NAME
        return self._model.body(self._model.geom_bodyid[geom_id]).name

    def _get_index_in_link(self, geom_id: int) -> int:
        return int(geom_id - self._model.body_geomadr[self._model.geom_bodyid[geom_id]])


def select_plane_contacts(pairs: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Return the pairs from `find_link_contacts` that involve the keep-out plane."""
    return {pair for pair in pairs if _PLANE_NAME in pair}
