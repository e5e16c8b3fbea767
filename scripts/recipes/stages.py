"""Runs of `keras-frcnn train`, one after another."""

from dataclasses import replace
from pathlib import Path

import keras_frcnn as frcnn
from keras_frcnn.config import TrainingConfig
from keras_frcnn.data.dataset import Dataset


def held_out(data: Dataset, every: int) -> tuple[Dataset, Dataset]:
    """The photos to train on, and those to validate on."""
    kept = data.subset(index for index in range(len(data)) if index % every)
    return kept, data.subset(range(0, len(data), every))


def train_in_stages(start: frcnn.FasterRCNN, run: Path, val: Dataset, *stages: dict) -> frcnn.FasterRCNN:
    """Each stage has its `data` and its options. A stopped one goes on."""
    run.mkdir(parents=True, exist_ok=True)
    start.save(model := run / "start.keras")
    for number, options in enumerate(stages, 1):
        model = frcnn.train(out=run / f"stage{number}", model=model, val=val, resume=True, **options)
    return for_fine_tuning(model)


def for_fine_tuning(path: Path) -> frcnn.FasterRCNN:
    """Whoever fine-tunes it has a small set, and wants the usual batch and rates."""
    model = frcnn.load_model(path)
    model.config = replace(model.config, training=TrainingConfig())
    return model
