"""The parameterisation of a fit: the mapping between the optimiser's vector `x` and physical values."""

import numpy as np

from jointloop.kinematics.dynamics import compute_effective_inertia
from jointloop.model.fit import PER_JOINT_PARAMETERS
from jointloop.model.robot import Robot
from jointloop.sysid.windows import MAX_DELAY_S
from jointloop.utils.arrays import Array

KP, KD, ARMATURE, DAMPING, FRICTION = map(PER_JOINT_PARAMETERS.index, ("kp", "kd", "armature", "damping", "friction"))
"""The index of each per-joint parameter along the parameter axis of `ParameterVector.compute_values`."""
DELAY_INDEX = -1
"""The index of the delay in `x`."""

_DELAY_NAME = "delay"
_DELAY_UNIT_S = 0.02
_MAX_GAIN_FACTOR = 8.0
_MAX_DYNAMICS_FACTOR = 50.0


class ParameterVector:
    """The layout of `x`: one block of all joints for each of `PER_JOINT_PARAMETERS`, and then the target delay.

    Per-joint entries are logarithmic: 0 is the prior, which is the robot's description, and 1 is a factor of e.
    """

    def __init__(self, robot: Robot) -> None:
        self.joint_count = len(robot.joints)
        self.names = [f"{name} of {joint}" for name in PER_JOINT_PARAMETERS for joint in robot.joints] + [_DELAY_NAME]
        """The name of each entry, as a fit file stores it under `held` and `at_bound`."""
        self.size = len(self.names)

        shape = len(PER_JOINT_PARAMETERS), self.joint_count
        self._prior = np.ones(shape)
        self._prior[[ARMATURE, DAMPING, FRICTION]] = robot.armature, robot.damping, robot.friction
        # The offset gives a scale to values that are zero in the description, and lets the others reach zero.
        effort_limits = robot.limit("effort")
        self._offset = np.zeros(shape)
        self._offset[ARMATURE] = 0.1 * compute_effective_inertia(robot)
        self._offset[DAMPING] = 0.02 * effort_limits / robot.limit("velocity")
        self._offset[FRICTION] = 0.005 * effort_limits

        min_factors = self._offset / (self._offset + self._prior)
        min_factors[[KP, KD]] = 1 / _MAX_GAIN_FACTOR
        min_factors[ARMATURE] += 0.05 * (1 - min_factors[ARMATURE])  # a wrist may have little inertia but its rotor's
        max_factors = np.full(shape, _MAX_DYNAMICS_FACTOR)
        max_factors[[KP, KD]] = _MAX_GAIN_FACTOR
        self.lower_bounds = np.append(np.log(min_factors), 0.0)
        self.upper_bounds = np.append(np.log(max_factors), MAX_DELAY_S / _DELAY_UNIT_S)

    def get_indices(self, *parameters: int) -> Array:
        """Return the indices in `x` of these per-joint `parameters`, such as `KP`, for every joint."""
        return np.concatenate([parameter * self.joint_count + np.arange(self.joint_count) for parameter in parameters])

    def compute_values(self, x: Array) -> Array:
        """Return the physical values as [..., parameter, joint]. kp and kd are factors on the commanded gains."""
        factors = np.exp(x[..., :DELAY_INDEX]).reshape(*x.shape[:-1], *self._prior.shape)
        return np.maximum(self._prior * factors + self._offset * (factors - 1), 0.0)

    def compute_delay_s(self, x: Array) -> Array:
        return x[..., DELAY_INDEX] * _DELAY_UNIT_S

    def clip_to_bounds(self, x: Array) -> Array:
        return x.clip(self.lower_bounds, self.upper_bounds)
