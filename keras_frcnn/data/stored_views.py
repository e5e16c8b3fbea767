"""Batches of what a frozen trunk makes of each photo, worked out once and kept on disk."""

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_frcnn.data.augmentation import Example, flipped
from keras_frcnn.data.pipeline import Batches, aligned
from keras_frcnn.errors import InputError
from keras_frcnn.files import atomic_path

_VIEWS_AT_ONCE = 16


class StoredViews(Batches):
    """Each photo has a fixed number of views: itself, its mirror image if that is safe, and varied ones.

    A training step takes one view of each photo, and the end of a run takes only the whole ones.
    """

    def store(self, folder: Path, views: int, trunk: Callable[[np.ndarray], list]) -> Iterator[None]:
        """Writes the views that are not in the folder yet, and yields after each.

        `trunk` gives the feature maps of one [H, W, 3] image.
        """
        self._folder, self._views, self._whole_views = folder, views, min(views, 1 + self._flip)
        places = [(index, view) for index in range(len(self._records)) for view in range(views)]
        missing = [place for place in places if not self._path(*place).exists()]

        def write(place: tuple[int, int]) -> int:
            pixels, *labels = self._render(*place)
            maps = [part for values in trunk(pixels) for part in _to_bytes(np.asarray(values, np.float32))]
            with atomic_path(self._path(*place)) as partial:
                np.savez(partial, pixels.shape[:2], *labels, *maps)
            return self._path(*place).stat().st_size

        if missing:
            _require_room(folder, write(missing[0]) * (len(missing) - 1))
            yield
        # One thread draws and writes while the other runs the trunk.
        with ThreadPoolExecutor(2) as pool:
            for start in range(1, len(missing), _VIEWS_AT_ONCE):
                yield from (None for _ in pool.map(write, missing[start : start + _VIEWS_AT_ONCE]))

    def _path(self, index: int, view: int) -> Path:
        return self._folder / f"{index}-{view}.npz"

    def _render(self, index: int, view: int) -> Example:
        if view < self._whole_views:
            return flipped(self._whole(index)) if view else self._whole(index)
        return super()._training_example(index, False, np.random.default_rng([self._seed, 2, index, view]))

    def _training_example(self, index: int, is_ending: bool, rng: np.random.Generator) -> Example:
        return self._read(index, int(rng.integers(self._whole_views if is_ending else self._views)))

    def _read(self, index: int, view: int) -> Example:
        """An example whose pixels are the image's size and its feature maps."""
        with np.load(self._path(index, view)) as file:
            size, boxes, labels, ignore, *parts = file.values()
        stored: Any = size, [_InBytes(*parts[start : start + 3]) for start in range(0, len(parts), 3)]
        return Example(stored, boxes, labels, ignore)

    def _input_spec(self) -> Any:
        stored: Any = self._read(0, 0).pixels
        maps = tuple(tf.TensorSpec([None, None, None, len(each.low)]) for each in stored[1])
        return {"trunk_maps": maps, "image_sizes": tf.TensorSpec([None, 2], tf.int32)}

    def _inputs(self, pixels: Sequence[Any]) -> Any:
        sizes, maps = zip(*pixels, strict=True)
        levels = tuple(map(_from_bytes, zip(*maps, strict=True)))
        return {"trunk_maps": levels, "image_sizes": np.array(sizes, np.int32)}


class _InBytes(NamedTuple):
    """A map in a quarter of the room: 256 steps across each channel's own range."""

    steps: np.ndarray
    low: np.ndarray
    step: np.ndarray


def _to_bytes(values: np.ndarray) -> _InBytes:
    low = values.min(axis=(0, 1))
    step = np.maximum(values.max(axis=(0, 1)) - low, 1e-12) / 255
    return _InBytes(np.rint((values - low) / step).astype(np.uint8), low, step)


def _from_bytes(maps: Sequence[_InBytes]) -> np.ndarray:
    """As one batch, with zeros for padding. The maps are large, so each is worked out in its place."""
    batch = aligned((len(maps), *np.max([each.steps.shape for each in maps], axis=0)))
    for row, (steps, low, step) in zip(batch, maps, strict=True):
        height, width, _ = steps.shape
        row[height:] = row[:, width:] = 0
        place = np.multiply(steps, step, out=row[:height, :width])
        place += low
    return batch


def _require_room(folder: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The stored views need {math.ceil(needed / 1e9)} GB in {folder}, which has {free // 10**9}. "
            "Store fewer views, or give an --out with more room."
        )
