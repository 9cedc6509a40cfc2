"""The plots of the reports. Each function returns one figure as inline SVG."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from jointloop.report.rollout_data import TrackingTrace
from jointloop.utils.arrays import Array

Curve = tuple[Array, Sequence[float]]
"""The x values of a curve, in ascending order, and its y values."""

_PRIMARY_COLOUR = "#1f6feb"
_SECONDARY_COLOUR = "#d1850f"
_MEASURED_COLOUR = "#1f2328"
_SHADING_COLOUR = "#eef1f5"
_FIGURE_WIDTH_IN = 9
_CURVE_POINT_COUNT = 100
_LEARNING_CURVE_TITLES = {
    "reward": "reward per second",
    "forward_speed": "forward speed, m/s",
    "speed_error": "speed error, m/s",
    "yaw_error": "yaw rate error, rad/s",
    "goal_error": "goal error",
    "falls_per_minute": "falls per minute",
}
_apply_style = matplotlib.rc_context(
    {
        "svg.fonttype": "none",
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "text.parse_math": False,  # labels contain names from the user, which may have a `$`
    }
)


@_apply_style
def plot_learning_curves(curves: Sequence[dict[str, float]]) -> Markup:
    """Plot the main training metrics against the step count. `curves` has the metrics of each iteration."""
    titles = {key: title for key, title in _LEARNING_CURVE_TITLES.items() if key in curves[0]}
    million_steps = [metrics["steps"] / 1e6 for metrics in curves]
    figure = _create_figure(2.1, bottom=0.22, top=0.87)
    panels = figure.subplots(1, len(titles), squeeze=False, gridspec_kw={"wspace": 0.3})[0]
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        values = [metrics[key] for metrics in curves]
        axes.plot(million_steps, values, color=_PRIMARY_COLOUR, linewidth=1)
        axes.set_title(title, fontsize=9, y=1)
        axes.set(xlabel="million steps", ylim=(min(0, *values), None))
        axes.locator_params(nbins=3)
    return _render_svg(figure)


@_apply_style
def plot_tracking(trace: TrackingTrace) -> Markup:
    """Plot the commanded and the achieved values over time, with one panel for each label."""
    height_in = 0.8 + len(trace.labels)
    figure = _create_figure(height_in, bottom=0.45 / height_in, top=0.94)
    panels = figure.subplots(len(trace.labels), 1, sharex=True, squeeze=False)[:, 0]
    for column, (axes, label) in enumerate(zip(panels, trace.labels, strict=True)):
        if trace.commanded.size:
            axes.plot(trace.time_s, trace.commanded[:, column], "k--", linewidth=1, label="commanded")
        axes.plot(trace.time_s, trace.achieved[:, column], color=_PRIMARY_COLOUR, linewidth=1.2, label="achieved")
        axes.set(ylabel=label, xmargin=0)
        axes.locator_params(axis="y", nbins=3)
    panels[-1].set_xlabel("time, s")
    panels[0].legend(ncols=2, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.9))
    return _render_svg(figure)


@_apply_style
def plot_footfall(time_s: Array, contact: Array, feet: Sequence[str]) -> Markup:
    """Plot one bar for each stance phase. `contact` is a boolean array of shape [sample, foot]."""
    figure = _create_figure(1.6, bottom=0.28, top=0.97)
    axes = figure.subplots()
    sample_edges_s = np.append(time_s, time_s[-1])
    for foot_index, is_in_contact in enumerate(contact.T):
        transition_indices = np.flatnonzero(np.diff(is_in_contact, prepend=False, append=False))
        stance_intervals_s = sample_edges_s[transition_indices].reshape(-1, 2)
        bars = [(start_s, end_s - start_s) for start_s, end_s in stance_intervals_s]
        axes.broken_barh(bars, (foot_index - 0.35, 0.7), color=_PRIMARY_COLOUR)
    axes.set_yticks(range(len(feet)), feet)
    axes.set(xlabel="time, s", xlim=(time_s[0], time_s[-1]), ylim=(len(feet) - 0.5, -0.5))
    return _render_svg(figure)


@_apply_style
def plot_joint_trajectories(
    time_s: Array,
    real: Array,
    simulated: Mapping[str, Array],
    joints: Sequence[str],
    shaded_interval_s: tuple[float, float] | None,
) -> Markup:
    """Plot a measured trajectory and one or two simulated ones, each of shape [sample, joint], in a panel per joint."""
    row_count = math.ceil(len(joints) / 2)
    height_in = 0.8 + 1.3 * row_count
    figure = _create_figure(height_in, bottom=0.45 / height_in, top=1 - 0.5 / height_in)
    figure.subplots_adjust(hspace=0.5, wspace=0.15)
    simulated_colours = (_SECONDARY_COLOUR, _PRIMARY_COLOUR)[2 - len(simulated) :]
    for index, joint in enumerate(joints):
        axes = figure.add_subplot(row_count, 2, index + 1)
        axes.plot(time_s, real[:, index], color=_MEASURED_COLOUR, linewidth=2, label="real")
        for (label, values), colour in zip(simulated.items(), simulated_colours, strict=True):
            axes.plot(time_s, values[:, index], color=colour, linewidth=1, label=label)
        if shaded_interval_s:
            axes.axvspan(*shaded_interval_s, color=_SHADING_COLOUR, zorder=0)
        is_lowest_in_column = index >= len(joints) - 2
        axes.set_title(joint, fontsize=9, y=1, pad=3)
        axes.set(xmargin=0, xlabel="time, s" if is_lowest_in_column else None)
        axes.locator_params(nbins=3)
    figure.legend(*axes.get_legend_handles_labels(), ncols=1 + len(simulated), frameon=False, loc="upper right")
    return _render_svg(figure)


@_apply_style
def plot_heat_maps(
    maps: Mapping[str, Array], x_axis: tuple[str, Sequence[str]], y_axis: tuple[str, Sequence[str]]
) -> Markup:
    """Plot each array of `maps`, of shape [y, x], under its title. An axis is its name and its tick labels."""
    height_in = max(2.8, 0.8 + 0.22 * len(y_axis[1]))
    figure = _create_figure(height_in, bottom=0.48 / height_in, top=1 - 0.28 / height_in)
    figure.subplots_adjust(left=0.1, wspace=0.3)
    panels = figure.subplots(1, len(maps), squeeze=False)[0]
    for axes, (title, values) in zip(panels, maps.items(), strict=True):
        # The colour scale extends beyond the largest value, so that black text stays legible on every cell.
        colour_scale_max = 1.6 * values[np.isfinite(values)].max(initial=0) or 1
        axes.pcolormesh(values, cmap="Blues", vmin=0, vmax=colour_scale_max)
        for (row, column), value in np.ndenumerate(values):
            if np.isfinite(value):
                axes.text(column + 0.5, row + 0.5, f"{value:.3g}", ha="center", va="center", fontsize=7)
        for axis, (name, tick_labels) in ((axes.xaxis, x_axis), (axes.yaxis, y_axis)):
            axis.set_ticks(np.arange(len(tick_labels)) + 0.5, tick_labels)
            axis.set_label_text(name)
        axes.set_title(title, fontsize=9)
    return _render_svg(figure)


@_apply_style
def plot_curve_bands(
    curves_by_x_label: Mapping[str, Mapping[str, Sequence[Curve]]], y_label: str, use_standard_error: bool = False
) -> Markup:
    """Plot the mean of each named group of curves, in one panel for each x label.

    The band around a mean is the range of the group, or its standard error if `use_standard_error` is true.
    """
    figure = _create_figure(3.8, bottom=0.13, top=0.9)
    panels = figure.subplots(1, len(curves_by_x_label), sharey=True, squeeze=False, gridspec_kw={"wspace": 0.06})[0]
    for axes, (x_label, groups) in zip(panels, curves_by_x_label.items(), strict=True):
        for name, curves in groups.items():
            x, y = _resample_curves(curves)
            mean = y.mean(0)
            if use_standard_error:
                standard_error = y.std(0) / np.sqrt(max(1, len(y) - 1))
                band = (mean - standard_error, mean + standard_error)
            else:
                band = (y.min(0), y.max(0))
            (mean_line,) = axes.plot(x, mean, linewidth=1.4, label=name)
            axes.fill_between(x, *band, color=mean_line.get_color(), alpha=0.18, linewidth=0)
        axes.set(xlabel=x_label, xmargin=0)
    panels[0].set_ylabel(y_label)
    figure.legend(*panels[0].get_legend_handles_labels(), ncols=6, frameon=False, loc="upper right")
    return _render_svg(figure)


@_apply_style
def plot_error_bars(series: Mapping[str, Sequence[tuple[float, float, float]]], x_label: str, y_label: str) -> Markup:
    """Plot each named series of points (x, y, error of y) on a logarithmic x axis."""
    figure = _create_figure(4.0, bottom=0.13, top=0.96)
    figure.subplots_adjust(right=0.62)
    axes = figure.subplots()
    for index, (name, points) in enumerate(series.items()):
        marker = "os^"[index // 10 % 3]  # matplotlib's colours repeat after ten series
        axes.errorbar(*np.array(points).T, marker=marker, markersize=4, linewidth=1.2, capsize=2, label=name)
    ticks = sorted({round(x) for points in series.values() for x, _, _ in points})
    axes.set(xscale="log", xlabel=x_label, ylabel=y_label)
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    figure.legend(frameon=False, loc="upper left", bbox_to_anchor=(0.63, 1), fontsize=8)
    return _render_svg(figure)


@_apply_style
def plot_rollout_distributions(duration_s: float, quantities: Mapping[str, Sequence[Sequence[Any]]]) -> Markup:
    """Plot each quantity over time, next to its histogram.

    A quantity is a triple: its values of shape [step, joint], the histogram's counts, and the bin edges.
    """
    figure = _create_figure(1.9, bottom=0.22, top=0.87)
    width_ratios = (4, 1, 0.9) * len(quantities)
    panels = figure.subplots(1, len(width_ratios), width_ratios=width_ratios, gridspec_kw={"wspace": 0.05})
    for panel_group, (name, (values, counts, bin_edges)) in zip(panels.reshape(-1, 3), quantities.items(), strict=True):
        trace_axes, histogram_axes, spacer_axes = panel_group
        y_limits = (bin_edges[0], bin_edges[-1])
        trace_axes.plot(np.linspace(0, duration_s, len(values)), values, linewidth=0.6)
        trace_axes.set(xlabel="time, s", xmargin=0, ylim=y_limits)
        trace_axes.set_title(name, fontsize=9)
        histogram_axes.stairs(counts, bin_edges, orientation="horizontal", fill=True, color=_PRIMARY_COLOUR)
        histogram_axes.set(ylim=y_limits)
        histogram_axes.set_axis_off()
        spacer_axes.set_axis_off()
    return _render_svg(figure)


def _resample_curves(curves: Sequence[Curve]) -> tuple[Array, Array]:
    """Return a grid over the x range that all `curves` cover, and their smoothed values of shape [curve, point]."""
    start = max(x[0] for x, _ in curves)
    end = min(x[-1] for x, _ in curves)
    grid = np.linspace(start, end, _CURVE_POINT_COUNT)
    return grid, np.array([np.interp(grid, x, _compute_moving_average(np.array(y))) for x, y in curves])


def _compute_moving_average(values: Array) -> Array:
    """Return a centred moving average over about 2 % of `values`. The window shrinks at both ends."""
    window = np.ones(1 + 2 * (len(values) // _CURVE_POINT_COUNT))
    sample_counts = np.convolve(np.ones(len(values)), window, "same")
    return np.convolve(values, window, "same") / sample_counts


def _create_figure(height_in: float, bottom: float, top: float) -> Figure:
    """Create a figure with fixed margins, as fractions of its height. An automatic layout would draw it twice."""
    figure = Figure(figsize=(_FIGURE_WIDTH_IN, height_in))
    figure.subplots_adjust(left=0.08, right=0.985, bottom=bottom, top=top)
    return figure


def _render_svg(figure: Figure) -> Markup:
    """Return the `<svg>` element of `figure`, without the XML prologue or any metadata."""
    buffer = io.StringIO()
    FigureCanvasSVG(figure).print_svg(buffer, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    document = buffer.getvalue()
    return Markup(document[document.index("<svg") :])
