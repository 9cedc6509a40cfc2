"""`jointloop inspect`, `eval` and `import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jointloop.cli.options import (
    SIMULATOR_CHOICES_HELP,
    JsonOption,
    PolicyArgument,
    SeedOption,
    StateTopicOption,
    TargetTopicOption,
    TaskOption,
    TimeSourceOption,
)
from jointloop.cli.sysid import print_fit
from jointloop.cli.terminal import print_columns, print_joint_result, print_joint_table, print_result, print_status
from jointloop.errors import InputError
from jointloop.sim.registry import DEFAULT_SIMULATOR
from jointloop.utils import files

if TYPE_CHECKING:
    from jointloop.envs.task import Task


def inspect_file(
    source: Annotated[str, Argument(metavar="FILE", help="A policy, a fit, or a recording.")],
    state_topic: StateTopicOption = None,
    target_topic: TargetTopicOption = None,
    time_source: TimeSourceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Validate and describe a policy or a fit, or estimate the gain regime of a recording."""
    from jointloop.policy.pretrained import is_policy_source

    if source.endswith(".json") or Path(source, "fit.json").exists():
        from jointloop.model.fit import load_fit

        print_fit(load_fit(source), as_json)
    elif Path(source).exists() and not is_policy_source(source):
        from jointloop.sysid.regime import estimate_gain_regimes

        _print_gain_regimes(estimate_gain_regimes(Path(source), state_topic, target_topic, time_source), as_json)
    else:
        from jointloop.policy.describe import describe_policy
        from jointloop.policy.file import load_policy

        _print_policy_description(describe_policy(load_policy(source)), as_json)


def _print_gain_regimes(regimes: list[dict[str, Any]], as_json: bool) -> None:
    """Print the regime of each gain setting of a recording."""
    if as_json:
        print_result(regimes[0] if len(regimes) == 1 else {"settings": regimes}, as_json)
        return
    for regime in regimes:
        print_joint_result(regime)
        print()


def _print_policy_description(description: dict[str, Any], as_json: bool) -> None:
    """Print a policy's description. As text, it has only the scalar values of the provenance."""
    if as_json:
        print_result(description, as_json)
        return
    summary = {key: value for key, value in description.items() if key not in ("joints", "law", "made")}
    summary |= {key: value for key, value in description["made"].items() if not isinstance(value, dict | list)}
    print_result(summary, as_json)
    print_joint_table(description["joints"], description["law"])


def evaluate_policy(
    policy_source: PolicyArgument,
    simulator: Annotated[
        str,
        Option(
            "--sim",
            metavar="SIMULATOR",
            help=f"The simulator: {SIMULATOR_CHOICES_HELP}. "
            "Any but the default runs a sim-to-sim check against the default.",
        ),
    ] = DEFAULT_SIMULATOR,
    episode_count: Annotated[
        int, Option("--episodes", help="The number of episodes, each with one random command or goal.")
    ] = 100,
    episode_s: Annotated[
        float | None, Option("--seconds", help="The duration of each episode. Default: the task's.")
    ] = None,
    seed: SeedOption = 0,
    impulse_m_s: Annotated[
        float, Option("--shove", min=0, max=10, help="A velocity impulse on the base near mid-episode, in m/s.")
    ] = 0.0,
    delay_s: Annotated[
        float | None, Option("--delay", min=0, max=1, help="The latency from a state to its action, in seconds.")
    ] = None,
    payload_kg: Annotated[
        float | None, Option("--payload", min=0, max=1000, help="The mass added to a floating base, in kg.")
    ] = None,
    ground_friction: Annotated[
        float | None, Option("--friction", min=0, max=10, help="The ground's friction coefficient.")
    ] = None,
    task_argument: TaskOption = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a policy on a simulation model of higher fidelity than training used."""
    from jointloop.evaluation.evaluate import evaluate, make_eval_randomization
    from jointloop.evaluation.runtime import get_policy_task
    from jointloop.policy.file import load_policy

    policy = load_policy(policy_source)
    task = get_policy_task(policy, task_argument)
    needs_floating_base = impulse_m_s > 0 or payload_kg is not None or ground_friction is not None
    if needs_floating_base and policy.robot.base == "fixed":
        raise InputError(f"--shove, --payload and --friction need a floating base, and {policy.robot.name} has none")
    randomization = make_eval_randomization(task, impulse_m_s, delay_s, payload_kg, ground_friction)

    if simulator == DEFAULT_SIMULATOR:
        metrics = evaluate(policy, episode_count, episode_s, seed, randomization, task)
        print_result(_add_verdict(metrics, task), as_json)
        return
    from jointloop.evaluation.sim2sim import run_sim2sim_check

    result = run_sim2sim_check(policy, episode_count, episode_s, seed, print_status, randomization, task, sim=simulator)
    _print_sim2sim_result(result, simulator, task, as_json)


def _add_verdict(metrics: dict[str, Any], task: "Task") -> dict[str, Any]:
    return metrics | task.get_evaluator().get_verdict(metrics)


def _print_sim2sim_result(result: dict[str, Any], simulator: str, task: "Task", as_json: bool) -> None:
    outcome = {key: result[key] for key in ("sine", "passed", "verdict")}
    metrics = _add_verdict({key: value for key, value in result.items() if key not in (*outcome, "reference")}, task)
    reference_metrics = _add_verdict(result["reference"], task)
    if as_json:
        print_result({**metrics, "reference": reference_metrics, **outcome}, as_json)
        return
    print_columns({simulator: metrics, DEFAULT_SIMULATOR: reference_metrics})
    sine = outcome["sine"]
    print(f"\nsine response: the simulators differ by {sine['mismatch']:.1%} of the amplitude, at {sine['joint']}")
    print(f"{'PASS' if outcome['passed'] else 'FAIL'}: {outcome['verdict']}")


def import_network(
    network_path: Annotated[Path, Argument(metavar="NETWORK", help="An ONNX network from another framework.")],
    description_path: Annotated[
        Path, Argument(metavar="DESCRIPTION", help="A YAML file that describes its observations and actions.")
    ],
    output_path: Annotated[Path, Option("--out", help="The new policy file.")],
) -> None:
    """Convert an ONNX network into a policy file."""
    from jointloop.policy.importer import import_policy
    from jointloop.utils.outputs import reserve_file

    with reserve_file(output_path):
        policy = import_policy(network_path, description_path)
        for note in policy.meta.made["notes"]:
            print_status(f"note: {note}")
        files.write_bytes(output_path, policy.model)
    print(output_path)
