"""Forward and differential kinematics from the base to one link, on arrays or on ONNX graph symbols.

Symbols are two-dimensional, so a batch of rotation matrices is [batch, 9], row by row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jointloop.errors import InputError
from jointloop.kinematics.tree import Link, find_link_path, read_links
from jointloop.model.robot import Robot
from jointloop.symbolic.ops import concatenate, cross, select_columns
from jointloop.symbolic.rotations import compute_rodrigues_terms
from jointloop.utils.arrays import Array

_ROTATION_WEIGHT_M = 0.25
"""In differential IK, a rotation error of 1 rad counts as a position error of this length."""
_IK_DAMPING_M = 0.05


class JointFrame(NamedTuple):
    """A joint's batched position and rotation in the base frame, and its constant axis in its own frame."""

    position: Any
    rotation: Any
    axis: Array


class KinematicChain:
    """The serial chain from the root to the link `tip`. Its moving joints must be actuated and revolute."""

    def __init__(self, robot: Robot, tip: str) -> None:
        links = read_links(robot)
        if tip not in links:
            raise InputError(f"{robot.name} has no link called {tip}")
        self._joint_count = len(robot.joints)
        self._segments = []
        """By link: the link, and the matrices that apply its translation and its rotation to a parent's rotation."""
        for name in find_link_path(links, tip)[1:]:
            link = links[name]
            if link.is_prismatic or link.joint_name in robot.passive:
                raise InputError(
                    f"joint {link.joint_name!r} in the chain to {tip!r} is prismatic or passive; "
                    "only actuated revolute joints are supported"
                )
            self._segments.append((link, _make_right_multiplier(link.position[:, None]), _make_rotation_terms(link)))

    def compute_tip_position(self, q: Any) -> Any:
        """Return the tip's [batch, 3] position in the base frame, for `q` of shape [batch, joint]."""
        return self.compute_forward_kinematics(q).position

    def compute_forward_kinematics(self, q: Any) -> "TipPose":
        """Return the tip's pose for `q` of shape [batch, joint]."""
        sines = np.sin(q)
        cosines = np.cos(q)
        # The products with zero give the base's pose the type and the batch size of `q`.
        position = q @ np.zeros((self._joint_count, 3))
        rotation = q @ np.zeros((self._joint_count, 9)) + np.eye(3).ravel()
        joint_frames = {}
        for link, translation, rotation_terms in self._segments:
            position = position + rotation @ translation
            if link.joint_index is None:
                rotation = rotation @ rotation_terms[0]
                continue
            constant_term, cosine_term, sine_term = (rotation @ term for term in rotation_terms)
            columns = [link.joint_index] * 9
            rotation = (
                constant_term
                + cosine_term * select_columns(cosines, columns)
                + sine_term * select_columns(sines, columns)
            )
            joint_frames[link.joint_index] = JointFrame(position, rotation, link.axis)
        return TipPose(position, rotation, joint_frames, self._joint_count)


