"""float16 weights, and int8 weights and activations, for the convolutions and dense layers alone.

TensorFlow's converter would round anchors and coordinates too, which int8 does not survive and float16
shifts by a pixel. The scheme is TFLite's own: weights symmetric for each channel, activations with a scale
and a zero point for each tensor.
"""

from collections.abc import Iterable

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from keras_frcnn.exporting.calibration import Seen, observe
from keras_frcnn.exporting.dense_layers import to_convolutions
from keras_frcnn.exporting.equalization import equalize
from keras_frcnn.exporting.lite_graph import LiteGraph, Op, Operator
from keras_frcnn.exporting.per_token import transformer_layers

# Operators, with the version that first ran them in int8 with a scale for each channel.
_WEIGHTED = {Op.CONV_2D: 3, Op.DEPTHWISE_CONV_2D: 3, Op.FULLY_CONNECTED: 12}
_KEEP_SCALE = {Op.PAD: 2, Op.MAX_POOL_2D: 2, Op.RESIZE_BILINEAR: 3, Op.RESIZE_NEAREST_NEIGHBOR: 3}
_VERSIONS = _WEIGHTED | _KEEP_SCALE | {Op.ADD: 2}
_FLOAT_IN_AND_OUT = 5  # The version of CONV_2D that rounds its input itself.
INT8_PEAK = 127
# On x86 without VNNI, ONNX's engines add two products in 16 bits. Larger weights would overflow those.
ONNX_PEAK = 64


def to_float16(graph: LiteGraph) -> None:
    """Stores the kernels in half the room; the runtime widens them when it loads."""
    widening = []
    for kernel in sorted({operator.inputs[1] for operator in graph.operators if graph.has_kernel(operator)}):
        values = graph.constant(kernel)
        if np.abs(values).max() <= np.finfo(np.float16).max:
            half = graph.add_constant(values.astype(np.float16))
            graph.tensors[kernel].buffer = 0
            widening.append(graph.conversion(Op.DEQUANTIZE, 3, half, kernel))
    graph.operators[:0] = widening


def to_int8(graph: LiteGraph, inputs: Iterable[np.ndarray], peak: int = INT8_PEAK) -> None:
    """Quantizes the layers and what joins them, with ranges taken from these [H, W, 3] inputs.

    No weight passes `peak`, except in depthwise layers, whose products are added in 32 bits everywhere.
    """
    chosen, per_token = _int8_operators(graph), transformer_layers(graph)
    if per_token:  # The last dense layers can follow, since this way their outputs stay float.
        per_token += [each for each in _last_dense_layers(graph) if each not in per_token]
    to_convolutions(graph, [each for each in chosen if graph.kind(each) == Op.FULLY_CONNECTED])
    to_convolutions(graph, per_token, per_token=True)
    tensors = {tensor for each in chosen for tensor in (*graph.sources(each), *each.outputs)}
    seen = observe(graph, sorted(tensors | {each.inputs[0] for each in per_token}), inputs)
    equalize(graph, chosen, seen)
    for layer in per_token:
        _round_weights(graph, layer, None, seen[layer.inputs[0]].mean.mean(axis=0), peak)
        layer.opcodeIndex = graph.code(Op.CONV_2D, _FLOAT_IN_AND_OUT)
    _rewrite(graph, chosen, seen, peak)


def _int8_operators(graph: LiteGraph) -> list[Operator]:
    """Those with int8 inputs and outputs: layers, and the padding, pooling, resizing and sums of theirs."""
    chosen: list[Operator] = []
    made: set[int] = set()
    left_out = transformer_layers(graph) + _last_dense_layers(graph)
    layer_inputs = {
        each.inputs[0] for each in graph.operators if graph.has_kernel(each) and each not in left_out
    }
    for operator in graph.find(*_VERSIONS):
        if operator in left_out:
            continue
        joins_layers = graph.kind(operator) not in _WEIGHTED and made.issuperset(graph.sources(operator))
        # XNNPACK merges a padding into the layer after it, but only if both are in int8.
        pads_for_layer = graph.kind(operator) == Op.PAD and operator.outputs[0] in layer_inputs
        if joins_layers or pads_for_layer or graph.has_kernel(operator):
            chosen.append(operator)
            made.update(operator.outputs)
    return chosen


