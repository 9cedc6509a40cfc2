"""Turn a URDF's position limits into ranges in radians and metres: wrong units, soft limits and placeholders."""

import contextlib
import math
import re
from collections import defaultdict
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from jointloop.model.urdf import read_number
from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.editable_urdf import EditableJoint, EditableUrdf
from jointloop.urdf_import.units import MAX_RADIANS, measure_robot_size, measure_shape_size

_ONE_TURN_RAD = 6.3  # rounded up, as URDFs have it
_MAX_DEGREES = 721.0
_MAX_MILLIMETRES = 5000.0
_UNLIMITED_RANGE_RAD = 100.0
_SPINNING_JOINT_NAME = re.compile("wheel|cast[eo]r|roller|rotor|propeller")

Range = tuple[float, float]


def repair_joint_ranges(urdf: EditableUrdf, document: Element, assumptions: AssumptionLog) -> None:
    """Give each joint a finite range in SI units or make it continuous, and record each change in `assumptions`."""
    soft_ranges = _read_soft_ranges(document)
    scales = _find_degree_scales(urdf, assumptions) | _find_millimetre_scales(urdf, assumptions)
    for joint in urdf.moving_joints.values():
        scale = scales.get(joint.name, 1.0)
        joint.lower, joint.upper = scale * joint.lower, scale * joint.upper
        if joint.mimic and abs(joint.mimic.offset) > _ONE_TURN_RAD:
            joint.mimic = replace(joint.mimic, offset=scale * joint.mimic.offset)
        if joint.lower > joint.upper:
            joint.lower, joint.upper = joint.upper, joint.lower
            assumptions.add("position limits with lower above upper are swapped", joint.name)
        for origin, soft_range in soft_ranges[joint.name].items():
            _apply_soft_range(joint, _convert_soft_range(joint, soft_range, scale), origin, assumptions)
        _complete_range(joint, assumptions)


def make_continuous(joint: EditableJoint, reason: str, assumptions: AssumptionLog) -> None:
    """Remove the position limits of a joint. `reason` is the subject of the printed assumption."""
    if joint.type != "continuous":
        assumptions.add(f"{reason} are made continuous, with no position limits", joint.name)
    joint.type = "continuous"
    joint.lower, joint.upper = -math.inf, math.inf


def _get_largest_limit(joint: EditableJoint) -> float:
    return max(abs(joint.lower), abs(joint.upper))


def _is_unlimited(joint: EditableJoint, link: str) -> bool:
    """Whether a wide range, such as ±360, stands for no limits, because the joint is named as one that spins."""
    names = f"{joint.name} {link}".lower()
    is_wide = joint.upper - joint.lower > _UNLIMITED_RANGE_RAD
    return is_wide and bool(_SPINNING_JOINT_NAME.search(names)) and "steer" not in names


def _is_multiple_of_pi(limit: float) -> bool:
    """Whether a limit such as 31.42 counts half turns in radians. An integer such as 110 is close to one by chance."""
    return not _is_near_integer(limit) and abs(math.remainder(limit, math.pi)) < 0.03


def _is_near_integer(limit: float) -> bool:
    return abs(math.remainder(limit, 1)) < 0.01


def _find_degree_scales(urdf: EditableUrdf, assumptions: AssumptionLog) -> dict[str, float]:
    """Return the conversion factor for each revolute joint whose limits are in degrees."""
    limits = {
        joint.name: _get_largest_limit(joint)
        for link, joint in urdf.moving_joints.items()
        if joint.type == "revolute" and not _is_unlimited(joint, link)
    }
    limits = {name: limit for name, limit in limits.items() if 0 < limit <= _MAX_DEGREES}
    names = [name for name, limit in limits.items() if limit > MAX_RADIANS and not _is_multiple_of_pi(limit)]
    if 2 * len(names) > len(limits):  # the file is in degrees, so a limit such as 10 is too
        names = [name for name, limit in limits.items() if limit > _ONE_TURN_RAD or _is_near_integer(limit)]
    if names:
        assumptions.add("position limits that are implausible in radians are read as degrees", *names)
    return dict.fromkeys(names, math.pi / 180)


