"""Combine a network, its pipeline and its metadata into a policy file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jointloop import __version__
from jointloop.policy.file import Policy
from jointloop.policy.metadata import METADATA_KEY, PolicyMetadata, TestVectors
from jointloop.policy.pipeline import PolicyPipeline
from jointloop.policy.session import OnnxSession
from jointloop.symbolic.graph import Symbol
from jointloop.utils.arrays import Array, Vector, to_vector

TEST_STEP_COUNT = 8
TEST_TOLERANCE = 1e-3


def export_policy(
    pipeline: PolicyPipeline,
    network: Callable[[Symbol], Symbol],
    original: Callable[[Array], Array],
    *,
    task: str,
    control_hz: float,
    provenance: dict[str, Any],
    **command_metadata: Any,
) -> Policy:
    """Return the policy whose graph has `network` inside `pipeline`.

    The test vectors come from `original`, which is the same network on arrays, so that opening the file checks the
    exported graph against it. `command_metadata` has further fields of `PolicyMetadata`, such as `command_ranges`.
    """
    model = pipeline.build_policy_model(network)
    input_names = [port.name for port in model.graph.input if port.name != "memory"]
    test_inputs = _sample_test_inputs(pipeline)
    test_vectors = {
        "inputs": {name: [to_vector(row) for row in test_inputs[name]] for name in input_names},
        "actions": _compute_test_actions(pipeline, original, test_inputs),
        "tolerance": TEST_TOLERANCE,
    }
    input_specs = [pipeline.input_specs[name] for name in input_names]
    content = {
        "robot": pipeline.robot.name,
        "task": task,
        "joints": pipeline.robot.joints,
        "rate_hz": pipeline.rate_hz,
        "control_hz": control_hz,
        "law": pipeline.law.to_dict(),
        **command_metadata,
        "input_timeouts_s": {spec.name: spec.timeout_s for spec in input_specs if spec.source == "topic"},
        "description": pipeline.robot,
        "made": {"jointloop": __version__} | provenance,
        "replay": TestVectors.parse(test_vectors, "the output of the network and its terms"),
    }
    model.metadata_props.add(key=METADATA_KEY, value=PolicyMetadata.parse(content, "the policy").model_dump_json())
    return Policy(model.SerializeToString(), "the new policy")


def _compute_test_actions(
    pipeline: PolicyPipeline, network: Callable[[Array], Array], test_inputs: dict[str, Array]
) -> list[Vector]:
    preprocessor = OnnxSession(pipeline.build_preprocessor().SerializeToString())
    postprocessor = OnnxSession(pipeline.build_postprocessor().SerializeToString())
    memory = np.zeros((1, pipeline.memory_size), np.float32)
    actions = []
    for step_index in range(TEST_STEP_COUNT):
        values = {name: rows[step_index, None] for name, rows in test_inputs.items()}
        values["memory"] = memory
        (values["features"],) = preprocessor(values, "features")
        values["output"] = network(values["features"])
        action, memory = postprocessor(values, "action", "next_memory")
        actions.append(to_vector(action))
    return actions


def _sample_test_inputs(pipeline: PolicyPipeline) -> dict[str, Array]:
    """Return plausible [step, size] values for every input. None is zero or symmetric, which could hide an error."""
    rng = np.random.default_rng(0)
    distributions: dict[str, tuple[Any, float]] = {
        "joint_pos": (pipeline.robot.default_pose, 0.15),
        "joint_vel": (0.0, 1.0),
        "gravity": ((0.0, 0.0, -1.0), 0.1),
        "ang_vel": (0.0, 0.3),
        "lin_vel": (0.0, 0.3),
        "command": (0.0, 0.3),
    }
    values = {}
    for name, size in pipeline.input_sizes.items():
        mean, standard_deviation = distributions.get(name, (0.3, 0.3))
        values[name] = rng.normal(mean, standard_deviation, (TEST_STEP_COUNT, size))
    values["gravity"] /= np.linalg.norm(values["gravity"], axis=1, keepdims=True)
    return {name: value.round(4) for name, value in values.items()}
