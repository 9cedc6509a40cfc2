"""Conversions between arrays and standard ROS messages.

Standard messages have no field for the bridge's state or for a policy's identity. A sample and its action therefore
carry a label in `header.frame_id`.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Twist, Vector3
from sensor_msgs.msg import JointState

from jointloop.control.cycle_data import Mode
from jointloop.errors import InputError, join_names
from jointloop.utils.arrays import Array

_NS_PER_S = 10**9
_MAX_STAMP_DIGITS = 19


def make_time(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // _NS_PER_S, nanosec=stamp_ns % _NS_PER_S)


def read_stamp_ns(message: Any) -> int:
    """Return `message.header.stamp` in nanoseconds."""
    stamp = message.header.stamp
    return int(stamp.sec * _NS_PER_S + stamp.nanosec)


def make_joint_state(names: Sequence[str], stamp_ns: int, label: str = "", **fields: Array) -> JointState:
    """Build a message whose `fields` (`position`, `velocity`, `effort`) have one value per name."""
    message = JointState()
    message.header.stamp = make_time(stamp_ns)
    message.header.frame_id = label
    message.name = names
    for field, values in fields.items():
        getattr(message, field).frombytes(np.asarray(values, float).tobytes())  # the setter would check each number
    return message


def read_joint_values(message: JointState, names: tuple[str, ...], field: str) -> Array:
    """Return one `field` of `message` in the order of `names`. The message may have further joints."""
    values = getattr(message, field)
    indices = _find_indices(tuple(message.name), names)
    if len(values) != len(message.name):
        raise InputError(f"it has {len(values)} values of {field} for {len(message.name)} joints")
    return np.frombuffer(values)[indices]


@lru_cache(maxsize=16)
def _find_indices(message_names: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    invalid_names = [name for name in names if message_names.count(name) != 1]
    if invalid_names:
        raise InputError(f"it lacks or repeats the joints {join_names(invalid_names)}")
    return [message_names.index(name) for name in names]


def make_label(tag: str, parent_stamp_ns: int) -> str:
    """`tag` is the bridge's state on a sample, and the policy's digest on an action.

    `parent_stamp_ns` is the stamp of the sample whose action is currently applied, or 0.
    """
    return f"{tag} {parent_stamp_ns}"


def read_label(message: JointState) -> tuple[str, int]:
    """Return the tag and the parent stamp. The tag is empty if another program sent the message."""
    tag, _, stamp_text = message.header.frame_id.partition(" ")
    if not stamp_text.isdecimal() or len(stamp_text) > _MAX_STAMP_DIGITS:
        return "", 0
    return tag, int(stamp_text)


def read_mode(message: JointState) -> Mode | None:
    """Return the bridge's state on a sample, or None if no bridge sent the message."""
    tag, _ = read_label(message)
    return Mode.__members__.get(tag.upper())


def make_twist(command: Iterable[float]) -> Twist:
    """Convert a planar velocity (vx, vy, yaw rate)."""
    vx, vy, yaw_rate = map(float, command)
    return Twist(linear=Vector3(x=vx, y=vy), angular=Vector3(z=yaw_rate))


def read_twist(message: Twist) -> Array:
    """Return the planar velocity (vx, vy, yaw rate)."""
    return np.array([message.linear.x, message.linear.y, message.angular.z])


def make_pose(pose: Array) -> Pose:
    """Convert (x, y, z, qw, qx, qy, qz)."""
    x, y, z = pose[:3].tolist()
    return Pose(position=Point(x=x, y=y, z=z), orientation=make_quaternion(pose[3:]))


def read_pose(message: PoseStamped) -> Array:
    """Return (x, y, z, qw, qx, qy, qz)."""
    return np.array([*read_vector(message.pose.position), *read_quaternion(message.pose.orientation)])


def make_vector(values: Array) -> Vector3:
    x, y, z = values.tolist()
    return Vector3(x=x, y=y, z=z)


def read_vector(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def make_quaternion(values: Array) -> Quaternion:
    """Convert (w, x, y, z)."""
    w, x, y, z = values.tolist()
    return Quaternion(x=x, y=y, z=z, w=w)


def read_quaternion(quaternion: Any) -> tuple[float, float, float, float]:
    """Return (w, x, y, z). ROS stores the scalar last, and jointloop stores it first."""
    return quaternion.w, quaternion.x, quaternion.y, quaternion.z
