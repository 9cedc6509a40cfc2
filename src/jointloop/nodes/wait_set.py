"""Subscriptions that are read without an executor, which builds a new wait set for every message."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

from jointloop.nodes import ros

_STOP_POLL_PERIOD_S = 0.05


class SubscriptionWaitSet:
    """Waits for several subscriptions, as `rclpy.wait_for_message` does for one."""

    def __init__(self, node: Node, subscriptions: list[Subscription]) -> None:
        self._subscriptions = subscriptions
        self._wait_set = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, 0, 0, node.context.handle)

    def take_messages(self, timeout_s: float) -> Iterator[tuple[Subscription, Any]]:
        """Wait up to `timeout_s`, and yield at most one message of each subscription."""
        self._wait_set.clear_entities()
        for subscription in self._subscriptions:
            self._wait_set.add_subscription(subscription.handle)
        self._wait_set.wait(round(timeout_s * 1e9))
        ready_pointers = self._wait_set.get_ready_entities("subscription")
        for subscription in self._subscriptions:
            if subscription.handle.pointer not in ready_pointers:
                continue
            message_with_info = subscription.handle.take_message(subscription.msg_type, False)
            if message_with_info:
                yield subscription, message_with_info[0]

    def close(self) -> None:
        self._wait_set.destroy_when_not_in_use()


class BlockingSubscription(SubscriptionWaitSet):
    """One subscription with a blocking read. An executor would double the duration of a round trip."""

    def __init__(self, node: Node, message_type: Any, topic: str, qos: QoSProfile) -> None:
        super().__init__(node, [node.create_subscription(message_type, topic, lambda _: None, qos)])

    def wait_for_message(self, should_stop: Callable[[], bool]) -> Any:
        """Return the next message, or None once `should_stop()`."""
        while True:
            for _, message in self.take_messages(_STOP_POLL_PERIOD_S):
                return message
            if should_stop():
                return None


def spin_at_high_rate(node: Node, is_done: Callable[[], bool]) -> None:
    """Spin a node that receives a thousand messages a second, on which an executor would spend half a core.

    The subscriptions that the node has now are served immediately, and everything else every `ros.SPIN_TIMEOUT_S`.
    """
    wait_set = SubscriptionWaitSet(node, list(node.subscriptions))

    def serve_subscriptions() -> bool:
        deadline = time.monotonic() + ros.SPIN_TIMEOUT_S
        while (remaining_s := deadline - time.monotonic()) > 0:
            for subscription, message in wait_set.take_messages(remaining_s):
                subscription.callback(message)
        return is_done()

    ros.spin(node, serve_subscriptions, timeout_s=0)
