"""Detect a robot's wheels, legs, grippers and left-right symmetry from its geometry, with x forward and z up."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.model.urdf import Mimic
from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.editable_urdf import EditableJoint, EditableUrdf, JointPositions, LinkPoses
from jointloop.utils.arrays import Array

DOWN = np.array([0.0, 0.0, -1.0])
_MIRROR_SIGNS = np.array([1.0, -1.0, 1.0])
_GRIPPER_NAME = re.compile("finger|gripper|knuckle|jaw|claw|thumb", re.IGNORECASE)
_LEG_NAME = re.compile("leg|hip|knee|foot|ankle|thigh|calf|shank|tibia|femur|coxa", re.IGNORECASE)
_FOOT_NAME = re.compile("foot|toe|tip", re.IGNORECASE)
_ARM_NAME = re.compile("arm|elbow|wrist|finger|hand", re.IGNORECASE)
_CASTER_NAME = re.compile("cast[eo]r|roller", re.IGNORECASE)
_MAX_FINGER_MASS_FRACTION = 0.05
_MIN_ARM_JOINT_COUNT = 3
_MIN_WHEEL_AXIS_COSINE = 0.98
_MIN_WHEEL_RADIUS_M = 0.005
_WORKSPACE_SAMPLE_COUNT = 100


@dataclass(frozen=True, eq=False)
class Wheel:
    link: str
    centre: Array
    """The wheel's centre in the frame of `link`."""
    radius: float


@dataclass(frozen=True, eq=False)
class Leg:
    links: list[str]
    """The child links of the leg's joints, from the hip to the foot. A wheel is not among them."""
    tip: Array
    """The centre of the foot or the wheel, in the frame of the last link."""
    wheel: Wheel | None

    @property
    def has_flat_foot(self) -> bool:
        """Whether the leg has enough joints for an ankle that keeps a sole level."""
        return len(self.links) >= 5 and not self.wheel

    def compute_tip_position(self, poses: LinkPoses) -> Array:
        """Return `tip` in the root's frame."""
        return poses[self.links[-1]].transform_point(self.tip)


class MirrorJoint(NamedTuple):
    """A joint's counterpart on the other side, and the sign between their positions in a symmetric pose."""

    name: str
    sign: float


type MirrorMap = dict[str, MirrorJoint]


def find_gripper_positions(urdf: EditableUrdf, assumptions: AssumptionLog) -> JointPositions:
    """Return a position at which to lock each joint of an arm's gripper, which the proposed tasks do not move."""
    joints = urdf.moving_joints
    mimicked_joints = {joint.mimic.source_joint for joint in joints.values() if joint.mimic}
    positions: JointPositions = {}
    for link, joint in joints.items():
        ancestor_joints = [joints[name].name for name in urdf.get_path(link)[:-1] if name in joints]
        if joint.mimic or len(ancestor_joints) < _MIN_ARM_JOINT_COUNT:
            continue
        is_light = urdf.compute_mass(urdf.get_subtree(link)) < _MAX_FINGER_MASS_FRACTION * urdf.mass
        is_finger = _GRIPPER_NAME.search(joint.name) or (joint.name in mimicked_joints and is_light)
        if is_finger or ancestor_joints[-1] in positions:
            positions[joint.name] = joint.clip_position(0.0, 0.25 if joint.type == "revolute" else 0.5)
            assumptions.add("joints that are assumed to belong to a gripper are locked", joint.name)
    return positions


def flatten_mimic_chains(urdf: EditableUrdf, assumptions: AssumptionLog) -> None:
    """Make each mimic joint refer directly to a moving joint that is not a mimic joint itself."""
    joints = urdf.moving_joints_by_name
    for joint in joints.values():
        if joint.mimic and joint.mimic.source_joint not in joints:
            joint.mimic = None
            assumptions.add("joints that mimic a fixed or undefined joint count as actuated", joint.name)
    for joint in joints.values():
        visited_joints = {joint.name}
        while mimic := joint.mimic:
            source_mimic = joints[mimic.source_joint].mimic
            if source_mimic is None:
                break
            if mimic.source_joint in visited_joints:
                raise InputError(f"URDF joints mimic each other in a cycle: {join_names(sorted(visited_joints))}")
            visited_joints.add(mimic.source_joint)
            joint.mimic = Mimic(
                source_joint=source_mimic.source_joint,
                multiplier=mimic.multiplier * source_mimic.multiplier,
                offset=mimic.offset + mimic.multiplier * source_mimic.offset,
            )


def add_mimic_positions(urdf: EditableUrdf, positions: JointPositions) -> JointPositions:
    """Return `positions` with those of the joints that mimic one of its joints."""
    all_positions = dict(positions)
    for joint in urdf.moving_joints.values():
        mimic = joint.mimic
        if mimic and mimic.source_joint in positions:
            position = mimic.offset + mimic.multiplier * positions[mimic.source_joint]
            all_positions[joint.name] = joint.clip_position(position)
    return all_positions


