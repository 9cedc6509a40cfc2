"""Estimate missing velocity and effort limits, and replace implausible ones. The bridge's limits derive from them.

Throughout, `wheel_radii` maps each wheel's link to its radius, and `task` is the name of the proposed task.
"""

import math

import numpy as np

from jointloop.kinematics.gravity import GRAVITY_M_S2
from jointloop.model.robot import Robot
from jointloop.sim.mujoco.kinematics import compute_stance
from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.editable_urdf import EditableJoint, EditableUrdf, LinkPoses
from jointloop.urdf_import.gains import compute_peak_gravity_torque, round_significant
from jointloop.urdf_import.units import measure_robot_size

# An FR3's wrist reaches 5.3 rad/s, and a Laikago's legs, on a test stand, 52 rad/s.
_FAST_ARM_RAD_S = 25.0
_MAX_ARM_RAD_S = 55.0
_MAX_TIP_M_S = 15.0
_MAX_RIM_M_S = 15.0
_MAX_PRISMATIC_M_S = 10.0
_DEFAULT_REVOLUTE_RAD_S = 10.0
_DEFAULT_ARM_RAD_S = 3.0
_DEFAULT_RIM_M_S = 2.0
_DEFAULT_PRISMATIC_M_S = 0.5
_DEFAULT_LEG_SPEED_FACTOR = 3.5
"""A multiple of the leg's pendulum frequency. A Go1's velocity limits are 3.5 to 5 times that frequency."""
_MIN_PLACEHOLDER_EFFORT = 100.0
_MIN_LEVER_ARM_M = 0.05
_HINT = "put the true one in the URDF"


def estimate_missing_limits(urdf: EditableUrdf, wheel_radii: dict[str, float], assumptions: AssumptionLog) -> None:
    """Give each joint of `urdf` whose effort or velocity limit is zero an estimate."""
    poses = urdf.compute_link_poses()
    for link, joint in urdf.moving_joints.items():
        if not joint.effort:
            joint.effort = round_significant(_estimate_effort(urdf, link, poses, wheel_radii))
            assumptions.add(f"joints with no effort limit get one from their load; {_HINT}", joint.name)
        if not joint.velocity:
            if joint.is_prismatic:
                joint.velocity = _DEFAULT_PRISMATIC_M_S
            elif link in wheel_radii:
                joint.velocity = round_significant(_DEFAULT_RIM_M_S / wheel_radii[link])
            else:
                joint.velocity = _DEFAULT_REVOLUTE_RAD_S
            assumptions.add(f"joints with no velocity limit get a typical one; {_HINT}", joint.name)


def replace_implausible_limits(
    urdf: EditableUrdf, robot: Robot, task: str, wheel_radii: dict[str, float], assumptions: AssumptionLog
) -> None:
    """Change the limits of the actuated joints in `urdf`. `robot` describes it as it was before the call."""
    joints = {link: joint for link, joint in urdf.moving_joints.items() if joint.name in robot.joints}
    revolute_joints = {link: joint for link, joint in joints.items() if not joint.is_prismatic}
    for joint in joints.values():
        if joint.is_prismatic and joint.velocity > _MAX_PRISMATIC_M_S:
            _convert_velocity(joint, "mm/s", 1e-3, (0.0, 2.0), _DEFAULT_PRISMATIC_M_S, assumptions)
    if task == "walk":
        _replace_leg_limits(list(revolute_joints.values()), robot, assumptions)
    elif task == "drive":
        _lower_wheel_velocities(revolute_joints, wheel_radii, assumptions)
        _lower_efforts(joints, urdf, robot, wheel_radii, assumptions)
    else:
        _lower_arm_velocities(revolute_joints, urdf, assumptions)
        _lower_efforts(joints, urdf, robot, wheel_radii, assumptions)
        _raise_arm_efforts(urdf, robot, assumptions)


def _estimate_effort(urdf: EditableUrdf, link: str, poses: LinkPoses, wheel_radii: dict[str, float]) -> float:
    """Return twice the force or torque on the joint of `link`, from its subtree and a quarter of the whole robot."""
    subtree = urdf.get_subtree(link)
    if link in wheel_radii:
        lever_arm = wheel_radii[link]
        carried_mass = urdf.mass / 4
    else:
        lever_arm = max(_MIN_LEVER_ARM_M, *(math.dist(poses[name].position, poses[link].position) for name in subtree))
        carried_mass = urdf.compute_mass(subtree)
    force = 2 * (urdf.mass / 4 + carried_mass) * GRAVITY_M_S2
    return force if urdf.moving_joints[link].is_prismatic else force * lever_arm


def _is_power_of_ten(value: float) -> bool:
    """Return whether a value is 100, 1000, 9999 or the like, as in templates."""
    return abs(math.remainder(math.log10(value), 1)) < 0.005


def _convert_velocity(
    joint: EditableJoint,
    unit: str,
    factor: float,
    plausible_range: tuple[float, float],
    default: float,
    assumptions: AssumptionLog,
) -> None:
    """Read the limit in `unit` if the result, in SI units, lies within `plausible_range`. Otherwise use `default`."""
    converted = factor * joint.velocity
    is_placeholder = joint.velocity > 900 and _is_power_of_ten(joint.velocity)
    subject = f"velocity limits that are implausible in {'m/s' if joint.is_prismatic else 'rad/s'}"
    if plausible_range[0] <= converted <= plausible_range[1] and not is_placeholder:
        joint.velocity = round_significant(converted, 4)
        assumptions.add(f"{subject} are read as {unit}; {_HINT}", joint.name)
    else:
        joint.velocity = round_significant(default)
        assumptions.add(f"{subject} get an estimate; {_HINT}", joint.name)


