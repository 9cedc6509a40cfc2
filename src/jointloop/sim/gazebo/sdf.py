"""Generates Gazebo's SDF model and world from a robot's description, through Gazebo's own URDF converter."""

import re
from copy import deepcopy
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.kinematics.collision.primitives import make_frame
from jointloop.kinematics.collision.table import find_simulated_planes
from jointloop.kinematics.gravity import GRAVITY_M_S2
from jointloop.kinematics.wheels import find_wheels, is_skid_steered
from jointloop.model.robot import Robot
from jointloop.model.urdf import format_numbers, write_origin
from jointloop.sim.gazebo import bindings
from jointloop.sim.interface import DomainParameters, Fidelity
from jointloop.utils.arrays import Array, Vector

WORLD_NAME = "jointloop"
_ANCHOR_JOINT_NAME = "jointloop_anchor"
_CASTER_PREFIX = "jointloop_caster"
_PAYLOAD_LINK_NAME = "jointloop_payload"
_TYRE_SLIP_M_S = 0.3
"""The slip speed of a tyre whose tangential force equals its load.

DART's friction cone is a box along the world's axes, on which a skid-steered robot hardly turns. Its tyres therefore
slip in proportion to their force, which is the same in every direction.
"""
_TABLE_SIZE_M = (10.0, 10.0, 0.5)
_PRINCIPAL_MOMENT_TAGS = ("ixx", "iyy", "izz")


def add_element(parent: Element, tag: str, content: Any = None, **attributes: str) -> Element:
    """Append and return an element. `content` is its text, or a mapping from the tags of children to their content."""
    element = SubElement(parent, tag, attributes)
    if isinstance(content, dict):
        for child_tag, child_content in content.items():
            add_element(element, child_tag, child_content)
    elif isinstance(content, bool):
        element.text = str(content).lower()
    elif content is not None:
        element.text = str(content)
    return element


def add_system(parent: Element, name: str, settings: dict[str, Any] | None = None) -> None:
    """Add one of Gazebo's system plug-ins. `name` is as in its file name, for example `joint-state-publisher`."""
    class_name = name.title().replace("-", "")
    add_element(parent, "plugin", settings, filename=f"gz-sim-{name}-system", name=f"gz::sim::systems::{class_name}")


def encode_name(name: str) -> str:
    """Return the name that a URDF element has in Gazebo, whose converter prints markup unescaped and reserves `::`."""
    return re.sub(r"""[<>&"']|:(?=:)""", lambda match: f"_x{ord(match[0]):02x}_", name)


def get_base_name(robot: Robot) -> str:
    """Return Gazebo's name for the root link. SDF reserves `world`, which many URDFs use for it."""
    return "jointloop_base" if robot.structure.root == "world" else encode_name(robot.structure.root)


def find_link(model: Element, name: str) -> Element:
    """Return the link `name` of an SDF model or a URDF robot."""
    return next(link for link in model.findall("link") if link.get("name") == name)


def build_robot_model(robot: Robot, fidelity: Fidelity, visual: bool = False) -> Element:
    """Return the SDF model of `robot`. Its joints have position limits, but no other limit, damping or friction."""
    if robot.passive:
        raise InputError(
            f"Gazebo does not simulate the passive joints of {robot.name} ({join_names(robot.passive)}); "
            "use the simulator mujoco"
        )
    conversion = bindings.convert_urdf_to_sdf(_prepare_urdf(robot, fidelity, visual))
    if conversion.returncode or not conversion.stdout:  # the converter exits with 0 when it rejects a URDF
        raise InputError(f"Gazebo cannot use the URDF of {robot.name}: {' '.join(conversion.stderr.split())}")
    model = ElementTree.fromstring(conversion.stdout).find("model")
    assert model is not None
    converted_joints = {joint.get("name") for joint in model.findall("joint")}
    if dropped_joints := [name for name in robot.joints if encode_name(name) not in converted_joints]:
        raise InputError(
            f"Gazebo drops {min(dropped_joints)} from the URDF of {robot.name}; give each moving link an inertial"
        )
    _remove_children(model, ".", "frame", "self_collide")
    _remove_children(model, "joint/axis/limit", "effort", "velocity")
    _remove_children(model, "link/collision", "surface")
    add_element(model, "self_collide", fidelity.all_collisions)
    if robot.base == "fixed":
        anchor_links = {"parent": "world", "child": get_base_name(robot)}
        add_element(model, "joint", anchor_links, name=_ANCHOR_JOINT_NAME, type="fixed")
    return model


