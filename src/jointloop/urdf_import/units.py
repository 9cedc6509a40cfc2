"""Detect lengths, angles and masses of a URDF that are not in SI units.

A file with wrong length or mass units is refused: the units of its inertias, efforts and meshes cannot be inferred.
"""

from collections.abc import Collection
from xml.etree.ElementTree import Element

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.model.urdf import format_numbers, read_numbers
from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.editable_urdf import EditableLink, EditableUrdf

NEGLIGIBLE_MASS_FRACTION = 1e-4
MAX_RADIANS = 13.0
"""Just over two turns. The joints of industrial arms reach ±4π."""
_MAX_OFFSET_M = 50.0
_MAX_OFFSET_WITHOUT_MASS_M = 8.0
_LARGE_OFFSET_M = 3.0
_MIN_KG_PER_M2 = 1.0
"""The smallest plausible ratio of a robot's mass to the square of its longest link. An FR3 has over 100."""
_MAX_SIZE_RATIO = 20.0
_MAX_DENSITY = 25_000.0  # kg/m³; osmium has 22,590
_MIN_DENSITY = 2.0  # kg/m³; air has 1.2


def convert_origin_degrees(document: Element, assumptions: AssumptionLog) -> None:
    """Convert, in place, each `rpy` of a joint, a collision or an inertial that is in degrees."""
    for owner in (*document.findall("joint"), *document.findall("link")):
        for element in (owner, *owner.findall("collision"), *owner.findall("inertial")):
            angles = read_numbers(element, "origin", "rpy", "0 0 0")
            origin = element.find("origin")
            if origin is not None and np.abs(angles).max() > MAX_RADIANS:
                origin.set("rpy", format_numbers(np.radians(angles)))
                assumptions.add(
                    "origins with an rpy of over two turns are read as degrees, not radians", owner.get("name", "")
                )


def list_moving_links(urdf: EditableUrdf) -> list[str]:
    """Return the links that are not rigidly attached to the root."""
    static_links = set(urdf.get_rigid_subtree(urdf.root))
    return [name for name in urdf.links if name not in static_links]


def measure_shape_size(link: EditableLink) -> float:
    """Return the longest edge of the link's largest collision shape, in metres, or 0."""
    return max((2 * float(shape.half_sizes.max()) for shape in link.collisions), default=0.0)


def measure_robot_size(urdf: EditableUrdf) -> float:
    """Return the diagonal of the bounding box of the moving links at the zero pose, in metres."""
    poses = urdf.compute_link_poses()
    points = []
    for name in list_moving_links(urdf):
        pose = poses[name]
        points += [pose.position, pose.transform_point(urdf.links[name].centre_of_mass)]
        for shape in urdf.links[name].collisions:
            centre = pose.transform_point(shape.position)
            extent = np.abs(pose.rotation @ shape.rotation) @ shape.half_sizes
            points += [centre - extent, centre + extent]
    return float(np.linalg.norm(np.ptp(points, axis=0))) if points else 0.0


def check_length_units(urdf: EditableUrdf) -> None:
    """Refuse joint origins, centres of mass and shapes that are far too large, as they are in millimetres."""
    moving_links = set(list_moving_links(urdf))
    negligible_mass = NEGLIGIBLE_MASS_FRACTION * urdf.mass
    # A `world` link may be far from the robot, and may have a floor as its shape.
    bodies = {name: link for name, link in urdf.links.items() if name in moving_links or link.mass > 0}
    joints = [
        link.joint
        for link in bodies.values()
        if link.joint and link.joint.parent in bodies and (link.has_moving_joint or link.mass > negligible_mass)
    ]
    offsets = {joint.name: float(np.linalg.norm(joint.position)) for joint in joints}
    longest_offset = max(offsets.values(), default=0.0)
    is_too_light = longest_offset > _LARGE_OFFSET_M and 0 < urdf.mass < _MIN_KG_PER_M2 * longest_offset**2
    max_offset = _MAX_OFFSET_M if urdf.mass else _MAX_OFFSET_WITHOUT_MASS_M
    if longest_offset > max_offset or is_too_light:
        raise InputError(
            f"URDF joint {max(offsets, key=offsets.__getitem__)!r} is {longest_offset:g} m from its parent; "
            "convert the file's lengths from millimetres, centimetres or inches to metres"
        )

    travels = [joint.upper - joint.lower for joint in urdf.moving_joints.values() if joint.is_prismatic]
    size_limit = max(_MAX_SIZE_RATIO * longest_offset, _LARGE_OFFSET_M)
    for name, link in bodies.items():
        size = measure_shape_size(link)
        if size > max([size_limit, *(2 * travel for travel in travels)]):
            raise InputError(
                f"URDF link {name!r} has a shape of {size:.3g} m, but the joints are at most {longest_offset:.3g} m "
                'apart; give its size in metres, or give a mesh in millimetres scale="0.001 0.001 0.001"'
            )
        distance = float(np.linalg.norm(link.centre_of_mass))
        if link.mass > negligible_mass and distance > max(size_limit, size):
            raise InputError(
                f"URDF link {name!r} has its centre of mass {distance:g} m from its origin, but the joints are at most "
                f"{longest_offset:.3g} m apart; convert its <inertial> from millimetres to metres"
            )


def check_mass_units(urdf: EditableUrdf, shaped_links: Collection[str]) -> None:
    """Refuse masses that are far too large or too small for the robot's size, as they are in grams or tonnes.

    `shaped_links` have collision shapes from the URDF. The base is not checked, since a large mass often anchors it.
    """
    links = {name: urdf.links[name] for name in list_moving_links(urdf)}
    mass = sum(link.mass for link in links.values())
    volumes = {
        name: sum(shape.volume for shape in link.collisions)
        for name, link in links.items()
        if name in shaped_links and link.mass > 0
    }
    dense_links = [name for name, volume in volumes.items() if links[name].mass > _MAX_DENSITY * volume]
    # Collision shapes may cover only a part of a link, so the size of the whole robot must confirm a high density.
    is_dense = sum(links[name].mass for name in dense_links) > 0.9 * mass
    size = max(measure_robot_size(urdf), 0.25)
    if mass > (100 if is_dense else 2000) * size**3:
        names = dense_links or [name for name, link in links.items() if link.mass]
        raise InputError(
            f"the URDF's moving links have a mass of {mass:g} kg within {size:.2g} m, which no material allows; "
            f"convert the masses and inertias from grams to kilograms: {join_names(names)}"
        )
    if 0 < mass < _MIN_DENSITY * sum(volumes.values()):
        raise InputError(
            f"the URDF's moving links have a mass of {mass:g} kg, about that of air in their shapes; give their masses "
            f"in kilograms, or remove their <inertial> tags to get estimates: {join_names(volumes)}"
        )
