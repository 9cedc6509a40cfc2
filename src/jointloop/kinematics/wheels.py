"""The geometry of differential-drive and skid-steered robots."""

from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from jointloop.errors import InputError
from jointloop.kinematics.tree import (
    compute_zero_pose_frames,
    compute_zero_pose_inertias,
    find_actuated_link,
    read_links,
)
from jointloop.model.robot import Robot
from jointloop.model.urdf import read_number, read_origin
from jointloop.utils.arrays import Array

_ALIGNMENT_TOLERANCE = 0.02
"""The relative tolerance for a wheel's axis along y, and for two wheels' equal radii and common axle."""
_MAX_SLIP_ASYMMETRY = 0.6  # at 1, the lighter side would spin without turning the robot


@dataclass(frozen=True, eq=False)
class WheelGeometry:
    """The wheels in the order of `Robot.joints`, with positions in the base frame."""

    radii: Array
    centres: Array
    signs: Array
    """1 where a positive joint velocity rolls forward, otherwise -1."""
    mass_kg: float
    centre_of_mass: Array
    """The whole robot's centre of mass. `mass_kg` is the whole robot's too."""

    @property
    def command_to_wheel_speeds(self) -> Array:
        """The [3, joint] matrix that maps a command (vx, vy, yaw rate) to joint velocities.

        In a turn, wheels ahead of or behind the centre skid sideways, and slip forward until their friction balances.
        With Coulomb friction both sides exert the same force, so the side that carries less weight slips more.
        """
        x, y, _ = self.centres.T
        squared_aspect_ratio = x.var() / np.mean(y**2)  # of the wheelbase to the track
        load_asymmetry = self.centre_of_mass[1] / np.sqrt(np.mean(y**2))
        traction = np.roots([1 + squared_aspect_ratio, -1 - load_asymmetry**2, load_asymmetry**2]).real.max()
        slip_asymmetry = np.clip(load_asymmetry / traction, -_MAX_SLIP_ASYMMETRY, _MAX_SLIP_ASYMMETRY)
        effective_y = y * (1 + squared_aspect_ratio / (1 + np.sign(y) * slip_asymmetry))
        rim_speeds = np.array([np.ones_like(y), 0 * effective_y, -effective_y])
        return rim_speeds * self.signs / self.radii

    @property
    def is_single_axle(self) -> bool:
        """Whether there are exactly two equal, coaxial wheels, one on each side."""
        x, y, z = self.centres.T
        if len(self.radii) != 2 or y[0] * y[1] >= 0:
            return False
        return max(np.ptp(x), np.ptp(z), np.ptp(self.radii)) < _ALIGNMENT_TOLERANCE * self.radii[0]


@dataclass(frozen=True, eq=False)
class Axle:
    """The two wheels of a self-balancing robot, in the order of `Robot.joints`."""

    radius: float
    centre: Array
    """The point midway between the wheels, in the base frame."""
    wheel_offsets: Array
    """The y coordinate of each wheel, relative to `centre`."""
    signs: Array
    """1 where a positive joint velocity rolls forward, otherwise -1."""

    def compute_speed(self, dq: Array, pitch_rate: float) -> float:
        """Return the axle's forward speed in m/s from wheel odometry. The encoders measure relative to the base."""
        return self.radius * (float(dq @ self.signs) / 2 + pitch_rate)


def find_wheels(robot: Robot) -> WheelGeometry:
    """Return the geometry of a robot whose actuated joints are all wheels. Raise `InputError` for any other."""
    links = read_links(robot)
    frames = compute_zero_pose_frames(robot)
    wheels_by_joint = {}
    for element in ElementTree.fromstring(robot.locked_urdf).findall("link"):
        name = element.get("name", "")
        wheel_link = find_actuated_link(links, name) if name in robot.feet else None
        if wheel_link is None:
            continue
        axis_y = (frames[wheel_link].rotation @ links[wheel_link].axis)[1]
        if abs(axis_y) > 1 - _ALIGNMENT_TOLERANCE:
            collision = element.find("collision/geometry/sphere/../..")
            radius = read_number(collision, "geometry/sphere", "radius", "0")
            centre = frames[name].position + frames[name].rotation @ read_origin(collision).position
            wheels_by_joint[links[wheel_link].joint_index] = radius, centre, np.sign(axis_y)

    joint_count = len(robot.joints)
    has_only_wheels = len(wheels_by_joint) == joint_count and np.isinf(robot.limit("upper")).all()
    if not (robot.base == "floating" and has_only_wheels and joint_count > 1):
        raise InputError(
            f"{robot.name} does not stand on wheels: that requires a floating base, continuous joints about y that "
            "each carry one of the `feet`, and all other joints locked"
        )
    wheels = [wheels_by_joint[index] for index in range(joint_count)]
    radii, centres, signs = map(np.array, zip(*wheels, strict=True))
    link_moments = [(link.mass, *(link.mass * link.centre_of_mass)) for link in compute_zero_pose_inertias(robot)]
    mass, *first_moment = np.sum(link_moments, axis=0)
    return WheelGeometry(radii, centres, signs, mass, np.array(first_moment) / mass)


def find_axle(robot: Robot) -> Axle:
    """Return the axle of a two-wheeled robot. Raise `InputError` for any other."""
    wheels = find_wheels(robot)
    if not wheels.is_single_axle:
        raise InputError(f"{robot.name} does not stand on one axle: that requires two equal wheels, side by side")
    centre = wheels.centres.mean(axis=0)
    return Axle(float(wheels.radii[0]), centre, wheels.centres[:, 1] - centre[1], wheels.signs)


def find_wheel_joints(robot: Robot) -> Array:
    """Return a mask of the continuous joints that carry one of the `feet` directly. Their angle has no meaning."""
    links = read_links(robot)
    carries_foot = np.zeros(len(robot.joints), bool)
    for foot in robot.feet:
        actuated_link = find_actuated_link(links, foot)
        if actuated_link is not None:
            carries_foot[links[actuated_link].joint_index] = True
    return np.asarray(carries_foot & np.isinf(robot.limit("upper")))


def is_skid_steered(robot: Robot) -> bool:
    """Return whether the robot stands on wheels that must slide sideways for it to turn."""
    try:
        return not find_wheels(robot).is_single_axle
    except InputError:
        return False
