"""A small builder of ONNX graphs, in which tensors take Python's arithmetic operators."""

import dataclasses
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Shape = Sequence[int | str]
IR_VERSIONS = {13: 7, 16: 8}  # the oldest that each opset allows; the onnx package's default runs ahead of runtimes


@dataclasses.dataclass(frozen=True)
class Tensor:
    graph: "Graph"
    name: str
    dtype: Any

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Tensor":
        """Apply an operator. A plain number takes this tensor's type, a list is int64, and an array keeps its own."""
        inputs = [
            self.name,
            *(self.graph.tensor(other, np.int64 if kind == "Gather" else self.dtype).name for other in others),
        ]
        name = f"{kind.lower()}_{len(self.graph.nodes)}"
        self.graph.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return Tensor(self.graph, name, dtype or self.dtype)

    def cast(self, dtype: Any) -> "Tensor":
        return self.op("Cast", dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        """For integers this rounds towards zero, as `quotient` does."""
        return self.op("Div", other)

    def __floordiv__(self, other: Any) -> "Tensor":
        return self.op("Sub", self.op("Mod", other)).op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def __rshift__(self, bits: int) -> "Tensor":
        """An arithmetic shift of integers from 0, or of whole numbers that are held exactly in floats."""
        if np.dtype(self.dtype).kind == "f":
            return self.op("Mul", 2.0**-bits).op("Floor")
        return self.op("Div", 1 << bits)

    def as_uint8(self) -> "Tensor":
        """Of integers from 0 to 255.

        OpenVINO fuses a cast with the arithmetic before it, and then does that in floats, where `Div` does not
        truncate. It does not fuse a tensor that is read twice.
        """
        return self.op("Max", self).cast(np.uint8)

    def trimmed(self, axis: int, start: int, end: int, step: int = 1) -> "Tensor":
        """Without `start` entries at the start of an axis, and `end` at its end."""
        return self.op("Slice", [start], [-end or 1 << 30], [axis], [step])


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def tensor(self, value: Any, dtype: Any = np.int64) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, getattr(value, "dtype", np.int64 if isinstance(value, list) else dtype))
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        return Tensor(self, self._constants[key].name, array.dtype)

    def input(self, name: str, dtype: Any, shape: Shape) -> Tensor:
        self._inputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        )
        return Tensor(self, name, dtype)

    def output(self, name: str, tensor: Tensor, shape: Shape) -> None:
        self.nodes.append(helper.make_node("Identity", [tensor.name], [name], name))
        self._outputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), shape)
        )

    def to_bytes(self, opset: int, properties: dict[str, str]) -> bytes:
        model = helper.make_model(
            helper.make_graph(self.nodes, "sparsight", self._inputs, self._outputs, list(self._constants.values())),
            opset_imports=[helper.make_opsetid("", opset)],
            ir_version=IR_VERSIONS[opset],
            producer_name="sparsight",
            producer_version=metadata.version("sparsight"),
        )
        helper.set_model_props(model, properties)
        onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())
