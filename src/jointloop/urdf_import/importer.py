"""Propose a robot file for a URDF: its base type, actuated joints, default pose, symmetry and gains."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jointloop.errors import InputError
from jointloop.kinematics.collision.model import build_collision_model
from jointloop.kinematics.collision.table import find_planes
from jointloop.model.robot import Robot
from jointloop.sim.mujoco.clearance import ContactChecker
from jointloop.urdf_import import gains
from jointloop.urdf_import.actuator_limits import estimate_missing_limits, replace_implausible_limits
from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.editable_urdf import EditableUrdf, JointPositions
from jointloop.urdf_import.ground_contact import add_casters, add_foot, add_wheel_sphere
from jointloop.urdf_import.joint_ranges import make_continuous
from jointloop.urdf_import.leg_poses import compute_crouching_pose, compute_standing_pose
from jointloop.urdf_import.morphology import (
    Leg,
    MirrorMap,
    Wheel,
    add_mimic_positions,
    find_gripper_positions,
    find_legs,
    find_mirror_map,
    find_wheels,
    flatten_mimic_chains,
)
from jointloop.urdf_import.reader import read_urdf
from jointloop.urdf_import.self_collision import choose_arm_pose, resolve_shape_overlaps, sample_nearby_poses
from jointloop.urdf_import.source import UrdfSource
from jointloop.utils.arrays import Array

Base = Literal["fixed", "floating"]
_OVERLAP_SAMPLE_COUNT = 60
_REST_HEIGHT_FRACTIONS = (0.7, 0.55, 0.4)
"""The hip heights that are tried for the rest pose, as fractions of the standing height."""


@dataclass(frozen=True)
class Proposal:
    """The result of `propose`."""

    robot: Robot
    task: str
    """The name of the built-in task that suits the robot: `walk`, `drive` or `joint-reach`."""
    guesses: list[str]
    """The assumptions and repairs that the user must review, one per line."""


def propose(path: str | Path, arguments: Mapping[str, str] | None = None, base: Base | None = None) -> Proposal:
    """Import the URDF or xacro file at `path`, with the xacro `arguments`.

    If `base` is None, the base is floating if legs or wheels are found, and otherwise fixed.
    """
    assumptions = AssumptionLog()
    urdf = read_urdf(UrdfSource(Path(path), arguments or {}), assumptions)
    if not urdf.moving_joints:
        raise InputError(f"{path} has no joint that moves")
    gripper_positions = find_gripper_positions(urdf, assumptions)
    flatten_mimic_chains(urdf, assumptions)

    wheels: list[Wheel] = []
    legs: list[Leg] = []
    if base != "fixed":
        wheels = find_wheels(urdf)
        for wheel in wheels:
            make_continuous(urdf.moving_joints[wheel.link], "wheels' revolute joints", assumptions)
        legs = find_legs(urdf, wheels, gripper_positions)
    if legs or wheels:
        _remove_massless_roots(urdf)
    elif base == "floating":
        raise InputError(f"{path} has neither legs nor wheels for a floating base; its x must point forward and z up")
    wheel_radii = {wheel.link: wheel.radius for wheel in wheels}
    estimate_missing_limits(urdf, wheel_radii, assumptions)

    positions = {joint.name: joint.clip_position(0.0) for joint in urdf.moving_joints.values() if not joint.mimic}
    positions |= gripper_positions
    mirror_map = None
    if legs or wheels:
        task, robot, mirror_map = _describe_mobile_robot(urdf, legs, wheels, positions, gripper_positions, assumptions)
    else:
        task = "joint-reach"
        robot = _describe_arm(urdf, positions, gripper_positions, assumptions)

    replace_implausible_limits(urdf, robot, task, wheel_radii, assumptions)
    robot = _remove_self_collisions(urdf, robot.changed(urdf=urdf.to_xml()), assumptions)
    if task == "walk" and len(legs) > 2:
        robot = _add_rest_pose(urdf, robot, legs, mirror_map)
    robot = _add_joint_dynamics(urdf, robot, mirror_map, assumptions)
    robot = _add_gains(urdf, robot, task, mirror_map, assumptions)
    return Proposal(robot, task, assumptions.format_lines())


def _remove_massless_roots(urdf: EditableUrdf) -> None:
    """Remove root links such as `world` or `base_footprint`, which would put the base frame on the ground."""
    while urdf.links[urdf.root].mass <= 1e-3 * urdf.mass:
        child_joints = urdf.get_child_joints(urdf.root)
        if len(child_joints) > 1:
            return
        child, joint = child_joints.popitem()
        if joint.type != "fixed" or not np.allclose(joint.rotation, np.eye(3), atol=1e-3):
            return
        del urdf.links[urdf.root]
        urdf.links[child].joint = None


def _describe_arm(
    urdf: EditableUrdf, positions: JointPositions, gripper_positions: JointPositions, assumptions: AssumptionLog
) -> Robot:
    assumptions.add("the base is fixed, and the robot does not compensate for gravity by itself")
    actuated_joints = [name for name in positions if name not in gripper_positions]
    return _build_robot(urdf, actuated_joints, _round_positions(urdf, positions), gripper_positions, {"base": "fixed"})


def _describe_mobile_robot(
    urdf: EditableUrdf,
    legs: list[Leg],
    wheels: list[Wheel],
    positions: JointPositions,
    gripper_positions: JointPositions,
    assumptions: AssumptionLog,
) -> tuple[str, Robot, MirrorMap | None]:
    """Return the task's name, the robot and its symmetry. The ground contact shapes are added to `urdf`."""
    if legs:
        positions = compute_standing_pose(urdf, legs, positions)
    is_wheeled_biped = len(legs) == 2 and bool(wheels)
    if legs and not is_wheeled_biped:
        task = "walk"
        actuated_links = [link for leg in legs for link in leg.links]
    else:
        task = "drive"
        actuated_links = [wheel.link for wheel in wheels]
    actuated_joints = [urdf.moving_joints[link].name for link in actuated_links]
    locked_positions = {name: position for name, position in positions.items() if name not in actuated_joints}
    if unused_joints := [name for name in locked_positions if name not in gripper_positions]:
        assumptions.add(f"joints that `{task}` does not use are locked", *unused_joints)
    assumptions.add("the base is floating, and has an IMU that is aligned with this link", urdf.root)

    mirror_map = find_mirror_map(urdf, actuated_joints, locked_positions)
    positions = add_mimic_positions(urdf, _round_positions(urdf, positions, mirror_map))
    fields: dict[str, Any] = {"base": "floating", "sensors": ("joint_pos", "joint_vel", "gravity", "ang_vel")}
    if mirror_map:
        fields["symmetry"] = {
            "swap": [(name, mirror.name) for name, mirror in mirror_map.items() if name < mirror.name],
            "flip": [name for name, mirror in mirror_map.items() if mirror.sign < 0],
        }
    if task == "walk":
        fields["feet"] = [add_foot(urdf, leg, positions, assumptions) for leg in legs]
    else:
        fields["casters"] = add_casters(urdf, wheels, positions, assumptions)
        fields["feet"] = [add_wheel_sphere(urdf, wheel, assumptions) for wheel in wheels]
        if len(wheels) == 2 and not fields["casters"]:
            fields["safety"] = {"safe_state": "balance"}
            assumptions.add("the robot has two wheels and no caster, so it balances")
    return task, _build_robot(urdf, actuated_joints, positions, locked_positions, fields), mirror_map


