"""The left-right mirror images of a task's observations and actions, for symmetric training."""

from collections.abc import Sequence

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.envs.setup import Setup
from jointloop.envs.term_checks import STATE_FIELDS
from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.policy.context import call_term
from jointloop.policy.mirror import ANGULAR_SIGNS, LINEAR_SIGNS, Mirror, MirrorMap, mirror_joints
from jointloop.policy.observations import Feature
from jointloop.sim.mujoco.kinematics import compute_stance

_ADVICE = "or train without symmetry: ppo.changed(symmetric=False)"


def mirror_feet(robot: Robot) -> MirrorMap:
    """Return the mirror of a value with one column for each foot."""
    positions = compute_stance(robot).feet
    distances = np.linalg.norm(positions[:, None] * LINEAR_SIGNS - positions, axis=2)
    return distances.argmin(axis=1), np.ones(len(positions))


_STATE_MIRRORS: dict[str, Mirror] = {
    "q": mirror_joints,
    "dq": mirror_joints,
    "torque": mirror_joints,
    "gravity_b": LINEAR_SIGNS,
    "lin_vel_b": LINEAR_SIGNS,
    "ang_vel_b": ANGULAR_SIGNS,
    "foot_height": mirror_feet,
    "foot_force": mirror_feet,
}


def build_mirror_maps(setup: Setup) -> tuple[MirrorMap, MirrorMap, MirrorMap] | None:
    """Return the mirrors of the actor's observations, the critic's observations and the actions.

    Return None if the robot or its law is not symmetric.
    """
    if setup.robot.symmetry is None:
        return None
    joint_mirror = mirror_joints(setup.robot)
    if not _is_symmetric(setup.law, joint_mirror):
        return None
    pipeline = setup.pipeline
    if pipeline.output_size != len(setup.robot.joints):
        raise InputError(
            f"symmetric training needs one network output for each joint, not {pipeline.output_size} outputs; "
            f"change the action terms, {_ADVICE}"
        )
    actor_blocks = [_mirror_feature(setup, feature) for feature in pipeline.features] * pipeline.history
    privileged_blocks = [_mirror_privileged_observation(setup, name) for name in setup.task.privileged]
    return _concatenate_maps(actor_blocks), _concatenate_maps([*actor_blocks, *privileged_blocks]), joint_mirror


def _is_symmetric(law: JointControlLaw, joint_mirror: MirrorMap) -> bool:
    index, sign = joint_mirror
    has_symmetric_gains = all(np.allclose(gain, gain[index]) for gain in (law.c1, law.c2, law.c3, law.c4))
    return has_symmetric_gains and np.allclose(law.q0, sign * law.q0[index])


def _get_declared_mirror(setup: Setup, name: str) -> Mirror | None:
    pipeline = setup.pipeline
    return pipeline.terms[name].mirror if name in pipeline.terms else pipeline.input_specs[name].mirror


def _resolve_mirror(name: str, mirror: Mirror | None, robot: Robot) -> MirrorMap:
    if mirror is None:
        parameter = "mirror_signs for each axis" if name in ("command", "goal") else "a mirror"
        raise InputError(f"the observation {name!r} has no mirror image; give it {parameter}, {_ADVICE}")
    if callable(mirror):
        index, sign = call_term(f"the mirror of {name!r}", mirror, robot)
        return np.asarray(index), np.asarray(sign)
    return np.arange(len(mirror)), np.array(mirror)


def _mirror_feature(setup: Setup, feature: Feature) -> MirrorMap:
    index, sign = _resolve_mirror(feature.name, _get_declared_mirror(setup, feature.name), setup.robot)
    size = setup.pipeline.get_source_size(feature.source)
    if len(index) != size:
        raise InputError(f"the mirror of {feature.name!r} has {len(index)} entries, but the observation has {size}")
    columns = [column % size for column in feature.columns or range(size)]
    if sorted(index[columns]) != sorted(columns):
        raise InputError(
            f"the columns {feature.columns} of {feature.name} lack their mirror images; add those columns, {_ADVICE}"
        )
    return np.array([columns.index(column) for column in index[columns]]), sign[columns]


def _mirror_privileged_observation(setup: Setup, name: str) -> MirrorMap:
    mirror = _STATE_MIRRORS.get(name) if name in STATE_FIELDS else _get_declared_mirror(setup, name)
    return _resolve_mirror(name, mirror, setup.robot)


def _concatenate_maps(blocks: Sequence[MirrorMap]) -> MirrorMap:
    indices = []
    offset = 0
    for index, _ in blocks:
        indices.append(offset + index)
        offset += len(index)
    return np.concatenate(indices), np.concatenate([sign for _, sign in blocks])
