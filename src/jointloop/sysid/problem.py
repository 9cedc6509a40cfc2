"""The least-squares problem of equation 2 of Tune to Learn, and its derivatives.

Equation 2 adds errors in rad to errors in rad/s, so the noise of the velocities would dominate a fit. Here each of
the two is weighted by its own residual, as in maximum likelihood estimation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from jointloop.model.fit import PER_JOINT_PARAMETERS
from jointloop.model.robot import Robot
from jointloop.sysid.parameters import ParameterVector
from jointloop.sysid.replay import COARSE_PHYSICS_HZ, ReplaySimulator
from jointloop.sysid.windows import Window
from jointloop.utils.arrays import Array

_MIN_FINE_PHYSICS_HZ = 1000
_FINITE_DIFFERENCE_STEP = 0.03
_MIN_NOISE_RAD = 2e-5
"""Below this error, a noiseless recording would show only the compliance of MuJoCo's constraint solver."""
_MIN_INDEPENDENT_SAMPLES_PER_S = 10
_VELOCITY_WEIGHT_RANGE_S = 0.002, 0.3
"""The bounds of the factor that converts a velocity error into an equivalent position error."""


@dataclass(frozen=True)
class NormalEquations:
    """The Gauss-Newton approximation of the cost at one parameter vector, for the Jacobian J and the residuals r."""

    weights: Array
    """The weights of the squared position errors and of the squared velocity errors."""
    cost: float
    gradient: Array
    """The weighted J'r."""
    hessian: Array
    """The weighted J'J."""
    noise_variance: float
    """The cost per independent measurement."""

    @property
    def information(self) -> Array:
        """The Fisher information matrix of the data."""
        return self.hessian / self.noise_variance


