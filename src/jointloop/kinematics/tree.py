"""A robot's kinematic tree: its links in parent-first order, paths through it, and forward kinematics."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol
from xml.etree import ElementTree

import numpy as np

from jointloop.model.robot import Robot
from jointloop.model.safety import Payload
from jointloop.model.urdf import Pose, read_attribute, read_axis, read_inertial, read_origin
from jointloop.utils.arrays import Array

PAYLOAD_LINK = ""
"""The name under which `read_links` lists the payload."""


class JointGeometry(Protocol):
    """What forward kinematics needs of the joint that connects a link to its parent, as in `Link`."""

    @property
    def parent(self) -> str: ...
    @property
    def rotation(self) -> Array: ...
    @property
    def position(self) -> Array: ...
    @property
    def axis(self) -> Array: ...
    @property
    def is_prismatic(self) -> bool: ...


@dataclass(frozen=True)
class Link:
    """A link other than the root, together with the joint that connects it to its parent link."""

    joint_name: str
    parent: str
    rotation: Array
    position: Array
    """With `rotation`, the pose of the joint's frame in the parent link's frame."""
    joint_index: int | None
    """The index in `Robot.joints`, or None for a fixed or passive joint."""
    is_prismatic: bool
    axis: Array
    mass: float
    centre_of_mass: Array
    inertia: Array
    """The tensor about the centre of mass, in the link's frame."""


class LinkFrame(NamedTuple):
    """A link's pose in the base frame, and whether an actuated joint lies between it and the base."""

    rotation: Array
    position: Array
    is_actuated: bool


class LinkInertia(NamedTuple):
    """A link's mass properties in the base frame, and whether an actuated joint lies between it and the base."""

    mass: float
    centre_of_mass: Array
    inertia: Array
    is_actuated: bool


def read_links(robot: Robot) -> dict[str, Link]:
    """Return every link but the root by name, in breadth-first order. A payload comes last, as `PAYLOAD_LINK`."""
    document = ElementTree.fromstring(robot.locked_urdf)
    inertials = {link.get("name"): link.find("inertial") for link in document.findall("link")}
    joints_by_parent = defaultdict(list)
    for joint in document.findall("joint"):
        joints_by_parent[read_attribute(joint, "parent", "link")].append(joint)

    links = {}
    queue = [robot.structure.root]
    for parent in queue:  # the list grows while it is iterated
        for joint in joints_by_parent[parent]:
            child = read_attribute(joint, "child", "link")
            joint_name = joint.get("name", "")
            rotation, position = read_origin(joint)
            mass, centre_of_mass, inertia = read_inertial(inertials.get(child))
            links[child] = Link(
                joint_name=joint_name,
                parent=parent,
                rotation=rotation,
                position=position,
                joint_index=robot.joints.index(joint_name) if joint_name in robot.joints else None,
                is_prismatic=joint.get("type") == "prismatic",
                axis=read_axis(joint),
                mass=mass,
                centre_of_mass=centre_of_mass,
                inertia=inertia,
            )
            queue.append(child)
    if robot.payload:
        links[PAYLOAD_LINK] = _make_payload_link(robot.payload)
    return links


def find_link_path(joints: Mapping[str, JointGeometry], link_name: str) -> list[str]:
    """Return the links from the root to `link_name`, both included. `joints` is keyed by child link."""
    path = [link_name]
    while path[-1] in joints:
        path.append(joints[path[-1]].parent)
    return path[::-1]


def find_actuated_link(links: Mapping[str, Link], link_name: str) -> str | None:
    """Return the nearest link with an actuated joint, from `link_name` itself towards the root."""
    for name in reversed(find_link_path(links, link_name)[1:]):
        if links[name].joint_index is not None:
            return name
    return None


def compute_link_poses(
    root: str, joints: Mapping[str, JointGeometry], joint_positions: Mapping[str, float]
) -> dict[str, Pose]:
    """Return the pose of each link in the frame of `root`.

    Both mappings are keyed by child link, and `joints` is in parent-first order. A missing position is zero.
    """
    poses = {root: Pose(np.eye(3), np.zeros(3))}
    for name, joint in joints.items():
        pose = poses[joint.parent].compose(joint.rotation, joint.position)
        if joint_position := joint_positions.get(name):
            pose = pose.apply_joint_motion(joint.axis, joint.is_prismatic, joint_position)
        poses[name] = pose
    return poses


def compute_zero_pose_frames(robot: Robot) -> dict[str, LinkFrame]:
    """Return the frame of each link, by name, with every joint at zero."""
    links = read_links(robot)
    poses = compute_link_poses(robot.structure.root, links, {})
    is_actuated = {robot.structure.root: False}
    for name, link in links.items():
        is_actuated[name] = is_actuated[link.parent] or link.joint_index is not None
    return {name: LinkFrame(*pose, is_actuated[name]) for name, pose in poses.items()}


def compute_zero_pose_inertias(robot: Robot) -> list[LinkInertia]:
    """Return the mass properties of each link, including the root and the payload, with every joint at zero."""
    elements = ElementTree.fromstring(robot.locked_urdf).findall("link")
    root_element = next(element for element in elements if element.get("name") == robot.structure.root)
    inertias = [LinkInertia(*read_inertial(root_element.find("inertial")), is_actuated=False)]
    frames = compute_zero_pose_frames(robot)
    for name, link in read_links(robot).items():
        rotation, position, is_actuated = frames[name]
        centre_of_mass = position + rotation @ link.centre_of_mass
        inertias.append(LinkInertia(link.mass, centre_of_mass, rotation @ link.inertia @ rotation.T, is_actuated))
    return inertias


def get_prismatic_joint_mask(robot: Robot) -> Array:
    """Return, for each of `robot.joints`, whether it is prismatic."""
    prismatic_joints = {link.joint_name for link in read_links(robot).values() if link.is_prismatic}
    return np.array([name in prismatic_joints for name in robot.joints])


def get_leaf_joint_mask(robot: Robot) -> Array:
    """Return, for each of `robot.joints`, whether no other actuated joint lies beyond it."""
    links = read_links(robot)
    is_leaf = np.ones(len(robot.joints), bool)
    for link in links.values():
        if link.joint_index is None:
            continue
        ancestor = find_actuated_link(links, link.parent)
        if ancestor is not None:
            is_leaf[links[ancestor].joint_index] = False
    return is_leaf


def _make_payload_link(payload: Payload) -> Link:
    return Link(
        joint_name="",
        parent=payload.link,
        rotation=np.eye(3),
        position=np.zeros(3),
        joint_index=None,
        is_prismatic=False,
        axis=np.zeros(3),
        mass=payload.mass_kg,
        centre_of_mass=np.array(payload.centre_m),
        inertia=np.diag(payload.inertia),
    )
