"""From a model to a TFLite graph, and from that to a file with labels and metadata."""

import re
import zipfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from keras_frcnn.config import ImageConfig
from keras_frcnn.errors import InputError
from keras_frcnn.exporting.graph import detect
from keras_frcnn.exporting.lite_graph import LiteGraph
from keras_frcnn.exporting.metadata import LABEL_FILE, OUTPUT_NAMES, detector_metadata
from keras_frcnn.models import FasterRCNN
from keras_frcnn.runtime.contract import (
    CHECKSUM_FILE,
    CROWDED,
    DESCRIPTION_FILE,
    ExportDescription,
    graph_checksum,
)

FLOOR = "score_floor"


def default_size(config: ImageConfig) -> tuple[int, int]:
    """The model's own size or, if it keeps the aspect ratio, what it makes of a 4:3 landscape photo."""
    return config.resized(3 * config.size[0], 4 * config.size[0])


def convert(model: FasterRCNN, size: tuple[int, int]) -> LiteGraph:
    """The float32 graph of an `inference_copy` for one input size, in built-in ops."""

    # The floor goes in as a second input, which the converter can neither fold away nor merge with another 0.
    def run(image: tf.Tensor, floor: tf.Tensor) -> tuple[tf.Tensor, ...]:
        model.final_nms.score_floor = floor
        found = detect(model, image)
        labels, count = (tf.cast(found[name], tf.float32) for name in ("labels", "num_detections"))
        if "is_crowded" in found:  # MediaPipe allows no fifth output, and every client cuts a fraction off.
            count += CROWDED * tf.cast(found["is_crowded"], tf.float32)
        # Clients may look up the unused slots' labels too.
        return found["boxes"], tf.nn.relu(labels), found["confidence"], count

    model.exported_as = "tflite"
    traced = tf.function(run, autograph=False).get_concrete_function(
        tf.TensorSpec([1, *size, 3], name="image"), tf.TensorSpec([], name=FLOOR)
    )
    model.final_nms.score_floor = model.config.output.score_floor
    converter = tf.lite.TFLiteConverter([traced])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    try:
        content = converter.convert()
    except Exception as error:  # The converter's own class of error has no public name.
        missing = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error)))))
        if not missing:
            raise
        raise InputError(
            f"The model's trunk needs ops that TFLite does not have built in: {missing}."
        ) from None
    if schema.Model.GetRootAs(content).SubgraphsLength() != 1:
        raise InputError("The model's trunk holds a loop or a branch, which MediaPipe cannot run.")
    graph = LiteGraph(content)
    graph.subgraph.inputs = [tensor for tensor in graph.subgraph.inputs if tensor != graph.named(FLOOR)]
    set_score_floor(graph, 0.0)
    return graph


def set_score_floor(graph: LiteGraph, floor: float) -> None:
    graph.tensors[graph.named(FLOOR)].buffer = graph.add_buffer(np.array(floor, np.float32))


def with_floor_as_input(graph: LiteGraph) -> bytes:
    """The graph for another converter, which would fold a constant floor away."""
    _name_tensors(graph)
    opened = LiteGraph(graph.to_bytes())
    floor = opened.named(FLOOR)
    opened.tensors[floor].buffer = 0
    opened.subgraph.inputs = [*opened.subgraph.inputs, floor]
    return opened.to_bytes()


def write_tflite(graph: LiteGraph, description: ExportDescription, path: Path) -> None:
    _name_tensors(graph)
    entry = schema.MetadataT()
    entry.name, entry.buffer = (
        b"TFLITE_METADATA",
        graph.add_buffer(np.frombuffer(detector_metadata(), np.uint8)),
    )
    # The converter's figure holds after quantizing too, which adds only operators older than our GATHER.
    graph.model.metadata = [
        entry,
        *(each for each in graph.model.metadata if each.name == b"min_runtime_version"),
    ]
    content = graph.to_bytes()
    path.write_bytes(content)
    labels = "".join(" ".join(name.splitlines()) + "\n" for name in description.classes)
    with zipfile.ZipFile(path, "a") as packed:  # Stored, since MediaPipe reads them in place.
        packed.writestr(zipfile.ZipInfo(LABEL_FILE), labels)
        packed.writestr(zipfile.ZipInfo(DESCRIPTION_FILE), description.to_json())
        packed.writestr(zipfile.ZipInfo(CHECKSUM_FILE), graph_checksum(content))


def _name_tensors(graph: LiteGraph) -> None:
    """Names the inputs and outputs, also in a signature. The converter's names for the rest are very long."""
    floor = graph.named(FLOOR)
    for index, tensor in enumerate(graph.tensors):
        tensor.name = (FLOOR if index == floor else str(index)).encode()

    def named(name: str, tensor: int) -> schema.TensorMapT:
        entry = schema.TensorMapT()
        graph.tensors[tensor].name, entry.name, entry.tensorIndex = name, name.replace(" ", "_"), int(tensor)
        return entry

    signature = schema.SignatureDefT()
    signature.signatureKey = "serving_default"
    signature.inputs = [named("image", graph.subgraph.inputs[0])]
    signature.outputs = list(map(named, OUTPUT_NAMES, graph.subgraph.outputs, strict=True))
    graph.model.signatureDefs = [signature]
