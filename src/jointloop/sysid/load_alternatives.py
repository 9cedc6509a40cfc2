"""The ways in which a robot's load may differ from its description, each with its diagnosis and remedy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from jointloop.model.robot import Robot
from jointloop.sysid.rigid_body import RigidBodyTorques
from jointloop.utils.arrays import Array

_MOMENT_INDICES = np.triu_indices(4)
"""The mass, the three first moments and the six second moments in a pseudo-inertia."""
_TYPICAL_OFFSET_M = 0.1
_PRIOR_COST = 15.0
_MAX_OFFSET_JOINT_COUNT = 30
"""The regression of constant torques grows with the square of the joint count."""


@dataclass(frozen=True)
class LoadAlternative:
    """A change of the description, as torques that add linearly to its own."""

    regressors: Array
    """The torques as [sample, joint, coefficient], scaled so that a coefficient of 1 is plausible."""
    describe_cause: Callable[[Array], str]
    """A function that returns the diagnosis and the remedy for the fitted coefficients."""
    prior_cost: float = 0.0
    """A cost that ranks a rare cause below a common one that explains the recording equally well."""
    is_weightless: bool = False
    """Whether the alternative adds only inertia, because the robot compensates its weight."""


def generate_load_alternatives(
    robot: Robot, bodies: RigidBodyTorques, gravity_regressors: Array
) -> Iterator[LoadAlternative]:
    """Yield the alternatives: scaled gravity, a tilted base, each link's mass and payload, and constant torques.

    `gravity_regressors` is [sample, joint, axis]: the torques of all links per unit of gravity along each axis.
    """
    gravity_torques = gravity_regressors @ bodies.gravity
    yield LoadAlternative(gravity_torques[:, :, None], partial(_describe_gravity_scale, robot))
    yield LoadAlternative(gravity_regressors * np.linalg.norm(bodies.gravity), _describe_mounting)

    typical_mass_kg = np.mean([bodies.get_pseudo_inertia(link)[0, 0] for link in bodies.links])
    lengths_m = np.r_[1.0, np.full(3, _TYPICAL_OFFSET_M)]
    scales = typical_mass_kg * np.outer(lengths_m, lengths_m)[_MOMENT_INDICES]
    for link in bodies.links:
        inertial_regressor = bodies.compute_inertial_regressor(link)
        full_regressor = inertial_regressor.copy()
        full_regressor[:, :, :, 0] += bodies.compute_gravity_regressor(link) @ bodies.gravity
        pseudo_inertia = bodies.get_pseudo_inertia(link)
        # A robot that compensates gravity may or may not know of the additional mass.
        for regressor in (full_regressor, inertial_regressor) if robot.cancels_gravity else (full_regressor,):
            is_compensated = regressor is inertial_regressor
            link_torques = np.tensordot(regressor, pseudo_inertia)[:, :, None]
            yield LoadAlternative(
                link_torques, partial(_describe_link_mass, link, pseudo_inertia[0, 0]), is_weightless=is_compensated
            )
            symmetric_regressor = regressor + np.tril(regressor, -1).swapaxes(2, 3)
            moment_regressors = symmetric_regressor[:, :, *_MOMENT_INDICES] * scales
            describe_cause = partial(_describe_payload, robot, link, scales, is_compensated)
            prior_cost = -_PRIOR_COST if bodies.is_last_link(link) else 0.0  # a payload is usually at the tip
            yield LoadAlternative(moment_regressors, describe_cause, prior_cost, is_compensated)

    typical_torques = 0.1 * robot.limit("effort")
    offset_regressors = np.broadcast_to(np.diag(typical_torques), (*gravity_torques.shape, len(robot.joints)))
    if len(robot.joints) <= _MAX_OFFSET_JOINT_COUNT:
        yield LoadAlternative(offset_regressors, partial(_describe_offsets, robot, typical_torques), _PRIOR_COST)


def _describe_gravity_scale(robot: Robot, coefficients: Array) -> str:
    fraction = coefficients[0] if robot.cancels_gravity else coefficients[0] + 1
    if robot.cancels_gravity and fraction > 0.7:
        return "its joints carry its weight, but its file has `cancels_gravity: true`; set that to false"
    if not robot.cancels_gravity and abs(fraction) < 0.3:
        return "its joints carry no weight, as if it compensated gravity; set `cancels_gravity: true` in its file"
    return (
        f"its joints carry {fraction:.0%} of the URDF's gravity load; check the links' masses, any `payload`, "
        "`cancels_gravity` and the mounting of the base"
    )


def _describe_mounting(coefficients: Array) -> str:
    direction = coefficients - np.array([0, 0, 1])
    tilt_deg = np.degrees(np.arctan2(np.linalg.norm(direction[:2]), -direction[2]))
    return (
        f"its gravity load is that of a base tilted by about {tilt_deg:.0f} degrees, with gravity along "
        f"({_format_vector(direction, '.2f')}); level the base, or give its orientation in a fixed joint at the root "
        "of the URDF"
    )


def _describe_link_mass(link: str, mass_kg: float, coefficients: Array) -> str:
    return (
        f"its load is as if the link {link} had a mass of about {mass_kg * (1 + coefficients[0]):.2g} kg, not "
        f"{mass_kg:.2g} kg; correct the URDF, or declare what it carries as `payload` in the robot's file"
    )


def _describe_payload(robot: Robot, link: str, scales: Array, is_compensated: bool, coefficients: Array) -> str:
    moments = coefficients * scales
    mass_kg = moments[0]
    if mass_kg <= 0 or np.linalg.norm(moments[1:4]) > 10 * _TYPICAL_OFFSET_M * mass_kg:
        return (
            f"the mass or the centre of mass of the link {link} seems wrong; correct the URDF, or the `payload` in "
            "the robot's file"
        )
    centre = _format_vector(moments[1:4] / mass_kg, ".3f")
    remedy = "correct its `payload`" if robot.payload else "declare it as `payload`"
    if robot.cancels_gravity and not is_compensated:
        remedy = f"enter it in the robot's own gravity compensation, record again, and {remedy}"
    return (
        f"its load is as if the link {link} carried an undeclared payload of about {mass_kg:.2g} kg, with its centre "
        f"at ({centre}) m in that link's frame; {remedy} in the robot's file, or correct the link's mass in the URDF"
    )


def _describe_offsets(robot: Robot, typical_torques: Array, coefficients: Array) -> str:
    index = int(np.abs(coefficients).argmax())
    return (
        f"{robot.joints[index]} carries a constant torque of about {coefficients[index] * typical_torques[index]:.2g} "
        "that the model lacks; check for an offset between its targets and its positions, a spring, a `payload`, a "
        "wrong link mass or a tilted base"
    )


def _format_vector(values: Array, number_format: str) -> str:
    return ", ".join(f"{value:z{number_format}}" for value in values)
