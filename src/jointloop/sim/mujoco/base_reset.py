"""Converts a `BaseState` to MuJoCo's coordinates of a free joint."""

import mujoco
import numpy as np

from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.sim.interface import BaseState
from jointloop.sim.mujoco.model import GROUND_GEOM_NAME, add_plane, build_robot_spec, compile_spec
from jointloop.symbolic.rotations import quat_apply_inverse
from jointloop.utils.arrays import Array

_MAX_DISTANCE_M = 1e3


def check_base_state(robot: Robot, base: BaseState, row_count: int) -> None:
    """Raise an `InputError` unless `base` holds `row_count` valid states for the base of `robot`."""
    if robot.base != "floating":
        raise InputError(f"a reset cannot set the base state of {robot.name}, whose base is fixed")
    for name, values in vars(base).items():
        if values is None and name != "quaternion":
            continue
        expected_shape = (row_count, 4 if name == "quaternion" else 3)
        if np.shape(values) != expected_shape:
            raise InputError(f"BaseState.{name} must have the shape {expected_shape}, not {np.shape(values)}")
        if not np.isfinite(values).all():
            raise InputError(f"BaseState.{name} must be finite")
    if not np.any(base.quaternion, axis=1).all():
        raise InputError("BaseState.quaternion must not be zero")


class BasePlacer:
    """Places a floating base. It uses all collision shapes, even if the simulation has only those of the feet."""

    def __init__(self, robot: Robot) -> None:
        spec = build_robot_spec(robot)
        add_plane(spec, np.array([0.0, 0.0, 1.0]), np.zeros(3)).name = GROUND_GEOM_NAME
        self._model = compile_spec(spec, robot)
        self._data = mujoco.MjData(self._model)
        self._ground_id = self._model.geom(GROUND_GEOM_NAME).id
        self._robot_geom_ids = np.flatnonzero(self._model.geom_bodyid).tolist()

    def set_base_state(self, qpos: Array, qvel: Array, env_ids: Array, base: BaseState) -> None:
        """Write `base` into the rows `env_ids` of `qpos` and `qvel`, which must already hold the joint positions."""
        quaternion = base.quaternion / np.linalg.norm(np.asarray(base.quaternion, float), axis=1, keepdims=True)
        qpos[env_ids, :3] = 0.0 if base.position_w is None else base.position_w
        qpos[env_ids, 3:7] = quaternion
        qvel[env_ids, :6] = 0.0
        if base.lin_vel_w is not None:
            qvel[env_ids, :3] = base.lin_vel_w
        if base.ang_vel_w is not None:  # a free joint's angular velocity is in the body's frame
            qvel[env_ids, 3:6] = np.transpose(quat_apply_inverse(*quaternion.T, *np.transpose(base.ang_vel_w)))
        if base.position_w is None:
            for env_id in env_ids.tolist():
                qpos[env_id, 2] -= self._compute_lowest_height(qpos[env_id])

    def _compute_lowest_height(self, qpos: Array) -> float:
        model, data = self._model, self._data
        data.qpos[:] = qpos[: model.nq]  # the coordinates of scene objects follow the robot's
        mujoco.mj_kinematics(model, data)
        heights = (
            mujoco.mj_geomDistance(model, data, self._ground_id, geom_id, _MAX_DISTANCE_M, None)
            for geom_id in self._robot_geom_ids
        )
        return min(heights, default=0.0)
