"""Holds an export against the Keras model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_frcnn.boxes import iou
from keras_frcnn.errors import InputError
from keras_frcnn.prediction import Found
from keras_frcnn.runtime.resizing import resize

_COMPARED = 20  # Of each image's detections. Further down, near ties decide which ones survive NMS.


class ExportError(InputError):
    """An export does not find what the Keras model finds, and was not written."""


class Tolerance(NamedTuple):
    iou: float
    score: float  # As a share of the score.
    share: float  # Of the detections, that must have a twin. Rounding flips a decision of NMS now and then.


FLOAT32 = Tolerance(iou=0.98, score=0.01, share=0.9)
FLOAT16 = Tolerance(iou=0.8, score=0.25, share=0.7)


def generated_photos(height: int, width: int, count: int = 2) -> list[np.ndarray]:
    """Blotches at several scales. They have no flat area, in which equal scores would tie."""
    random = np.random.default_rng(0)

    def blotches(cells: int) -> np.ndarray:
        return resize(random.uniform(-1, 1, (cells, cells, 3)), height, width)

    photos = (128 + 90 * blotches(5) + 60 * blotches(13) + 30 * blotches(61) for _ in range(count))
    return [
        photo.clip(8, 247).astype(np.uint8) + random.integers(8, size=3, dtype=np.uint8) for photo in photos
    ]


def require_same(
    expected: Sequence[Found], found: Sequence[Found], tolerance: Tolerance, floor: float = 0.0
) -> tuple[int, int]:
    """How many of each side's best detections have a twin on the other, and of how many; or ExportError.

    `expected` was found with no score floor, and `found` with this one.
    """
    twins = []
    for keras, exported in zip(expected, found, strict=True):
        due = keras.scores > floor * (1 + tolerance.score)
        twins += _have_twins(keras, exported, tolerance)[due][:_COMPARED].tolist()
        twins += (_have_twins(exported, keras, tolerance) & (exported.scores >= floor))[:_COMPARED].tolist()
    if sum(twins) < tolerance.share * len(twins):
        raise ExportError(
            f"The export differs from the Keras model: only {sum(twins)} of {len(twins)} detections agree. "
            "Nothing was written."
        )
    return sum(twins), len(twins)


def _have_twins(these: Found, those: Found, tolerance: Tolerance) -> np.ndarray:
    return (
        (np.asarray(iou(these.boxes, those.boxes)) >= tolerance.iou)
        & (these.labels[:, None] == those.labels)
        & np.isclose(these.scores[:, None], those.scores, rtol=tolerance.score, atol=1e-12)
    ).any(axis=1)