def _build_robot(
    urdf: EditableUrdf,
    actuated_joints: list[str],
    positions: JointPositions,
    locked_positions: JointPositions,
    fields: dict[str, Any],
) -> Robot:
    """Return a valid robot with the default pose `positions`. Its gains and joint dynamics are placeholders."""
    locked_positions = add_mimic_positions(urdf, locked_positions)
    content = {
        "name": urdf.name,
        "urdf": urdf.to_xml(),
        "joints": actuated_joints,
        "locked": locked_positions,
        "passive": [name for name in urdf.moving_joints_by_name if name not in {*actuated_joints, *locked_positions}],
        "default_pose": [positions[name] for name in actuated_joints],
        **dict.fromkeys(("kp", "kd", "action_scale"), 1.0),
        **dict.fromkeys(("armature", "damping", "friction"), 0.0),
    }
    return Robot.parse(content | fields, urdf.name)


def _round_positions(
    urdf: EditableUrdf, positions: JointPositions, mirror_map: MirrorMap | None = None
) -> JointPositions:
    """Round `positions` to three decimals, and make them exactly symmetric where the limits allow it."""
    joints = urdf.moving_joints_by_name
    positions = dict(positions)
    for name, mirror in (mirror_map or {}).items():
        mirrored_position = mirror.sign * positions[name]
        if name > mirror.name or joints[mirror.name].clip_position(mirrored_position, 0.02) != mirrored_position:
            continue
        is_own_inverse = name == mirror.name and mirror.sign < 0  # as a waist's yaw joint is
        positions[mirror.name] = 0.0 if is_own_inverse else mirrored_position
    # Adding 0.0 turns -0.0 into 0.0.
    return {name: joints[name].clip_position(round(position, 3)) + 0.0 for name, position in positions.items()}


