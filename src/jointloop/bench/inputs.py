"""The input files of `bench features`. Running this module writes them into the working directory."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from jointloop.bench.features import FEATURES, SIZE_FACTORS
from jointloop.symbolic.graph import Graph
from jointloop.urdf_import.editable_urdf import EditableJoint, EditableLink, EditableUrdf
from jointloop.urdf_import.shapes import make_link_cylinder

_JOINTS_PER_ARM = 6
_OBSERVATION_SIZE = 48
_ACTION_SIZE = 12


def build_urdf(joint_count: int) -> str:
    """Return a URDF with `joint_count` revolute joints, which form a row of serial arms on one base."""
    links = {"base": EditableLink()}
    link_vector = np.array([0.0, 0.0, 0.2])
    limits = (-2, 2, 50, 3)  # lower, upper, effort, velocity
    for index in range(joint_count):
        if index % _JOINTS_PER_ARM == 0:
            parent = "base"
            position = np.array([index / 3, 0.0, 0.1])
        else:
            parent = f"link{index - 1}"
            position = link_vector
        axis = np.eye(3)[index % 2]
        joint = EditableJoint(f"joint{index}", "revolute", parent, np.eye(3), position, axis, *limits)
        shapes = [make_link_cylinder(link_vector)]
        links[f"link{index}"] = EditableLink(joint, 1.0, link_vector / 2, 0.004 * np.eye(3), shapes)
    return EditableUrdf("limbs", links).to_xml()


def build_network(hidden_size: int) -> bytes:
    """Return a random ONNX network with two hidden layers, and the input and output of MuJoCo Playground's Go1."""
    graph = Graph()
    rng = np.random.default_rng(0)
    activations = graph.add_input("obs", _OBSERVATION_SIZE)
    for input_size, output_size in pairwise((_OBSERVATION_SIZE, hidden_size, hidden_size, _ACTION_SIZE)):
        weights = rng.normal(0, input_size**-0.5, (input_size, output_size))
        activations = (activations @ weights).apply_operator("Tanh")
    return graph.build_model({"actions": activations}).SerializeToString()


def main() -> None:
    for size_factor in SIZE_FACTORS:
        joint_count = size_factor * FEATURES["new-robot"].base_size
        hidden_size = size_factor * FEATURES["import"].base_size
        Path(f"limbs-{joint_count}.urdf").write_text(build_urdf(joint_count))
        Path(f"net-{hidden_size}.onnx").write_bytes(build_network(hidden_size))


if __name__ == "__main__":
    main()
