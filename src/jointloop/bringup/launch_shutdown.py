"""Makes every way of stopping a `ros2 launch` end in a gentle stop of the robot, with no process left."""

import faulthandler
import os
import shlex
import signal
from typing import Any

from launch.actions import EmitEvent, GroupAction, RegisterEventHandler, SetLaunchConfiguration
from launch.event_handlers import OnShutdown
from launch.events import Shutdown
from launch.events.process import SignalProcess

from jointloop.bridge.supervisor import get_bridge_lock_name
from jointloop.utils.processes import make_python_command

_WRAPPER_MODULE = "jointloop.bringup.deferred_stop"
_ROBOT_SIDE_TIMEOUT_S = "45"
"""Exceeds the time after which launch kills the bridge, so that the robot's side is never killed before it."""


def stop_after_bridge(actions: list[Any], namespace: str) -> list[Any]:
    """Return `actions`, with all their processes kept alive until the bridge in the ROS `namespace` has ended."""
    prefix = shlex.join([*make_python_command(_WRAPPER_MODULE), get_bridge_lock_name(namespace)])
    return [
        SetLaunchConfiguration("sigterm_timeout", _ROBOT_SIDE_TIMEOUT_S),  # read at shutdown, outside of any group
        GroupAction([SetLaunchConfiguration("launch-prefix", prefix), *actions]),
    ]


def forward_sigint(own_actions: list[Any]) -> RegisterEventHandler:
    """Return an action that passes a SIGINT to the launch on to `own_actions` and to the robot's side.

    With a terminal, launch assumes that its processes got the SIGINT too, but `docker stop` and `kill` signal only the
    launch. It is passed on as SIGTERM, because the bridge takes a second SIGINT for an emergency stop.
    """

    def is_own_running_process(action: Any) -> bool:
        details = action.process_details or {}
        return "pid" in details and (action in own_actions or _WRAPPER_MODULE in details["cmd"])

    def signal_processes(event: Shutdown, _: Any) -> EmitEvent | None:
        if not event.due_to_sigint:
            return None
        return EmitEvent(event=SignalProcess(signal_number=signal.SIGTERM, process_matcher=is_own_running_process))

    return RegisterEventHandler(OnShutdown(on_shutdown=signal_processes))


def shut_down_on_sigterm(context: Any) -> None:
    """Turn SIGTERM into an orderly shutdown of the launch. By default it exits at once and orphans its processes.

    A handler from `signal.signal` would also trigger launch's own, through the wakeup descriptor, and that cancels the
    launch. The handler of `faulthandler` only writes to a descriptor of our choice.
    """
    read_descriptor, write_descriptor = os.pipe()
    faulthandler.register(signal.SIGTERM, file=write_descriptor, all_threads=False)

    def request_shutdown() -> None:
        os.read(read_descriptor, 2**16)
        if not context.is_shutdown:
            context.emit_event_sync(Shutdown(reason="SIGTERM"))

    context.asyncio_loop.add_reader(read_descriptor, request_shutdown)
