"""Read a vendor's links, joints and shapes into an `EditableUrdf`, and repair what a simulator could not use."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from xml.etree.ElementTree import Element

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.model.urdf import read_attribute, read_inertial, read_mimic, read_number, read_numbers, read_origin
from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.editable_urdf import EditableJoint, EditableLink, EditableUrdf
from jointloop.urdf_import.inertias import (
    estimate_missing_masses,
    repair_invalid_inertias,
    replace_placeholder_inertias,
)
from jointloop.urdf_import.joint_ranges import repair_joint_ranges
from jointloop.urdf_import.shapes import (
    Shape,
    fit_bounding_shapes,
    make_link_cylinder,
    read_primitive,
    sample_mesh_surface,
)
from jointloop.urdf_import.source import UrdfSource
from jointloop.urdf_import.units import check_length_units, check_mass_units, convert_origin_degrees
from jointloop.utils.arrays import Array

MAX_LINKS = 1000
"""MuJoCo nests at most 1024 bodies, and its default memory does not hold the collision pairs of 2000."""
MAX_JOINTS = 256
_MIN_MESH_SIZE_M = 0.003
_MIN_CYLINDER_LENGTH_M = 0.005


def read_urdf(source: UrdfSource, assumptions: AssumptionLog) -> EditableUrdf:
    """Return the robot with primitive shapes, SI units and valid mass properties. Each repair is logged."""
    document = source.document
    if source.missing_packages:
        assumptions.add("includes are skipped, since these packages are missing", *source.missing_packages)
    convert_origin_degrees(document, assumptions)
    urdf = EditableUrdf(document.get("name") or source.path.stem, _read_link_tree(document, assumptions))

    elements = {element.get("name", ""): element for element in document.findall("link")}
    shape_reader = _ShapeReader(source, urdf, assumptions)
    for name, link in urdf.links.items():
        link.mass, link.centre_of_mass, link.inertia = read_inertial(elements[name].find("inertial"))
        if link.mass < 0:
            raise InputError(f"URDF link {name!r} has a negative mass, {link.mass:g} kg")
        link.collisions = shape_reader.read_collisions(name, elements[name])
        link.visuals = shape_reader.read_visuals(name, elements[name], link.collisions)
    shaped_links = {name for name, link in urdf.links.items() if link.collisions} - shape_reader.substituted_links

    repair_joint_ranges(urdf, document, assumptions)
    check_length_units(urdf)
    check_mass_units(urdf, shaped_links)
    replace_placeholder_inertias(urdf, shaped_links, assumptions)
    negligible_mass = estimate_missing_masses(urdf, assumptions)
    repair_invalid_inertias(urdf, negligible_mass, assumptions)
    return urdf


def _read_link_tree(document: Element, assumptions: AssumptionLog) -> dict[str, EditableLink]:
    """Return the links that are connected to the root, in depth-first order, with only their joints filled in."""
    link_names = [link.get("name", "") for link in document.findall("link")]
    joint_elements = document.findall("joint")
    children = [read_attribute(joint, "child", "link") for joint in joint_elements]
    parents = [read_attribute(joint, "parent", "link") for joint in joint_elements]
    moving_count = sum(joint.get("type") != "fixed" for joint in joint_elements)
    if len(link_names) > MAX_LINKS or moving_count > MAX_JOINTS:
        raise InputError(
            f"the URDF has {len(link_names)} links and {moving_count} moving joints; "
            f"the limits are {MAX_LINKS} links and {MAX_JOINTS} moving joints"
        )
    invalid_names = {
        "links defined twice": _find_duplicates(link_names),
        "joints defined twice": _find_duplicates([joint.get("name", "") for joint in joint_elements]),
        "links with two parents": _find_duplicates(children),
        "joints to links that it does not define": sorted({*children, *parents} - {*link_names}),
    }
    for problem, names in invalid_names.items():
        if names:
            raise InputError(f"the URDF has {problem}: {join_names(names)}")
    roots = [name for name in link_names if name not in children and name in parents]
    if len(roots) != 1:
        raise InputError(f"the URDF must have one root link with child joints, not {join_names(roots) or 'none'}")

    children_by_parent = defaultdict(list)
    for parent, child, element in zip(parents, children, joint_elements, strict=True):
        children_by_parent[parent].append((child, EditableLink(_read_joint(element, assumptions))))
    links = {}
    stack = [(roots[0], EditableLink())]
    while stack:
        name, link = stack.pop()
        links[name] = link
        stack.extend(reversed(children_by_parent[name]))
    if disconnected_links := [name for name in link_names if name not in links]:
        assumptions.add("links that are not connected to the root are removed", *disconnected_links)
    return links


def _find_duplicates(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _read_joint(element: Element, assumptions: AssumptionLog) -> EditableJoint:
    """Return a joint with a unit axis. A missing or infinite effort or velocity limit is read as zero."""
    name = element.get("name", "")
    joint_type = element.get("type", "")
    joint = EditableJoint(name, joint_type, read_attribute(element, "parent", "link"), *read_origin(element))
    if joint_type in ("floating", "planar"):
        assumptions.add("floating and planar joints are made fixed", name)
        return replace(joint, type="fixed")
    if joint_type == "fixed":
        return joint
    if joint_type not in ("revolute", "continuous", "prismatic"):
        raise InputError(
            f"URDF joint {name!r} has the unknown type {joint_type!r}; use revolute, continuous, prismatic or fixed"
        )
    axis = read_numbers(element, "axis", "xyz", "1 0 0")
    if not axis.any():
        raise InputError(f"URDF joint {name!r} has an axis of zero length")
    joint.axis = axis / np.linalg.norm(axis)
    joint.mimic = read_mimic(element)
    lower, upper, effort, velocity = (
        read_number(element, "limit", key, "0", allow_inf=True) for key in ("lower", "upper", "effort", "velocity")
    )
    if joint_type != "continuous":
        joint.lower, joint.upper = lower, upper
    joint.effort = abs(effort) if np.isfinite(effort) else 0.0
    joint.velocity = abs(velocity) if np.isfinite(velocity) else 0.0
    joint.damping = abs(read_number(element, "dynamics", "damping", "0"))
    joint.friction = abs(read_number(element, "dynamics", "friction", "0"))
    return joint


class _ShapeReader:
    """Converts `<collision>` and `<visual>` elements to primitives. Visual meshes are large, so they are a fallback."""

    def __init__(self, source: UrdfSource, urdf: EditableUrdf, assumptions: AssumptionLog) -> None:
        self._source = source
        self._urdf = urdf
        self._assumptions = assumptions
        self._sample_mesh = cache(sample_mesh_surface)
        self._has_any_collision = source.document.find("link/collision") is not None
        materials = source.document.iterfind(".//material/color/..")
        self._rgba_by_material = {
            material.get("name"): read_attribute(material, "color", "rgba") for material in materials
        }
        self.substituted_links: set[str] = set()
        """Links whose meshes could not be used, so that their true size is unknown."""

    def read_collisions(self, link_name: str, element: Element) -> list[Shape]:
        """Return the link's collision shapes, or else those of its visuals, or else cylinders between its joints."""
        collision_elements = element.findall("collision")
        visual_elements = element.findall("visual")
        shapes = self._read_shapes(collision_elements, link_name)
        if not shapes and (collision_elements or not self._has_any_collision):
            shapes = self._read_shapes(visual_elements, link_name)
        has_mesh = element.find("*/geometry/mesh") is not None
        if not shapes and has_mesh and (collision_elements or not self._has_mesh_file(visual_elements)):
            shapes = self._substitute_cylinders(link_name)
        return shapes

    def read_visuals(self, link_name: str, element: Element, collisions: list[Shape]) -> list[Shape]:
        """Return the link's visuals if all are primitives. Otherwise the collision shapes are displayed."""
        visual_elements = element.findall("visual")
        if not visual_elements:
            return list(collisions)
        primitives = [
            replace(shape, rgba=self._read_rgba(visual))
            for visual in visual_elements
            if (shape := read_primitive(visual))
        ]
        if len(primitives) == len(visual_elements):
            return primitives
        rgba = self._read_rgba(visual_elements[0])
        return [replace(shape, rgba=rgba) for shape in collisions or self._read_shapes(visual_elements, link_name)]

    def _substitute_cylinders(self, link_name: str) -> list[Shape]:
        ends: list[Array] = [joint.position for joint in self._urdf.get_child_joints(link_name).values()]
        if not ends:
            ends = [2 * self._urdf.links[link_name].centre_of_mass]
        self.substituted_links.add(link_name)
        self._assumptions.add(
            "meshes are missing or unreadable, so cylinders between the joints replace these links", link_name
        )
        return [make_link_cylinder(end) for end in ends if np.linalg.norm(end) > _MIN_CYLINDER_LENGTH_M]

    def _has_mesh_file(self, elements: list[Element]) -> bool:
        return any(self._source.find_mesh(read_attribute(element, "geometry/mesh", "filename")) for element in elements)

    def _read_shapes(self, elements: list[Element], link_name: str) -> list[Shape]:
        shapes = []
        for element in elements:
            if mesh_uri := read_attribute(element, "geometry/mesh", "filename"):
                shapes += self._approximate_mesh(element, mesh_uri, link_name)
            elif primitive := read_primitive(element):
                shapes.append(primitive)
        return shapes

    def _approximate_mesh(self, element: Element, mesh_uri: str, link_name: str) -> list[Shape]:
        path = self._source.find_mesh(mesh_uri)
        points = None if path is None else self._sample_mesh(path)
        if points is None:
            return []
        is_uniform_scale = len(read_attribute(element, "geometry/mesh", "scale").split()) == 1
        points = points * read_numbers(element, "geometry/mesh", "scale", "1" if is_uniform_scale else "1 1 1")
        if np.ptp(points, axis=0).max() < _MIN_MESH_SIZE_M:
            self._assumptions.add(
                f"meshes of under {1000 * _MIN_MESH_SIZE_M:g} mm have the wrong scale, and are ignored", link_name
            )
            return []
        self._assumptions.add("meshes are replaced by bounding boxes, cylinders and spheres")
        origin = read_origin(element)
        return [shape.apply_pose(origin) for shape in fit_bounding_shapes(points)]

    def _read_rgba(self, visual: Element) -> str:
        """Return the visual's own colour or that of its named material, or an empty string if neither is valid."""
        rgba = read_attribute(visual, "material/color", "rgba")
        if not rgba:
            rgba = self._rgba_by_material.get(read_attribute(visual, "material", "name"), "")
        return rgba if len(rgba.split()) == 4 else ""
