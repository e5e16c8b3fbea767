"""Muon (Jordan et al., 2024), which learns more from each image than Adam does."""

import math
from typing import Any

import tensorflow as tf

from keras_frcnn.layers.box_layer import serializable
from keras_frcnn.recipes.optimizers import FusedAdam

_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 4
_NARROWEST, _WIDEST = 32, 128  # Of a block. The work for each weight grows with this width.
_STEP = 0.4  # A step's root mean square, as a share of the rate. Adam's is about half of this.


@serializable
class Muon(FusedAdam):
    """Steps as far in a kernel's weak directions as in its strong ones. Biases and thin kernels get Adam.

    Keras's own Muon leaves convolutions to Adam. This one takes the arguments of `FusedAdam`.
    """

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        rows, columns = math.prod(variable.shape[:-1]), math.prod(variable.shape[-1:])
        short, long = sorted((rows, columns))
        width = max(width for width in range(1, _WIDEST + 1) if short % width == 0)
        if width < _NARROWEST:
            return super().update_step(gradient, variable, learning_rate)
        momentum = self._moments.get(variable)[0].value
        fresh = (1 - self.beta_1) * tf.convert_to_tensor(gradient)
        ahead = tf.reshape(fresh + self.beta_1 * momentum.assign(fresh + self.beta_1 * momentum), [rows, -1])
        axis = int(rows >= columns)
        blocks = [_orthogonalized(block) for block in tf.split(ahead, short // width, axis)]
        tf.raw_ops.ResourceApplyGradientDescent(
            var=variable.handle,
            alpha=tf.cast(learning_rate, tf.float32) * (_STEP * math.sqrt(long)),
            delta=tf.reshape(tf.concat(blocks, axis), variable.shape),
        )


def _orthogonalized(matrix: tf.Tensor) -> tf.Tensor:
    """With its singular values near 1. Newton and Schulz's rounds run on the small Gram matrix alone."""
    is_tall = matrix.shape[0] >= matrix.shape[1]
    gram = tf.matmul(matrix, matrix, transpose_a=is_tall, transpose_b=not is_tall)
    bound = tf.norm(gram) + 1e-16  # Below this, the norm's squares would vanish.
    gram, eye = gram / bound, tf.eye(gram.shape[0])
    a, b, c = _QUINTIC
    total = None
    for _ in range(_ROUNDS):
        factor = a * eye + gram @ (b * eye + c * gram)
        total = factor * tf.math.rsqrt(bound) if total is None else total @ factor
        gram = factor @ gram @ factor
    return matrix @ total if is_tall else total @ matrix
