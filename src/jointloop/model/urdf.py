"""Read and edit URDF text without a simulator."""

import contextlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from jointloop.errors import InputError
from jointloop.model.joint_values import resolve_matching_names
from jointloop.symbolic.rotations import make_axis_rotation
from jointloop.utils.arrays import Array


class Pose(NamedTuple):
    """The 3 x 3 rotation and the origin of a frame, in a reference frame."""

    rotation: Array
    position: Array

    def transform_point(self, point: Array) -> Array:
        """Map a point from this frame to the reference frame."""
        return self.position + self.rotation @ point

    def compose(self, rotation: Array, position: Array) -> "Pose":
        """Return the pose of a frame that has `rotation` and `position` in this one."""
        return Pose(self.rotation @ rotation, self.transform_point(position))

    def apply_joint_motion(self, axis: Array, is_prismatic: bool, joint_position: float) -> "Pose":
        """Return this frame translated along, or rotated about, its own unit vector `axis` by `joint_position`."""
        if is_prismatic:
            return Pose(self.rotation, self.position + self.rotation @ axis * joint_position)
        return Pose(self.rotation @ make_axis_rotation(axis, joint_position), self.position)


@dataclass(frozen=True)
class JointLimit:
    """A joint's `<limit>`. A continuous joint has infinite position limits."""

    lower: float
    upper: float
    effort: float
    velocity: float


@dataclass(frozen=True)
class Mimic:
    """A joint's `<mimic>`: its position is `multiplier * (position of source_joint) + offset`."""

    source_joint: str
    multiplier: float
    offset: float


@dataclass(frozen=True)
class UrdfStructure:
    """The names and limits in a URDF, without its geometry."""

    root: str
    links: tuple[str, ...]
    joints: dict[str, JointLimit]
    """The limits of each joint that is not fixed, by name."""
    mimics: dict[str, Mimic]


def read_structure(urdf: str) -> UrdfStructure:
    """Parse URDF text. An invalid one raises `ValueError`, which pydantic reports with the robot file's path."""
    try:
        document = ElementTree.fromstring(urdf)
    except ElementTree.ParseError as error:
        raise ValueError(f"the URDF is not valid XML: {error}") from error
    joints = document.findall("joint")
    limits = {joint.get("name", ""): _read_limit(joint) for joint in joints if joint.get("type") != "fixed"}
    links = tuple(link.get("name", "") for link in document.findall("link"))
    root_links = set(links) - {child.get("link") for child in document.findall("joint/child")}
    if len(root_links) != 1:
        raise ValueError(f"the URDF must have one root link, not {len(root_links)}")
    mimics = {joint.get("name", ""): mimic for joint in joints if (mimic := read_mimic(joint))}
    return UrdfStructure(root_links.pop(), links, limits, mimics)


def merge_urdfs(urdf: str, attachment_urdf: str) -> str:
    """Return `urdf` with the links and joints of an attachment, such as a gripper."""
    try:
        document = ElementTree.fromstring(urdf)
        document.extend(ElementTree.fromstring(attachment_urdf))
    except ElementTree.ParseError as error:
        raise InputError(f"the URDF is not valid XML: {error}") from error
    return ElementTree.tostring(document, "unicode")


def lock_joints(urdf: str, positions: dict[str, float]) -> str:
    """Return `urdf` with each joint that matches a glob pattern in `positions` fixed at that position."""
    limits = read_structure(urdf).joints
    try:
        locked_positions = resolve_matching_names(positions, limits)
    except ValueError as error:
        raise ValueError(f"locked: {error}") from error
    document = ElementTree.fromstring(urdf)
    for joint in document.findall("joint"):
        name = joint.get("name", "")
        if name not in locked_positions:
            continue
        position, limit = locked_positions[name], limits[name]
        if not limit.lower <= position <= limit.upper:
            raise ValueError(f"locked: {name} is outside {limit.lower} to {limit.upper}, at {position}")
        origin = read_origin(joint).apply_joint_motion(read_axis(joint), joint.get("type") == "prismatic", position)
        joint.set("type", "fixed")
        joint[:] = [*joint.findall("parent"), *joint.findall("child")]
        write_origin(joint, *origin)
    return ElementTree.tostring(document, "unicode")


def read_mimic(joint: Element) -> Mimic | None:
    if joint.find("mimic") is None:
        return None
    return Mimic(
        source_joint=read_attribute(joint, "mimic", "joint"),
        multiplier=read_number(joint, "mimic", "multiplier", "1"),
        offset=read_number(joint, "mimic", "offset", "0"),
    )


