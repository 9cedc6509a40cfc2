"""Each joint's equation of motion as a linear regression, on low-pass filtered samples of a recording.

    kp (target - q) = torque of the links / strength + terms in dq, sign(dq) and ddq

The last terms absorb the unknown kd, damping, friction and armature. Unlike the fit this needs no simulation, so many
alternatives to the robot's description can be tried quickly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from jointloop.model.robot import Robot
from jointloop.recording.series import Series
from jointloop.sysid.windows import Window
from jointloop.utils.arrays import Array

RATE_HZ = 200
_SMOOTHING_S = 0.025
_EDGE_S = 0.12
_SAMPLE_STRIDE = 4
_MAX_DURATION_S = 27.0
_MIN_SAMPLE_COUNT = 40
_MIN_SPEED = 0.01
_MIN_SPEED_FRACTION = 0.15
"""Below either threshold, in rad/s or as a fraction of the joint's RMS speed, static friction may have any value."""
_MIN_RELATIVE_ERROR = 0.003
"""The residual that filtering and differentiation leave, as a fraction of the commanded torque's variation."""
_STRENGTH_PRIOR = 0.2
"""The standard deviation of the logarithm of a working joint's strength."""
_SAMPLES_PER_MEASUREMENT = 10
"""Errors of the model are smooth in time, so this many samples count as one."""


@dataclass(frozen=True)
class Segment:
    """A window on a regular grid, without the low-pass filter. Arrays are [sample, joint]."""

    window: Window
    time: Array
    q: Array
    dq: Array

    def compute_targets(self, delay_s: float) -> Array:
        """Return the mean of the held target over each sample period, after `delay_s`."""
        offsets_s = (np.arange(5) - 2) / (5 * RATE_HZ) - delay_s
        targets: Array = self.window.targets.interpolate_hold(self.time[:, None] + offsets_s).mean(axis=1)
        return targets


@dataclass(frozen=True)
class RegressionResult:
    """The solution of one regression. Per-joint values are NaN for a joint that moves too little."""

    strengths: Array
    """The joint's torque per unit of commanded torque."""
    relative_errors: Array
    """The RMS residual, over the standard deviation of the commanded torque."""
    coefficients: Array
    """The coefficients of the additional regressors."""
    cost: float
    """The negative logarithm of the posterior probability, up to a constant."""