def find_wheels(urdf: EditableUrdf) -> list[Wheel]:
    """Return the round links that spin about y and reach the ground, if there are some on both sides."""
    poses = urdf.compute_link_poses()
    shaped_links = [name for name, link in urdf.links.items() if link.collisions]
    ground_height = urdf.find_support_point(shaped_links, poses, DOWN)[2] if shaped_links else 0.0
    wheels = []
    for link, joint in urdf.moving_joints.items():
        if not _is_wheel_joint(urdf, link, joint, poses):
            continue
        rotation, hub = poses[link]
        radius, centre = _measure_wheel(urdf, link, joint, poses)
        if radius and hub[2] - radius < ground_height + 0.3 * radius:
            wheels.append(Wheel(link, (centre - hub) @ rotation, radius))
    sides = {np.sign(poses[wheel.link].transform_point(wheel.centre)[1]) for wheel in wheels}
    return wheels if {-1, 1} <= sides else []


def find_legs(urdf: EditableUrdf, wheels: list[Wheel], locked_positions: JointPositions) -> list[Leg]:
    """Return the limbs that reach well below the trunk, and about equally far, if there are at least two."""
    zero_poses = urdf.compute_link_poses()
    trunk_links = urdf.get_rigid_subtree(urdf.root)
    trunk_links = [name for name in trunk_links if urdf.links[name].mass] or trunk_links
    trunk_bottom = urdf.find_support_point(trunk_links, zero_poses, DOWN)[2]
    candidates = []
    for leg, has_leg_name in _list_limbs(urdf, wheels, locked_positions):
        hip_height = zero_poses[leg.links[0]].position[2]
        lowest_tip_height = _estimate_lowest_tip_height(urdf, leg)
        reach = hip_height - lowest_tip_height
        depth_below_trunk = trunk_bottom - lowest_tip_height
        points_upward = leg.compute_tip_position(zero_poses)[2] - hip_height > 0.5 * reach
        if (has_leg_name or not points_upward) and reach > 0 and depth_below_trunk > 0.25 * reach:
            candidates.append((depth_below_trunk, leg))
    max_depth = max((depth for depth, _ in candidates), default=0.0)
    legs = [leg for depth, leg in candidates if depth > 0.7 * max_depth]
    return legs if len(legs) >= 2 else []


def find_mirror_map(urdf: EditableUrdf, actuated_joints: list[str], positions: JointPositions) -> MirrorMap | None:
    """Return each actuated joint's mirror image in the xz plane, or None if the robot is not symmetric."""
    poses = urdf.compute_link_poses(positions)
    joints = {link: joint for link, joint in urdf.moving_joints.items() if joint.name in actuated_joints}
    axes = {link: poses[link].rotation @ joint.axis for link, joint in joints.items()}
    # The depth in the tree is a fourth coordinate, which separates joints that share an origin.
    coordinates = {
        link: np.append(poses[link].position, sum(name in joints for name in urdf.get_path(link))) for link in joints
    }
    robot_size = max(np.linalg.norm(poses[link].position) for link in joints)

    mirror_map = {}
    for link, joint in joints.items():
        mirrored_coordinates = coordinates[link] * (*_MIRROR_SIGNS, 1)
        distances = {other: np.linalg.norm(mirrored_coordinates - coordinates[other]) for other in joints}
        mirror_link = min(distances, key=distances.__getitem__)
        axis_cosine = float(axes[link] * _MIRROR_SIGNS @ axes[mirror_link])
        if distances[mirror_link] > 0.05 * robot_size or abs(axis_cosine) < 0.99:
            return None
        sign = np.sign(axis_cosine if joint.is_prismatic else -axis_cosine)  # a reflection reverses rotations
        mirror_map[joint.name] = MirrorJoint(joints[mirror_link].name, sign)
    is_involution = all(mirror_map[mirror.name].name == name for name, mirror in mirror_map.items())
    return mirror_map if is_involution else None


def _is_wheel_joint(urdf: EditableUrdf, link: str, joint: EditableJoint, poses: LinkPoses) -> bool:
    """Return whether the joint spins freely about y, is not a caster's, and carries no joint other than rollers."""
    can_spin = joint.type == "continuous" or (joint.type == "revolute" and "wheel" in joint.name.lower())
    is_along_y = abs((poses[link].rotation @ joint.axis)[1]) >= _MIN_WHEEL_AXIS_COSINE
    if not can_spin or not is_along_y or _CASTER_NAME.search(joint.name + link):
        return False
    joints = urdf.moving_joints
    return all(_CASTER_NAME.search(joints[name].name) for name in urdf.get_subtree(link)[1:] if name in joints)


