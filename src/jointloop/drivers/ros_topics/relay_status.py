"""The errors that the relay reports to the `topics` driver."""

from enum import IntEnum
from typing import NamedTuple, Self

_MAX_MESSAGE_LENGTH = 800
"""The limit in characters that lets an encoded error cross a pipe in one write."""


class Severity(IntEnum):
    """The effect of an error on an armed robot. Every severity prevents arming."""

    NONE = 0
    """No effect. If states also stop arriving, the error is reported as the reason."""
    FAULT = 1
    """A fault, in which the loop keeps commanding the safe state."""
    RELEASE = 2
    """A fault that deactivates the driver, because the states are unusable or commands have no effect."""


class RelayError(NamedTuple):
    """An error of the relay. Errors compare by their severity first."""

    severity: Severity
    message: str

    def encode(self) -> bytes:
        return bytes([self.severity]) + self.message[:_MAX_MESSAGE_LENGTH].encode()

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        return cls(Severity(payload[0]), payload[1:].decode())
