"""Generates a MuJoCo model from a robot's description."""

from collections.abc import Iterable
from itertools import product
from xml.etree import ElementTree

import mujoco
import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.kinematics.collision.table import find_simulated_planes
from jointloop.kinematics.wheels import is_skid_steered
from jointloop.model.robot import Robot
from jointloop.sim.interface import Fidelity
from jointloop.sim.mujoco.scene import STIFF_CONSTRAINT, add_scene
from jointloop.sim.scene import EMPTY_SCENE, InitialStates, SceneConfig
from jointloop.utils.arrays import Array

GROUND_GEOM_NAME = "jointloop_ground"
BASE_BODY_ID = 1
"""The body id of the robot's root link."""
_TABLE_CONTACT_BIT = 2


def build_robot_spec(robot: Robot, visual: bool = False) -> mujoco.MjSpec:
    """Return the robot alone: its URDF, its base, and a site at each foot. `visual` keeps the visual primitives."""
    urdf = _enable_visuals(robot.locked_urdf) if visual else robot.locked_urdf
    try:
        spec = mujoco.MjSpec.from_string(urdf)
    except ValueError as error:
        raise _make_urdf_error(robot, error) from error
    _set_joint_dynamics(spec, robot)
    for name, mimic in robot.mimic_joints.items():
        equality = spec.add_equality(
            type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=mimic.source_joint, **STIFF_CONSTRAINT
        )
        equality.data[:5] = mimic.offset, mimic.multiplier, 0, 0, 0
    if robot.base == "floating":
        spec.worldbody.first_body().add_freejoint()
    else:
        _exclude_base_contacts(spec)
    if payload := robot.payload:
        body = spec.body(payload.link).add_body(mass=payload.mass_kg, ipos=payload.centre_m, inertia=payload.inertia)
        body.explicitinertial = True
    if robot.cancels_gravity:
        for body in spec.bodies[1:]:
            body.gravcomp = 1.0
    for foot in robot.feet:
        _add_foot_site(spec, foot)
    for caster in robot.casters:
        for sphere in _find_collision_spheres(spec, caster):
            sphere.condim = 1  # frictionless
            sphere.priority = 2  # above the ground's
    return spec


def build_world_spec(robot: Robot, fidelity: Fidelity, scene: SceneConfig = EMPTY_SCENE) -> mujoco.MjSpec:
    """Return the robot on flat ground or on its table, with a torque motor for each of `robot.joints`, in order."""
    spec = build_robot_spec(robot)
    option = spec.option
    option.timestep = 1.0 / fidelity.physics_hz
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # MuJoCo would silently reset an environment that diverges, which must instead be reported and counted.
    option.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET | mujoco.mjtDisableBit.mjDSBL_ISLAND
    if not fidelity.all_collisions:
        _simplify_collisions(spec, robot, scene)
    if robot.base == "floating":
        # With priority, the ground alone sets the friction and restitution of its contacts.
        spec.worldbody.add_geom(name=GROUND_GEOM_NAME, type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], priority=1)
    if fidelity.all_collisions:
        _add_table(spec, robot)
    if is_skid_steered(robot):
        _add_tyre_contacts(spec, robot)
    add_scene(spec, scene)
    _add_actuators(spec, robot)
    return spec


def compile_spec(spec: mujoco.MjSpec, robot: Robot) -> mujoco.MjModel:
    """Compile `spec`, or raise an `InputError` that names `robot`."""
    try:
        return spec.compile()
    except ValueError as error:
        raise _make_urdf_error(robot, error) from error


def add_plane(spec: mujoco.MjSpec, normal: Array, position: Array) -> mujoco.MjsGeom:
    """Add and return an infinite plane through `position`, fixed to the world."""
    quaternion = np.zeros(4)
    mujoco.mju_quatZ2Vec(quaternion, normal)
    return spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], pos=position, quat=quaternion)


