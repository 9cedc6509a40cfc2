"""The layout of a robot's state in MuJoCo's arrays. The Gazebo simulator stores its state in the same layout."""

from itertools import product

import mujoco
import numpy as np

from jointloop.model.robot import Robot
from jointloop.sim.interface import State
from jointloop.sim.mujoco.model import get_foot_radii, get_joint_addresses
from jointloop.sim.scene import EMPTY_SCENE, SceneConfig
from jointloop.symbolic.rotations import compute_projected_gravity, quat_apply_inverse
from jointloop.utils.arrays import Array

_Sensor = mujoco.mjtSensor
_FOOT_SENSORS = (_Sensor.mjSENS_FRAMEPOS, _Sensor.mjSENS_FRAMELINVEL, _Sensor.mjSENS_TOUCH)
_OBJECT_SENSORS = (_Sensor.mjSENS_FRAMEPOS, _Sensor.mjSENS_FRAMEQUAT, _Sensor.mjSENS_FRAMELINVEL)
_OBJECT_SENSOR_SIZE = 10
_WRENCH_SENSORS = (_Sensor.mjSENS_FORCE, _Sensor.mjSENS_TORQUE)


def add_sensors(spec: mujoco.MjSpec, robot: Robot, scene: SceneConfig = EMPTY_SCENE) -> None:
    """Add the sensors of the feet, the movable objects and the link wrenches, in the order that `StateLayout` reads."""
    for sensor_type, foot in product(_FOOT_SENSORS, robot.feet):
        spec.add_sensor(type=sensor_type, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=foot)
    for name, sensor_type in product(scene.movable_object_names, _OBJECT_SENSORS):
        spec.add_sensor(type=sensor_type, objtype=mujoco.mjtObj.mjOBJ_XBODY, objname=name)
    for link in scene.wrench_sensor_links:
        site = spec.body(link).add_site(name=f"jointloop_load_{link}")
        for sensor_type in _WRENCH_SENSORS:
            spec.add_sensor(type=sensor_type, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site.name)


class StateLayout:
    """Converts `qpos`, `qvel` and the `sensordata` of `add_sensors` to a `State`."""

    def __init__(self, model: mujoco.MjModel, robot: Robot, scene: SceneConfig = EMPTY_SCENE) -> None:
        self.q_indices, self.dq_indices = get_joint_addresses(model, robot)
        self._passive_q_indices, self._passive_dq_indices = get_joint_addresses(model, robot, robot.passive)
        self._foot_count = len(robot.feet)
        self._object_count = len(scene.movable_object_names)
        self._wrench_count = len(scene.wrench_sensor_links)
        self._is_floating = robot.base == "floating"
        self._foot_radii = get_foot_radii(model, robot).astype(np.float32)
        self.foot_force_slice = slice(6 * self._foot_count, 7 * self._foot_count)
        """The columns of `sensordata` that hold the feet's normal forces."""

    def compute_lowest_sole_height(self, sensordata: Array) -> Array:
        """Return the height of the lowest sole for each row of `sensordata`."""
        return (sensordata[..., 2 : 3 * self._foot_count : 3] - self._foot_radii).min(-1)

    def build_state(self, qpos: Array, qvel: Array, peak_dq: Array, torque: Array, sensordata: Array) -> State:
        """Return a float32 copy of these arrays, each of which has one row per environment, as a `State`."""
        # The copies are transposed, so that every later operation runs over long contiguous rows of environments.
        qpos, qvel, torque, sensordata = (
            np.array(values.T, np.float32, order="C") for values in (qpos, qvel, torque, sensordata)
        )
        num_envs = qpos.shape[1]
        if self._is_floating:
            base_pose = qpos[:7]
            base_twist = qvel[:6]
        else:
            base_pose = np.zeros((7, num_envs), np.float32)
            base_pose[3] = 1
            base_twist = np.zeros((6, num_envs), np.float32)
        quaternion = tuple(base_pose[3:])

        foot_motion = sensordata[: self.foot_force_slice.start].reshape(2, self._foot_count, 3, num_envs)
        foot_position, foot_velocity = foot_motion.transpose(0, 3, 1, 2)
        objects_start = self.foot_force_slice.stop
        objects_end = objects_start + _OBJECT_SENSOR_SIZE * self._object_count
        object_states = sensordata[objects_start:objects_end].reshape(self._object_count, _OBJECT_SENSOR_SIZE, num_envs)
        object_states = object_states.transpose(2, 0, 1)
        dq = qvel[self.dq_indices].T
        return State(
            q=qpos[self.q_indices].T,
            dq=dq,
            peak_dq=np.maximum(np.abs(dq), peak_dq, dtype=np.float32),
            torque=torque.T,
            position_w=base_pose[:3].T,
            quaternion=base_pose[3:].T,
            gravity_b=np.array(compute_projected_gravity(*quaternion)).T,
            lin_vel_b=np.array(quat_apply_inverse(*quaternion, *base_twist[:3])).T,
            ang_vel_b=base_twist[3:].T,
            foot_position_w=foot_position,
            foot_velocity_w=foot_velocity,
            foot_height=foot_position[:, :, 2] - self._foot_radii,
            foot_force=sensordata[self.foot_force_slice].T,
            passive_q=qpos[self._passive_q_indices].T,
            passive_dq=qvel[self._passive_dq_indices].T,
            object_pose_w=object_states[:, :, :7],
            object_velocity_w=object_states[:, :, 7:],
            link_wrenches=sensordata[objects_end:].reshape(self._wrench_count, 6, num_envs).transpose(2, 0, 1),
            qpos=qpos.T,
        )
