"""A batch's labels, in the form that matching and the losses take."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from keras_frcnn.boxes import area
from keras_frcnn.data.records import CROWD
from keras_frcnn.layers.suppression import gather_rows

# True boxes are matched this many at a time, so memory does not grow with their number.
BLOCK = 16


class Targets(NamedTuple):
    """A batch's true boxes in the network's pixels. Each list has its own boxes first, and then zeros.

    Args:
        boxes: [B, G, 4], the objects to find.
        labels: [B, G], their classes.
        ignored: [B, G, 4], the difficult boxes and the crowds.
        crowd: [B, G], 1 where one of those is a crowd.
    """

    boxes: tf.Tensor
    labels: tf.Tensor
    ignored: tf.Tensor
    crowd: tf.Tensor

    @classmethod
    def from_batch(cls, targets: dict[str, Any], scale: Any = 1.0) -> Targets:
        """From the labels as `fit` takes them.

        >>> Targets.from_batch({"boxes": [[[0, 0, 8, 8]]], "labels": [[2]]}, 2.0).boxes[0, 0].numpy().tolist()
        [0.0, 0.0, 16.0, 16.0]

        Args:
            targets: `boxes`, `labels` and optionally `ignore`: ragged, or dense with the label -1 as padding.
            scale: What the boxes are multiplied by, where the images were resized.
        """
        labels = _dense(targets["labels"], tf.int32, -1)
        boxes = _dense(targets["boxes"], tf.float32, 0)
        boxes = tf.reshape(boxes, [*keras.ops.shape(labels), 4]) * scale
        ignore = _dense(targets["ignore"], tf.int32, 0) if "ignore" in targets else tf.zeros_like(labels)
        spare = [[0, 0], [0, BLOCK - keras.ops.shape(labels)[1] % BLOCK]]
        labels, ignore = tf.pad(labels, spare, constant_values=-1), tf.pad(ignore, spare)
        boxes = tf.pad(boxes, [*spare, [0, 0]])
        present = (labels != -1) & (area(boxes) > 0)
        return cls(
            *_move_first(present & (ignore == 0), boxes, labels),
            *_move_first(present & (ignore != 0), boxes, tf.cast(ignore == CROWD, tf.float32)),
        )


def _move_first(chosen: tf.Tensor, boxes: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The chosen rows in their order, then zeros: so it does not matter where padding sat."""
    rows = keras.ops.shape(chosen)[1]
    order = tf.math.top_k(tf.cast(tf.where(chosen, rows, 0) - tf.range(rows), tf.float32), rows).indices
    boxes, values = tf.where(chosen[..., None], boxes, 0.0), tf.where(chosen, values, tf.zeros_like(values))
    return gather_rows(boxes, order), gather_rows(values, order)


def _dense(values: Any, dtype: tf.DType, padding: int) -> tf.Tensor:
    values = tf.cast(values, dtype)
    return values.to_tensor(tf.cast(padding, dtype)) if isinstance(values, tf.RaggedTensor) else values
