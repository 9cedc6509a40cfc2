"""Graph symbols against numpy: the same function must give the same values on both."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop.policy.session import OnnxSession
from jointloop.symbolic.graph import Graph

WIDTH = 4
MATRIX = np.arange(8.0).reshape(WIDTH, 2)
WEIGHTS = np.array([1.0, -2.0, 0.5, 3.0])
FUNCTIONS = {
    "arithmetic": lambda x: (2 - x) * x / 3 + 1 / (x * x + 1) - x**2,
    "array on the left": lambda x: WEIGHTS - WEIGHTS * x + WEIGHTS / (abs(x) + 1),
    "negation": lambda x: -x,
    "trigonometry": lambda x: np.sin(x) + np.cos(x) * np.tanh(x) + np.arctan(x),
    "inverse trigonometry": lambda x: np.arcsin(x / 3) - np.arccos(x / 3),
    "exponentials": lambda x: np.log(np.exp(x) + np.sqrt(np.square(x) + 1)),
    "steps": lambda x: np.sign(x) + np.floor(x),
    "bounds": lambda x: np.maximum(x, 0.2) + np.minimum(-0.1, x) + np.clip(x, -1, 1) + x.clip(None, 0.5),
    "bounds for each column": lambda x: x.clip(-abs(WEIGHTS), abs(WEIGHTS)),
    "slices": lambda x: x[:, 1:3] + x[:, ::2] * x[:, -1:],
    "column list": lambda x: x[:, [3, 0, -2]],
    "reductions": lambda x: x.sum(1, keepdims=True) * np.mean(x, axis=1, keepdims=True) + x.max(axis=1, keepdims=True),
    "matrix product": lambda x: x @ MATRIX + np.matmul(x, MATRIX),
    "concatenation": lambda x: np.concatenate([x[:, :1], 2 * x], axis=1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@given(seed=st.integers(0, 1000))
def test_a_graph_computes_what_numpy_computes(name, seed):
    values = np.random.default_rng(seed).uniform(-2, 2, (3, WIDTH)).astype(np.float32)
    graph = Graph()
    result = FUNCTIONS[name](graph.add_input("x", WIDTH))
    (actual,) = OnnxSession(graph.build_model({"y": result}).SerializeToString())({"x": values}, "y")
    expected = FUNCTIONS[name](values)
    assert result.width == expected.shape[1]
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("function", "expected_message"),
    [
        (lambda x: x[0], r"x\[:, 1:3\]"),
        (lambda x: x[:, 0], "keeps both axes"),
        (lambda x: x[:, 7:9], "none of 4 columns"),
        (lambda x: x[:, [4]], "out of range"),
        (lambda x: x + np.ones(3), r"widths \[4, 3\]"),
        (lambda x: x + np.ones((4, 1)), r"shape \(4, 1\)"),
        (lambda x: x @ np.ones((3, 2)), r"shape \(3, 2\)"),
        (lambda x: x.sum(), "axis=1 and keepdims=True"),
        (lambda x: np.concatenate([x, x]), "axis=1"),
        (lambda x: np.where(x, x, x), "np.where is not supported"),
        (lambda x: np.hypot(x, x), "np.hypot is not supported"),
        (lambda x: x if x else -x, "cannot branch"),
        (lambda x: x * (x == 0), "cannot compare"),
    ],
)
def test_an_operation_that_a_graph_cannot_express_is_refused(function, expected_message):
    with pytest.raises((TypeError, ValueError, IndexError), match=expected_message):
        function(Graph().add_input("x", WIDTH))
