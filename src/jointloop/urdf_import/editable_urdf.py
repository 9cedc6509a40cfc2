"""A mutable model of a URDF, which the importer repairs in place and then writes as a plain URDF."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from jointloop.kinematics.tree import compute_link_poses, find_link_path
from jointloop.model.urdf import Mimic, Pose, format_numbers, write_origin
from jointloop.urdf_import.shapes import Shape
from jointloop.utils.arrays import Array

type JointPositions = dict[str, float]
"""Positions by joint name."""
type LinkPoses = dict[str, Pose]
"""Poses in the root link's frame, by link name."""

_DEFAULT_RGBA = "0.62 0.66 0.72 1"


@dataclass(eq=False)
class EditableJoint:
    """A `<joint>`. `rotation` and `position` are its origin in the parent link's frame."""

    name: str
    type: str
    parent: str
    rotation: Array
    position: Array
    axis: Array = field(default_factory=lambda: np.eye(3)[0])
    lower: float = -np.inf
    upper: float = np.inf
    effort: float = 0.0
    velocity: float = 0.0
    damping: float = 0.0
    friction: float = 0.0
    mimic: Mimic | None = None

    @property
    def is_prismatic(self) -> bool:
        return self.type == "prismatic"

    @property
    def principal_range(self) -> tuple[float, float]:
        """The position limits or, if they span more than one revolution, the revolution that is nearest to zero."""
        lower = max(self.lower, min(-np.pi, self.upper - 2 * np.pi))
        return lower, min(self.upper, lower + 2 * np.pi)

    def clip_position(self, position: float, margin_fraction: float = 0.0) -> float:
        """Clip `position` to the limits, less a margin of `margin_fraction` of the range or of one revolution."""
        margin = margin_fraction * min(self.upper - self.lower, 2 * np.pi)
        return min(max(position, self.lower + margin), self.upper - margin)


@dataclass(eq=False)
class EditableLink:
    """A `<link>`, with its mass properties and shapes in its own frame."""

    joint: EditableJoint | None = None
    """The joint to its parent link, or None for the root."""
    mass: float = 0.0
    centre_of_mass: Array = field(default_factory=lambda: np.zeros(3))
    inertia: Array = field(default_factory=lambda: np.zeros((3, 3)))
    collisions: list[Shape] = field(default_factory=list)
    visuals: list[Shape] = field(default_factory=list)

    @property
    def has_moving_joint(self) -> bool:
        return self.joint is not None and self.joint.type != "fixed"


