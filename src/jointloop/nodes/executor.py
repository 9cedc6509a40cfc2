"""An executor whose load does not depend on how fast other programs publish."""

import time
from collections.abc import Collection
from typing import Any

from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.service import Service
from rclpy.subscription import Subscription

MIN_CALLBACK_INTERVAL_S = 0.01


class RateLimitedExecutor(SingleThreadedExecutor):  # type: ignore[misc]
    """Runs each subscription's and each service's callback at most once per `MIN_CALLBACK_INTERVAL_S`.

    A real-time thread that executed every message of a flood would use its whole core, and the kernel would then
    suspend it. Messages that arrive in between stay in the middleware's queue, which keeps the newest.
    Subscriptions to `control_topics` are not limited.
    """

    def __init__(self, context: Context, control_topics: Collection[str]) -> None:
        super().__init__(context=context)
        self._control_topics = control_topics
        self._next_execution_times: dict[Any, float] = {}

    def can_execute(self, entity: Any) -> bool:
        """rclpy leaves an entity out of the wait set while this is false."""
        return time.monotonic() >= self._next_execution_times.get(entity, 0.0) and super().can_execute(entity)

    def wait_for_ready_callbacks(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        handler, entity, node = super().wait_for_ready_callbacks(*args, **kwargs)
        next_execution_time = time.monotonic() + MIN_CALLBACK_INTERVAL_S
        if isinstance(entity, Subscription) and entity.topic not in self._control_topics:
            # In Fast DDS a queued message also ends a wait for the subscription's QoS events.
            for waitable in (entity, *entity.event_handlers):
                self._next_execution_times[waitable] = next_execution_time
        elif isinstance(entity, Service):
            self._next_execution_times[entity] = next_execution_time
        return handler, entity, node