def get_joint_addresses(model: mujoco.MjModel, robot: Robot, names: Iterable[str] | None = None) -> tuple[Array, Array]:
    """Return the indices in `qpos` and in `qvel` of the joints `names`, by default the robot's actuated joints."""
    joint_ids = [model.joint(name).id for name in (robot.joints if names is None else names)]
    return model.jnt_qposadr[joint_ids], model.jnt_dofadr[joint_ids]


def get_foot_radii(model: mujoco.MjModel, robot: Robot) -> Array:
    """Return the radius of the first collision sphere of each foot."""
    return np.array([model.geom(foot).size[0] for foot in robot.feet])


def set_passive_states(
    model: mujoco.MjModel, robot: Robot, qpos: Array, qvel: Array, env_ids: Array, initial_states: InitialStates
) -> None:
    """In the rows `env_ids`, set mimic joints from their source joints and then apply `initial_states`."""
    for name, mimic in robot.mimic_joints.items():
        qpos_indices, qvel_indices = get_joint_addresses(model, robot, (name, mimic.source_joint))
        qpos[env_ids, qpos_indices[0]] = mimic.offset + mimic.multiplier * qpos[env_ids, qpos_indices[1]]
        qvel[env_ids, qvel_indices[0]] = mimic.multiplier * qvel[env_ids, qvel_indices[1]]
    for name, (position, velocity) in initial_states.items():
        _check_initial_state(model, robot, name, position, velocity, len(env_ids))
        (qpos_start,), (qvel_start,) = get_joint_addresses(model, robot, (name,))
        qpos[env_ids, qpos_start : qpos_start + position.shape[1]] = position
        qvel[env_ids, qvel_start : qvel_start + velocity.shape[1]] = velocity


def _check_initial_state(
    model: mujoco.MjModel, robot: Robot, name: str, position: Array, velocity: Array, row_count: int
) -> None:
    joint_id = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, name)
    if joint_id < 0:
        joint_names = [model.joint(index).name for index in range(model.njnt)]
        valid_names = [joint_name for joint_name in joint_names if joint_name and joint_name not in robot.joints]
        raise InputError(
            f"the initial state {name!r} belongs to no passive joint or movable object; "
            f"choose from {join_names(valid_names) or 'nothing'}"
        )
    is_free = model.jnt_type[joint_id] == mujoco.mjtJoint.mjJNT_FREE
    for quantity, values, free_widths in (("position", position, (3, 7)), ("velocity", velocity, (3, 6))):
        valid_shapes = [(row_count, width) for width in (free_widths if is_free else (1,))]
        if np.shape(values) not in valid_shapes:
            raise InputError(
                f"the initial {quantity} of {name!r} must have the shape {' or '.join(map(str, valid_shapes))}, "
                f"not {np.shape(values)}"
            )


def _enable_visuals(urdf: str) -> str:
    """Return `urdf` without visual meshes, and with the option without which MuJoCo discards all visuals."""
    root = ElementTree.fromstring(urdf)
    for link in root.findall("link"):
        for visual in link.findall("visual/geometry/mesh/../.."):
            link.remove(visual)
    root[:] = [
        ElementTree.XML('<mujoco><compiler discardvisual="false"/></mujoco>'),
        *(element for element in root if element.tag != "mujoco"),
    ]
    return ElementTree.tostring(root, "unicode")


def _set_joint_dynamics(spec: mujoco.MjSpec, robot: Robot) -> None:
    for index, name in enumerate(robot.joints):
        joint = spec.joint(name)
        joint.armature = robot.armature[index]
        joint.frictionloss = robot.friction[index]
        joint.damping[0] = robot.damping[index]
        if robot.base == "fixed":  # by default MuJoCo's dry friction creeps, which a fit would mistake for damping
            joint.solimp_friction[:2] = 0.9999
            joint.solref_friction[0] = 0.002


