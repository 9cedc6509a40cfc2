"""One torque-driven robot in MuJoCo at fine fidelity, which stands in for hardware."""

import mujoco
import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.model.robot import Robot
from jointloop.sim.interface import make_fine_fidelity
from jointloop.sim.mujoco.kinematics import raise_above_ground
from jointloop.sim.mujoco.model import build_world_spec, compile_spec, get_joint_addresses, set_passive_states
from jointloop.sim.plant import settle_plant
from jointloop.sim.scene import EMPTY_SCENE, SceneConfig
from jointloop.symbolic.rotations import quat_apply_inverse
from jointloop.utils.arrays import Array

_SETTLING_TIME_S = 0.7
_IMU_SITE_NAME = "jointloop_imu"


class MujocoPlant:
    """A `Plant` whose MuJoCo structures are `model` and `data`."""

    def __init__(
        self,
        robot: Robot,
        pose: Array,
        control_hz: float,
        heading: float = 0.0,
        scene: SceneConfig = EMPTY_SCENE,
        tracked_object: str | None = None,
    ) -> None:
        """Start at the joint positions `pose`. A floating robot is set down at the yaw `heading`, and comes to rest.

        `read_sensors` reports the pose of the scene object `tracked_object`, if there is one.
        """
        self._robot = robot
        self._is_floating = robot.base == "floating"
        fidelity = make_fine_fidelity(control_hz)
        self._substep_count = round(fidelity.physics_hz / control_hz)
        spec = build_world_spec(robot, fidelity, scene)
        if self._is_floating:
            spec.worldbody.first_body().add_site(name=_IMU_SITE_NAME)
            spec.add_sensor(
                type=mujoco.mjtSensor.mjSENS_ACCELEROMETER, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=_IMU_SITE_NAME
            )
        self.model = compile_spec(spec, robot)
        self.data = mujoco.MjData(self.model)
        self._q_indices, self._dq_indices = get_joint_addresses(self.model, robot)
        # These views are kept because each attribute access on `data` creates a new array.
        self._qpos = self.data.qpos
        self._qvel = self.data.qvel
        self._ctrl = self.data.ctrl
        self._actuator_force = self.data.actuator_force
        self._acceleration_b = self.data.sensordata
        self._tracked_body = self.data.body(tracked_object) if tracked_object else None

        if self._is_floating:
            self._qpos[3:7] = np.cos(heading / 2), 0, 0, np.sin(heading / 2)
        sample_initial_states = scene.sample_initial_states
        self._initial_states = sample_initial_states(np.random.default_rng(0), 1) if sample_initial_states else {}
        self.set_joint_state(pose, np.zeros(len(pose)))
        settle_plant(self, robot, control_hz, _SETTLING_TIME_S)

    def set_joint_state(self, q: Array, dq: Array) -> None:
        """Set the joints and reset the scene. A floating base stops, keeps its orientation and clears the ground."""
        self._qvel[:] = 0
        self._qpos[self._q_indices] = q
        self._qvel[self._dq_indices] = dq
        env_ids = np.zeros(1, int)
        set_passive_states(self.model, self._robot, self._qpos[None], self._qvel[None], env_ids, self._initial_states)
        raise_above_ground(self.model, self.data)

    def step(self, torque: Array) -> None:
        """Advance by one control period with `torque`, of shape [joint]."""
        self._ctrl[:] = torque
        mujoco.mj_step(self.model, self.data, self._substep_count)

    def read_sensors(self, frame: CycleData) -> None:
        """Write the joint state, the tracked object's pose, and a floating base's IMU and velocity into `frame`."""
        frame.q[:] = self._qpos[self._q_indices]
        frame.dq[:] = self._qvel[self._dq_indices]
        frame.torque[:] = self._actuator_force
        if self._tracked_body:
            frame.pose[:3] = self._tracked_body.xpos
            frame.pose[3:] = self._tracked_body.xquat
        if self._is_floating:
            frame.quaternion[:] = self._qpos[3:7]
            frame.gyro[:] = self._qvel[3:6]
            frame.accel[:] = self._acceleration_b
            frame.lin_vel[:] = quat_apply_inverse(*frame.quaternion.tolist(), *self._qvel[:3].tolist())