def read_axis(joint: Element) -> Array:
    """Return a joint's normalised `<axis>`. A zero axis, which fixed joints often have, stays zero."""
    axis = read_numbers(joint, "axis", "xyz", "1 0 0")
    return axis / (np.linalg.norm(axis) or 1)


def read_inertial(inertial: Element | None) -> tuple[float, Array, Array]:
    """Return the mass, the centre of mass and the inertia tensor about it, in the link's frame. None gives zeros."""
    tensor = [[read_number(inertial, "inertia", f"i{min(a, b)}{max(a, b)}", "0") for b in "xyz"] for a in "xyz"]
    rotation, centre_of_mass = read_origin(inertial)
    mass = read_numbers(inertial, "mass", "value", "0")[0]
    return mass, centre_of_mass, rotation @ tensor @ rotation.T


def read_origin(element: Element | None) -> Pose:
    """Return the pose in the `<origin>` of `element`, or the identity if it has none."""
    roll, pitch, yaw = map(make_axis_rotation, np.eye(3), read_numbers(element, "origin", "rpy", "0 0 0"))
    return Pose(yaw @ pitch @ roll, read_numbers(element, "origin", "xyz", "0 0 0"))


def write_origin(element: Element, rotation: Array, position: Array) -> None:
    """Append an `<origin>` to `element`."""
    # Adding 0.0 turns -0.0 into 0.0.
    xyz = format_numbers(np.round(position, 12) + 0.0)
    rpy = format_numbers(np.round(_convert_to_rpy(rotation), 12) + 0.0)
    ElementTree.SubElement(element, "origin", xyz=xyz, rpy=rpy)


def format_numbers(values: Iterable[float]) -> str:
    """Format floats at full precision, separated by spaces, for an XML attribute."""
    return " ".join(str(float(value)) for value in values)


def read_attribute(element: Element | None, tag: str, attribute: str) -> str:
    """Return `attribute` of the first child at the path `tag`, or an empty string if either is absent."""
    child = None if element is None else element.find(tag)
    return "" if child is None else child.get(attribute, "")


def read_numbers(element: Element | None, tag: str, attribute: str, default: str, allow_inf: bool = False) -> Array:
    """Parse an attribute as an array of as many numbers as `default` has."""
    text = read_attribute(element, tag, attribute) or default
    with contextlib.suppress(ValueError):
        numbers = np.array(text.split(), float).reshape(len(default.split()))
        is_valid = ~np.isnan(numbers) if allow_inf else np.isfinite(numbers)
        if is_valid.all():
            return numbers
    raise InputError(f"the URDF's <{tag} {attribute}={text!r}> is invalid; expected numbers in the form {default!r}")


def read_number(element: Element | None, tag: str, attribute: str, default: str, allow_inf: bool = False) -> float:
    """Parse an attribute as one number."""
    return float(read_numbers(element, tag, attribute, default, allow_inf)[0])


def _read_limit(joint: Element) -> JointLimit:
    name, joint_type = joint.get("name"), joint.get("type")
    if joint_type not in ("revolute", "continuous", "prismatic"):
        raise ValueError(f"URDF joint {name!r} is {joint_type}; use revolute, continuous, prismatic or fixed")
    element = joint.find("limit")
    attributes = {} if element is None else element.attrib
    lower, upper, effort, velocity = (float(attributes.get(key, 0)) for key in ("lower", "upper", "effort", "velocity"))
    if joint_type == "continuous":
        lower, upper = -math.inf, math.inf
    if not (lower < upper and 0 < effort < math.inf and 0 < velocity < math.inf):
        raise ValueError(
            f"URDF joint {name!r} needs a <limit> with lower < upper and positive effort and velocity, "
            f"not lower={lower:g}, upper={upper:g}, effort={effort:g}, velocity={velocity:g}"
        )
    return JointLimit(lower, upper, effort, velocity)


def _convert_to_rpy(rotation: Array) -> tuple[float, float, float]:
    """Return roll, pitch and yaw. Roll is computed after yaw is removed, so a pitch of 90° is no special case."""
    yaw = math.atan2(rotation[1, 0], rotation[0, 0])
    without_yaw = make_axis_rotation(np.eye(3)[2], -yaw) @ rotation
    roll = math.atan2(-without_yaw[1, 2], without_yaw[1, 1])
    pitch = math.atan2(-without_yaw[2, 0], without_yaw[0, 0])
    return roll, pitch, yaw