def apply_domain_parameters(model: Element, robot: Robot, domain_parameters: DomainParameters, env_id: int) -> Element:
    """Return a copy of `model` with the friction, restitution and payload of one environment.

    All environments share the ground, so the robot's own shapes carry the friction and the restitution.
    """
    model = deepcopy(model)
    restitution = domain_parameters.restitution[env_id]
    slip_compliance = 0.0
    if is_skid_steered(robot):
        slip_compliance = _TYRE_SLIP_M_S * len(robot.feet) / (GRAVITY_M_S2 * find_wheels(robot).mass_kg)
    for collision in model.findall("link/collision"):
        is_caster = _CASTER_PREFIX in collision.get("name", "")
        friction = 0.0 if is_caster else domain_parameters.ground_friction[env_id]
        add_element(collision, "surface", _make_surface(friction, restitution, slip_compliance))
    if robot.base == "floating":
        base = find_link(model, get_base_name(robot))
        (mass,) = base.findall("inertial/mass")
        mass.text = str(float(mass.text or 0) + float(domain_parameters.payload_kg[env_id]))
        (pose,) = base.findall("inertial/pose")
        pose_offset = np.pad(domain_parameters.com_shift_m[env_id], (0, 3))
        pose.text = format_numbers(np.array((pose.text or "").split(), float) + pose_offset)
    return model


def set_joint_dynamics(model: Element, robot: Robot, damping: Array) -> None:
    """Give the joints `damping` and the robot's dry friction, for a model that runs without `ArmatureObserver`."""
    axes = {joint.get("name"): axis for joint in model.findall("joint") for axis in joint.findall("axis")}
    for name, joint_damping, friction in zip(robot.joints, damping, robot.friction, strict=True):
        axis = axes[encode_name(name)]
        _remove_children(axis, ".", "dynamics")
        add_element(axis, "dynamics", {"damping": joint_damping, "friction": friction})


def lump_armature(model: Element, robot: Robot) -> None:
    """Add isotropic inertia to the links, until each revolute joint drives at least its armature of added inertia."""
    armatures = dict(zip(map(encode_name, robot.joints), robot.armature, strict=True))

    def add_inertia_to_descendants(link_name: str) -> float:
        """Return the total inertia that is added to the descendants of the link."""
        total_inertia = 0.0
        for joint in model.findall("joint"):
            if joint.findtext("parent") != link_name:
                continue
            child_name = joint.findtext("child", "")
            descendant_inertia = add_inertia_to_descendants(child_name)
            armature = 0.0 if joint.get("type") == "prismatic" else armatures.get(joint.get("name", ""), 0.0)
            for moment in find_link(model, child_name).findall("inertial/inertia/*"):
                if moment.tag in _PRINCIPAL_MOMENT_TAGS:
                    moment.text = str(float(moment.text or 0) + max(0.0, armature - descendant_inertia))
            total_inertia += max(armature, descendant_inertia)
        return total_inertia

    add_inertia_to_descendants(get_base_name(robot))


def set_name_and_position(model: Element, name: str, position: Any) -> Element:
    """Name `model`, place it level at `position`, and return it."""
    _remove_children(model, ".", "pose")
    model.set("name", name)
    add_element(model, "pose", format_numbers((*position, 0, 0, 0)))
    return model


def build_empty_world(robot: Robot, physics_hz: float, real_time: bool = False) -> Element:
    """Return a world without the robot. It has flat ground if the robot's base is floating."""
    world = Element("world", name=WORLD_NAME)
    timing = {"max_step_size": 1 / physics_hz, "real_time_factor": int(real_time)}
    add_element(world, "physics", timing, name="default", type="dart")
    add_element(world, "gravity", format_numbers((0, 0, 0 if robot.cancels_gravity else -9.81)))
    add_system(world, "physics")
    if robot.base == "floating":
        plane = {"geometry": {"plane": {"normal": "0 0 1", "size": "100 100"}}}
        ground = add_element(world, "model", {"static": True}, name="jointloop_ground")
        link = add_element(ground, "link", name="ground")
        add_element(link, "collision", plane | {"surface": _make_surface(100.0, 1.0)}, name="ground")
        add_element(link, "visual", plane | {"material": {"diffuse": "0.8 0.8 0.8 1"}}, name="ground")
    return world


