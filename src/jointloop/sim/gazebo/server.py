"""One Gazebo server in this process, which holds widely spaced copies of one robot."""

import itertools
import os
import signal
import tempfile
from typing import Any

import numpy as np

from jointloop.errors import JointloopError
from jointloop.model.robot import Robot
from jointloop.sim.gazebo import bindings, sdf
from jointloop.sim.gazebo.armature import ArmatureObserver
from jointloop.sim.gazebo.mechanics import Mechanics, compute_joint_space_inertia, rotate_to_world
from jointloop.sim.interface import DomainParameters, Fidelity
from jointloop.symbolic.rotations import quat_apply_inverse
from jointloop.utils.arrays import Array

MAX_ROBOTS_PER_SERVER = 8
"""A robot's step costs half as much in a server of 8 robots as in one of 1 or of 32."""
_SPACING_M = 200.0  # DART's ground is 2100 m wide
_RECENTRING_DISTANCE_M = 0.4 * _SPACING_M
_SPAWN_HEIGHT_M = 10.0
_world_counter = itertools.count()


class GazeboServer:
    """Steps the robots of one server by joint torques.

    `qpos`, `qvel` and `sensordata` have MuJoCo's layout, with one row per robot. Each robot's position is relative to
    an origin of its own.
    """

    def __init__(
        self,
        robot: Robot,
        fidelity: Fidelity,
        domain_parameters: DomainParameters,
        motor_kd: Array | float = 0.0,
        first_env_id: int = 0,
    ) -> None:
        """`motor_kd` is the damping gain within the torques that `step` receives."""
        os.environ.update(bindings.get_private_transport_environment())
        self._gz = bindings.import_modules()
        robot_count = domain_parameters.num_envs
        self._timestep_s = 1 / fidelity.physics_hz
        self._is_floating = robot.base == "floating"
        self.mechanics = Mechanics(robot, fidelity, domain_parameters)
        self.layout = self.mechanics.layout
        model = self.mechanics.model
        self.qpos = np.tile(model.qpos0, (robot_count, 1))
        self.qvel = np.zeros((robot_count, model.nv))
        self.q = np.zeros((robot_count, len(robot.joints)))
        self.dq = np.zeros_like(self.q)
        self.sensordata = np.zeros((robot_count, model.nsensordata))
        self._applied_torque = np.zeros_like(self.q)
        self._mass_matrices = np.tile(np.eye(model.nv), (robot_count, 1, 1))

        self._damping = np.array(robot.damping) + domain_parameters.joint_damping.reshape(robot_count, -1)
        armature = np.array(robot.armature) * domain_parameters.armature.reshape(robot_count, -1)
        friction = np.array(robot.friction) * domain_parameters.joint_friction.reshape(robot_count, -1)
        # Damping is integrated implicitly, as in MuJoCo, and therefore acts as additional armature.
        effective_armature = armature + self._timestep_s * (self._damping + motor_kd)
        self._observer = ArmatureObserver(effective_armature, friction, self._timestep_s)

        # A robot's position depends only on its environment id, so that rounding does not depend on the CPU count.
        centre_slot = MAX_ROBOTS_PER_SERVER // 2
        slots = (first_env_id + np.arange(robot_count) + centre_slot) % MAX_ROBOTS_PER_SERVER - centre_slot
        self._home_positions = np.outer(slots, (0, _SPACING_M, 0))
        self._origins = self._home_positions.copy()
        """The origin of each robot's `qpos` in Gazebo's world frame."""
        self._pending_resets: set[int] = set()
        self._pending_velocity_changes: dict[int, Array] = {}
        self._start_server(robot, fidelity, domain_parameters)

    def reset_robot(self, index: int, qpos: Array, qvel: Array) -> None:
        """Set the state of one robot. Gazebo applies it in the next step, so that no time passes for the others."""
        self.qpos[index] = qpos
        self.qvel[index] = qvel
        self.q[index] = qpos[self.layout.q_indices]
        self.dq[index] = qvel[self.layout.dq_indices]
        self._origins[index] = self._home_positions[index]
        self._pending_resets.add(index)
        self._pending_velocity_changes.pop(index, None)
        self._observer.reset(index)
        self._update_mechanics(index, self.qpos[index], self.qvel[index])
        self._update_observer_inertia()

    def add_base_velocity(self, index: int, velocity_w: Array) -> None:
        """Add `velocity_w` to the linear velocity of one robot's base in the next step."""
        self._pending_velocity_changes[index] = velocity_w + self._pending_velocity_changes.get(index, 0.0)

    def step(self, torque: Array) -> None:
        """Run one physics step with `torque`, of shape [robot, joint], and update only `q` and `dq`."""
        ecm = self._ecm
        previous_dq = self.dq
        self._applied_torque = self._observer.compute_applied_torque(torque - self._damping * previous_dq, previous_dq)
        forces = self._applied_torque
        if self._pending_resets or self._pending_velocity_changes:
            forces = forces + self._apply_pending_changes()
        for set_force, force in zip(self._force_setters, forces.reshape(-1, 1).tolist(), strict=True):
            set_force(ecm, force)
        self._server.run(True, 1, False)
        joint_state = np.array([get_value(ecm)[0] for get_value in self._joint_state_getters])
        self.q, self.dq = joint_state.reshape(2, *previous_dq.shape)
        self._observer.update_disturbance(self.dq - previous_dq)

    def step_with_sensors(self, torque: Array) -> None:
        """Run one physics step, and also update `qpos`, `qvel`, `sensordata` and the mass matrices."""
        self.read_generalized_state()
        previous_qpos = self.qpos.copy()
        previous_qvel = self.qvel.copy()
        self.step(torque)
        self.read_generalized_state()
        for index, qvel_change in enumerate(self.qvel - previous_qvel):
            self._update_mechanics(index, previous_qpos[index], previous_qvel[index])
            foot_forces = self.mechanics.compute_foot_forces(qvel_change, self._applied_torque[index])
            self.sensordata[index, self.layout.foot_force_slice] = foot_forces
        self._update_observer_inertia()
        if self._is_floating:
            self._recentre_distant_robots()

    def read_generalized_state(self) -> None:
        """Update `qpos` and `qvel` from Gazebo."""
        self.qpos[:, self.layout.q_indices] = self.q
        self.qvel[:, self.layout.dq_indices] = self.dq
        if not self._is_floating:
            return
        for index in range(len(self.qpos)):
            if index not in self._pending_resets:
                self.qpos[index, :7], self.qvel[index, :6] = self._read_base_state(index)
                self.qpos[index, :3] -= self._origins[index]

    def _read_base_state(self, index: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Return the pose and the velocity of one base in Gazebo's world frame, as MuJoCo's free joint has them."""
        link, ecm = self._base_links[index], self._ecm
        pose = link.world_pose(ecm)
        lin_vel_w = link.world_linear_velocity(ecm)
        ang_vel_w = link.world_angular_velocity(ecm)
        rotation = pose.rot()
        quaternion = rotation.w(), rotation.x(), rotation.y(), rotation.z()
        ang_vel_b = quat_apply_inverse(*quaternion, ang_vel_w.x(), ang_vel_w.y(), ang_vel_w.z())
        return (pose.x(), pose.y(), pose.z(), *quaternion), (lin_vel_w.x(), lin_vel_w.y(), lin_vel_w.z(), *ang_vel_b)

    def _update_mechanics(self, index: int, qpos: Array, qvel: Array) -> None:
        self.mechanics.set_state(index, qpos, qvel)
        self._mass_matrices[index] = self.mechanics.mass_matrix
        self.sensordata[index] = self.mechanics.data.sensordata

    def _update_observer_inertia(self) -> None:
        self._observer.set_link_inertia(compute_joint_space_inertia(self._mass_matrices, self.layout.dq_indices))

    def _apply_pending_changes(self) -> Array:
        """Send the pending resets and velocity changes to Gazebo, and return the joint torques that they need."""
        torques = np.zeros(self.q.shape)
        for index in self._pending_resets:
            for joint, q, dq in zip(self._joints[index], self.q[index], self.dq[index], strict=True):
                joint.reset_position(self._ecm, [q])
                joint.reset_velocity(self._ecm, [dq])
            if self._is_floating:
                torques[index] = self._reset_base_velocity(index)
                self._send_base_pose(index)
        for index, velocity_w in self._pending_velocity_changes.items():
            total_mass = self._mass_matrices[index, 0, 0]
            self._apply_base_wrench(index, total_mass * velocity_w / self._timestep_s, np.zeros(3))
        self._pending_resets = set()
        self._pending_velocity_changes = {}
        return torques

    def _reset_base_velocity(self, index: int) -> Array:
        """Apply the wrench that gives a base its velocity in `qvel`, and return the joint torques that go with it.

        A wrench is used because in Harmonic a velocity command never ends. It acts in the frame of the old pose.
        """
        old_pose, old_velocity = self._read_base_state(index)
        old_quaternion = np.array(old_pose[3:])
        twist_b = np.array([*quat_apply_inverse(*old_pose[3:], *old_velocity[:3]), *old_velocity[3:]])
        force = self.mechanics.compute_base_reset_force(index, self.qpos[index], self.qvel[index], twist_b)
        force_b = np.array(quat_apply_inverse(*self.qpos[index, 3:7], *force[:3]))
        force_w = rotate_to_world(old_quaternion, force_b)
        self._apply_base_wrench(index, force_w, rotate_to_world(old_quaternion, force[3:6]))
        return force[self.layout.dq_indices]

    def _recentre_distant_robots(self) -> None:
        """Move each distant robot back, with its origin, before it reaches another robot or the edge of the ground."""
        distances = np.abs(self.qpos[:, :2] + (self._origins - self._home_positions)[:, :2]).max(1)
        for index in np.flatnonzero(distances > _RECENTRING_DISTANCE_M).tolist():
            self._origins[index, :2] = self._home_positions[index, :2] - self.qpos[index, :2]
            self._send_base_pose(index)

    def _send_base_pose(self, index: int) -> None:
        pose = self._gz.math.Pose3d(*(self.qpos[index, :3] + self._origins[index]), *self.qpos[index, 3:7])
        self._models[index].set_world_pose_cmd(self._ecm, pose)

    def _apply_base_wrench(self, index: int, force_w: Array, torque_w: Array) -> None:
        make_vector = self._gz.math.Vector3d
        self._base_links[index].add_world_wrench(self._ecm, make_vector(*force_w), make_vector(*torque_w))

    def _start_server(self, robot: Robot, fidelity: Fidelity, domain_parameters: DomainParameters) -> None:
        model_names = [f"robot{index}" for index in range(domain_parameters.num_envs)]
        with tempfile.NamedTemporaryFile(suffix=".sdf") as file:
            file.write(self._build_world_sdf(robot, fidelity, domain_parameters, model_names))
            file.flush()
            self._fixture = self._gz.sim.TestFixture(file.name)

        def on_pre_update(_: Any, ecm: Any) -> None:
            # The entities stay valid between steps, so only the first step needs this callback.
            if not hasattr(self, "_ecm"):
                self._find_entities(ecm, robot, model_names)

        self._fixture.on_pre_update(on_pre_update)
        self._fixture.finalize()
        self._server = self._fixture.server()
        self._server.run(True, 1, False)
        for signal_number in (signal.SIGINT, signal.SIGTERM):  # Gazebo's handler would stop only the physics
            signal.signal(signal_number, signal.getsignal(signal_number))
        # A server whose physics plug-in did not load keeps running without it.
        all_joints = list(itertools.chain.from_iterable(getattr(self, "_joints", ())))
        if not (all_joints and all(joint.position(self._ecm) for joint in all_joints)):
            raise JointloopError(f"Gazebo started without physics for {robot.name}; is its DART plugin installed?")
        self._force_setters = [joint.set_force for joint in all_joints]
        self._joint_state_getters = [joint.position for joint in all_joints] + [joint.velocity for joint in all_joints]

    def _build_world_sdf(
        self, robot: Robot, fidelity: Fidelity, domain_parameters: DomainParameters, model_names: list[str]
    ) -> bytes:
        world = sdf.build_empty_world(robot, fidelity.physics_hz)
        world.set("name", f"world{next(_world_counter)}")
        nominal_model = sdf.build_robot_model(robot, fidelity)
        spawn_offset = (0, 0, _SPAWN_HEIGHT_M if self._is_floating else 0.0)
        for index, name in enumerate(model_names):
            model = sdf.apply_domain_parameters(nominal_model, robot, domain_parameters, index)
            world.append(sdf.set_name_and_position(model, name, self._home_positions[index] + spawn_offset))
        return sdf.serialize_world(world)

    def _find_entities(self, ecm: Any, robot: Robot, model_names: list[str]) -> None:
        """Keep the entity component manager `ecm` and the robots' entities, and enable the reading of their state."""
        sim = self._gz.sim
        self._ecm = ecm
        world = sim.World(sim.world_entity(ecm))
        self._models = [sim.Model(world.model_by_name(ecm, name)) for name in model_names]
        self._base_links = [sim.Link(model.link_by_name(ecm, sdf.get_base_name(robot))) for model in self._models]
        joint_names = [sdf.encode_name(name) for name in robot.joints]
        self._joints = [[sim.Joint(model.joint_by_name(ecm, name)) for name in joint_names] for model in self._models]
        if self._is_floating:
            for link in self._base_links:
                link.enable_velocity_checks(ecm, True)
        for joint in itertools.chain.from_iterable(self._joints):
            joint.enable_position_check(ecm, True)
            joint.enable_velocity_check(ecm, True)
