"""The model's resize filter in NumPy. Pillow's would blur when it shrinks, and change the scores."""

import numpy as np


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """[H, W, 3] pixels as float32 of another size: bilinear with half-pixel centres, as `tf.image.resize`."""
    if pixels.shape[:2] == (height, width):
        return pixels.astype(np.float32)
    top, bottom, down = _taps(pixels.shape[0], height)
    left, right, across = _taps(pixels.shape[1], width)
    # With the channels laid out along each row, every step is one long loop, whatever the photo's size.
    left, right = ((3 * columns[:, None] + np.arange(3)).ravel() for columns in (left, right))
    across = across.repeat(3)

    def blend_columns(rows: np.ndarray) -> np.ndarray:
        lines = pixels[rows].reshape(height, -1)
        first, second = (lines.take(side, axis=1).astype(np.float32) for side in (left, right))
        return _blend(first, second, across)

    return _blend(blend_columns(top), blend_columns(bottom), down[:, None]).reshape(height, width, 3)


def _taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis, the old pixel on each side of every new one, and the second's share."""
    position = (np.arange(new, dtype=np.float32) + 0.5) * (np.float32(old) / np.float32(new)) - 0.5
    floor = np.floor(position)
    return floor.astype(np.intp).clip(0), np.ceil(position).astype(np.intp).clip(0, old - 1), position - floor


def _blend(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    second -= first
    second *= share
    second += first
    return second