def _replace_leg_limits(joints: list[EditableJoint], robot: Robot, assumptions: AssumptionLog) -> None:
    """Compare the limits of revolute leg joints with a Go1's, scaled by the robot's weight and leg length."""
    stance = compute_stance(robot)
    typical_effort = stance.weight_n * stance.leg_length_m  # about a Go1's effort limit
    pendulum_rad_s = math.sqrt(GRAVITY_M_S2 / stance.leg_length_m)
    typical_velocity = _DEFAULT_LEG_SPEED_FACTOR * pendulum_rad_s
    for joint in joints:
        if joint.velocity > 20 * pendulum_rad_s:
            plausible_range = pendulum_rad_s, 10 * pendulum_rad_s
            _convert_velocity(joint, "deg/s", math.pi / 180, plausible_range, typical_velocity, assumptions)
    for joint in joints:
        if joint.effort > 20 * typical_effort:
            joint.effort = round_significant(typical_effort)
            assumptions.add(
                f"effort limits that are far too high for legs of this size get an estimate; {_HINT}", joint.name
            )
    for joint in joints:
        if joint.velocity < 0.4 * pendulum_rad_s:
            joint.velocity = round_significant(typical_velocity)
            assumptions.add(f"velocity limits that are far too low to walk get an estimate; {_HINT}", joint.name)


def _lower_wheel_velocities(
    joints: dict[str, EditableJoint], wheel_radii: dict[str, float], assumptions: AssumptionLog
) -> None:
    for link, joint in joints.items():
        if joint.velocity * wheel_radii[link] > _MAX_RIM_M_S:
            default = _DEFAULT_RIM_M_S / wheel_radii[link]
            _convert_velocity(joint, "rpm", math.pi / 30, (0.0, 2 * default), default, assumptions)


def _lower_arm_velocities(joints: dict[str, EditableJoint], urdf: EditableUrdf, assumptions: AssumptionLog) -> None:
    """Read high limits as deg/s. The number does not tell deg/s from rpm, and deg/s is the slower and safer reading."""
    fast_joints = [joint for joint in joints.values() if joint.velocity > _FAST_ARM_RAD_S]
    if not fast_joints:
        return
    first_joint = next(iter(joints.values()))
    is_serial_arm = len(joints) >= 3 and any(joints.keys() <= set(urdf.get_path(link)) for link in joints)
    is_tip_too_fast = is_serial_arm and first_joint.velocity * measure_robot_size(urdf) > _MAX_TIP_M_S
    if is_tip_too_fast or any(joint.velocity > _MAX_ARM_RAD_S for joint in fast_joints):
        for joint in fast_joints:
            _convert_velocity(
                joint, "deg/s (slower than rpm)", math.pi / 180, (0.0, 15.0), _DEFAULT_ARM_RAD_S, assumptions
            )


def _lower_efforts(
    joints: dict[str, EditableJoint],
    urdf: EditableUrdf,
    robot: Robot,
    wheel_radii: dict[str, float],
    assumptions: AssumptionLog,
) -> None:
    gravity_torques = dict(zip(robot.joints, compute_peak_gravity_torque(robot), strict=True))
    poses = urdf.compute_link_poses()
    estimates = {
        link: max(_estimate_effort(urdf, link, poses, wheel_radii), 2 * gravity_torques[joint.name])
        for link, joint in joints.items()
    }
    efforts = np.array([joint.effort for joint in joints.values()])
    is_template = len(joints) > 1 and np.ptp(efforts) == 0 and _is_power_of_ten(efforts[0])
    for link, joint in joints.items():
        if is_template:
            max_effort = 5 * estimates[link]
        elif joint.is_prismatic:  # a lead screw gives far more force than its load needs
            continue
        else:
            max_effort = 20 * max(estimates.values())
        if joint.effort >= _MIN_PLACEHOLDER_EFFORT and joint.effort > max_effort:
            joint.effort = round_significant(estimates[link])
            assumptions.add(f"effort limits that are far too high for the load get an estimate; {_HINT}", joint.name)


def _raise_arm_efforts(urdf: EditableUrdf, robot: Robot, assumptions: AssumptionLog) -> None:
    """Replace the effort limits if a joint has less than half of its gravity torque. A smaller deficit is reported."""
    joints = urdf.moving_joints_by_name
    efforts = robot.limit("effort")
    gravity_torques = compute_peak_gravity_torque(robot)
    if not (gravity_torques > 2 * efforts).any():
        for index in np.flatnonzero(gravity_torques > efforts):
            assumptions.add(
                "low effort limits are taken as true, though the arm cannot hold every goal", robot.joints[index]
            )
        return
    # No joint gets less than the joints after it.
    estimates = 2 * np.maximum.accumulate(gravity_torques[::-1])[::-1]
    for index in np.flatnonzero(estimates > efforts):
        name = robot.joints[index]
        joints[name].effort = round_significant(estimates[index])
        assumptions.add(f"effort limits that are far too low to hold the arm get an estimate; {_HINT}", name)
