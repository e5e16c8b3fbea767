"""`large`, tiles, near-copies and teachers"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import alone, seconds_of
from PIL import Image

import keras_frcnn as frcnn
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.near_copies import find_near_copies
from keras_frcnn.prediction import open_predictor
from keras_frcnn.tiling import TiledPredictor
from speed import large, mobile
from speed.job import MOBILE, Job
from speed.tables import show_table

PREPARE = large.export_ours, mobile.export_tflite
_PYTHON, _COMMAND = "Python, s", "Command, s"
_FEW, _MANY = 100, 3000


def compare(job: Job) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, data = Path(name), job.test_data()
        photo, small, big = data[0].image, folder / "small.jpg", folder / "big.jpg"
        Image.open(photo).resize((1280, 960)).save(small, quality=90)
        Image.open(photo).resize((5656, 4242)).save(big, quality=90)
        lite, rows = job.out / MOBILE / "int8.tflite", {}
        for model, flags, photos in (
            (large.model_of(job), [], {"`large` on one photo": photo, "On one of 24 megapixels": big}),
            (lite, ["--tiled"], {"`mobile`'s int8 file in tiles, on 1.2 megapixels": small, "On 24": big}),
        ):
            in_python = alone(_detect, model, bool(flags), list(photos.values()))
            for (work, path), seconds in zip(photos.items(), in_python, strict=True):
                rows[work] = {
                    _PYTHON: seconds,
                    _COMMAND: alone(command, "detect", model, path, "--json", *flags),
                }
        for count in (_FEW, _MANY):
            copies = _copies(job.training_data(), count, folder / str(count))
            rows[f"Near-copies among {count:,} photos"] = {
                _PYTHON: alone(_find_near_copies, copies),
                _COMMAND: alone(command, "check", copies, "--json"),
            }
            options = "--teacher", lite, "--unlabelled", copies, "--minutes", "0.001"
            rows[f"`mobile`'s int8 file labels {count:,} photos, as a teacher"] = {
                _PYTHON: alone(_distil, job, lite, copies),
                _COMMAND: alone(command, "train", job.data, "--out", folder / f"run{count}", *options),
            }
    show_table("Work", rows)


def command(*arguments: object) -> float:
    """Its seconds from start to exit."""
    program = [sys.executable, "-m", "keras_frcnn", *arguments]
    return seconds_of(subprocess.run, program, stdout=subprocess.DEVNULL, check=True)


def _detect(path: Path, is_tiled: bool, photos: list[Path]) -> list[float]:
    model = TiledPredictor(open_predictor(path)) if is_tiled else open_predictor(path)
    model.detect(photos[0])
    return [seconds_of(model.detect, photo) for photo in photos]


def _copies(data: Dataset, count: int, folder: Path) -> Path:
    """A set with two splits, since `check` looks for near-copies between them."""
    for index, record in zip(range(count), itertools.cycle(data)):
        split = folder / ("train" if index % 5 else "val")
        split.mkdir(parents=True, exist_ok=True)
        # Each file differs after its last pixel, or a teacher would look at it only once.
        (split / f"{index}.jpg").write_bytes(record.image.read_bytes() + str(index).encode())
        (split / f"{index}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (folder / "classes.txt").write_text("cell")
    return folder


def _distil(job: Job, teacher: Path, photos: Path) -> float:
    from keras_frcnn.training.distillation import distilled

    scored = job.test_data().records
    return seconds_of(distilled, job.training_data(), open_predictor(teacher), photos, scored, None)


def _find_near_copies(folder: Path) -> float:
    records = frcnn.load_dataset(folder, "train+val").records
    find_near_copies(records[:2])  # It imports SciPy.
    return seconds_of(find_near_copies, records)
