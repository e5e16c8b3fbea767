"""Trains everything above a frozen trunk, from its stored features."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_frcnn.backbones import trunk_layers
from keras_frcnn.data.pipeline import padded
from keras_frcnn.models import FasterRCNN
from keras_frcnn.training.matching import Truth
from recipes.stored_features import View, laterals

_ROWS = 127  # Room for the boxes of a mosaic.
_MEASURED_PHOTOS = 200


class AboveTrunk(FasterRCNN):
    """Learns from stored features in place of pixels.

    Until `finish`, the laterals read each channel at mean 0 and deviation 1, and with some channels dropped.
    Both happen to the small kernels, not to the large maps.
    """

    def start(self, views: Sequence[View], dropout: float) -> None:
        for layer in trunk_layers(self.backbone):
            layer.trainable = False
        measured = [dict(np.load(view.path)) for view in views[:_MEASURED_PHOTOS]]
        moments = [_moments(measured, level) for level in range(len(laterals(self)))]
        self._keep("_standard", moments)
        self._keep("_dropout", dropout)
        outputs = [lateral.output for lateral in laterals(self)]
        self._keep("_above_laterals", keras.Model(outputs, self.backbone.outputs))

    def finish(self) -> None:
        """Has the laterals read the trunk's own numbers."""
        for lateral, (mean, gain) in zip(laterals(self), self._standard, strict=True):
            kernel, bias = lateral.get_weights()
            kernel = kernel * gain[:, None]
            lateral.set_weights([kernel, bias - mean @ kernel[0, 0]])

    def pyramid_from(self, views: dict[str, tf.Tensor], training: bool) -> list[tf.Tensor]:
        outputs = []
        for level, (lateral, (mean, gain)) in enumerate(zip(laterals(self), self._standard, strict=True)):
            stored, step = views[f"map{level}"], views["steps"][:, level, None, None]
            count, rows, columns, channels = keras.ops.shape(stored)
            gains = tf.nn.dropout(tf.tile(gain[None, :, None], [count, 1, 1]), self._dropout * training)
            kernels = gains * tf.convert_to_tensor(lateral.kernel.value)[0, 0]
            cells = tf.cast(tf.reshape(stored, [count, -1, channels]), self.compute_dtype)
            output = cells @ tf.cast(kernels * step, cells.dtype)
            output += tf.cast(lateral.bias.value - mean[None] @ kernels, cells.dtype)
            outputs.append(tf.reshape(output, [count, rows, columns, lateral.filters]))
        return self._above_laterals(outputs)

    def compute_losses(self, data: Any, training: bool) -> dict[str, tf.Tensor]:
        views, targets = data
        no_images, truth = tf.zeros([0, 0, 0, 3]), Truth.from_targets(targets, tf.ones(4))
        return self.losses_from(
            self.pyramid_from(views, training), no_images, views["pixels"], truth, training
        )


def _moments(views: list[dict[str, np.ndarray]], level: int) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean, and the gain that standardizes it. A nearly dead one is not blown up."""
    cells = np.concatenate(
        [view[f"map{level}"][::2, ::2] * view["steps"][level] for view in views], axis=None
    )
    cells = cells.reshape(-1, views[0][f"map{level}"].shape[-1]).astype(np.float32)
    variance = cells.var(axis=0)
    return cells.mean(axis=0), (variance + 0.25 * np.median(variance)) ** -0.5


def stored_batches(views: Sequence[View], size: int, seed: int) -> tf.data.Dataset:
    """Endless batches, in shuffled passes over the views."""

    def places() -> Iterator[list[Path]]:
        rng, waiting = np.random.default_rng(seed), defaultdict(list)
        while True:
            for view in map(views.__getitem__, rng.permutation(len(views))):
                batch = waiting[view.canvas]
                batch.append(view.path)
                if len(batch) == size:
                    yield batch.copy()
                    batch.clear()

    batches = places()
    sample = read_batch(next(batches))
    arrays = tf.nest.flatten(sample)
    shapes = [(size, None, None, array.shape[-1]) if array.ndim == 4 else array.shape for array in arrays]

    def load(_: tf.Tensor) -> Any:
        types = [tf.as_dtype(array.dtype) for array in arrays]
        loaded = tf.numpy_function(lambda: tf.nest.flatten(read_batch(next(batches))), [], types)
        return tf.nest.pack_sequence_as(sample, list(map(tf.ensure_shape, loaded, shapes)))

    return tf.data.Dataset.counter().map(tf.autograph.experimental.do_not_convert(load)).prefetch(4)


def read_batch(paths: Sequence[Path]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    views = [dict(np.load(path)) for path in paths]
    targets = {
        name: padded([view.pop(name)[:_ROWS] for view in views], (_ROWS, *shape), fill, dtype)
        for name, shape, fill, dtype in (
            ("boxes", (4,), 0, np.float32),
            ("labels", (), -1, np.int32),
            ("ignore", (), 0, np.int32),
        )
    }
    views = {name: np.stack([view[name] for view in views]) for name in views[0]}
    return views | {"pixels": views["pixels"].astype(np.int32)}, targets