class TorqueBalance:
    """`q`, `dq` and `ddq` are the filtered samples of all segments, as [sample, joint]."""

    def __init__(self, robot: Robot, windows: Sequence[Window]) -> None:
        """`windows` must come from `select_windows`."""
        self.segments = [_resample_window(window) for window in windows]
        self.q = self.filter_segments(lambda segment: segment.q)
        self.dq = self.filter_segments(lambda segment: segment.dq)
        self.ddq = self.filter_segments(lambda segment: np.gradient(segment.dq, axis=0) * RATE_HZ)
        direction = self.filter_segments(lambda segment: np.sign(_apply_low_pass(segment.dq, 0.4)))
        damping = self.filter_segments(lambda segment: segment.window.kd * segment.dq)

        min_speeds = np.maximum(_MIN_SPEED, _MIN_SPEED_FRACTION * np.sqrt(np.square(self.dq).mean(axis=0)))
        slow_fraction = self.filter_segments(
            lambda segment: 1.0 * (np.abs(_apply_low_pass(segment.dq, 0.4)) < min_speeds)
        )
        saturated = self.filter_segments(lambda segment: _find_saturation(segment, robot.limit("effort")))
        self._is_usable = (slow_fraction < 0.3) & (saturated < 0.05)
        self.joints: list[int] = np.flatnonzero(self._is_usable.sum(axis=0) >= _MIN_SAMPLE_COUNT).tolist()
        """The indices of the joints that move enough to be checked."""
        self._friction_terms = np.stack([self.dq, damping, direction], axis=2)

    def filter_segments(self, compute_values: Callable[[Segment], Array]) -> Array:
        """Return the filtered and decimated values of all segments. Their first two axes are [sample, joint]."""
        edge = round(_EDGE_S * RATE_HZ)
        return np.concatenate(
            [_apply_low_pass(compute_values(segment))[edge:-edge:_SAMPLE_STRIDE] for segment in self.segments]
        )

    def compute_commands(self, delay_s: float) -> Array:
        """Return the proportional part of the commanded torque."""
        return self.filter_segments(lambda segment: segment.window.kp * (segment.compute_targets(delay_s) - segment.q))

    def measure_residuals(self, commands: Array, regressors: Array) -> tuple[Array, Array]:
        """Return the relative and absolute residuals of [sample, joint, candidate] `commands` as [joint, candidate].

        Each joint has its own coefficients for the [sample, joint, column] `regressors`. The relative residual is
        divided by that of friction and a constant alone, so that a candidate gains nothing by being small.
        """
        relative_residuals, absolute_residuals = np.full((2, *commands.shape[1:]), np.nan)
        for joint in self.joints:
            rows = self._is_usable[:, joint]
            simple_terms = np.column_stack([self._friction_terms[rows, joint], np.ones(rows.sum())])
            all_terms = np.column_stack([simple_terms, self.ddq[rows, joint], regressors[rows, joint]])
            residuals = np.linalg.norm(_remove_span(commands[rows, joint], all_terms), axis=0)
            baseline_residuals = np.linalg.norm(_remove_span(commands[rows, joint], simple_terms), axis=0)
            is_degenerate = baseline_residuals < 1e-9
            ratios = residuals / (baseline_residuals + 1e-12)
            relative_residuals[joint] = np.hypot(ratios, _MIN_RELATIVE_ERROR) + is_degenerate
            absolute_residuals[joint] = residuals + 1e-12
        return relative_residuals, absolute_residuals

    def solve_regression(self, commands: Array, torques: Array, regressors: Array) -> RegressionResult:
        """Fit `commands = (torques + regressors @ coefficients) / strengths`, beside each joint's unknown terms.

        `regressors` is [sample, joint, column], scaled so that a coefficient of 1 is plausible.
        """
        tables, weights = self._reduce_samples(commands, torques, regressors)
        joint_count = len(self.joints)
        column_count = regressors.shape[2]
        log_strengths = np.zeros(joint_count)
        coefficients = np.zeros(column_count)
        prior_precisions = np.r_[np.full(joint_count, _STRENGTH_PRIOR**-2), np.ones(column_count)]
        for iteration in range(40):
            factors = np.exp(-log_strengths)[:, None]
            predictions = factors * (tables[:, :, 1] + tables[:, :, 2:] @ coefficients)
            residuals = tables[:, :, 0] - predictions
            variances = np.square(residuals).sum(axis=1) + _MIN_RELATIVE_ERROR**2
            jacobians = np.zeros((*residuals.shape, joint_count + column_count))
            jacobians[:, :, joint_count:] = factors[:, None] * tables[:, :, 2:]
            if iteration >= 5 or not column_count:  # the first steps explain what they can at the commanded strength
                jacobians[np.arange(joint_count), :, np.arange(joint_count)] = -predictions
            weighted = (jacobians * (weights / variances)[:, None, None]).reshape(-1, len(prior_precisions))
            hessian = weighted.T @ jacobians.reshape(weighted.shape) + np.diag(prior_precisions)
            gradient = weighted.T @ residuals.ravel() - prior_precisions * np.r_[log_strengths, coefficients]
            step = np.linalg.solve(hessian, gradient)
            if iteration > 5 and np.abs(step).max() < 1e-4:
                break
            step /= max(1.0, 2 * np.abs(step[:joint_count]).max())
            log_strengths += step[:joint_count]
            coefficients += step[joint_count:]

        cost = (weights @ np.log(variances) + prior_precisions @ np.square(np.r_[log_strengths, coefficients])) / 2
        strengths, relative_errors = np.full((2, commands.shape[1]), np.nan)
        strengths[self.joints] = np.exp(log_strengths)
        relative_errors[self.joints] = np.sqrt(variances)
        return RegressionResult(strengths, relative_errors, coefficients, float(cost))

    def measure_observability(self, commands: Array, torques: Array) -> Array:
        """Return per joint the part of the links' `torques` that no unknown term can imitate, relative to `commands`.

        Only this part gives a scale to the joint's torque, and so to its kp.
        """
        tables, _ = self._reduce_samples(commands, torques, np.zeros((*torques.shape, 0)))
        fractions = np.full(commands.shape[1], np.nan)
        fractions[self.joints] = np.linalg.norm(tables[:, :, 1], axis=1)
        return fractions

    def _reduce_samples(self, commands: Array, torques: Array, regressors: Array) -> tuple[Array, Array]:
        """Return for each of `joints` a square table with the same residuals as its samples, and its weight."""
        tables, weights = [], []
        for joint in self.joints:
            rows = self._is_usable[:, joint]
            table = np.column_stack([commands[rows, joint], torques[rows, joint], regressors[rows, joint]])
            table /= np.std(table[:, 0]) * np.sqrt(len(table)) + 1e-12
            unknown_terms = np.column_stack([self._friction_terms[rows, joint], self.ddq[rows, joint]])
            tables.append(np.linalg.qr(_remove_span(table, unknown_terms), mode="r"))
            weights.append(len(table) / _SAMPLES_PER_MEASUREMENT)
        return np.array(tables), np.array(weights)


def select_windows(windows: Sequence[Window]) -> list[Window]:
    """Return windows with motion, spread over the recordings, with a bounded total duration."""
    candidates = [window for window in windows if window.has_motion and window.time[-1] > 4 * _EDGE_S]
    duration_s = sum(window.time[-1] for window in candidates)
    return candidates[:: 1 + int(duration_s / _MAX_DURATION_S)]


def _resample_window(window: Window) -> Segment:
    time = np.arange(0.0, window.time[-1], 1 / RATE_HZ)
    # Linear interpolation cuts each curve short by a twelfth of its second difference, on average.
    corrected_q = window.q - np.pad(np.diff(window.q, 2, axis=0), ((1, 1), (0, 0))) / 12
    q = Series(window.time, corrected_q).interpolate_linear(time)
    return Segment(window, time, q, np.gradient(q, axis=0) * RATE_HZ)


def _apply_low_pass(values: Array, width_factor: float = 1.0) -> Array:
    smoothed: Array = gaussian_filter1d(values, width_factor * _SMOOTHING_S * RATE_HZ, axis=0, mode="nearest")
    return smoothed


def _find_saturation(segment: Segment, effort_limits: Array) -> Array:
    """Return 1 near the samples at which the commanded torque reaches the effort limit, and 0 elsewhere."""
    window = segment.window
    torques = window.kp * (segment.compute_targets(0.0) - segment.q) - window.kd * _apply_low_pass(segment.dq, 0.4)
    saturation: Array = maximum_filter1d(1.0 * (np.abs(torques) > 0.9 * effort_limits), 5, axis=0)
    return saturation


def _remove_span(values: Array, terms: Array) -> Array:
    """Return the residuals of the least-squares fit of each column of `values` with the columns of `terms`."""
    terms = terms / (np.linalg.norm(terms, axis=0) + 1e-6)
    residuals: Array = values - terms @ np.linalg.lstsq(terms, values, rcond=1e-6)[0]
    return residuals
