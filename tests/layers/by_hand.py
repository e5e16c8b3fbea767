"""The paper's formulas in plain loops, sharing nothing with the package."""

import itertools
import math

import numpy as np
from hypothesis import given, settings, strategies


def for_random_seeds(count):
    """Calls a test with a NumPy generator `rng`, for the same `count` seeds on every run."""
    generators = strategies.integers(0, 2**32 - 1).map(np.random.default_rng)
    options = settings(max_examples=count, derandomize=True, deadline=None, database=None)
    return lambda test: options(given(rng=generators)(test))


def random_boxes(rng, shape, low=0, high=100):
    return np.sort(rng.uniform(low, high, (*shape, 2, 2)), axis=-2).reshape(*shape, 4).astype(np.float32)


def iou(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def nms(boxes, scores, threshold):
    kept = []
    for index in np.argsort(-np.asarray(scores), kind="stable").tolist():
        if all(iou(boxes[index], boxes[other]) <= threshold for other in kept):
            kept.append(index)
    return kept


def _centre_form(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]


def encode(box, anchor):
    (x, y, w, h), (xa, ya, wa, ha) = _centre_form(box), _centre_form(anchor)
    return np.array([(x - xa) / wa, (y - ya) / ha, math.log(w / wa), math.log(h / ha)])


def decode(deltas, anchor):
    (tx, ty, tw, th), (xa, ya, wa, ha) = deltas, _centre_form(anchor)
    x, y, w, h = xa + tx * wa, ya + ty * ha, wa * math.exp(tw), ha * math.exp(th)
    return np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2])


def max_pool(features, box, grid, stride):
    """One region of one [H, W, C] map."""
    left, top, right, bottom = (
        int(math.copysign(math.floor(abs(v) / stride + 0.5), v)) for v in box.tolist()
    )

    def cells(first, last, index, bins):
        size = max(last - first + 1, 1)
        start, stop = first + math.floor(index * size / bins), first + math.ceil((index + 1) * size / bins)
        return slice(max(start, 0), max(stop, 0))

    pooled = np.zeros((*grid, features.shape[-1]), features.dtype)
    for row, column in np.ndindex(grid):
        window = features[cells(top, bottom, row, grid[0]), cells(left, right, column, grid[1])]
        if window.size:
            pooled[row, column] = window.max(axis=(0, 1))
    return pooled


def align(features, box, grid, stride, samples):
    """RoIAlign with the half-pixel shift, as a sum of tent functions over all cells."""
    left, top, right, bottom = box.astype(np.float64) / stride - 0.5

    def tent(position, cells):
        return np.maximum(1 - abs(np.arange(cells) - np.clip(position, 0, cells - 1)), 0) * (
            -1 <= position <= cells
        )

    pooled = np.zeros((*grid, features.shape[-1]))
    for (row, column), i, j in itertools.product(np.ndindex(grid), range(samples), range(samples)):
        y = top + (bottom - top) * (row + (i + 0.5) / samples) / grid[0]
        x = left + (right - left) * (column + (j + 0.5) / samples) / grid[1]
        pooled[row, column] += np.einsum(
            "h,w,hwc", tent(y, len(features)), tent(x, features.shape[1]), features
        )
    return pooled / samples**2
