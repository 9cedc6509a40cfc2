"""The report of one training run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from jointloop.policy.describe import describe_policy
from jointloop.policy.file import Policy
from jointloop.report import plots
from jointloop.report.formatting import format_metrics
from jointloop.report.page import write_page
from jointloop.report.rollout_data import VELOCITY_LABELS, RolloutPreview, TrackingTrace


def write_run_report(
    path: Path,
    policy: Policy,
    curves: Sequence[dict[str, float]],
    preview: RolloutPreview,
    metrics_by_title: Mapping[str, Mapping[str, object]] | None = None,
    ros_trace: TrackingTrace | None = None,
) -> None:
    """Write the report of a run to `path`.

    `curves` has the training metrics of each iteration. Each item of `metrics_by_title` becomes a section.
    `ros_trace` is the velocity tracking that was measured through the ROS 2 nodes, if the policy was deployed.
    """
    write_page(
        path,
        "run.html",
        policy=describe_policy(policy),
        robot_name=policy.robot.display_name,
        training_s=curves[-1]["seconds"] if curves else 0,
        metrics_by_title={title: format_metrics(metrics) for title, metrics in (metrics_by_title or {}).items()},
        preview=preview,
        tracks_velocity=preview.tracking.labels == VELOCITY_LABELS,
        learning_curves_plot=plots.plot_learning_curves(curves) if curves else None,
        tracking_plot=plots.plot_tracking(preview.tracking),
        footfall_plot=_plot_gait(preview, policy.robot.feet),
        ros_tracking_plot=plots.plot_tracking(ros_trace) if ros_trace else None,
    )


def _plot_gait(preview: RolloutPreview, feet: Sequence[str]) -> Markup | None:
    """Return the footfall diagram, or None unless a robot with feet tracks a velocity."""
    if not feet or preview.tracking.labels != VELOCITY_LABELS:
        return None
    return plots.plot_footfall(preview.tracking.time_s, preview.contact, feet)
