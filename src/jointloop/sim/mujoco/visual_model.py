"""The visible shapes of a robot and its scene, and their poses, for drawing without OpenGL."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import mujoco
import numpy as np

from jointloop.model.robot import Robot
from jointloop.sim.animation import SceneAnimation
from jointloop.sim.interface import State
from jointloop.sim.mujoco.model import (
    BASE_BODY_ID,
    build_robot_spec,
    compile_spec,
    get_joint_addresses,
    set_passive_states,
)
from jointloop.sim.mujoco.scene import add_scene
from jointloop.sim.scene import EMPTY_SCENE, SceneConfig
from jointloop.symbolic.rotations import quat_apply
from jointloop.utils.arrays import Array


@dataclass(frozen=True, eq=False)
class ConvexMesh:
    """The convex hull of `points`, which are in the frame of the MuJoCo body with the id `body`."""

    body: int
    colour: tuple[int, ...]
    """Red, green and blue, from 0 to 255."""
    points: Array

    @cached_property
    def faces(self) -> tuple[Array, Array]:
        """The point indices of each triangle, anticlockwise from outside, and the triangles' outward normals."""
        from scipy.spatial import ConvexHull

        hull = ConvexHull(self.points)
        first, second, third = self.points[hull.simplices.T]
        normals = hull.equations[:, :3]
        is_anticlockwise = (np.cross(second - first, third - first) * normals).sum(1, keepdims=True) > 0
        return np.where(is_anticlockwise, hull.simplices, hull.simplices[:, ::-1]), normals


class VisualModel:
    """The `meshes` of a robot and its scene. A robot without visual primitives shows its collision shapes."""

    def __init__(self, robot: Robot, scene: SceneConfig = EMPTY_SCENE, side_count: int = 12) -> None:
        """Approximate spheres and cylinders by polyhedra with `side_count` sides."""
        self.robot = robot
        spec = build_robot_spec(robot, visual=True)
        robot_geom_count = len(spec.geoms)
        add_scene(spec, scene)
        self._model = model = compile_spec(spec, robot)
        self._data = mujoco.MjData(model)
        is_visual = model.geom_contype == 0
        is_drawn = is_visual | ~is_visual.any() | (np.arange(model.ngeom) >= robot_geom_count)
        self.meshes = [_build_mesh(model, geom_id, side_count) for geom_id in np.flatnonzero(is_drawn).tolist()]
        if self.meshes:
            self._points = np.vstack([mesh.points for mesh in self.meshes])
            self._point_body_ids = np.concatenate([[mesh.body] * len(mesh.points) for mesh in self.meshes])
        else:
            self._points = np.zeros((1, 3))
            self._point_body_ids = np.array([BASE_BODY_ID])
        self._ground_contact: tuple[int, Array] | None = None
        """The index and the world position of the lowest point in the last `estimate_body_poses`."""

    def compute_body_poses(self, qpos: Array) -> Array:
        """Return the position and quaternion of each body, as [body, 7], from MuJoCo's generalised coordinates."""
        self._data.qpos[:] = qpos
        mujoco.mj_kinematics(self._model, self._data)
        return np.hstack([self._data.xpos, self._data.xquat])

    def compute_world_points(self, body_poses: Array) -> Array:
        """Return the points of all meshes in the world frame, as [point, 3]."""
        point_poses = body_poses[self._point_body_ids]
        return point_poses[:, :3] + np.transpose(quat_apply(*point_poses[:, 3:].T, *self._points.T))

    def estimate_body_poses(self, q: Array, quaternion: Array | None) -> Array:
        """Return the body poses that follow from the joint positions `q` and an IMU's `quaternion`.

        The lowest point of a floating robot is assumed to be on the ground, and not to slip between calls.
        """
        model = self._model
        qpos = model.qpos0.copy()
        q_indices, _ = get_joint_addresses(model, self.robot)
        qpos[q_indices] = q
        set_passive_states(model, self.robot, qpos[None], np.zeros((1, model.nv)), np.zeros(1, int), {})
        if self.robot.base == "fixed":
            return self.compute_body_poses(qpos)
        if quaternion is not None:
            qpos[3:7] = quaternion
        body_poses = self.compute_body_poses(qpos)
        points = self.compute_world_points(body_poses)
        lowest_index = int(points[:, 2].argmin())
        offset = np.zeros(3)
        if self._ground_contact:
            contact_index, contact_position = self._ground_contact
            offset = contact_position - points[contact_index]
        offset[2] = -points[lowest_index, 2]
        self._ground_contact = None if quaternion is None else (lowest_index, points[lowest_index] + offset)
        body_poses[BASE_BODY_ID:, :3] += offset
        return body_poses


def build_animation(
    robot: Robot, states: Sequence[State], frame_s: float, scene: SceneConfig = EMPTY_SCENE
) -> SceneAnimation:
    """Return an animation with one frame for the first environment of each of `states`."""
    visual_model = VisualModel(robot, scene)
    frames = np.array([visual_model.compute_body_poses(state.qpos[0]) for state in states]).round(3)
    shapes = [
        {"body": mesh.body, "colour": mesh.colour, "points": mesh.points.round(4).tolist()}
        for mesh in visual_model.meshes
    ]
    return {"frame_s": frame_s, "height_m": float(frames[:, :, 2].max()), "shapes": shapes, "frames": frames.tolist()}


def _build_mesh(model: mujoco.MjModel, geom_id: int, side_count: int) -> ConvexMesh:
    centre, half_extents = model.geom_aabb[geom_id].reshape(2, 3)
    points = _make_unit_points(int(model.geom_type[geom_id]), side_count) * half_extents + centre
    points = np.transpose(quat_apply(*model.geom_quat[geom_id], *points.T)) + model.geom_pos[geom_id]
    material_id = model.geom_matid[geom_id]
    rgba = model.geom_rgba[geom_id] if material_id < 0 else model.mat_rgba[material_id]
    colour = (255 * rgba[:3].clip(0, 1)).astype(int)
    return ConvexMesh(int(model.geom_bodyid[geom_id]), tuple(colour.tolist()), points)


def _make_unit_points(geom_type: int, side_count: int) -> Array:
    """Return the vertices of a unit cylinder or sphere. Any other geom is drawn as its bounding box."""
    rings: list[tuple[float, float]]  # (radius, z)
    if geom_type == mujoco.mjtGeom.mjGEOM_CYLINDER:
        rings = [(1, -1), (1, 1)]
    elif geom_type == mujoco.mjtGeom.mjGEOM_SPHERE:
        ring_count = side_count // 3
        polar_angles = (np.arange(ring_count) + 0.5) * np.pi / ring_count
        rings = [(np.sin(angle), np.cos(angle)) for angle in polar_angles]
    else:
        return np.array(list(product((-1, 1), repeat=3)))
    azimuths = np.linspace(0, 2 * np.pi, side_count, endpoint=False)
    return np.array([(radius * np.cos(angle), radius * np.sin(angle), z) for radius, z in rings for angle in azimuths])
