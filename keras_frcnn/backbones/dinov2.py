"""DINOv2-small (Oquab et al., 2023) with MobileNetV4 beside it, both frozen.

DINOv2 knows what things are, and MobileNet sees their fine detail.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_frcnn.backbones.freezing import Part
from keras_frcnn.backbones.mobilenet import mobilenet_v4
from keras_frcnn.backbones.trunk import Published, Trunk
from keras_frcnn.layers.box_layer import serializable

_WIDTH, _HEADS, _BLOCKS, _PATCH, _PUBLISHED_GRID = 384, 6, 12, 16, 37
# These blocks attend across the whole image, and give the features. The others keep to a quarter of it.
_GLOBAL = 2, 5, 8, 11


def dinov2(x: keras.KerasTensor, gain: float = 1.0) -> dict[int, keras.KerasTensor]:
    """Features by stride. At 16 and 32, DINOv2's channels, times `gain`, follow MobileNet's."""
    features = mobilenet_v4(x)
    Part(x, list(features.values())).trainable = False
    patches = keras.layers.Conv2D(_WIDTH, _PATCH, _PATCH, "same", trainable=False, name="dinov2.patches")(x)
    tokens, tapped = Tokens(trainable=False, name="dinov2.tokens")(patches), []
    for index in range(_BLOCKS):
        tokens = Block(index in _GLOBAL, trainable=False, name=f"dinov2.block_{index}")(tokens)
        if index in _GLOBAL:
            tapped.append(TokenMap(gain)(tokens, patches))
    coarse = keras.layers.AveragePooling2D(2, padding="same")(tapped[-1])
    return features | {
        16: keras.layers.Concatenate()([features[16], *tapped]),
        32: keras.layers.Concatenate()([features[32], coarse]),
    }


def _quarters(patches: tf.Tensor) -> tuple[Any, ...]:
    """Windows down and rows in each; windows across and columns in each. An odd side stays whole."""
    _, rows, columns, _ = keras.ops.shape(patches)
    down, across = 2 - rows % 2, 2 - columns % 2
    return down, rows // down, across, columns // across


def _normalized(x: tf.Tensor, gain: float = 1.0) -> tf.Tensor:
    """All that is left of LayerNorm, once `_folded` has moved the rest into the weights around it."""
    scale = tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-6)
    return x * (scale if gain == 1 else gain * scale)


@serializable
class Tokens(keras.layers.Layer):
    """From [B, H, W, C] patches to [B, windows, 1 + patches, C]: each window has a class token in front."""

    def build(self, input_shape: tuple) -> None:
        self.positions = self.add_weight(
            (_PUBLISHED_GRID, _PUBLISHED_GRID, _WIDTH), "zeros", name="positions"
        )
        self.first = self.add_weight((_WIDTH,), "zeros", name="first")

    def call(self, patches: tf.Tensor) -> tf.Tensor:
        down, rows, across, columns = _quarters(patches)
        positions = tf.image.resize(self.positions[None], tf.stack([down * rows, across * columns]))
        x = tf.reshape(patches + tf.cast(positions, patches.dtype), [-1, rows, across, columns * _WIDTH])
        x = tf.reshape(tf.transpose(x, [0, 2, 1, 3]), [-1, down * across, rows * columns, _WIDTH])
        return tf.concat([tf.zeros_like(x[:, :, :1]) + self.first, x], axis=2)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], None, None, _WIDTH


@serializable
class TokenMap(keras.layers.Layer):
    """The tokens, back in the places of their patches, each with a root mean square of `gain`."""

    def __init__(self, gain: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gain = gain

    def call(self, tokens: tf.Tensor, patches: tf.Tensor) -> tf.Tensor:
        down, rows, across, columns = _quarters(patches)
        x = tf.reshape(_normalized(tokens[:, :, 1:], self.gain), [-1, across, rows, columns * _WIDTH])
        return tf.reshape(tf.transpose(x, [0, 2, 1, 3]), [-1, down * rows, across * columns, _WIDTH])

    def compute_output_spec(self, tokens: Any, patches: Any) -> keras.KerasTensor:
        return keras.KerasTensor(patches.shape, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "gain": self.gain}


@serializable
class Block(keras.layers.Layer):
    """Attention, within each window or across all of them, and then two dense layers on each token."""

    def __init__(self, is_global: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.is_global = is_global

    def build(self, input_shape: tuple) -> None:
        def dense(name: str, inputs: int, outputs: int) -> list[keras.Variable]:
            start = keras.initializers.RandomNormal(stddev=0.02)
            return [
                self.add_weight((inputs, outputs), start, name=f"{name}_kernel"),
                self.add_weight((outputs,), "zeros", name=f"{name}_bias"),
            ]

        self.query, self.key, self.value, self.output_of_heads = (
            dense(name, _WIDTH, _WIDTH) for name in ("query", "key", "value", "output")
        )
        self.widen, self.narrow = dense("widen", _WIDTH, 4 * _WIDTH), dense("narrow", 4 * _WIDTH, _WIDTH)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        def dense(rows: tf.Tensor, weights: list) -> tf.Tensor:
            return tf.nn.bias_add(tf.matmul(rows, weights[0].value), weights[1].value)

        _, windows, count, _ = shape = keras.ops.shape(tokens)
        by_head = [-1, windows * count if self.is_global else count, _HEADS, _WIDTH // _HEADS]
        x = tf.reshape(tokens, [-1, _WIDTH])
        normalized = _normalized(x)
        queries, keys, values = (
            tf.transpose(tf.reshape(dense(normalized, weights), by_head), [0, 2, 1, 3])
            for weights in (self.query, self.key, self.value)
        )
        attended = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True)) @ values
        x += dense(tf.reshape(tf.transpose(attended, [0, 2, 1, 3]), [-1, _WIDTH]), self.output_of_heads)
        x += dense(tf.nn.gelu(dense(_normalized(x), self.widen)), self.narrow)
        return tf.reshape(x, shape)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "is_global": self.is_global}


def _folded(published: Mapping[str, np.ndarray]) -> dict[str, list[np.ndarray]]:
    """The weights of each layer above, with the same effect as the published ones in fewer passes.

    A LayerNorm's scale and shift go into the layers that read it. Whatever is added to the tokens is given
    a mean of 0, so no mean is left to subtract. The patch kernel takes in the resizing of 16 pixels to 14.
    """

    def centred(array: np.ndarray) -> np.ndarray:
        return array - array.mean(-1, keepdims=True)

    def reading(layer: str, norm: str, scale: float = 1.0) -> list[np.ndarray]:
        kernel = published[f"{layer}.weight"].T * scale
        bias = published[f"{layer}.bias"] * scale + published[f"{norm}.bias"] @ kernel
        return [published[f"{norm}.weight"][:, None] * kernel, bias]

    def adding(layer: str, scale: str) -> list[np.ndarray]:
        return [centred(published[f"{layer}.{part}"].T * published[scale]) for part in ("weight", "bias")]

    kernel = published["embeddings.patch_embeddings.projection.weight"]
    shrink = tf.image.resize(np.eye(_PATCH)[..., None], (kernel.shape[-1], _PATCH)).numpy()[..., 0]
    first, *positions = published["embeddings.position_embeddings"][0]
    layers = {
        "dinov2.patches": [
            centred(np.einsum("ocij,iy,jx->yxco", kernel, shrink, shrink, optimize=True)),
            centred(published["embeddings.patch_embeddings.projection.bias"]),
        ],
        "dinov2.tokens": [
            centred(np.reshape(positions, (_PUBLISHED_GRID, _PUBLISHED_GRID, _WIDTH))),
            centred(first + published["embeddings.cls_token"][0, 0]),
        ],
    }
    for index in range(_BLOCKS):
        name = f"encoder.layer.{index}"
        layers[f"dinov2.block_{index}"] = [
            *reading(f"{name}.attention.attention.query", f"{name}.norm1", (_WIDTH // _HEADS) ** -0.5),
            *reading(f"{name}.attention.attention.key", f"{name}.norm1"),
            *reading(f"{name}.attention.attention.value", f"{name}.norm1"),
            *adding(f"{name}.attention.output.dense", f"{name}.layer_scale1.lambda1"),
            *reading(f"{name}.mlp.fc1", f"{name}.norm2"),
            *adding(f"{name}.mlp.fc2", f"{name}.layer_scale2.lambda1"),
        ]
    return layers


DINOV2 = Trunk(
    dinov2,
    Published(
        "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", convert=_folded, layers="dinov2."
    ),
    beside="mobilenet_v4",
    is_heavy=True,
)
# MobileNet's features can be ten times as large, and then drown DINOv2's own while the pyramid learns.
DINOV2_X10 = dataclasses.replace(DINOV2, build=functools.partial(dinov2, gain=10.0))
