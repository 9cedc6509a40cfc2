"""Load a third-party ONNX network as one self-contained model with a float32 input and output."""

from pathlib import Path

import onnx
import onnx.inliner
from onnx import TensorProto, helper

from jointloop.errors import InputError, join_names
from jointloop.policy.file import MAX_MB
from jointloop.policy.session import OnnxSession
from jointloop.utils import files

_OLDEST_OPSET = 11


def load_network(path: Path) -> tuple[onnx.ModelProto, OnnxSession]:
    """Return the model, with its external weights embedded and float64 ports cast to float32, and its session."""
    data = files.read_bytes(path, MAX_MB)
    try:
        model = onnx.load_from_string(data)
        onnx_opset = get_opset(model)
    except Exception as error:  # protobuf's errors share no narrower base
        raise InputError(f"{path} is not a whole ONNX file") from error
    _embed_external_weights(model, path)
    input_port, output_port = _get_ports(model, path)
    uses_float64 = TensorProto.DOUBLE in (_get_element_type(input_port), _get_element_type(output_port))
    try:
        model = onnx.inliner.inline_local_functions(model)
        if onnx_opset < _OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
        _cast_float64_ports(model, path)
        session = OnnxSession(model.SerializeToString())
    except Exception as error:  # onnx's and onnxruntime's errors share no narrower base
        advice = "; it is a float64 network, and few operators support that: export it as float32"
        raise InputError(f"onnxruntime cannot load {path}: {_format_cause(error)}{advice * uses_float64}") from error
    ports = [*session.runtime.get_inputs(), *session.runtime.get_outputs()]
    if any(len(port.shape) != 2 for port in ports):
        shapes = join_names(f"{port.name} {port.shape}" for port in ports)
        raise InputError(f"the input and the output of {path} must each have the shape [batch, n], but are {shapes}")
    batch_size = ports[0].shape[0]
    if isinstance(batch_size, int) and batch_size != 1:
        raise InputError(f"{path} has a fixed batch size of {batch_size}; export it with a free batch axis")
    return model, session


def get_opset(model: onnx.ModelProto) -> int:
    """Return the model's version of the standard operator set."""
    return next(int(opset.version) for opset in model.opset_import if opset.domain in ("", "ai.onnx"))


def _embed_external_weights(model: onnx.ModelProto, path: Path) -> None:
    """Read the weight files that the model names, as torch exports them. They must be in its directory."""
    directory = path.parent.resolve()
    entries = [entry for tensor in model.graph.initializer for entry in tensor.external_data]
    total_size = 0
    for location in sorted({entry.value for entry in entries if entry.key == "location"}):
        weights_path = directory / location
        if "\0" in location or not weights_path.resolve().is_relative_to(directory):
            raise InputError(f"{path} keeps its weights in {location!r}, which is outside its directory {directory}")
        if not weights_path.is_file():
            raise InputError(f"{path} keeps its weights in {location}, which is missing; copy it into {directory}")
        total_size += weights_path.stat().st_size
        files.check_size(weights_path, MAX_MB, total_size)
    try:
        onnx.load_external_data_for_model(model, str(directory))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise InputError(f"cannot read the external weights of {path}: {_format_cause(error)}") from error


def _get_ports(model: onnx.ModelProto, path: Path) -> tuple[onnx.ValueInfoProto, onnx.ValueInfoProto]:
    """Return the only input and the only output. Old exporters also list the weights as inputs."""
    weight_names = {tensor.name for tensor in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in weight_names]
    outputs = list(model.graph.output)
    if len(inputs) != 1 or len(outputs) != 1:
        input_names, output_names = ([port.name for port in ports] for ports in (inputs, outputs))
        raise InputError(
            f"{path} must have one input and one output, but has the inputs {input_names} and outputs {output_names}"
        )
    for port in (*inputs, *outputs):
        if _get_element_type(port) not in (TensorProto.FLOAT, TensorProto.DOUBLE):
            type_name = TensorProto.DataType.Name(_get_element_type(port)).lower()
            raise InputError(f"{path}: {port.name} has the element type {type_name}; export the network as float32")
    return inputs[0], outputs[0]


def _get_element_type(port: onnx.ValueInfoProto) -> int:
    return int(port.type.tensor_type.elem_type)


def _cast_float64_ports(model: onnx.ModelProto, path: Path) -> None:
    """Replace each float64 port by a float32 port and a `Cast`. The network still computes in float64."""
    input_port, output_port = _get_ports(model, path)
    if _get_element_type(input_port) == TensorProto.DOUBLE:
        name = f"{input_port.name}/float32"
        model.graph.node.insert(0, helper.make_node("Cast", [name], [input_port.name], to=TensorProto.DOUBLE))
        input_port.name = name
        input_port.type.tensor_type.elem_type = TensorProto.FLOAT
    if _get_element_type(output_port) == TensorProto.DOUBLE:
        name = f"{output_port.name}/float32"
        model.graph.node.append(helper.make_node("Cast", [output_port.name], [name], to=TensorProto.FLOAT))
        output_port.name = name
        output_port.type.tensor_type.elem_type = TensorProto.FLOAT


def _format_cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
