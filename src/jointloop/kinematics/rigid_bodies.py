"""A robot's links merged into rigid bodies, with kinematics and dynamics that are fast enough for the 1 kHz loop."""

import numpy as np

from jointloop.kinematics.gravity import GRAVITY_M_S2
from jointloop.kinematics.tree import Link, read_links
from jointloop.model.robot import Robot
from jointloop.symbolic.rotations import compute_rodrigues_terms, make_skew_matrix
from jointloop.utils.arrays import Array

BASE_BODY = 0
_LEVI_CIVITA = np.array([make_skew_matrix(axis) for axis in np.eye(3)]).reshape(3, 9)


def make_transform(rotation: Array, position: Array) -> Array:
    """Return the homogeneous 4 x 4 matrix of a pose."""
    transform = np.eye(4)
    transform[:3, :3] = rotation
    transform[:3, 3] = position
    return transform


class RigidBodies:
    """The tree of bodies. Body 0 is everything that is fixed to the root link, and moving joint i carries body i + 1.

    A mimic joint follows its source joint if `follow_mimics` is set. Every other passive joint is held at zero.
    """

    def __init__(self, robot: Robot, follow_mimics: bool = True) -> None:
        self.links = read_links(robot)
        self.link_frames: dict[str, tuple[int, Array]] = {robot.structure.root: (BASE_BODY, np.eye(4))}
        """By link name: the index of its body, and its transform in that body's frame."""
        self.parents = [BASE_BODY]
        """By body: the index of its parent body."""
        self.joint_origins = [np.eye(4)]
        """By body: the transform of its joint in the parent body's frame."""
        self.joints: list[Link] = []
        """By moving joint: its child link."""
        for name, link in self.links.items():
            parent_body, parent_transform = self.link_frames[link.parent]
            transform = parent_transform @ make_transform(link.rotation, link.position)
            if link.joint_name not in robot.structure.joints:
                self.link_frames[name] = parent_body, transform
                continue
            self.link_frames[name] = len(self.parents), np.eye(4)
            self.parents.append(parent_body)
            self.joint_origins.append(transform)
            self.joints.append(link)

        self.ancestors = np.eye(len(self.parents), dtype=bool)[:, 1:]
        """[body, moving joint]: whether the joint lies between the root and the body."""
        for body, parent in enumerate(self.parents):
            self.ancestors[body] |= self.ancestors[parent]
        self.coupling, self._offsets = _compute_coupling(robot, self.joints, follow_mimics)
        """[moving joint, actuated joint]: the position of the first per unit position of the second."""
        self.joint_axes = np.array([link.axis for link in self.joints])
        """[moving joint, 3]: the unit axis, in the frame of the body that the joint carries."""
        self.is_prismatic = np.array([link.is_prismatic for link in self.joints])
        self.pseudo_inertias = self._compute_pseudo_inertias()[1:]
        """[moving joint, 4, 4]: the integral of `x x'` over the body's mass, for `x = (x, y, z, 1)` in its frame."""
        self._basis = np.array(list(map(_make_transform_basis, self.joints, self.joint_origins[1:])))
        self._armature = np.diag(robot.armature)

    def compute_transforms(self, poses: Array) -> Array:
        """Return [body, pose, 4, 4] in the root's frame, for `poses` of shape [pose, actuated joint]."""
        positions = self.coupling @ poses.T + self._offsets
        factors = np.ones((*positions.shape, 4))
        factors[..., 1] = np.cos(positions)
        factors[..., 2] = np.sin(positions)
        factors[..., 3] = positions
        local_transforms = (factors @ self._basis).reshape(*positions.shape, 4, 4)
        transforms = np.empty((len(self.parents), len(poses), 4, 4))
        transforms[BASE_BODY] = self.joint_origins[BASE_BODY]
        for body, local_transform in enumerate(local_transforms, 1):
            np.matmul(transforms[self.parents[body]], local_transform, out=transforms[body])
        return transforms

    def compute_dynamics(self, q: Array) -> tuple[Array, Array]:
        """Return the mass matrix with the armature, and the torques that hold the robot against gravity.

        This is the composite rigid body algorithm, on 4 x 4 matrices.
        """
        transforms = self.compute_transforms(q[None])[1:, 0]
        axes = transforms[:, :3, :3] @ self.joint_axes[:, :, None]
        # Each joint's twist, as the first three rows of a 4 x 4 matrix in the root's frame.
        twists = np.zeros((len(axes), 3, 4))
        twists[:, :, :3] = (axes[:, :, 0] @ _LEVI_CIVITA).reshape(-1, 3, 3)
        twists[:, :, 3:] = -twists[:, :, :3] @ transforms[:, :3, 3:]
        twists[self.is_prismatic] = 0.0
        twists[self.is_prismatic, :, 3:] = axes[self.is_prismatic]
        inertias = transforms @ self.pseudo_inertias @ transforms.transpose(0, 2, 1)
        composite_inertias = (self.ancestors[1:].T @ inertias.reshape(-1, 16)).reshape(-1, 4, 4)
        momenta = twists @ composite_inertias
        lower_triangle = momenta.reshape(-1, 12) @ twists.reshape(-1, 12).T * self.ancestors[1:]
        mass_matrix = lower_triangle + lower_triangle.T - np.diag(lower_triangle.diagonal())
        gravity_torque = GRAVITY_M_S2 * momenta[:, 2, 3] @ self.coupling
        return self.coupling.T @ mass_matrix @ self.coupling + self._armature, gravity_torque

    def _compute_pseudo_inertias(self) -> Array:
        """Return [body, 4, 4]: the sum of the pseudo-inertias of each body's links, in the body's frame."""
        inertias = np.zeros((len(self.parents), 4, 4))
        for name, link in self.links.items():
            body, transform = self.link_frames[name]
            inertia_about_centre = np.diag([0.0, 0.0, 0.0, link.mass])
            inertia_about_centre[:3, :3] = np.trace(link.inertia) / 2 * np.eye(3) - link.inertia
            centre_transform = transform @ make_transform(np.eye(3), link.centre_of_mass)
            inertias[body] += centre_transform @ inertia_about_centre @ centre_transform.T
        return inertias


def _compute_coupling(robot: Robot, joints: list[Link], follow_mimics: bool) -> tuple[Array, Array]:
    """Return the matrix and the column for which `coupling @ q + offsets` gives the moving joints' positions."""
    coupling = np.zeros((len(joints), len(robot.joints)))
    offsets = np.zeros((len(joints), 1))
    for row, link in enumerate(joints):
        mimic = robot.mimic_joints.get(link.joint_name)
        if link.joint_index is not None:
            coupling[row, link.joint_index] = 1.0
        elif mimic and follow_mimics:
            coupling[row, robot.joints.index(mimic.source_joint)] = mimic.multiplier
            offsets[row] = mimic.offset
    return coupling, offsets


def _make_transform_basis(link: Link, origin: Array) -> Array:
    """Return [4, 16]: the factors of 1, cos(q), sin(q) and q in the body's transform from its parent."""
    basis = np.zeros((4, 4, 4))
    basis[0] = np.eye(4)
    if link.is_prismatic:
        basis[3, :3, 3] = link.axis
    else:
        basis[:3, :3, :3] = compute_rodrigues_terms(link.axis)
    return np.asarray(origin @ basis).reshape(4, 16)
