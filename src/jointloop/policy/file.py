"""Open and run a policy file. This needs neither torch nor a simulator."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.errors import InputError, join_names
from jointloop.policy.inputs import infer_input_spec
from jointloop.policy.metadata import METADATA_KEY, PolicyMetadata, get_range_bounds, is_velocity_command
from jointloop.policy.pretrained import PRETRAINED_DIRECTORY, list_pretrained_policies
from jointloop.policy.session import OnnxSession
from jointloop.utils import files
from jointloop.utils.arrays import Array

MAX_MB = 256


class Policy:
    """A policy whose graph, law and robot description agree, and whose graph reproduces its test vectors."""

    def __init__(self, model: bytes, source: str = "policy") -> None:
        """`model` is the content of a policy file, and `source` is its name in messages."""
        self.model = model
        self.source = source
        self.digest = hashlib.sha256(model).hexdigest()
        try:
            self._session = OnnxSession(model)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(f"{source} is not a whole ONNX file that onnxruntime can load") from error
        self.meta = self._read_metadata()
        self.robot = self.meta.description
        self.inputs = {name: size for name, size in self._session.inputs.items() if name != "memory"}
        """The size of each input."""
        try:
            self.law = JointControlLaw.from_dict(self.meta.law)
            self.meta.check_consistency()
            self._check_sizes()
            self._check_test_vectors()
        except InputError as error:
            raise InputError(f"{source}: {error}") from error

        timeouts_s = self.meta.input_timeouts_s
        self.input_specs = {
            name: infer_input_spec(name, size, timeouts_s.get(name)) for name, size in self.inputs.items()
        }
        self.object_pose_input = next((name for name, spec in self.input_specs.items() if spec.is_pose), "")
        """The name of the input, and of the topic, with the pose of the policy's object. It is empty without one."""
        has_topic_input = any(spec.source == "topic" for spec in self.input_specs.values())
        self.can_wait_for_input = has_topic_input or "goal" in self.inputs
        """Whether an input can be absent. The bridge then holds the robot still."""

        axes = tuple(self.meta.command_ranges)
        self.has_velocity_command = is_velocity_command(axes)
        self.command_low, self.command_high = get_range_bounds(self.meta.command_ranges)
        rest_values = np.array([self.meta.command_rest.get(axis, 0.0) for axis in axes])
        self.command_rest = rest_values.clip(self.command_low, self.command_high)
        """The command that applies when no operator's command does."""

    def memory(self, batch: int = 1) -> Array:
        """Return the memory with which an episode starts."""
        return np.zeros((batch, self._session.inputs["memory"]), np.float32)

    def __call__(self, inputs: Mapping[str, Array], memory: Array) -> tuple[Array, Array]:
        """Return the action and the next memory. Each input has the shape [batch, size], and is in SI units."""
        action, next_memory = self._session({**inputs, "memory": memory}, "action", "next_memory")
        return action, next_memory

    def _read_metadata(self) -> PolicyMetadata:
        try:
            text = self._session.runtime.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
            if text is None:
                raise InputError(
                    f"{self.source} is an ONNX file but not a jointloop policy: it has no metadata {METADATA_KEY!r}"
                )
            content = json.loads(text)
            version = content["format"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.source}: its metadata is damaged") from error
        if version != 1:
            raise InputError(
                f"{self.source} has format {version!r}, and this release reads format 1; upgrade jointloop"
            )
        return PolicyMetadata.parse(content, self.source)

    def _check_sizes(self) -> None:
        joint_count = len(self.meta.joints)
        if len(self.law.q0) != joint_count:
            raise InputError(f"metadata.law has {len(self.law.q0)} joints, but metadata.joints has {joint_count}")
        memory_size = self._session.inputs.get("memory")
        expected_outputs = {"action": joint_count, "next_memory": memory_size}
        if not isinstance(memory_size, int) or self._session.outputs != expected_outputs:
            raise InputError(
                f"the graph must take `memory`, and return `next_memory` and an `action` of size {joint_count}, "
                f"but it takes {self._session.inputs} and returns {self._session.outputs}"
            )
        goal_size, goal_axis_count = self.inputs.get("goal", 0), len(self.meta.goal_ranges)
        if goal_size != goal_axis_count:
            raise InputError(f"the input `goal` has size {goal_size}, but goal_ranges has {goal_axis_count} axes")
        axis_count = len(self.meta.command_ranges)
        command_size = self.inputs.get("command", axis_count)
        if command_size != axis_count:
            raise InputError(f"the input `command` has size {command_size}, but command_ranges has {axis_count} axes")

    def _check_test_vectors(self) -> None:
        vectors = self.meta.replay
        step_count = len(vectors.actions)
        stored_rows = {**vectors.inputs, "action": vectors.actions}
        for name, size in (self.inputs | {"action": len(self.meta.joints)}).items():
            if [len(row) for row in stored_rows.get(name, ())] != [size] * step_count:
                raise InputError(f"its test vectors for {name} must be {step_count} rows of size {size}")
        memory = self.memory()
        for step_index, expected_action in enumerate(vectors.actions):
            inputs = {name: np.array([vectors.inputs[name][step_index]]) for name in self.inputs}
            action, memory = self(inputs, memory)
            error = np.abs(action[0] - expected_action).max()
            if not error <= vectors.tolerance:
                raise InputError(
                    f"the graph's actions differ from its test vectors by {error:.3g}, over the tolerance of "
                    f"{vectors.tolerance:g}: the file is damaged or was edited"
                )


def load_policy(policy: str | Path) -> Policy:
    """Open a shipped policy by its name, or a policy file or a run directory by its path."""
    path = Path(policy)
    pretrained_names = list_pretrained_policies()
    if policy in pretrained_names:
        pretrained_path = PRETRAINED_DIRECTORY / f"{policy}.onnx"
        if path.exists():
            raise InputError(
                f"{policy!r} is both a shipped policy and a path here; write ./{policy} or {pretrained_path}"
            )
        path = pretrained_path
    elif path.is_dir():
        path /= "policy.onnx"
    elif not path.exists():
        raise InputError(f"no policy at {path}; give a file, or a shipped policy: {join_names(pretrained_names)}")
    return Policy(files.read_bytes(path, MAX_MB), str(policy))
