"""Typed, length-prefixed messages over non-blocking pipes."""

import fcntl
import json
import os
import select
import struct
from enum import IntEnum
from typing import Any

_HEADER = struct.Struct("<BH")
"""The message type and the payload size."""
MAX_PAYLOAD_BYTES = select.PIPE_BUF - _HEADER.size
"""The largest payload that a pipe writes atomically. A full pipe could take only a part of a larger one."""
_READ_SIZE_BYTES = 2**16


class MessageType(IntEnum):
    """The first byte of a message, which tells the receiver how to decode the payload."""

    FRAME = 0
    EVENT = 1
    ACTION = 2
    COMMAND = 3
    REQUEST = 4
    HEARTBEAT = 5
    GOAL = 6
    POSE = 7


class MessageReader:
    """The read end of a pipe. It takes ownership of `descriptor`, and never blocks."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._file = open(descriptor, "rb", buffering=0)  # noqa: SIM115
        self._incomplete_message = b""
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self.closed = False
        """Whether `read` has reached the end of the file, because the writer closed the pipe or died."""

    def fileno(self) -> int:
        return self._file.fileno()

    def read(self) -> list[tuple[int, bytes]]:
        """Return the type and the payload of each complete message that has arrived."""
        if not self._poll.poll(0):  # costs a third of a read from an empty pipe
            return []
        received = self._file.read(_READ_SIZE_BYTES)
        if not received:
            self.closed = received is not None  # None means that the read would block
            return []
        buffer = self._incomplete_message + received
        offset = 0
        messages = []
        while len(buffer) - offset >= _HEADER.size:
            message_type, payload_size = _HEADER.unpack_from(buffer, offset)
            payload_end = offset + _HEADER.size + payload_size
            if payload_end > len(buffer):
                break
            messages.append((message_type, buffer[payload_end - payload_size : payload_end]))
            offset = payload_end
        self._incomplete_message = buffer[offset:]
        return messages

    def close(self) -> None:
        self._file.close()


class MessageWriter:
    """The write end of a pipe. It takes ownership of `descriptor`, and never blocks."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._file = open(descriptor, "wb", buffering=0)  # noqa: SIM115

    def write(self, message_type: MessageType, payload: bytes = b"") -> bool:
        """Send one message. Return False if it was dropped, because the pipe is full or either end is closed."""
        try:
            return self._file.write(_HEADER.pack(message_type, len(payload)) + payload) is not None
        except (BrokenPipeError, ValueError):
            return False

    def write_event(self, **content: Any) -> bool:
        """Send `content` as a JSON object in an `EVENT` message. The result is that of `write`."""
        return self.write(MessageType.EVENT, json.dumps(content).encode())

    def close(self) -> None:
        self._file.close()


def create_pipe(capacity_bytes: int = 2**16) -> tuple[int, int]:
    """Return the read and write descriptors of a new pipe."""
    read_descriptor, write_descriptor = os.pipe()
    fcntl.fcntl(read_descriptor, fcntl.F_SETPIPE_SZ, capacity_bytes)
    return read_descriptor, write_descriptor
