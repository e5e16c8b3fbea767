"""Holds the int8 export against LiteRT's own quantizers, and against itself with one step left out.

python scripts/benchmark_int8.py mobile_bccd BCCD --split trainval

`litert-quantizer` must be installed. The first 100 photos of a shuffle set the ranges, and others are
scored. "Likeness" is the AP with the float file's own detections as the truth, so it has no label noise.
"""

import argparse
import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from litert_quantizer import Quantizer, recipe

import keras_frcnn as frcnn
from keras_frcnn.data.records import Record
from keras_frcnn.detections import Found
from keras_frcnn.evaluation.coco import average_precision
from keras_frcnn.exporting import quantization
from keras_frcnn.exporting.graph import detect, fold_norms
from keras_frcnn.exporting.lite_graph import LiteGraph
from keras_frcnn.models.saving import copy_model
from keras_frcnn.runtime.contract import in_pixels, used_rows
from keras_frcnn.runtime.fixed_size import fit

CALIBRATED, LIKELY = 100, 0.3
ROUND_WEIGHTS = quantization._round_weights


def round_without_correction(graph, operator, input_scale, input_mean, peak) -> None:
    ROUND_WEIGHTS(graph, operator, input_scale, input_mean=0 * input_mean, peak=peak)


STEPS = {
    "equalization": {"equalize": lambda *_: None},
    "bias correction": {"_round_weights": round_without_correction},
}


def ours(content: bytes, inputs: list[np.ndarray], *left_out: str) -> bytes:
    graph = LiteGraph(content)
    patches = {name: patch for step in left_out for name, patch in STEPS[step].items()}
    with mock.patch.dict(vars(quantization), patches):
        quantization.to_int8(graph, inputs)
    return graph.to_bytes()


def litert_quantizer(content: bytes, inputs: list[np.ndarray], only_our_layers: bool) -> bytes:
    (rule,), graph = recipe.static_wi8_ai8(), LiteGraph(content)
    if only_our_layers:
        names = (graph.tensors[each.outputs[0]].name.decode() for each in quantization._int8_operators(graph))
        rule["regex"] = f"^({'|'.join(names)});?$"
    quantizer = Quantizer(bytearray(graph.to_bytes()), [rule])
    ranges = quantizer.calibrate({"serving_default": [{"image": pixels[None]} for pixels in inputs]})
    return bytes(quantizer.quantize(ranges).quantized_model)


def converter(model: frcnn.FasterRCNN, inputs: list[np.ndarray]) -> bytes:
    copy = copy_model(model)
    fold_norms(copy)
    run = tf.function(lambda image: detect(copy, image), autograph=False)
    lite = tf.lite.TFLiteConverter([run.get_concrete_function(tf.TensorSpec([1, *inputs[0].shape]))])
    lite.optimizations = [tf.lite.Optimize.DEFAULT]
    lite.representative_dataset = lambda: ([pixels[None]] for pixels in inputs)
    return lite.convert()


def find(content: bytes, records: list[Record], prepare: Callable) -> list[Found]:
    interpreter, found = Interpreter(model_content=content), []
    interpreter.allocate_tensors()
    (image,), outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def read(output: dict) -> np.ndarray:
        scale, zero = output["quantization"]
        return (interpreter.get_tensor(output["index"])[0].astype(np.float32) - zero) * (scale or 1)

    for record in records:
        pixels, (scale, zero) = prepare(record), image["quantization"]
        pixels = (pixels / scale + zero).round().clip(-128, 127) if scale else pixels
        interpreter.set_tensor(image["index"], pixels[None].astype(image["dtype"]))
        interpreter.invoke()
        boxes, labels, scores, count = map(read, outputs)
        found.append(used_rows(count, in_pixels(boxes, record.height, record.width), scores, labels.round()))
    return found


def as_truth(record: Record, found: Found) -> Record:
    boxes, _, labels = (column[found.scores > LIKELY] for column in found)
    return dataclasses.replace(record, boxes=boxes, labels=labels, ignore=0 * labels, areas=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--split")
    parser.add_argument("--scored", type=int, default=400, metavar="N", help="the most photos to score")
    arguments = parser.parse_args()
    model = frcnn.load_model(arguments.model)
    data = frcnn.load_dataset(arguments.data, arguments.split).with_classes(model.classes)
    records = [data[index] for index in np.random.default_rng(0).permutation(len(data)).tolist()]
    scored = records[CALIBRATED:][: arguments.scored]
    with tempfile.TemporaryDirectory() as folder:
        content = frcnn.export(model, Path(folder, "float.tflite")).path.read_bytes()

    def prepare(record: Record) -> np.ndarray:
        return fit(model.read(record.image), model.config.image.size, model.config.image)

    inputs = list(map(prepare, records[:CALIBRATED]))
    truth = list(map(as_truth, scored, find(content, scored, prepare), strict=True))
    forms = {
        "float32": lambda: content,
        "ours": lambda: ours(content, inputs),
        **{f"ours without {step}": lambda step=step: ours(content, inputs, step) for step in STEPS},
        "ours without either": lambda: ours(content, inputs, *STEPS),
        "litert-quantizer, our choice of layers": lambda: litert_quantizer(content, inputs, True),
        "litert-quantizer, its own recipe": lambda: litert_quantizer(content, inputs, False),
        "TFLite converter": lambda: converter(model, inputs),
    }
    print(f"{len(scored)} photos")
    for name, make in forms.items():
        try:
            found = find(file := make(), scored, prepare)
        except (RuntimeError, ValueError) as error:
            print(f"{name:40} fails: {str(error).splitlines()[0]}", flush=True)
            continue
        ap, likeness = (average_precision(each, found, len(model.classes))["ap"] for each in (scored, truth))
        print(f"{name:40} {len(file) / 1e6:5.2f} MB  AP {ap:.4f}  likeness {likeness:.4f}", flush=True)


if __name__ == "__main__":
    main()
