"""Gazebo environments, divided between small servers in one worker process per CPU."""

import math
import os
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.model.robot import Robot
from jointloop.sim.gazebo import bindings
from jointloop.sim.gazebo.batch import GazeboBatch
from jointloop.sim.gazebo.server import MAX_ROBOTS_PER_SERVER
from jointloop.sim.interface import BaseState, DomainParameters, Fidelity, Simulator, State
from jointloop.sim.mujoco.base_reset import check_base_state
from jointloop.sim.scene import EMPTY_SCENE, InitialStates, SceneConfig
from jointloop.utils.arrays import Array
from jointloop.utils.scheduling import get_cpu_count
from jointloop.utils.worker import WorkerProcess

_BASE_TIMEOUT_S = 20.0
"""The timeout of a worker's response, to which twenty times the expected duration of a step is added."""
_EXPECTED_SUBSTEP_S = 2e-4  # per robot
_BASE_STARTUP_TIMEOUT_S = 60.0  # plus one second per robot
Arguments = tuple[Any, ...]


class BatchGroup:
    """The batches of one worker process."""

    def __init__(self, *batch_arguments: Arguments) -> None:
        # These servers need no discovery. With a unicast address gz-transport sends nothing to a multicast group.
        os.environ["GZ_DISCOVERY_MULTICAST_IP"] = "127.0.0.1"
        self._batches = [GazeboBatch(*arguments) for arguments in batch_arguments]

    def call_batches(self, method_name: str, batch_arguments: list[Arguments | None]) -> list[Any]:
        """Call a method of each batch whose arguments are not None, and return the results."""
        return [
            getattr(batch, method_name)(*arguments)
            for batch, arguments in zip(self._batches, batch_arguments, strict=True)
            if arguments is not None
        ]


class GazeboSimulator(Simulator):
    """Gazebo with DART. Its results for a given seed do not depend on the number of workers."""

    supports_floating_base = True
    min_physics_hz = 1000.0
    max_num_envs = 1024  # each takes about 9 MB
    starts_quickly = False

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
        self.workers: dict[WorkerProcess, list[slice]] = {}
        """The environment ids of each batch of each worker."""
        for env_ids in np.array_split(np.arange(self.num_envs), min(get_cpu_count(), self.num_envs)):
            self._start_worker(env_ids)
        envs_per_worker = math.ceil(self.num_envs / len(self.workers))
        expected_step_s = envs_per_worker * _EXPECTED_SUBSTEP_S * fidelity.physics_hz / rate_hz
        self.response_timeout_s = _BASE_TIMEOUT_S + 20 * expected_step_s
        self._exchange_messages({}, _BASE_STARTUP_TIMEOUT_S + envs_per_worker)

    @classmethod
    def check_support(cls, robot: Robot, scene: SceneConfig = EMPTY_SCENE, num_envs: int = 1) -> None:
        super().check_support(robot, scene, num_envs)
        bindings.find_release()

    def reset(
        self,
        env_ids: Array,
        q: Array,
        dq: Array,
        u: Array,
        initial_states: InitialStates | None = None,
        base: BaseState | None = None,
    ) -> None:
        if base is not None:
            check_base_state(self.robot, base, len(env_ids))

        def get_arguments(env_slice: slice) -> Arguments | None:
            rows = _find_rows(env_ids, env_slice)
            if not rows.size:
                return None
            batch_base = None if base is None else _select_base_rows(base, rows)
            return env_ids[rows] - env_slice.start, q[rows], dq[rows], u[rows], None, batch_base

        self._call_batches("reset", get_arguments)

    def step(self, u: Array) -> Array:
        return np.concatenate(self._call_batches("step", lambda env_slice: (u[env_slice],)))

    def get_state(self) -> State:
        states = self._call_batches("get_state", lambda _: ())
        return State(*(np.concatenate([getattr(state, field.name) for state in states]) for field in fields(State)))

    def set_external_torque(self, torque: Array) -> None:
        self._call_batches("set_external_torque", lambda env_slice: (torque[env_slice],))

    def add_base_velocity(self, env_ids: Array, velocity_w: Array) -> None:
        def get_arguments(env_slice: slice) -> Arguments | None:
            rows = _find_rows(env_ids, env_slice)
            return (env_ids[rows] - env_slice.start, velocity_w[rows]) if rows.size else None

        self._call_batches("add_base_velocity", get_arguments)

    def close(self) -> None:
        for worker in self.workers:
            worker.close()

    def _start_worker(self, env_ids: Array) -> None:
        batch_count = math.ceil(len(env_ids) / MAX_ROBOTS_PER_SERVER)
        env_slices = [slice(batch_ids[0], batch_ids[-1] + 1) for batch_ids in np.array_split(env_ids, batch_count)]
        batch_arguments = []
        for env_slice in env_slices:
            parameters = self.domain_parameters.select_envs(env_slice)
            batch_arguments.append(
                (self.robot, self.law, self.fidelity, parameters, self.rate_hz, self.control_hz, env_slice.start)
            )
        worker = WorkerProcess("a Gazebo worker", f"{__name__}:{BatchGroup.__name__}", *batch_arguments)
        self.workers[worker] = env_slices

    def _call_batches(self, method_name: str, get_arguments: Callable[[slice], Arguments | None]) -> list[Any]:
        """Call a method of each batch for which `get_arguments` does not return None, and return the results."""
        requests = {
            worker: (method_name, [get_arguments(env_slice) for env_slice in env_slices])
            for worker, env_slices in self.workers.items()
        }
        responses = self._exchange_messages(requests, self.response_timeout_s)
        return [result for response in responses for result in response]

    def _exchange_messages(self, requests: dict[WorkerProcess, Arguments], timeout_s: float) -> list[Any]:
        """Send `requests`, and return one response from every worker."""
        try:
            for worker, request in requests.items():
                worker.send("call_batches", *request)
            return [worker.receive(timeout_s) for worker in self.workers]
        except BaseException:  # the next call would otherwise read the other workers' stale responses
            self.close()
            raise


def _find_rows(env_ids: Array, env_slice: slice) -> Array:
    """Return the indices of the entries of `env_ids` that lie in `env_slice`."""
    return np.flatnonzero((env_slice.start <= env_ids) & (env_ids < env_slice.stop))


def _select_base_rows(base: BaseState, rows: Array) -> BaseState:
    return BaseState(**{name: np.asarray(values)[rows] for name, values in vars(base).items() if values is not None})
