"""Checks that a policy's robot is the one that a hardware driver drives, and applies that robot's own limits.

Names are not evidence: a vendor's robots share their joint names, and a user's copy of a robot file may have any name.
"""

import numpy as np

from jointloop.drivers.interface import ControlLoopConfig
from jointloop.errors import InputError, join_names
from jointloop.kinematics.tree import compute_zero_pose_frames, read_links
from jointloop.model.robot import Robot, load_robot
from jointloop.utils.arrays import Array

_POSITION_TOLERANCE_M = 0.003
"""Above a factory calibration's corrections, and below the differences between a Go1, a Go2 and an A1."""
_AXIS_TOLERANCE = 0.02


def restrict_to_robot(config: ControlLoopConfig, reference_name: str) -> ControlLoopConfig:
    """Return `config` with no limit wider than those of the shipped robot `reference_name`.

    Raise an `InputError` unless its joints lie where that robot's do. Masses, gains and extra links may differ.
    """
    robot, reference = config.robot, load_robot(reference_name)
    _compare_kinematics(robot, reference)
    indices = [robot.joints.index(name) for name in reference.joints]

    def take_minimum(values: Array, reference_values: Array) -> Array:
        restricted = np.array(values, float)
        restricted[indices] = np.minimum(restricted[indices], reference_values)
        return restricted

    # A fault occurs `position_margin` beyond a limit, and the two descriptions may have different margins.
    extra_margin = reference.safety.position_margin - robot.safety.position_margin
    lower, upper = _get_position_limits(robot)
    reference_lower, reference_upper = _get_position_limits(reference)
    power_limits = [power_w for power_w in (robot.safety.power_w, reference.safety.power_w) if power_w]
    safety = robot.safety.changed(
        lower=(-take_minimum(-lower, extra_margin - reference_lower)).tolist(),
        upper=take_minimum(upper, reference_upper + extra_margin).tolist(),
        speed=take_minimum(robot.velocity_limits, reference.velocity_limits).tolist(),
        power_w=min(power_limits, default=None),
    )
    torque_limit = take_minimum(config.law.torque_limit, reference.limit("effort")).tolist()
    return config.changed(
        robot=robot.changed(safety=safety), law_lists=config.law_lists | {"torque_limit": torque_limit}
    )


def _get_position_limits(robot: Robot) -> tuple[Array, Array]:
    return np.array(robot.safety.lower or robot.limit("lower")), np.array(robot.safety.upper or robot.limit("upper"))


def _compare_kinematics(robot: Robot, reference: Robot) -> None:
    prefix = f"the policy's robot {robot.name!r} is not the {reference.name} that this driver drives"
    if missing_joints := [name for name in reference.joints if name not in robot.joints]:
        raise InputError(f"{prefix}: it lacks the joints {join_names(missing_joints)}")
    positions, axes = _locate_joints(robot, reference)
    expected_positions, expected_axes = _locate_joints(reference, reference)
    position_errors = np.linalg.norm(positions - expected_positions, axis=1)
    axis_errors = np.linalg.norm(axes - expected_axes, axis=1)
    if position_errors.max() > _POSITION_TOLERANCE_M:
        name, error_mm = reference.joints[position_errors.argmax()], 1000 * position_errors.max()
        raise InputError(f"{prefix}: in its URDF, {name} is {error_mm:.0f} mm from where that robot has it")
    if axis_errors.max() > _AXIS_TOLERANCE:
        raise InputError(f"{prefix}: in its URDF, {reference.joints[axis_errors.argmax()]} has another axis")


def _locate_joints(robot: Robot, reference: Robot) -> tuple[Array, Array]:
    """Return the positions and axes of the reference's joints at the zero pose, relative to its first joint.

    An arm may be mounted at any angle. A floating base keeps its orientation, in which its IMU reports.
    """
    frames = compute_zero_pose_frames(robot)
    links = {link.joint_name: (frames[child], link.axis) for child, link in read_links(robot).items()}
    (first_rotation, first_position, _), _ = links[reference.joints[0]]
    base_rotation = first_rotation if reference.base == "fixed" else np.eye(3)
    joint_frames = [links[name] for name in reference.joints]
    positions = np.array([position - first_position for (_, position, _), _ in joint_frames])
    axes = np.array([rotation @ axis for (rotation, _, _), axis in joint_frames])
    return positions @ base_rotation, axes @ base_rotation
