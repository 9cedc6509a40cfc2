"""Run the solver between the model checks: its solution is plausible, or `InputError` names the cause."""

from collections.abc import Sequence

import numpy as np

from jointloop.model.robot import Robot
from jointloop.sysid.model_check import ModelCheck
from jointloop.sysid.parameters import DELAY_INDEX, KP
from jointloop.sysid.problem import FitProblem
from jointloop.sysid.solver import Method, Solution, solve_parameters
from jointloop.sysid.windows import Window
from jointloop.utils.arrays import Array

_MIN_MOTION_RAD = 0.02
"""The error of a joint that moves less is taken relative to this."""
_SUSPECT_STRENGTH = 1.9
"""The factor between effective and commanded kp above which a fit is repeated. The fits of a real FR3 reach 1.8."""
_MAX_ERROR_GROWTH = 1.5


def solve_with_checks(problem: FitProblem, robot: Robot, windows: Sequence[Window], method: Method) -> Solution:
    """Fit the samples in each window's `fit_mask`, and check the description and the solution on all samples."""
    model_check = ModelCheck(robot, windows)
    model_check.check_loads()
    fitted_windows = [window for window in windows if window.fit_mask.any()]
    solution = solve_parameters(problem, fitted_windows, method, model_check.is_kp_observable)
    strengths, position_errors = _assess_solution(problem, solution, windows)

    # Where friction or damping dominates a joint, small model errors can cause a large error in its kp. The commanded
    # kp then fits about as well, and is kept.
    is_suspect = np.abs(np.log(strengths)) > np.log(_SUSPECT_STRENGTH)
    if 0 < is_suspect.mean() < 0.5:
        held_solution = solve_parameters(problem, fitted_windows, method, model_check.is_kp_observable & ~is_suspect)
        held_strengths, held_errors = _assess_solution(problem, held_solution, windows)
        if (held_errors < _MAX_ERROR_GROWTH * position_errors)[is_suspect].all():
            solution, strengths, position_errors = held_solution, held_strengths, held_errors

    is_at_upper_bound = solution.is_identified & (solution.x >= problem.parameters.upper_bounds)
    model_check.check_result(strengths, position_errors, is_delay_at_bound=is_at_upper_bound[DELAY_INDEX])
    return solution


def _assess_solution(problem: FitProblem, solution: Solution, windows: Sequence[Window]) -> tuple[Array, Array]:
    """Return each joint's effective over commanded kp, and its RMS position error as a fraction of its motion."""
    squared_errors, squared_motions = np.zeros((2, problem.parameters.joint_count))
    simulated_states = problem.fine_simulator.simulate_windows(solution.x[None], windows)
    for window, states in zip(windows, simulated_states, strict=True):
        squared_errors += np.square(states[0, :, 0] - window.q).sum(axis=0)
        squared_motions += len(window.q) * (window.q.var(axis=0) + _MIN_MOTION_RAD**2)
    strengths = problem.parameters.compute_values(solution.x)[KP]
    return strengths, np.sqrt(squared_errors / squared_motions)
