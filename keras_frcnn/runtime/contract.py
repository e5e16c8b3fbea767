"""What an export holds beside its graph, and the form of its boxes."""

import dataclasses
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_frcnn.config import ImageConfig, from_dict
from keras_frcnn.detections import Found, check_threshold
from keras_frcnn.errors import InputError
from keras_frcnn.provenance import Provenance
from keras_frcnn.tiling import ScaledPredictor

DESCRIPTION_FILE = "keras_frcnn.json"
CHECKSUM_FILE = "graph.crc32"  # In a TFLite file.
# From (xmin, ymin, xmax, ymax) to the (ymin, xmin, ymax, xmax) that clients expect, and back.
SWAP_AXES = [1, 0, 3, 2]
# A TFLite or ONNX file adds this to its count where the photo had more objects than the file has room for.
CROWDED = 0.25
_FORMAT_VERSION = 2


@dataclass(frozen=True)
class ExportDescription:
    """What `detect` needs to know about an export. It travels inside, as JSON.

    A new field needs a default, which older files then get.
    """

    classes: tuple[str, ...]
    display_threshold: float
    image: ImageConfig
    score_floor: float | None = None  # Format 1 has it in the graph alone.
    provenance: dict[str, str] | None = None  # With nothing that identifies a training photo.

    def to_json(self) -> str:
        return json.dumps({"format_version": _FORMAT_VERSION, **dataclasses.asdict(self)}, indent=2)

    @classmethod
    def from_json(cls, text: bytes, export: str | Path) -> ExportDescription:
        """`export` is named in errors."""
        try:
            fields = dict(json.loads(text))
            if fields.pop("format_version") <= _FORMAT_VERSION:
                description = from_dict(cls, fields)
                description._check()
                return description
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{export}: its {DESCRIPTION_FILE} is damaged ({cause})") from None
        raise InputError(f"{export} was exported by a newer keras_frcnn. Upgrade the package to run it.")

    def _check(self) -> None:
        if not isinstance(self.classes, tuple) or {type(name) for name in self.classes} != {str}:
            raise ValueError("the classes are no list of names")
        for score in (self.display_threshold, self.score_floor or 0):
            check_threshold(score)
        self.image.resized(1, 1)


class ExportedPredictor(ScaledPredictor):
    """What all exports share. None returns a score at or below its `score_floor`."""

    def __init__(self, description: ExportDescription, score_floor: float) -> None:
        self.image_config = description.image
        self.provenance = Provenance.from_json(description.provenance)
        self.classes = description.classes
        self.display_threshold = description.display_threshold
        self.score_floor = float(str(np.float32(score_floor)))  # As it was typed: 0.7, not 0.699999988.


def graph_checksum(graph: bytes) -> bytes:
    return b"%08x" % zlib.crc32(graph)


def in_pixels(boxes: np.ndarray, height: float, width: float) -> np.ndarray:
    """An export's boxes, which run from 0 to 1, in this package's form."""
    return boxes[:, SWAP_AXES] * np.array([width, height, width, height], np.float32)


def used_rows(count: float, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> Found:
    """One image's outputs without the unused slots."""
    used = slice(int(count))
    return Found(boxes[used], scores[used], labels[used].astype(np.int32))
