"""The sim-to-sim check: evaluate a policy in a second simulator, and report whether it depends on one engine."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jointloop.envs.evaluator import Criterion, Metrics
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.task import Task
from jointloop.errors import join_names
from jointloop.evaluation.evaluate import evaluate
from jointloop.evaluation.runtime import get_policy_task
from jointloop.evaluation.sine_response import compute_sine_mismatch
from jointloop.policy.file import Policy
from jointloop.sim.registry import DEFAULT_SIMULATOR, find_simulator

MAX_SINE_MISMATCH = 0.05
_MAX_RETURN_LOSS = 0.25
_CRITERIA = (
    Criterion("falls", at_most=0.02),
    Criterion("standing_falls", at_most=0.02),
    Criterion("speed_error", at_most=0.15),
    Criterion("yaw_error", at_most=0.20),
    Criterion("top_speed_share", at_most=1.0),
    Criterion("success", at_least=0.8),
)
"""Each applies to every task that has its metric."""


def run_sim2sim_check(
    policy: Policy,
    episodes: int = 100,
    seconds: float | None = None,
    seed: int = 0,
    print_status: Callable[[str], None] = lambda _message: None,
    conditions: Randomisation | None = None,
    task: Task | None = None,
    sim: str = "gazebo",
) -> dict[str, Any]:
    """Return the metrics in `sim`, with the default simulator's as `reference`, and the verdict.

    Both simulators get the same commands, initial states and sensor noise.
    """
    task = task or get_policy_task(policy)
    find_simulator(sim).check_support(policy.robot, task.scene)
    # A simulator's process may idle at its start, as Gazebo does for 2 s, so the sine response runs concurrently.
    with ThreadPoolExecutor(1) as executor:
        mismatch_future = executor.submit(compute_sine_mismatch, policy.robot, policy.law, sim)
        reference = evaluate(policy, episodes, seconds, seed, conditions, task)
        print_status(f"{DEFAULT_SIMULATOR} is done; now running {episodes} episodes in {sim}")
        metrics = evaluate(policy, episodes, seconds, seed, conditions, task, sim=sim)
    mismatches = mismatch_future.result()
    max_mismatch = float(mismatches.max())
    sine = {"mismatch": max_mismatch, "joint": policy.robot.joints[mismatches.argmax()]}
    has_passed, verdict = get_sim2sim_verdict(metrics, reference, max_mismatch)
    return {**metrics, "reference": reference, "sine": sine, "passed": has_passed, "verdict": verdict}


def get_sim2sim_verdict(metrics: Metrics, reference: Metrics, sine_mismatch: float) -> tuple[bool, str]:
    """Return whether the check passes, and a sentence with the likely reason and remedy."""
    failed_metrics = _list_failed_metrics(metrics)
    reference_return = reference["return"] or 0.0
    if (metrics["return"] or 0.0) < reference_return - _MAX_RETURN_LOSS * abs(reference_return):
        failed_metrics.append("return")
    models_differ = sine_mismatch > MAX_SINE_MISMATCH
    if not failed_metrics:
        qualifier = ", although their models differ" if models_differ else ""
        return True, f"the policy holds in both engines{qualifier}"
    names = join_names(name.replace("_", " ") for name in failed_metrics)
    if set(failed_metrics) <= set(_list_failed_metrics(reference)):
        return False, f"the policy is poor in both engines ({names}): train it longer"
    if models_differ:
        return False, f"a model mismatch ({names}): the engines differ without any policy, so check the description"
    return False, (
        f"a fragile policy ({names}): the models agree, so train with more domain randomisation, "
        "or in the second simulator"
    )


def _list_failed_metrics(metrics: Metrics) -> list[str]:
    applicable_criteria = [criterion for criterion in _CRITERIA if criterion.metric in metrics]
    return [criterion.metric for criterion in applicable_criteria if not criterion.is_met(metrics)]
