from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from keras_frcnn.backbones.conv_norm import ConvNorm
from keras_frcnn.layers.convolution import Conv2D


@pytest.mark.parametrize(
    ("make", "dtype", "tolerance"),
    [
        (partial(Conv2D, 5, 1, bias_initializer="random_normal"), "float32", 1e-5),
        (
            partial(Conv2D, 5, 3, padding="same", activation="relu", bias_initializer="random_normal"),
            "float32",
            1e-5,
        ),
        (partial(ConvNorm, 5), "float32", 1e-5),
        (partial(ConvNorm, 5, 3, 2), "float32", 1e-5),
        (partial(ConvNorm, None, 3, 2, relu=False), "mixed_bfloat16", 0.02),
    ],
)
def test_the_form_for_training_gives_the_same_values_and_gradients(make, dtype, tolerance):
    x = tf.random.stateless_normal([2, 7, 6, 4], [0, 0])
    # The plain form stays in float32: in bfloat16 its own sums are off by more than the tolerance.
    layer, plain = make(dtype=dtype), make()
    for each in (layer, plain):
        each(x)
    plain.set_weights(layer.get_weights())
    assert layer(x, training=True).dtype == layer.compute_dtype

    def values_and_gradients(layer, training):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.cast(layer(x, training=training), tf.float32)
            loss = tf.nn.l2_loss(y)
        return [y, *tape.gradient(loss, [x, *layer.trainable_weights])]

    for ours, exact in zip(
        values_and_gradients(layer, True), values_and_gradients(plain, False), strict=True
    ):
        assert (ours.shape, ours.dtype) == (exact.shape, exact.dtype)
        assert np.linalg.norm(ours - exact) < tolerance * np.linalg.norm(exact)
