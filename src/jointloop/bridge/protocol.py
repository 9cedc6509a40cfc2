"""The messages between the supervisor and the control loop."""

import struct
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from jointloop.bridge.faults import FaultCode
from jointloop.utils.arrays import Array

REPORT_HEADER = struct.Struct("<?IQ")
"""Whether the policy must compute an action, the dropped action count and the state count.

The cycle's record follows, and then float32 pairs of (period, work) in seconds for each cycle since the last report.
"""
_ACTION_HEADER = struct.Struct("<qq")
_MAX_CAUSE_LENGTH = 500


class Request(StrEnum):
    """A request to the control loop."""

    ARM = "arm"
    STOP = "stop"
    EMERGENCY_STOP = "emergency_stop"
    RESET = "reset"
    RELEASE = "release"
    """End the support of a robot that the safe state balances or holds against gravity."""
    END = "end"
    """Stop, and then exit."""
    FAULT = "fault"
    """Latch a fault that another process has detected."""


OPERATOR_REQUESTS = (Request.ARM, Request.STOP, Request.EMERGENCY_STOP, Request.RESET, Request.RELEASE)
"""The requests that the bridge node offers as services."""
REFUSABLE_REQUESTS = frozenset({Request.ARM, Request.RESET, Request.RELEASE})
"""The requests that the loop replies to. It never refuses the others."""


def parse_request(name: str) -> Request:
    """Return the request called `name`. An unknown name requests a fault, which puts the robot in its safe state."""
    return Request(name) if name in Request else Request.FAULT


@dataclass(frozen=True)
class RequestMessage:
    request: Request
    cause: str
    """The message that users see if the request changes the mode."""
    fault_code: FaultCode = FaultCode.REQUESTED
    """The code that `Request.FAULT` latches."""

    def encode(self) -> bytes:
        return f"{self.request} {self.fault_code} {self.cause[:_MAX_CAUSE_LENGTH]}".encode()

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        request_name, fault_code, cause = payload.decode().split(" ", 2)
        return cls(parse_request(request_name), cause, FaultCode(fault_code))


def encode_action(stamp: int, parent_stamp: int, action: Array) -> bytes:
    """Return the payload for the arguments of `BridgeController.submit_action`."""
    return _ACTION_HEADER.pack(stamp, parent_stamp) + action.astype(float).tobytes()


def decode_action(payload: bytes) -> tuple[int, int, Array]:
    stamp, parent_stamp = _ACTION_HEADER.unpack_from(payload)
    return stamp, parent_stamp, np.frombuffer(payload, offset=_ACTION_HEADER.size)
