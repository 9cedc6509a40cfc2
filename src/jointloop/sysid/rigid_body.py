"""The joint torques of a robot's links along a motion, as linear functions of their inertia and of gravity."""

import numpy as np

from jointloop.kinematics.gravity import GRAVITY_M_S2
from jointloop.kinematics.rigid_bodies import BASE_BODY, RigidBodies
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_STEP_S = 1e-3
"""The step of the central difference that gives each link's acceleration."""
_ORIGIN_FIRST = [3, 0, 1, 2]
"""Reorders homogeneous coordinates from (x, y, z, 1) to (1, x, y, z)."""


class RigidBodyTorques:
    """Torques are [sample, joint, ...], for a fixed base, without armature, damping or friction.

    A link's inertia is its pseudo-inertia: the 4 x 4 integral of `x x'` over its mass, for `x = (1, x, y, z)` in the
    link's frame. Its first row has the mass and the first moments. Links that fixed joints connect count as one.
    """

    def __init__(self, robot: Robot, q: Array, dq: Array, ddq: Array) -> None:
        """`q`, `dq` and `ddq` are [sample, joint]."""
        self._bodies = RigidBodies(robot)
        self.gravity: Array = np.array([0.0, 0.0, -GRAVITY_M_S2])
        names_by_body: dict[int, str] = {}
        for name, (body, _) in self._bodies.link_frames.items():
            names_by_body.setdefault(body, name)  # a body's first link is the child of its joint
        self.links = {name: body for body, name in names_by_body.items() if body != BASE_BODY}
        """The body index of each moving link, by name."""

        self._frames = self._compute_frames(q)
        previous_frames, next_frames = (
            self._compute_frames(q + dq * dt + ddq * dt**2 / 2) for dt in (-_STEP_S, _STEP_S)
        )
        self._accelerations = (previous_frames - 2 * self._frames + next_frames) / _STEP_S**2

    def get_pseudo_inertia(self, link: str) -> Array:
        return self._bodies.pseudo_inertias[self.links[link] - 1][np.ix_(_ORIGIN_FIRST, _ORIGIN_FIRST)]

    def is_last_link(self, link: str) -> bool:
        return self.links[link] not in self._bodies.parents

    def compute_inertial_regressor(self, link: str) -> Array:
        """Return [sample, joint, 4, 4]: the torque that accelerates a unit of each entry of the pseudo-inertia."""
        return self._project_forces(link, self._accelerations[self.links[link]])

    def compute_gravity_regressor(self, link: str) -> Array:
        """Return [sample, joint, 4, 3]: the torque that holds a unit of mass or first moment, per unit of gravity."""
        sample_count = self._frames.shape[1]
        return self._project_forces(link, np.broadcast_to(-np.eye(3), (sample_count, 3, 3)))

    def _project_forces(self, link: str, forces: Array) -> Array:
        """Return the torques of [sample, force, 3], weighted with 1, x, y and z of the point where they act."""
        bodies = self._bodies
        body = self.links[link]
        frame = self._frames[body]
        torques = np.zeros((len(frame), bodies.coupling.shape[1], 4, forces.shape[1]))
        for moving_joint in np.flatnonzero(bodies.ancestors[body]):
            joint_frame = self._frames[moving_joint + 1]
            anchor = joint_frame[:, :1]
            axis = (bodies.joint_axes[moving_joint] @ joint_frame[:, 1:])[:, None]
            if bodies.is_prismatic[moving_joint]:
                jacobians = np.zeros_like(frame)
                jacobians[:, :1] = axis
            else:
                jacobians = np.cross(axis, frame)
                jacobians[:, :1] -= np.cross(axis, anchor)
            for joint in np.flatnonzero(bodies.coupling[moving_joint]):  # a mimic joint loads the one that it follows
                torques[:, joint] += bodies.coupling[moving_joint, joint] * jacobians @ forces.swapaxes(1, 2)
        return torques

    def _compute_frames(self, q: Array) -> Array:
        """Return [body, sample, 4, 3]: each body's origin and its x, y and z axes, in the root frame."""
        return self._bodies.compute_transforms(q)[:, :, :3, _ORIGIN_FIRST].swapaxes(2, 3)
