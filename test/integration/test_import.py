"""`jointloop import`: observation histories, element types and external weights."""

import collections
import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy
from jointloop.policy.importer import import_policy

from support.helpers import run_cli, run_expecting_error

GO1 = load_robot("go1")
SCALES = {"ang_vel": 0.2, "joint_pos": 1.0, "joint_vel": 0.05, "last_action": 1.0}
FRAME_WIDTH = 39
HISTORY = {"history_order": "oldest_first", "history_layout": "by_term", "history_fill": "first_observation"}


def write_description(**overrides):
    description = {
        "robot": "go1",
        "rate_hz": 50,
        "joints": GO1.joints,
        "default_pose": GO1.default_pose,
        "observations": [{"source": source, "scale": scale} for source, scale in SCALES.items()],
        "action": {"kp": 20, "kd": 0.5, "scale": 0.25},
    }
    Path("description.yaml").write_text(json.dumps(description | overrides))
    return "description.yaml"


def write_network(path="network.onnx", history=1, dtype=np.float32, activation="Tanh", **save_options):
    """Write `activation(observation @ weights)`, and return the weights."""
    weights = np.random.default_rng(0).normal(0, 0.1, (FRAME_WIDTH * history, 12)).astype(dtype)
    element_type = helper.np_dtype_to_tensor_dtype(weights.dtype)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["obs", "weights"], ["hidden"]), helper.make_node(activation, ["hidden"], ["out"])],
        "network",
        [helper.make_tensor_value_info("obs", element_type, ["batch", len(weights)])],
        [helper.make_tensor_value_info("out", element_type, ["batch", 12])],
        [numpy_helper.from_array(weights, "weights")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path, **save_options)
    return weights


class ReferenceHistory:
    """One buffer of scaled values for each term, as in the observation managers of Isaac Lab and mjlab.

    Their `CircularBuffer` copies the first value after a reset into every slot, and returns the oldest value first.
    The managers flatten each term's buffer and concatenate the terms.
    """

    def __init__(self, length, order, layout, fill):
        self.length, self.order, self.layout, self.fill = length, order, layout, fill
        self.buffers = {}

    def append(self, terms):
        for name, value in terms.items():
            if name not in self.buffers:
                initial_value = value if self.fill == "first_observation" else np.zeros_like(value)
                self.buffers[name] = collections.deque([initial_value] * self.length, maxlen=self.length)
            self.buffers[name].append(value)
        rows = [list(buffer)[:: 1 if self.order == "oldest_first" else -1] for buffer in self.buffers.values()]
        if self.layout == "by_frame":
            rows = zip(*rows, strict=True)
        return np.concatenate([value for row in rows for value in row])


def assert_matches_reference(policy, weights, make_history):
    """Run two environments for ten steps, and reset the second after six."""
    rng = np.random.default_rng(1)
    histories, last_actions, memory = [make_history(), make_history()], np.zeros((2, 12)), policy.memory(2)
    for step in range(10):
        if step == 6:
            histories[1], last_actions[1], memory[1] = make_history(), 0, 0
        offsets = {name: rng.normal(size=(2, 3 if name == "ang_vel" else 12)) for name in list(SCALES)[:3]}
        actions, memory = policy(offsets | {"joint_pos": offsets["joint_pos"] + GO1.default_pose}, memory)
        for index, history in enumerate(histories):
            terms = {
                name: SCALES[name] * rows[index] for name, rows in (offsets | {"last_action": last_actions}).items()
            }
            last_actions[index] = np.tanh(history.append(terms) @ weights)
        assert actions == pytest.approx(last_actions, abs=1e-5)


def assert_matches_without_history(policy, weights):
    assert_matches_reference(policy, weights, lambda: ReferenceHistory(1, "oldest_first", "by_frame", "zeros"))


@pytest.mark.parametrize(
    ("order", "layout", "fill"),
    list(itertools.product(("oldest_first", "newest_first"), ("by_frame", "by_term"), ("zeros", "first_observation"))),
)
def test_every_history_convention_matches_the_reference(order, layout, fill):
    weights = write_network(history=4)
    description = write_description(history=4, history_order=order, history_layout=layout, history_fill=fill)
    run_cli("import", "network.onnx", description, "--out", "policy.onnx")
    assert_matches_reference(load_policy("policy.onnx"), weights, lambda: ReferenceHistory(4, order, layout, fill))


@pytest.mark.parametrize("missing_key", HISTORY)
def test_a_history_with_an_unstated_convention_is_refused(missing_key):
    write_network(history=3)
    description = write_description(history=3, **{key: HISTORY[key] for key in HISTORY.keys() - {missing_key}})
    assert f"needs {missing_key} (" in run_expecting_error(
        "import", "network.onnx", description, "--out", "policy.onnx"
    )
    assert not Path("policy.onnx").exists()


def test_a_float64_network_is_imported():
    weights = write_network(dtype=np.float64)
    assert_matches_without_history(import_policy("network.onnx", write_description()), weights)


@pytest.mark.parametrize(
    ("dtype", "activation", "expected_message"),
    [(np.float16, "Tanh", "type float16"), (np.float64, "Softsign", "float64 network")],
)
def test_an_unsupported_element_type_is_named(dtype, activation, expected_message):
    write_network(dtype=dtype, activation=activation)
    with pytest.raises(InputError, match=expected_message):
        import_policy("network.onnx", write_description())


def write_external_network():
    Path("export").mkdir()
    return write_network("export/network.onnx", save_as_external_data=True, size_threshold=0, location="weights.data")


def test_external_weights_are_embedded():
    weights = write_external_network()
    run_cli("import", "export/network.onnx", write_description(), "--out", "policy.onnx")
    Path("export/weights.data").unlink()
    assert_matches_without_history(load_policy("policy.onnx"), weights)


def test_missing_external_weights_are_named_and_not_taken_from_the_working_directory():
    write_external_network()
    Path("export/weights.data").rename("weights.data")
    with pytest.raises(InputError, match=r"weights\.data, which is missing"):
        import_policy("export/network.onnx", write_description())


def test_truncated_external_weights_are_refused():
    write_external_network()
    Path("export/weights.data").write_bytes(bytes(100))
    with pytest.raises(InputError, match="weights"):
        import_policy("export/network.onnx", write_description())


@pytest.mark.parametrize("location", ["../weights.data", "{directory}/weights.data", "link.data"])
def test_external_weights_outside_the_directory_of_the_network_are_refused(location):
    write_external_network()
    Path("export/weights.data").rename("weights.data")
    Path("export/link.data").symlink_to("../weights.data")
    model = onnx.load("export/network.onnx", load_external_data=False)
    (entry,) = [entry for entry in model.graph.initializer[0].external_data if entry.key == "location"]
    entry.value = location.format(directory=Path.cwd())
    Path("export/network.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its directory"):
        import_policy("export/network.onnx", write_description())


@pytest.mark.parametrize("data", [b"", b"not a network"])
def test_a_file_that_is_no_network_is_refused(data):
    Path("network.onnx").write_bytes(data)
    with pytest.raises(InputError, match="not a whole ONNX file"):
        import_policy("network.onnx", write_description())


def test_a_fixed_batch_size_above_one_is_refused():
    write_network()
    model = onnx.load("network.onnx")
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = 4096
    onnx.save(model, "network.onnx")
    with pytest.raises(InputError, match="fixed batch size of 4096"):
        import_policy("network.onnx", write_description())