def serialize_world(world: Element) -> bytes:
    """Return the content of an SDF file that holds `world`."""
    root = Element("sdf", version="1.9")
    root.append(world)
    ElementTree.indent(root)
    return ElementTree.tostring(root)


def _make_surface(friction: float, restitution: float, slip_compliance: float = 0.0) -> dict[str, Any]:
    """Return a surface's content. DART takes the smaller friction of two shapes and the product of the restitutions."""
    friction_parameters = {"mu": friction, "mu2": friction}
    if slip_compliance:
        friction_parameters |= {"slip1": slip_compliance, "slip2": slip_compliance}
    return {"friction": {"ode": friction_parameters}, "bounce": {"restitution_coefficient": restitution}}


def _prepare_urdf(robot: Robot, fidelity: Fidelity, visual: bool) -> str:
    """Return the URDF for Gazebo's converter, without the user's plug-ins and with the payload and the table."""
    root = ElementTree.fromstring(robot.locked_urdf)
    root[:] = [element for element in root if element.tag in ("link", "joint", "material")]
    for path, attribute in (("link", "name"), ("joint/parent", "link")):
        for element in root.findall(path):
            if element.get(attribute) == robot.structure.root:
                element.set(attribute, get_base_name(robot))
    _remove_children(root, "joint", "dynamics", "mimic", "safety_controller")
    for link in root.findall("link"):
        _filter_shapes(link, robot, fidelity, visual)
    if payload := robot.payload:
        link = add_element(root, "link", name=_PAYLOAD_LINK_NAME)
        _add_inertial(link, payload.mass_kg, payload.inertia, payload.centre_m)
        joint = add_element(root, "joint", name=f"{_PAYLOAD_LINK_NAME}_joint", type="fixed")
        add_element(joint, "parent", link=payload.link)
        add_element(joint, "child", link=_PAYLOAD_LINK_NAME)
    base = find_link(root, get_base_name(robot))
    if robot.base == "fixed":  # the converter drops a massless link, and a fixed link's mass has no effect
        _remove_children(base, ".", "inertial")
        _add_inertial(base, 1, (1, 1, 1))
    if fidelity.all_collisions:
        _add_table(base, robot)
    for element in root.iter():
        for attribute in {"name", "link"} & element.attrib.keys():
            element.set(attribute, encode_name(element.attrib[attribute]))
    return ElementTree.tostring(root, "unicode")


def _filter_shapes(link: Element, robot: Robot, fidelity: Fidelity, visual: bool) -> None:
    """Remove the shapes of `link` that are not simulated or drawn, and mark those of a caster."""
    link_name = link.get("name")
    for shape in link.findall("visual"):
        if not visual or shape.find("geometry/mesh") is not None:
            link.remove(shape)
    for shape in link.findall("collision"):
        touches_ground = link_name in (*robot.feet, *robot.casters) and shape.find("geometry/sphere") is not None
        if not (fidelity.all_collisions or touches_ground):
            link.remove(shape)
        elif link_name in robot.casters:
            shape.set("name", f"{_CASTER_PREFIX}_{link_name}")  # the converter merges the link into its parent


def _add_inertial(link: Element, mass_kg: float, moments: Vector, centre_m: Vector | None = None) -> None:
    inertial = add_element(link, "inertial")
    if centre_m is not None:
        add_element(inertial, "origin", xyz=format_numbers(centre_m))
    add_element(inertial, "mass", value=str(mass_kg))
    principal_moments = dict(zip(_PRINCIPAL_MOMENT_TAGS, map(str, moments), strict=True))
    add_element(inertial, "inertia", None, **principal_moments, ixy="0", ixz="0", iyz="0")


def _add_table(base: Element, robot: Robot) -> None:
    """Add an arm's planes as boxes on its root link, so that each robot of a server has its own."""
    for index, plane in enumerate(find_simulated_planes(robot)):
        frame = make_frame(plane.normal, plane.normal * (plane.offset - _TABLE_SIZE_M[2] / 2))
        collision = add_element(base, "collision", name=f"jointloop_table_{index}")
        write_origin(collision, frame[:3, :3], frame[:3, 3])
        add_element(add_element(collision, "geometry"), "box", size=format_numbers(_TABLE_SIZE_M))


def _remove_children(root: Element, parent_path: str, *tags: str) -> None:
    for parent in root.findall(parent_path):
        parent[:] = [child for child in parent if child.tag not in tags]
