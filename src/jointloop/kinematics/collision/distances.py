"""Lower bounds on the distances between an arm's links, and from each link to the table.

Of each pair of shapes, the one further from the base is covered by spheres and the other is exact. One sphere
against one shape is a probe, and all probes of a pose are evaluated in a few array operations.
"""

from dataclasses import dataclass

import numpy as np

from jointloop.kinematics.collision.primitives import Primitive, compute_signed_distances
from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.utils.arrays import Array

_PROBES_PER_BATCH = 8000
"""Keeps the temporary arrays of a batch of poses in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Collider:
    """A shape in the frame of its rigid body. `name` is that of its link, or of a plane."""

    name: str
    body: int
    primitive: Primitive
    is_plane: bool = False


@dataclass(frozen=True, eq=False)
class Pair:
    """A moving shape, and an obstacle that it must stay clear of."""

    moving: Collider
    obstacle: Collider
    spheres: Array
    """Rows of a centre and a radius that stand for `moving`. Pairs that share this array share its evaluation."""
    tolerance_m: float
    """About how far the spheres protrude from the shape."""
    has_margin: bool = True
    """False for links that are near each other in every pose. Their enclosing shapes alone keep them apart."""


class PairDistances:
    """Evaluates lower bounds on the signed distances of `pairs`."""

    def __init__(self, bodies: RigidBodies, pairs: list[Pair]) -> None:
        self._bodies = bodies
        covers = {id(pair.spheres): pair for pair in pairs}
        obstacles = {obstacle: index for index, obstacle in enumerate(dict.fromkeys(pair.obstacle for pair in pairs))}
        spheres = np.concatenate([pair.spheres for pair in covers.values()])
        centres, radii = spheres[:, :3], spheres[:, 3]
        sphere_counts = [len(pair.spheres) for pair in covers.values()]
        sphere_count = len(spheres)
        sphere_bodies = np.repeat([pair.moving.body for pair in covers.values()], sphere_counts)
        sphere_indices = np.split(np.arange(sphere_count), np.cumsum(sphere_counts)[:-1])
        sphere_indices_by_cover = dict(zip(covers, sphere_indices, strict=True))

        # All bodies' transforms side by side, times this matrix, give the centres in the root's frame.
        body_centres = np.zeros((sphere_count, len(bodies.parents), 4), np.float32)
        body_centres[np.arange(sphere_count), sphere_bodies] = np.column_stack([centres, np.ones(sphere_count)])
        self._body_centres = body_centres.reshape(sphere_count, -1).T.copy()
        self._obstacle_bodies = np.array([obstacle.body for obstacle in obstacles])
        self._obstacle_transforms = np.array([obstacle.primitive.transform for obstacle in obstacles])[:, None]

        probe_counts = [len(pair.spheres) for pair in pairs]
        self.probe_pairs = np.repeat(np.arange(len(pairs)), probe_counts)
        """The index of each probe's pair."""
        self._first_probes = np.cumsum([0, *probe_counts[:-1]])
        probe_spheres = np.concatenate([sphere_indices_by_cover[id(pair.spheres)] for pair in pairs])
        probe_obstacles = np.repeat([obstacles[pair.obstacle] for pair in pairs], probe_counts)
        self._probe_indices = (3 * probe_obstacles + np.arange(3)[:, None]) * sphere_count + probe_spheres
        dimensions = np.array([obstacle.primitive.dimensions for obstacle in obstacles])[probe_obstacles]
        dimensions[:, 4] += radii[probe_spheres]
        self._dimensions = np.array(dimensions.T, np.float32, order="C")

    def compute_probe_distances(self, poses: Array) -> Array:
        """Return [pose, probe] for a few `poses` of shape [pose, joint]."""
        return self._measure_probes(self._bodies.compute_transforms(poses))

    def reduce_to_pairs(self, probe_distances: Array) -> Array:
        """Return the smallest value of each pair, along the last axis."""
        return np.minimum.reduceat(probe_distances, self._first_probes, axis=-1)

    def compute_pair_distances(self, poses: Array) -> Array:
        """Return [pose, pair] for any number of `poses`."""
        transforms = self._bodies.compute_transforms(poses)
        batch_size = max(1, _PROBES_PER_BATCH // len(self.probe_pairs))
        distances = np.empty((len(poses), len(self._first_probes)))
        for start in range(0, len(poses), batch_size):
            batch = slice(start, start + batch_size)
            distances[batch] = self.reduce_to_pairs(self._measure_probes(transforms[:, batch]))
        return distances

    def compute_sphere_centres(self, transforms: Array) -> Array:
        """Return [pose, 4, sphere], homogeneous in the root's frame, for `transforms` of shape [body, pose, 4, 4]."""
        side_by_side = transforms.transpose(1, 2, 0, 3).astype(np.float32, order="C")
        return np.asarray(side_by_side.reshape(transforms.shape[1], 4, -1) @ self._body_centres)

    def _measure_probes(self, transforms: Array) -> Array:
        pose_count = transforms.shape[1]
        frames = (transforms[self._obstacle_bodies] @ self._obstacle_transforms).swapaxes(0, 1)
        inverse_frames = np.empty((*frames.shape[:2], 3, 4), np.float32)
        inverse_frames[..., :3] = frames[..., :3, :3].swapaxes(2, 3)
        inverse_frames[..., 3:] = -inverse_frames[..., :3] @ frames[..., :3, 3:]
        local_centres = inverse_frames.reshape(pose_count, -1, 4) @ self.compute_sphere_centres(transforms)
        points = local_centres.reshape(pose_count, -1).take(self._probe_indices, axis=1)
        return compute_signed_distances(points, self._dimensions)
