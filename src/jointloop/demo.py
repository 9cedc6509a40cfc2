"""The workflow of `jointloop demo`: train a Go1, evaluate it, and deploy it through the ROS 2 nodes in simulation."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jointloop.bringup.deployment import DeploymentConfig
from jointloop.bringup.subprocess_launcher import SubprocessLauncher
from jointloop.evaluation.evaluate import evaluate
from jointloop.evaluation.preview import record_preview
from jointloop.evaluation.runtime import get_policy_task
from jointloop.learn import run_directory
from jointloop.learn.train import TrainingResult, train
from jointloop.nodes import command_publisher
from jointloop.policy.file import Policy
from jointloop.report.rollout_data import TrackingTrace
from jointloop.report.run import write_run_report
from jointloop.tasks.setup_factory import make_setup

TASK_NAME = "go1-walk"
_BRIDGE_METRIC_KEYS = ("loop_hz", "actions", "actions_dropped")


@dataclass(frozen=True)
class DemoResult:
    """The metrics and the files of a completed demo."""

    evaluation_metrics: dict[str, Any]
    deployment_metrics: dict[str, Any]
    policy_path: Path
    report_path: Path

    @property
    def metrics_by_title(self) -> dict[str, dict[str, Any]]:
        return {
            "Evaluation on the high-fidelity model": self.evaluation_metrics,
            "Tracking error through the ROS 2 nodes": self.deployment_metrics,
        }


def train_demo_policy(
    output_directory: Path,
    seed: int,
    step_count: int | None,
    on_progress: Callable[[float, dict[str, float]], None],
    should_stop: Callable[[], bool],
) -> TrainingResult:
    """Run the demo's first stage. A `step_count` of None selects the task's default."""
    setup = make_setup(TASK_NAME)
    return train(setup, output_directory, seed=seed, steps=step_count, on_progress=on_progress, should_stop=should_stop)


def evaluate_and_deploy(
    training: TrainingResult, output_directory: Path, on_status: Callable[[str], None]
) -> DemoResult:
    """Run the second and third stage, and rewrite the run's report. A stop signal raises `KeyboardInterrupt`."""
    policy = training.policy
    policy_path = output_directory / "policy.onnx"
    with run_directory.reserve_run_directory(output_directory, resume=True):
        # If a stage fails, this lets the same command reuse the trained policy.
        run_directory.mark_unfinished(output_directory)

        on_status("2/3 Evaluating it on the high-fidelity model")
        metrics = evaluate(policy)
        verdict = get_policy_task(policy).get_evaluator().get_verdict(metrics)

        on_status("3/3 Sending velocity commands through policy_node and the 1 kHz bridge_node")
        trace, deployment_metrics = _deploy_in_simulation(policy, policy_path)

        result = DemoResult({**metrics, **verdict}, deployment_metrics, policy_path, output_directory / "report.html")
        preview = record_preview(policy)
        write_run_report(result.report_path, policy, training.curves, preview, result.metrics_by_title, trace)
        run_directory.mark_finished(output_directory)
    return result


def _deploy_in_simulation(policy: Policy, policy_path: Path) -> tuple[TrackingTrace, dict[str, Any]]:
    """Publish the scripted commands to a deployment, and return the velocity trace and the deployment's metrics."""
    namespace = f"/demo_{os.getpid()}"  # isolates the demo's cmd_vel from any robot on this machine
    config = DeploymentConfig(policy=str(policy_path), driver="mujoco", namespace=namespace)
    with SubprocessLauncher(config, quiet=True) as launcher:
        trace = command_publisher.run_command_sequence(policy, namespace, launcher.has_bridge_exited)
        summary = launcher.wait_for_summary(should_stop=lambda: True)
        if launcher.is_interrupted:
            raise KeyboardInterrupt
    bridge_metrics = {key: summary[key] for key in _BRIDGE_METRIC_KEYS}
    return trace, command_publisher.compute_tracking_errors(trace) | bridge_metrics
