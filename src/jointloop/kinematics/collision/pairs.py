"""Which pairs of an arm's shapes are checked: not neighbours, and not those that always touch or never can."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np

from jointloop.kinematics.collision.distances import Collider, Pair, PairDistances
from jointloop.kinematics.collision.primitives import Primitive, compute_hull_spheres, compute_sphere_cover, make_frame
from jointloop.kinematics.collision.table import Plane
from jointloop.kinematics.rigid_bodies import BASE_BODY, RigidBodies
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_PLANE_HALF_SIZE_M = 50.0
_SPHERE_BUDGET = 300
_SPHERES_PER_SHAPE_RANGE = (6, 60)
_SAMPLE_COUNT = 400
_ALWAYS_FRACTION = 0.8
_OFTEN_FRACTION = 0.2
_MAX_SAMPLED_JOINTS = 2
"""The samples are dense enough to show that two shapes never meet only if so few joints lie between them."""
_CONSTANT_DISTANCE_M = 0.001


def select_pairs(
    robot: Robot, bodies: RigidBodies, colliders: list[Collider], planes: list[Plane], margin_m: float
) -> list[Pair]:
    """Return the pairs that can collide. Two shapes count as near within twice `margin_m`."""
    # [body, body]: the number of actuated joints that move one against the other.
    coupling = np.abs(bodies.coupling)
    joint_counts = np.array([np.count_nonzero((row ^ bodies.ancestors) @ coupling, 1) for row in bodies.ancestors])
    pairs = _list_plane_pairs(colliders, planes) + _list_link_pairs(bodies, colliders, joint_counts, margin_m)
    if not pairs:
        return []

    distances = PairDistances(bodies, pairs).compute_pair_distances(_sample_poses(robot))
    smallest = distances.min(0)
    is_near = distances < 2 * margin_m
    pair_joint_counts = np.array([joint_counts[pair.moving.body, pair.obstacle.body] for pair in pairs])
    never_meets = (pair_joint_counts <= _MAX_SAMPLED_JOINTS) & (smallest > margin_m / 2)
    is_constant = np.ptp(distances, axis=0) < _CONSTANT_DISTANCE_M

    # Links that pass each other closely by design, such as those of a wrist, have enclosing shapes that graze.
    only_grazes = smallest > -np.array([pair.tolerance_m for pair in pairs])
    is_link_pair = np.array([not pair.obstacle.is_plane for pair in pairs])
    is_always_near = is_link_pair & _mark_always_near_links(pairs, is_near)
    is_close_by_design = is_link_pair & (is_near.mean(0) > _OFTEN_FRACTION) & (only_grazes | is_always_near)
    checked_indices = np.flatnonzero(~(never_meets | is_constant | is_close_by_design))
    return [replace(pairs[index], has_margin=not is_always_near[index]) for index in checked_indices]


def _list_plane_pairs(colliders: list[Collider], planes: list[Plane]) -> list[Pair]:
    half_spaces = []
    for plane in planes:
        frame = make_frame(plane.normal, plane.normal * (plane.offset - _PLANE_HALF_SIZE_M))
        box = Primitive((_PLANE_HALF_SIZE_M, _PLANE_HALF_SIZE_M, _PLANE_HALF_SIZE_M, 0.0, 0.0), frame)
        half_spaces.append(Collider(plane.name, BASE_BODY, box, is_plane=True))
    pairs = []
    for collider in colliders:
        if collider.body != BASE_BODY:
            spheres = compute_hull_spheres(collider.primitive)
            pairs += [Pair(collider, half_space, spheres, 0.0) for half_space in half_spaces]
    return pairs


def _list_link_pairs(
    bodies: RigidBodies, colliders: list[Collider], joint_counts: Array, tolerance_m: float
) -> list[Pair]:
    """Leave out neighbours: links with one actuated joint between them, such as a parent and its child, or fingers."""
    from_tip_to_base = sorted(colliders, key=lambda collider: -bodies.ancestors[collider.body].sum())
    candidates = [(a, b) for a, b in combinations(from_tip_to_base, 2) if joint_counts[a.body, b.body] > 1]
    moving_colliders = {moving for moving, _ in candidates}
    max_count = int(np.clip(_SPHERE_BUDGET // max(len(moving_colliders), 1), *_SPHERES_PER_SHAPE_RANGE))
    covers = {moving: compute_sphere_cover(moving.primitive, tolerance_m, max_count) for moving in moving_colliders}
    return [Pair(moving, obstacle, *covers[moving]) for moving, obstacle in candidates]


def _mark_always_near_links(pairs: list[Pair], is_near: Array) -> Array:
    """Return, by pair, whether some shapes of its two links are near in almost every sample."""
    indices_by_links = defaultdict(list)
    for index, pair in enumerate(pairs):
        indices_by_links[pair.moving.name, pair.obstacle.name].append(index)
    is_always_near = np.zeros(len(pairs), bool)
    for indices in indices_by_links.values():
        is_always_near[indices] = is_near[:, indices].any(1).mean() > _ALWAYS_FRACTION
    return is_always_near


def _sample_poses(robot: Robot) -> Array:
    """Return poses from each joint's whole range, or from one turn without limits. A tenth lie on the limits."""
    lower, upper = robot.limit("lower"), robot.limit("upper")
    is_continuous = np.isinf(upper)
    lower = np.where(is_continuous, -np.pi, lower)
    upper = np.where(is_continuous, np.pi, upper)
    fractions = np.random.default_rng(0).uniform(-0.05, 1.05, (_SAMPLE_COUNT, len(lower))).clip(0.0, 1.0)
    return np.asarray(lower + fractions * (upper - lower))
