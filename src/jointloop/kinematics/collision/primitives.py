"""Boxes, cylinders, spheres and capsules in one parameterisation, with their signed distances and sphere covers."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from jointloop.kinematics.rigid_bodies import make_transform
from jointloop.utils.arrays import Array

type Dimensions = tuple[float, float, float, float, float]
"""A box's half sizes in x, y and z, the radius of a disc in the xy plane, and the radius of a ball.

The shape is the Minkowski sum of the three. A cylinder is (0, 0, half length, radius, 0).
"""

_MAX_SAMPLES_PER_EDGE = 60
_MAX_CANDIDATES = 600
_RIM_VERTICES = 12


@dataclass(frozen=True, eq=False)
class Primitive:
    """A convex shape. `transform` places it in the frame of its link, or of its body."""

    dimensions: Dimensions
    transform: Array

    @property
    def half_extents(self) -> Array:
        x, y, z, disc_radius, ball_radius = self.dimensions
        return np.array([x + disc_radius, y + disc_radius, z]) + ball_radius

    def apply_transform(self, transform: Array) -> Self:
        return replace(self, transform=transform @ self.transform)

    def compute_min_projection(self, direction: Array) -> float:
        """Return the smallest dot product of the unit vector `direction` with a point of the shape."""
        local = np.abs(direction @ self.transform[:3, :3])
        *half_sizes, disc_radius, ball_radius = self.dimensions
        extent = local @ half_sizes + disc_radius * np.hypot(local[0], local[1]) + ball_radius
        return float(direction @ self.transform[:3, 3] - extent)


def make_frame(z_axis: Array, origin: Array) -> Array:
    """Return a transform whose z axis points along `z_axis`. Its rotation about that axis is arbitrary."""
    rotation = np.linalg.svd(z_axis[None])[2][::-1].T.copy()
    if rotation[:, 2] @ z_axis < 0:
        rotation[:, 2] *= -1
    rotation[:, 0] *= np.sign(np.linalg.det(rotation))
    return make_transform(rotation, origin)


def make_capsule(start: Array, end: Array, radius: float) -> Primitive:
    half_length = float(np.linalg.norm(end - start)) / 2
    return Primitive((0.0, 0.0, half_length, 0.0, radius), make_frame(end - start, (start + end) / 2))


def make_bounding_box(primitives: list[Primitive]) -> Primitive:
    """Return the smallest box around `primitives` whose edges are parallel to the axes of their frame."""
    directions = np.vstack([np.eye(3), -np.eye(3)])
    bounds = np.array([min(shape.compute_min_projection(axis) for shape in primitives) for axis in directions])
    lower, upper = bounds[:3], -bounds[3:]
    x, y, z = ((upper - lower) / 2).tolist()
    return Primitive((x, y, z, 0.0, 0.0), make_transform(np.eye(3), (lower + upper) / 2))


def compute_signed_distances(points: Array, dimensions: Array) -> Array:
    """Return the distance from each point to its shape's surface, negative inside.

    `points` is [..., 3, point], in the shape's frame. `dimensions` is [5, point] or [5, 1].
    """
    excess = np.abs(points) - dimensions[:3]
    radial = _combine_axes(excess[..., 0, :], excess[..., 1, :]) - dimensions[3]
    return np.asarray(_combine_axes(radial, excess[..., 2, :]) - dimensions[4])


def _combine_axes(first: Array, second: Array) -> Array:
    """Return the signed distance to the quadrant in which both coordinates are negative."""
    larger = np.maximum(first, second)
    smaller = np.maximum(np.minimum(first, second), 0.0)
    return np.asarray(np.copysign(np.sqrt(larger * larger + smaller * smaller), larger))


def compute_hull_spheres(primitive: Primitive) -> Array:
    """Return a few spheres whose convex hull contains the shape, which is all that a test against a plane needs.

    Each row is a centre, in the frame that the shape is placed in, and a radius.
    """
    x, y, z, disc_radius, ball_radius = primitive.dimensions
    outline = np.array([(x, y), (x, -y), (-x, y), (-x, -y)])
    if disc_radius:
        angles = np.linspace(0.0, 2 * np.pi, _RIM_VERTICES, endpoint=False)
        outline = np.column_stack([np.cos(angles), np.sin(angles)]) * disc_radius / np.cos(np.pi / _RIM_VERTICES)
    centres = np.unique([(*vertex, height) for vertex in outline for height in (-z, z)], axis=0)
    return _transform_spheres(primitive, centres, np.full(len(centres), ball_radius))


def compute_sphere_cover(primitive: Primitive, tolerance: float, max_count: int) -> tuple[Array, float]:
    """Return spheres that cover the shape's surface, and about how far they protrude from it.

    That is `tolerance`, or more if the shape would take over `max_count` spheres. The rows are as in
    `compute_hull_spheres`.
    """
    centres, radii = _cover_dimensions(primitive.dimensions, tolerance)
    while len(radii) > max_count:
        tolerance *= max(1.1, (len(radii) / max_count) ** 0.7)
        centres, radii = _cover_dimensions(primitive.dimensions, tolerance)
    return _transform_spheres(primitive, centres, radii), tolerance


def _transform_spheres(primitive: Primitive, centres: Array, radii: Array) -> Array:
    return np.column_stack([centres @ primitive.transform[:3, :3].T + primitive.transform[:3, 3], radii])


@lru_cache(maxsize=512)
def _cover_dimensions(dimensions: Dimensions, tolerance: float) -> tuple[Array, Array]:
    x, y, half_length, disc_radius, ball_radius = dimensions
    if x or y or disc_radius:
        return _cover_greedily(dimensions, tolerance)
    # Spheres on a capsule's axis. Half of the tolerance already leaves few.
    max_half_spacing = np.sqrt((ball_radius + tolerance / 2) ** 2 - ball_radius**2)
    interval_count = int(np.ceil(half_length / max_half_spacing))
    heights = np.linspace(-half_length, half_length, interval_count + 1)
    radius = np.hypot(ball_radius, half_length / max(interval_count, 1))
    return np.outer(heights, (0.0, 0.0, 1.0)), np.full(len(heights), radius)


def _cover_greedily(dimensions: Dimensions, tolerance: float) -> tuple[Array, Array]:
    """Solve the set cover of a box's or a cylinder's surface samples by spheres at several depths."""
    half_extents = Primitive(dimensions, np.eye(4)).half_extents
    samples = _project_inward(_sample_box_surface(half_extents, tolerance), dimensions, 0.0)
    inradius = half_extents.min()
    depths = np.unique(np.minimum([tolerance, 2 * tolerance, inradius], inradius))
    layers = [np.unique(_project_inward(samples, dimensions, depth).round(6), axis=0) for depth in depths]
    rng = np.random.default_rng(0)
    layers = [rng.permutation(layer)[: _MAX_CANDIDATES // len(layers)] for layer in layers]
    centres = np.concatenate(layers)
    radii = np.repeat(depths + tolerance, [len(layer) for layer in layers])

    squared_distances = (centres**2).sum(1)[:, None] - 2 * centres @ samples.T + (samples**2).sum(1)
    covers = squared_distances <= (radii[:, None] - tolerance / 8) ** 2  # the rest covers the gaps between samples
    uncovered_counts = covers.sum(1)
    uncovered = np.ones(len(samples), bool)
    chosen = []
    while uncovered_counts.any():
        best = int(uncovered_counts.argmax())
        chosen.append(best)
        newly_covered = covers[best] & uncovered
        uncovered &= ~newly_covered
        uncovered_counts -= covers[:, newly_covered].sum(1)

    spheres = list(zip(centres[chosen], radii[chosen], strict=True))
    remaining = samples[uncovered]  # no candidate reaches these
    while len(remaining):
        centre = _project_inward(remaining[:1], dimensions, depths[0])[0]
        spheres.append((centre, depths[0] + tolerance))
        remaining = remaining[np.linalg.norm(remaining - centre, axis=1) > depths[0] + 7 * tolerance / 8]
    return np.array([centre for centre, _ in spheres]), np.array([radius for _, radius in spheres])


def _sample_box_surface(half_extents: Array, spacing: float) -> Array:
    counts = (np.ceil(2 * half_extents / spacing).astype(int) + 1).clip(2, _MAX_SAMPLES_PER_EDGE)
    indices = np.indices(counts.tolist()).reshape(3, -1).T
    on_surface = ((indices == 0) | (indices == counts - 1)).any(1)
    return np.asarray((2 * indices[on_surface] / (counts - 1) - 1) * half_extents)


def _project_inward(points: Array, dimensions: Dimensions, depth: float) -> Array:
    """Return the nearest points that lie at least `depth` inside a box or a cylinder."""
    limits = Primitive(dimensions, np.eye(4)).half_extents - depth
    if not dimensions[3]:
        return points.clip(-limits, limits)
    radial_distances = np.maximum(np.linalg.norm(points[:, :2], axis=1, keepdims=True), 1e-12)
    planar = points[:, :2] * np.minimum(1.0, limits[0] / radial_distances)
    return np.column_stack([planar, points[:, 2].clip(-limits[2], limits[2])])