def _exclude_base_contacts(spec: mujoco.MjSpec) -> None:
    """Exclude contacts between a fixed base and its children, as MuJoCo does only for a parent that can move."""
    spec.compiler.fusestatic = False
    fixed_bodies = [spec.worldbody.first_body()]
    moving_children = []
    for body in fixed_bodies:
        for child in body.bodies:
            if child.joints:
                moving_children.append(child)
            else:
                fixed_bodies.append(child)
    for body, child in product(fixed_bodies, moving_children):
        spec.add_exclude(bodyname1=body.name, bodyname2=child.name)


def _add_foot_site(spec: mujoco.MjSpec, foot: str) -> None:
    """Add a site that encloses the foot's spheres, because a touch sensor sums the contacts inside its site."""
    spheres = _find_collision_spheres(spec, foot)
    spheres[0].name = foot
    centre = np.mean([sphere.pos for sphere in spheres], 0)
    radius = max(np.linalg.norm(sphere.pos - centre) + 1.5 * sphere.size[0] for sphere in spheres)
    spec.body(foot).add_site(name=foot, pos=centre, size=[radius] * 3)


def _find_collision_spheres(spec: mujoco.MjSpec, link: str) -> list[mujoco.MjsGeom]:
    spheres = [geom for geom in spec.body(link).geoms if geom.contype and geom.type == mujoco.mjtGeom.mjGEOM_SPHERE]
    if not spheres:
        raise InputError(f"the foot or caster {link!r} needs a collision sphere in the URDF")
    return spheres


def _simplify_collisions(spec: mujoco.MjSpec, robot: Robot, scene: SceneConfig) -> None:
    """Keep only the spheres of feet and casters and the scene's contact links, without self-collision."""
    spec.option.iterations = 4  # a single Newton iteration diverges
    spec.option.tolerance = 1e-3
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE
    for geom in list(spec.geoms):
        link = geom.parent.name
        touches_ground = link in (*robot.feet, *robot.casters) and geom.type == mujoco.mjtGeom.mjGEOM_SPHERE
        if touches_ground or link in scene.contact_links:
            geom.conaffinity = 0
        else:
            spec.delete(geom)


def _add_table(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Add an arm's planes. They collide only with the robot, so that an object can still fall off a scene's table."""
    planes = find_simulated_planes(robot)
    if not planes:
        return
    for geom in spec.geoms:
        if geom.contype:
            geom.contype |= _TABLE_CONTACT_BIT
    for plane in planes:
        geom = add_plane(spec, plane.normal, plane.normal * plane.offset)
        geom.contype = 0
        geom.conaffinity = _TABLE_CONTACT_BIT


def _add_tyre_contacts(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Add wheel contacts that obey Coulomb's law while they slide.

    MuJoCo's default contacts have a friction that depends on the heading, and they bounce: a turn then takes up to four
    times the slip. The bounce grows with the rate at which friction would stop the slide, so that rate is low here.
    """
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 100
    for foot in robot.feet:
        pair = spec.add_pair(geomname1=GROUND_GEOM_NAME, geomname2=foot, solreffriction=[0.3, 1.0])
        pair.solimp[:2] = 0.1


def _add_actuators(spec: mujoco.MjSpec, robot: Robot) -> None:
    for name, effort_limit in zip(robot.joints, robot.limit("effort"), strict=True):
        spec.add_actuator(
            name=name,
            target=name,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            biastype=mujoco.mjtBias.mjBIAS_AFFINE,
            forcelimited=True,
            forcerange=[-effort_limit, effort_limit],
        )
    if calibration := robot.calibration:
        for actuator, strength, damping in zip(spec.actuators, calibration.strength, calibration.damping, strict=True):
            actuator.gainprm[0] = strength
            actuator.biasprm[2] = -damping


def _make_urdf_error(robot: Robot, error: ValueError) -> InputError:
    return InputError(f"MuJoCo cannot use the URDF of {robot.name}: {' '.join(str(error).split())}")
