"""The transports of our nodes as the kernel sees them, and the emergency stop's QoS, against stock rclpy."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.helpers import require_dependency, wait_until
from support.ros_graph import StockPeer, require_isolated_network

PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
USER_PROFILE = """
<?xml version="1.0" encoding="UTF-8"?>
<dds xmlns="http://www.eprosima.com"><profiles>
  <participant profile_name="mine" is_default_profile="true">
    <rtps><port><portBase>20000</portBase><domainIDGain>0</domainIDGain></port></rtps>
  </participant>
</profiles></dds>
"""
"""It moves the first participant's discovery port to 20010."""
PRELUDE = """
import json, os, socket, stat, sys
import rclpy
from std_msgs.msg import Bool
from jointloop.nodes import ros

def print_sockets():
    addresses = []
    for descriptor in range(3, 100):
        if os.path.exists(f"/proc/self/fd/{descriptor}") and stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            with socket.socket(fileno=os.dup(descriptor)) as handle:
                if handle.family == socket.AF_INET:
                    addresses.append(handle.getsockname())
    has_shared_memory = "/dev/shm/fastrtps" in open("/proc/self/maps").read()
    print(json.dumps([addresses, has_shared_memory, environment == os.environ]), flush=True)

environment = dict(os.environ)
"""
OWN_NODE = """
def main():
    with ros.open_node("probe", None, ros.DEFAULT_ROS_ARGUMENTS) as node:
        node.create_publisher(Bool, "probe", 1)
        print_sockets()
        sys.stdin.read()

ros.run_main(main)
"""
USER_NODE_AFTER_LIBRARY_NODE = """
with ros.open_node("probe", None, ros.DEFAULT_ROS_ARGUMENTS, owns_process=False):
    pass
rclpy.init(args=ros.DEFAULT_ROS_ARGUMENTS)
node = rclpy.create_node("users_node")
print_sockets()
node.destroy_node()
rclpy.shutdown()
"""


def run_probe(code=OWN_NODE, **variables):
    require_dependency("rclpy")
    command = [sys.executable, "-c", PRELUDE + code]
    return subprocess.run(command, env=os.environ | variables, input="", capture_output=True, text=True, timeout=100)


def inspect_process(code=OWN_NODE, **variables):
    """Return the hosts and the ports that the process is bound to, and whether it uses the shared-memory transport."""
    result = run_probe(code, **variables)
    assert result.returncode == 0, result.stderr
    addresses, has_shared_memory, is_environment_unchanged = json.loads(result.stdout)
    assert is_environment_unchanged
    return {host for host, _ in addresses}, {port for _, port in addresses}, has_shared_memory


@pytest.mark.parametrize(
    "variables",
    [
        {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"},  # as after sourcing Jazzy
        {"ROS_LOCALHOST_ONLY": "1", "JOINTLOOP_DISCOVERY": "SUBNET"},
        {"ROS_STATIC_PEERS": "localhost", "FASTDDS_BUILTIN_TRANSPORTS": "DEFAULT"},
    ],
)
def test_localhost_node_binds_only_loopback_and_has_no_shared_memory(variables):
    hosts, _, has_shared_memory = inspect_process(**variables)
    assert (hosts, has_shared_memory) == ({"127.0.0.1"}, False)


@pytest.mark.parametrize(("transports", "expected_shared_memory"), [("", False), ("DEFAULT", True)])
def test_subnet_node_has_shared_memory_only_if_the_user_asks(transports, expected_shared_memory):
    require_isolated_network()
    hosts, _, has_shared_memory = inspect_process(JOINTLOOP_DISCOVERY="SUBNET", FASTDDS_BUILTIN_TRANSPORTS=transports)
    assert (hosts, has_shared_memory) == ({"0.0.0.0"}, expected_shared_memory)


@pytest.mark.parametrize("name", ["mine.xml", "DEFAULT_FASTRTPS_PROFILES.xml"])
def test_users_profile_stays_in_force(name):
    Path(name).write_text(USER_PROFILE)
    variables = {PROFILE_VARIABLE: name} if name == "mine.xml" else {}
    hosts, ports, has_shared_memory = inspect_process(**variables)
    assert (hosts, has_shared_memory) == ({"127.0.0.1"}, False)
    assert 20010 in ports


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [("<profiles>", "cannot read the Fast DDS profile"), (USER_PROFILE.replace("rtps>", "typo>"), "could not create")],
    ids=["malformed", "unknown element"],
)
def test_invalid_profile_never_leaves_a_node_on_the_subnet(text, expected_error):
    Path("bad.xml").write_text(text)
    result = run_probe(**{PROFILE_VARIABLE: "bad.xml"})
    assert result.returncode != 0
    assert expected_error in result.stderr
    assert "Traceback" not in result.stderr


