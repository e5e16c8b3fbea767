"""The one pixel range that suits a data set of images deeper than 8 bits."""

from collections.abc import Sequence

import numpy as np

from keras_frcnn.data.records import Record
from keras_frcnn.images import read_deep_values
from keras_frcnn.pixel_values import PixelRange, extremes, is_whole, range_for, split_alpha

_SAMPLED = 64
# One range will not do if it leaves this share of the images with objects under this share of the grays.
_FAINT_IMAGES, _FAINT_SPAN = 0.1, 1 / 8


def pixel_range_of(records: Sequence[Record]) -> PixelRange | None:
    """The stored values that should become 0 and 255, judged from a sample of the images.

    None if the images have 8 bits, which their headers tell. None too if they lie so far apart, as a
    drifting thermal camera's do, that each is better read by its own range.

        pixel_range_of(load_dataset("scans").records)  # (0.0, 4095.0) for a 12-bit camera

    Args:
        records: The training images.
    """
    ends, spans, whole = [], [], True
    for index in np.random.default_rng(0).permutation(len(records))[:_SAMPLED].tolist():
        values = read_deep_values(records[index].image)
        if values is None:
            continue
        colours, _ = split_alpha(values)
        low, high = extremes(colours)
        if low < high:
            ends += [low, high]
            whole = whole and is_whole(colours)
            if len(records[index].labels):
                spans.append(high - low)
    if not ends:
        return None
    low, high = range_for(min(ends), max(ends), whole)
    is_faint = np.array(spans) < _FAINT_SPAN * (high - low)
    return None if is_faint.sum() > _FAINT_IMAGES * len(spans) else (low, high)
