"""Another program on the ROS graph, which uses plain rclpy and none of our settings.

Each line of standard input is a JSON list of a method of `Peer` and its arguments. Each result is a line of JSON.
"""

import json
import os
import sys
import time

import rclpy
from geometry_msgs.msg import Twist, Vector3
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

FLOOD_MESSAGES = {
    "cmd_vel": Twist(linear=Vector3(x=0.5)),
    "joy": Joy(axes=[0.0, 0.5, 0.0, 0.0], buttons=[0, 0, 0, 0, 1]),
    "command": Twist(linear=Vector3(x=0.5)),
    "command_axes": JointState(name=["vx"], position=[0.5]),
    "goal_in_use": JointState(),
    "emergency_stop": Bool(data=False),
}
TIMEOUT_S = 20


def make_qos(is_latched, is_reliable=True, depth=1):
    return QoSProfile(
        depth=depth,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if is_latched else DurabilityPolicy.VOLATILE,
        reliability=ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT,
    )


def wait_until(condition, node):
    deadline = time.monotonic() + TIMEOUT_S
    with SingleThreadedExecutor(context=node.context) as executor:
        while not condition():
            assert time.monotonic() < deadline, "timeout in the stock peer"
            rclpy.spin_once(node, executor=executor, timeout_sec=0.01)


def create_node():
    """Create a node with a DDS participant of its own."""
    context = rclpy.Context()
    rclpy.init(args=["--ros-args", "--disable-external-lib-logs"], context=context)
    return rclpy.create_node("stock_peer", context=context)


class Peer:
    def __init__(self):
        self.node = create_node()
        self.publishers = {}
        self.extra_nodes = []

    def create_stop_publisher(self, name, is_latched, is_reliable=True, depth=1):
        qos = make_qos(is_latched, is_reliable, depth)
        self.publishers[name] = self.node.create_publisher(Bool, "emergency_stop", qos)

    def wait_for_subscriber(self, name):
        wait_until(self.publishers[name].get_subscription_count, self.node)

    def publish_stop(self, name, value):
        """Return the monotonic time just before the message was published."""
        publish_time = time.monotonic()
        self.publishers[name].publish(Bool(data=value))
        return publish_time

    def call_service(self, name):
        client = self.node.create_client(Trigger, name)
        assert client.wait_for_service(TIMEOUT_S)
        future = client.call_async(Trigger.Request())
        wait_until(future.done, self.node)
        self.node.destroy_client(client)
        return future.result().success, future.result().message

    def add_participants(self, count):
        self.extra_nodes += [create_node() for _ in range(count)]

    def wait_for_publisher(self, topic):
        """Wait until each added participant has discovered a publisher of `topic`."""
        for node in self.extra_nodes:
            wait_until(lambda node=node: node.count_publishers(topic), node)
        return len(self.extra_nodes)

    def subscribe_participants(self):
        """Subscribe each added participant to joint_states in turn, and return the message count of each."""
        message_counts = []
        for node in self.extra_nodes:
            messages = []
            node.create_subscription(JointState, "joint_states", messages.append, 10)
            wait_until(lambda messages=messages: len(messages) >= 3, node)
            message_counts.append(len(messages))
        return message_counts

    def send_flood(self, names, rate_hz, duration_s):
        """Send to each topic or service of `names` in turn, at `rate_hz` in total. Return the achieved rate."""
        senders = [self._create_sender(name) for name in names]
        start_time = time.monotonic()
        sent_count = 0
        while (elapsed_s := time.monotonic() - start_time) < duration_s:
            if sent_count > elapsed_s * rate_hz:
                time.sleep(0.0005)
                continue
            senders[sent_count % len(senders)]()
            sent_count += 1
        return sent_count / duration_s

    def _create_sender(self, name):
        if name in FLOOD_MESSAGES:
            message = FLOOD_MESSAGES[name]
            publisher = self.node.create_publisher(type(message), name, make_qos(name in ("command", "goal_in_use")))
            wait_until(publisher.get_subscription_count, self.node)
            return lambda: publisher.publish(message)
        client = self.node.create_client(Trigger, name)
        request = Trigger.Request()
        assert client.wait_for_service(TIMEOUT_S)
        return lambda: client.handle.send_request(request)


if __name__ == "__main__":
    if len(sys.argv) > 1:  # after the imports, since that user may be unable to read this checkout
        os.setgid(int(sys.argv[1]))
        os.setuid(int(sys.argv[1]))
    peer = Peer()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(peer, method)(*arguments)), flush=True)
    for node in (peer.node, *peer.extra_nodes):
        node.destroy_node()
        node.context.shutdown()
