"""The size of each image in a batch that has no padding."""

from typing import Any

import keras
import tensorflow as tf

from keras_frcnn.layers.box_layer import BoxLayer, serializable


def whole_sizes(images: tf.Tensor) -> tf.Tensor:
    """[B, 2] heights and widths of [B, H, W, C] images; a constant where the shape is static."""
    count, height, width, _ = keras.ops.shape(images)
    return tf.tile([[height, width]], [count, 1])


@serializable
class ImageSizes(BoxLayer):
    """`whole_sizes` for functional models."""

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return whole_sizes(images)

    def compute_output_spec(self, images: Any) -> keras.KerasTensor:
        return keras.KerasTensor((images.shape[0], 2), "int32")
