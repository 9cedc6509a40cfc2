"""The joint-space inertia of a robot with a fixed base, for start-up checks and gain design.

Each call parses the URDF. A control loop keeps a `RigidBodies` instead.
"""

import numpy as np

from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_REGULARISATION = 1e-9  # kg m²; keeps the mass matrix invertible for a massless link without armature


def compute_mass_matrix(robot: Robot, q: Array) -> Array:
    """Return the [joint, joint] mass matrix at `q`, with the armature. Passive joints, mimics too, are held at zero."""
    mass_matrix, _ = RigidBodies(robot, follow_mimics=False).compute_dynamics(q)
    return mass_matrix


def compute_effective_inertia(robot: Robot) -> Array:
    """Return each joint's inertia in the default pose while the other joints are free, as at high frequencies."""
    mass_matrix = compute_mass_matrix(robot, np.array(robot.default_pose))
    inverse_mass_matrix = np.linalg.inv(mass_matrix + _REGULARISATION * np.eye(len(robot.joints)))
    return 1 / np.diag(inverse_mass_matrix)