@dataclass
class EditableUrdf:
    """A tree of links."""

    name: str
    links: dict[str, EditableLink]
    """The links by name, each after its parent."""

    @property
    def root(self) -> str:
        return next(iter(self.links))

    @property
    def moving_joints(self) -> dict[str, EditableJoint]:
        """The joints that are not fixed, by the name of their child link."""
        return {name: link.joint for name, link in self.links.items() if link.joint and link.has_moving_joint}

    @property
    def moving_joints_by_name(self) -> dict[str, EditableJoint]:
        """The joints that are not fixed, by their own name."""
        return {joint.name: joint for joint in self.moving_joints.values()}

    @property
    def mass(self) -> float:
        return self.compute_mass(self.links)

    def compute_mass(self, link_names: Iterable[str]) -> float:
        return sum(self.links[name].mass for name in link_names)

    def get_path(self, link_name: str) -> list[str]:
        """Return the links from the root to `link_name`, both included."""
        return find_link_path(self._get_parent_joints(self.links), link_name)

    def get_child_joints(self, link_name: str) -> dict[str, EditableJoint]:
        """Return the joints whose parent is `link_name`, fixed ones too, by the name of their child link."""
        return {name: link.joint for name, link in self.links.items() if link.joint and link.joint.parent == link_name}

    def get_subtree(self, link_name: str) -> list[str]:
        """Return `link_name` and all of its descendants."""
        return self._list_descendants(link_name, fixed_only=False)

    def get_rigid_subtree(self, link_name: str) -> list[str]:
        """Return `link_name` and the descendants that only fixed joints connect to it."""
        return self._list_descendants(link_name, fixed_only=True)

    def compute_link_poses(
        self, joint_positions: Mapping[str, float] | None = None, path: Sequence[str] | None = None
    ) -> LinkPoses:
        """Return the poses of all links, or only of those on a `path` from the root. A missing position is zero."""
        joints = self._get_parent_joints(self.links if path is None else path)
        joint_positions = joint_positions or {}
        positions_by_link = {name: joint_positions.get(joint.name, 0.0) for name, joint in joints.items()}
        return compute_link_poses(self.root, joints, positions_by_link)

    def find_support_point(self, link_names: Sequence[str], poses: LinkPoses, direction: Array) -> Array:
        """Return the point of the links that is furthest along the unit vector `direction`, in the root's frame.

        A link without collision shapes counts as its origin.
        """
        points = [poses[name].position for name in link_names if not self.links[name].collisions]
        for name in link_names:
            shapes = self.links[name].collisions
            points += [shape.apply_pose(poses[name]).find_support_point(direction) for shape in shapes]
        return max(points, key=lambda point: point @ direction)

    def compute_centre_of_mass(self, poses: LinkPoses) -> Array:
        """Return the whole robot's centre of mass in the root's frame."""
        moments = [link.mass * poses[name].transform_point(link.centre_of_mass) for name, link in self.links.items()]
        return np.sum(moments, axis=0) / self.mass

    def add_fixed_link(self, parent: str, suffix: str, collisions: list[Shape]) -> str:
        """Add a massless link at the mean position of `collisions`, which are in `parent`'s frame. Return its name."""
        name = f"{parent}_{suffix}"
        while name in self.links:
            name += "_"
        origin = np.mean([shape.position for shape in collisions], axis=0)
        joint = EditableJoint(f"{name}_fixed", "fixed", parent, np.eye(3), origin)
        local_shapes = [shape.apply_pose(Pose(np.eye(3), -origin)) for shape in collisions]
        self.links[name] = EditableLink(joint, collisions=local_shapes)
        return name

    def to_xml(self) -> str:
        """Return the URDF text. It has primitive shapes only, and refers to no other file."""
        document = Element("robot", name=self.name)
        material_names: dict[str, str] = {}
        for name, link in self.links.items():
            element = SubElement(document, "link", name=name)
            if link.mass or link.collisions:  # without an <inertial>, MuJoCo would derive a mass from the shapes
                _write_inertial(element, link)
            for shape in link.visuals:
                rgba = shape.rgba or _DEFAULT_RGBA
                material_name = material_names.setdefault(rgba, f"colour_{len(material_names)}")
                material = SubElement(shape.write_element(element, "visual"), "material", name=material_name)
                SubElement(material, "color", rgba=rgba)
            for shape in link.collisions:
                shape.write_element(element, "collision")
            if link.joint:
                _write_joint(document, link.joint, name)
        ElementTree.indent(document)
        return ElementTree.tostring(document, "unicode") + "\n"

    def _get_parent_joints(self, link_names: Iterable[str]) -> dict[str, EditableJoint]:
        return {name: joint for name in link_names if (joint := self.links[name].joint)}

    def _list_descendants(self, link_name: str, fixed_only: bool) -> list[str]:
        subtree = {link_name: None}  # an ordered set
        for name, link in self.links.items():
            if link.joint and link.joint.parent in subtree and not (fixed_only and link.has_moving_joint):
                subtree[name] = None
        return list(subtree)


def _write_inertial(link_element: Element, link: EditableLink) -> None:
    inertial = SubElement(link_element, "inertial")
    write_origin(inertial, np.eye(3), link.centre_of_mass)
    SubElement(inertial, "mass", value=f"{link.mass:.8g}")
    upper_triangle = zip(*np.triu_indices(3), strict=True)
    SubElement(inertial, "inertia", {f"i{'xyz'[i]}{'xyz'[j]}": f"{link.inertia[i, j]:.8g}" for i, j in upper_triangle})


def _write_joint(document: Element, joint: EditableJoint, child: str) -> None:
    element = SubElement(document, "joint", name=joint.name, type=joint.type)
    SubElement(element, "parent", link=joint.parent)
    SubElement(element, "child", link=child)
    write_origin(element, joint.rotation, joint.position)
    if joint.type == "fixed":
        return
    SubElement(element, "axis", xyz=format_numbers(joint.axis))
    limit_keys = ("effort", "velocity") if joint.type == "continuous" else ("lower", "upper", "effort", "velocity")
    SubElement(element, "limit", {key: str(float(getattr(joint, key))) for key in limit_keys})
    if mimic := joint.mimic:
        SubElement(
            element, "mimic", joint=mimic.source_joint, multiplier=str(mimic.multiplier), offset=str(mimic.offset)
        )
