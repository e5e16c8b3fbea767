"""A run of `keras-frcnn train`."""

from pathlib import Path

import keras_frcnn as frcnn
from keras_frcnn.training.run_folder import RunFolder


def train_for(data: str | Path, run: Path, **options: object) -> tuple[frcnn.FasterRCNN, int]:
    """The model, and how many images it saw. An interrupted run goes on, and a finished one is only read."""
    model = frcnn.load_model(frcnn.train(data, run, resume=True, **options))
    return model, RunFolder(run).read_state()[0].images
