"""The TFLite metadata that MediaPipe and the Task library read.

Neither has a writer that still installs, so the tables are built here. Their fields are numbered as in
TFLite's `metadata_schema.fbs`, and the tests read them back with MediaPipe's copy of that schema.
"""

from typing import Any

import flatbuffers
import numpy as np

from keras_frcnn import __version__

LABEL_FILE = "labels.txt"
OUTPUT_NAMES = ("location", "category", "score", "number of detections")

Table = dict[int, Any]
_FEATURE, _IMAGE, _BOUNDING_BOX = map(np.uint8, (1, 2, 3))
_RGB = _BOUNDARIES = _NORMALIZATION = np.uint8(1)
_TENSOR_VALUE_LABELS = np.uint8(3)


def detector_metadata() -> bytes:
    """Describes RGB input from 0 to 255, the four outputs in `OUTPUT_NAMES`' order, and the label file."""
    image = _tensor("image", "RGB from 0 to 255.", {0: _IMAGE, 1: {0: _RGB}})
    image[4] = [{0: _NORMALIZATION, 1: {0: np.zeros(1, np.float32), 1: np.ones(1, np.float32)}}]
    image[5] = {0: np.full(1, 255, np.float32), 1: np.zeros(1, np.float32)}  # The highest and lowest value.

    on_last_axis = {2: {0: np.int32(2), 1: np.int32(2)}}
    corners = {0: _BOUNDING_BOX, 1: {0: np.array([1, 0, 3, 2], np.uint32), 1: _BOUNDARIES}}
    feature = {0: _FEATURE, 1: {}}
    location, category, score, count = OUTPUT_NAMES
    outputs = [
        _tensor(location, "ymin, xmin, ymax, xmax from 0 to 1.", corners | on_last_axis),
        _tensor(category, "The line of the label file, from 0.", feature | on_last_axis)
        | {6: [{0: LABEL_FILE, 2: _TENSOR_VALUE_LABELS}]},
        _tensor(score, "From 0 to 1, best first.", feature | on_last_axis),
        _tensor(count, "How many rows are in use.", feature),
    ]
    subgraph = {2: [image], 3: outputs, 8: [{0: "detection_result", 1: [location, category, score]}]}
    model = {0: "Faster R-CNN", 1: f"Exported by keras_frcnn {__version__}.", 3: [subgraph], 7: "1.2.0"}

    builder = flatbuffers.Builder()
    builder.Finish(_pack(builder, model), file_identifier=b"M001")
    return bytes(builder.Output())


def _tensor(name: str, description: str, content: Table) -> Table:
    return {0: name, 1: description, 3: content}


def _pack(builder: flatbuffers.Builder, value: str | np.ndarray | list | Table) -> int:
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_pack(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    children = {
        slot: _pack(builder, item) for slot, item in value.items() if not isinstance(item, np.integer)
    }
    builder.StartObject(max(value, default=-1) + 1)
    for slot, item in value.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        else:
            (builder.PrependUint8Slot if item.itemsize == 1 else builder.PrependInt32Slot)(slot, int(item), 0)
    return builder.EndObject()
