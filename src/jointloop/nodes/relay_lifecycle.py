"""The lifecycle state of the nodes that take the robot's commands.

A ros2_control controller subscribes when it is configured, and drops every command until it is active. It has no
lifecycle services, and `list_controllers` needs `controller_manager_msgs`, which only a ros2_control installation has.
Two topics with standard types carry the same state: the controller manager reports every controller on `/diagnostics`
once a second, and each controller publishes its transitions as they happen. Other lifecycle nodes answer `get_state`.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import TransitionEvent
from lifecycle_msgs.srv import GetState
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from jointloop.drivers.ros_topics.relay_status import RelayError, Severity

_REPORT_NAME = "Controllers Activity"
_DIAGNOSTICS_QOS = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
_UNKNOWN_NODE_NAME = "_NODE_NAME_UNKNOWN_"
_DISCOVERY_S = 0.3
"""Time after a node's first endpoint is discovered, within which its name and its other endpoints are too."""
_RESPONSE_TIMEOUT_S = 1.0
_REPORT_LATENCY_S = 1.0
"""A report that is handled this soon after a transition may be older than the transition."""


class ManagedNode:
    """A lifecycle node. `state` is the label of its lifecycle state, or None while that is unknown."""

    def __init__(self, node: Node, name: str, on_transition: Callable[[], None]) -> None:
        self.name = name
        self.state: str | None = None
        self.is_controller: bool | None = None
        """Whether it is a ros2_control controller. None until that is decided, and for a node with `get_state`."""
        self._node = node
        self._on_transition = on_transition
        self._event_topic = f"{name}/transition_event"
        self._publisher_ids: set[bytes] = set()
        self._discovery_time = time.monotonic()
        self._transition_time = -_REPORT_LATENCY_S
        self._reported_states: deque[str] = deque(maxlen=32)
        self._state_request: Any = None
        self._request_time = 0.0
        self._state_client = node.create_client(GetState, f"{name}/get_state")
        node.create_subscription(TransitionEvent, self._event_topic, self._handle_transition, 10)

    def poll_state(self) -> None:
        """Detect a restart of the node, and request its state while that is unknown."""
        publisher_ids = {
            bytes(info.endpoint_gid) for info in self._node.get_publishers_info_by_topic(self._event_topic)
        }
        if publisher_ids - self._publisher_ids:
            self._publisher_ids |= publisher_ids
            self._reported_states.clear()
            self.state = None
        if self._state_client.service_is_ready():
            if self.state is None:
                self._request_state()
        elif self.is_controller is None and time.monotonic() - self._discovery_time > _DISCOVERY_S:
            services = self._node.get_service_names_and_types()
            self.is_controller = any(name.endswith("/list_controllers") for name, _ in services)

    @property
    def is_unclassified(self) -> bool:
        """Whether it is too early to tell a ros2_control controller from another lifecycle node."""
        return self.is_controller is None and not self._state_client.service_is_ready()

    def get_error(self) -> RelayError | None:
        """Return why the node may drop commands, or None. An unknown state only prevents arming."""
        if self.state == "active":
            return None
        if self.state is not None:
            message = f"the controller {self.name} is {self.state}; it must be active, or it drops commands"
            return RelayError(Severity.RELEASE, message)
        if len(set(self._reported_states)) > 1:
            message = (
                f"several controller managers report a controller with the name of {self.name}, in different states; "
                "set their parameter diagnostic_updater.use_fqn to true"
            )
        elif self.is_controller:
            message = f"the controller manager has not reported on /diagnostics that {self.name} is active"
        elif self.is_controller is None:
            message = f"the lifecycle state of {self.name} is not known yet"
        else:
            return None
        return RelayError(Severity.NONE, message)

    def handle_report(self, manager_name: str, states: dict[str, str]) -> None:
        """Take the states that a controller manager reports, by controller name without a namespace."""
        namespace, _, base_name = self.name.rpartition("/")
        is_qualified = manager_name.startswith("/")
        if base_name not in states or self._state_client.service_is_ready():
            return
        node_names = self._node.get_node_names_and_namespaces()
        namesake_count = max(1, sum(name == base_name for name, _ in set(node_names)))
        if is_qualified and namesake_count > 1:
            if manager_name.rpartition("/")[0] != namespace:
                return
            namesake_count = 1
        self.is_controller = True
        if time.monotonic() - self._transition_time < _REPORT_LATENCY_S:
            return
        # Reports of controllers with one name in several namespaces look alike. They give only the initial state,
        # and must all agree.
        if namesake_count > 1 and self.state is not None:
            return
        self._reported_states.append(states[base_name])
        report_count = 2 * namesake_count - 1
        recent_states = list(self._reported_states)[-report_count:]
        if len(recent_states) == report_count and len(set(recent_states)) == 1:
            self.state = recent_states[0]

    def _handle_transition(self, event: TransitionEvent) -> None:
        self.state = event.goal_state.label
        self._transition_time = time.monotonic()
        self._reported_states.clear()
        self._on_transition()

    def _request_state(self) -> None:
        if self._state_request is not None and self._state_request.done():
            self.state = self._state_request.result().current_state.label
            self._state_request = None
            return
        if self._state_request is not None:
            if time.monotonic() - self._request_time < _RESPONSE_TIMEOUT_S:
                return
            self._state_client.remove_pending_request(self._state_request)
        self._request_time = time.monotonic()
        self._state_request = self._state_client.call_async(GetState.Request())


