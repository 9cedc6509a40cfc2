"""Serves a task's reset and step over ROS. The simulation advances only on a request with the next sequence number."""

import contextlib
import time
from collections.abc import Callable

import numpy as np
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Float32MultiArray, String

from jointloop.bringup.node_parameters import EnvParameters
from jointloop.envs.vector_env import VectorEnv
from jointloop.errors import InputError, JointloopError
from jointloop.nodes import messages, ros
from jointloop.nodes.env_protocol import (
    REQUEST_QOS,
    RESPONSE_QOS,
    EnvDescription,
    RequestHeader,
    ResponseHeader,
    encode_message,
    read_header_json,
    read_table,
)
from jointloop.nodes.wait_set import BlockingSubscription
from jointloop.tasks.registry import parse_task_argument
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils.arrays import Array
from jointloop.utils.locks import acquire_named_lock
from jointloop.utils.processes import is_process_dead
from jointloop.utils.ros_environment import get_ros_domain_id
from jointloop.utils.signals import StopSignals

_SHUTDOWN_GRACE_S = 1.0
"""How long requests are still served after a Ctrl-C, so that a trainer that received it too can finish cleanly."""


class EnvNode:
    """Serves one client at a time. A reset of all environments makes its sender the current client."""

    def __init__(self, node: Node, env: VectorEnv) -> None:
        self._node = node
        self._env = env
        self._step_count = 0
        self._client_id = ""
        self._last_request_count = 0
        self._is_synchronized = False
        """Whether every request since the last full reset has succeeded."""

        observations, info = env.reset()
        metric_names = env.setup.task.metric_terms.keys()
        self._column_widths = {"features": observations.shape[1], "privileged": info["privileged"].shape[1]}
        self._column_widths |= dict.fromkeys(("reward", "terminated", "truncated", "score", *metric_names), 1)

        self._response_publisher = node.create_publisher(Float32MultiArray, "~/answer", RESPONSE_QOS)
        self._clock_publisher = node.create_publisher(Clock, "clock", 10)
        self._joint_state_publisher = node.create_publisher(JointState, "joint_states", 10)
        self._requests = BlockingSubscription(node, Float32MultiArray, "~/request", REQUEST_QOS)
        description = EnvDescription(worlds=env.num_envs, columns=self._column_widths, choices=env.setup.options)
        description_publisher = node.create_publisher(String, "~/description", ros.LATCHED_QOS)
        description_publisher.publish(String(data=description.model_dump_json()))

    def serve_until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            message = self._requests.wait_for_message(is_done)
            if message is None:
                return
            self._handle_request(message)

    def close(self) -> None:
        self._requests.close()

    def _handle_request(self, message: Float32MultiArray) -> None:
        client_id, request_count = "", 0
        try:
            request = RequestHeader.parse(read_header_json(message), "the request")
            client_id, request_count = request.client, request.count
            columns = self._execute_request(request, message)
        except JointloopError as error:
            self._node.get_logger().error(str(error), throttle_duration_sec=2)
            response = ResponseHeader(client=client_id, count=request_count, error=str(error))
            self._response_publisher.publish(encode_message(response, np.zeros((0, 0))))
            return

        zeros = np.zeros(self._env.num_envs)
        table = np.column_stack([columns.get(name, zeros) for name in self._column_widths])
        response = ResponseHeader(client=client_id, count=request_count, blown_up=self._env.blown_up)
        self._response_publisher.publish(encode_message(response, table))
        if self._clock_publisher.get_subscription_count() or self._joint_state_publisher.get_subscription_count():
            self._publish_first_env()

    def _execute_request(self, request: RequestHeader, message: Float32MultiArray) -> dict[str, Array]:
        """Return the column groups of the response by name."""
        env = self._env
        self._check_sequence(request, is_full_reset=request.do == "reset" and not message.data)
        if request.do == "reset":
            options: dict[str, Array | bool] = {"stagger": request.stagger}
            if message.data:
                options["reset_mask"] = read_table(message, env.num_envs, 1)[:, 0]
            observations, info = env.reset(seed=request.seed, options=options)
        else:
            actions = read_table(message, env.num_envs, env.setup.pipeline.output_size)
            observations, rewards, terminated, truncated, info = env.step(actions)
            info |= {"reward": rewards, "terminated": terminated, "truncated": truncated}
            self._step_count += 1
        self._is_synchronized = True
        return info | {"features": observations}

    def _check_sequence(self, request: RequestHeader, is_full_reset: bool) -> None:
        """Raise `InputError` unless `request` is the next one. After any failure, only a full reset is served."""
        is_current_client = request.client == self._client_id
        if not is_current_client and not is_full_reset:
            raise InputError("these environments were last reset by another client, or by none; reset all of them")

        last_count = self._last_request_count if is_current_client else 0
        was_synchronized = self._is_synchronized
        self._is_synchronized = False
        self._client_id = request.client
        self._last_request_count = max(last_count, request.count)

        if request.count <= last_count:
            raise InputError(f"request {request.count} is repeated or late: the last was {last_count}")
        if is_full_reset:
            return
        if request.count > last_count + 1:
            raise InputError(f"a request was lost: {request.count} came after {last_count}")
        if not was_synchronized:
            raise InputError("an earlier request failed; reset all environments")

    def _publish_first_env(self) -> None:
        """Publish the joint state of environment 0, on a simulation clock that continues across resets."""
        setup = self._env.setup
        state = self._env.runtime.state
        stamp_ns = round(self._step_count * 1e9 / setup.task.rate_hz)
        self._clock_publisher.publish(Clock(clock=messages.make_time(stamp_ns)))
        self._joint_state_publisher.publish(
            messages.make_joint_state(
                setup.robot.joints, stamp_ns, position=state.q[0], velocity=state.dq[0], effort=state.torque[0]
            )
        )


def serve_environment(node: Node, parameters: EnvParameters, should_stop: StopSignals) -> None:
    """Create the environment, and serve it until a stop signal or the death of `parameters.owner_pid`."""
    node_name = node.get_fully_qualified_name()
    gains = parameters.model_dump(include={"kp", "kd", "scale"}, exclude_none=True)
    task = parse_task_argument(parameters.task)
    setup = make_setup(task, parameters.robot, parameters.action, gains=gains, sim=parameters.sim)
    name_lock = acquire_named_lock(
        f"{get_ros_domain_id()} {node_name}", f"{node_name} already runs; give this one another namespace"
    )
    env = VectorEnv(setup, parameters.worlds, parameters.seed)
    with name_lock, contextlib.closing(env), contextlib.closing(EnvNode(node, env)) as server:
        node.get_logger().info(
            f"{node_name} serves {parameters.worlds} environments of {parameters.task} in {setup.sim}"
        )
        server.serve_until(lambda: should_stop() or is_process_dead(parameters.owner_pid))
        exit_time = time.monotonic() + _SHUTDOWN_GRACE_S
        server.serve_until(lambda: time.monotonic() > exit_time)


def run_env_node() -> None:
    with StopSignals() as stop_signals, ros.open_node("env_node") as node:
        serve_environment(node, EnvParameters.parse(ros.get_parameters(node), "env_node"), stop_signals)


def main() -> None:
    ros.run_main(run_env_node)


if __name__ == "__main__":
    main()
