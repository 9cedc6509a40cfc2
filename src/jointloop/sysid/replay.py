"""Replay recorded targets in a batch of candidate models."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from jointloop.model.robot import Robot
from jointloop.sim.interface import Fidelity
from jointloop.sim.mujoco.model import build_world_spec, compile_spec, get_joint_addresses, set_passive_states
from jointloop.sysid.parameters import ARMATURE, DAMPING, FRICTION, KD, KP, ParameterVector
from jointloop.sysid.windows import Window
from jointloop.utils.arrays import Array
from jointloop.utils.scheduling import get_cpu_count

COARSE_PHYSICS_HZ = 250
"""The rate of a model with implicit damping that is accurate enough for derivatives and predictions."""
_DIVERGED_STATE = 1e3
"""The position and velocity of a candidate whose simulation diverges, which give it a large cost."""


class ReplaySimulator:
    """Simulates windows in open loop, without contacts or joint limits.

    The PD law is an affine actuator whose control input is the delayed target, so a rollout runs no Python.
    """

    def __init__(self, robot: Robot, parameters: ParameterVector, physics_hz: float, is_explicit: bool) -> None:
        """`is_explicit` holds the torque for each step as a robot's loop does, and needs that loop's rate or more."""
        spec = build_world_spec(robot.changed(calibration=None), Fidelity(physics_hz=physics_hz, all_collisions=False))
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_LIMIT
        spec.option.iterations = 20
        spec.option.tolerance = 1e-8
        if is_explicit:
            spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
        spec.compiler.fusestatic = True
        for exclusion in list(spec.excludes):
            spec.delete(exclusion)
        self._model = compile_spec(spec, robot)
        self._robot = robot
        self._parameters = parameters
        self._step_s = 1 / physics_hz
        self._qpos_indices, self._dof_indices = get_joint_addresses(self._model, robot)
        self._batches_by_size: dict[int, Batch] = {}
        self.limb_ids: Array = self._model.dof_treeid[self._dof_indices]
        """The kinematic subtree of each joint. With a fixed base, limbs are dynamically independent."""

    def simulate_windows(self, candidates: Array, windows: Sequence[Window]) -> Iterator[Array]:
        """Yield for each window the states of the [candidate, parameter] vectors `candidates` at its sample times.

        The states are [candidate, sample, position or velocity, joint].
        """
        windows_per_batch = math.ceil(get_cpu_count() / len(candidates))
        for start in range(0, len(windows), windows_per_batch):
            yield from self._simulate_batch(candidates, windows[start : start + windows_per_batch])

    def _simulate_batch(self, candidates: Array, windows: Sequence[Window]) -> Iterator[Array]:
        """Run one environment for each pair of a window and a candidate, ordered by window."""
        candidate_count = len(candidates)
        num_envs = candidate_count * len(windows)
        if num_envs not in self._batches_by_size:
            self._batches_by_size[num_envs] = Batch(self._model, num_envs, min(get_cpu_count(), num_envs))
        batch = self._batches_by_size[num_envs]
        self._apply_parameters(batch, candidates, windows)
        batch.reset()
        initial_states = np.repeat([window.initial_state for window in windows], candidate_count, axis=0)
        batch.qpos[:, self._qpos_indices] = initial_states[:, 0]
        batch.qvel[:, self._dof_indices] = initial_states[:, 1]
        set_passive_states(self._model, self._robot, batch.qpos, batch.qvel, np.arange(num_envs), {})

        step_count = int(max(window.time[-1] for window in windows) / self._step_s) + 1
        delays_s, delay_indices = np.unique(self._parameters.compute_delay_s(candidates), return_inverse=True)
        controls = np.concatenate(
            [self._compute_controls(window, delays_s, step_count)[delay_indices] for window in windows]
        )
        traces = {name: np.full((num_envs, step_count, self._model.nq), _DIVERGED_STATE) for name in ("qpos", "qvel")}
        with contextlib.suppress(SimulationError):  # the remaining steps of that candidate keep _DIVERGED_STATE
            batch.rollout(step_count, controls, record=tuple(traces), out=traces)

        for index, window in enumerate(windows):
            env_ids = slice(index * candidate_count, (index + 1) * candidate_count)
            q = traces["qpos"][env_ids][..., self._qpos_indices]
            dq = traces["qvel"][env_ids][..., self._dof_indices]
            states = np.concatenate([initial_states[env_ids, None], np.stack([q, dq], axis=2)], axis=1)
            states = np.nan_to_num(states, nan=_DIVERGED_STATE).clip(-_DIVERGED_STATE, _DIVERGED_STATE)
            sample_steps = window.time / self._step_s
            previous_steps = sample_steps.astype(int)
            fractions = (sample_steps % 1)[:, None, None]
            yield states[:, previous_steps] * (1 - fractions) + states[:, previous_steps + 1] * fractions

    def _apply_parameters(self, batch: Batch, candidates: Array, windows: Sequence[Window]) -> None:
        values = np.tile(self._parameters.compute_values(candidates), (len(windows), 1, 1))
        kp = values[:, KP] * np.repeat([window.kp for window in windows], len(candidates), axis=0)
        kd = values[:, KD] * np.repeat([window.kd for window in windows], len(candidates), axis=0)
        batch.expand("actuator_gainprm")[:, :, 0] = kp
        batch.expand("actuator_biasprm")[:, :, 1:3] = np.stack([-kp, -kd], axis=2)
        batch.expand("dof_armature")[:, self._dof_indices] = values[:, ARMATURE]
        batch.expand("dof_damping")[:, self._dof_indices] = values[:, DAMPING]
        batch.expand("dof_frictionloss")[:, self._dof_indices] = values[:, FRICTION]
        batch.set_const()

    def _compute_controls(self, window: Window, delays_s: Array, step_count: int) -> Array:
        """Return [delay, step, joint]: the mean of the held target over each step, which is continuous in the delay."""
        targets = window.targets
        step_edges_s = np.arange(step_count + 1) * self._step_s - delays_s[:, None]
        integrals_at_targets = np.cumsum(targets.position[:-1] * np.diff(targets.time)[:, None], axis=0)
        integrals_at_targets = np.vstack([np.zeros_like(targets.position[0]), integrals_at_targets])
        rows = np.maximum(np.searchsorted(targets.time, step_edges_s, "right") - 1, 0)
        held_durations_s = (step_edges_s - targets.time[rows])[..., None]
        integrals_at_edges = integrals_at_targets[rows] + targets.position[rows] * held_durations_s
        return np.diff(integrals_at_edges, axis=1) / self._step_s
