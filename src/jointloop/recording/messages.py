"""Builders and accessors for the ROS messages in bags. They use rosbags' types, and need no ROS installation."""

from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from jointloop.recording import bag_schema
from jointloop.utils.arrays import Array

TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
_EMPTY = np.zeros(0)
_UNKNOWN_COVARIANCE = np.zeros(9)
_DIAGNOSTIC_LEVEL_OK = 0
_DIAGNOSTIC_LEVEL_ERROR = 2


def build_joint_state(
    stamp_ns: int, names: list[str], position: Array, velocity: Array = _EMPTY, effort: Array = _EMPTY
) -> Any:
    fields = (np.ascontiguousarray(values, float) for values in (position, velocity, effort))
    return _build_message(bag_schema.JOINT_STATE_TYPE, _build_header(stamp_ns), names, *fields)


def build_pose_stamped(stamp_ns: int, pose: Array) -> Any:
    """Return a PoseStamped for a `pose` in the order of `POSE_AXES`."""
    position = _build_message("geometry_msgs/msg/Point", *pose[:3].tolist())
    pose_message = _build_message("geometry_msgs/msg/Pose", position, _build_quaternion(pose[3:]))
    return _build_message("geometry_msgs/msg/PoseStamped", _build_header(stamp_ns), pose_message)


def build_twist_stamped(stamp_ns: int, linear: Array, angular: Array) -> Any:
    twist = _build_message("geometry_msgs/msg/Twist", _build_vector(linear), _build_vector(angular))
    return _build_message("geometry_msgs/msg/TwistStamped", _build_header(stamp_ns), twist)


def build_imu(stamp_ns: int, quaternion: Array, angular_velocity: Array, acceleration: Array) -> Any:
    """Return an Imu message with unknown covariances. `quaternion` is (w, x, y, z)."""
    return _build_message(
        bag_schema.IMU_TYPE,
        _build_header(stamp_ns),
        _build_quaternion(quaternion),
        _UNKNOWN_COVARIANCE,
        _build_vector(angular_velocity),
        _UNKNOWN_COVARIANCE,
        _build_vector(acceleration),
        _UNKNOWN_COVARIANCE,
    )


def build_string(text: str) -> Any:
    return _build_message(bag_schema.STRING_TYPE, text)


def build_diagnostics(stamp_ns: int, state: str, cause: str, is_fault: bool, fault_code: str | None) -> Any:
    """Return a DiagnosticArray with the bridge's `state`, and the `cause` and `fault_code` of its transition."""
    values = [
        _build_message("diagnostic_msgs/msg/KeyValue", bag_schema.DIAGNOSTICS_STATE_KEY, state),
        _build_message("diagnostic_msgs/msg/KeyValue", bag_schema.DIAGNOSTICS_CAUSE_KEY, cause),
    ]
    if fault_code:
        values.append(_build_message("diagnostic_msgs/msg/KeyValue", bag_schema.DIAGNOSTICS_FAULT_CODE_KEY, fault_code))
    level = _DIAGNOSTIC_LEVEL_ERROR if is_fault else _DIAGNOSTIC_LEVEL_OK
    status = _build_message(
        "diagnostic_msgs/msg/DiagnosticStatus", level, bag_schema.DIAGNOSTICS_NAME, cause, "", values
    )
    return _build_message("diagnostic_msgs/msg/DiagnosticArray", _build_header(stamp_ns), [status])


def read_bridge_state(diagnostics: Any) -> str:
    """Return the state in a message from `build_diagnostics`."""
    return diagnostics.status[0].values[0].value


def read_quaternion(quaternion: Any) -> tuple[float, float, float, float]:
    """Return a Quaternion message as (w, x, y, z)."""
    return quaternion.w, quaternion.x, quaternion.y, quaternion.z


def _build_message(message_type: str, *fields: Any) -> Any:
    return TYPESTORE.types[message_type](*fields)


def _build_header(stamp_ns: int) -> Any:
    stamp = _build_message("builtin_interfaces/msg/Time", *divmod(stamp_ns, 10**9))
    return _build_message("std_msgs/msg/Header", stamp, "")


def _build_vector(values: Array) -> Any:
    return _build_message("geometry_msgs/msg/Vector3", *values.tolist())


def _build_quaternion(quaternion: Array) -> Any:
    w, x, y, z = quaternion.tolist()
    return _build_message("geometry_msgs/msg/Quaternion", x, y, z, w)
