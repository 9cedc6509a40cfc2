"""The environments of one Gazebo server in this process, with the joint law computed before each physics step."""

from functools import cached_property

import numpy as np

from jointloop.control.law import JointControlLaw, compute_pd_torque
from jointloop.model.robot import Robot
from jointloop.sim.actuator_delay import ActuatorDelayModel, detect_divergence
from jointloop.sim.gazebo.server import GazeboServer
from jointloop.sim.interface import BaseState, DomainParameters, Fidelity, Simulator, State
from jointloop.sim.mujoco.base_reset import BasePlacer
from jointloop.sim.scene import InitialStates
from jointloop.utils.arrays import Array


class GazeboBatch(Simulator):
    """Up to `MAX_ROBOTS_PER_SERVER` environments. `GazeboSimulator` runs several batches in worker processes."""

    supports_floating_base = True

    def __init__(
        self,
        robot: Robot,
        law: JointControlLaw,
        fidelity: Fidelity,
        domain_parameters: DomainParameters,
        rate_hz: float,
        control_hz: float,
        first_env_id: int = 0,
    ) -> None:
        """`first_env_id` is the id of this batch's first environment among those of all batches."""
        super().__init__(robot, law, fidelity, domain_parameters, rate_hz, control_hz)
        self._is_floating = robot.base == "floating"
        self._actuators = ActuatorDelayModel(robot, law, domain_parameters.delay_s, fidelity, control_hz, rate_hz)
        calibration = robot.calibration
        strength = domain_parameters.motor_strength.reshape(self.num_envs, -1)
        kd_scale = domain_parameters.damper.reshape(self.num_envs, -1)
        self._motor_gain = strength * (calibration.strength if calibration else 1.0)
        self._motor_damping = strength * (law.kd * (kd_scale - 1) + (calibration.damping if calibration else 0.0))
        motor_kd = self._motor_damping
        if not self._actuators.holds_torque:
            motor_kd = motor_kd + self._motor_gain * law.kd
        self._server = GazeboServer(robot, fidelity, domain_parameters, motor_kd, first_env_id)
        self._commanded_torque = np.zeros((self.num_envs, len(robot.joints)))
        self._motor_torque = np.zeros_like(self._commanded_torque)
        self._external_torque = np.zeros_like(self._commanded_torque)

    def reset(
        self,
        env_ids: Array,
        q: Array,
        dq: Array,
        u: Array,
        initial_states: InitialStates | None = None,
        base: BaseState | None = None,
    ) -> None:
        mechanics, layout = self._server.mechanics, self._server.layout
        self._actuators.reset(env_ids, q, dq, u)
        self._commanded_torque[env_ids] = self._motor_torque[env_ids] = self.law.torque(u, q, dq)
        qpos = np.tile(mechanics.model.qpos0, (len(env_ids), 1))
        qvel = np.zeros((len(env_ids), mechanics.model.nv))
        qpos[:, layout.q_indices] = q
        qvel[:, layout.dq_indices] = dq
        if base is not None:
            self._base_placer.set_base_state(qpos, qvel, np.arange(len(env_ids)), base)
        for row, env_id in enumerate(env_ids.tolist()):
            if base is None and self._is_floating and self.robot.feet:
                mechanics.set_state(env_id, qpos[row], qvel[row])
                qpos[row, 2] -= layout.compute_lowest_sole_height(mechanics.data.sensordata)
            self._server.reset_robot(env_id, qpos[row], qvel[row])

    def step(self, u: Array) -> Array:
        server, actuators, law = self._server, self._actuators, self.law
        had_diverged = detect_divergence(server.qvel, u)
        delayed_u = actuators.delay_feedforward(np.where(had_diverged[:, None], 0.0, u))  # NaN would abort the server
        substeps_per_cycle = actuators.substep_count // actuators.cycle_count
        for substep in range(actuators.substep_count):
            cycle_u = delayed_u[:, substep // substeps_per_cycle]
            q, dq = server.q, server.dq
            if not actuators.holds_torque:
                self._commanded_torque = compute_pd_torque(cycle_u, law.kp, law.kd, q, dq)
            elif substep % substeps_per_cycle == 0:
                self._commanded_torque = actuators.compute_held_torque(cycle_u, self._commanded_torque, q, dq)
            torque = self._motor_gain * self._commanded_torque - self._motor_damping * dq
            self._motor_torque = np.maximum(np.minimum(torque, law.torque_limit), -law.torque_limit)
            if substep < actuators.substep_count - 1:
                server.step(self._motor_torque + self._external_torque)
            else:
                server.step_with_sensors(self._motor_torque + self._external_torque)
        return had_diverged | detect_divergence(server.qvel, u)

    def get_state(self) -> State:
        server = self._server
        return server.layout.build_state(
            server.qpos, server.qvel, self._actuators.peak_dq, self._motor_torque, server.sensordata
        )

    def set_external_torque(self, torque: Array) -> None:
        self._external_torque = torque

    def add_base_velocity(self, env_ids: Array, velocity_w: Array) -> None:
        if self._is_floating:
            for env_id, velocity in zip(env_ids.tolist(), velocity_w, strict=True):
                self._server.add_base_velocity(env_id, velocity)

    @cached_property
    def _base_placer(self) -> BasePlacer:
        return BasePlacer(self.robot)
