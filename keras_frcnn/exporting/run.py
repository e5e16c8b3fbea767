"""Writes an export, checks it, and only then gives it its name."""

import contextlib
import errno
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from keras_frcnn.data.dataset import Dataset
from keras_frcnn.detections import Predictor
from keras_frcnn.errors import InputError
from keras_frcnn.exporting import checks, tflite
from keras_frcnn.exporting.accuracy import Accuracy, choose_images, measure, read_all
from keras_frcnn.exporting.checks import Agreement, Reference
from keras_frcnn.exporting.graph import describe, fold_norms, inference_copy
from keras_frcnn.exporting.int8_share import Int8Share, int8_share
from keras_frcnn.exporting.lite_graph import LiteGraph
from keras_frcnn.exporting.quantization import INT8_PEAK, ONNX_PEAK, to_float16, to_int8
from keras_frcnn.exporting.saved_model import versions, write_saved_model
from keras_frcnn.exporting.served_detector import ServedDetector
from keras_frcnn.exporting.settings import check_settings, file_format
from keras_frcnn.files import atomic_path
from keras_frcnn.models import FasterRCNN, load_model
from keras_frcnn.runtime.contract import ExportDescription
from keras_frcnn.runtime.fixed_size import FixedSizeDetector, fit
from keras_frcnn.runtime.lite_detector import LiteDetector
from keras_frcnn.runtime.onnx_detector import OnnxDetector

logger = logging.getLogger(__name__)

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_Write = Callable[[float], FixedSizeDetector]  # Writes the file with this score floor, and opens it.


@dataclass(frozen=True)
class ExportReport:
    """What `export` wrote and how it did in its check. As text, it is what the command prints."""

    path: Path  # The file, or the new version's folder.
    form: str
    size_in_bytes: int
    agreement: Agreement | None  # None for int8, which is judged by its accuracy.
    accuracy: Accuracy | None  # None without data.
    int8: Int8Share | None = None  # What computes in int8, and what stayed in float32.

    def __str__(self) -> str:
        written = f"Wrote {self.path}: {self.form}, {self.size_in_bytes / 1e6:.1f} MB."
        return "\n".join(str(line) for line in (written, self.int8, self.agreement, self.accuracy) if line)


def export(
    model: FasterRCNN | str | Path,
    path: str | Path,
    *,
    int8: bool = False,
    float16: bool = False,
    data: Dataset | str | Path | None = None,
    split: str | None = None,
    images: str | Path | None = None,
    size: int | tuple[int, int] | None = None,
    threshold: float | None = None,
) -> ExportReport:
    """Writes a `.tflite` or `.onnx` file or, for any other `path`, the next version in a TF Serving folder.

    An export that does not find what the model finds raises `ExportError`, and replaces nothing.

        export(model, "serving/cells")
        print(export("cells.keras", "cells.tflite", int8=True, data="BCCD"))

    Args:
        model: A model, a `.keras` file, the folder that `train` wrote, or a zoo model's name.
        path: Where to write. Only an earlier export is ever replaced.
        int8: Quantizes a TFLite or ONNX file's convolutions and dense layers. It needs `data`.
        float16: Stores a TFLite file's weights in half the room.
        data: Labelled photos, as for `train`. The training split sets int8's ranges, and the validation
            split measures the accuracy that any export loses.
        split: The split of `data` that sets int8's ranges, if not the training split.
        images: The folder of the photos, where they cannot be found from `data`.
        size: The height and width of a file's input. The graph resizes that as the model would.
        threshold: The lowest score that leaves the graph. By default the model's own low floor.
    """
    path, size = Path(path), (size, size) if isinstance(size, int) else size
    check_settings(path, int8, float16, data is not None, size, threshold)
    if data is None and (split is not None or images is not None):
        raise InputError("--split and --images say where to look in --data, which was not given")
    source = _keras_model(model)
    floor = source.config.output.score_floor if threshold is None else threshold
    train, validation = (None, None) if data is None else choose_images(source, data, split, images)
    size = size or tflite.default_size(source.config.image)
    if (seen_at := source.input_size(*size)) != tuple(size):
        logger.info(
            "The file takes %dx%d images, and resizes them to the %dx%d that the model works at.",
            *size,
            *seen_at,
        )
    if source.config.image.tiles and (tile := source.config.image.photo_size):
        logger.info(
            "The model works on tiles of %dx%d pixels. `detect` cuts them; a client of your own must too.",
            *tile,
        )
    if not file_format(path):
        path /= str(max(versions(path), default=0) + 1)

    # A GPU rounds float32 products to TF32, which moves the reference by more than the check allows.
    with tf.device("CPU:0"), _naming_write_errors(path), atomic_path(path) as partial:
        copy = inference_copy(source)
        reference = Reference(copy, size)
        before = validation and measure(copy, validation, floor, "Keras")
        fold_norms(copy)
        if file_format(path):
            precision = "int8" if int8 else "float16" if float16 else "float32"
            form = f"{file_format(path)} in {precision}, input {size[0]}x{size[1]}"
            written, agreement, share = _write_file(
                copy, floor, reference, partial, float16, train if int8 else None
            )
        else:
            form = "SavedModel for TF Serving"
            (written, agreement), share = _write_served(copy, floor, reference, partial), None
        accuracy = None
        if validation and before:
            accuracy = Accuracy(
                len(validation), validation.split, before, measure(written, validation, floor, "the export")
            )
            accuracy.require_sound()
        del written  # Windows cannot rename a file that is open.
    size_in_bytes = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
    return ExportReport(path, form, size_in_bytes, agreement, accuracy, share)


