"""Where a model's time goes in TensorFlow, and how near its arithmetic comes to a plain matrix product's."""

import collections
import math
import tempfile
from pathlib import Path

from benchmark_accuracy import Figures
from measuring import alone, median_ms

import keras_frcnn as frcnn
from speed.job import Job, show

_SIDE = 2048


def show_profile(job: Job, model: Path, exported: Path) -> None:
    show("Profile, float32", alone(_profile, job, model, exported))


def _profile(job: Job, path: Path, exported: Path) -> Figures:
    import tensorflow as tf

    from keras_frcnn.runtime import LiteDetector

    tf.config.threading.set_inter_op_parallelism_threads(1)  # Ops in turn, so that their times add up.
    model, photos = frcnn.load_model(path), [job.test_data()[0].read()] * 5
    model.detect(photos[0])
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            model.find(photos)
        times = op_times(next(Path(folder).rglob("*.xplane.pb")))
    in_layers = sum(
        time for op, time in times.items() if "Conv" in op or ("MatMul" in op and "Sparse" not in op)
    )
    matrix, work = tf.random.normal((_SIDE, _SIDE)), _operations(exported) / 1e6
    return {
        "share_outside_layers": 1 - in_layers / times.total(),
        "gflop": work / 1e3,
        "keras_gflops": work / median_ms(model.detect, photos),
        "tflite_gflops": work / median_ms(LiteDetector(exported).detect, photos),
        "matrix_product_gflops": 2 * _SIDE**3 / 1e6 / median_ms(lambda m: m @ m, [matrix] * 7),
    }


def op_times(trace: Path) -> collections.Counter:
    """Milliseconds for each kind of op. The trace names an op `scope/name:Kind`."""
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    times = collections.Counter()
    for plane in XSpace.FromString(trace.read_bytes()).planes:
        for event in (event for line in plane.lines for event in line.events):
            name, _, kind = plane.event_metadata[event.metadata_id].name.partition(":")
            if name and kind.isidentifier():
                times[kind] += event.duration_ps / 1e9
    return times


def _operations(exported: Path) -> int:
    """The multiplications and additions in a TFLite file's convolutions and dense layers."""
    from keras_frcnn.exporting.lite_graph import LiteGraph

    graph = LiteGraph(exported.read_bytes())
    return sum(
        2 * math.prod(graph.tensors[layer.outputs[0]].shape.tolist()) * graph.weights(layer)[0][0].size
        for layer in filter(graph.has_kernel, graph.operators)
    )
