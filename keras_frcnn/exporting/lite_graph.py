"""A converted TFLite graph, open for editing."""

import copy
from collections.abc import Sequence

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

Op = schema.BuiltinOperator
type Operator = schema.OperatorT
_TYPES = {
    np.dtype(np.float32): schema.TensorType.FLOAT32,
    np.dtype(np.float16): schema.TensorType.FLOAT16,
    np.dtype(np.int32): schema.TensorType.INT32,
    np.dtype(np.int8): schema.TensorType.INT8,
}
_DTYPES = {code: dtype for dtype, code in _TYPES.items()}


class LiteGraph:
    """LiteRT's own objects for a file with one subgraph. Tensors go by their index."""

    def __init__(self, content: bytes) -> None:
        self.model = schema.ModelT.InitFromPackedBuf(content)
        (self.subgraph,) = self.model.subgraphs
        self.tensors = self.subgraph.tensors
        for operator in self.operators:
            operator.inputs, operator.outputs = operator.inputs.tolist(), operator.outputs.tolist()

    @property
    def operators(self) -> list[Operator]:
        return self.subgraph.operators

    def kind(self, operator: Operator) -> int:
        code = self.model.operatorCodes[operator.opcodeIndex]
        return max(code.builtinCode, code.deprecatedBuiltinCode)

    def find(self, *kinds: int) -> list[Operator]:
        return [operator for operator in self.operators if self.kind(operator) in kinds]

    def named(self, name: str) -> int:
        return [tensor.name for tensor in self.tensors].index(name.encode())

    def is_constant(self, tensor: int) -> bool:
        return self.model.buffers[self.tensors[tensor].buffer].data is not None

    def constant(self, tensor: int) -> np.ndarray:
        held = self.tensors[tensor]
        return self.model.buffers[held.buffer].data.view(_DTYPES[held.type]).reshape(held.shape)

    def has_kernel(self, operator: Operator) -> bool:
        is_layer = self.kind(operator) in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)
        return is_layer and self.is_constant(operator.inputs[1])

    def sources(self, operator: Operator) -> list[int]:
        """The inputs of a layer, a sum, a padding, a pooling or a resizing that carry features."""
        return operator.inputs[: 2 if self.kind(operator) == Op.ADD else 1]

    def weights(self, operator: Operator) -> tuple[np.ndarray, np.ndarray]:
        """Any layer's kernel as [outputs, taps, inputs to each], and its bias."""
        kernel = self.constant(operator.inputs[1])
        if self.kind(operator) == Op.DEPTHWISE_CONV_2D:
            kernel = kernel.swapaxes(0, 3)
        has_bias = operator.inputs[2] >= 0
        bias = self.constant(operator.inputs[2]) if has_bias else np.zeros(len(kernel), np.float32)
        return kernel.reshape(len(kernel), -1, kernel.shape[-1]), bias

    def set_weights(self, operator: Operator, kernel: np.ndarray, bias: np.ndarray) -> None:
        """Takes the form that `weights` gives. Other layers that shared the old weights keep them."""
        if self.kind(operator) == Op.DEPTHWISE_CONV_2D:
            kernel = kernel.swapaxes(0, 2)
        kernel = kernel.reshape(self.tensors[operator.inputs[1]].shape)
        operator.inputs[1:] = self.add_constant(kernel), self.add_constant(bias)

    def add_buffer(self, content: np.ndarray) -> int:
        buffer = schema.BufferT()
        buffer.data = np.ascontiguousarray(content).reshape(-1).view(np.uint8)
        self.model.buffers.append(buffer)
        return len(self.model.buffers) - 1

    def add_tensor(self, shape: Sequence[int], dtype: type | np.dtype) -> int:
        tensor = schema.TensorT()
        tensor.shape, tensor.type, tensor.hasRank = np.array(shape, np.int32), _TYPES[np.dtype(dtype)], True
        tensor.name = str(len(self.tensors))
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add_constant(self, values: np.ndarray) -> int:
        tensor = self.add_tensor(values.shape, values.dtype)
        self.tensors[tensor].buffer = self.add_buffer(values)
        return tensor

    def code(self, kind: int, version: int) -> int:
        """The index of an operator code. Its version tells an old runtime what it cannot run."""
        codes = self.model.operatorCodes
        for index, code in enumerate(codes):
            if (code.builtinCode, code.version) == (kind, version):
                return index
        code = schema.OperatorCodeT()
        code.builtinCode, code.version = kind, version
        code.deprecatedBuiltinCode = min(kind, Op.PLACEHOLDER_FOR_GREATER_OP_CODES)
        codes.append(code)
        return len(codes) - 1

    def conversion(self, kind: int, version: int, source: int, target: int) -> Operator:
        """An operator with no options, such as QUANTIZE, for the caller to put in its place."""
        operator = schema.OperatorT()
        operator.opcodeIndex, operator.inputs, operator.outputs = self.code(kind, version), [source], [target]
        return operator

    def to_bytes(self, outputs: Sequence[int] | None = None) -> bytes:
        """The file, without what editing left unused; optionally with other outputs."""
        model = copy.copy(self.model)
        subgraph = copy.copy(self.subgraph)
        model.subgraphs = [subgraph]
        model.signatureDefs, model.metadata = copy.deepcopy((model.signatureDefs or [], model.metadata or []))
        if outputs is not None:
            subgraph.outputs, model.signatureDefs = outputs, []
        subgraph.operators = [copy.copy(operator) for operator in self.operators]
        users = [subgraph, *subgraph.operators]
        tensors = sorted({int(tensor) for user in users for tensor in (*user.inputs, *user.outputs)} - {-1})
        places = {old: new for new, old in enumerate(tensors)} | {-1: -1}
        for user in users:
            user.inputs, user.outputs = ([places[at] for at in side] for side in (user.inputs, user.outputs))
        for signature in model.signatureDefs:
            for entry in (*signature.inputs, *signature.outputs):
                entry.tensorIndex = places[entry.tensorIndex]
        subgraph.tensors = [copy.copy(self.tensors[tensor]) for tensor in tensors]

        holders = [*subgraph.tensors, *model.metadata]
        filled = sorted({each.buffer for each in holders if model.buffers[each.buffer].data is not None})
        places = {old: new for new, old in enumerate(filled, start=1)}  # Buffer 0 stands for none.
        for holder in holders:
            holder.buffer = places.get(holder.buffer, 0)
        model.buffers = [schema.BufferT(), *(_AlignedBuffer(model.buffers[at].data) for at in filled)]

        builder = flatbuffers.Builder(sum(self.model.buffers[at].data.size for at in filled) + 2**21)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(memoryview(builder.Bytes)[builder.Head() :])


class _AlignedBuffer(schema.BufferT):
    """The schema asks for 16-byte alignment, which vector kernels rely on; its Python code forgets that."""

    def __init__(self, data: np.ndarray) -> None:
        super().__init__()
        self.data = data

    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(16, self.data.size)
        return super().Pack(builder)
