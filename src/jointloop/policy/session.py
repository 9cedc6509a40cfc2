"""Run an ONNX graph on the calling thread."""

from collections.abc import Mapping

import numpy as np
import onnxruntime

from jointloop.utils.arrays import Array

# For a process that imported onnxruntime before jointloop could set ORT_DISABLE_TELEMETRY.
onnxruntime.disable_telemetry_events()


class OnnxSession:
    """An onnxruntime session. `inputs` and `outputs` hold the size of each port."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # A thread pool's busy waiting would compete with the simulator's threads and the bridge's loop.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # failures arrive as exceptions
        self.runtime = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self.inputs = {port.name: port.shape[-1] for port in self.runtime.get_inputs()}
        self.outputs = {port.name: port.shape[-1] for port in self.runtime.get_outputs()}

    def __call__(self, values: Mapping[str, Array], *outputs: str) -> list[Array]:
        """Return the named outputs. Entries of `values` that the graph does not take are ignored."""
        feed = {name: np.ascontiguousarray(values[name], np.float32) for name in self.inputs}
        return list(self.runtime.run(outputs, feed))
