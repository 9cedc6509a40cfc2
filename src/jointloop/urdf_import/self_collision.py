"""Avoid self-collisions: choose an arm's default pose, and shrink bounding shapes that overlap."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from jointloop.kinematics.collision.table import Plane, find_planes
from jointloop.kinematics.gravity import compute_gravity_torque
from jointloop.model.robot import Robot
from jointloop.sim.mujoco.clearance import MARGIN_M, ContactChecker
from jointloop.sysid.excitation import compute_default_amplitudes
from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.editable_urdf import EditableUrdf
from jointloop.utils.arrays import Array

_CANDIDATE_COUNT = 60
_CANDIDATE_ANGLES = np.arange(-4, 5) * np.pi / 4
_LIMIT_MARGIN_FRACTION = 0.25
_NEIGHBOUR_COUNT = 4
# The weights of a candidate pose's cost, in which a contact and the largest gravity load each count 1.
_COST_PER_RAD_FROM_ZERO = 0.3
_COST_PER_M_BELOW_CLEARANCE = 30
_SHRINK_FACTOR = 0.88
_SHRINK_ITERATIONS = 6
_MAX_ITERATIONS = 18


def sample_nearby_poses(robot: Robot, pose: Array, count: int) -> Array:
    """Return `pose` and `count` poses around it, which lie a little beyond the excitation of `record`."""
    signs = np.random.default_rng(0).choice([-1.0, 0.0, 1.0], (count, len(pose)), p=[0.4, 0.2, 0.4])
    return np.vstack([pose, pose + 1.5 * compute_default_amplitudes(robot) * signs])


def choose_arm_pose(urdf: EditableUrdf, robot: Robot) -> Array:
    """Return a default pose well inside the limits, above the table and free of contacts.

    Among such poses, it prefers a small gravity load and a small distance from the vendor's zero pose.
    """
    joints_by_name = urdf.moving_joints_by_name
    joints = [joints_by_name[name] for name in robot.joints]
    bounds = [
        [joint.clip_position(limit, _LIMIT_MARGIN_FRACTION) for limit in joint.principal_range] for joint in joints
    ]
    lower, upper = np.array(bounds).T
    zero_pose = np.zeros(len(joints)).clip(lower, upper)
    rng = np.random.default_rng(0)
    is_displaced = rng.random((_CANDIDATE_COUNT, len(joints))) < 2 / len(joints)  # two joints on average
    random_poses = np.where(is_displaced, rng.choice(_CANDIDATE_ANGLES, is_displaced.shape), zero_pose)
    candidates = np.vstack([zero_pose, (lower + upper) / 2, random_poses.clip(lower, upper)])

    loads = np.abs(compute_gravity_torque(robot, candidates)).sum(axis=1)
    costs = loads / (loads.max() or 1) + _COST_PER_RAD_FROM_ZERO * np.abs(candidates - zero_pose).sum(axis=1)
    contact_checker = ContactChecker(robot)
    planes = find_planes(robot)
    for index, candidate in enumerate(candidates):
        nearby_poses = sample_nearby_poses(robot, candidate, _NEIGHBOUR_COUNT)
        contact_count = len(contact_checker.find_link_contacts(nearby_poses))
        missing_clearance = max(0, 2 * MARGIN_M - _compute_min_height(urdf, robot, nearby_poses, planes))
        costs[index] += contact_count + _COST_PER_M_BELOW_CLEARANCE * missing_clearance
    return candidates[costs.argmin()]


def resolve_shape_overlaps(
    urdf: EditableUrdf, robot: Robot, poses: Array, protected_links: Collection[str], assumptions: AssumptionLog
) -> None:
    """Shrink the collision shapes that overlap in `poses`. If that is not enough, remove the smaller of each pair.

    The shapes of `protected_links`, and of the links that are fixed to them, are not changed.
    """
    protected_links = set(protected_links)
    for name in urdf.moving_joints.keys() & protected_links:
        protected_links.update(urdf.get_rigid_subtree(name))
    for iteration in range(_MAX_ITERATIONS):
        contacts = ContactChecker(robot.changed(urdf=urdf.to_xml())).find_shape_contacts(poses)
        is_shrinking = iteration < _SHRINK_ITERATIONS
        for pair in contacts:
            shape_ids = [(name, index) for name, index in pair if name not in protected_links]
            shape_ids.sort(key=lambda shape_id: urdf.links[shape_id[0]].collisions[shape_id[1]].volume)
            for name, index in shape_ids if is_shrinking else shape_ids[:1]:
                shapes = urdf.links[name].collisions
                # A size of zero marks the shape for removal, and keeps the indices of the other contacts valid.
                factor = _SHRINK_FACTOR if is_shrinking else 0.0
                shapes[index] = replace(shapes[index], half_sizes=shapes[index].half_sizes * factor)
                assumptions.add("collision shapes that overlap in or near the default pose are shrunk or removed", name)
        for link in urdf.links.values():
            link.collisions = [shape for shape in link.collisions if shape.volume]
        if not contacts:
            return


def _compute_min_height(urdf: EditableUrdf, robot: Robot, poses: Array, planes: Sequence[Plane]) -> float:
    """Return the smallest height of any moving link above any of `planes`, or infinity without either."""
    actuated_links = [link for link, joint in urdf.moving_joints.items() if joint.name in robot.joints]
    moving_links = dict.fromkeys(name for link in actuated_links for name in urdf.get_subtree(link))
    shaped_links = [name for name in moving_links if urdf.links[name].collisions]
    if not (shaped_links and planes):
        return np.inf
    heights = []
    for q in poses:
        link_poses = urdf.compute_link_poses(robot.locked | dict(zip(robot.joints, q, strict=True)))
        for plane in planes:
            heights.append(plane.compute_height(urdf.find_support_point(shaped_links, link_poses, -plane.normal)))
    return min(heights)
