"""Primitive shapes that replace a vendor's meshes, so that a policy file can embed the whole robot."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from jointloop.model.urdf import Pose, read_number, read_numbers, read_origin, write_origin
from jointloop.utils.arrays import Array

MAX_MESH_MB = 100
_SURFACE_SAMPLE_COUNT = 3000
_MIN_HALF_SIZE_M = 5e-4
_SPLIT_POSITIONS = (-0.5, 0.0, 0.5)
"""The planes at which a mesh may be split, as fractions of its half length."""
_SPLIT_OVERLAP = 0.02
_MIN_POINTS_PER_PART = 20
_MAX_SPLIT_VOLUME_FRACTION = 0.75
"""A mesh is split only if the two shapes together have at most this fraction of the single shape's volume."""
_UNIT_VOLUMES = {"box": 8, "cylinder": 2 * np.pi, "sphere": 4 / 3 * np.pi}
_CURVED_AXIS_COUNTS = {"box": 0, "cylinder": 2, "sphere": 3}


@dataclass(frozen=True, eq=False)
class Shape:
    """A box, cylinder or sphere, with its pose in its link's frame. A cylinder's axis is its own z axis."""

    type: Literal["box", "cylinder", "sphere"]
    half_sizes: Array
    rotation: Array
    position: Array
    rgba: str = ""

    @property
    def volume(self) -> float:
        return float(_UNIT_VOLUMES[self.type] * self.half_sizes.prod())

    def find_support_point(self, direction: Array) -> Array:
        """Return the point of the shape that is furthest along the unit vector `direction`."""
        local_direction = direction @ self.rotation
        is_curved = np.arange(3) < _CURVED_AXIS_COUNTS[self.type]
        curved_point = local_direction / (np.linalg.norm(local_direction[is_curved]) + 1e-12)
        unit_point = np.where(is_curved, curved_point, np.sign(local_direction.round(6)))
        return self.position + self.rotation @ (unit_point * self.half_sizes)

    def apply_pose(self, pose: Pose) -> Self:
        """Return the shape in the reference frame of `pose`, where `pose` is that of the shape's present frame."""
        rotation, position = pose.compose(self.rotation, self.position)
        return replace(self, rotation=rotation, position=position)

    def write_element(self, link: Element, tag: str) -> Element:
        """Append the shape to `link` as a `<collision>` or a `<visual>`, and return that element."""
        element = SubElement(link, tag)
        write_origin(element, self.rotation, self.position)
        size_x, size_y, size_z = (f"{size:.5g}" for size in 2 * self.half_sizes)
        radius = f"{self.half_sizes[0]:.5g}"
        attributes = {
            "box": {"size": f"{size_x} {size_y} {size_z}"},
            "cylinder": {"radius": radius, "length": size_z},
            "sphere": {"radius": radius},
        }
        SubElement(SubElement(element, "geometry"), self.type, attributes[self.type])
        return element


def make_sphere(centre: Array, radius: float) -> Shape:
    return Shape("sphere", np.full(3, radius), np.eye(3), centre)


def make_link_cylinder(end: Array) -> Shape:
    """Return a thin cylinder from the link's origin to `end`, as a substitute for a missing mesh."""
    length = np.linalg.norm(end)
    axes = np.linalg.svd(end[None])[2][::-1].T  # the last column is parallel to `end`
    return Shape("cylinder", np.array([0.08, 0.08, 0.5]) * length, axes * np.linalg.det(axes), end / 2)


