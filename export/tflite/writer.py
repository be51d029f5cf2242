"""A small writer of TensorFlow Lite files, on the schema that LiteRT ships."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.errors import SparsightError

try:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema
except ImportError as error:
    raise SparsightError(
        '--format tflite needs LiteRT; in the folder of Sparsight, run: pip install ".[tflite]"'
    ) from error

SCHEMA_VERSION = 3
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
_VERSIONS = {"CONV_2D": 3, "ADD": 2, "PAD": 2, "SLICE": 2, "RESIZE_NEAREST_NEIGHBOR": 2}  # the first to take int8


def _record(kind: str, **fields: Any) -> Any:
    record = getattr(schema, f"{kind}T")()
    vars(record).update(fields)
    return record


class Writer:
    """Tensors are known by their numbers."""

    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self._buffers = [_record("Buffer")]  # the first is empty, for tensors with no constant value
        self._operators: list[Any] = []
        self._kinds: list[str] = []

    def _add(self, shape: Sequence[int], dtype: Any, scale: ArrayLike | None, zero: int, name: str, buffer: int) -> int:
        tensor = _record("Tensor", shape=list(shape), name=name or f"tensor_{len(self.tensors)}", buffer=buffer)
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scale is not None:
            scales = np.atleast_1d(scale).astype(np.float32)
            zeros = np.full(len(scales), zero, np.int64)
            tensor.quantization = _record("QuantizationParameters", scale=scales, zeroPoint=zeros)
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def variable(self, shape: Sequence[int], scale: float, zero: int, name: str = "") -> int:
        return self._add(shape, np.int8, scale, zero, name, 0)

    def constant(self, values: NDArray[Any], scales: ArrayLike | None = None) -> int:
        self._buffers.append(_record("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        return self._add(values.shape, values.dtype, scales, 0, "", len(self._buffers) - 1)

    def apply(self, kind: str, inputs: Sequence[int], output: int, options: str, **fields: Any) -> int:
        if kind not in self._kinds:
            self._kinds.append(kind)
        operator = _record("Operator", opcodeIndex=self._kinds.index(kind), inputs=list(inputs), outputs=[output])
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
        operator.builtinOptions = _record(options, **fields)
        self._operators.append(operator)
        return output

    def to_bytes(self, inputs: Sequence[int], outputs: Sequence[int], description: str) -> bytes:
        codes = [
            _record("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, version=_VERSIONS[kind])
            for kind in self._kinds
            for code in [getattr(schema.BuiltinOperator, kind)]
        ]
        graph = _record(
            "SubGraph", name="main", tensors=self.tensors, inputs=inputs, outputs=outputs, operators=self._operators
        )
        model = _record("Model", version=SCHEMA_VERSION, operatorCodes=codes, subgraphs=[graph], buffers=self._buffers)
        model.description = description
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
