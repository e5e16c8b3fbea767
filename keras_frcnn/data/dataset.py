"""The one record type that every reader makes, and a set of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_frcnn.images import read_image

# Values of `ignore`. A difficult box matches a candidate by IoU, a crowd by the share of it that it covers.
DIFFICULT = 1
CROWD = 2


@dataclass(frozen=True, eq=False)
class Record:
    """One image and its boxes, in the pixels of the upright image."""

    image: Path
    width: int
    height: int
    boxes: np.ndarray  # [N, 4] float32
    labels: np.ndarray  # [N] int32, indices into the data set's classes
    ignore: np.ndarray  # [N] int32: 0, DIFFICULT or CROWD

    def read(self, at_least: tuple[int, int] | None = None) -> np.ndarray:
        """Upright uint8 RGB pixels. With `at_least` (height, width), a large JPEG may decode smaller."""
        return read_image(self.image)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Records and the names of their classes."""

    records: Sequence[Record]
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.records)

    def batches(self, model: Any, **options: Any) -> Any:
        """A `tf.data.Dataset` for `model.fit`. See `keras_frcnn.data.pipeline.make_batches`."""
        from keras_frcnn.data.pipeline import make_batches

        return make_batches(self, model, **options)
