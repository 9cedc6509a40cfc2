"""One torque-driven robot in Gazebo, as a second stand-in for hardware."""

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.model.robot import Robot
from jointloop.sim.gazebo.server import GazeboServer
from jointloop.sim.interface import DomainParameters, make_fine_fidelity
from jointloop.sim.mujoco.plant import MujocoPlant
from jointloop.sim.plant import settle_plant
from jointloop.symbolic.rotations import quat_apply_inverse
from jointloop.utils.arrays import Array

_SETTLING_TIME_S = 0.3
_INERTIA_UPDATE_PERIOD = 20  # physics steps


class GazeboPlant:
    """A `Plant` that starts in the pose in which `MujocoPlant` comes to rest."""

    def __init__(self, robot: Robot, pose: Array, control_hz: float) -> None:
        fidelity = make_fine_fidelity(control_hz)
        self._control_hz = control_hz
        self._substep_count = round(fidelity.physics_hz / control_hz)
        self._is_floating = robot.base == "floating"
        self._effort_limit = robot.limit("effort")
        calibration = robot.calibration
        self._motor_gain = np.array(calibration.strength if calibration else 1.0)
        self._motor_damping = np.array(calibration.damping if calibration else 0.0)
        self._server = GazeboServer(robot, fidelity, DomainParameters.make_nominal(1), self._motor_damping)
        rest_qpos = MujocoPlant(robot, pose, control_hz).data.qpos
        self._server.reset_robot(0, rest_qpos, np.zeros_like(self._server.qvel[0]))
        self._physics_step_count = 0
        self._motor_torque = np.zeros((1, len(pose)))
        self._proper_acceleration_w = np.zeros(3)
        settle_plant(self, robot, control_hz, _SETTLING_TIME_S)

    def step(self, torque: Array) -> None:
        """Advance by one control period with `torque`, of shape [joint]."""
        server = self._server
        previous_lin_vel_w = server.qvel[0, :3].copy()
        for _ in range(self._substep_count):
            motor_torque = self._motor_gain * torque - self._motor_damping * server.dq
            self._motor_torque = motor_torque.clip(-self._effort_limit, self._effort_limit)
            self._physics_step_count += 1
            if self._physics_step_count % _INERTIA_UPDATE_PERIOD:
                server.step(self._motor_torque)
            else:
                server.step_with_sensors(self._motor_torque)
        if self._is_floating:
            server.read_generalized_state()
            acceleration_w = (server.qvel[0, :3] - previous_lin_vel_w) * self._control_hz
            self._proper_acceleration_w = acceleration_w - server.mechanics.model.opt.gravity

    def read_sensors(self, frame: CycleData) -> None:
        """Write the joint state, and a floating base's IMU values and velocity, into `frame`."""
        server = self._server
        frame.q[:] = server.q[0]
        frame.dq[:] = server.dq[0]
        frame.torque[:] = self._motor_torque[0]
        if self._is_floating:
            frame.quaternion[:] = server.qpos[0, 3:7]
            frame.gyro[:] = server.qvel[0, 3:6]
            quaternion = frame.quaternion.tolist()
            frame.lin_vel[:] = quat_apply_inverse(*quaternion, *server.qvel[0, :3].tolist())
            frame.accel[:] = quat_apply_inverse(*quaternion, *self._proper_acceleration_w.tolist())
