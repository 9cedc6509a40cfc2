"""The Franka Hand. Its SDK calls block while the fingers move, so they run in a child process."""

import json
import select
import struct
import time
from typing import Any

from jointloop.drivers.interface import RobotFault
from jointloop.errors import InputError, exit_on_error
from jointloop.utils.ipc import MessageType
from jointloop.utils.processes import ChildProcess, connect_to_parent

FINGER_JOINT = "fr3_finger_joint1"
_SPEED_M_S = 0.1
_GRASP_FORCE_N = 35.0
_CONNECT_TIMEOUT_S = 10.0
_STATE_TIMEOUT_S = 3.0
_MAX_ERROR_LENGTH = 400
_WIDTH_MESSAGE = struct.Struct("d")


class FrankaHand:
    """The control loop's side of the connection to the child process. Only its constructor and `close` block."""

    def __init__(self, address: str) -> None:
        self._child = ChildProcess(__name__, {"address": address}, sdk=True)
        self._last_command: bool | None = None
        self._error_message = ""
        self._last_state_time = -_STATE_TIMEOUT_S
        self._finger_position = 0.0
        select.select([self._child.reader], [], [], _CONNECT_TIMEOUT_S)
        try:
            self.read_finger_position()
        except RobotFault as fault:
            self.close()
            raise InputError(f"cannot use the Franka Hand at {address}: {self._error_message or fault}") from fault

    def read_finger_position(self) -> float:
        """Return the last reported position of one finger, in metres. It is not updated during a motion."""
        for message_type, payload in self._child.reader.read():
            if message_type == MessageType.FRAME:
                (width,) = _WIDTH_MESSAGE.unpack(payload)
                self._finger_position = width / 2
                self._last_state_time = time.monotonic()
            else:
                self._error_message = json.loads(payload)["error"]
        is_stale = time.monotonic() - self._last_state_time > _STATE_TIMEOUT_S
        if self._error_message or self._child.reader.closed or is_stale:
            raise RobotFault(f"the Franka Hand stopped: {self._error_message or 'it is silent'}")
        return self._finger_position

    def send_command(self, should_close: bool) -> None:
        """Request that the fingers close or open, unless that was the last request."""
        if should_close != self._last_command and self._child.writer.write(MessageType.COMMAND, bytes([should_close])):
            self._last_command = should_close

    def close(self) -> None:
        """End the child process. The fingers do not move, so that a grasped object is not dropped."""
        self._child.close(timeout_s=_STATE_TIMEOUT_S)


def format_sdk_error(error: Exception) -> str:
    """Return the message of a pylibfranka exception as one line of limited length."""
    return " ".join(str(error).split())[:_MAX_ERROR_LENGTH]


def _move_fingers(gripper: Any, should_close: bool, max_width: float) -> None:
    if should_close:  # with these tolerances the hand keeps pressing on an object of any width
        gripper.grasp(0.0, _SPEED_M_S, _GRASP_FORCE_N, max_width, max_width)
    else:
        gripper.move(max_width, _SPEED_M_S)


def main() -> None:
    """Report the hand's width and execute the latest command, until the parent closes its pipe."""
    import pylibfranka

    settings, reader, writer = connect_to_parent()
    try:
        gripper = pylibfranka.Gripper(settings["address"])
        last_command = None
        while True:
            state = gripper.read_once()
            if not state.max_width:
                raise RobotFault("it has not been homed")
            writer.write(MessageType.FRAME, _WIDTH_MESSAGE.pack(state.width))
            messages = reader.read()
            if reader.closed:
                return
            if not messages:
                continue
            _, payload = messages[-1]
            should_close = bool(payload[0])
            if should_close != last_command:
                last_command = should_close
                _move_fingers(gripper, should_close, state.max_width)
    except Exception as error:  # the binding's exceptions have no common base class
        writer.write_event(error=format_sdk_error(error))


if __name__ == "__main__":
    with exit_on_error():
        main()
