"""The ONNX graph of a multilayer perceptron. This module needs no torch."""

from collections.abc import Sequence

from jointloop.symbolic.graph import Symbol
from jointloop.utils.arrays import Array

_ONNX_OPERATORS = {"relu": "Relu", "elu": "Elu", "tanh": "Tanh"}


def build_dense_graph(inputs: Symbol, layers: Sequence[tuple[Array, Array]], activation: str) -> Symbol:
    """Apply `layers`, each a weight [output, input] and a bias [output], with `activation` between them."""
    values = inputs
    for index, (weight, bias) in enumerate(layers):
        if index > 0:
            values = values.apply_operator(_ONNX_OPERATORS[activation])
        values = values @ weight.T + bias
    return values
