"""What nobody tunes, in seconds, on small and large inputs."""

import dataclasses
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from benchmark_accuracy import Figures
from benchmark_pipeline import crowded
from measuring import alone, median_ms
from PIL import Image

import keras_frcnn as frcnn
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.prediction import open_predictor
from speed.job import Job, show


def compare(job: Job) -> None:
    job.trained("ours")
    with tempfile.TemporaryDirectory() as folder:
        lite = Path(folder, "model.tflite")
        for name, seconds in alone(_commands, job, lite).items():
            show(name, {"s": seconds})
        for path in (job.folder("ours") / "model.keras", lite):
            show(f"Python, {path.suffix}", alone(_load_and_evaluate, job, path))
    for objects, classes in ((1, 1), (500, 1), (1, 1000)):
        show(f"{objects} objects, {classes} classes", alone(_train_and_detect, job, objects, classes))


def _seconds(run: Callable, *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    run(*arguments, **options)
    return time.perf_counter() - began


def _commands(job: Job, lite: Path) -> Figures:
    """Each from start to exit."""
    model, data, folder = job.folder("ours") / "model.keras", job.test_data(), lite.parent
    (folder / "photos").mkdir()
    for number, record in zip(range(1000), itertools.cycle(data)):
        shutil.copy(record.image, folder / "photos" / f"{number}.jpg")
    Image.open(data[0].image).resize((8660, 5774)).save(folder / "large.jpg", quality=90)
    commands = {
        "--help": ["--help"],
        "zoo": ["zoo"],
        "export, float TFLite": ["export", model, lite],
        "export, int8": ["export", model, folder / "int8.tflite", "--int8", "--data", job.data],
        "export, SavedModel": ["export", model, folder / "served"],
    }
    photos = {
        "1 photo": data[0].image,
        "1,000 photos": folder / "photos",
        "50 megapixels": folder / "large.jpg",
    }
    for path, (name, photo) in itertools.product((model, lite), photos.items()):
        commands[f"detect {path.suffix}, {name}"] = ["detect", path, photo, "--json"]
    program = Path(sys.executable).with_name("keras-frcnn")
    return {
        name: _seconds(subprocess.run, [program, *command], capture_output=True, check=True)
        for name, command in commands.items()
    }


def _repeated(data: Dataset, count: int) -> Dataset:
    return data.subset(index % len(data) for index in range(count))


def _load_and_evaluate(job: Job, path: Path) -> Figures:
    figures = {"import_and_load": _seconds(open_predictor, path), "load": _seconds(open_predictor, path)}
    model, data = open_predictor(path), job.test_data()
    figures["first_detect"] = _seconds(model.detect, data[0].read())
    for count in (500, 5000):
        figures[f"evaluate_{count}"] = _seconds(frcnn.evaluate, model, _repeated(data, count))
    return figures


def _train_and_detect(job: Job, objects: int, classes: int) -> Figures:
    data = crowded(job.training_data().subset([0]), objects)
    data = dataclasses.replace(_repeated(data, 40), classes=tuple(map(str, range(classes))))
    model = frcnn.FasterRCNN.from_preset("mobile", data=data, image_size=(320, 416))
    model.compile()
    batches = data.batches(model)
    return {
        "first_step": _seconds(model.fit, batches.take(1), verbose=0),
        "step": _seconds(model.fit, batches.take(len(batches)), verbose=0) / len(batches),
        "detect": median_ms(model.detect, [np.asarray(data[0].read())] * 10) / 1000,
    }