def _remove_self_collisions(urdf: EditableUrdf, robot: Robot, assumptions: AssumptionLog) -> Robot:
    """Choose an arm's default pose, and shrink the shapes of any robot until it can move about that pose."""
    if robot.base == "fixed":
        positions = dict(zip(robot.joints, choose_arm_pose(urdf, robot).tolist(), strict=True))
        robot = robot.changed(default_pose=list(_round_positions(urdf, positions).values()))
    poses = sample_nearby_poses(robot, np.array(robot.default_pose), _OVERLAP_SAMPLE_COUNT)
    resolve_shape_overlaps(urdf, robot.with_fixed_base(), poses, (*robot.feet, *robot.casters), assumptions)
    robot = robot.changed(urdf=urdf.to_xml())
    if robot.base == "fixed":
        _check_table(robot, assumptions)
    return robot


def _check_table(robot: Robot, assumptions: AssumptionLog) -> None:
    """Report an arm that has no table, or whose default pose the collision guard would refuse."""
    model = build_collision_model(robot)
    if model and (colliding_parts := model.find_pose_collision(np.array([robot.default_pose]))):
        assumptions.add(
            f"the default pose has a collision between {colliding_parts}; "
            "change default_pose, or set safety.floor_m to the height of the table"
        )
    if not find_planes(robot):
        assumptions.add(
            "the robot does not stand on its base link's xy plane, so no table is assumed; "
            "set safety.floor_m if it has one"
        )


def _add_rest_pose(urdf: EditableUrdf, robot: Robot, legs: list[Leg], mirror_map: MirrorMap | None) -> Robot:
    """Set `safety.rest_pose` to the lowest crouch that the robot reaches without a self-collision, if there is one."""
    contact_checker = ContactChecker(robot.with_fixed_base())
    standing_positions = robot.locked | dict(zip(robot.joints, robot.default_pose, strict=True))
    rest_pose = None
    for height_fraction in _REST_HEIGHT_FRACTIONS:
        positions = compute_crouching_pose(urdf, legs, standing_positions, height_fraction)
        positions = _round_positions(urdf, positions, mirror_map)
        pose = [positions[name] for name in robot.joints]
        if not contact_checker.find_link_contacts(np.linspace(robot.default_pose, pose, 50)):
            rest_pose = pose
    return robot.changed(safety=robot.safety.changed(rest_pose=rest_pose))


def _add_joint_dynamics(
    urdf: EditableUrdf, robot: Robot, mirror_map: MirrorMap | None, assumptions: AssumptionLog
) -> Robot:
    """Estimate the armature, and take damping and friction from the URDF, up to a fraction of the effort limit."""
    joints = urdf.moving_joints_by_name
    effort = robot.limit("effort")
    fields: dict[str, Array] = {"armature": gains.estimate_armature(robot)}
    for key, max_values in (("damping", 0.1 * effort / robot.limit("velocity")), ("friction", 0.03 * effort)):
        urdf_values = np.array([getattr(joints[name], key) for name in robot.joints])
        fields[key] = np.minimum(urdf_values, max_values)
        if lowered_joints := [robot.joints[index] for index in np.flatnonzero(urdf_values > max_values)]:
            assumptions.add(f"{key} that would take much of the motor's torque is lowered", *lowered_joints)
    assumptions.add(
        "the armature is estimated from each joint's effort and velocity limits; `record` and `fit` identify it"
    )
    return robot.changed(**_round_joint_values(fields, robot, mirror_map))


def _add_gains(
    urdf: EditableUrdf, robot: Robot, task: str, mirror_map: MirrorMap | None, assumptions: AssumptionLog
) -> Robot:
    if task == "walk":
        fields = gains.estimate_leg_gains(robot)
    elif task == "drive":
        fields = gains.estimate_wheel_gains(robot, urdf.mass)
    else:
        fields = gains.estimate_arm_gains(robot)
    assumptions.add("the PD gains are estimated from the inertias and the weight; replace them with your robot's")
    safety = robot.safety.changed(**_round_joint_values(fields.pop("safety", {}), robot, mirror_map))
    return robot.changed(safety=safety, **_round_joint_values(fields, robot, mirror_map))


def _round_joint_values(fields: dict[str, Any], robot: Robot, mirror_map: MirrorMap | None) -> dict[str, Any]:
    """Round each per-joint array in `fields` to two digits. Mirrored joints both get the smaller of their values."""
    mirror_indices = [robot.joints.index(mirror_map[name].name if mirror_map else name) for name in robot.joints]
    rounded_fields = dict(fields)
    for key, values in fields.items():
        if isinstance(values, np.ndarray):
            symmetric_values = np.minimum(values, values[mirror_indices])
            rounded_fields[key] = [gains.round_significant(value) for value in symmetric_values]
    return rounded_fields
