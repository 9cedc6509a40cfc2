"""Many MuJoCo environments on a thread pool, with the joint law as an affine actuator."""

import contextlib
from functools import cached_property

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from jointloop.control.law import JointControlLaw
from jointloop.model.robot import Robot
from jointloop.sim.actuator_delay import ActuatorDelayModel, detect_divergence
from jointloop.sim.interface import BaseState, DomainParameters, Fidelity, Simulator, State
from jointloop.sim.mujoco.base_reset import BasePlacer, check_base_state
from jointloop.sim.mujoco.layout import StateLayout, add_sensors
from jointloop.sim.mujoco.model import (
    BASE_BODY_ID,
    GROUND_GEOM_NAME,
    build_world_spec,
    compile_spec,
    set_passive_states,
)
from jointloop.sim.scene import EMPTY_SCENE, InitialStates, SceneConfig
from jointloop.utils.arrays import Array
from jointloop.utils.scheduling import get_cpu_count

_CONTACT_TIME_CONSTANT_S = 0.02  # MuJoCo's default

# Diverged environments are counted. By default MuJoCo would also print each and write MUJOCO_LOG.TXT.
_log_config = mujoco.MjLogConfig.get()
_log_config.logto_console = False
_log_config.logto_file = False
_log_config.set()


class MujocoSimulator(Simulator):
    """The default simulator. `model` is the nominal MuJoCo model, and `batch` holds the environments."""

    supports_floating_base = True
    supports_passive_joints = True
    supports_scenes = True

    def __init__(
        self,
        robot: Robot,
        law: JointControlLaw,
        fidelity: Fidelity,
        domain_parameters: DomainParameters,
        rate_hz: float,
        control_hz: float,
        scene: SceneConfig = EMPTY_SCENE,
    ) -> None:
        super().__init__(robot, law, fidelity, domain_parameters, rate_hz, control_hz, scene)
        self._is_floating = robot.base == "floating"
        self._actuators = ActuatorDelayModel(robot, law, domain_parameters.delay_s, fidelity, control_hz, rate_hz)
        self.model = self._build_model()
        self._layout = StateLayout(self.model, robot, scene)
        self.batch = Batch(self.model, self.num_envs, min(get_cpu_count(), self.num_envs))
        self._qpos = self.batch.qpos
        self._qvel = self.batch.qvel
        self._ctrl = self.batch.ctrl
        self._actuator_force = self.batch.actuator_force
        self._sensordata = self.batch.sensordata if self.model.nsensor else np.zeros((self.num_envs, 0))
        self._apply_joint_parameters()
        if self._is_floating:
            self._apply_ground_and_base_parameters()
        self.batch.set_const()
        self.batch.reset()

    def reset(
        self,
        env_ids: Array,
        q: Array,
        dq: Array,
        u: Array,
        initial_states: InitialStates | None = None,
        base: BaseState | None = None,
    ) -> None:
        self.batch.reset(env_ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        rows = env_ids[:, None]
        self._qpos[rows, self._layout.q_indices] = q
        self._qvel[rows, self._layout.dq_indices] = dq
        set_passive_states(self.model, self.robot, self._qpos, self._qvel, env_ids, initial_states or {})
        self._actuators.reset(env_ids, q, dq, u)
        self._ctrl[env_ids] = self.law.torque(u, q, dq) if self._actuators.holds_torque else u
        if base is not None:
            check_base_state(self.robot, base, len(env_ids))
            self._base_placer.set_base_state(self._qpos, self._qvel, env_ids, base)
        elif self._is_floating and self.robot.feet:
            self.batch.forward(env_ids, stage=mujoco.mjtStage.mjSTAGE_POS)
            self._qpos[env_ids, 2] -= self._layout.compute_lowest_sole_height(self._sensordata[env_ids])
        self.batch.forward(env_ids)

    def step(self, u: Array) -> Array:
        actuators = self._actuators
        delayed_u = actuators.delay_feedforward(u)
        if actuators.holds_torque:
            substeps_per_cycle = actuators.substep_count // actuators.cycle_count
            for cycle_u in delayed_u.swapaxes(0, 1):
                q = self._qpos[:, self._layout.q_indices]
                dq = self._qvel[:, self._layout.dq_indices]
                torque = actuators.compute_held_torque(cycle_u, self._ctrl, q, dq)
                self._run_substeps(torque[:, None], substeps_per_cycle)
        else:
            self._run_substeps(delayed_u, actuators.substep_count)
        has_diverged: Array = detect_divergence(self._qvel, u) | (self.batch.status != 0)
        if has_diverged.any():
            self.batch.reset(np.flatnonzero(has_diverged))
        return has_diverged

    def _run_substeps(self, control: Array, substep_count: int) -> None:
        """Run `substep_count` physics steps with `control`, of shape [env, substep or 1, joint]."""
        with contextlib.suppress(SimulationError):  # `batch.status` marks the failed environments; the others ran
            self.batch.rollout(substep_count, control, record=())

    def get_state(self) -> State:
        return self._layout.build_state(
            self._qpos, self._qvel, self._actuators.peak_dq, self._actuator_force, self._sensordata
        )

    def set_external_torque(self, torque: Array) -> None:
        self.batch.qfrc_applied[:, self._layout.dq_indices] = torque

    def add_base_velocity(self, env_ids: Array, velocity_w: Array) -> None:
        if self._is_floating:
            self._qvel[env_ids, :3] += velocity_w

    @cached_property
    def _base_placer(self) -> BasePlacer:
        return BasePlacer(self.robot)

    def _build_model(self) -> mujoco.MjModel:
        law = self.law
        spec = build_world_spec(self.robot, self.fidelity, self.scene)
        add_sensors(spec, self.robot, self.scene)
        for index, actuator in enumerate(spec.actuators):
            actuator.forcerange = [-law.torque_limit[index], law.torque_limit[index]]
            if not self._actuators.holds_torque:
                actuator.biasprm[1:3] -= actuator.gainprm[0] * np.array([law.kp[index], law.kd[index]])
        return compile_spec(spec, self.robot)

    def _apply_joint_parameters(self) -> None:
        batch, parameters = self.batch, self.domain_parameters
        dq_indices = self._layout.dq_indices
        strength = parameters.motor_strength
        batch.expand("actuator_gainprm")[:, :, 0] *= strength
        batch.expand("actuator_biasprm")[:, :, 1:3] *= strength[:, :, None]
        batch.expand("dof_frictionloss")[:, dq_indices] *= parameters.joint_friction
        batch.expand("dof_damping")[:, dq_indices] += parameters.joint_damping
        batch.expand("dof_armature")[:, dq_indices] *= parameters.armature
        batch.expand("actuator_biasprm")[:, :, 2] -= strength * self.law.kd * (parameters.damper - 1)

    def _apply_ground_and_base_parameters(self) -> None:
        batch, parameters = self.batch, self.domain_parameters
        ground_id = self.model.geom(GROUND_GEOM_NAME).id
        batch.expand("geom_friction")[:, ground_id, 0] = parameters.ground_friction
        if self.model.npair:
            batch.expand("pair_friction")[:, :, :2] = parameters.ground_friction[:, None, None]
        # A spring-damper contact with this damping ratio rebounds with the given restitution.
        log_restitution = np.log(parameters.restitution.clip(1e-9, 1.0))
        damping_ratio = np.where(parameters.restitution > 0, -log_restitution / np.hypot(np.pi, log_restitution), 1.0)
        solref = batch.expand("geom_solref")
        solref[:, ground_id, 0] = -(_CONTACT_TIME_CONSTANT_S**-2)
        solref[:, ground_id, 1] = -2 * damping_ratio / _CONTACT_TIME_CONSTANT_S
        batch.expand("body_mass")[:, BASE_BODY_ID] += parameters.payload_kg
        batch.expand("body_ipos")[:, BASE_BODY_ID] += parameters.com_shift_m
