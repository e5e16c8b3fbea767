"""`mobile` for VOC2007: long on small images with COCO's photos added, then on larger ones of VOC's alone."""

import csv
from dataclasses import asdict
from pathlib import Path

import keras_frcnn as frcnn
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.presets import PRESETS
from recipes.default import train_for

_HELD_OUT_EVERY = 25
# Each run's folder, whether COCO's photos join in, and its options.
_STAGES = (
    ("small", True, {"minutes": 55, "image_size": (256, 320), "batch_size": 8}),
    ("full", False, {"minutes": 30, "image_size": (352, 416), "learning_rate": 5e-4}),
    ("large", False, {"minutes": 15, "image_size": (448, 512), "learning_rate": 3e-4}),
)


def train(voc: Dataset, coco: Dataset, run: Path) -> tuple[frcnn.FasterRCNN, int]:
    """The model, and how many images it saw."""
    validation = voc.records[::_HELD_OUT_EVERY]
    own = [record for index, record in enumerate(voc) if index % _HELD_OUT_EVERY]
    run.mkdir(parents=True, exist_ok=True)
    tables = {
        True: _write_table(run / "mixed.csv", voc.classes, train=[*own, *coco], val=validation),
        False: _write_table(run / "voc.csv", voc.classes, train=own, val=validation),
    }
    start, seen = run / "start.keras", 0
    frcnn.FasterRCNN.from_preset("mobile", voc.classes, training={"trunk_rate_share": 0.2}).save(start)
    for name, with_coco, options in _STAGES:
        model, images = train_for(tables[with_coco], run / name, model=str(start), **options)
        start, seen = run / name / "model.keras", seen + images
    for_small_sets = asdict(PRESETS["mobile"].config.training)
    model.config = model.config.updated(training=for_small_sets)
    return model, seen


def _write_table(path: Path, classes: tuple[str, ...], **splits: list) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["path", "xmin", "ymin", "xmax", "ymax", "class", "difficult", "split"])
        table.writerows(
            [record.image, *box, classes[label], int(ignore > 0), split]
            for split, records in splits.items()
            for record in records
            for box, label, ignore in zip(record.boxes.tolist(), record.labels, record.ignore, strict=True)
        )
    return path