def test_library_node_leaves_the_users_own_nodes_their_defaults():
    require_isolated_network()
    hosts, ports, has_shared_memory = inspect_process(
        USER_NODE_AFTER_LIBRARY_NODE, ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET"
    )
    multicast_port = 7400 + 250 * int(os.environ["ROS_DOMAIN_ID"])
    assert (hosts, has_shared_memory, multicast_port in ports) == ({"0.0.0.0"}, True, True)


def test_stock_nodes_find_our_node_among_more_participants_than_the_localhost_range_covers():
    """That range announces to the first 32 participants' ports only. Here the first 60 are taken."""
    first_port = 7410 + 250 * int(os.environ["ROS_DOMAIN_ID"])
    require_isolated_network()
    with contextlib.ExitStack() as stack:
        for port in range(first_port, first_port + 2 * 60):
            with contextlib.suppress(OSError):  # a participant has it already
                stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
        peers = [stack.enter_context(StockPeer(discovery_range)) for discovery_range in ("LOCALHOST", None)]
        command = [sys.executable, "-c", PRELUDE + OWN_NODE]
        probe = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert probe.stdout.readline()
        for peer in peers:
            peer.call("add_participants", 1)
            assert peer.call("wait_for_publisher", "probe") == 1


def test_discovery_outlasts_the_announcement_period_of_a_stock_node_only_if_one_may_exist():
    code = """
from jointloop.bringup.participants import get_discovery_time_s
with ros.open_node("probe", None, ros.DEFAULT_ROS_ARGUMENTS):
    print(get_discovery_time_s())
"""
    require_isolated_network()
    domain_id = 61
    announcement_period_s = 3.0
    assert float(run_probe(code, ROS_DOMAIN_ID=str(domain_id)).stdout) < announcement_period_s
    with socket.socket(type=socket.SOCK_DGRAM) as other_participant:
        other_participant.bind(("127.0.0.1", 7410 + 250 * domain_id + 2 * 40))
        assert float(run_probe(code, ROS_DOMAIN_ID=str(domain_id)).stdout) > announcement_period_s
    assert float(run_probe(code, JOINTLOOP_DISCOVERY="SUBNET").stdout) > announcement_period_s


def test_emergency_stop_is_latched_while_any_publishers_latest_value_is_true():
    require_dependency("rclpy")
    from std_msgs.msg import Bool

    from jointloop.nodes import ros
    from jointloop.nodes.emergency_stop import HISTORY_SETTLE_S, EmergencyStopTopic

    from support.stock_peer import make_qos

    def poll_until(condition):
        """Return whether a stop was reported meanwhile."""
        reports = []

        def poll_and_check():
            reports.append(topic.poll_messages())
            return condition()

        wait_until(poll_and_check)
        return any(reports)

    with ros.open_node("tester", "/latch", ros.DEFAULT_ROS_ARGUMENTS, owns_process=False) as node:
        publishers = [node.create_publisher(Bool, "emergency_stop", make_qos(True, depth=10)) for _ in range(3)]
        latest_values = [False, False]  # the third publisher never publishes
        for publisher in publishers[:2]:
            publisher.publish(Bool(data=True))
            publisher.publish(Bool(data=False))
        topic = EmergencyStopTopic(node)
        assert not poll_until(lambda: topic.is_synchronized)

        generator = random.Random(0)
        for _ in range(20):
            index = generator.randrange(2)
            value = generator.random() < 0.4
            latest_values[index] = value
            publishers[index].publish(Bool(data=value))
            has_stop = topic.poll_messages()
            time.sleep(2 * HISTORY_SETTLE_S)
            assert (has_stop | topic.poll_messages(), topic.is_latched) == (value, any(latest_values))

        publishers[0].publish(Bool(data=True))
        poll_until(lambda: topic.is_latched)
        for publisher in publishers[:2]:
            node.destroy_publisher(publisher)
        poll_until(lambda: not topic.is_latched)

        node.create_publisher(Bool, "emergency_stop", make_qos(True, is_reliable=False)).publish(Bool(data=True))
        assert poll_until(lambda: topic.is_latched)
