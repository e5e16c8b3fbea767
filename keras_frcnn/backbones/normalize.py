"""From RGB pixels to the numbers that a trunk was trained on."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_frcnn.layers.box_layer import serializable


@serializable
class Normalize(keras.layers.Layer):
    """(pixels - mean) / std for each channel."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean = tuple(mean)
        self.std = tuple(std)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        # Spread along a row: three values at a time, both TensorFlow and TFLite are slow.
        mean, scale = (
            tf.tile(tf.constant([colour], images.dtype), [keras.ops.shape(images)[2], 1])
            for colour in (self.mean, [1 / std for std in self.std])
        )
        return (images - mean) * scale

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mean": self.mean, "std": self.std}
