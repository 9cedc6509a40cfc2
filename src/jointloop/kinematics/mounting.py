"""The pose in the base frame of the link in which a sensor reports, from the URDF."""

import re
from dataclasses import dataclass

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.kinematics.tree import compute_zero_pose_frames, find_link_path, read_links
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_ALIGNMENT_TOLERANCE = 0.02
"""Largest element of `rotation - identity` for which a link counts as aligned with the base: about 1°."""
_IMU_NAME = re.compile(r"(?<![a-z])imu|Imu|IMU|imu(?![a-z])")


@dataclass(frozen=True, eq=False)
class Mounting:
    """The pose of a sensor frame in the base frame."""

    rotation: Array
    """Maps a vector from the sensor frame to the base frame."""
    position: Array

    def compute_orientation_map(self) -> Array:
        """The 4x4 matrix that maps the sensor's orientation quaternion (w, x, y, z) to the base's."""
        w, x, y, z = _convert_to_quaternion(self.rotation.T)
        return np.array([[w, -x, -y, -z], [x, w, z, -y], [y, -z, w, x], [z, y, -x, w]])


BASE_MOUNTING = Mounting(np.eye(3), np.zeros(3))


def find_mounting(robot: Robot, frame_id: str) -> Mounting | None:
    """Return the pose of the link `frame_id`, or None if the URDF has no such link.

    A tf prefix (`robot1/imu_link`) or a Gazebo scope (`robot1::imu_link`) is ignored.
    Raise `InputError` if a joint moves the link relative to the base.
    """
    for link_name in (frame_id, re.split("/|::", frame_id)[-1]):
        if link_name not in robot.structure.links:
            continue
        if joint_name := _find_moving_joint(robot, link_name):
            raise InputError(
                f"its frame {link_name!r} moves with the joint {joint_name!r}; "
                f"it must be fixed to the base link {robot.structure.root!r}"
            )
        rotation, position, _ = compute_zero_pose_frames(robot)[link_name]
        return Mounting(rotation, position)
    return None


def find_imu_mounting(robot: Robot, frame_id: str) -> Mounting:
    """Return the pose of an IMU that reports in `frame_id`.

    A frame that is not a URDF link counts as the base frame, unless the URDF has an IMU link that is not aligned
    with the base. The data could then be in either frame, so `InputError` is raised.
    """
    if mounting := find_mounting(robot, frame_id):
        return mounting
    link_frames = compute_zero_pose_frames(robot)
    misaligned_links = []
    for link_name in filter(_IMU_NAME.search, robot.structure.links):
        misalignment = np.abs(link_frames[link_name].rotation - np.eye(3)).max()
        if misalignment > _ALIGNMENT_TOLERANCE or _find_moving_joint(robot, link_name):
            misaligned_links.append(link_name)
    if misaligned_links:
        raise InputError(
            f"its frame {frame_id!r} is not a URDF link, and the URDF's IMU link {join_names(misaligned_links)} "
            f"is not aligned with the base link {robot.structure.root!r}"
        )
    return BASE_MOUNTING


def _find_moving_joint(robot: Robot, link_name: str) -> str | None:
    """Return the nearest actuated or passive joint between a link and the base."""
    links = read_links(robot)
    for name in reversed(find_link_path(links, link_name)[1:]):
        if links[name].joint_name in robot.structure.joints:
            return links[name].joint_name
    return None


def _convert_to_quaternion(rotation: Array) -> Array:
    """Return (w, x, y, z), from the row of `4 q q^T` with the largest diagonal element, which is never singular."""
    trace = np.trace(rotation)
    skew = rotation - rotation.T
    outer_product = np.empty((4, 4))
    outer_product[0, 0] = 1 + trace
    outer_product[0, 1:] = outer_product[1:, 0] = skew[2, 1], skew[0, 2], skew[1, 0]
    outer_product[1:, 1:] = rotation + rotation.T + (1 - trace) * np.eye(3)
    row = outer_product[np.argmax(np.diag(outer_product))]
    return np.asarray(row / np.linalg.norm(row))
