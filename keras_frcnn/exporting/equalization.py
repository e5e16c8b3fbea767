"""Rescales channels so that the faint ones keep some of int8's 256 steps.

A tensor has one scale, which its loudest channel sets. Multiplying a channel by a gain in the layers that
write it, and dividing in those that read it, changes nothing in float: ReLU, padding, pooling, resizing and
sums all let a positive factor through (Nagel et al., 2019; Xiao et al., 2023).
"""

from collections.abc import Iterator

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from keras_frcnn.exporting.calibration import Seen
from keras_frcnn.exporting.lite_graph import LiteGraph, Op, Operator

_MOST_GAIN = 16  # A channel that calibration hardly saw may be louder on other photos.
_SCALABLE = schema.ActivationFunctionType.NONE, schema.ActivationFunctionType.RELU


def equalize(graph: LiteGraph, chosen: list[Operator], seen: dict[int, Seen]) -> None:
    """Changes the weights of the chosen operators, and `seen` to match."""
    for group in _groups(graph, chosen):
        writers = [operator for operator in chosen if operator.outputs[0] in group]
        readers = [operator for operator in graph.operators if not group.isdisjoint(operator.inputs)]
        if len(writers) < len(group):  # It begins in float32, where no layer can apply a gain.
            continue
        channels = seen[min(group)].high.shape[1]
        if not all(operator in chosen and _reads_plainly(graph, operator, channels) for operator in readers):
            continue
        if not all(
            getattr(each.builtinOptions, "fusedActivationFunction", 0) in _SCALABLE for each in writers
        ):
            continue
        readers = list(filter(graph.has_kernel, readers))
        gain = _gain(graph, readers, [seen[tensor] for tensor in group])
        for writer in filter(graph.has_kernel, writers):
            kernel, bias = graph.weights(writer)
            graph.set_weights(writer, kernel * gain[:, None, None], bias * gain)
        for reader in readers:
            kernel, bias = graph.weights(reader)
            graph.set_weights(
                reader, kernel / (gain[:, None, None] if _is_depthwise(graph, reader) else gain), bias
            )
        for tensor in group:
            seen[tensor] = Seen(*(values * gain for values in seen[tensor]))


def _groups(graph: LiteGraph, chosen: list[Operator]) -> Iterator[set[int]]:
    """Sets of tensors that operators without weights join, and that must therefore share their gains."""
    groups = {operator.outputs[0]: {operator.outputs[0]} for operator in chosen}
    for operator in chosen:
        if not graph.has_kernel(operator):
            joined = set().union(
                *(groups.get(tensor, {tensor}) for tensor in (*graph.sources(operator), *operator.outputs))
            )
            groups.update(dict.fromkeys(joined, joined))
    return (group for tensor, group in groups.items() if tensor == min(group))


def _reads_plainly(graph: LiteGraph, operator: Operator, channels: int) -> bool:
    """False for grouped convolutions and the like, where channels and weights do not pair up one to one."""
    tensors = (
        [operator.inputs[1]] if graph.has_kernel(operator) else [*graph.sources(operator), *operator.outputs]
    )
    return all(graph.tensors[tensor].shape[-1] == channels for tensor in tensors)


def _gain(graph: LiteGraph, readers: list[Operator], seen: list[Seen]) -> np.ndarray:
    span = _relative(np.max([np.maximum(each.high, -each.low).max(axis=0) for each in seen], axis=0))
    # A depthwise kernel has a scale for each channel, and so takes any gain for free.
    kernels = [graph.weights(reader)[0] for reader in readers if not _is_depthwise(graph, reader)]
    if not kernels:
        return 1 / span
    # Other kernels share a scale across their inputs. The best gain for them is the input's weight, the
    # best for the activations is 1 / span, and the geometric mean splits the error between the two.
    weight = np.max([_input_weights(kernel) for kernel in kernels], axis=0)
    return np.sqrt(_relative(weight) / span)


def _input_weights(kernel: np.ndarray) -> np.ndarray:
    """How much of its rows' ranges each input channel uses."""
    shares = kernel / np.abs(kernel).max(axis=(1, 2), keepdims=True).clip(1e-12)
    return np.sqrt(np.square(shares).mean(axis=(0, 1)))


def _relative(values: np.ndarray) -> np.ndarray:
    return (values / values.max().clip(1e-12)).clip(1 / _MOST_GAIN)


def _is_depthwise(graph: LiteGraph, operator: Operator) -> bool:
    return graph.kind(operator) == Op.DEPTHWISE_CONV_2D
