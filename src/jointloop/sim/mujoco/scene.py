"""Adds a `SceneConfig` to a MuJoCo model."""

import mujoco
import numpy as np

from jointloop.sim.scene import SceneConfig, SceneObject

STIFF_CONSTRAINT = {"solref": (0.01, 1.0), "solimp": (0.99, 0.999, 0.001, 0.5, 2.0)}
"""MuJoCo's compliance scales with the mass, so by default a gripper would sink centimetres into a light object."""
_SOFT_CONSTRAINT = {"solref": (0.03, 1.0), "solimp": (0.7, 0.9, 0.01, 0.5, 2.0)}
_GEOM_TYPES = {"box": mujoco.mjtGeom.mjGEOM_BOX, "sphere": mujoco.mjtGeom.mjGEOM_SPHERE}
_MOVABLE_RGBA = (0.85, 0.45, 0.15, 1)
_FIXED_RGBA = (0.72, 0.68, 0.6, 1)
# A contact takes its parameters from the geom of higher priority.
_MOVABLE_PRIORITY = 2
_FIXED_PRIORITY = 3


def add_scene(spec: mujoco.MjSpec, scene: SceneConfig) -> None:
    """Add the objects and the foot anchors of `scene` to `spec`, which already holds the robot."""
    if scene.movable_object_names:
        # Solved together with the arm, and as coarsely as for walking, a cube at rest is ejected at 3 m/s.
        option = spec.option
        option.iterations = max(option.iterations, 20)
        option.tolerance = min(option.tolerance, 1e-4)
        option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
        option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    for scene_object in scene.objects:
        _add_object(spec, scene_object)
    for foot, position in scene.pinned_feet.items():
        anchor = spec.worldbody.add_site(name=f"jointloop_pin_{foot}", pos=position)
        spec.add_equality(
            type=mujoco.mjtEq.mjEQ_CONNECT,
            objtype=mujoco.mjtObj.mjOBJ_SITE,
            name1=foot,
            name2=anchor.name,
            **STIFF_CONSTRAINT,
        )


def _add_object(spec: mujoco.MjSpec, scene_object: SceneObject) -> None:
    is_movable = bool(scene_object.mass_kg)
    body = spec.worldbody.add_body(name=scene_object.name, pos=scene_object.position)
    rgba = _MOVABLE_RGBA if is_movable else _FIXED_RGBA
    contact_parameters = _SOFT_CONSTRAINT if scene_object.is_soft else STIFF_CONSTRAINT
    for shape in scene_object.shapes:
        geom = body.add_geom(type=_GEOM_TYPES[shape.kind], pos=shape.position, rgba=rgba, **contact_parameters)
        geom.size[: len(shape.size)] = shape.size
        geom.friction[0] = scene_object.friction
        geom.mass = scene_object.mass_kg / len(scene_object.shapes)
        geom.priority = _MOVABLE_PRIORITY if is_movable else _FIXED_PRIORITY
    if scene_object.slide_travel:
        joint = body.add_joint(
            name=scene_object.name,
            type=mujoco.mjtJoint.mjJNT_SLIDE,
            axis=scene_object.slide_travel,
            range=(0, float(np.linalg.norm(scene_object.slide_travel))),
            limited=True,
        )
        joint.damping[0] = scene_object.damping
        joint.solref_limit = STIFF_CONSTRAINT["solref"]
        joint.solimp_limit = STIFF_CONSTRAINT["solimp"]
    elif is_movable:
        body.add_freejoint(name=scene_object.name)
