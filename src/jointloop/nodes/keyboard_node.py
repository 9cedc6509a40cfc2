"""Teleoperation from a terminal: velocity commands, arming, stopping and the emergency stop."""

import contextlib
import os
import select
import sys
import termios
import tty
from collections.abc import Iterator

import numpy as np
from geometry_msgs.msg import Twist
from rclpy.node import Node
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from jointloop.errors import InputError
from jointloop.nodes import messages, ros
from jointloop.utils.arrays import Array
from jointloop.utils.signals import StopSignals

HELP = "w/s forward, a/d sideways, q/e turn, space zero velocity; G arm, l stop and lower, x EMERGENCY STOP"
_KEY_DIRECTIONS = {"w": (1, 0, 0), "s": (-1, 0, 0), "a": (0, 1, 0), "d": (0, -1, 0), "q": (0, 0, 1), "e": (0, 0, -1)}
_KEY_SERVICES = {"G": "arm", "l": "stop"}
_EMERGENCY_STOP_KEYS = ("x", "X")
_VELOCITY_INCREMENT = 0.1  # m/s or rad/s per key press
_MAX_INCREMENT_COUNT = 10
_PUBLISH_PERIOD_S = 0.1
_STDIN = 0


class KeyboardNode:
    def __init__(self, node: Node) -> None:
        self._increment_counts: Array | None = None
        """The command in increments. None until a key is pressed, so that another source's command stays in force."""
        self._cmd_vel_publisher = node.create_publisher(Twist, "cmd_vel", 10)
        self._emergency_stop_publisher = node.create_publisher(Bool, "emergency_stop", 10)
        self._clients = {key: node.create_client(Trigger, service) for key, service in _KEY_SERVICES.items()}
        node.create_timer(_PUBLISH_PERIOD_S, self._publish_command, clock=ros.STEADY_CLOCK)

    def handle_key(self, key: str) -> None:
        """Every key that is not a direction zeroes the command, so that a mistyped key stops the robot."""
        increment_counts = np.zeros(3, int)
        if key in _KEY_DIRECTIONS:
            if self._increment_counts is not None:
                increment_counts += self._increment_counts
            increment_counts += _KEY_DIRECTIONS[key]
        elif key in _EMERGENCY_STOP_KEYS:
            self._emergency_stop_publisher.publish(Bool(data=True))
        elif key in self._clients:
            self._clients[key].call_async(Trigger.Request())

        self._increment_counts = increment_counts.clip(-_MAX_INCREMENT_COUNT, _MAX_INCREMENT_COUNT)
        self._publish_command()
        vx, vy, yaw_rate = _VELOCITY_INCREMENT * self._increment_counts
        print(f"vx {vx:.1f} m/s, vy {vy:.1f} m/s, yaw {yaw_rate:.1f} rad/s", file=sys.stderr)

    def _publish_command(self) -> None:
        if self._increment_counts is not None:
            self._cmd_vel_publisher.publish(messages.make_twist(_VELOCITY_INCREMENT * self._increment_counts))


@contextlib.contextmanager
def _use_cbreak_mode() -> Iterator[None]:
    """Make the terminal deliver each key without Enter."""
    previous_attributes = termios.tcgetattr(_STDIN)
    tty.setcbreak(_STDIN)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):  # the terminal may have been closed
            termios.tcsetattr(_STDIN, termios.TCSAFLUSH, previous_attributes)


def run_keyboard_node() -> None:
    if not sys.stdin.isatty():
        raise InputError("keyboard teleoperation needs a terminal on standard input")
    parent_pid = os.getppid()
    with StopSignals() as should_stop, ros.open_node("keyboard_node") as node, _use_cbreak_mode():
        keyboard = KeyboardNode(node)
        print(HELP, file=sys.stderr)

        def poll_keyboard() -> bool:
            """Handle a pending key, and return whether the node must end."""
            readable, _, _ = select.select([_STDIN], [], [], 0)
            if readable:
                key = os.read(_STDIN, 1)
                if not key:  # end of file
                    return True
                keyboard.handle_key(key.decode("latin-1"))
            return should_stop() or os.getppid() != parent_pid

        ros.spin(node, poll_keyboard)


def main() -> None:
    ros.run_main(run_keyboard_node)


if __name__ == "__main__":
    main()
