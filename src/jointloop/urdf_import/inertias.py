"""Estimate missing mass properties from a link's shapes, and replace implausible or invalid inertias."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.editable_urdf import EditableLink, EditableUrdf
from jointloop.urdf_import.shapes import Shape
from jointloop.urdf_import.units import NEGLIGIBLE_MASS_FRACTION, measure_robot_size
from jointloop.utils.arrays import Array

_DENSITY_KG_M3 = 800.0  # of the shapes that enclose a link

# Bounds on a link's mean squared radius. Three equal moments indicate a hand-typed value, so their bounds are tighter.
_MAX_OF_BOUNDING_SPHERE = 6.0
_MAX_IF_ISOTROPIC = 1.0
_MIN_OF_ESTIMATE = 0.01
_MIN_IF_ISOTROPIC = 0.05
_SIGNIFICANT_FRACTION = 0.5
"""A link with a smaller fraction of its rigid body's inertia or mass, such as an IMU, hardly affects the gains."""
_MIN_GYRATION_RADIUS_M = 0.002
_FALLBACK_MASS_KG = 1e-3


def compute_mass_properties(shapes: Sequence[Shape]) -> tuple[float, Array, Array]:
    """Return the mass, the centre of mass and the inertia about it, for shapes of `_DENSITY_KG_M3`."""
    masses = [_DENSITY_KG_M3 * shape.volume for shape in shapes]
    centre = np.average([shape.position for shape in shapes], 0, masses)
    second_moments = np.zeros((3, 3))
    for mass, shape in zip(masses, shapes, strict=True):
        offset = shape.position - centre
        second_moments += mass * (
            shape.rotation * shape.half_sizes**2 / 3 @ shape.rotation.T + np.outer(offset, offset)
        )
    return sum(masses), centre, np.trace(second_moments) * np.eye(3) - second_moments


def replace_placeholder_inertias(urdf: EditableUrdf, shaped_links: Collection[str], assumptions: AssumptionLog) -> None:
    """Replace each implausible inertia by an estimate. `shaped_links` have collision shapes from the URDF."""
    radii = _measure_bounding_radii(urdf, shaped_links)
    estimates = {name: _estimate_inertia(link) for name, link in urdf.links.items()}
    for body_root in (urdf.root, *urdf.moving_joints):
        body = urdf.get_rigid_subtree(body_root)
        body_mass = urdf.compute_mass(body)
        body_trace = sum(np.trace(estimates[name]) for name in body)
        for name in body:
            link, estimate = urdf.links[name], estimates[name]
            dominates_inertia = np.trace(link.inertia) > _SIGNIFICANT_FRACTION * body_trace
            dominates_mass = link.mass > _SIGNIFICANT_FRACTION * body_mass
            if dominates_inertia and _is_too_large(link, radii[name], estimate):
                problem = "placeholders or far too large"
            elif dominates_mass and _is_too_small(link, estimate):
                problem = "far too small"
            else:
                continue
            link.inertia = estimate
            assumptions.add(f"inertias that are {problem} for the link's mass and size are estimated from those", name)


def estimate_missing_masses(urdf: EditableUrdf, assumptions: AssumptionLog) -> float:
    """Give each massless rigid body the mass of its shapes, or else a negligible mass, which is returned."""
    negligible_mass = NEGLIGIBLE_MASS_FRACTION * urdf.mass
    for body_root in (urdf.root, *urdf.moving_joints):
        body = urdf.get_rigid_subtree(body_root)
        if urdf.compute_mass(body) > (0.0 if body_root == urdf.root else negligible_mass):
            continue
        for name in body:
            link = urdf.links[name]
            if link.collisions and link.mass <= 0:
                link.mass, link.centre_of_mass, link.inertia = compute_mass_properties(link.collisions)
                assumptions.add(f"links with no mass get that of their shapes at {_DENSITY_KG_M3:g} kg/m³", name)

    negligible_mass = NEGLIGIBLE_MASS_FRACTION * urdf.mass or _FALLBACK_MASS_KG
    for name in urdf.moving_joints:
        if urdf.compute_mass(urdf.get_rigid_subtree(name)) <= 0:
            urdf.links[name].mass = negligible_mass
            assumptions.add(f"moving links with neither mass nor shape get {1000 * negligible_mass:.2g} g", name)
    return negligible_mass


def repair_invalid_inertias(urdf: EditableUrdf, negligible_mass: float, assumptions: AssumptionLog) -> None:
    """Make each link's principal moments positive, and make them satisfy the triangle inequality."""
    for name, link in urdf.links.items():
        moments, axes = np.linalg.eigh(link.inertia)
        is_invalid = moments[0] <= 1e-12 or moments[0] + moments[1] < moments[2] * (1 + 1e-6)
        if not (link.mass and is_invalid):
            continue
        moments = moments.clip(max(link.mass * _MIN_GYRATION_RADIUS_M**2, 1e-11))
        moments[:2] += max(0, 1.001 * moments[2] - moments[:2].sum()) / 2
        link.inertia = axes * moments @ axes.T
        if link.mass > negligible_mass:
            assumptions.add("inertias that are physically impossible are raised to the nearest valid ones", name)


def _estimate_inertia(link: EditableLink) -> Array:
    """Spread the link's mass over its shapes or, without any, over a sphere of `_DENSITY_KG_M3`."""
    if link.collisions:
        shape_mass, _, inertia = compute_mass_properties(link.collisions)
        return inertia * (link.mass / shape_mass)
    radius = np.cbrt(link.mass / _DENSITY_KG_M3 / (4 / 3 * np.pi))
    return np.asarray(0.4 * link.mass * radius**2 * np.eye(3))


def _measure_bounding_radii(urdf: EditableUrdf, shaped_links: Collection[str]) -> dict[str, float]:
    """Return each link's radius about its centre of mass, which encloses its origin, its joints and its shapes."""
    child_origins = defaultdict(list)
    for link in urdf.links.values():
        if link.joint:
            child_origins[link.joint.parent].append(link.joint.position)
    unknown_radius = max(0.25 * measure_robot_size(urdf), 0.1)
    radii = {}
    for name, link in urdf.links.items():
        distances = [np.linalg.norm(point - link.centre_of_mass) for point in (np.zeros(3), *child_origins[name])]
        distances += [
            np.linalg.norm(shape.position - link.centre_of_mass) + np.linalg.norm(shape.half_sizes)
            for shape in link.collisions
        ]
        radii[name] = max(float(np.max(distances)), 0.0 if name in shaped_links else unknown_radius)
    return radii


def _is_isotropic(inertia: Array) -> bool:
    return np.allclose(inertia, inertia[0, 0] * np.eye(3), rtol=1e-6, atol=1e-6 * abs(inertia[0, 0]))


def _is_too_large(link: EditableLink, radius: float, estimate: Array) -> bool:
    """Half the trace of an inertia is the mass times its mean squared radius, which cannot exceed `radius` squared."""
    if np.allclose(link.inertia, np.eye(3)) and np.linalg.eigvalsh(estimate)[0] < 0.5:
        return True
    factor = _MAX_IF_ISOTROPIC if _is_isotropic(link.inertia) else _MAX_OF_BOUNDING_SPHERE
    return bool(np.trace(link.inertia) / 2 > factor * link.mass * radius**2)


def _is_too_small(link: EditableLink, estimate: Array) -> bool:
    factor = _MIN_IF_ISOTROPIC if _is_isotropic(link.inertia) else _MIN_OF_ESTIMATE
    return bool(np.trace(link.inertia) < factor * np.trace(estimate))
