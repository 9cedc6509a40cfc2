"""The bridge's input from the `emergency_stop` topic, for publishers of every QoS."""

import ctypes
import time
from collections.abc import Iterator
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from rclpy.utilities import get_rmw_implementation_identifier
from std_msgs.msg import Bool

from jointloop.bringup.participants import get_discovery_time_s

TOPIC = "emergency_stop"
_DELIVERY_TIMEOUT_S = 1.0
"""The time allowed for a discovered publisher to deliver its latched value. It may have none."""
HISTORY_SETTLE_S = 0.015
"""A publisher replays its whole history to a new subscription. A true that a false follows within this time is old."""
_QUEUE_DEPTH = 4000
"""Keeps a single true among another publisher's flood of false messages until the next poll."""
_DRAIN_BUDGET_S = 0.002
"""The time that one poll may spend on one subscription."""
_GRAPH_PERIOD_S = 0.1
_RCL_RET_OK = 0


class _MessageInfo(ctypes.Structure):
    """`rmw_message_info_t`."""

    _fields_ = (
        ("source_timestamp", ctypes.c_int64),
        ("received_timestamp", ctypes.c_int64),
        ("publication_sequence_number", ctypes.c_uint64),
        ("reception_sequence_number", ctypes.c_uint64),
        ("implementation_identifier", ctypes.c_char_p),
        ("publisher_gid", ctypes.c_uint8 * 16),
        ("from_intra_process", ctypes.c_bool),
    )


_rcl_take = ctypes.PyDLL("librcl.so").rcl_take
"""rclpy's own `take_message` does not tell which publisher sent a message."""
_rcl_take.argtypes = (ctypes.c_void_p, ctypes.POINTER(ctypes.c_bool), ctypes.POINTER(_MessageInfo), ctypes.c_void_p)


class _PolledCallbackGroup(ReentrantCallbackGroup):  # type: ignore[misc]
    """Keeps its subscriptions away from the executor, which takes only one message per wait."""

    def can_execute(self, entity: Any) -> bool:
        return False


class EmergencyStopTopic:
    """Reports each true message, and keeps the latest value of each transient-local publisher."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._topic = node.resolve_topic_name(TOPIC)
        # A reliable subscription loses nothing, and only a best-effort one matches best-effort publishers.
        reliabilities = (ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT)
        self._live_subscriptions = [
            self._create_subscription(reliability, DurabilityPolicy.VOLATILE) for reliability in reliabilities
        ]
        self._latched_subscriptions = [
            self._create_subscription(reliability, DurabilityPolicy.TRANSIENT_LOCAL) for reliability in reliabilities
        ]
        self._creation_time = self._graph_time = self._settled_until = time.monotonic()
        self.is_synchronized = False
        """Whether every value that was latched before this object was created has arrived."""
        self._discovery_times: dict[bytes, float] = {}
        """When each transient-local publisher that still exists appeared in the graph, by its GID."""
        self._latch_times: dict[bytes, float | None] = {}
        """Since when each transient-local publisher's value has been true, or None if it is false, by its GID."""
        self._sequence_numbers: dict[bytes, int] = {}

    @property
    def is_latched(self) -> bool:
        """Whether the latest value of any transient-local publisher is true."""
        return any(latch_time is not None for latch_time in self._latch_times.values())

    def poll_messages(self) -> bool:
        """Read the new messages. Return whether a true was published, or found latched, since the last call."""
        now = time.monotonic()
        has_new_stop = False
        for subscription in self._live_subscriptions:
            for is_stop, _ in _take_messages(subscription):
                has_new_stop |= is_stop
        for subscription in self._latched_subscriptions:
            for is_stop, info in _take_messages(subscription):
                gid = bytes(info.publisher_gid)
                if info.publication_sequence_number < self._sequence_numbers.get(gid, 0):
                    continue  # the other subscription has already received a newer value
                self._sequence_numbers[gid] = info.publication_sequence_number
                self._latch_times[gid] = (self._latch_times.get(gid) or now) if is_stop else None
        for latch_time in self._latch_times.values():
            if latch_time is not None and self._settled_until < latch_time <= now - HISTORY_SETTLE_S:
                has_new_stop = True
        self._settled_until = now - HISTORY_SETTLE_S
        if now - self._graph_time > _GRAPH_PERIOD_S and (self.is_latched or not self.is_synchronized):
            self._update_publishers(now)
            self.is_synchronized = self.is_synchronized or self._has_all_values(now)
        return has_new_stop

    def _has_all_values(self, now: float) -> bool:
        pending_times = [
            discovery_time for gid, discovery_time in self._discovery_times.items() if gid not in self._latch_times
        ]
        is_delivery_over = all(now - discovery_time > _DELIVERY_TIMEOUT_S for discovery_time in pending_times)
        return is_delivery_over and now - self._creation_time > get_discovery_time_s()

    def _create_subscription(self, reliability: ReliabilityPolicy, durability: DurabilityPolicy) -> Subscription:
        qos = QoSProfile(depth=_QUEUE_DEPTH, reliability=reliability, durability=durability)
        return self._node.create_subscription(Bool, TOPIC, lambda _: None, qos, callback_group=_PolledCallbackGroup())

    def _update_publishers(self, now: float) -> None:
        """Forget the values of publishers that have left, so that a restarted one can clear its stop."""
        self._graph_time = now
        gids = [
            bytes(publisher.endpoint_gid)
            for publisher in self._node.get_publishers_info_by_topic(self._topic)
            if publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
        ]
        self._discovery_times = {gid: self._discovery_times.get(gid, now) for gid in gids}
        # Other middlewares may identify a publisher differently in a message and in the graph.
        are_gids_comparable = get_rmw_implementation_identifier().startswith("rmw_fastrtps")
        if are_gids_comparable or not self._discovery_times:
            self._latch_times = {
                gid: latch_time for gid, latch_time in self._latch_times.items() if gid in self._discovery_times
            }


def _take_messages(subscription: Subscription) -> Iterator[tuple[bool, _MessageInfo]]:
    """Yield the queued values. The message info is valid until the next one is taken."""
    value, info = ctypes.c_bool(), _MessageInfo()  # `std_msgs__msg__Bool` consists of one bool
    pointer = subscription.handle.pointer
    deadline = time.monotonic() + _DRAIN_BUDGET_S
    while _rcl_take(pointer, value, info, None) == _RCL_RET_OK:
        yield value.value, info
        if time.monotonic() > deadline:
            return
