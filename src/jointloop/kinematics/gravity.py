"""Gravity compensation torques for a robot with a fixed, level base, on arrays or on ONNX graph symbols."""

from typing import Any

import numpy as np

from jointloop.kinematics.tree import Link, read_links
from jointloop.model.robot import Robot
from jointloop.symbolic.ops import concatenate, cross, select_columns
from jointloop.symbolic.rotations import compute_rodrigues_terms

GRAVITY_M_S2 = 9.81


def compute_gravity_torque(robot: Robot, q: Any) -> Any:
    """Return the [batch, joint] torques that hold the poses `q` against gravity. Passive joints are at zero.

    This is the static case of the recursive Newton-Euler algorithm. It rotates vectors only, and so gives a smaller
    graph than the links' poses would.
    """
    links = read_links(robot)
    sines = np.sin(q)
    cosines = np.cos(q)
    zeros = q @ np.zeros((len(robot.joints), 3))  # has the type and the batch size of `q`

    def rotate_about_joint(vector: Any, link: Link, sign: int) -> Any:
        """Rotate [batch, 3] by the joint's angle if `sign` is 1, and by its negative if `sign` is -1."""
        if link.joint_index is None or link.is_prismatic:
            return vector
        constant_term, cosine_term, sine_term = compute_rodrigues_terms(link.axis * sign)
        cosine = select_columns(cosines, [link.joint_index] * 3)
        sine = select_columns(sines, [link.joint_index] * 3)
        return vector @ constant_term + (vector @ cosine_term) * cosine + (vector @ sine_term.T) * sine

    # Forward pass: the upward acceleration that is equivalent to gravity, in each link's frame.
    accelerations = {robot.structure.root: zeros + np.array([0, 0, GRAVITY_M_S2])}
    for name, link in links.items():
        accelerations[name] = rotate_about_joint(accelerations[link.parent] @ link.rotation, link, -1)

    # Backward pass: the mass and the first moment of mass of each link's subtree, in the link's frame.
    masses = {name: link.mass for name, link in links.items()}
    moments = {name: zeros + link.mass * link.centre_of_mass for name, link in links.items()}
    torques = {}
    for name, link in reversed(links.items()):
        joint_frame_moment = rotate_about_joint(moments[name], link, 1)
        if link.joint_index is not None and link.is_prismatic:
            torques[link.joint_index] = accelerations[name] @ (masses[name] * link.axis[:, None])
            displacement = select_columns(q, [link.joint_index] * 3)
            joint_frame_moment = joint_frame_moment + displacement * (masses[name] * link.axis)
        elif link.joint_index is not None:
            torques[link.joint_index] = cross(moments[name], accelerations[name]) @ link.axis[:, None]
        if link.parent in links:
            masses[link.parent] += masses[name]
            rotated_moment = joint_frame_moment @ link.rotation.T
            moments[link.parent] = moments[link.parent] + rotated_moment + masses[name] * link.position
    return concatenate(*(torques[index] for index in range(len(robot.joints))))
