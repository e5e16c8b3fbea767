"""Times `mobile` beside torchvision's fasterrcnn_mobilenet_v3_large_320_fpn, in turn, on the same images.

    python scripts/benchmark_speed.py DATA MODEL.keras

MODEL is what `keras-frcnn train DATA` gave: inference time depends on the detections. Each side runs in a
process of its own on two threads. The peer needs `pip install ".[torch]"`; it starts from random weights,
and its inference is timed after its timed training.
"""

import argparse
import itertools
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import keras_frcnn as frcnn
from keras_frcnn.data.loading import load_evaluation_data, load_training_data

THREADS = 2
BATCH = 4


def median_ms(run: Callable, inputs: Iterable) -> float:
    times = []
    for value in inputs:
        began = time.perf_counter()
        run(value)
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[3:])


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def photos(data: str) -> list:
    return [record.read() for record in load_evaluation_data(data).records[:50]]


def train_ours(data: str, seconds: float) -> dict[str, float]:
    import keras
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(THREADS)
    training, _ = load_training_data(data)
    model = frcnn.FasterRCNN.from_preset("mobile", data=training)
    model.compile()
    ends = []

    def epoch_ended(*_: object) -> None:
        ends.append(time.perf_counter())
        model.stop_training = ends[-1] - ends[0] > seconds

    timer = keras.callbacks.LambdaCallback(on_epoch_end=epoch_ended)
    model.fit(training.batches(model, batch_size=BATCH), epochs=1000, verbose=0, callbacks=[timer])
    return {"rate": len(training) * (len(ends) - 1) / (ends[-1] - ends[0]), "memory": peak_gigabytes()}


def infer_ours(data: str, path: str) -> dict[str, float]:
    from keras_frcnn.runtime import LiteDetector

    model, images = frcnn.load_model(path), photos(data)
    with tempfile.TemporaryDirectory() as folder:
        frcnn.export(model, Path(folder, "model.tflite"))
        lite = LiteDetector(Path(folder, "model.tflite"), threads=THREADS)
        return {"tflite": median_ms(lite.detect, images), "keras": median_ms(model.detect, images)}


def run_peer(data: str, seconds: float) -> dict[str, float]:
    import torch
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

    torch.set_num_threads(THREADS)
    training, _ = load_training_data(data)
    model = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights=None, weights_backbone=None, num_classes=len(training.classes) + 1
    )
    # What torchvision does to a pretrained trunk: only its last three stages learn.
    for name, parameter in model.backbone.body.named_parameters():
        parameter.requires_grad_(int(name.split(".")[0]) >= 7)
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.005, momentum=0.9)

    def as_tensor(pixels: object) -> torch.Tensor:
        return torch.tensor(pixels).permute(2, 0, 1) / 255

    records, ends = itertools.cycle(training), []
    while len(ends) < 3 or ends[-1] - ends[0] < seconds:
        batch = list(itertools.islice(records, BATCH))
        targets = [
            {
                "boxes": torch.tensor(r.boxes[r.ignore == 0]),
                "labels": torch.tensor(r.labels[r.ignore == 0]).long() + 1,
            }
            for r in batch
        ]
        optimizer.zero_grad()
        sum(model([as_tensor(record.read()) for record in batch], targets).values()).backward()
        optimizer.step()
        ends.append(time.perf_counter())
    figures = {"rate": BATCH * (len(ends) - 1) / (ends[-1] - ends[0]), "memory": peak_gigabytes()}
    model.eval()
    with torch.inference_mode():
        return figures | {"eager": median_ms(lambda image: model([as_tensor(image)]), photos(data))}


def alone(function: Callable, *arguments: object) -> dict[str, float]:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=30, help="of timed training on each side")
    arguments = parser.parse_args()
    ours = alone(train_ours, arguments.data, arguments.seconds) | alone(
        infer_ours, arguments.data, arguments.model
    )
    peer = alone(run_peer, arguments.data, arguments.seconds)
    rows = (
        ("Training, images a second", ours["rate"], peer["rate"], ours["rate"] / peer["rate"]),
        ("Training, peak GB", ours["memory"], peer["memory"], peer["memory"] / ours["memory"]),
        ("TFLite against eager, ms", ours["tflite"], peer["eager"], peer["eager"] / ours["tflite"]),
        ("model.detect against eager, ms", ours["keras"], peer["eager"], peer["eager"] / ours["keras"]),
    )
    print(f"{'':32}{'mobile':>8}{'torchvision':>13}{'ratio':>8}")
    for name, own, other, ratio in rows:
        print(f"{name:32}{own:8.1f}{other:13.1f}{ratio:7.1f}x")


if __name__ == "__main__":
    main()
