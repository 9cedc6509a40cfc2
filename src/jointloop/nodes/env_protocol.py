"""The encoding of reset and step as standard messages. `docs/reference/gazebo.md` specifies the protocol.

A message is a float32 table with one row per environment, and a JSON header in the label of its first dimension.
The field names of the headers are part of the protocol.
"""

from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Float32MultiArray, MultiArrayDimension

from jointloop.envs.setup import EnvOptions
from jointloop.errors import InputError
from jointloop.utils.arrays import Array
from jointloop.utils.config import FrozenConfig

REQUEST_QOS = QoSProfile(depth=4)
RESPONSE_QOS = QoSProfile(depth=4, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""Transient-local, because a client may send a request before the node has discovered its subscription."""
VECTOR_COLUMNS = ("features", "privileged")
"""The column groups that hold a vector per environment. Every other one is a scalar."""


class EnvDescription(FrozenConfig):
    """What the node latches on `~/description`."""

    worlds: PositiveInt
    columns: dict[str, int]
    """The width of each column group of a response, in their order."""
    choices: EnvOptions


class RequestHeader(FrozenConfig):
    client: str
    count: PositiveInt
    """The client's sequence number."""
    do: Literal["reset", "step"]
    seed: NonNegativeInt | None = None
    stagger: bool = False


class ResponseHeader(FrozenConfig):
    client: str
    count: int
    """The sequence number of the request."""
    error: str | None = None
    blown_up: int = 0
    """The number of environments whose simulation has diverged so far."""


def encode_message(header: FrozenConfig, table: Array) -> Float32MultiArray:
    row_count, column_count = table.shape[:2]
    message = Float32MultiArray()
    message.layout.dim = [
        MultiArrayDimension(label=header.model_dump_json(), size=row_count, stride=table.size),
        MultiArrayDimension(size=column_count, stride=column_count),
    ]
    message.data.frombytes(table.astype(np.float32).tobytes())  # the setter would check each number
    return message


def read_header_json(message: Float32MultiArray) -> str:
    return str(message.layout.dim[0].label) if message.layout.dim else ""


def read_table(message: Float32MultiArray, row_count: int, column_count: int) -> Array:
    if len(message.data) != row_count * column_count:
        raise InputError(f"expected {row_count} rows of {column_count} numbers, but got {len(message.data)} numbers")
    return np.frombuffer(message.data, np.float32).reshape(row_count, column_count)