def _last_dense_layers(graph: LiteGraph) -> list[Operator]:
    """After long training, absent classes get logits of -1,000, and 256 steps are too few for the rest."""
    layer_inputs = {operator.inputs[0] for operator in graph.operators if graph.has_kernel(operator)}
    dense = filter(graph.has_kernel, graph.find(Op.FULLY_CONNECTED))
    return [operator for operator in dense if operator.outputs[0] not in layer_inputs]


def _rewrite(graph: LiteGraph, chosen: list[Operator], seen: dict[int, Seen], peak: int) -> None:
    """Gives the chosen operators int8 tensors, with conversions where they meet the others."""
    read_as_float = {tensor for each in graph.operators if each not in chosen for tensor in each.inputs}
    read_as_float.update(graph.subgraph.outputs)
    twins: dict[int, int] = {}  # The int8 form of each float tensor.

    def twin(tensor: int, quantization: schema.QuantizationParametersT | None = None) -> int:
        twins[tensor] = graph.add_tensor(graph.tensors[tensor].shape, np.int8)
        graph.tensors[twins[tensor]].quantization = quantization or _covering(seen[tensor])
        return twins[tensor]

    operators = []
    for operator in graph.operators:
        if operator not in chosen:
            operators.append(operator)
            continue
        kind, sources, (output,) = graph.kind(operator), graph.sources(operator), operator.outputs
        for place, source in enumerate(sources):
            if source not in twins:
                operators.append(graph.conversion(Op.QUANTIZE, 2, source, twin(source)))
            operator.inputs[place] = twins[source]
        incoming = graph.tensors[operator.inputs[0]].quantization
        if kind in _WEIGHTED:
            _round_weights(graph, operator, incoming.scale[0], seen[sources[0]].mean.mean(axis=0), peak)
        operator.outputs = [twin(output, incoming if kind in _KEEP_SCALE else None)]
        operator.opcodeIndex = graph.code(kind, _VERSIONS[kind])
        operators.append(operator)
        if output in read_as_float:
            operators.append(graph.conversion(Op.DEQUANTIZE, 2, twins[output], output))
    graph.subgraph.operators = operators


def _covering(seen: Seen) -> schema.QuantizationParametersT:
    """256 steps over all that was seen, with 0 on one of them. Cutting peaks would cut the objects."""
    low, high = min(seen.low.min(), 0), max(seen.high.max(), 0)
    scale = max(high - low, 1e-6) / 255
    return _parameters(np.array([scale]), round(-128 - low / scale))


def _round_weights(
    graph: LiteGraph, operator: Operator, input_scale: float | None, input_mean: np.ndarray, peak: int
) -> None:
    """With no `input_scale`, the input is float, and so the bias stays."""
    kernel, bias = graph.weights(operator)
    depthwise = graph.kind(operator) == Op.DEPTHWISE_CONV_2D
    scales = (np.abs(kernel).max(axis=(1, 2)) / (INT8_PEAK if depthwise else peak)).clip(1e-9)
    if input_scale:  # A nearly dead channel gets a coarser scale, or its bias would overflow 32 bits.
        scales = np.maximum(scales, np.abs(bias) / input_scale / 2**29)
    rounded = np.round(kernel / scales[:, None, None])
    # Rounding moves each channel's mean, and the bias moves it back (Nagel et al., 2019).
    error = (rounded * scales[:, None, None] - kernel).sum(axis=1)
    means = input_mean.reshape(-1, error.shape[1])  # A row for each group of inputs.
    bias = bias - (error * means.repeat(len(bias) // len(means), axis=0)).sum(axis=1)
    if input_scale:
        bias = np.round(bias / (scales * input_scale)).astype(np.int32)
    graph.set_weights(operator, rounded.astype(np.int8), bias)
    graph.tensors[operator.inputs[1]].quantization = _parameters(scales, axis=3 if depthwise else 0)
    if input_scale:
        graph.tensors[operator.inputs[2]].quantization = _parameters(scales * input_scale)


def _parameters(scales: np.ndarray, zero_point: int = 0, axis: int = 0) -> schema.QuantizationParametersT:
    parameters = schema.QuantizationParametersT()
    parameters.scale, parameters.quantizedDimension = scales.astype(np.float32), axis
    parameters.zeroPoint = np.full(len(scales), zero_point, np.int64)
    return parameters