def _measure_wheel(urdf: EditableUrdf, link: str, joint: EditableJoint, poses: LinkPoses) -> tuple[float, Array]:
    """Return the radius and the centre in the root's frame. The radius is zero if the link is no wheel."""
    subtree = urdf.get_subtree(link)
    hub = poses[link].position
    lower = np.array([urdf.find_support_point(subtree, poses, -axis) @ axis for axis in np.eye(3)])
    upper = np.array([urdf.find_support_point(subtree, poses, axis) @ axis for axis in np.eye(3)])
    radius = hub[2] - lower[2]
    radial_extents = np.abs([lower - hub, upper - hub])[:, [0, 2]]
    if np.ptp(radial_extents) <= 0.2 * radius and radius >= _MIN_WHEEL_RADIUS_M:
        return float(radius), np.array([hub[0], (lower[1] + upper[1]) / 2, hub[2]])
    if "wheel" not in (joint.name + link).lower():
        return 0.0, hub
    # The shape is not round, as when its mesh is missing. Use the radius of a uniform disc with the link's inertia.
    axial_inertia = joint.axis @ urdf.links[link].inertia @ joint.axis
    return float(np.sqrt(2 * axial_inertia / (urdf.links[link].mass or 1))), hub


def _list_limbs(urdf: EditableUrdf, wheels: list[Wheel], locked_positions: JointPositions) -> list[tuple[Leg, bool]]:
    """Return each unbranched chain of two or more joints that may be a leg, and whether it is named like one."""
    wheels_by_link = {wheel.link: wheel for wheel in wheels}
    joints = {
        link: joint for link, joint in urdf.moving_joints.items() if not (joint.name in locked_positions or joint.mimic)
    }
    leaf_links = [link for link in joints if not any(name in joints for name in urdf.get_subtree(link)[1:])]
    paths = [[name for name in urdf.get_path(leaf) if name in joints] for leaf in leaf_links]
    limbs = []
    for path in paths:
        branch = [link for link in path if sum(link in other_path for other_path in paths) == 1]
        names = " ".join([*branch, *(joints[link].name for link in branch)])
        links = [link for link in branch if link not in wheels_by_link]
        revolute_links = [link for link in links if not joints[link].is_prismatic]
        if len(revolute_links) >= 3:  # the prismatic joints then only adjust the leg's length
            links = revolute_links
        if len(links) < 2 or _CASTER_NAME.search(names):
            continue
        has_leg_name = bool(_LEG_NAME.search(names))
        shared_joint_count = len(path) - len(branch)
        if not has_leg_name and (_ARM_NAME.search(names) or shared_joint_count > 1):
            continue
        wheel = wheels_by_link.get(branch[-1])
        limbs.append((Leg(links, _locate_tip(urdf, links[-1], wheel), wheel), has_leg_name))
    return limbs


def _locate_tip(urdf: EditableUrdf, link: str, wheel: Wheel | None) -> Array:
    """Return the tip in the frame of `link`: a wheel's centre, a sphere or foot link near the end, or else the end."""
    poses = urdf.compute_link_poses()
    rotation, knee = poses[link]
    if wheel:
        return (poses[wheel.link].transform_point(wheel.centre) - knee) @ rotation
    body_links = urdf.get_rigid_subtree(link)
    shapes = [shape.apply_pose(poses[name]) for name in body_links for shape in urdf.links[name].collisions]
    points = [shape.position for shape in shapes] + [poses[name].position for name in body_links]
    offset = max(points, key=lambda point: np.linalg.norm(point - knee)) - knee
    direction = offset / np.linalg.norm(offset) if offset.any() else DOWN
    length = (urdf.find_support_point(body_links, poses, direction) - knee) @ direction

    candidates = [shape.position for shape in shapes if shape.type == "sphere"]
    candidates += [poses[name].position for name in body_links[1:] if _FOOT_NAME.search(name)]
    distal_candidates = [point for point in candidates if (point - knee) @ direction > 0.7 * length]
    tip = distal_candidates[0] if distal_candidates else knee + direction * 0.92 * length
    return (tip - knee) @ rotation


def _estimate_lowest_tip_height(urdf: EditableUrdf, leg: Leg) -> float:
    """Return the smallest z of the leg's tip, over the zero pose and a fixed sample of its joints' ranges."""
    moving_joints = urdf.moving_joints
    joints = [moving_joints[link] for link in leg.links]
    lower, upper = np.array([joint.principal_range for joint in joints]).T
    samples = np.random.default_rng(0).uniform(lower, upper, (_WORKSPACE_SAMPLE_COUNT, len(joints)))
    samples[0] = [joint.clip_position(0.0) for joint in joints]
    path = urdf.get_path(leg.links[-1])
    heights = []
    for q in samples:
        positions = {joint.name: position for joint, position in zip(joints, q, strict=True)}
        heights.append(leg.compute_tip_position(urdf.compute_link_poses(positions, path))[2])
    return min(heights)
