"""An observer that emulates armature, for which SDF has no field, and the dry joint friction that depends on it.

With the links' inertia M at the joints and the armature A, a robot obeys (M + A) a = tau + f + x, where f is dry
friction and x is every other torque. Gazebo obeys M a = applied + x. The applied torque is therefore tau + f - A a,
with a predicted from the x of the last step. An error in M slows that estimate, but does not change its limit.
"""

import numpy as np

from jointloop.utils.arrays import Array

_FRICTION_ITERATION_COUNT = 2


class ArmatureObserver:
    """Computes the torque to apply in Gazebo. Arrays have the shape [robot, joint] unless stated otherwise."""

    def __init__(self, armature: Array, friction_limit: Array, timestep_s: float) -> None:
        self._armature = armature
        self._friction_limit = friction_limit
        self._timestep_s = timestep_s
        self._disturbance_torque = np.zeros(armature.shape)
        self._friction_torque = np.zeros(armature.shape)
        self._applied_torque = np.zeros(armature.shape)

    def set_link_inertia(self, inertia: Array) -> None:
        """Set M, as [robot, joint, joint]. It changes slowly, so it need not be set in every step."""
        self._inertia_per_timestep = inertia / self._timestep_s
        self._inverse_inertia = np.linalg.inv(inertia + self._armature[:, :, None] * np.eye(inertia.shape[1]))
        self._jacobi_step_size = 1 / np.abs(self._inverse_inertia).sum(2)

    def reset(self, robot_index: int) -> None:
        """Clear the estimates of one robot."""
        self._disturbance_torque[robot_index] = 0
        self._friction_torque[robot_index] = 0

    def compute_applied_torque(self, tau: Array, dq: Array) -> Array:
        """Return tau + f - A a. The friction f is solved by projected Jacobi iterations, warm-started in each step."""
        driving_torque = tau + self._disturbance_torque
        velocity_per_timestep = dq / self._timestep_s
        for _ in range(_FRICTION_ITERATION_COUNT):
            slip = velocity_per_timestep + _apply_matrices(
                self._inverse_inertia, driving_torque + self._friction_torque
            )
            friction_torque = self._friction_torque - self._jacobi_step_size * slip
            self._friction_torque = np.maximum(np.minimum(friction_torque, self._friction_limit), -self._friction_limit)
        acceleration = _apply_matrices(self._inverse_inertia, driving_torque + self._friction_torque)
        self._applied_torque = tau + self._friction_torque - self._armature * acceleration
        return self._applied_torque

    def update_disturbance(self, velocity_change: Array) -> None:
        """Estimate x from the change of the joint velocities in the last physics step."""
        self._disturbance_torque = _apply_matrices(self._inertia_per_timestep, velocity_change) - self._applied_torque


def _apply_matrices(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[:, :, None])[:, :, 0]
