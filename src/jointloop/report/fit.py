"""The reports of system identification: a parameter fit, and a sim-to-real comparison."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from jointloop.model.fit import PER_JOINT_PARAMETERS, Fit
from jointloop.report import plots
from jointloop.report.formatting import format_metrics, get_fit_accuracy
from jointloop.report.page import write_page
from jointloop.utils.arrays import Array

_MAX_PLOTTED_SAMPLE_COUNT = 1000
_MAX_PLOTTED_ROLLOUT_COUNT = 5


@dataclass(frozen=True)
class TrajectoryOverlay:
    """A measured joint trajectory and up to two simulations of it."""

    time_s: Array
    real: Array
    """The measured values, of shape [sample, joint]."""
    simulated: Mapping[str, Array]
    """The simulated values by legend label, each of the same shape."""
    held_out_mask: Array | None = None
    """Which samples were excluded from the fit."""


def write_fit_report(path: Path, fit: Fit, overlay: TrajectoryOverlay, setting_fits: Mapping[str, Fit]) -> None:
    """Write the report of `fit`. `setting_fits` has the separate fit of each setting of a gain grid, by directory."""
    columns = {"commanded kp": fit.gains.kp, "commanded kd": fit.gains.kd}
    columns |= {name: getattr(fit.parameters, name) for name in PER_JOINT_PARAMETERS}
    write_page(
        path,
        "fit.html",
        fit=fit,
        metrics=format_metrics(get_fit_accuracy(fit)),
        columns=columns,
        setting_names=list(setting_fits),
        trajectory_plot=_plot_overlay(overlay, fit.joints),
        gain_grid_plot=_plot_gain_grid(list(setting_fits.values())) if setting_fits else None,
    )


def write_comparison_report(
    path: Path,
    task: str,
    metrics: Mapping[str, Any],
    overlays: Mapping[str, tuple[TrajectoryOverlay, TrajectoryOverlay]],
) -> None:
    """Write the report of `jointloop compare`. `overlays` has the positions and velocities of each rollout."""
    joints = metrics["joints"]
    plots_by_rollout = {
        title: (_plot_overlay(positions, joints), _plot_overlay(velocities, joints))
        for title, (positions, velocities) in islice(overlays.items(), _MAX_PLOTTED_ROLLOUT_COUNT)
    }
    summary = {key: value for key, value in metrics.items() if key not in ("joints", "per_joint", "report")}
    write_page(
        path,
        "compare.html",
        task=task,
        metrics=format_metrics(summary),
        joints=joints,
        columns=metrics["per_joint"],
        plots_by_rollout=plots_by_rollout,
    )


def _plot_overlay(overlay: TrajectoryOverlay, joints: Sequence[str]) -> Markup:
    stride = math.ceil(len(overlay.time_s) / _MAX_PLOTTED_SAMPLE_COUNT)
    simulated = {label: values[::stride] for label, values in overlay.simulated.items()}
    held_out_interval_s = None
    if overlay.held_out_mask is not None and overlay.held_out_mask.any():
        held_out_time_s = overlay.time_s[overlay.held_out_mask]
        held_out_interval_s = (held_out_time_s[0], held_out_time_s[-1])
    return plots.plot_joint_trajectories(
        overlay.time_s[::stride], overlay.real[::stride], simulated, joints, held_out_interval_s
    )


def _plot_gain_grid(fits: Sequence[Fit]) -> Markup:
    """Plot the held-out errors and the delay of each fit against the gains of the first joint."""
    kp_values = sorted({fit.gains.kp[0] for fit in fits})
    kd_values = sorted({fit.gains.kd[0] for fit in fits})
    errors_before_mrad, errors_after_mrad, delays_ms = np.full((3, len(kd_values), len(kp_values)), np.nan)
    for fit in fits:
        cell = (kd_values.index(fit.gains.kd[0]), kp_values.index(fit.gains.kp[0]))
        errors_before_mrad[cell] = 1000 * fit.error["unfitted_check"].position_rms
        errors_after_mrad[cell] = 1000 * fit.error["check"].position_rms
        delays_ms[cell] = 1000 * fit.parameters.delay_s
    return plots.plot_heat_maps(
        {"error before, mrad": errors_before_mrad, "error after, mrad": errors_after_mrad, "delay, ms": delays_ms},
        ("kp", [f"{kp:g}" for kp in kp_values]),
        ("kd", [f"{kd:g}" for kd in kd_values]),
    )
