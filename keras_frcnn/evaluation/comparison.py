"""A whole set's true boxes and detections as flat arrays, with the pairs that could match.

Every figure starts from these pairs, so no cost grows with images times classes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from keras_frcnn.data.records import ANY_CLASS, CROWD
from keras_frcnn.detections import Found
from keras_frcnn.overlaps import paired_iou

MATCH_IOU = 0.5
_OVERLAPS_AT_ONCE = 1_000_000


class Labelled(Protocol):
    """The labels of one image, such as a `Record`. Its `id` and `areas` are used where it has them."""

    @property
    def boxes(self) -> np.ndarray: ...
    @property
    def labels(self) -> np.ndarray: ...
    @property
    def ignore(self) -> np.ndarray: ...


class TrueBoxes(NamedTuple):
    images: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    ignore: np.ndarray
    areas: np.ndarray


class FoundBoxes(NamedTuple):
    images: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


class Pairs(NamedTuple):
    """Indices of a detection and a true box, of any classes, that overlap by MATCH_IOU or more."""

    found: np.ndarray
    truth: np.ndarray
    overlaps: np.ndarray

    def where(self, keep: np.ndarray) -> Pairs:
        return Pairs(*(column[keep] for column in self))

    def closest(self) -> Pairs:
        """For each detection, best first, the pair with the greatest overlap."""
        ordered = self.where(np.lexsort((-self.overlaps, self.found)))
        return ordered.where(np.unique(ordered.found, return_index=True)[1])

    def first_claims(self) -> Pairs:
        """For each true box, the first of its pairs."""
        return self.where(np.unique(self.truth, return_index=True)[1])


class Comparison:
    """True boxes and detections side by side. Detections are sorted best first across all images."""

    def __init__(self, truths: Sequence[Labelled], found: Sequence[Found], num_classes: int = 0) -> None:
        true_parts = [_true_boxes(image, truth) for image, truth in enumerate(truths)]
        found_parts = [_found_boxes(image, each) for image, each in enumerate(found)]
        if len(truths) != len(found):
            raise ValueError(f"There are labels for {len(truths)} images, but detections for {len(found)}")
        order = _fixed_order(truths, true_parts, found_parts)
        true_parts = [true_parts[image] for image in order] or [_true_boxes(0, _NO_TRUTH)]
        found_parts = [found_parts[image] for image in order] or [_found_boxes(0, _NOTHING_FOUND)]

        self.num_images = len(truths)
        self.truth = TrueBoxes(*map(np.concatenate, zip(*true_parts, strict=True)))
        unsorted = FoundBoxes(*map(np.concatenate, zip(*found_parts, strict=True)))
        ranking = np.argsort(-unsorted.scores, kind="stable")
        self.found = FoundBoxes(*(column[ranking] for column in unsorted))
        ranks = np.empty_like(ranking)
        ranks[ranking] = np.arange(len(ranking))
        pairs = _overlapping(true_parts, found_parts)
        self.pairs = pairs._replace(found=ranks[pairs.found])

        highest = max(self.truth.labels.max(initial=-1), self.found.labels.max(initial=-1))
        self.num_classes = max(num_classes, int(highest) + 1)
        self.counted = self.truth.ignore == 0  # The objects that a model is expected to find.
        self.objects_per_class = np.bincount(self.truth.labels[self.counted], minlength=self.num_classes)
        labels = self.truth.labels[self.pairs.truth]
        self.class_pairs = self.pairs.where(
            (labels == self.found.labels[self.pairs.found]) | (labels == ANY_CLASS)
        )


def group_indices(keys: np.ndarray, count: int) -> list[np.ndarray]:
    """For each key from 0 to count - 1, the positions that hold it, in order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(count + 1)))[1:-1]


def as_xywh(boxes: np.ndarray) -> np.ndarray:
    boxes = np.array(boxes, np.float64).reshape(-1, 4)
    boxes[:, 2:] -= boxes[:, :2]
    return boxes


_NO_INDICES = np.zeros(0, np.int64)
_NO_TRUTH = TrueBoxes(_NO_INDICES, np.zeros((0, 4)), _NO_INDICES, _NO_INDICES, np.zeros(0))
_NOTHING_FOUND = Found(np.zeros((0, 4)), np.zeros(0), _NO_INDICES)


def _true_boxes(image: int, truth: Labelled) -> TrueBoxes:
    boxes, labels = np.asarray(truth.boxes, np.float64).reshape(-1, 4), np.asarray(truth.labels, np.int64)
    areas = getattr(truth, "areas", None)
    if areas is None:
        areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    ignore = np.where(labels == ANY_CLASS, CROWD, np.asarray(truth.ignore, np.int64))
    columns = np.full(len(labels), image), boxes, labels, ignore, np.asarray(areas, np.float64)
    keep = labels != -1
    return TrueBoxes(*(column[keep] for column in columns))


def _found_boxes(image: int, found: Found) -> FoundBoxes:
    boxes, labels = np.asarray(found.boxes).reshape(-1, 4), np.asarray(found.labels, np.int32)
    scores = np.asarray(found.scores, np.float64)
    columns = np.full(len(labels), image, np.int32), boxes, labels, scores
    keep = (labels >= 0) & np.isfinite(scores + boxes.sum(axis=1))
    return FoundBoxes(*(columns if keep.all() else (column[keep] for column in columns)))


def _fixed_order(truths: Sequence[Labelled], true: list[TrueBoxes], found: list[FoundBoxes]) -> list[int]:
    """Equal scores rank by image: by id as in COCO, else by content, so that shuffling changes nothing."""
    keys: list[Any] = [getattr(truth, "id", None) for truth in truths]
    if {type(key) for key in keys} not in ({int}, {str}) or len(set(keys)) < len(keys):
        keys = [
            [column.tobytes() for column in (*true_part[1:], *found_part[1:])]
            for true_part, found_part in zip(true, found, strict=True)
        ]
    return sorted(range(len(keys)), key=keys.__getitem__)


def _overlapping(true_parts: list[TrueBoxes], found_parts: list[FoundBoxes]) -> Pairs:
    parts = [Pairs(_NO_INDICES, _NO_INDICES, np.zeros(0))]
    first_true = first_found = 0
    for truth, found in zip(true_parts, found_parts, strict=True):
        step = _OVERLAPS_AT_ONCE // (len(truth.boxes) + 1) + 1
        for start in range(0, len(found.boxes), step):
            candidates = found.boxes[start : start + step, None].astype(np.float64)
            table = paired_iou(candidates, truth.boxes, truth.ignore == CROWD)
            rows, columns = np.nonzero(table >= MATCH_IOU)
            parts.append(Pairs(first_found + start + rows, first_true + columns, table[rows, columns]))
        first_true += len(truth.boxes)
        first_found += len(found.boxes)
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))
