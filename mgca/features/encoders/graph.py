"""A small builder of ONNX graphs, whose matrix products are in float32 or quantized to eight bits."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mgca.io.files import atomically

_RUNTIME_OPERATORS = ("MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu")  # not in the ONNX standard
_RESIDUAL_GAIN = 16  # Quantizing a row's rounding error at this gain gives the row four more bits.
Value = str  # the name of a tensor in the graph


class Quantized(NamedTuple):
    """Rows of bytes that stand for `(values - zero_point) * scale`, with one scale, or one for each row."""

    values: Value
    zero_point: int
    scale: float | Value
    precise_rows: Value | None = None  # [N, 1]; the last N rows of `values` are these rows' rounding errors


class Graph:
    """A graph with one input, named `input`. `graph.Add(x, y)` adds an operator; arrays become constants."""

    def __init__(self, dtype: type, shape: list[int | None], max_weight: int = 127) -> None:
        self._max_weight = max_weight
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._input = helper.make_tensor_value_info("input", element_type, shape)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def _as_value(self, operand: object) -> Value:
        if isinstance(operand, str):
            return operand
        array, name = np.asarray(operand), f"c{len(self._constants)}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def __getattr__(self, operator: str) -> Any:
        def add_node(*operands: object, **attributes: Any) -> Value:
            inputs, output = list(map(self._as_value, operands)), f"v{len(self._nodes)}"
            domain = "com.microsoft" if operator in _RUNTIME_OPERATORS else ""
            self._nodes.append(helper.make_node(operator, inputs, [output], domain=domain, **attributes))
            return output

        return add_node

    def _to_bytes(self, x: Value, scale: float | Value, zero_point: int) -> Value:
        if not isinstance(scale, str):
            return self.QuantizeLinear(x, scale, np.uint8(zero_point))
        return self.QuantizeLinear(x, scale, self.Expand(np.uint8(zero_point), self.Shape(scale)), axis=0)

    def quantize(self, x: Value, scale: float | Value, zero_point: int, precise_rows: Value) -> Quantized:
        """Quantize all rows to eight bits, and append the rounding errors of `precise_rows` as more rows."""
        values = self._to_bytes(x, scale, zero_point)
        row_scale = (
            self.Unsqueeze(self.GatherND(scale, precise_rows), [1]) if isinstance(scale, str) else scale
        )
        exact = self.Add(self.Div(self.GatherND(x, precise_rows), row_scale), float(zero_point))
        error = self.Sub(exact, self.Cast(self.GatherND(values, precise_rows), to=onnx.TensorProto.FLOAT))
        values = self.Concat(values, self._to_bytes(error, 1 / _RESIDUAL_GAIN, zero_point), axis=0)
        return Quantized(values, zero_point, scale, precise_rows)

    def quantize_weight(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight in int8, and a scale for each column."""
        scale = np.abs(weight).max(axis=0).clip(min=1e-20) / self._max_weight
        return np.rint(weight / scale).astype(np.int8), scale

    def linear(self, x: Value | Quantized, weight: np.ndarray, bias: np.ndarray) -> Value:
        """Multiply [rows, inputs] by [inputs, outputs]. If `x` is quantized, the weight is quantized too."""
        if not isinstance(x, Quantized):
            return self.Gemm(x, weight, bias)
        int_weight, weight_scale = self.quantize_weight(weight)
        has_row_scales = isinstance(x.scale, str)  # The operator takes one scale, so these are applied last.
        scale, shift = (1.0, 0 * bias) if has_row_scales else (x.scale, bias)
        y = self.MatMulIntegerToFloat(
            x.values, int_weight, scale, weight_scale, np.uint8(x.zero_point), "", shift
        )
        if x.precise_rows:
            first_error = self.Neg(self.Shape(x.precise_rows, end=1))
            errors = self.Div(self.Sub(self.Slice(y, first_error, [2**62]), shift), float(_RESIDUAL_GAIN))
            y = self.ScatterND(self.Slice(y, [0], first_error), x.precise_rows, errors, reduction="add")
        return self.Add(self.Mul(y, self.Unsqueeze(x.scale, [1])), bias) if has_row_scales else y

    def save(self, output: Value, path: Path) -> None:
        """Write the large constants to a file beside `path`, which can be memory-mapped, then the graph."""
        weights = path.with_suffix(".weights")
        with atomically(weights) as partial, partial.open("wb") as file:
            for constant in self._constants:
                if len(constant.raw_data) > 2**12:
                    file.write(bytes(-file.tell() % 64))  # Align the constant to 64 bytes.
                    offset, length = file.tell(), file.write(constant.raw_data)
                    onnx.external_data_helper.set_external_data(constant, weights.name, offset, length)
                    constant.ClearField("raw_data")
        outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, path.stem, [self._input], outputs, self._constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        with atomically(path) as partial:
            partial.write_bytes(
                helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
            )
