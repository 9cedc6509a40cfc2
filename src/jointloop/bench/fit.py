"""`bench fit`: Gauss-Newton against CMA-ES, on the same model, cost and recording."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from jointloop.model.robot import load_robot
from jointloop.sysid.fit import compute_fit_errors, read_gain_settings
from jointloop.sysid.problem import FitProblem
from jointloop.sysid.solver import run_cma_es, select_free_parameters, solve_parameters
from jointloop.utils.arrays import Array


def run_fit_benchmark(
    robot_name: str, recording: Path, held_out_recordings: Sequence[Path], on_status: Callable[[str], None]
) -> dict[str, Any]:
    """Return the CPU time and the held-out position error of both optimisers."""
    robot = load_robot(robot_name)
    problem = FitProblem(robot.with_fixed_base())
    windows = read_gain_settings(robot, [recording], held_out_recordings)[0].windows
    training_windows = [window for window in windows if window.fit_mask.any()]
    optimizers: dict[str, Callable[[], Array]] = {
        "gauss_newton": lambda: solve_parameters(problem, training_windows, "gauss-newton").x,
        "cma_es": lambda: run_cma_es(problem, select_free_parameters(problem, training_windows), training_windows),
    }
    metrics = {}
    for name, optimize in optimizers.items():
        on_status(name)
        start_cpu_time = time.process_time()
        parameters = optimize()
        metrics[f"{name}_cpu_s"] = time.process_time() - start_cpu_time
        errors = compute_fit_errors(problem, parameters, windows)[0]
        metrics[f"{name}_check_mrad"] = 1000 * errors["check"]["position_rms"]
    metrics["times_less_cpu"] = metrics["cma_es_cpu_s"] / metrics["gauss_newton_cpu_s"]
    return metrics
