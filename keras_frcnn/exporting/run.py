"""Writes an export, checks it, and only then gives it its name."""

from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from keras_frcnn.exporting import checks, tflite
from keras_frcnn.exporting.graph import describe, inference_copy
from keras_frcnn.exporting.lite_graph import LiteGraph
from keras_frcnn.exporting.saved_model import versions, write_saved_model
from keras_frcnn.exporting.served_detector import ServedDetector
from keras_frcnn.files import atomic_path
from keras_frcnn.models import FasterRCNN, load_model
from keras_frcnn.runtime import LiteDetector


@dataclass(frozen=True)
class ExportReport:
    path: Path
    agreed: int
    compared: int


def export(model: FasterRCNN | str | Path, path: str | Path) -> ExportReport:
    model = model if isinstance(model, FasterRCNN) else load_model(model, compile=False)
    path, floor = Path(path), model.config.output.score_floor
    size = tflite.default_size(model.config.image)
    photos = checks.generated_photos(*size)
    expected = inference_copy(model, 0.0).find(photos)
    copy = inference_copy(model, floor)
    is_lite = path.suffix.lower() == ".tflite"
    path = path if is_lite else path / str(max(versions(path), default=0) + 1)
    with atomic_path(path) as partial:
        if is_lite:
            tflite.write_tflite(LiteGraph(tflite.convert(copy, size)), describe(copy), partial)
        else:
            write_saved_model(copy, partial, tf.constant(photos[0]))
        found = (LiteDetector if is_lite else ServedDetector)(partial).find(photos)
        return ExportReport(path, *checks.require_same(expected, found, checks.FLOAT32, floor))
