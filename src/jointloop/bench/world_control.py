"""The baseline of `bench gazebo`: `gz sim -s`, stepped through its world-control service, with joint data on topics."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
from gz.msgs11.boolean_pb2 import Boolean
from gz.msgs11.double_pb2 import Double
from gz.msgs11.model_pb2 import Model
from gz.msgs11.world_control_pb2 import WorldControl
from gz.transport14 import Node

from jointloop.bench.timing import measure_call_rate
from jointloop.envs.setup import Setup
from jointloop.errors import JointloopError
from jointloop.sim.gazebo import bindings, sdf
from jointloop.sim.interface import DomainParameters
from jointloop.sim.mujoco.kinematics import compute_spawn_height
from jointloop.utils.worker import WorkerProcess

_CONTROL_SERVICE = f"/world/{sdf.WORLD_NAME}/control"
_JOINT_STATE_TOPIC = "/joints"
_MODEL_NAME = "robot"
_WORKER_TIMEOUT_S = 60
_STEP_TIMEOUT_S = 5
_MEASUREMENT_DURATION_S = 5.0


def measure_world_control_throughput(setup: Setup, server_count: int) -> float:
    """Return the policy steps per second, summed over the servers, without observations, rewards or resets."""
    substep_count = round(setup.task.fidelity.physics_hz / setup.task.rate_hz)
    step_ns = round(1e9 / setup.task.rate_hz)
    clients = []
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        world_path = Path(directory, "world.sdf")
        world_path.write_bytes(_build_world(setup))
        for index in range(server_count):
            transport_environment = bindings.get_private_transport_environment()
            transport_environment["GZ_PARTITION"] += f"_{index}"
            server = subprocess.Popen(
                ["gz", "sim", "-s", world_path], env=os.environ | transport_environment, start_new_session=True
            )
            stack.enter_context(server)
            stack.callback(os.killpg, server.pid, signal.SIGKILL)
            client_arguments = (transport_environment, setup.robot.joints, substep_count, step_ns)
            client = WorkerProcess("gz sim's client", f"{__name__}:WorldControlClient", *client_arguments)
            stack.callback(client.close)
            clients.append(client)
        for client in clients:
            client.receive(_WORKER_TIMEOUT_S)
        for client in clients:
            client.send("measure_throughput")
        return float(sum(client.receive(_WORKER_TIMEOUT_S) for client in clients))


def _build_world(setup: Setup) -> bytes:
    """Return an SDF world with the task's robot, and Gazebo's stock plugins for joint torques and joint states."""
    robot = setup.robot
    fidelity = setup.task.fidelity
    model = sdf.build_robot_model(robot, fidelity)
    model = sdf.apply_domain_parameters(model, robot, DomainParameters.make_nominal(1), 0)
    sdf.set_joint_dynamics(model, robot, np.array(robot.damping))
    for joint in robot.joints:
        sdf.add_system(model, "apply-joint-force", {"joint_name": joint})
    sdf.add_system(model, "joint-state-publisher", {"topic": _JOINT_STATE_TOPIC})

    spawn_height_m = compute_spawn_height(robot, np.zeros(len(robot.joints)))
    world = sdf.build_empty_world(robot, fidelity.physics_hz)
    world.append(sdf.set_name_and_position(model, _MODEL_NAME, (0, 0, spawn_height_m)))
    return sdf.serialize_world(world)


class JointStateSubscriber:
    """Tracks the simulation time. It runs in its own process, because a service request stalls next to a subscriber."""

    def __init__(self) -> None:
        self._stamp_ns = 0
        self._stamp_changed = threading.Condition()
        self._node = Node()
        self._node.subscribe(Model, _JOINT_STATE_TOPIC, self._handle_message)

    def wait_for_stamp(self, stamp_ns: int) -> bool:
        """Return whether a joint state from `stamp_ns` or later arrives before the timeout."""
        with self._stamp_changed:
            return self._stamp_changed.wait_for(lambda: self._stamp_ns >= stamp_ns, _STEP_TIMEOUT_S)

    def _handle_message(self, message: Any) -> None:
        with self._stamp_changed:
            self._stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nsec
            self._stamp_changed.notify()


class WorldControlClient:
    """Steps one server under random torques. It runs in its own process, with that server's transport partition."""

    def __init__(self, environment: dict[str, str], joints: tuple[str, ...], substep_count: int, step_ns: int) -> None:
        os.environ.update(environment)
        self._substep_count = substep_count
        self._step_ns = step_ns
        self._stamp_ns = 0
        self._rng = np.random.default_rng(0)
        self._subscriber = WorkerProcess("gz sim's subscriber", f"{__name__}:JointStateSubscriber")
        self._node = Node()
        self._torque_publishers = [
            self._node.advertise(f"/model/{_MODEL_NAME}/joint/{joint}/cmd_force", Double) for joint in joints
        ]
        self._subscriber.receive()
        while not self._is_connected():
            time.sleep(0.2)
        time.sleep(1.0)  # the subscriber's connection cannot be queried
        self._step_server()

    def measure_throughput(self) -> float:
        """Return the policy steps per second."""
        return measure_call_rate(self._step_server, _MEASUREMENT_DURATION_S)

    def _is_connected(self) -> bool:
        has_service = _CONTROL_SERVICE in self._node.service_list()
        return has_service and all(publisher.has_connections() for publisher in self._torque_publishers)

    def _step_server(self) -> None:
        for publisher in self._torque_publishers:
            publisher.publish(Double(data=self._rng.normal(0, 2.4)))
        self._stamp_ns += self._step_ns
        self._subscriber.send("wait_for_stamp", self._stamp_ns)
        request = WorldControl(pause=True, multi_step=self._substep_count)
        self._node.request(_CONTROL_SERVICE, request, WorldControl, Boolean, 1000 * _STEP_TIMEOUT_S)
        if not self._subscriber.receive():
            raise JointloopError(f"gz sim did not complete a requested step within {_STEP_TIMEOUT_S} s")
