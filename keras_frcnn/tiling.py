"""Finds small objects in large images by looking at overlapping tiles."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from keras_frcnn.config import ImageConfig
from keras_frcnn.detections import Found, Predictor
from keras_frcnn.errors import InputError
from keras_frcnn.images import read_image
from keras_frcnn.seams import DEFAULT_OVERLAP, Grid, cut

_SMALLEST_TILE = 32
_TILES_AT_ONCE = 8


class ScaledPredictor(Predictor):
    """A model that knows what it was trained on. If that was tiles, it looks at every photo in tiles."""

    image_config: ImageConfig

    def read(self, source: Any) -> np.ndarray:
        return read_image(source, pixel_range=self.image_config.pixel_range)

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        """For each image, every detection above the score floor.

        Args:
            images: Upright uint8 RGB arrays of any sizes.
        """
        return TiledPredictor(self).find(images) if self.image_config.tiles else self.find_untiled(images)

    def find_untiled(self, images: Sequence[np.ndarray]) -> list[Found]:
        """`find` with one run of the network for each image."""
        raise NotImplementedError


class TiledPredictor(Predictor):
    """Wraps any model, so that it looks at a large image in tiles.

    ```python
    TiledPredictor(model).detect("aerial.jpg")
    ```

    Args:
        model: Any form of a model.
        size: The side of a square tile, in pixels. By default a tile is as large as the model's training
            photos or, if it does not know those, as the network's input.
        overlap: The share of a tile that its neighbour covers too, from 0.1 to 0.75.
    """

    def __init__(self, model: Predictor, size: int | None = None, overlap: float = DEFAULT_OVERLAP) -> None:
        if size is not None and size < _SMALLEST_TILE:
            raise InputError(f"A tile is at least {_SMALLEST_TILE} pixels wide, not {size}")
        if not 0.1 <= overlap <= 0.75:
            raise InputError(f"The overlap of tiles is a share from 0.1 to 0.75, not {overlap}")
        self.model, self.size, self.overlap = model, size, overlap
        self.classes, self.display_threshold = model.classes, model.display_threshold
        self.score_floor = getattr(model, "score_floor", 0)
        self._known = model.image_config if isinstance(model, ScaledPredictor) else ImageConfig()

    def read(self, source: Any) -> np.ndarray:
        return self.model.read(source)

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        return [self._find_in(image) for image in images]

    def input_size(self, height: int, width: int) -> tuple[int, int]:
        tile = self._tile(height, width)
        seen = self.model.input_size(*tile)
        return round(height * seen[0] / tile[0]), round(width * seen[1] / tile[1])

    def _tile(self, height: int, width: int) -> tuple[int, int]:
        own = self._known.photo_size or self.model.input_size(height, width)
        tile = (self.size, self.size) if self.size else own
        # Where the scale is known, a tile keeps it, and what the image lacks is padded.
        keeps_scale = self._known.tiles or (self._known.photo_size and (height > tile[0] or width > tile[1]))
        return tile if keeps_scale else (min(tile[0], height), min(tile[1], width))

    def _find_in(self, image: np.ndarray) -> Found:
        tile = self._tile(*image.shape[:2])
        if tile == image.shape[:2]:
            return self._run([image])[0]
        grid = Grid.over(image.shape, tile, self.overlap)
        in_tiles = self._run_lazily(cut(image, window, tile, self._known.mean) for window in grid.windows)
        needs_whole = len(grid.windows) > 1 and self._known.has_objects_over(self.overlap * min(tile))
        return grid.join(in_tiles, self._run([image])[0] if needs_whole else None)

    def _run_lazily(self, crops: Iterator[np.ndarray]) -> Iterator[Found]:
        for batch in itertools.batched(crops, _TILES_AT_ONCE, strict=False):
            yield from self._run(list(batch))

    def _run(self, images: list[np.ndarray]) -> list[Found]:
        if not isinstance(self.model, ScaledPredictor):
            return self.model.find(images)
        size, tile = images[0].shape[:2], self._known.photo_size
        if not self._known.tiles or not tile or size == tile:
            return self.model.find_untiled(images)
        # Such a model's graph refuses an image that is larger than its tiles.
        resized = [np.asarray(Image.fromarray(each).resize(tile[::-1], reducing_gap=2)) for each in images]
        scale = np.tile(np.divide(size, tile)[::-1], 2).astype(np.float32)
        return [found._replace(boxes=found.boxes * scale) for found in self.model.find_untiled(resized)]
