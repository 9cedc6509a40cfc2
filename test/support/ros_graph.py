"""Other participants of the ROS graph: a node in the test's process, and a process with stock rclpy."""

import contextlib
import fcntl
import importlib
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from jointloop.bringup.middleware import RANGE_VARIABLE
from jointloop.utils.scheduling import set_realtime_priority

from support.helpers import require_dependency, wait_until

_SIOCGIFFLAGS = 0x8913
_IFF_UP = 0x1


@contextlib.contextmanager
def open_spinning_node(namespace=None):
    """Yield an rclpy node whose callbacks run on a thread with real-time priority."""
    require_dependency("rclpy")
    from jointloop.nodes import ros

    stop_event = threading.Event()
    with ros.open_node("tester", namespace, ros.DEFAULT_ROS_ARGUMENTS, owns_process=False) as node:
        # Importing these later would hold the GIL while an emulator runs.
        for module_name in ("sensor_msgs.msg", "std_msgs.msg", "std_srvs.srv"):
            importlib.import_module(module_name)

        def spin_node():
            set_realtime_priority(1)
            ros.spin(node, stop_event.is_set)

        thread = threading.Thread(target=spin_node)
        thread.start()
        try:
            yield node
        finally:
            stop_event.set()
            thread.join()


def call_trigger_service(node, service_name):
    """Call a `std_srvs/Trigger` service from a spinning `node`, and return the response."""
    from std_srvs.srv import Trigger

    client = node.create_client(Trigger, service_name)
    assert client.wait_for_service(20)
    future = client.call_async(Trigger.Request())
    wait_until(future.done)
    return future.result()


def record_messages(node, message_type, topic, convert=lambda message: message, depth=10):
    """Subscribe to `topic`, and return the list to which `convert(message)` is appended for each message."""
    values = []
    node.create_subscription(message_type, topic, lambda message: values.append(convert(message)), depth)
    return values


class StockPeer:
    """A process of `stock_peer.py`. With no `discovery_range` it has ROS's default settings."""

    def __init__(self, discovery_range="LOCALHOST", uid=None):
        require_dependency("rclpy")
        environment = {name: value for name, value in os.environ.items() if name != RANGE_VARIABLE}
        if discovery_range:
            environment[RANGE_VARIABLE] = discovery_range
        else:
            require_isolated_network()
        command = [sys.executable, "-P", Path(__file__).with_name("stock_peer.py")]
        if uid:
            command.append(str(uid))
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=20)
        finally:
            self.process.kill()

    def send_request(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)

    def receive_result(self):
        return json.loads(self.process.stdout.readline())

    def call(self, method, *arguments):
        self.send_request(method, *arguments)
        return self.receive_result()


def require_isolated_network():
    """Skip the test unless loopback is the only network interface that is up."""
    if any(name != "lo" and _is_interface_up(name) for _, name in socket.if_nameindex()):
        pytest.skip("a node with default settings would multicast on this machine's network")


def _is_interface_up(name):
    with socket.socket() as handle:
        reply = fcntl.ioctl(handle, _SIOCGIFFLAGS, struct.pack("16s24x", name.encode()))
    return bool(struct.unpack_from("16xH", reply)[0] & _IFF_UP)