class LifecycleMonitor:
    """Checks that an active node takes the commands. A node without a lifecycle counts as active."""

    def __init__(
        self, node: Node, topics: list[str], controller: str | None, on_transition: Callable[[], None]
    ) -> None:
        """`controller` is the node that the topics file names. `on_transition` is called after each state change."""
        self._node = node
        self._controller = controller
        self._on_transition = on_transition
        self._subscribers: dict[str, list[str | None]] = {topic: [] for topic in topics}
        """The node name of each subscriber, or None while that is unknown."""
        self._managed_nodes: dict[str, ManagedNode] = {}
        self._first_subscriber_time: float | None = None
        self._diagnostics: Any = None

    def poll_graph(self) -> None:
        """Read the ROS graph. Call it a few times a second."""
        for topic, subscribers in self._subscribers.items():
            if None in subscribers or len(subscribers) != self._node.count_subscribers(topic):
                subscribers[:] = map(_get_node_name, self._node.get_subscriptions_info_by_topic(topic))
            for name in self._get_candidates(topic) - self._managed_nodes.keys():
                if self._node.count_publishers(f"{name}/transition_event"):
                    self._managed_nodes[name] = ManagedNode(self._node, name, self._on_transition)
        for managed_node in self._managed_nodes.values():
            managed_node.poll_state()
        if self._managed_nodes and self._diagnostics is None:
            self._diagnostics = self._node.create_subscription(
                DiagnosticArray, "/diagnostics", self._handle_diagnostics, _DIAGNOSTICS_QOS, raw=True
            )
        if not all(self._subscribers.values()):
            self._first_subscriber_time = None
        elif self._first_subscriber_time is None:
            self._first_subscriber_time = time.monotonic()

    def get_error(self) -> RelayError | None:
        """Return why commands may be dropped, or None."""
        if self._controller in self._managed_nodes and (error := self._managed_nodes[self._controller].get_error()):
            return error
        for topic in self._subscribers:
            errors = [receiver.get_error() for receiver in self._get_receivers(topic)]
            if errors and all(errors):
                return min(filter(None, errors))
            if not errors and (error := self._get_classification_error(topic)):
                return error
        if self._first_subscriber_time and time.monotonic() - self._first_subscriber_time < _DISCOVERY_S:
            return RelayError(Severity.NONE, "the nodes that take the commands are still being discovered")
        return None

    def _get_candidates(self, topic: str) -> set[str]:
        """An unconfigured controller has no subscription yet, but its command topic is below its node name."""
        names = {*self._subscribers[topic], topic.rpartition("/")[0], self._controller}
        return {name for name in names if name}

    def _get_managed_nodes(self, topic: str) -> list[ManagedNode]:
        return [self._managed_nodes[name] for name in sorted(self._get_candidates(topic) & self._managed_nodes.keys())]

    def _get_receivers(self, topic: str) -> list[ManagedNode]:
        """Return the lifecycle nodes of which one must be active.

        Beside a controller, or a node that subscribes below its own name, a subscriber without a lifecycle is a
        recorder or a viewer. Beside any other lifecycle node, it may be the robot's driver.
        """
        managed_nodes = self._get_managed_nodes(topic)
        subscribers = set(self._subscribers[topic])
        if controllers := [managed_node for managed_node in managed_nodes if managed_node.is_controller]:
            return controllers
        if subscribers <= self._managed_nodes.keys():
            return managed_nodes
        owner_names = subscribers & {topic.rpartition("/")[0]}
        return [managed_node for managed_node in managed_nodes if managed_node.name in owner_names]

    def _get_classification_error(self, topic: str) -> RelayError | None:
        for managed_node in self._get_managed_nodes(topic):
            if managed_node.is_unclassified:
                return RelayError(Severity.NONE, f"the lifecycle state of {managed_node.name} is not known yet")
        return None

    def _handle_diagnostics(self, serialized_message: bytes) -> None:
        if _REPORT_NAME.encode() not in serialized_message:  # deserializing every report would delay joint states
            return
        for status in deserialize_message(serialized_message, DiagnosticArray).status:
            manager_name, _, report_name = status.name.partition(": ")
            if report_name == _REPORT_NAME:
                states = {entry.key.removesuffix(".state"): entry.value for entry in status.values}
                for managed_node in self._managed_nodes.values():
                    managed_node.handle_report(manager_name, states)


def _get_node_name(endpoint: Any) -> str | None:
    if endpoint.node_name == _UNKNOWN_NODE_NAME:
        return None
    if not endpoint.node_namespace.startswith("/"):  # a DDS application that is not a ROS node
        return ""
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"
