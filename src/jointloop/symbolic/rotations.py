"""Quaternions and rotation matrices.

A quaternion is (w, x, y, z), and rotates vectors from the base frame to the world frame. The quaternion functions take
and return separate components, so that they work on floats, which is fastest in the 1 kHz loop, and on batches.
"""

from typing import Any

import numpy as np

from jointloop.utils.arrays import Array


def compute_projected_gravity(w: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """Return the unit vector that points down, in the base frame."""
    return 2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1


def quat_apply_inverse(w: Any, x: Any, y: Any, z: Any, vx: Any, vy: Any, vz: Any) -> tuple[Any, Any, Any]:
    """Rotate the vector (vx, vy, vz) from the world frame to the base frame."""
    # With u = (x, y, z) and t = 2 v x u, the result is v + w t + t x u.
    tx = 2 * (vy * z - vz * y)
    ty = 2 * (vz * x - vx * z)
    tz = 2 * (vx * y - vy * x)
    return vx + w * tx + ty * z - tz * y, vy + w * ty + tz * x - tx * z, vz + w * tz + tx * y - ty * x


def quat_apply(w: Any, x: Any, y: Any, z: Any, vx: Any, vy: Any, vz: Any) -> tuple[Any, Any, Any]:
    """Rotate the vector (vx, vy, vz) from the base frame to the world frame."""
    return quat_apply_inverse(-w, x, y, z, vx, vy, vz)


def compute_euler_angles(w: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """Return roll, pitch and yaw in radians, about the fixed x, y and z axes as in a URDF."""
    gravity_x, gravity_y, gravity_z = compute_projected_gravity(w, x, y, z)
    roll = np.arctan2(-gravity_y, -gravity_z)
    pitch = np.arctan2(gravity_x, np.hypot(gravity_y, gravity_z))
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return roll, pitch, yaw


def compute_rodrigues_terms(axis: Array) -> tuple[Array, Array, Array]:
    """Return the matrices A, B and C for which `A + B cos(angle) + C sin(angle)` rotates about the unit `axis`."""
    projection = np.outer(axis, axis)
    return projection, np.eye(3) - projection, make_skew_matrix(axis)


def make_axis_rotation(axis: Array, angle: float) -> Array:
    """Return the matrix that rotates by `angle` radians about the unit vector `axis`."""
    constant_term, cosine_term, sine_term = compute_rodrigues_terms(axis)
    return np.asarray(constant_term + cosine_term * np.cos(angle) + sine_term * np.sin(angle))


def make_skew_matrix(vector: Array) -> Array:
    """Return the matrix S for which `S @ other` is the cross product of `vector` and `other`."""
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