def read_primitive(element: Element) -> Shape | None:
    """Return the shape of a `<collision>` or `<visual>`, or None for a mesh or a shape without volume."""
    geometry = element.find("geometry/*")
    if geometry is None:
        return None
    radius = read_number(element, f"geometry/{geometry.tag}", "radius", "0")
    half_length = read_number(element, f"geometry/{geometry.tag}", "length", "0") / 2
    shape_type: Literal["box", "cylinder", "sphere"]
    match geometry.tag:
        case "box":
            shape_type, half_sizes = "box", read_numbers(element, "geometry/box", "size", "0 0 0") / 2
        case "cylinder":
            shape_type, half_sizes = "cylinder", np.array([radius, radius, half_length])
        case "capsule":
            shape_type, half_sizes = "cylinder", np.array([radius, radius, half_length + radius / 2])
        case "sphere":
            shape_type, half_sizes = "sphere", np.full(3, radius)
        case _:
            return None
    if half_sizes.min() <= 0:
        return None
    return Shape(shape_type, half_sizes, *read_origin(element))


def sample_mesh_surface(path: Path) -> Array | None:
    """Return [point, 3] on a mesh's surface and convex hull, in metres, or None if the file cannot be used."""
    import trimesh

    if path.stat().st_size > MAX_MESH_MB * 2**20:
        return None
    try:
        scene = trimesh.load_scene(path, process=False, skip_materials=True)
        if path.suffix.lower() == ".dae" and scene.units:
            scene = scene.convert_units("meters")
        mesh = scene.to_mesh()
        surface_points = trimesh.sample.sample_surface(mesh, _SURFACE_SAMPLE_COUNT, seed=0)[0]
        points = np.vstack([surface_points, mesh.convex_hull.vertices])
    except Exception:  # each format's reader raises its own exception types
        return None
    return points if np.isfinite(points).all() else None


def fit_bounding_shapes(points: Array, max_split_depth: int = 2) -> list[Shape]:
    """Return shapes that together enclose `points`. The points are split where that saves volume, as in a bent link."""
    single_shape = _fit_bounding_shape(points)
    if max_split_depth == 0:
        return [single_shape]
    longest_axis = single_shape.rotation[:, single_shape.half_sizes.argmax()]
    coordinates = (points - single_shape.position) @ longest_axis / single_shape.half_sizes.max()
    splits = [
        (points[coordinates < position + _SPLIT_OVERLAP], points[coordinates > position - _SPLIT_OVERLAP])
        for position in _SPLIT_POSITIONS
    ]
    volumes = [sum(map(_compute_bounding_volume, parts)) for parts in splits]
    if min(volumes) > _MAX_SPLIT_VOLUME_FRACTION * single_shape.volume:
        return [single_shape]
    best_parts = splits[int(np.argmin(volumes))]
    return [shape for part in best_parts for shape in fit_bounding_shapes(part, max_split_depth - 1)]


def _compute_bounding_volume(points: Array) -> float:
    return _fit_bounding_shape(points).volume if len(points) > _MIN_POINTS_PER_PART else np.inf


def _fit_bounding_shape(points: Array) -> Shape:
    """Return the smallest enclosing box, sphere or cylinder along the link's axes or the points' principal axes."""
    principal_axes = np.linalg.eigh(np.cov(points.T))[1]
    candidates = []
    for axes in (np.eye(3), principal_axes * np.linalg.det(principal_axes)):
        local_points = points @ axes
        local_centre = (local_points.max(axis=0) + local_points.min(axis=0)) / 2
        centre = axes @ local_centre
        half_sizes = (np.ptp(local_points, axis=0) / 2).clip(_MIN_HALF_SIZE_M)
        squared_offsets = np.square(local_points - local_centre)
        candidates.append(Shape("box", half_sizes, axes, centre))
        candidates.append(make_sphere(centre, max(np.sqrt(squared_offsets.sum(axis=1).max()), _MIN_HALF_SIZE_M)))
        for order in ([0, 1, 2], [1, 2, 0], [2, 0, 1]):  # the last index is the cylinder's axis
            radius = max(np.sqrt(squared_offsets[:, order[:2]].sum(axis=1).max()), _MIN_HALF_SIZE_M)
            cylinder_half_sizes = np.array([radius, radius, half_sizes[order[2]]])
            candidates.append(Shape("cylinder", cylinder_half_sizes, axes[:, order], centre))
    return min(candidates, key=lambda shape: shape.volume)
