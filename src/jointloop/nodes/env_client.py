"""Gymnasium environments that are simulated by an `env_node`."""

import contextlib
import secrets
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.exceptions import InvalidTopicNameException
from std_msgs.msg import Float32MultiArray, String

from jointloop.envs.setup import EnvOptions, Setup
from jointloop.envs.vector_env import BaseVectorEnv, Env, Info, Transition
from jointloop.errors import InputError, WorkerLostError
from jointloop.nodes import ros
from jointloop.nodes.env_protocol import (
    REQUEST_QOS,
    RESPONSE_QOS,
    VECTOR_COLUMNS,
    EnvDescription,
    RequestHeader,
    ResponseHeader,
    encode_message,
    read_header_json,
    read_table,
)
from jointloop.nodes.wait_set import BlockingSubscription
from jointloop.tasks.registry import TASKS, TaskSource, parse_task_argument
from jointloop.tasks.setup_factory import load_setup
from jointloop.utils.arrays import Array

_DISCOVERY_POLL_PERIOD_S = 0.01


class RosVectorEnv(BaseVectorEnv):
    """A vector environment whose reset and step are requests to the environment node with the name `node`.

    It raises `WorkerLostError` if a message is lost or repeated, or if another client takes over the node.
    A reset of all environments then restores the connection.
    """

    def __init__(
        self,
        node: str = "/env_node",
        timeout_s: float = 120.0,
        should_stop: Callable[[], bool] = bool,
        owns_process: bool = False,
        task: str | TaskSource | None = None,
    ) -> None:
        """`timeout_s` applies to each response, and to the node's discovery, which `should_stop()` can cancel.

        `owns_process` loads jointloop's Fast DDS profile, which then applies to every ROS node of this process.
        `task` is the node's task, as an object or as `FILE.py[:NAME]`. It is needed only if it is not installed.
        """
        self._server_name = node
        self._timeout_s = timeout_s
        self._client_id = secrets.token_hex(8)
        self._request_count = 0
        with contextlib.ExitStack() as resources:
            node_name = f"env_client_{self._client_id}"
            self._node = resources.enter_context(
                ros.open_node(node_name, None, ros.DEFAULT_ROS_ARGUMENTS, owns_process=owns_process)
            )
            description = self._connect(resources, should_stop)
            super().__init__(self._load_setup(description.choices, task), description.worlds)
            self._resources = resources.pop_all()
        self._column_count = sum(description.columns.values())
        self._column_indices = _get_column_indices(description.columns)

    def close_extras(self, **_: Any) -> None:
        self._resources.close()

    def _reset(self, seed: int | None, mask: Array, stagger: bool) -> tuple[Array, Info]:
        table = np.zeros((0, 0)) if mask.all() else mask[:, None]
        columns = self._send_request(table, do="reset", seed=seed, stagger=stagger)
        return columns["features"], {"privileged": columns["privileged"]}

    def _step(self, actions: Array) -> Transition:
        columns = self._send_request(np.asarray(actions), do="step")
        observations = columns.pop("features")
        rewards = columns.pop("reward")
        terminated = columns.pop("terminated") > 0
        truncated = columns.pop("truncated") > 0
        return observations, rewards, terminated, truncated, columns

    def _connect(self, resources: contextlib.ExitStack, should_stop: Callable[[], bool]) -> EnvDescription:
        node, server_name = self._node, self._server_name
        deadline = time.monotonic() + self._timeout_s
        try:
            descriptions = BlockingSubscription(node, String, f"{server_name}/description", ros.LATCHED_QOS)
        except InvalidTopicNameException:
            raise InputError(f"{server_name!r} is not a ROS node's name, such as /env_node") from None
        resources.callback(descriptions.close)
        self._responses = BlockingSubscription(node, Float32MultiArray, f"{server_name}/answer", RESPONSE_QOS)
        resources.callback(self._responses.close)
        self._request_publisher = node.create_publisher(Float32MultiArray, f"{server_name}/request", REQUEST_QOS)

        message = descriptions.wait_for_message(lambda: should_stop() or time.monotonic() > deadline)
        while message and not self._is_connected() and time.monotonic() < deadline:
            time.sleep(_DISCOVERY_POLL_PERIOD_S)
        if not message or not self._is_connected():
            raise InputError(f"no env_node answers as {server_name}; start one with `jointloop env TASK`")
        return EnvDescription.parse(message.data, server_name)

    def _load_setup(self, options: EnvOptions, task: str | TaskSource | None) -> Setup:
        """The node sends only the name of its task, and a name from the network never leads to a user's file."""
        if isinstance(task, str):
            task = parse_task_argument(task)
        if task is None and options.task not in TASKS:
            raise InputError(
                f"{self._server_name} has the task {options.task}, which is not installed; pass it as `task`"
            )
        if isinstance(task, str) and task != options.task:
            raise InputError(f"{self._server_name} has the task {options.task}, not {task}")
        setup = load_setup(options, task)
        if setup.task.name != options.task:
            raise InputError(f"{self._server_name} has the task {options.task}, not {setup.task.name}")
        return setup

    def _is_connected(self) -> bool:
        return bool(self._request_publisher.get_subscription_count())

    def _send_request(self, table: Array, **header_fields: Any) -> dict[str, Array]:
        """Send one request, and return the column groups of its response by name."""
        self._request_count += 1
        request = RequestHeader(client=self._client_id, count=self._request_count, **header_fields)
        self._request_publisher.publish(encode_message(request, table))
        is_full_reset = not table.size
        deadline = time.monotonic() + self._timeout_s

        def has_failed() -> bool:
            return time.monotonic() > deadline or not self._is_connected()

        while message := self._responses.wait_for_message(has_failed):
            response = ResponseHeader.parse(read_header_json(message), self._server_name)
            is_obsolete = is_full_reset and response.count < request.count
            if response.client != self._client_id or is_obsolete:
                continue
            if response.error:
                raise WorkerLostError(f"{self._server_name}: {response.error}")
            if response.count != request.count:
                raise WorkerLostError(
                    f"{self._server_name}: got the response to request {response.count}, expected {request.count}"
                )
            response_table = read_table(message, self.num_envs, self._column_count)
            self.blown_up = response.blown_up
            return {name: response_table[:, index].copy() for name, index in self._column_indices.items()}
        raise WorkerLostError(f"{self._server_name} has ended, or did not respond to request {request.count} in time")


class RosEnv(Env):
    """The single-environment interface to a node that has one environment."""

    def __init__(self, node: str = "/env_node", timeout_s: float = 120.0, task: str | TaskSource | None = None) -> None:
        super().__init__(RosVectorEnv(node, timeout_s, task=task))


def _get_column_indices(column_widths: dict[str, int]) -> dict[str, slice | int]:
    indices: dict[str, slice | int] = {}
    start = 0
    for name, width in column_widths.items():
        indices[name] = slice(start, start + width) if name in VECTOR_COLUMNS else start
        start += width
    return indices
