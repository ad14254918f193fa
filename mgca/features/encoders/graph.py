"""Writing an ONNX graph, with matrix products in float32 or in eight bits."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mgca.io.files import atomically

_CONTRIBUTED = ("MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu")  # ONNX Runtime's own operators
_FINER = 16  # steps of such a remainder to one of its row
Value = str  # the name of a tensor in the graph


class Bytes(NamedTuple):
    """Rows of `(values - zero) * step`, where the step is one number, or has one for each row."""

    values: Value
    zero: int
    step: float | Value
    finer: Value | None = None  # [N, 1]: for these rows, N more at the end hold what rounding left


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

    def _quantized(self, x: Value, step: float | Value, zero: int) -> Value:
        if not isinstance(step, str):
            return self.QuantizeLinear(x, step, np.uint8(zero))
        return self.QuantizeLinear(x, step, self.Expand(np.uint8(zero), self.Shape(step)), axis=0)

    def rounded(self, x: Value, step: float | Value, zero: int, finer: Value) -> Bytes:
        values = self._quantized(x, step, zero)
        own = self.Unsqueeze(self.GatherND(step, finer), [1]) if isinstance(step, str) else step
        exact = self.Add(self.Div(self.GatherND(x, finer), own), float(zero))
        left = self.Sub(exact, self.Cast(self.GatherND(values, finer), to=onnx.TensorProto.FLOAT))
        return Bytes(self.Concat(values, self._quantized(left, 1 / _FINER, zero), axis=0), zero, step, finer)

    def linear(self, x: Value | Bytes, weight: np.ndarray, bias: np.ndarray) -> Value:
        """[rows, inputs] by [inputs, outputs]. For bytes, the weight is rounded too."""
        if not isinstance(x, Bytes):
            return self.Gemm(x, weight, bias)
        whole, step = in_eight_bits(weight)
        scale, shift = (1.0, 0 * bias) if isinstance(x.step, str) else (x.step, bias)
        y = self.MatMulIntegerToFloat(x.values, whole, scale, step, np.uint8(x.zero), "", shift)
        if x.finer:
            extra = self.Neg(self.Shape(x.finer, end=1))
            left = self.Div(self.Sub(self.Slice(y, extra, [2**62]), shift), float(_FINER))
            y = self.ScatterND(self.Slice(y, [0], extra), x.finer, left, reduction="add")
        return self.Add(self.Mul(y, self.Unsqueeze(x.step, [1])), bias) if isinstance(x.step, str) else y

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
