"""A balanced random choice of anchors or proposals."""

from typing import NamedTuple

import keras
import tensorflow as tf

from keras_frcnn.layers.suppression import best, take


class Sample(NamedTuple):
    """[B, count] each."""

    indices: tf.Tensor
    positive: tf.Tensor  # 1 for an object
    used: tf.Tensor  # 0 for a slot that nothing could fill


def sample(
    positive: tf.Tensor, negative: tf.Tensor, count: int, positive_share: float, seed: tf.Tensor
) -> Sample:
    """Picks `count` of [B, N] candidates: positives up to their share, and negatives for the rest.

    All images share one draw, so an image's sample is the same in any batch and on any device.
    """
    draw = tf.random.stateless_uniform([keras.ops.shape(positive)[1]], seed, 0.1, 1.0)
    positive_draw = tf.where(positive, draw, 0.0)
    lowest_kept = best(positive_draw, max(1, int(count * positive_share)))[0][:, -1:]
    kept = positive & (positive_draw >= lowest_kept)
    priority, indices = best(tf.where(kept, 1 + draw, tf.where(negative, draw, 0.0)), count)
    return Sample(indices, tf.cast(take(kept, indices), tf.float32), tf.cast(priority > 0, tf.float32))
