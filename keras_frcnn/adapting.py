"""The settings that a model takes from its training data."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_frcnn.anchors import pyramid_shapes
from keras_frcnn.config import ModelConfig
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.records import Record
from keras_frcnn.data.tiles import as_seen
from keras_frcnn.presets import MIN_SIDE, MOST_PROPOSALS, PRESETS, with_image_size

_SMALL_OBJECT = 24  # Pixels. Images grow, up to `_MAX_GROWTH` a side, until nine objects in ten are as large.
_MAX_GROWTH = 1.7
_TINY_OBJECT, _OBJECT_IN_TILE = 10, 20  # If they are still below the first, tiles give them the second.
_LEAST_TILED = 1.5  # A photo must be this many times the network's largest size, or tiles would gain little.


def fit_to_data(
    config: ModelConfig,
    dataset: Dataset,
    image_size: int | tuple[int, int] | None = None,
    is_trained: bool = False,
) -> ModelConfig:
    """Takes the image size or the tiles, the anchors and the room for objects from the data.

    Architectures that keep the aspect ratio keep their published size and anchors.
    A model that `is_trained` keeps its size where that suits the photos about as well.
    """
    if image_size is not None:
        config = with_image_size(config, image_size)
    if not any((record.ignore == 0).any() for record in dataset):
        return config
    objects = _Objects.of(dataset.records)
    photo_width, photo_height = np.median(objects.images, axis=0).round().astype(int)
    known = {
        "photo_size": (photo_height, photo_width),
        "tiles": False,
        "largest_object": objects.longest_side,
    }
    config = config.updated(image=known)
    if config.image.keep_aspect:
        room = {"max_detections": max(config.output.max_detections, _round_up(1.5 * objects.most, 50))}
        proposals = max(config.rpn.proposals, _round_up(2 * objects.most, 50))
        return config.updated(
            rpn={"proposals": proposals, "most_proposals": config.rpn.most_proposals}, output=room
        )

    if image_size is None and (tile := _tile_size(config, objects)):
        config = config.updated(image={"photo_size": tile, "tiles": True})
        objects = _Objects.of(as_seen(dataset.records, config.image))
    elif image_size is None:
        size = _image_size(config, objects)
        if not is_trained or np.abs(np.subtract(size, config.image.size)).max() > MIN_SIDE:
            config = config.updated(image={"size": size})
    proposals = max(100, _round_up(3 * objects.most, 50))
    return config.updated(
        rpn={
            "anchors": _anchors(config, objects.shares * config.image.size[::-1], objects.quantile),
            "proposals": proposals,
            "candidates": 8 * proposals,
            "train_proposals": 2 * proposals,
            "train_candidates": 12 * proposals,
            "most_proposals": max(MOST_PROPOSALS, 3 * int(objects.counts.max())),
        },
        output={"max_detections": proposals},
        training={
            "rois_sampled": int(
                np.clip(_round_up(6 * np.minimum(objects.counts, objects.most).mean(), 16), 48, 256)
            )
        },
    )


class _Objects(NamedTuple):
    """The objects that some records teach."""

    images: np.ndarray  # [photos, 2] widths and heights
    counts: np.ndarray  # [photos]
    sizes: np.ndarray  # [objects, 2] widths and heights
    labels: np.ndarray  # [objects]

    @classmethod
    def of(cls, records: Sequence[Record]) -> _Objects:
        taught = [record.boxes[record.ignore == 0] for record in records]
        boxes = np.concatenate(taught)
        return cls(
            np.array([(record.width, record.height) for record in records]),
            np.array([len(each) for each in taught]),
            np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3),
            np.concatenate([record.labels[record.ignore == 0] for record in records]),
        )

    @property
    def shares(self) -> np.ndarray:
        return self.sizes / self.images.repeat(self.counts, axis=0)

    @property
    def longest_side(self) -> float:
        return float(self.sizes.max())

    @property
    def most(self) -> int:
        """In a full photo. The odd crowded one gets its room when it comes, at no cost to the others."""
        return int(
            min(self.counts.max(), 2 * np.quantile(self.counts[self.counts > 0], 0.95, method="lower"))
        )

    def quantile(self, values: np.ndarray, shares: Any) -> np.ndarray:
        """AP is a mean over classes, so a rare class has more say than its number of boxes."""
        weights = np.bincount(self.labels)[self.labels] ** -0.7
        return np.quantile(values, shares, weights=weights, method="inverted_cdf")

    def share_of_smallest(self, part: float) -> float:
        """The size that this part of the objects stays below, as a share of their photo's."""
        return float(self.quantile(np.sqrt(self.shares.prod(1)), part))

    @property
    def photo_side(self) -> float:
        return float(np.median(np.sqrt(self.images.prod(1))))


def _side(config: ModelConfig) -> float:
    return math.sqrt(math.prod(config.image.size))


def _largest_side(config: ModelConfig) -> float:
    """Growth is measured from the trunk's preset, or each fine-tuning would grow the size again."""
    stretching = (each.config for each in PRESETS.values() if not each.config.image.keep_aspect)
    preset = next(
        (each for each in stretching if each.backbone.trunk == config.backbone.trunk),
        PRESETS["mobile"].config,
    )
    return max(_side(config), _MAX_GROWTH * _side(preset))


def _tile_size(config: ModelConfig, objects: _Objects) -> tuple[int, int] | None:
    """In a photo's own pixels; None unless the objects are too small at any sensible image size."""
    largest = _largest_side(config)
    if (
        objects.share_of_smallest(0.25) * largest >= _TINY_OBJECT
        or objects.photo_side < _LEAST_TILED * largest
    ):
        return None
    # Enlarging photos adds no detail.
    shrink = max(1.0, float(objects.quantile(np.sqrt(objects.sizes.prod(1)), 0.25)) / _OBJECT_IN_TILE)
    height, width = config.image.size
    return round(height * shrink), round(width * shrink)


def _image_size(config: ModelConfig, objects: _Objects) -> tuple[int, int]:
    """The usual shape of the photos at the model's area, or larger if the objects are small."""
    wanted = _SMALL_OBJECT / objects.share_of_smallest(0.1)
    side = max(_side(config), min(wanted, _largest_side(config), objects.photo_side))
    stretch = math.sqrt(np.median(objects.images[:, 0] / objects.images[:, 1]))
    height, width = (
        MIN_SIDE * max(2, round(length / MIN_SIDE)) for length in (side / stretch, side * stretch)
    )
    return height, width


def _anchors(config: ModelConfig, sizes: np.ndarray, quantile: Callable) -> tuple:
    """The shapes of the objects, at sizes that run from the small ones to the large ones level by level."""
    strides, per_cell = np.array(config.backbone.strides), len(config.rpn.anchors[0])
    ratios = quantile(sizes[:, 1] / sizes[:, 0], (np.arange(per_cell) + 0.5) / per_cell)
    ratios *= np.geomspace(1 / 1.3, 1.3, per_cell)  # Keeps them apart where all objects have one shape.
    wanted = quantile(np.sqrt(sizes.prod(1)), np.linspace(0.1, 0.9, len(strides)))
    # Anchors under two strides leave gaps, and those over eight outgrow what a cell sees.
    scales = np.clip(wanted / strides, 2, 8)
    return tuple(
        pyramid_shapes([stride], [scale], ratios.tolist())[0]
        for stride, scale in zip(strides.tolist(), scales.tolist(), strict=True)
    )


def _round_up(value: float, multiple: int) -> int:
    return multiple * math.ceil(value / multiple)
