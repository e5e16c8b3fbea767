"""What every form of a model offers: Keras, SavedModel and TFLite alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_frcnn.images import read_image


class Found(NamedTuple):
    """All that a model finds in one image, best first, in the pixels of that image."""

    boxes: np.ndarray  # [N, 4] float32
    scores: np.ndarray  # [N] float32
    labels: np.ndarray  # [N] int32, indices into the model's classes


@dataclass(frozen=True)
class Detection:
    """One named object. `box` is (xmin, ymin, xmax, ymax) in the pixels of the upright image."""

    label: str
    score: float
    box: tuple[float, float, float, float]


class Predictor:
    """Turns images into named detections. Each form of a model supplies `find` and the attributes."""

    classes: Sequence[str]
    display_threshold: float

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        """Every detection above the score floor, for upright uint8 RGB images of any sizes."""
        raise NotImplementedError

    def input_size(self, height: int, width: int) -> tuple[int, int]:
        """The height and width at which the network sees an image of this size."""
        raise NotImplementedError

    def detect(self, images: Any, threshold: float | None = None) -> Any:
        """The detections in a path, PIL image or array; for a list of those, a list for each."""
        if isinstance(images, list | tuple):
            return [self.detect(image, threshold) for image in images]
        (found,) = self.find([read_image(images)])
        threshold = self.display_threshold if threshold is None else threshold
        return [
            Detection(self.classes[label], float(score), tuple(box.tolist()))
            for box, score, label in zip(*found, strict=True)
            if score >= threshold
        ]


def open_predictor(model: str | Path) -> Predictor:
    """Opens a `.keras` file, a `.tflite` file or an exported folder, importing no more than that needs."""
    if Path(model).suffix.lower() == ".tflite":
        from keras_frcnn.runtime import LiteDetector

        return LiteDetector(model)
    if Path(model).is_dir():
        from keras_frcnn.exporting.served_detector import ServedDetector

        return ServedDetector(model)
    from keras_frcnn.models import load_model

    return load_model(model)