def _find_millimetre_scales(urdf: EditableUrdf, assumptions: AssumptionLog) -> dict[str, float]:
    """Return the conversion factor for each prismatic joint that would travel far beyond the robot and its rail."""
    robot_size = max(measure_robot_size(urdf), *map(measure_shape_size, urdf.links.values()))
    names = [
        joint.name
        for joint in urdf.moving_joints.values()
        if joint.is_prismatic and max(5.0, 10 * robot_size) < _get_largest_limit(joint) <= _MAX_MILLIMETRES
    ]
    if names:
        assumptions.add("position limits that are implausible in metres are read as millimetres", *names)
    return dict.fromkeys(names, 1e-3)


def _read_soft_ranges(document: Element) -> dict[str, dict[str, Range]]:
    """Return, by joint and by the tag that declares it, each further range that a controller enforces."""
    ranges: dict[str, dict[str, Range]] = defaultdict(dict)
    for joint in document.iterfind("joint[safety_controller]"):
        lower = read_number(joint, "safety_controller", "soft_lower_limit", "-inf", allow_inf=True)
        upper = read_number(joint, "safety_controller", "soft_upper_limit", "inf", allow_inf=True)
        ranges[joint.get("name", "")]["<safety_controller>"] = lower, upper
    for joint in document.iterfind("ros2_control/joint"):
        elements = joint.iterfind("command_interface[@name='position']/param")
        parameters = {element.get("name"): element.text for element in elements}
        with contextlib.suppress(ValueError):  # some vendors' files have unexpanded expressions here
            bounds = float(parameters.get("min") or "-inf"), float(parameters.get("max") or "inf")
            ranges[joint.get("name", "")]["<ros2_control>"] = bounds
    return ranges


def _convert_soft_range(joint: EditableJoint, soft_range: Range, scale: float) -> Range:
    """Apply the `scale` that converted the joint's hard limits, unless the soft limits are already in SI units."""
    largest_limit = max((abs(limit) for limit in soft_range if math.isfinite(limit)), default=0.0)
    if largest_limit <= min(_ONE_TURN_RAD, 10 * _get_largest_limit(joint)):
        return soft_range
    return scale * soft_range[0], scale * soft_range[1]


def _apply_soft_range(joint: EditableJoint, soft_range: Range, origin: str, assumptions: AssumptionLog) -> None:
    soft_lower, soft_upper = soft_range
    if soft_range in ((0, 0), (-math.inf, math.inf)):  # exporters write zeros for no soft limits
        return
    lower, upper = soft_range
    if joint.lower < joint.upper:
        lower, upper = max(joint.lower, soft_lower), min(joint.upper, soft_upper)
    if joint.type == "continuous" or not lower < upper:
        assumptions.add(
            f"soft limits of {origin} on continuous joints, or that leave no range, are ignored", joint.name
        )
    elif not np.allclose((lower, upper), (joint.lower, joint.upper)):
        joint.lower, joint.upper = lower, upper
        assumptions.add(f"ranges are narrowed to the soft limits of {origin}", joint.name)


def _complete_range(joint: EditableJoint, assumptions: AssumptionLog) -> None:
    if joint.type == "continuous":
        return
    width = joint.upper - joint.lower
    if joint.type == "revolute" and width > _UNLIMITED_RANGE_RAD:
        make_continuous(joint, f"revolute joints with a range of over {_UNLIMITED_RANGE_RAD:g} rad", assumptions)
    elif joint.type == "revolute" and width == 0 and "wheel" in joint.name.lower():
        make_continuous(joint, "wheels' revolute joints", assumptions)
    elif not 0 < width < math.inf:
        joint.upper = math.pi if joint.type == "revolute" else 0.05
        joint.lower = -joint.upper
        assumptions.add("joints with no range get ±π, or ±5 cm", joint.name)