@dataclass(frozen=True, eq=False)
class TipPose:
    """A batch of poses of a chain's tip in the base frame, with the Jacobian at each."""

    position: Any
    """[batch, 3], in metres."""
    rotation: Any
    """[batch, 9]: the rotation matrix, row by row."""
    joint_frames: dict[int, JointFrame]
    """The frames of the chain's joints, by their index in `Robot.joints`."""
    joint_count: int

    def get_axis(self, name: str) -> Any:
        """Return the tip's unit axis "x", "y" or "z", as [batch, 3]."""
        return select_columns(self.rotation, np.arange("xyz".index(name), 9, 3))

    def apply_jacobian_transpose(self, goal: Any) -> Any:
        """Return `J' (goal - position)`: the [batch, joint] torques of a spring of 1 N/m from the tip to `goal`."""
        linear_jacobian, _ = self._jacobians
        return self._multiply_per_joint(linear_jacobian, goal - self.position, 3)

    def solve_differential_ik(self, translation: Any, rotation_vector: Any) -> Any:
        """Return the [batch, joint] displacement that best gives a small tip motion, by damped least squares."""
        pseudo_inverse = self._damped_pseudo_inverse
        weighted_twist = concatenate(translation, rotation_vector * _ROTATION_WEIGHT_M)
        return self._multiply_per_joint(pseudo_inverse, weighted_twist, 6)

    def _multiply_per_joint(self, matrix: Any, vector: Any, size: int) -> Any:
        """Multiply `matrix`, which is a flattened [batch, joint, size], by `vector` of shape [batch, size]."""
        products = matrix * select_columns(vector, [range(size)] * self.joint_count)
        return products @ _make_group_sum(self.joint_count, size)

    @cached_property
    def _jacobians(self) -> tuple[Any, Any]:
        """The linear and the angular Jacobian, each a flattened [batch, joint, 3]. Joints off the chain give zeros."""
        unused_joint = JointFrame(self.position, self.rotation, np.zeros(3))
        frames = [self.joint_frames.get(index, unused_joint) for index in range(self.joint_count)]
        axes = concatenate(*(frame.rotation @ _make_right_multiplier(frame.axis[:, None]) for frame in frames))
        lever_arms = concatenate(*(self.position - frame.position for frame in frames))
        return cross(axes, lever_arms), axes

    @cached_property
    def _damped_pseudo_inverse(self) -> Any:
        """`J' (J J' + damping² I)^-1` for the weighted 6-row Jacobian J, as a flattened [batch, joint, 6]."""
        joint_count = self.joint_count
        linear_jacobian, angular_jacobian = self._jacobians
        jacobian = concatenate(linear_jacobian, angular_jacobian * _ROTATION_WEIGHT_M)
        # [row of J, joint]: the column of `jacobian` that holds each element.
        jacobian_indices = np.hstack([*np.arange(6 * joint_count).reshape(2, joint_count, 3)]).T

        # The Gram matrix is symmetric, so only its upper triangle is computed.
        rows, columns = np.triu_indices(6)
        products = select_columns(jacobian, jacobian_indices[rows]) * select_columns(
            jacobian, jacobian_indices[columns]
        )
        gram = products @ _make_group_sum(len(rows), joint_count) + (rows == columns) * _IK_DAMPING_M**2
        gram_indices = np.zeros((6, 6), int)
        gram_indices[rows, columns] = gram_indices[columns, rows] = 6 * joint_count + np.arange(len(rows))

        # ONNX has no matrix inverse, so this is Gauss-Jordan elimination on [Gram | J], which needs no pivoting.
        augmented = select_columns(concatenate(jacobian, gram), np.hstack([gram_indices, jacobian_indices]))
        width = 6 + joint_count
        indices = np.arange(6 * width).reshape(6, width)
        for pivot in range(6):
            pivot_row = select_columns(augmented, indices[pivot]) / select_columns(augmented, indices[pivot, pivot])
            factors = select_columns(augmented, indices[:, pivot]) - np.eye(6)[pivot]
            outer_product = select_columns(factors, indices // width) * select_columns(pivot_row, indices % width)
            augmented = augmented - outer_product
        return select_columns(augmented, indices[:, 6:].T)


def _make_rotation_terms(link: Link) -> list[Array]:
    """Return the right multipliers of a link's rotation: one for a fixed joint, or the three Rodrigues terms."""
    terms = [np.eye(3)] if link.joint_index is None else compute_rodrigues_terms(link.axis)
    return [_make_right_multiplier(link.rotation @ term) for term in terms]


def _make_right_multiplier(matrix: Array) -> Array:
    """Return the matrix M for which `R.ravel() @ M` is `(R @ matrix).ravel()`, for any 3 x 3 matrix R."""
    return (np.eye(3)[:, None, :, None] * matrix[:, None]).reshape(9, -1)  # np.kron, in a tenth of its time


def _make_group_sum(group_count: int, group_size: int) -> Array:
    """Return the matrix that sums each group of `group_size` consecutive columns."""
    return np.kron(np.eye(group_count), np.ones((group_size, 1)))
