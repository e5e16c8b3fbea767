"""A convolution with its BatchNorm."""

from typing import Any

import keras
import tensorflow as tf

from keras_frcnn.layers.box_layer import serializable
from keras_frcnn.layers.convolution import as_maps, as_rows

_EPSILON = 1e-5


@serializable
class ConvNorm(keras.layers.Layer):
    """Convolution, BatchNorm with fixed statistics, and optionally ReLU. `filters=None` is depthwise.

    The norm is folded into the kernel on every call, which costs next to nothing and saves several passes
    over the feature map, forward and backward. Fixed statistics also make an update independent of the
    batch size and the number of devices. Padding is symmetric, as the published weights expect.
    """

    def __init__(
        self, filters: int | None, kernel_size: int = 1, stride: int = 1, relu: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.kernel_size = kernel_size
        self.stride = stride
        self.relu = relu
        self._folded = False

    def build(self, input_shape: tuple) -> None:
        channels = self.filters or input_shape[-1]
        kernel_shape = (self.kernel_size, self.kernel_size, input_shape[-1] if self.filters else 1, channels)
        start = "he_normal" if self.relu else keras.initializers.VarianceScaling(0.5)
        # The fold is worked out in float32, whatever the policy.
        self.kernel = self.add_weight(kernel_shape, start, autocast=False, name="kernel")
        self.gamma = self.add_weight((channels,), "ones", autocast=False, name="gamma")
        self.beta = self.add_weight((channels,), "zeros", autocast=False, name="beta")
        self.mean = self.add_weight((channels,), "zeros", trainable=False, autocast=False, name="mean")
        self.variance = self.add_weight((channels,), "ones", trainable=False, autocast=False, name="variance")

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if training and not self.filters and self.stride > 1 and x.dtype == tf.bfloat16:
            # On a CPU, this one gradient takes some 25 times as long in bfloat16.
            return tf.cast(self.call(tf.cast(x, tf.float32)), x.dtype)
        kernel, bias = (tf.cast(weight, x.dtype) for weight in self._kernel_and_bias())
        if training and self.trainable and self.filters:  # On rows, for the reasons that `Conv2D` gives.
            if self.kernel_size == self.stride == 1:
                return as_maps(self._activate(as_rows(x) @ tf.squeeze(kernel, (0, 1)), bias), x)
            maps = self._convolve(x, kernel)
            return as_maps(self._activate(as_rows(maps), bias), maps)
        return self._activate(self._convolve(x, kernel), bias)

    def _activate(self, x: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        x = tf.nn.bias_add(x, bias)
        return tf.nn.relu(x) if self.relu else x

    def scale_outputs(self, factor: float) -> None:
        self.gamma.assign(self.gamma * factor)
        self.beta.assign(self.beta * factor)

    def expect_scaled_inputs(self, factor: float) -> None:
        """Makes it give the same outputs as before for inputs that are `factor` times as large."""
        self.gamma.assign(self.gamma / factor)
        self.mean.assign(self.mean * factor)

    def fold(self) -> None:
        """Folds the norm in for good. This is for an export's copy, which is neither trained nor saved."""
        kernel, bias = self._kernel_and_bias()
        self.kernel.assign(kernel)
        self.beta.assign(bias)
        self._folded = True

    def _kernel_and_bias(self) -> tuple[tf.Tensor, tf.Tensor]:
        if self._folded:
            return self.kernel.value, self.beta.value
        scale = self.gamma.value * tf.math.rsqrt(self.variance.value + _EPSILON)
        return self.kernel.value * scale, self.beta.value - self.mean.value * scale

    def _convolve(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        padding = "SAME"
        if self.stride > 1:  # Here "SAME" would pad one side more than the other.
            margin = [self.kernel_size // 2] * 2
            x, padding = tf.pad(x, [[0, 0], margin, margin, [0, 0]]) if margin[0] else x, "VALID"
        if self.filters:
            return tf.nn.conv2d(x, kernel, self.stride, padding)
        kernel = tf.reshape(kernel, [self.kernel_size, self.kernel_size, -1, 1])
        return tf.nn.depthwise_conv2d(x, kernel, [1, self.stride, self.stride, 1], padding)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        images, *sides, channels = input_shape
        return images, *(side and -(-side // self.stride) for side in sides), self.filters or channels

    def get_config(self) -> dict[str, Any]:
        own = {
            "filters": self.filters,
            "kernel_size": self.kernel_size,
            "stride": self.stride,
            "relu": self.relu,
        }
        return {**super().get_config(), **own}
