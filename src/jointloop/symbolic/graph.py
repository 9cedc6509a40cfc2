"""Build ONNX graphs with numpy's syntax. Every tensor is float32, with the shape [batch, width].

onnx is imported only when a graph is built, because it is slow to load and every task imports this module.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jointloop.errors import join_names
from jointloop.utils.arrays import Array

if TYPE_CHECKING:
    import onnx

OPSET = 17
"""The operator set of our graphs. The operators that we use have the same meaning in every opset from 11 on."""
IR_VERSION = 8
"""The oldest IR version that has `OPSET`, for the older runtimes on robots' computers."""

_UFUNC_OPERATORS = {
    "absolute": "Abs",
    "add": "Add",
    "arccos": "Acos",
    "arcsin": "Asin",
    "arctan": "Atan",
    "cos": "Cos",
    "divide": "Div",
    "exp": "Exp",
    "floor": "Floor",
    "log": "Log",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "sign": "Sign",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tanh": "Tanh",
}


@dataclass(frozen=True)
class IntegerOperand:
    """An int64 constant. All other constants become float32."""

    values: list[int]


@dataclass(frozen=True, eq=False)
class Symbol:
    """A [batch, width] tensor of a graph. It supports the part of numpy that never mixes the rows of a batch."""

    graph: "Graph"
    name: str
    width: int

    def apply_operator(self, operator: str, *operands: Any, width: int | None = None, **attributes: Any) -> "Symbol":
        """Apply an ONNX operator to this symbol and further symbols or constants."""
        return self.graph.add_node(operator, self, *operands, width=width, **attributes)

    @property
    def shape(self) -> tuple[None, int]:
        """The batch size, which is unknown, and the width."""
        return None, self.width

    def __add__(self, other: Any) -> "Symbol":
        return self.apply_operator("Add", other)

    def __sub__(self, other: Any) -> "Symbol":
        return self.apply_operator("Sub", other)

    def __rsub__(self, other: Any) -> "Symbol":
        return self.graph.add_node("Sub", other, self)

    def __mul__(self, other: Any) -> "Symbol":
        return self.apply_operator("Mul", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "Symbol":
        return self.apply_operator("Div", other)

    def __rtruediv__(self, other: Any) -> "Symbol":
        return self.graph.add_node("Div", other, self)

    def __pow__(self, exponent: Any) -> "Symbol":
        return self.apply_operator("Pow", exponent)

    def __neg__(self) -> "Symbol":
        return self.apply_operator("Neg")

    def __abs__(self) -> "Symbol":
        return self.apply_operator("Abs")

    def __bool__(self) -> bool:
        raise TypeError("a graph cannot branch on a value; use np.maximum, np.minimum, np.sign or clip")

    def __eq__(self, other: object) -> bool:
        raise TypeError("a graph cannot compare values; use np.maximum, np.minimum, np.sign or clip")

    __hash__ = object.__hash__

    def __matmul__(self, matrix: Array) -> "Symbol":
        if np.ndim(matrix) != 2 or len(matrix) != self.width:
            raise ValueError(f"cannot multiply {self.width} columns by a matrix of shape {np.shape(matrix)}")
        return self.apply_operator("MatMul", matrix, width=np.shape(matrix)[1])

    def __getitem__(self, index: tuple[slice, slice | Sequence[int]]) -> "Symbol":
        keeps_rows = isinstance(index, tuple) and len(index) == 2 and isinstance(index[0], slice)
        if not keeps_rows or index[0] != slice(None) or isinstance(index[1], int | np.integer):
            raise IndexError("select columns as x[:, 1:3] or x[:, [0, 2]], so that the result keeps both axes")
        columns = index[1]
        if not isinstance(columns, slice):
            return self.take(columns)
        start, stop, step = columns.indices(self.width)
        if stop <= start and step > 0:
            raise IndexError(f"the slice {columns.start}:{columns.stop} selects none of {self.width} columns")
        if step != 1:
            return self.take(range(start, stop, step))
        starts, ends, axes = IntegerOperand([start]), IntegerOperand([stop]), IntegerOperand([1])
        return self.apply_operator("Slice", starts, ends, axes, width=stop - start)

    def take(self, columns: Sequence[int]) -> "Symbol":
        """Return the given columns, in their order."""
        if not all(-self.width <= column < self.width for column in columns):
            raise IndexError(f"the columns {list(columns)} are out of range for {self.width} columns")
        return self.apply_operator("Gather", IntegerOperand(list(columns)), width=len(columns), axis=1)

    def clip(self, low: Any, high: Any) -> "Symbol":
        """Limit the values to a range. Each bound is a number, or has one value for each column."""
        if np.isscalar(low) and np.isscalar(high):
            return self.apply_operator("Clip", low, high)
        clipped = self if low is None else self.apply_operator("Max", low)
        return clipped if high is None else clipped.apply_operator("Min", high)

    def sum(self, axis: int | None = None, keepdims: bool = False) -> "Symbol":
        """Return the sum of each row. As every tensor has two axes, it needs `axis=1` and `keepdims=True`."""
        _require_row_reduction("sum", axis, keepdims)
        return self @ np.ones((self.width, 1))

    def mean(self, axis: int | None = None, keepdims: bool = False) -> "Symbol":
        """Return the mean of each row, with the arguments of `sum`."""
        _require_row_reduction("mean", axis, keepdims)
        return self @ np.full((self.width, 1), 1 / self.width)

    def max(self, axis: int | None = None, keepdims: bool = False) -> "Symbol":
        """Return the maximum of each row, with the arguments of `sum`."""
        _require_row_reduction("max", axis, keepdims)
        return self.apply_operator("ReduceMax", width=1, axes=[1])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "Symbol":
        name = ufunc.__name__
        if name == "square":
            return self * self
        if name == "matmul" and operands[0] is self:
            return self @ operands[1]
        if name not in _UFUNC_OPERATORS or method != "__call__" or options:
            raise TypeError(f"np.{name} is not supported in a graph; these are: {join_names(_UFUNC_OPERATORS)}")
        return self.graph.add_node(_UFUNC_OPERATORS[name], *operands)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> "Symbol":
        if function in (np.clip, np.sum, np.mean, np.max):
            return getattr(arguments[0], function.__name__)(*arguments[1:], **options)
        if function is np.concatenate:
            return _concatenate_symbols(*arguments, **options)
        raise TypeError(
            f"np.{function.__name__} is not supported in a graph; "
            "these are: elementwise functions, clip, concatenate, max, mean, sum"
        )


def _require_row_reduction(name: str, axis: int | None, keepdims: bool) -> None:
    if axis not in (1, -1) or not keepdims:
        raise ValueError(f"{name} needs axis=1 and keepdims=True, but got axis={axis} and keepdims={keepdims}")


def _concatenate_symbols(parts: Sequence[Any], axis: int = 0) -> Symbol:
    if axis not in (1, -1):
        raise ValueError(f"concatenate needs axis=1, but got axis={axis}")
    if not all(isinstance(part, Symbol) for part in parts):
        raise TypeError("concatenate cannot take a constant, which has no batch axis; write it as x * 0 + constant")
    first_part: Symbol = parts[0]
    return first_part.apply_operator("Concat", *parts[1:], width=sum(part.width for part in parts), axis=1)


def _get_constant_width(constant: Any) -> int:
    shape = np.shape(constant)
    if len(shape) > 2 or (len(shape) == 2 and shape[0] != 1):
        raise ValueError(f"a constant of the shape {shape} cannot be broadcast over the rows of a batch")
    return int(np.size(constant))


def _get_broadcast_width(operands: Sequence[Any]) -> int:
    widths = [operand.width if isinstance(operand, Symbol) else _get_constant_width(operand) for operand in operands]
    if len(set(widths) - {1}) > 1:
        raise ValueError(f"operands of the widths {widths} cannot be broadcast together")
    return max(widths)


class Graph:
    """An ONNX graph under construction."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.opset = OPSET
        self.ir_version = IR_VERSION
        self._inputs: dict[str, Symbol] = {}
        self._constant_names: dict[tuple[Any, ...], str] = {}

    def add_input(self, name: str, width: int) -> Symbol:
        """Return the graph's input `name`, adding it on first use."""
        return self._inputs.setdefault(name, Symbol(self, name, width))

    def add_constant(self, value: Any) -> str:
        """Return the name of a constant with this value. Equal constants are stored once."""
        from onnx import numpy_helper

        if isinstance(value, IntegerOperand):
            array: Array = np.array(value.values, np.int64)
        else:
            array = np.asarray(value, np.float32)
        key = (array.dtype.char, array.shape, array.tobytes())
        if key not in self._constant_names:
            self._constant_names[key] = f"_constant{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(array, self._constant_names[key]))
        return self._constant_names[key]

    def add_node(self, operator: str, *operands: Any, width: int | None = None, **attributes: Any) -> Symbol:
        """Apply an ONNX operator to symbols and constants. `width` defaults to that of an elementwise operator."""
        from onnx import helper

        if width is None:
            width = _get_broadcast_width(operands)
        names = [operand.name if isinstance(operand, Symbol) else self.add_constant(operand) for operand in operands]
        result = Symbol(self, f"_{operator}{len(self.nodes)}", width)
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def build_model(self, outputs: Mapping[str, Symbol]) -> "onnx.ModelProto":
        """Return the model that computes `outputs`, with only the nodes, constants and inputs that they need."""
        from onnx import helper

        reversed_nodes = [helper.make_node("Identity", [symbol.name], [name]) for name, symbol in outputs.items()]
        required_names = {symbol.name for symbol in outputs.values()}
        for node in reversed(self.nodes):
            if required_names.intersection(node.output):
                required_names.update(node.input)
                reversed_nodes.append(node)
        inputs = {name: symbol for name, symbol in self._inputs.items() if name in required_names}
        constants = [constant for constant in self.constants if constant.name in required_names]
        graph = helper.make_graph(
            reversed_nodes[::-1], "policy", _describe_ports(inputs), _describe_ports(outputs), constants
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=self.ir_version, producer_name="jointloop")


def _describe_ports(ports: Mapping[str, Symbol]) -> "list[onnx.ValueInfoProto]":
    from onnx import TensorProto, helper

    return [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", symbol.width])
        for name, symbol in ports.items()
    ]
