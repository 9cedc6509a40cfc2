"""The shapes that enclose each link of a robot, for collision checks."""

from functools import cache
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from jointloop.kinematics.collision.primitives import Dimensions, Primitive, make_capsule
from jointloop.kinematics.rigid_bodies import make_transform
from jointloop.kinematics.tree import PAYLOAD_LINK, Link
from jointloop.model.robot import Robot
from jointloop.model.safety import Payload
from jointloop.model.urdf import read_number, read_numbers, read_origin
from jointloop.utils import files
from jointloop.utils.arrays import Array

_ESTIMATED_RADIUS_PER_LENGTH = 0.15
_MAX_ESTIMATED_RADIUS_M = 0.06
_MIN_PAYLOAD_HALF_SIZE_M = 0.02
_EQUALITY_TOLERANCE_M = 1e-6


def read_link_shapes(robot: Robot, links: dict[str, Link]) -> dict[str, list[Primitive]]:
    """Return each link's shapes in its own frame. `links` is the result of `read_links`.

    A link whose URDF geometry is a mesh, or any link of a URDF that has no geometry, gets capsules between its joints.
    """
    elements = {element.get("name", ""): element for element in ElementTree.fromstring(robot.urdf).findall("link")}
    shapes = {name: _read_shapes(element) for name, element in elements.items()}
    has_primitives = any(shapes.values())
    for name, link in links.items():
        if name == PAYLOAD_LINK:
            continue
        has_unknown_shape = not shapes[name] and (not has_primitives or _has_mesh(elements[name], "visual"))
        if has_unknown_shape or _has_mesh(elements[name], "collision"):
            ends = [child.position for child in links.values() if child.parent == name]
            shapes[name] += _estimate_capsules(ends or [2 * link.centre_of_mass])
    if robot.payload:
        shapes[PAYLOAD_LINK] = [_estimate_payload_box(robot.payload)]
    return shapes


def find_shrunk_links(robot: Robot) -> set[str]:
    """Return the links whose collision shapes `new-robot` shrank or dropped, since they overlap in the default pose."""
    shrunk_links = set()
    for link in ElementTree.fromstring(robot.urdf).findall("link"):
        collisions, visuals = _read_primitives(link, "collision"), _read_primitives(link, "visual")
        if _contains_enlargements(visuals, collisions) and not _contains_enlargements(collisions, visuals):
            shrunk_links.add(link.get("name", ""))
    return shrunk_links


def _read_shapes(link: Element) -> list[Primitive]:
    collisions = _read_primitives(link, "collision")
    for estimates, envelope in _load_envelopes():
        if all(any(_is_same_shape(estimate, shape) for shape in collisions) for estimate in estimates):
            additions = [shape for shape in collisions if not any(_is_same_shape(shape, other) for other in estimates)]
            return envelope + additions
    # `new-robot` shrinks or drops collision shapes that overlap in a simulator, and keeps the originals as visuals.
    visuals = _read_primitives(link, "visual")
    return visuals if _contains_enlargements(visuals, collisions) else collisions


def _read_primitives(link: Element, tag: str) -> list[Primitive]:
    primitives = []
    for element in link.findall(tag):
        dimensions = _read_dimensions(element)
        if dimensions and any(dimensions):
            primitives.append(Primitive(dimensions, make_transform(*read_origin(element))))
    return primitives


def _read_dimensions(element: Element) -> Dimensions | None:
    if element.find("geometry/box") is not None:
        x, y, z = np.abs(read_numbers(element, "geometry/box", "size", "0 0 0") / 2).tolist()
        return x, y, z, 0.0, 0.0
    radius = abs(read_number(element, "geometry/*", "radius", "0"))
    half_length = abs(read_number(element, "geometry/*", "length", "0")) / 2
    if element.find("geometry/cylinder") is not None:
        return 0.0, 0.0, half_length, radius, 0.0
    if element.find("geometry/sphere") is not None or element.find("geometry/capsule") is not None:
        return 0.0, 0.0, half_length, 0.0, radius
    return None


def _has_mesh(link: Element, tag: str) -> bool:
    return link.find(f"{tag}/geometry/mesh") is not None


def _is_enlargement(larger: Primitive, smaller: Primitive) -> bool:
    """Whether both shapes have the same origin, and no dimension of `larger` is below that of `smaller`."""
    if any(
        first < second - _EQUALITY_TOLERANCE_M
        for first, second in zip(larger.dimensions, smaller.dimensions, strict=True)
    ):
        return False
    return bool(np.abs(larger.transform - smaller.transform).max() < _EQUALITY_TOLERANCE_M)


def _contains_enlargements(candidates: list[Primitive], shapes: list[Primitive]) -> bool:
    return all(any(_is_enlargement(candidate, shape) for candidate in candidates) for shape in shapes)


def _is_same_shape(first: Primitive, second: Primitive) -> bool:
    return _is_enlargement(first, second) and _is_enlargement(second, first)


@cache
def _load_envelopes() -> list[tuple[list[Primitive], list[Primitive]]]:
    """Return, for each link of a shipped arm, the estimated shapes in its URDF and the capsules that replace them."""
    envelopes = []
    for path in sorted((files.PACKAGE_DIRECTORY / "config" / "envelopes").glob("*.yaml")):
        content = files.read_yaml(path)
        for urdf_path in content["urdfs"]:
            for link in ElementTree.parse(path.parent / urdf_path).findall("link[collision]"):
                rows = np.array(content["capsules"][link.get("name")])
                capsules = [make_capsule(row[:3], row[3:6], float(row[6])) for row in rows]
                envelopes.append((_read_primitives(link, "collision"), capsules))
    return envelopes


def _estimate_capsules(ends: list[Array]) -> list[Primitive]:
    capsules = []
    for end in ends:
        if length := float(np.linalg.norm(end)):
            radius = min(_ESTIMATED_RADIUS_PER_LENGTH * length, _MAX_ESTIMATED_RADIUS_M)
            capsules.append(make_capsule(np.zeros(3), end, radius))
    return capsules


def _estimate_payload_box(payload: Payload) -> Primitive:
    """Return the uniform box with the payload's inertia.

    An inertia is often a placeholder, so no half size exceeds the distance from the link to the centre of mass.
    """
    inertia, centre = np.array(payload.inertia), np.array(payload.centre_m)
    half_sizes = np.sqrt(np.maximum(1.5 * (inertia.sum() - 2 * inertia) / payload.mass_kg, 0.0))
    x, y, z = np.maximum(np.minimum(half_sizes, np.linalg.norm(centre)), _MIN_PAYLOAD_HALF_SIZE_M).tolist()
    return Primitive((x, y, z, 0.0, 0.0), make_transform(np.eye(3), centre))