@contextlib.contextmanager
def _naming_write_errors(path: Path) -> Iterator[None]:
    """TensorFlow reports a full disk as an error of its own, in many lines. Python's names no file."""
    try:
        yield
    except (OSError, tf.errors.OpError) as error:
        code = next((code for code in _NO_ROOM if os.strerror(code) in str(error)), None)
        if code is None:
            raise
        raise OSError(code, os.strerror(code), str(path)) from None


def _keras_model(model: FasterRCNN | str | Path) -> FasterRCNN:
    if isinstance(model, FasterRCNN):
        return model
    if not isinstance(model, str | Path) or file_format(Path(model)) or versions(Path(model)):
        raise InputError(f"Exports are made from a Faster R-CNN or its .keras file, and {model} is neither")
    return load_model(model)


def _write_served(
    model: FasterRCNN, floor: float, reference: Reference, folder: Path
) -> tuple[Predictor, Agreement]:
    write_saved_model(model, floor, tf.constant(reference.photos[0]), folder)
    served = ServedDetector(folder)
    reference.require_same(served.find_untiled, checks.FLOAT32, floor)
    served.module.score_floor.assign(0.0)
    reference.require_same(served.find_untiled, checks.FLOAT32)
    return served, reference.require_same(served.find_through_decoder, checks.FLOAT32)


def _write_file(
    model: FasterRCNN,
    floor: float,
    reference: Reference,
    path: Path,
    float16: bool,
    calibration: Dataset | None,
) -> tuple[Predictor, Agreement | None, Int8Share | None]:
    graph, description = tflite.convert(model, reference.size), describe(model, floor)
    writer, peak = (_onnx_writer, ONNX_PEAK) if file_format(path) == "ONNX" else (_lite_writer, INT8_PEAK)
    write, tolerance = writer(graph, description, path), checks.FLOAT32
    agreement = reference.require_same(write(0.0).find_untiled, tolerance)
    if calibration:
        photos = read_all(model, calibration, "Calibrating")
        to_int8(graph, (fit(photo, reference.size, description.image) for photo in photos), peak)
        return writer(graph, description, path)(floor), None, int8_share(graph)
    if float16:
        to_float16(graph)
        tolerance = checks.FLOAT16
        agreement = reference.require_same(write(0.0).find_untiled, tolerance)
    written = write(floor)
    reference.require_same(written.find_untiled, tolerance, floor)
    return written, agreement, None


def _lite_writer(graph: LiteGraph, description: ExportDescription, path: Path) -> _Write:
    def write(floor: float) -> LiteDetector:
        tflite.set_score_floor(graph, floor)
        tflite.write_tflite(graph, description, path)
        return LiteDetector(path)

    return write


def _onnx_writer(graph: LiteGraph, description: ExportDescription, path: Path) -> _Write:
    from keras_frcnn.exporting import onnx_file  # It needs an extra.

    converted = onnx_file.convert(graph)

    def write(floor: float) -> OnnxDetector:
        onnx_file.write_onnx(converted, floor, description, path)
        return OnnxDetector(path)

    return write