class FitProblem:
    """Costs come from a model with a step of at most 1 ms, and their derivatives from one with a step of 4 ms."""

    def __init__(self, robot: Robot) -> None:
        self.parameters = ParameterVector(robot)
        fine_physics_hz = max(_MIN_FINE_PHYSICS_HZ, robot.control_hz)
        self.fine_simulator = ReplaySimulator(robot, self.parameters, fine_physics_hz, is_explicit=True)
        self._coarse_simulator = ReplaySimulator(robot, self.parameters, COARSE_PHYSICS_HZ, is_explicit=False)

        limb_ids = self.fine_simulator.limb_ids
        self._limb_masks = [limb_ids == limb_id for limb_id in np.unique(limb_ids)]
        # Limbs are independent, so one rollout perturbs the same parameter of the n-th joint of every limb.
        ranks = np.array([np.count_nonzero(limb_ids[:joint] == limb_id) for joint, limb_id in enumerate(limb_ids)])
        block_starts = np.arange(len(PER_JOINT_PARAMETERS)) * self.parameters.joint_count
        self._perturbation_groups = np.append(np.add.outer(block_starts, ranks), -1)
        self._joint_indices = _expand_to_parameters(np.arange(self.parameters.joint_count), delay_value=-1)

    def compute_costs(self, candidates: Array, windows: Sequence[Window]) -> Array:
        """Return the sums of squared errors of `candidates`, as [candidate, position or velocity]."""
        residuals = _compute_residuals(self.fine_simulator, candidates, windows)
        return np.sum([np.square(window_residuals).sum(axis=(1, 3)) for window_residuals in residuals], axis=0)

    def linearize(self, x: Array, is_free: Array, windows: Sequence[Window]) -> NormalEquations:
        """Return the normal equations at `x` by finite differences. They are zero for parameters that are not free."""
        free_indices = np.flatnonzero(is_free)
        groups, group_indices = np.unique(self._perturbation_groups[free_indices], return_inverse=True)
        candidate_rows = 1 + group_indices  # row 0 is not perturbed
        # Scaling all parameters of a joint together changes little, and the sum of their separate derivatives would
        # be mostly error. That direction is therefore perturbed in place of kp alone. Index j of x is joint j's kp.
        identity = np.eye(len(free_indices))
        moves_with_kp = (free_indices[:, None] == self._joint_indices[free_indices]) * (1 - identity)
        candidates = np.tile(x, (1 + len(groups), 1))
        perturbations = _FINITE_DIFFERENCE_STEP * (identity + moves_with_kp)
        np.add.at(candidates, np.ix_(candidate_rows, free_indices), perturbations)
        inverse_directions = identity - moves_with_kp

        # The first axis of these sums is position or velocity.
        costs = np.zeros(2)
        autocovariances = np.zeros(2)
        gradients = np.zeros((2, self.parameters.size))
        hessians = np.zeros((2, self.parameters.size, self.parameters.size))
        fine_residuals = _compute_residuals(self.fine_simulator, x[None], windows)
        coarse_residuals = _compute_residuals(self._coarse_simulator, candidates, windows)
        for (residuals,), perturbed_residuals in zip(fine_residuals, coarse_residuals, strict=True):
            costs += np.square(residuals).sum(axis=(0, 2))
            autocovariances += (residuals[1:] * residuals[:-1]).sum(axis=(0, 2))
            for limb_mask, signal in product(self._limb_masks, range(2)):
                affects_limb = _expand_to_parameters(limb_mask, delay_value=True)[free_indices]
                indices = free_indices[affects_limb]
                limb_residuals = perturbed_residuals[:, :, signal, limb_mask].reshape(len(candidates), -1)
                differences = limb_residuals[candidate_rows[affects_limb]] - limb_residuals[0]
                limb_directions = inverse_directions[np.ix_(affects_limb, affects_limb)]
                jacobian = limb_directions @ differences / _FINITE_DIFFERENCE_STEP
                gradients[signal, indices] += jacobian @ residuals[:, signal, limb_mask].ravel()
                hessians[signal][np.ix_(indices, indices)] += jacobian @ jacobian.T

        velocity_weight = np.clip(costs[0] / (costs[1] + 1e-30), *np.square(_VELOCITY_WEIGHT_RANGE_S))
        weights = np.array([1, velocity_weight])
        cost = weights @ costs
        noise_variance = self._estimate_noise_variance(cost, weights @ autocovariances, windows)
        return NormalEquations(weights, cost, weights @ gradients, np.tensordot(weights, hessians, 1), noise_variance)

    def _estimate_noise_variance(self, cost: float, autocovariance: float, windows: Sequence[Window]) -> float:
        """Return the cost per independent measurement, given the residuals' summed `autocovariance` at lag 1.

        Model errors are smooth in time, so the effective sample size is far below the number of samples.
        """
        sample_count = sum(window.q[window.fit_mask].size for window in windows)
        duration_s = sum(window.time[-1] * window.fit_mask.mean() for window in windows)
        uncorrelated_count = sample_count * (cost - autocovariance) / (cost + autocovariance + 1e-30)
        min_count = _MIN_INDEPENDENT_SAMPLES_PER_S * self.parameters.joint_count * duration_s
        independent_count = min(sample_count, max(min_count, uncorrelated_count))
        return max(cost, _MIN_NOISE_RAD**2 * sample_count) / independent_count


def _expand_to_parameters(joint_values: Array, delay_value: int) -> Array:
    """Return for each entry of the parameter vector the value of its joint, or `delay_value` for the delay."""
    return np.append(np.tile(joint_values, len(PER_JOINT_PARAMETERS)), delay_value)


def _compute_residuals(simulator: ReplaySimulator, candidates: Array, windows: Sequence[Window]) -> Iterator[Array]:
    """Yield each window's simulated minus recorded states, as [candidate, sample, position or velocity, joint]."""
    for window, states in zip(windows, simulator.simulate_windows(candidates, windows), strict=True):
        signal_mask = [[1], [window.has_measured_velocity]]
        yield ((states - window.states) * signal_mask)[:, window.fit_mask]
