"""Writing an ONNX graph, with matrix products in float32 or in eight bits."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mgca.io.files import atomically

_CONTRIBUTED = ("MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu")  # ONNX Runtime's own operators
Value = str  # the name of a tensor in the graph


class Bytes(NamedTuple):
    """Rows of `(values - zero) * step`, where the step is one number, or a column with one for each row."""

    values: Value
    zero: int
    step: float | Value


def in_eight_bits(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and a step for each column."""
    step = np.abs(weight).max(axis=0).clip(min=1e-20) / 127
    return np.rint(weight / step).astype(np.int8), step


class Graph:
    """From the tensor `input` to one other. `graph.Add(x, y)` adds an operator; arrays become constants."""

    def __init__(self, kind: type, shape: list[int | None]) -> None:
        self._input = helper.make_tensor_value_info(
            "input", helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape
        )
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def _named(self, given: object) -> Value:
        if isinstance(given, str):
            return given
        array = np.asarray(given)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, name := f"c{len(self._constants)}"))
        return name

    def __getattr__(self, operator: str) -> Any:
        def add(*inputs: object, **attributes: Any) -> Value:
            names, out = list(map(self._named, inputs)), f"v{len(self._nodes)}"
            domain = "com.microsoft" * (operator in _CONTRIBUTED)
            self._nodes.append(helper.make_node(operator, names, [out], domain=domain, **attributes))
            return out

        return add

    def rounded(self, x: Value, step: float) -> Bytes:
        return Bytes(self.QuantizeLinear(x, step, np.uint8(128)), 128, step)

    def rounded_by_row(self, x: Value, step: Value, zero: int) -> Bytes:
        """`step` is [rows]."""
        zeros = self.Expand(np.uint8(zero), self.Shape(step))
        return Bytes(self.QuantizeLinear(x, step, zeros, axis=0), zero, self.Unsqueeze(step, [1]))

    def linear(self, x: Value | Bytes, weight: np.ndarray, bias: np.ndarray) -> Value:
        """[rows, inputs] by [inputs, outputs]. For bytes, the weight is rounded too."""
        if not isinstance(x, Bytes):
            return self.Gemm(x, weight, bias)
        (whole, step), zero = in_eight_bits(weight), np.uint8(x.zero)
        if not isinstance(x.step, str):
            return self.MatMulIntegerToFloat(x.values, whole, x.step, step, zero, "", bias)
        return self.Add(self.Mul(self.MatMulIntegerToFloat(x.values, whole, 1.0, step, zero), x.step), bias)

    def save(self, output: Value, path: Path) -> None:
        """The weights go in a file beside it, which is mapped and not parsed. `path` appears last."""
        weights = path.with_suffix(".weights")
        with atomically(weights) as partial, partial.open("wb") as file:
            for constant in (one for one in self._constants if len(one.raw_data) > 2**12):
                file.write(bytes(-file.tell() % 64))
                place = file.tell(), file.write(constant.raw_data)
                onnx.external_data_helper.set_external_data(constant, weights.name, *place)
                constant.ClearField("raw_data")
        outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, path.stem, [self._input], outputs, self._constants)
        versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        with atomically(path) as partial:
            partial.write_bytes(
                helper.make_model(graph, opset_imports=versions, ir_version=10).SerializeToString()
            )
