"""Give feet, wheels and casters the collision spheres through which a simulated robot touches the ground."""

from itertools import product

import numpy as np

from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.editable_urdf import EditableUrdf, JointPositions, LinkPoses
from jointloop.urdf_import.morphology import DOWN, Leg, Wheel
from jointloop.urdf_import.shapes import make_sphere
from jointloop.utils.arrays import Array

# Radii, as fractions of the distance from the hip to the foot.
_SOLE_CORNER_RADIUS = 0.012
_MIN_FOOT_RADIUS = 0.04
_MAX_FOOT_RADIUS = 0.1
# Lengths, as fractions of the wheels' radius.
_CASTER_RADIUS = 0.3
_MAX_CASTER_CLEARANCE = 0.25
_MIN_CASTER_OFFSET = 0.5
_MIN_GROUND_CLEARANCE = 0.02
_AXLE_TOLERANCE = 0.1


def add_foot(urdf: EditableUrdf, leg: Leg, positions: JointPositions, assumptions: AssumptionLog) -> str:
    """Return the name of the leg's foot link, which is added unless the URDF has one with a sphere at the tip."""
    if leg.wheel:
        return add_wheel_sphere(urdf, leg.wheel, assumptions)
    poses = urdf.compute_link_poses(positions)
    last_link = leg.links[-1]
    body_links = urdf.get_rigid_subtree(last_link)
    tip = leg.compute_tip_position(poses)
    leg_length = np.linalg.norm(tip - poses[leg.links[0]].position)
    sole_height = urdf.find_support_point(body_links, poses, DOWN)[2]

    if leg.has_flat_foot:
        radius = _SOLE_CORNER_RADIUS * leg_length
        x_range, y_range = (
            [urdf.find_support_point(body_links, poses, axis * sign) @ axis for sign in (-1, 1)]
            for axis in np.eye(3)[:2]
        )
        corners = [np.array([x, y, sole_height + radius]) for x, y in product(x_range, y_range)]
        rotation, origin = poses[last_link]
        spheres = [make_sphere((corner - origin) @ rotation, radius) for corner in corners]
        foot = urdf.add_fixed_link(last_link, "sole", spheres)
        assumptions.add("flat feet touch the ground with spheres at their corners", foot)
    elif existing_foot := _find_sphere_link(urdf, body_links, poses, tip):
        foot = existing_foot
        radius = urdf.links[foot].collisions[0].half_sizes[0]
        sole_height = tip[2] - radius
    else:
        radius = float(np.clip(tip[2] - sole_height, _MIN_FOOT_RADIUS * leg_length, _MAX_FOOT_RADIUS * leg_length))
        sole_height = tip[2] - radius
        foot = urdf.add_fixed_link(last_link, "foot", [make_sphere(leg.tip, radius)])
        urdf.links[foot].visuals = list(urdf.links[foot].collisions)
        assumptions.add("feet are added as spheres at the ends of the legs", foot)

    # Ground contact is sensed on the foot only, so the other shapes must not reach the ground.
    for name in body_links:
        link = urdf.links[name]
        if name != foot:
            link.collisions = [
                shape
                for shape in link.collisions
                if shape.apply_pose(poses[name]).find_support_point(DOWN)[2] > sole_height + radius
            ]
    return foot


def add_wheel_sphere(urdf: EditableUrdf, wheel: Wheel, assumptions: AssumptionLog) -> str:
    """Replace the wheel's collision shapes by one sphere, and return the name of its link."""
    for name in urdf.get_subtree(wheel.link):
        urdf.links[name].collisions = []
    urdf.links[wheel.link].collisions = [make_sphere(wheel.centre, wheel.radius)]
    assumptions.add(f"wheels are modelled as spheres of radius {wheel.radius:.3g} m, without rollers", wheel.link)
    return wheel.link


def add_casters(
    urdf: EditableUrdf, wheels: list[Wheel], positions: JointPositions, assumptions: AssumptionLog
) -> list[str]:
    """Remove the shapes other than wheels that touch the ground, and return the caster links that replace them.

    Only a robot with one axle gets casters. It gets none if it shows none and its centre of mass is above the axle.
    """
    poses = urdf.compute_link_poses(positions)
    radius = wheels[0].radius
    hubs = np.array([poses[wheel.link].position for wheel in wheels])
    axle_x, _, axle_height = hubs[0]
    ground_height = axle_height - radius
    has_one_axle = np.ptp(hubs[:, 0]) < _AXLE_TOLERANCE * radius
    wheel_links = {name for wheel in wheels for name in urdf.get_subtree(wheel.link)}

    contact_points: list[Array] = []
    for name, link in urdf.links.items():
        if name in wheel_links:
            continue
        for shape in list(link.collisions):
            posed_shape = shape.apply_pose(poses[name])
            may_be_caster = has_one_axle and abs(posed_shape.position[0] - axle_x) > _MIN_CASTER_OFFSET * radius
            clearance = _MAX_CASTER_CLEARANCE if may_be_caster else _MIN_GROUND_CLEARANCE
            if posed_shape.find_support_point(DOWN)[2] >= ground_height + radius * clearance:
                continue
            link.collisions.remove(shape)
            distances = [np.linalg.norm((posed_shape.position - point)[:2]) for point in contact_points]
            if may_be_caster and all(distance > radius for distance in distances):
                contact_points.append(posed_shape.position)

    if has_one_axle and not contact_points:
        caster_origins = [poses[name].position for name in urdf.links if "caster" in name.lower()]
        if caster_origins:
            contact_points = caster_origins[-1:]
        elif urdf.compute_centre_of_mass(poses)[2] < axle_height:  # it cannot balance, so support its rear and front
            contact_points = [urdf.find_support_point(list(urdf.links), poses, np.eye(3)[0] * sign) for sign in (-1, 1)]

    caster_radius = _CASTER_RADIUS * radius
    casters = []
    for x, y, _ in contact_points:
        sphere = make_sphere(np.array([x, y, ground_height + caster_radius]), caster_radius)
        casters.append(urdf.add_fixed_link(urdf.root, "caster", [sphere]))
    if casters:
        assumptions.add("casters are modelled as frictionless spheres", *casters)
    return casters


def _find_sphere_link(urdf: EditableUrdf, link_names: list[str], poses: LinkPoses, centre: Array) -> str | None:
    """Return the first link whose only collision shape is a sphere at `centre`, which is in the root's frame."""
    for name in link_names:
        shapes = urdf.links[name].collisions
        is_single_sphere = len(shapes) == 1 and shapes[0].type == "sphere"
        if is_single_sphere and np.allclose(poses[name].transform_point(shapes[0].position), centre):
            return name
    return None
