"""The quantities that Gazebo's bindings do not report: the mass matrix, the foot positions and the foot forces.

MuJoCo computes them from Gazebo's state. It never integrates here.
"""

import mujoco
import numpy as np

from jointloop.model.robot import Robot
from jointloop.sim.interface import DomainParameters, Fidelity
from jointloop.sim.mujoco.layout import StateLayout, add_sensors
from jointloop.sim.mujoco.model import BASE_BODY_ID, GROUND_GEOM_NAME, build_world_spec, compile_spec
from jointloop.symbolic.rotations import quat_apply
from jointloop.utils.arrays import Array

_CONSTRAINT_MARGIN = 2e-3  # m for contacts, rad for joint limits
_RIDGE = 1e-7
"""The regularisation that divides a load between contacts that the motion cannot distinguish."""


class Mechanics:
    """A MuJoCo model that evaluates one robot at a time. Its results refer to the last `set_state`."""

    def __init__(self, robot: Robot, fidelity: Fidelity, domain_parameters: DomainParameters) -> None:
        self._is_floating = robot.base == "floating"
        spec = build_world_spec(robot.changed(armature=0.0, friction=0.0), fidelity)
        spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
        spec.option.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
        if not self._is_floating:
            spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        ground_geoms = [geom for geom in spec.geoms if geom.name == GROUND_GEOM_NAME]
        for element in (*spec.joints, *spec.pairs, *ground_geoms):
            element.margin = _CONSTRAINT_MARGIN
        add_sensors(spec, robot)
        self.model = model = compile_spec(spec, robot)
        self.data = mujoco.MjData(model)
        self.layout = StateLayout(model, robot)
        self.mass_matrix = np.zeros((model.nv, model.nv))
        self._timestep_s = model.opt.timestep
        self._foot_geom_ids = np.array([model.geom(foot).id for foot in robot.feet], int)
        self._base_masses = model.body_mass[BASE_BODY_ID] + domain_parameters.payload_kg
        self._base_centres = model.body_ipos[BASE_BODY_ID] + domain_parameters.com_shift_m

    def set_state(self, robot_index: int, qpos: Array, qvel: Array) -> None:
        """Update `data` and `mass_matrix` for the robot `robot_index` in this state."""
        model, data = self.model, self.data
        if self._is_floating:
            model.body_mass[BASE_BODY_ID] = self._base_masses[robot_index]
            model.body_ipos[BASE_BODY_ID] = self._base_centres[robot_index]
        data.qpos[:] = qpos
        data.qvel[:] = qvel
        mujoco.mj_step1(model, data)
        mujoco.mj_fullM(model, data, self.mass_matrix)

    def compute_foot_forces(self, qvel_change: Array, torque: Array) -> Array:
        """Return the feet's normal forces that, with the other contacts and the joint limits, explain Gazebo's step."""
        data = self.data
        if not (data.ncon and len(self._foot_geom_ids)):
            return np.zeros(len(self._foot_geom_ids))
        residual_force = self.mass_matrix @ qvel_change / self._timestep_s + data.qfrc_bias
        residual_force[self.layout.dq_indices] -= torque
        jacobian = data.efc_J.reshape(data.nefc, -1)
        normal_matrix = jacobian.T @ jacobian + _RIDGE * np.eye(len(residual_force))
        constraint_forces = jacobian @ np.linalg.solve(normal_matrix, residual_force)
        is_contact_on_foot = (data.contact.geom[:, :, None] == self._foot_geom_ids).any(1)
        return np.maximum(constraint_forces[data.contact.efc_address], 0) @ is_contact_on_foot

    def compute_base_reset_force(self, robot_index: int, qpos: Array, desired_qvel: Array, twist_b: Array) -> Array:
        """Return the generalised force that changes the base's twist from `twist_b` to the desired one in one step."""
        self.set_state(robot_index, qpos, desired_qvel)
        desired_bias_force = self.data.qfrc_bias.copy()
        base_qvel = np.concatenate([rotate_to_world(qpos[3:7], twist_b[:3]), twist_b[3:]])
        self.set_state(robot_index, qpos, np.concatenate([base_qvel, desired_qvel[6:]]))
        excess_momentum = self.mass_matrix[:, :6] @ (base_qvel - desired_qvel[:6])
        return self.data.qfrc_bias - desired_bias_force - excess_momentum / self._timestep_s


def compute_joint_space_inertia(mass_matrices: Array, dq_indices: Array) -> Array:
    """Return the inertia at the joints while a floating base moves freely, from [robot, dof, dof] mass matrices."""
    return np.linalg.inv(np.linalg.inv(mass_matrices)[:, dq_indices][:, :, dq_indices])


def rotate_to_world(quaternion: Array, vector_b: Array) -> Array:
    """Return `vector_b` in the world frame."""
    return np.array(quat_apply(*quaternion.tolist(), *vector_b.tolist()))
